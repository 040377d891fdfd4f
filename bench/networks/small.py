"""Networks that take a few lines."""

import torch
from torch import Tensor, nn
from torchvision.models import segmentation


class BatchedProduct(nn.Module):
    def forward(self, a: Tensor, b: Tensor) -> Tensor:
        return torch.bmm(a, b)


class Tagger(nn.Module):
    """Two recurrent layers, and a score per step."""

    def __init__(self, kind: type[nn.LSTM | nn.GRU] = nn.LSTM, hidden: int = 256) -> None:
        super().__init__()
        self.layers = kind(80, hidden, num_layers=2, batch_first=True)
        self.head = nn.Linear(hidden, 32)

    def forward(self, x: Tensor) -> Tensor:
        return self.head(self.layers(x)[0])


class Segmenter(nn.Module):
    """DeepLabV3, whose filters have dilations of up to 36."""

    def __init__(self) -> None:
        super().__init__()
        self.model = segmentation.deeplabv3_mobilenet_v3_large(weights_backbone=None)

    def forward(self, x: Tensor) -> Tensor:
        scores: Tensor = self.model(x)["out"]
        return scores
