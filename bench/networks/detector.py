"""A one-stage detector in the style of YOLO, without box decoding."""

from itertools import pairwise

import torch
from torch import Tensor, nn
from torch.nn import functional


def _unit(before: int, after: int, kernel: int = 1, stride: int = 1) -> nn.Module:
    convolution = nn.Conv2d(before, after, kernel, stride, kernel // 2, bias=False)
    return nn.Sequential(convolution, nn.BatchNorm2d(after), nn.SiLU())


class _SplitStage(nn.Module):
    """Half of the channels pass through bottlenecks, and every step's result is kept."""

    def __init__(self, before: int, after: int, depth: int = 1) -> None:
        super().__init__()
        half = after // 2
        self.enter = _unit(before, after)
        self.steps = nn.ModuleList(
            nn.Sequential(_unit(half, half, 3), _unit(half, half, 3)) for _ in range(depth)
        )
        self.leave = _unit((2 + depth) * half, after)

    def forward(self, x: Tensor) -> Tensor:
        parts = list(self.enter(x).chunk(2, 1))
        for step in self.steps:
            parts.append(step(parts[-1]) + parts[-1])
        return self.leave(torch.cat(parts, 1))


class _PoolingPyramid(nn.Module):
    def __init__(self, channels: int) -> None:
        super().__init__()
        self.enter = _unit(channels, channels // 2)
        self.leave = _unit(2 * channels, channels)

    def forward(self, x: Tensor) -> Tensor:
        parts = [self.enter(x)]
        for _ in range(3):
            parts.append(functional.max_pool2d(parts[-1], 5, 1, 2))
        return self.leave(torch.cat(parts, 1))


class Detector(nn.Module):
    """Gives (batch, 4 + classes, cells) over three scales. Each side must be a multiple of 32."""

    def __init__(self, classes: int = 80) -> None:
        super().__init__()
        self.stem = _unit(3, 16, 3, 2)
        self.stages = nn.ModuleList(
            nn.Sequential(_unit(a, b, 3, 2), _SplitStage(b, b, depth))
            for (a, b), depth in zip(pairwise((16, 32, 64, 128, 256)), (1, 2, 2, 1), strict=True)
        )
        self.pyramid = _PoolingPyramid(256)
        self.merge = nn.ModuleList([_SplitStage(384, 128), _SplitStage(192, 64)])
        self.heads = nn.ModuleList(
            nn.Sequential(_unit(width, 80, 3), _unit(80, 80, 3), nn.Conv2d(80, 4 + classes, 1))
            for width in (256, 128, 64)
        )

    def forward(self, x: Tensor) -> Tensor:
        features = [self.stem(x)]
        for stage in self.stages:
            features.append(stage(features[-1]))
        scales = [self.pyramid(features.pop())]
        for merge in self.merge:
            enlarged = functional.interpolate(scales[-1], scale_factor=2.0)
            scales.append(merge(torch.cat([enlarged, features.pop()], 1)))
        cells = [head(scale).flatten(2) for head, scale in zip(self.heads, scales, strict=True)]
        return torch.cat(cells, 2)
