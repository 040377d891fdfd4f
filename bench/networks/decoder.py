"""GPT-2 with its keys and values in buffers, which coremltools turns into state."""

from typing import Any

import torch
from torch import Tensor, nn
from torch.nn import functional


class CachedGpt2(nn.Module):
    """Takes new tokens, and a mask whose last axis covers all tokens so far."""

    keys: Tensor
    values: Tensor

    def __init__(self, model: Any, context: int) -> None:
        super().__init__()
        self.body = model.transformer
        self.head = model.lm_head
        self.heads = model.config.n_head
        self.depth = model.config.n_embd // self.heads
        shape = (model.config.n_layer, 1, self.heads, context, self.depth)
        self.register_buffer("keys", torch.zeros(shape))
        self.register_buffer("values", torch.zeros(shape))

    def forward(self, tokens: Tensor, mask: Tensor) -> Tensor:
        end = mask.shape[-1]
        begin = end - tokens.shape[-1]
        x = self.body.wte(tokens) + self.body.wpe(torch.arange(begin, end))
        for layer, block in enumerate(self.body.h):
            query, key, value = (
                part.reshape(1, -1, self.heads, self.depth).transpose(1, 2)
                for part in block.attn.c_attn(block.ln_1(x)).chunk(3, dim=-1)
            )
            self.keys[layer, :, :, begin:end] = key
            self.values[layer, :, :, begin:end] = value
            seen = functional.scaled_dot_product_attention(
                query, self.keys[layer, :, :, :end], self.values[layer, :, :, :end], mask
            )
            x = x + block.attn.c_proj(seen.transpose(1, 2).reshape(1, -1, self.heads * self.depth))
            x = x + block.mlp(block.ln_2(x))
        return self.head(self.body.ln_f(x[:, -1]))
