from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from typing import Any, TypeAlias

import numpy as np
from numpy.typing import ArrayLike, NDArray

from .description import DeviceDescription, ModelDescription
from .plan import Plan

_Features: TypeAlias = Mapping[str, Any]
_Progress: TypeAlias = Callable[[float], bool | None] | None

version: str

class Options:
    def __init__(
        self,
        compute_units: str,
        precision: str,
        memory_budget: str | None,
        threads: int | None,
        gpu: str,
        pins: Mapping[str, str],
        function_name: str,
    ) -> None: ...

class State:
    def read(self, name: str, /) -> NDArray[np.float32]: ...
    def write(self, name: str, values: ArrayLike, /) -> None: ...

class Session:
    def __init__(self, model: Model, /) -> None: ...
    def bind(self, inputs: _Features, outputs: _Features | None, stream: int) -> None: ...
    def predict(
        self,
        inputs: _Features | None,
        outputs: _Features | None,
        state: State | None,
        progress: _Progress,
        stream: int,
    ) -> dict[str, Any]: ...

class Model:
    def description(self) -> ModelDescription: ...
    def plan(self, shapes: Mapping[str, Sequence[int]], /) -> Plan: ...
    def plan_for(self, inputs: _Features, /) -> Plan: ...
    def make_state(self) -> State: ...
    def predict(
        self,
        inputs: _Features,
        outputs: _Features | None,
        state: State | None,
        progress: _Progress,
        stream: int,
    ) -> dict[str, Any]: ...
    def predict_batch(
        self, inputs: list[_Features], state: State | None, progress: _Progress
    ) -> list[dict[str, Any]]: ...
    def predict_table(self, columns: dict[str, Any], progress: _Progress) -> dict[str, Any]: ...

class Value:
    @property
    def shape(self) -> list[int]: ...
    @property
    def dtype(self) -> str: ...

class GraphBuilder:
    def build(self, options: Options, /) -> Model: ...

def devices() -> list[DeviceDescription]: ...
def load(path: Path, options: Options, /) -> Model: ...
def inspect(path: Path, options: Options, /) -> tuple[ModelDescription, list[str]]: ...
def add_layer(
    options: Options,
    name: str,
    expression: str,
    cpu: Callable[..., object] | None,
    shapes: Callable[..., object] | None,
    pointwise: bool,
    halo: int | None,
    gpu_body: str,
    gpu: Callable[..., object] | None,
) -> None: ...
def add_plugin_layer(options: Options, name: str, library: str, class_name: str, /) -> None: ...
def plugin_classes(library: str, /) -> list[str]: ...
def check_model(
    model: Model, inputs: _Features, expected: _Features, tolerance: float | None, seed: int
) -> tuple[str, str]: ...
def check_file(
    path: Path,
    options: Options,
    inputs: _Features,
    expected: _Features,
    tolerance: float | None,
    seed: int,
) -> tuple[str, str]: ...
def fetch(model: Model, inputs: _Features, names: list[str], /) -> dict[str, Any]: ...
