"""Passes the macOS checks that coremltools puts around predictions.

Other libraries call the same helpers to learn where they run, so the answer depends on who asks.
"""

import os
import sys
from pathlib import Path
from types import ModuleType
from typing import Any

# The first to load every model that coremltools 9 writes.
_MACOS_VERSION = (26, 0)

_included_files: set[str] = set()


def include(file: Path) -> None:
    """Gives a file of tests the answers that coremltools gets."""
    _included_files.add(str(file))


def coremltools_modules() -> list[ModuleType]:
    return [
        module
        for name, module in list(sys.modules.items())
        if name.partition(".")[0] == "coremltools" and module is not None
    ]


def _asked_by_coremltools() -> bool:
    file = sys._getframe(2).f_globals.get("__file__") or ""
    return (
        file.startswith(sys.modules["coremltools"].__path__[0] + os.sep) or file in _included_files
    )


def _is_macos() -> bool:
    return _asked_by_coremltools()


def _macos_version() -> tuple[int, ...]:
    return _MACOS_VERSION if _asked_by_coremltools() else ()


def _dependency_flag(name: str) -> bool:
    if name != "_IS_MACOS":
        raise AttributeError(f"module 'coremltools._deps' has no attribute {name!r}")
    return _asked_by_coremltools()


def answer_for_coremltools() -> None:
    answers = {"_is_macos": _is_macos, "_macos_version": _macos_version, "_IS_MACOS": True}
    for module in coremltools_modules():
        for name in vars(module).keys() & answers.keys():
            setattr(module, name, answers[name])
    dependencies: Any = sys.modules["coremltools._deps"]
    del dependencies._IS_MACOS
    dependencies.__getattr__ = _dependency_flag
