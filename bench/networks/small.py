"""Networks of one or two layers."""

import torch
from torch import Tensor, nn


class BatchedProduct(nn.Module):
    def forward(self, a: Tensor, b: Tensor) -> Tensor:
        return torch.bmm(a, b)


class Tagger(nn.Module):
    """Two LSTM layers, and a score per step."""

    def __init__(self, features: int = 80, hidden: int = 256) -> None:
        super().__init__()
        self.lstm = nn.LSTM(features, hidden, num_layers=2, batch_first=True)
        self.head = nn.Linear(hidden, 32)

    def forward(self, x: Tensor) -> Tensor:
        return self.head(self.lstm(x)[0])
