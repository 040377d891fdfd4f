"""Networks that turn a picture into a picture."""

from itertools import pairwise

import torch
from torch import Tensor, nn
from torch.nn import functional


def upscaler(channels: list[int], factor: int, padding: int = 0, relu: bool = False) -> nn.Module:
    """3x3 convolutions between the given channel counts, then a pixel shuffle."""
    layers: list[nn.Module] = []
    for before, after in pairwise(channels):
        if layers and relu:
            layers.append(nn.ReLU())
        layers.append(nn.Conv2d(before, after, 3, padding=padding))
    return nn.Sequential(*layers, nn.PixelShuffle(factor))


def _normalized(convolution: nn.Conv2d | nn.ConvTranspose2d) -> nn.Module:
    return nn.Sequential(convolution, nn.InstanceNorm2d(convolution.out_channels, affine=True))


class _UnpaddedResidual(nn.Module):
    def __init__(self, channels: int) -> None:
        super().__init__()
        self.first = _normalized(nn.Conv2d(channels, channels, 3))
        self.second = _normalized(nn.Conv2d(channels, channels, 3))

    def forward(self, x: Tensor) -> Tensor:
        return torch.add(self.second(self.first(x).relu()), x[:, :, 2:-2, 2:-2])


class StyleNet(nn.Module):
    """The transform net of Johnson, Alahi and Fei-Fei (2016). Pixels are in 0..255."""

    def __init__(self) -> None:
        super().__init__()
        down = [
            nn.Conv2d(3, 32, 9, padding=4),
            nn.Conv2d(32, 64, 3, stride=2, padding=1),
            nn.Conv2d(64, 128, 3, stride=2, padding=1),
        ]
        up = [
            nn.ConvTranspose2d(channels, channels // 2, 3, stride=2, padding=1, output_padding=1)
            for channels in (128, 64)
        ]
        self.layers = nn.Sequential(
            nn.ReflectionPad2d(40),
            *(nn.Sequential(_normalized(layer), nn.ReLU()) for layer in down),
            *(_UnpaddedResidual(128) for _ in range(5)),
            *(nn.Sequential(_normalized(layer), nn.ReLU()) for layer in up),
            nn.Conv2d(32, 3, 9, padding=4),
        )

    def forward(self, image: Tensor) -> Tensor:
        return torch.tanh(self.layers(image)) * 127.5 + 127.5


def _double_convolution(before: int, after: int) -> nn.Module:
    layers: list[nn.Module] = []
    for channels in (before, after):
        convolution = nn.Conv2d(channels, after, 3, padding=1, bias=False)
        layers += [convolution, nn.BatchNorm2d(after), nn.ReLU()]
    return nn.Sequential(*layers)


class UNet(nn.Module):
    """Four levels with skip connections. Each side must be a multiple of 8."""

    def __init__(self, widths: tuple[int, ...] = (32, 64, 128, 256), classes: int = 5) -> None:
        super().__init__()
        self.down = nn.ModuleList(_double_convolution(*pair) for pair in pairwise((3, *widths)))
        rising = list(pairwise(reversed(widths)))
        self.up = nn.ModuleList(nn.ConvTranspose2d(a, b, 2, stride=2) for a, b in rising)
        self.merge = nn.ModuleList(_double_convolution(2 * b, b) for _, b in rising)
        self.head = nn.Conv2d(widths[0], classes, 1)

    def forward(self, x: Tensor) -> Tensor:
        skips: list[Tensor] = []
        for level in self.down:
            skips.append(level(functional.max_pool2d(skips[-1], 2) if skips else x))
        x = skips.pop()
        for up, merge in zip(self.up, self.merge, strict=True):
            x = merge(torch.cat([skips.pop(), up(x)], 1))
        return self.head(x)


class _DenseBlock(nn.Module):
    def __init__(self, channels: int, growth: int) -> None:
        super().__init__()
        self.grow = nn.ModuleList(
            nn.Conv2d(channels + step * growth, growth, 3, padding=1) for step in range(4)
        )
        self.project = nn.Conv2d(channels + 4 * growth, channels, 3, padding=1)

    def forward(self, x: Tensor) -> Tensor:
        features = [x]
        for layer in self.grow:
            features.append(functional.leaky_relu(layer(torch.cat(features, 1)), 0.2))
        return torch.add(self.project(torch.cat(features, 1)) * 0.2, x)


class DenseUpscaler(nn.Module):
    """In the style of ESRGAN: residual dense blocks, then two doublings of the size."""

    def __init__(self, channels: int = 64, groups: int = 2) -> None:
        super().__init__()
        self.stem = nn.Conv2d(3, channels, 3, padding=1)
        self.groups = nn.ModuleList(
            nn.Sequential(*(_DenseBlock(channels, 32) for _ in range(3))) for _ in range(groups)
        )
        self.trunk = nn.Conv2d(channels, channels, 3, padding=1)
        tail: list[nn.Module] = []
        for _ in range(2):
            convolution = nn.Conv2d(channels, channels, 3, padding=1)
            tail += [nn.Upsample(scale_factor=2), convolution, nn.LeakyReLU(0.2)]
        self.tail = nn.Sequential(*tail, nn.Conv2d(channels, 3, 3, padding=1))

    def forward(self, x: Tensor) -> Tensor:
        x = stem = self.stem(x)
        for group in self.groups:
            x = group(x) * 0.2 + x
        return self.tail(self.trunk(x) + stem)
