"""Workloads with the weights that their authors published on Hugging Face."""

from dataclasses import dataclass
from functools import partial

import numpy as np
from numpy.typing import NDArray
from torch import Tensor, nn

from bench.workloads import Workload


class FirstOutput(nn.Module):
    """A transformers model, or one part of it, as a function of one tensor."""

    def __init__(self, kind: str, repository: str, part: str = "") -> None:
        import transformers

        super().__init__()
        model = getattr(transformers, kind).from_pretrained(repository, torchscript=True)
        self.model = model.get_submodule(part)

    def forward(self, x: Tensor) -> Tensor:
        result: Tensor = self.model(x)[0]
        return result


@dataclass(frozen=True)
class Published(Workload):
    def inputs(self) -> dict[str, NDArray[np.float32]]:
        if not self.max_tokens:
            return super().inputs()
        # Whole numbers in floats, so that every engine takes the same file.
        random = np.random.default_rng(1)
        return {
            name: random.integers(1000, 20000, shape).astype(np.float32)
            for name, shape in self.shapes.items()
        }

    def module(self) -> nn.Module:
        return self.network().requires_grad_(False).eval()


class FromTokens(FirstOutput):
    def forward(self, x: Tensor) -> Tensor:
        return super().forward(x.int())


_CLASSIFIER = partial(FirstOutput, "AutoModelForImageClassification")

_WORKLOADS = [
    Published("hf-resnet50", partial(_CLASSIFIER, "microsoft/resnet-50"), {"x": (1, 3, 224, 224)}),
    Published(
        "hf-vit-base", partial(_CLASSIFIER, "google/vit-base-patch16-224"), {"x": (1, 3, 224, 224)}
    ),
    Published(
        "hf-distilbert",
        partial(FromTokens, "AutoModel", "distilbert/distilbert-base-uncased"),
        {"x": (1, 128)},
        max_tokens=512,
    ),
    Published(
        "hf-whisper-encoder",
        partial(FirstOutput, "AutoModel", "openai/whisper-tiny", "encoder"),
        {"x": (1, 80, 3000)},
    ),
]

PUBLISHED = {workload.name: workload for workload in _WORKLOADS}
