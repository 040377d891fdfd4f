"""What a prediction does."""

import json
from dataclasses import dataclass, field
from typing import Literal


@dataclass(frozen=True)
class Step:
    layers: list[str]
    """The model's own names for the layers that run here."""
    device: Literal["cpu", "gpu"]
    kernel: str
    reason: str
    weight_bytes: int
    """Packed weights that this step is the first to use."""
    live_bytes: int
    """Activations and scratch in use while it runs."""
    estimated_seconds: float


@dataclass(frozen=True)
class Plan:
    """The steps for one set of input shapes. Print it to read it."""

    steps: list[Step] = field(repr=False)
    peak_bytes: int
    """All that pippin holds for the model and one session."""
    weight_bytes: int
    arena_bytes: int
    gpu_bytes: int
    """The part of `peak_bytes` that lies in the GPU's memory."""
    gpu: str
    threads: int
    estimated_seconds: float
    notes: list[str]
    """Decisions that belong to no single step."""
    _json: str = field(repr=False)
    _text: str = field(repr=False)

    @classmethod
    def parse(cls, document: str, text: str = "") -> "Plan":
        """Reads what `to_json` or `pippin explain --json` wrote."""
        fields = json.loads(document)
        fields["steps"] = [Step(**step) for step in fields["steps"]]
        return cls(**fields, _json=document, _text=text)

    def to_json(self) -> str:
        return self._json

    def __str__(self) -> str:
        return self._text or repr(self)
