"""Builds ML Programs from functions of MIL variables, exactly as written."""

import coremltools as ct
import numpy as np
from coremltools.converters.mil import Builder as mb
from coremltools.converters.mil.mil import types


def convert(function, target=ct.target.iOS18, **examples):
    """`examples` are arrays, or specifications, in the order of the function's parameters."""
    specifications = [
        mb.TensorSpec(each.shape, types.numpy_type_to_builtin_type(each.dtype))
        if isinstance(each, np.ndarray)
        else each
        for each in examples.values()
    ]
    return ct.convert(
        mb.program(specifications, opset_version=target)(function),
        minimum_deployment_target=target,
        compute_precision=ct.precision.FLOAT32,
        pass_pipeline=ct.PassPipeline.EMPTY,
        skip_model_load=True,
    )


def only(outputs):
    (value,) = outputs.values()
    return value
