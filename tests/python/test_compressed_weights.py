"""Weights that coremltools compressed stay compressed, and give what it decompresses them to."""

import coremltools as ct
import coremltools.optimize.coreml as optimize
import numpy as np
import pippin
import pytest
from coremltools.converters.mil import Builder as mb

RANDOM = np.random.default_rng(3)


def linear_layer(weights):
    @mb.program([mb.TensorSpec((1, weights.shape[1]))], opset_version=ct.target.iOS18)
    def program(x):
        return mb.linear(x=x, weight=weights, name="y")

    return ct.convert(
        program,
        minimum_deployment_target=ct.target.iOS18,
        compute_precision=ct.precision.FLOAT32,
        skip_model_load=True,
    )


def quantized(model, **options):
    config = optimize.OptimizationConfig(optimize.OpLinearQuantizerConfig(**options))
    return optimize.linear_quantize_weights(model, config)


def palettized(model, **options):
    config = optimize.OptimizationConfig(optimize.OpPalettizerConfig(mode="uniform", **options))
    return optimize.palettize_weights(model, config)


def assert_matches_decompressed(path, compressed, columns):
    weights = optimize.get_weights_metadata(optimize.decompress_weights(compressed)).values()
    matrix = max((weight.val for weight in weights), key=np.size)
    x = RANDOM.standard_normal((1, columns), np.float32)
    model = pippin.load(path, compute_units="cpu")
    expected = x.astype(np.float64) @ matrix.T
    np.testing.assert_allclose(
        model.predict({"x": x})["y"], expected, atol=1e-5 * np.abs(expected).max()
    )
    return model


@pytest.mark.parametrize(
    ("compress", "options", "bits"),
    [
        (quantized, {"dtype": "int8"}, 8),
        (quantized, {"dtype": "uint4", "mode": "linear", "granularity": "per_block"}, 4),
        (palettized, {"nbits": 4, "granularity": "per_grouped_channel", "group_size": 16}, 4),
    ],
)
def test_products_read_the_codes(save_model, compress, options, bits):
    weights = RANDOM.standard_normal((400, 512), np.float32)
    compressed = compress(linear_layer(weights), **options)
    plan = assert_matches_decompressed(save_model(compressed), compressed, 512).plan()
    assert f"{bits}-bit weights" in str(plan)
    assert plan.weight_bytes < weights.nbytes / 3


def test_more_than_a_million_blocks(save_model):
    weights = RANDOM.standard_normal((1100, 2000), np.float32)
    compressed = quantized(
        linear_layer(weights), dtype="int4", granularity="per_block", block_size=2
    )
    assert_matches_decompressed(save_model(compressed), compressed, 2000)
