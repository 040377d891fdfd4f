"""A budget covers all of a model: its stages, its labels and its copy for other shapes."""

import re

import coremltools as ct
import numpy as np
import pippin
import pytest
import small_models
from coremltools.models import pipeline
from coremltools.models.datatypes import Array
from coremltools.models.neural_network import flexible_shape_utils
from numpy.testing import assert_allclose

SIZE = 300


def dense(source="x", target="y"):
    builder = small_models.network((1, SIZE))
    builder.spec.description.input[0].name = source
    builder.spec.description.output[0].name = target
    builder.add_inner_product(target, 2 * np.eye(SIZE), None, SIZE, SIZE, False, source, target)
    return builder.spec


def flexible():
    spec = dense()
    flexible_shape_utils.set_multiarray_ndshape_range(spec, "x", [1, SIZE], [99, SIZE])
    return spec


def two_stages():
    chain = pipeline.Pipeline([("x", Array(1, SIZE))], [("y", Array(1, SIZE))])
    for stage in (dense("x", "half"), dense("half", "y")):
        chain.add_model(ct.models.MLModel(stage, skip_model_load=True))
    return chain


@pytest.mark.parametrize(("make", "factor"), [(dense, 2), (flexible, 2), (two_stages, 4)])
def test_the_budget_that_an_error_names_is_the_smallest(save_model, make, factor):
    path = save_model(make())
    with pytest.raises(pippin.MemoryError) as raised:
        pippin.load(path, memory_budget=1000, compute_units="cpu")
    smallest = int(re.search(r"\((\d+) bytes\)", str(raised.value))[1])

    model = pippin.load(path, memory_budget=smallest, compute_units="cpu")
    assert model.plan().peak_bytes <= smallest
    assert_allclose(model.predict({"x": np.ones((1, SIZE))})["y"], factor)
    with pytest.raises(pippin.MemoryError, match=f"{smallest} bytes"):
        pippin.load(path, memory_budget=smallest - 1, compute_units="cpu")
