"""Writes a workload's files into a folder of its own, once.

`python -m bench.export NAME FOLDER FILE...` exports; `python -m bench.export GROUP` lists names.
"""

import subprocess
import sys
import tempfile
from collections.abc import Callable, Iterable
from importlib import resources
from pathlib import Path

import numpy as np
import torch
from PIL import Image

from bench.coreml import save_coreml, trace
from bench.published import PUBLISHED
from bench.settings import SHARED_MODELS
from bench.twins import TWINS, export_twins
from bench.workloads import OTHERS, OUTPUT, STANDARD, WIDER, Workload, find_workload


def _save_data(workload: Workload, folder: Path) -> None:
    """The inputs, numbered in the network's order, and PyTorch's result."""
    folder.mkdir()
    for index, (name, array) in enumerate(workload.inputs().items()):
        np.save(folder / f"{index}.{name}.npy", array)
        if workload.pictures:
            pixels = array[0].transpose(1, 2, 0).astype(np.uint8)
            Image.fromarray(pixels).save(folder / f"{index}.{name}.png")
    np.save(folder / "expected.npy", workload.module()(*workload.tensors()).numpy())


def _save_onnx(workload: Workload, path: Path) -> None:
    torch.backends.mha.set_fastpath_enabled(False)
    torch.onnx.export(
        workload.module(),
        workload.tensors(),
        path,
        input_names=list(workload.shapes),
        output_names=[OUTPUT],
        opset_version=20,
    )


def _save_ncnn(workload: Workload, folder: Path) -> None:
    folder.mkdir()
    scratch = folder.parent
    trace(workload).save(scratch / "model.pt")
    shapes = ",".join(str(list(shape)).replace(" ", "") for shape in workload.shapes.values())
    converter = str(resources.files("pnnx") / "pnnx")
    command = [converter, "model.pt", f"inputshape={shapes}", "fp16=0"]
    subprocess.run(command, cwd=scratch, check=True, capture_output=True)
    for suffix in ("param", "bin"):
        (scratch / f"model.ncnn.{suffix}").rename(folder / f"model.{suffix}")


_WRITERS: dict[str, Callable[[Workload, Path], None]] = {
    "data": _save_data,
    "model.mlpackage": save_coreml,
    "model.mlmodel": save_coreml,
    "model.onnx": _save_onnx,
    "ncnn": _save_ncnn,
}


def export(workload: Workload, folder: Path, files: Iterable[str]) -> None:
    """Makes those of `files` that `folder` lacks. An interrupted export leaves nothing behind."""
    folder.mkdir(parents=True, exist_ok=True)
    for file in files:
        if (folder / file).exists():
            continue
        with tempfile.TemporaryDirectory(dir=folder) as scratch:
            path = Path(scratch).resolve() / file
            _WRITERS[file](workload, path)
            path.rename(folder / file)


def names_in(group: str) -> list[str]:
    groups = {
        "standard": [workload.name for workload in STANDARD],
        "wider": [workload.name for workload in WIDER],
        "others": [workload.name for workload in OTHERS],
        "published": [*PUBLISHED],
        "twins": [*TWINS] if SHARED_MODELS.is_dir() else [],
    }
    return [name for key, names in groups.items() if group in (key, "all") for name in names]


def main(name: str, *words: str) -> None:
    if not words:
        print(*names_in(name))
        return
    folder = Path(words[0])
    if name not in TWINS:
        export(PUBLISHED.get(name) or find_workload(name), folder, words[1:])
        return
    folder.parent.mkdir(parents=True, exist_ok=True)
    draft = Path(tempfile.mkdtemp(dir=folder.parent))
    export_twins(TWINS[name], draft)
    draft.rename(folder)


if __name__ == "__main__":
    main(*sys.argv[1:])
