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


def row_writer(row):
    """Writes `row` into the state `rows`, of four such, at `at`, and gives each row's sum."""

    def write(row, at, rows):
        begin = mb.concat(values=[at, np.int32([0])], axis=0)
        end = mb.add(x=begin, y=np.int32([1, 2]))
        updated = mb.slice_update(x=mb.read_state(input=rows), update=row, begin=begin, end=end)
        return mb.reduce_sum(x=mb.coreml_update_state(state=rows, value=updated), axes=[1])

    return convert(write, row=row, at=np.int32([0]), rows=mb.StateTensorSpec((4, 2), types.fp16))


def only(outputs):
    (value,) = outputs.values()
    return value
