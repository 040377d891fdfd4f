"""Models without a file."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field
from typing import Any, Literal, TypeAlias

import numpy as np
from numpy.typing import ArrayLike, DTypeLike

from . import _native
from .custom import CpuFunction, CustomLayer, Parameters, PluginLayer
from .errors import ModelError
from .model import Model
from .options import ComputeUnits, Options, Precision

Operand: TypeAlias = "Value | ArrayLike"
"""Numbers and arrays become constants."""
Ints: TypeAlias = int | Sequence[int]


@dataclass(frozen=True, eq=False)
class Value:
    """A tensor in the graph of one `GraphBuilder`. It takes the operators + - * / and @."""

    shape: tuple[int, ...]
    dtype: np.dtype[Any]
    _builder: "GraphBuilder" = field(repr=False)
    _index: int = field(repr=False)

    # With an array on the left, NumPy leaves the operator to this class.
    __array_ufunc__ = None

    def __add__(self, other: Operand) -> "Value":
        return self._builder.apply("add", self, other)

    def __sub__(self, other: Operand) -> "Value":
        return self._builder.apply("sub", self, other)

    def __rsub__(self, other: Operand) -> "Value":
        return self._builder.apply("sub", other, self)

    def __mul__(self, other: Operand) -> "Value":
        return self._builder.apply("mul", self, other)

    def __truediv__(self, other: Operand) -> "Value":
        return self._builder._divide(self, other)

    def __rtruediv__(self, other: Operand) -> "Value":
        return self._builder._divide(other, self)

    def __matmul__(self, other: Operand) -> "Value":
        return self._builder.matmul(self, other)

    def __rmatmul__(self, other: Operand) -> "Value":
        return self._builder.matmul(other, self)

    def __neg__(self) -> "Value":
        return self._builder.apply("neg", self)

    __radd__ = __add__
    __rmul__ = __mul__


@dataclass(frozen=True)
class _Reference:
    """Stands for a value among the recorded calls."""

    index: int


_Call: TypeAlias = tuple[str, list[Any]]


def _ints(values: Ints) -> list[int]:
    return [int(value) for value in np.ravel(values)]


class GraphBuilder:
    """Makes a model without a file.

    Pictures are (N, C, H, W), operands broadcast as in NumPy, and axes may count from the end.
    Arguments that don't fit raise `ModelError` at once.
    """

    def __init__(self) -> None:
        self._native = _native.GraphBuilder()
        self._values: list[_native.Value] = []
        self._calls: list[_Call] = []  # A pickle of the model holds these.

    def input(self, name: str, shape: Ints, dtype: DTypeLike = np.float32) -> Value:
        return self._add("input", name, _ints(shape), np.dtype(dtype).name)

    def output(self, name: str, value: Operand) -> None:
        self._call("output", [name, self._refer(value)])

    def constant(self, values: ArrayLike) -> Value:
        """Copies the elements. Types of 64 bits become those of 32."""
        return self._add("constant", np.array(values))

    def apply(self, function: str, *operands: Operand) -> Value:
        """A pointwise function, such as "add", "relu" or "select"; an unknown name lists them."""
        # A plain number doesn't widen the result.
        values = (operand for operand in operands if isinstance(operand, Value))
        dtype = next((value.dtype for value in values if value.dtype.kind == "f"), None)
        typed = (
            np.array(item, dtype) if isinstance(item, int | float) else item for item in operands
        )
        return self._add("apply", function, [self._refer(operand) for operand in typed])

    def cast(self, x: Operand, dtype: DTypeLike) -> Value:
        return self._add("cast", self._refer(x), np.dtype(dtype).name)

    def matmul(
        self, a: Operand, b: Operand, transpose_a: bool = False, transpose_b: bool = False
    ) -> Value:
        return self._add("matmul", self._refer(a), self._refer(b), transpose_a, transpose_b)

    def conv(
        self,
        x: Operand,
        weights: Operand,
        bias: "Operand | None" = None,
        *,
        strides: Ints = 1,
        padding: Ints = 0,
        dilations: Ints = 1,
        groups: int = 1,
        transposed: bool = False,
    ) -> Value:
        """Weights are (O, C / groups, ...), or (C, O / groups, ...) when transposed."""
        operands = self._refer(x), self._refer(weights), None if bias is None else self._refer(bias)
        sliding = _ints(strides), _ints(padding), _ints(dilations)
        return self._add("conv", *operands, *sliding, groups, transposed)

    def pool(
        self,
        kind: Literal["max", "average", "l2"],
        x: Operand,
        size: Ints,
        *,
        strides: Ints = (),
        padding: Ints = 0,
    ) -> Value:
        """Padding doesn't count, and strides default to `size`."""
        return self._add("pool", kind, self._refer(x), _ints(size), _ints(strides), _ints(padding))

    def resize(
        self, x: Operand, height: int, width: int, mode: Literal["nearest", "linear"] = "nearest"
    ) -> Value:
        return self._add("resize", self._refer(x), height, width, mode)

    def pixel_shuffle(self, x: Operand, block: int) -> Value:
        return self._add("pixel_shuffle", self._refer(x), block)

    def pixel_unshuffle(self, x: Operand, block: int) -> Value:
        return self._add("pixel_unshuffle", self._refer(x), block)

    def reduce(
        self,
        kind: Literal["sum", "mean", "product", "max", "min", "argmax", "argmin"],
        x: Operand,
        axes: Ints,
        keep_dims: bool = False,
    ) -> Value:
        return self._add("reduce", kind, self._refer(x), _ints(axes), keep_dims)

    def softmax(self, x: Operand, axis: int = -1) -> Value:
        return self._add("softmax", self._refer(x), axis)

    def normalize(self, x: Operand, axes: Ints, epsilon: float = 1e-5) -> Value:
        """(x - mean) / sqrt(variance + epsilon) over `axes`."""
        return self._add("normalize", self._refer(x), _ints(axes), epsilon)

    def cumsum(self, x: Operand, axis: int) -> Value:
        return self._add("cumsum", self._refer(x), axis)

    def argsort(self, x: Operand, axis: int = -1, descending: bool = False) -> Value:
        return self._add("argsort", self._refer(x), axis, descending)

    def reshape(self, x: Operand, shape: Ints) -> Value:
        return self._add("reshape", self._refer(x), _ints(shape))

    def transpose(self, x: Operand, order: Sequence[int]) -> Value:
        return self._add("transpose", self._refer(x), _ints(order))

    def slice(
        self, x: Operand, axis: int, begin: int | None, end: int | None, step: int = 1
    ) -> Value:
        """`begin:end:step` on one axis."""
        return self._add("slice", self._refer(x), axis, begin, end, step)

    def concat(self, parts: Iterable[Operand], axis: int) -> Value:
        return self._add("concat", [self._refer(part) for part in parts], axis)

    def pad(
        self,
        x: Operand,
        before: Sequence[int],
        after: Sequence[int],
        mode: Literal["constant", "reflect", "replicate"] = "constant",
        value: float = 0,
    ) -> Value:
        """`before` and `after` have a count for each axis."""
        return self._add("pad", self._refer(x), _ints(before), _ints(after), mode, value)

    def gather(self, x: Operand, indices: Operand, axis: int = 0) -> Value:
        """NumPy's `take`."""
        return self._add("gather", self._refer(x), self._refer(indices), axis)

    def scatter(
        self,
        x: Operand,
        indices: Operand,
        updates: Operand,
        axis: int = 0,
        mode: Literal["update", "add", "sub", "mul", "div", "max", "min"] = "update",
    ) -> Value:
        """A copy of `x` with `updates` where `gather` would read."""
        return self._add("scatter", *map(self._refer, (x, indices, updates)), axis, mode)

    def custom(
        self,
        layer: CustomLayer | PluginLayer | CpuFunction | str,
        *inputs: Operand,
        parameters: Parameters | None = None,
        weights: Iterable[Operand] = (),
        output_count: int = 1,
        name: str = "",
    ) -> list[Value]:
        """A layer of your own, as `load` takes them. Gives its outputs."""
        code = Options(custom_layers={getattr(layer, "__name__", "custom"): layer})
        operands = [[self._refer(operand) for operand in group] for group in (inputs, weights)]
        return self._call("custom", [code, name, dict(parameters or {}), output_count, *operands])

    def build(
        self,
        *,
        compute_units: ComputeUnits = "auto",
        precision: Precision = "full",
        memory_budget: int | float | str | None = None,
        threads: int | None = None,
        gpu: str | None = None,
        pins: Mapping[str, ComputeUnits] | None = None,
    ) -> Model:
        """Plans the graph as it now is, with the options of `load`. The builder stays usable."""
        options = Options(compute_units, precision, memory_budget, threads, gpu=gpu, pins=pins)
        return _BuiltModel(self, options)

    def _divide(self, a: Operand, b: Operand) -> Value:
        """As Python's `/`, which gives floats for integers too."""
        a, b = (
            self.cast(x, np.float32) if isinstance(x, Value) and x.dtype.kind != "f" else x
            for x in (a, b)
        )
        return self.apply("div", a, b)

    def _refer(self, operand: Operand) -> _Reference:
        value = operand if isinstance(operand, Value) else self.constant(operand)
        if value._builder is not self:
            raise ModelError("the value is not from this GraphBuilder")
        return _Reference(value._index)

    def _resolve(self, argument: Any) -> Any:
        if isinstance(argument, list):
            return [self._resolve(item) for item in argument]
        if isinstance(argument, Options):
            return argument.native()
        return self._values[argument.index] if isinstance(argument, _Reference) else argument

    def _call(self, method: str, arguments: list[Any]) -> list[Value]:
        made = getattr(self._native, method)(*self._resolve(arguments)) or []
        self._calls.append((method, arguments))
        values = []
        for value in made if isinstance(made, list) else [made]:
            values.append(Value(tuple(value.shape), np.dtype(value.dtype), self, len(self._values)))
            self._values.append(value)
        return values

    def _add(self, method: str, *arguments: Any) -> Value:
        return self._call(method, list(arguments))[0]


def _replay(calls: list[_Call]) -> GraphBuilder:
    builder = GraphBuilder()
    for method, arguments in calls:
        builder._call(method, arguments)
    return builder


class _BuiltModel(Model):
    def __init__(self, builder: GraphBuilder, options: Options) -> None:
        calls = self._calls = list(builder._calls)
        self._options = options
        super().__init__(
            builder._native.build(options.native()), lambda: (rebuild, (calls, options))
        )

    @contextmanager
    def _with_source(self) -> Iterator[_native.Model]:
        builder = _replay(self._calls)
        yield builder._native.build(self._options.native())


def rebuild(calls: list[_Call], options: Options) -> Model:
    """Pickles name this function."""
    return _BuiltModel(_replay(calls), options)
