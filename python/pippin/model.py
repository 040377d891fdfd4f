"""Loaded models and their predictions."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from functools import cached_property
from typing import Any, overload

import numpy as np
from numpy.typing import ArrayLike, NDArray

from . import _native, _table
from .checking import Report
from .description import ModelDescription
from .plan import Plan

Features = Mapping[str, Any]
Progress = Callable[[float], bool | None]
"""Gets the share done, from 0 to 1. Returning False ends the prediction with `Cancelled`."""


class State:
    """What a stateful model remembers. Predictions update it in place; it starts as zeros."""

    def __init__(self, native: _native.State) -> None:
        self._native = native

    def read(self, name: str) -> NDArray[np.float32]:
        """A copy of one of the model's states."""
        return self._native.read(name)

    def write(self, name: str, values: ArrayLike) -> None:
        self._native.write(name, values)


async def _in_thread(
    predict: Callable[[Progress], dict[str, Any]], progress: Progress | None
) -> dict[str, Any]:
    import asyncio  # Slow to import, and loaded already if anyone gets here.

    cancelled = False

    def report(share: float) -> bool | None:
        return not cancelled and (progress is None or progress(share))

    work = asyncio.get_running_loop().run_in_executor(None, predict, report)
    try:
        return await asyncio.shield(work)
    except asyncio.CancelledError:
        # The caller may use its buffers again only once nothing writes to them.
        cancelled = True
        await asyncio.gather(work, return_exceptions=True)
        raise


class Session:
    """Makes one prediction at a time, in an arena of its own."""

    def __init__(self, native: _native.Session) -> None:
        self._native = native
        self._stream = 0

    def bind(self, inputs: Features, outputs: Features | None = None, *, stream: int = 0) -> None:
        """Keeps buffers for calls without inputs, which use their memory as it then is."""
        self._native.bind(inputs, outputs, stream)
        self._stream = stream

    def predict(
        self,
        inputs: Features | None = None,
        outputs: Features | None = None,
        *,
        state: State | None = None,
        progress: Progress | None = None,
        stream: int = 0,
    ) -> dict[str, Any]:
        """As `Model.predict`; without inputs, on what is bound."""
        if inputs is None:
            stream = stream or self._stream
        held = None if state is None else state._native
        return self._native.predict(inputs, outputs, held, progress, stream)

    async def predict_async(
        self,
        inputs: Features | None = None,
        outputs: Features | None = None,
        *,
        state: State | None = None,
        progress: Progress | None = None,
    ) -> dict[str, Any]:
        """`predict` on another thread. Cancelling the task stops the prediction."""
        return await _in_thread(
            lambda report: self.predict(inputs, outputs, state=state, progress=report), progress
        )


class Model:
    """A loaded model. Any number of threads may use it at once."""

    def __init__(self, native: _native.Model, reduce: Callable[[], tuple[Any, ...]]) -> None:
        self._native = native
        self._reduce = reduce

    def __reduce__(self) -> tuple[Any, ...]:
        return self._reduce()

    def __copy__(self) -> "Model":
        return self

    def __deepcopy__(self, memo: object) -> "Model":
        return self

    def __repr__(self) -> str:
        inputs, outputs = (
            ", ".join(f"{feature.name!r}: {feature.type}" for feature in features)
            for features in (self.description.inputs, self.description.outputs)
        )
        return f"<pippin.Model {inputs} -> {outputs}>"

    @cached_property
    def description(self) -> ModelDescription:
        return self._native.description()

    def plan(self, shapes: Mapping[str, Sequence[int]] | None = None) -> Plan:
        """What a prediction does. Inputs left out of `shapes` have their default shape.

        A picture's shape is (height, width).
        """
        return self._native.plan(shapes or {})

    def plan_for(self, inputs: Features) -> Plan:
        """What a prediction of these inputs does."""
        return self._native.plan_for(inputs)

    def check(
        self,
        inputs: Features | None = None,
        *,
        expect: Features | None = None,
        tolerance: float | None = None,
        seed: int = 0,
    ) -> Report:
        """Runs each step on each usable device beside the reference, and names what goes wrong.

        Args:
            inputs: Those that are left out are seeded.
            expect: Your own reference for some outputs.
            tolerance: The error allowed against `expect`, as a share of its largest magnitude.
        """
        with self._with_source() as native:
            texts = _native.check_model(native, inputs or {}, expect or {}, tolerance, seed)
        return Report.parse(*texts)

    def fetch(self, inputs: Features, names: str | Sequence[str]) -> dict[str, Any]:
        """Inner tensors, by their own names or their layers'."""
        with self._with_source() as native:
            return _native.fetch(native, inputs, [names] if isinstance(names, str) else [*names])

    @contextmanager
    def _with_source(self) -> Iterator[_native.Model]:
        """The model in a form that can make its graph again."""
        yield self._native

    @overload
    def predict(
        self,
        inputs: Features,
        outputs: Features | None = None,
        *,
        state: State | None = None,
        progress: Progress | None = None,
        stream: int = 0,
    ) -> dict[str, Any]: ...

    @overload
    def predict(
        self,
        inputs: Sequence[Features],
        *,
        state: State | None = None,
        progress: Progress | None = None,
    ) -> list[dict[str, Any]]: ...

    def predict(
        self,
        inputs: Any,
        outputs: Features | None = None,
        *,
        state: State | None = None,
        progress: Progress | None = None,
        stream: int = 0,
    ) -> Any:
        """Takes the inputs by name and gives the outputs by name.

        Results are written into the buffers that `outputs` holds; the rest are new. `stream` is
        the CUDA stream that arrays in GPU memory are used on. A list of inputs is spread over the
        cores and gives a list; a DataFrame goes to `predict_table`.
        """
        held = None if state is None else state._native
        if type(inputs) is not dict and outputs is None:
            if isinstance(inputs, list | tuple):
                return self._native.predict_batch(list(inputs), held, progress)
            if _table.is_data_frame(inputs):
                return self.predict_table(inputs, progress=progress)
        return self._native.predict(inputs, outputs, held, progress, stream)

    async def predict_async(
        self,
        inputs: Features,
        outputs: Features | None = None,
        *,
        state: State | None = None,
        progress: Progress | None = None,
    ) -> dict[str, Any]:
        """`predict` on another thread. Cancelling the task stops the prediction."""
        return await _in_thread(
            lambda report: self.predict(inputs, outputs, state=state, progress=report), progress
        )

    def predict_table(self, table: Any, *, progress: Progress | None = None) -> Any:
        """A prediction for each row of a pandas DataFrame or a dictionary of columns.

        Gives the same sort of table. Columns that are no input are ignored.
        """
        inputs = _table.input_columns(table, self.description.inputs)
        columns = _table.output_columns(self._native.predict_table(inputs, progress))
        return _table.data_frame(columns, table.index) if _table.is_data_frame(table) else columns

    def session(self) -> Session:
        return Session(_native.Session(self._native))

    def make_state(self) -> State:
        return State(self._native.make_state())
