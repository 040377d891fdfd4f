"""How a model is loaded."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Literal

from . import _native
from .custom import CustomLayers, add_layers
from .description import DeviceDescription

ComputeUnits = Literal["auto", "cpu", "gpu"]
Precision = Literal["full", "fast"]


@dataclass(frozen=True)
class Options:
    """The arguments of `load`, which explains them."""

    compute_units: ComputeUnits = "auto"
    precision: Precision = "full"
    memory_budget: int | float | str | None = None
    threads: int | None = None
    custom_layers: CustomLayers | None = None
    gpu: str | None = None
    pins: Mapping[str, ComputeUnits] | None = None
    function_name: str | None = None

    def native(self) -> _native.Options:
        options = _native.Options(
            compute_units=self.compute_units,
            precision=self.precision,
            memory_budget=None if self.memory_budget is None else str(self.memory_budget),
            threads=self.threads,
            gpu=self.gpu or "",
            pins=self.pins or {},
            function_name=self.function_name or "",
        )
        add_layers(options, self.custom_layers or {})
        return options


def devices() -> list[DeviceDescription]:
    """Opens the GPU drivers and lists what they offer."""
    return _native.devices()
