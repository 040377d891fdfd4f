"""DistilBERT's and Whisper's encoders, layer for layer, for machines that can't fetch them."""

from collections.abc import Callable

import torch
from torch import Tensor, nn
from torch.nn import functional

HEAD_DEPTH = 64


class Block(nn.Module):
    """Self-attention and a perceptron, each with a norm before it or after its residual sum."""

    def __init__(self, width: int, *, norm_first: bool) -> None:
        super().__init__()
        self.heads = width // HEAD_DEPTH
        self.norm_first = norm_first
        self.projections = nn.ModuleList(nn.Linear(width, width) for _ in range(3))
        self.output = nn.Linear(width, width)
        self.perceptron = nn.Sequential(
            nn.Linear(width, 4 * width), nn.GELU(), nn.Linear(4 * width, width)
        )
        self.norms = nn.ModuleList(nn.LayerNorm(width) for _ in range(2))

    def attend(self, x: Tensor) -> Tensor:
        query, key, value = (
            project(x).reshape(x.shape[0], -1, self.heads, HEAD_DEPTH).transpose(1, 2)
            for project in self.projections
        )
        seen = functional.scaled_dot_product_attention(query, key, value)
        result: Tensor = self.output(seen.transpose(1, 2).flatten(2))
        return result

    def forward(self, x: Tensor) -> Tensor:
        parts: list[Callable[[Tensor], Tensor]] = [self.attend, self.perceptron]
        for norm, part in zip(self.norms, parts, strict=True):
            x = x + part(norm(x)) if self.norm_first else norm(x + part(x))
        return x


class TextEncoder(nn.Module):
    """Takes tokens as floats, as every workload's inputs are."""

    def __init__(self) -> None:
        super().__init__()
        self.words = nn.Embedding(30522, 768)
        self.positions = nn.Parameter(torch.randn(512, 768))
        self.body = nn.Sequential(
            nn.LayerNorm(768), *(Block(768, norm_first=False) for _ in range(6))
        )

    def forward(self, x: Tensor) -> Tensor:
        tokens = (x * 512).abs().int()
        result: Tensor = self.body(self.words(tokens) + self.positions[: x.shape[1]])
        return result


class SpeechEncoder(nn.Module):
    def __init__(self) -> None:
        super().__init__()
        self.stem = nn.Sequential(
            nn.Conv1d(80, 384, 3, padding=1),
            nn.GELU(),
            nn.Conv1d(384, 384, 3, stride=2, padding=1),
            nn.GELU(),
        )
        self.positions = nn.Parameter(torch.randn(1500, 384))
        self.body = nn.Sequential(
            *(Block(384, norm_first=True) for _ in range(4)), nn.LayerNorm(384)
        )

    def forward(self, x: Tensor) -> Tensor:
        result: Tensor = self.body(self.stem(x).transpose(1, 2) + self.positions)
        return result
