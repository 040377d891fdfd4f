"""What a model declares of itself, and what devices there are."""

from dataclasses import dataclass, field
from typing import Literal, NamedTuple


@dataclass(frozen=True)
class FeatureDescription:
    """One input, output or state. A picture's shapes are (height, width)."""

    name: str
    kind: Literal["array", "image", "int64", "double", "string", "dictionary", "sequence"]
    type: str
    """All of it in words, as in "float32 array (1, 3, 16..64)"."""
    summary: str
    optional: bool
    dtype: str | None
    color: Literal["gray", "gray_float16", "rgb", "bgr"] | None
    shape: tuple[int, ...] | None
    """The default; outputs often declare none."""
    shapes: tuple[tuple[int, ...], ...]
    """If not empty, the only shapes allowed."""
    ranges: tuple[tuple[int, int | None], ...]
    """If not empty, the least and the greatest size on each axis."""


class LayerDescription(NamedTuple):
    name: str
    kind: str
    inputs: tuple[str, ...]
    """The names of the tensors that it reads."""
    outputs: tuple[str, ...]


@dataclass(frozen=True)
class ModelDescription:
    kind: str
    """Core ML's name for the model type, such as "mlProgram"."""
    specification_version: int
    metadata: dict[str, str]
    inputs: tuple[FeatureDescription, ...]
    outputs: tuple[FeatureDescription, ...]
    states: tuple[FeatureDescription, ...]
    functions: tuple[str, ...]
    """Of a multifunction model; the other fields describe the chosen one."""
    label_output: str
    probability_output: str
    layers: tuple[LayerDescription, ...] = field(repr=False)


@dataclass(frozen=True)
class Inspection:
    description: ModelDescription
    problems: list[str]
    """Why the model can't run; empty if it can."""


@dataclass(frozen=True)
class DeviceDescription:
    """A device that a GPU driver offers, or a driver that offers none."""

    id: str
    """For `load(gpu=...)`, as in "cuda:0"."""
    name: str
    is_gpu: bool
    """OpenCL also offers CPUs; those run only when named."""
    memory_bytes: int
    problem: str
    """Why it is unusable; empty if it is usable."""
