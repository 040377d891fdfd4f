"""Writes each workload's files into a folder of its own, once."""

import subprocess
import tempfile
from collections.abc import Callable, Iterable
from functools import partial
from importlib import resources
from pathlib import Path

import numpy as np
import torch
from PIL import Image

from bench.coreml import save_coreml, trace
from bench.workloads import OUTPUT, Workload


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
    torch.onnx.export(
        trace(workload),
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
    "arrays.mlpackage": partial(save_coreml, arrays=True),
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
