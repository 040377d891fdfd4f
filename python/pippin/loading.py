"""Models from files."""

import io
import os
import weakref
from collections.abc import Iterable, Mapping
from contextlib import ExitStack
from pathlib import Path
from typing import Any

from . import _native
from .checking import Report
from .custom import CustomLayers
from .description import Inspection
from .errors import Error
from .model import Features, Model
from .options import ComputeUnits, Options, Precision


def load(
    path: str | os.PathLike[str],
    *,
    compute_units: ComputeUnits = "auto",
    precision: Precision = "full",
    memory_budget: int | float | str | None = None,
    threads: int | None = None,
    custom_layers: CustomLayers | None = None,
    gpu: str | None = None,
    pins: Mapping[str, ComputeUnits] | None = None,
    function_name: str | None = None,
) -> Model:
    """Reads and plans an .mlmodel, .mlpackage or .mlmodelc.

    Args:
        compute_units: "cpu" and "gpu" are orders; "auto" takes what is fastest.
        precision: "full" never computes in less than the model declares; "fast" may.
        memory_budget: Bytes, a size such as "96MB", or "min". Default: what is free.
        threads: Default: the cores that this process may use.
        custom_layers: By class name: an expression, a function or a `CustomLayer`.
        gpu: An id from `devices()`. Default: the first usable GPU.
        pins: Devices for single layers, by name or kind.
        function_name: Which function of a multifunction model.

    Raises:
        ModelError: naming every layer that can't run.
    """
    options = Options(
        compute_units=compute_units,
        precision=precision,
        memory_budget=memory_budget,
        threads=threads,
        custom_layers=custom_layers,
        gpu=gpu,
        pins=pins,
        function_name=function_name,
    )
    given = Path(os.path.expanduser(path))
    native = _native.load(given, options.native())
    source = given.resolve()
    stamps = _stamps(source)

    def reduce() -> tuple[Any, ...]:
        if _stamps(source) != stamps:
            raise Error(f"can't pickle the model: {source} has changed or gone since it was loaded")
        return load_bytes, (_packed(source, stamps), options)

    return Model(native, reduce)


def inspect(
    path: str | os.PathLike[str],
    *,
    custom_layers: CustomLayers | None = None,
    function_name: str | None = None,
) -> Inspection:
    """Describes a model without planning it, also one that can't run."""
    options = Options(custom_layers=custom_layers, function_name=function_name)
    return Inspection(*_native.inspect(Path(os.path.expanduser(path)), options.native()))


def check(
    path: str | os.PathLike[str],
    inputs: Features | None = None,
    *,
    expect: Features | None = None,
    tolerance: float | None = None,
    seed: int = 0,
    **options: Any,
) -> Report:
    """`Model.check` with the options of `load`, also for a model that `load` refuses."""
    file = Path(os.path.expanduser(path))
    native = Options(**options).native()
    return Report.parse(
        *_native.check_file(file, native, inputs or {}, expect or {}, tolerance, seed)
    )


def _stamps(source: Path) -> dict[Path, tuple[int, int]]:
    """The size and time of each of a model's files. Links that lead out are not the model's."""
    files = source.rglob("*") if source.is_dir() else [source]
    return {
        file: (file.stat().st_size, file.stat().st_mtime_ns)
        for file in files
        if file.is_file() and file.resolve().is_relative_to(source)
    }


def _packed(source: Path, files: Iterable[Path]) -> bytes:
    if source.is_file():
        return source.read_bytes()
    import zipfile

    content = io.BytesIO()
    with zipfile.ZipFile(content, "w", strict_timestamps=False) as archive:
        for file in files:
            archive.write(file, file.relative_to(source.parent))
    return content.getvalue()


def load_bytes(content: bytes, options: Options) -> Model:
    """Loads an .mlmodel or a zipped package. Pickles name this function."""
    import tempfile

    with ExitStack() as stack:
        # A file without a name takes no memory, and goes even if the process is killed.
        path = Path(f"/proc/self/fd/{stack.enter_context(tempfile.TemporaryFile()).fileno()}")
        path.write_bytes(content)
        native = _native.load(path, options.native())
        close = stack.pop_all().close
    model = Model(native, lambda: (load_bytes, (path.read_bytes(), options)))
    weakref.finalize(model, close)
    return model
