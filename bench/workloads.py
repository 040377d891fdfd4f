"""What is timed: seeded networks and their inputs. Needs only NumPy, torch and torchvision."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import partial

import numpy as np
import torch
import torchvision
from numpy.typing import NDArray
from torch import Tensor, nn

from bench.networks.detector import Detector
from bench.networks.pictures import DenseUpscaler, StyleNet, UNet, upscaler
from bench.networks.small import BatchedProduct, Segmenter, Tagger

OUTPUT = "y"


@dataclass(frozen=True)
class Workload:
    name: str
    network: Callable[[], nn.Module]
    shapes: dict[str, tuple[int, ...]]
    pictures: bool = False
    """The input and the output are RGB pictures, which the module holds as floats in 0..255."""
    max_tokens: int = 0
    """If set, the input is tokens, and the Core ML model takes any number up to this."""

    def inputs(self) -> dict[str, NDArray[np.float32]]:
        if self.pictures:
            return {
                name: np.asarray(
                    picture(*shape[2:]).transpose(2, 0, 1)[np.newaxis], np.float32, order="C"
                )
                for name, shape in self.shapes.items()
            }
        random = np.random.default_rng(1)
        return {
            name: random.standard_normal(shape, dtype=np.float32)
            for name, shape in self.shapes.items()
        }

    def tensors(self) -> tuple[Tensor, ...]:
        return tuple(torch.from_numpy(array) for array in self.inputs().values())

    def module(self) -> nn.Module:
        """The network in evaluation mode, with the same weights each time."""
        torch.manual_seed(0)
        module = self.network().requires_grad_(False)
        _fill_flat_parameters(module)
        _measure_batch_norms(module, self.shapes)
        return module.eval()


def picture(height: int, width: int) -> NDArray[np.uint8]:
    """Waves under noise: statistics differ from place to place, so a seam would show."""
    rows, columns = np.ogrid[:height, :width]
    waves = [np.sin(rows / (40 + 25 * c)) * np.cos(columns / (90 - 20 * c)) for c in range(3)]
    noise = np.random.default_rng(1).uniform(-30, 30, (3, height, width))
    return np.asarray(
        (128 + 90 * np.stack(waves) + noise).round().transpose(1, 2, 0), np.uint8, order="C"
    )


def _fill_flat_parameters(module: nn.Module) -> None:
    """Zero biases, unit scales and an all-zero head would hide an engine that drops them."""
    for name, parameter in module.named_parameters():
        if parameter.min() != parameter.max():
            continue
        if name.endswith("layer_scale"):
            parameter.uniform_(0.1, 0.3)
        else:
            parameter.add_(torch.randn_like(parameter) * (0.1 if parameter.dim() == 1 else 0.02))


def _measure_batch_norms(module: nn.Module, shapes: dict[str, tuple[int, ...]]) -> None:
    """With the default statistics, a deep network's values die out or explode."""
    norms = [layer for layer in module.modules() if isinstance(layer, nn.BatchNorm2d)]
    if not norms:
        return
    module.eval()
    for norm in norms:
        norm.train().momentum = None
    module(*(torch.randn(2, *shape[1:]) for shape in shapes.values()))


_UPSCALER = partial(upscaler, [48, 48, 48, 192], 8)
_MODELS = torchvision.models
# Small residual branches, as training leaves them: full ones amplify any engine's rounding.
_RESNET50 = partial(_MODELS.resnet50, zero_init_residual=True)
_IMAGENET: dict[str, tuple[int, ...]] = {"x": (1, 3, 224, 224)}

STANDARD = [
    Workload("upscale-4k", _UPSCALER, {"x": (1, 48, 480, 270)}),
    Workload("upscale-2k", _UPSCALER, {"x": (1, 48, 256, 135)}),
    Workload(
        "upscale-relu",
        partial(upscaler, [32, 64, 56, 40, 108], 6, padding=1, relu=True),
        {"x": (1, 32, 359, 317)},
    ),
    Workload("style-1200", StyleNet, {"image": (1, 3, 1200, 1200)}, pictures=True),
    Workload("swish", nn.SiLU, {"x": (1, 64, 256, 256)}),
    Workload("bmm", BatchedProduct, {"a": (64, 128, 128), "b": (64, 128, 128)}),
    Workload("resnet50", _RESNET50, _IMAGENET),
    Workload("mobilenet-v2", _MODELS.mobilenet_v2, _IMAGENET),
    Workload("vit-b16", _MODELS.vit_b_16, _IMAGENET),
]

WIDER = [
    Workload("unet", UNet, {"x": (1, 3, 360, 488)}),
    Workload("detector", Detector, {"x": (1, 3, 416, 608)}),
    Workload("efficientnet-b0", _MODELS.efficientnet_b0, {"x": (1, 3, 231, 231)}),
    Workload("convnext-tiny", _MODELS.convnext_tiny, _IMAGENET),
    Workload("esrgan", DenseUpscaler, {"x": (1, 3, 101, 123)}),
    Workload("lstm", Tagger, {"x": (1, 101, 80)}),
    Workload("lstm-x8", Tagger, {"x": (8, 101, 80)}),
    Workload("resnet50-x8", _RESNET50, {"x": (8, 3, 199, 211)}),
    Workload("mobilenet-v2-x8", _MODELS.mobilenet_v2, {"x": (8, 3, 199, 211)}),
]

OTHERS = [
    Workload("mobilenet-v3", _MODELS.mobilenet_v3_large, _IMAGENET),
    Workload("shufflenet-v2", _MODELS.shufflenet_v2_x1_0, _IMAGENET),
    Workload("regnet-y", _MODELS.regnet_y_400mf, _IMAGENET),
    Workload("deeplab-v3", Segmenter, {"x": (1, 3, 385, 513)}),
    Workload("gru", partial(Tagger, nn.GRU), {"x": (1, 101, 80)}),
]

WORKLOADS = {workload.name: workload for workload in STANDARD + WIDER + OTHERS}


def find_workload(name: str) -> Workload:
    """Any workload's name may end in a batch size, as in "vit-b16-x8"."""
    base, _, batch = name.rpartition("-x")
    if name in WORKLOADS:
        return WORKLOADS[name]
    if base not in WORKLOADS or not batch.isdigit() or WORKLOADS[base].pictures:
        raise SystemExit(f"no workload {name}; there are {', '.join(WORKLOADS)}")
    shapes = {key: (int(batch), *shape[1:]) for key, shape in WORKLOADS[base].shapes.items()}
    return replace(WORKLOADS[base], name=name, shapes=shapes)
