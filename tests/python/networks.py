"""Builds small NeuralNetwork models for the tests."""

import numpy as np
from coremltools.models import datatypes
from coremltools.models.neural_network import NeuralNetworkBuilder


def noise(*shape, seed=0):
    return np.random.default_rng([seed, *shape]).standard_normal(shape).astype(np.float32)


def network(inputs, outputs=("y",), *, rank5=False, **options):
    """`inputs` maps names to shapes. The outputs declare none."""
    return NeuralNetworkBuilder(
        [(name, datatypes.Array(*shape)) for name, shape in inputs.items()],
        [(name, None) for name in outputs],
        disable_rank5_shape_mapping=not rank5,
        **options,
    )


def network_for(inputs, outputs=("y",), **options):
    """`inputs` maps names to arrays."""
    return network({name: np.shape(value) for name, value in inputs.items()}, outputs, **options)


def relu_network(shape=(1, 3), **options):
    builder = network({"x": shape}, **options)
    builder.add_activation("relu", "RELU", "x", "y")
    return builder


def assert_close(actual, expected, tolerance=1e-5):
    """Same shape, and values within `tolerance` of the largest expected one."""
    expected = np.asarray(expected)
    assert np.shape(actual) == expected.shape
    scale = np.abs(expected).max(initial=0)
    np.testing.assert_allclose(actual, expected, rtol=0, atol=tolerance * scale)
