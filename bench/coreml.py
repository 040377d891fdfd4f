"""Converts a workload to Core ML. Needs no peer engine."""

from pathlib import Path

import coremltools as ct
import torch

from bench.workloads import OUTPUT, Workload


def trace(workload: Workload) -> torch.jit.ScriptModule:
    # The fused attention kernel is opaque to every converter.
    torch.backends.mha.set_fastpath_enabled(False)
    # A picture network's trace holds no sizes, and a small one is quick.
    examples = (torch.zeros(1, 3, 96, 96),) if workload.pictures else workload.tensors()
    traced: torch.jit.ScriptModule = torch.jit.trace(  # type: ignore[no-untyped-call]
        workload.module(), examples, check_trace=False
    )
    return traced


def save_coreml(
    workload: Workload, path: Path, *, float16: bool = False, arrays: bool = False
) -> None:
    """Writes an ML Program if `path` ends in .mlpackage, else a NeuralNetwork.

    `float16` applies to an ML Program's arithmetic and to its array inputs and output. With
    `arrays`, a picture workload takes and gives the module's own floats.
    """
    pictures = workload.pictures and not arrays
    feature = ct.ImageType if pictures else ct.TensorType
    details = {"dtype": ct.converters.mil.mil.types.fp16} if float16 and not pictures else {}
    options = {"convert_to": "neuralnetwork"}
    if path.suffix == ".mlpackage":
        options = {
            "convert_to": "mlprogram",
            "compute_precision": ct.precision.FLOAT16 if float16 else ct.precision.FLOAT32,
            "minimum_deployment_target": ct.target.iOS16,
        }
    shapes: dict[str, tuple[object, ...]] = {**workload.shapes}
    if workload.max_tokens:
        shapes = {
            name: (batch, ct.RangeDim(1, workload.max_tokens, tokens))
            for name, (batch, tokens) in workload.shapes.items()
        }
    model = ct.convert(
        trace(workload),
        inputs=[feature(name, shape=shape, **details) for name, shape in shapes.items()],
        outputs=[feature(OUTPUT, **details)],
        skip_model_load=True,
        **options,
    )
    model.save(str(path))
