"""Code for the layers that a model names but doesn't define."""

import os
import weakref
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from . import _native
from .errors import Error, InputError

Parameters = dict[str, bool | int | float | str]
Arrays = list[NDArray[Any]]
CpuFunction = Callable[[Arrays, Arrays, Parameters], object]
ShapeRule = Callable[[list[tuple[int, ...]], Parameters], Sequence[Sequence[int]]]


@dataclass(frozen=True)
class GpuArray:
    """Dense elements in GPU memory. On CUDA, CuPy, Numba and PyTorch take it as it is."""

    pointer: int
    """A CUdeviceptr or a cl_mem."""
    shape: tuple[int, ...]
    dtype: str

    @property
    def __cuda_array_interface__(self) -> dict[str, Any]:
        typestr = np.dtype(self.dtype).str
        return {
            "data": (self.pointer, False),
            "shape": self.shape,
            "typestr": typestr,
            "version": 3,
        }


@dataclass(frozen=True)
class CustomLayer:
    """Give `expression`, or `cpu` with or without GPU code. Weights follow the inputs."""

    cpu: CpuFunction | None = None
    """`cpu(inputs, outputs, parameters)` fills `outputs`. The views last only for the call."""
    expression: str = ""
    """One formula per element, such as "x * sigmoid(beta * x)". It runs on every device."""
    shapes: ShapeRule | None = None
    """`shapes(input_shapes, parameters)` gives a list with the shape of each output."""
    pointwise: bool = False
    """Each output element depends only on the input elements at its own index."""
    halo: int | None = None
    """Each depends only on those at most this far away on the last two axes."""
    gpu_body: str = ""
    """Statements in the C that CUDA and OpenCL share, run once for each `index` of the output."""
    gpu: Callable[[list[GpuArray], list[GpuArray], Parameters, int], object] | None = None
    """`gpu(inputs, outputs, parameters, stream)` enqueues the work on `stream`."""

    def add_to(self, options: _native.Options, name: str) -> None:
        _native.add_layer(
            options,
            name,
            self.expression,
            self.cpu and _on_views(name, self.cpu),
            self.shapes and _as_shape_lists(name, self.shapes),
            self.pointwise,
            self.halo,
            self.gpu_body,
            self.gpu,
        )


@dataclass(frozen=True)
class PluginLayer:
    """A layer of a shared library."""

    library: str
    class_name: str

    def add_to(self, options: _native.Options, name: str) -> None:
        _native.add_plugin_layer(options, name, self.library, self.class_name)


CustomLayers = Mapping[str, CustomLayer | PluginLayer | CpuFunction | str]
"""By class name. A function stands for `CustomLayer(cpu=...)`, and text for an expression."""


def load_plugin(path: str | os.PathLike[str]) -> dict[str, PluginLayer]:
    """The layers of a shared library that follows pippin/plugin.h, for `custom_layers`."""
    library = os.path.abspath(os.path.expanduser(path))
    return {name: PluginLayer(library, name) for name in _native.plugin_classes(library)}


def add_layers(options: _native.Options, layers: CustomLayers) -> None:
    for name, layer in layers.items():
        if isinstance(layer, CustomLayer | PluginLayer):
            layer.add_to(options, name)
        elif isinstance(layer, str):
            CustomLayer(expression=layer).add_to(options, name)
        elif callable(layer):
            CustomLayer(layer).add_to(options, name)
        else:
            expected = "a function, an expression or a CustomLayer"
            raise InputError(f"custom layer '{name}': expected {expected}, got {layer!r}")


def _as_shape_lists(name: str, rule: ShapeRule) -> ShapeRule:
    def apply(inputs: list[tuple[int, ...]], parameters: Parameters) -> list[list[int]]:
        shapes = rule(inputs, parameters)
        try:
            return [[int(size) for size in shape] for shape in shapes]
        except TypeError:
            expected = "a list with a shape for each output"
            raise Error(f"the shape rule of {name} gave {shapes!r}, not {expected}") from None

    return apply


def _on_views(name: str, function: CpuFunction) -> CpuFunction:
    def call(inputs: Arrays, outputs: Arrays, parameters: Parameters) -> None:
        for index in range(len(inputs)):
            inputs[index].flags.writeable = False
        given = outputs.copy()
        if _is_misplaced(function(inputs.copy(), given, parameters), outputs) or (
            any(_is_misplaced(output, outputs) for output in given)
        ):
            raise Error(f"{name} must fill its outputs in place: outputs[0][...] = result")

    def call_and_let_go(inputs: Arrays, outputs: Arrays, parameters: Parameters) -> None:
        views = [weakref.ref(view) for view in inputs + outputs]
        try:
            call(inputs, outputs, parameters)
        finally:
            inputs.clear()
            outputs.clear()
            # A view that lives on, as in a traceback, gets its own copy of pippin's memory.
            for view in views:
                if (kept := view()) is not None:
                    state: Any = (1, kept.shape, kept.dtype, False, kept.tobytes())
                    kept.__setstate__(state)

    return call_and_let_go


def _is_misplaced(result: object, outputs: Arrays) -> bool:
    """Whether a layer made a new array for its result."""
    if isinstance(result, list | tuple):
        return any(_is_misplaced(item, outputs) for item in result)
    if not isinstance(result, np.ndarray) or result.size == 0:
        return False
    return not any(np.may_share_memory(result, output) for output in outputs)
