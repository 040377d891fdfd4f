"""Stand-ins for compiled models: folders that hold the source model unchanged."""

import atexit
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from ..errors import InputError
from ..loading import inspect

_SPEC_FILE = "model.mlmodel"


def _new_folder() -> Path:
    """It lasts until the process ends."""
    import shutil  # With tempfile, 1.5 MB that most processes never need.
    import tempfile

    folder = tempfile.mkdtemp(prefix="pippin-", suffix=".mlmodelc")
    atexit.register(shutil.rmtree, folder, ignore_errors=True)
    return Path(folder)


def compile_model(source: Path) -> Path:
    import shutil

    inspect(source)  # Refuses what is no model.
    folder = _new_folder()
    if source.is_dir():
        shutil.copytree(source, folder, symlinks=True, dirs_exist_ok=True)
    else:
        shutil.copyfile(source, folder / _SPEC_FILE)
    return folder


def compile_from_memory(spec_data: bytes, blobs: Mapping[str, bytes]) -> Path:
    """`blobs` has the weight files by the names that the model gives them."""
    folder = _new_folder()
    for name, content in {**blobs, _SPEC_FILE: spec_data}.items():
        file = folder / name.removeprefix("@model_path/")
        if not file.resolve().is_relative_to(folder.resolve()):
            raise InputError(f"the blob name {name!r} leads out of the model")
        file.parent.mkdir(parents=True, exist_ok=True)
        file.write_bytes(content)
    return folder


def spec_of(path: Path) -> Any:
    """The specification, or None for a folder that Apple's compiler made."""
    import coremltools

    if (path / _SPEC_FILE).exists():
        path /= _SPEC_FILE
    return None if (path / "model.mil").exists() else coremltools.utils.load_spec(str(path))
