"""Failures that users met with ML Programs on Apple's runtime."""

import coremltools as ct
import numpy as np
import pippin
import pytest
import torch
from coremltools.converters.mil import Builder as mb
from coremltools.converters.mil.mil import types
from numpy.testing import assert_allclose, assert_array_equal
from programs import convert, only


@pytest.fixture
def run(load_model):
    def predict(function, target=ct.target.iOS18, **inputs):
        return only(load_model(convert(function, target, **inputs)).predict(inputs))

    return predict


def test_softplus_of_large_halves(run):
    x = np.array([0, 10, 10.5, 12, 100, 60000], np.float16)
    assert_array_equal(run(lambda x: mb.softplus(x=x), x=x), np.float16([0.6934, *x[1:]]))


def test_norms_whose_squares_overflow_a_half(run):
    x = np.tile(np.float16([1000, -1000]), (1, 384))
    assert_array_equal(run(lambda x: mb.layer_norm(x=x, axes=[-1]), x=x), x / 1000)
    assert_array_equal(run(lambda x: mb.reduce_l2_norm(x=x, axes=[-1]), x=x), [27712])


def test_reflection_of_a_ranged_input(load_model):
    size = [ct.RangeDim(2, 64, 8) for _ in range(2)]
    traced = torch.jit.trace(torch.nn.ReflectionPad2d(1).eval(), torch.zeros(1, 1, 8, 8))
    model = load_model(ct.convert(traced, inputs=[ct.TensorType("x", (1, 1, *size))]))
    (y,) = model.predict({"x": np.float32([[[[1, 2, 3], [4, 5, 6]]]])}).values()
    assert_array_equal(y[0, 0], [[5, 4, 5, 6, 5], [2, 1, 2, 3, 2]] * 2)


def test_average_counts_the_padding(run):
    x = np.ones((1, 1, 16, 12), np.float32)
    window = {"kernel_sizes": [7, 7], "strides": [4, 4], "pad_type": "custom", "pad": [3] * 4}
    expected = torch.nn.functional.avg_pool2d(torch.from_numpy(x), 7, 4, 3)
    assert_allclose(run(lambda x: mb.avg_pool(x=x, **window), x=x), expected, rtol=1e-6)


@pytest.mark.parametrize(
    ("exclude", "expected"), [(True, [[2, 3.5], [6.5, 8]]), (False, [[2, 1.75], [3.25, 2]])]
)
def test_average_in_ceil_mode(run, exclude, expected):
    window = {"kernel_sizes": [2, 2], "strides": [2, 2], "pad_type": "valid", "ceil_mode": True}
    x = np.arange(9, dtype=np.float32).reshape(1, 1, 3, 3)
    y = run(lambda x: mb.avg_pool(x=x, exclude_padding_from_average=exclude, **window), x=x)
    assert_allclose(y[0, 0], expected)


@pytest.mark.parametrize("size", [2, 3, 4])
def test_local_response_norm(run, size):
    x = np.float32(np.random.default_rng(0).normal(0, 3, (2, 5, 3)))
    expected = torch.nn.functional.local_response_norm(torch.from_numpy(x), size, 0.5)
    y = run(lambda x: mb.local_response_norm(x=x, size=size, alpha=0.5), x=x)
    assert_allclose(y, expected, rtol=1e-5)


def test_gather_of_a_negative_index(run):
    x, last = np.float32([10, 20, 30]), np.int32([-1])
    assert run(lambda x: mb.gather(x=x, indices=last), ct.target.iOS16, x=x) == [30]
    assert run(lambda x, i: mb.gather(x=x, indices=i), ct.target.iOS16, x=x, i=last) == [30]


def test_validated_indices(run):
    def gather(x, i):
        return mb.gather(x=x, indices=i, validate_indices=True)

    x = np.float32([10, 20, 30])
    assert run(gather, x=x, i=np.int32([2])) == [30]
    for index in (-1, 3):
        with pytest.raises(pippin.InputError, match=r"gather.*out of range.*3"):
            run(gather, x=x, i=np.int32([index]))


def test_unvalidated_indices_stay_inside(run):
    x, far = np.float32([10, 20, 30]), np.int32([2**31 - 1, -(2**31)] * 20)
    assert set(run(lambda x, i: mb.gather(x=x, indices=i), x=x, i=far)) <= set(x)


def test_gather_nd_with_given_indices(run):
    x, i = np.float32([[1, 2], [3, 4], [5, 6]]), np.int32([[2], [1]])
    assert_array_equal(run(lambda x, i: mb.gather_nd(x=x, indices=i), x=x, i=i), [[5, 6], [3, 4]])


def test_ties_give_the_first_index(run):
    assert run(lambda x: mb.reduce_argmin(x=x), x=np.float32([0, 1, -5, 3, -5, 4])) == [2]
    x = np.zeros(5000, np.float16)
    x[[2049, 4097]] = 1
    assert run(lambda x: mb.reduce_argmax(x=x), x=x) == [2049]


def test_half_output_with_padded_rows(load_model):
    @mb.program([mb.TensorSpec((5, 13), types.fp16)], opset_version=ct.target.iOS16)
    def program(x):
        return mb.add(x=x, y=np.float16(1), name="y")

    model = load_model(program, {"minimum_deployment_target": ct.target.iOS16})
    x = np.arange(65, dtype=np.float16).reshape(5, 13)
    buffer = np.full((5, 32), -7, np.float16)
    model.predict({"x": np.asfortranarray(x)}, outputs={"y": buffer[:, :13]})
    assert_array_equal(buffer[:, :13], x + 1)
    assert (buffer[:, 13:] == -7).all()
