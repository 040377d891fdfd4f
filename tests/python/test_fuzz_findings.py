"""What libFuzzer found, each as the smallest model that shows it."""

import coremltools as ct
import numpy as np
import pippin
import pytest
from coremltools.converters.mil import Builder as mb
from networks import network
from numpy.testing import assert_array_equal
from programs import convert, only
from specs import ensemble, leaf, spec


def test_huge_input_is_planned_without_visiting_each_row(save_model):
    builder = network({"x": (1, 2, 2**31 - 1, 2, 2)})
    builder.add_resize_bilinear("shrink", "x", "y")
    model = pippin.load(save_model(builder), compute_units="cpu", memory_budget="100MB")
    assert model.plan().peak_bytes <= 100e6


def spreading(*strides):
    """Spreads the pixels of x apart, with the weight w, and keeps one that lies between them."""
    builder = network({"x": (1, 1, 2, 1), "w": (1, 1, 1, 1)})
    edges = [{"startEdgeSize": 1, "endEdgeSize": strides[0] - 1}, {}]
    builder.nn_spec.layers.add(
        name="spread",
        input=["x", "w"],
        output=["y"],
        convolution={
            "isDeconvolution": True,
            "outputChannels": 1,
            "kernelChannels": 1,
            "kernelSize": [1, 1],
            "stride": strides,
            "valid": {"paddingAmounts": {"borderAmounts": edges}},
        },
    )
    return builder


def test_transposed_convolution_that_uses_no_weight(load_model):
    model = load_model(spreading(4, 1), compute_units="cpu")
    y = model.predict({"x": np.ones((1, 1, 2, 1)), "w": np.ones((1, 1, 1, 1))})["y"]
    assert_array_equal(y, np.zeros((1, 1, 1, 1)))


def test_transposed_convolution_with_huge_strides(load_model):
    with pytest.raises(pippin.ModelError, match="past the limit of 65536 pixels"):
        load_model(spreading(2**16, 2**16))


@pytest.mark.parametrize("rows", [41, 300])
def test_trees_with_very_many_scores(load_model, rows):
    trees = ensemble([leaf(0, 0, {3: 2})], [1] * 5000)
    model = load_model(spec({"x": float}, {"y": (5000,)}, treeEnsembleRegressor=trees))
    expected = np.ones((rows, 5000))
    expected[:, 3] = 3
    assert_array_equal(model.predict_table({"x": np.zeros(rows)})["y"], expected)


@pytest.mark.parametrize("shape", [(2, 0), (0, 2)])
def test_compressed_weights_without_elements(load_model, shape):
    def program(x):
        table = mb.constexpr_lut_to_dense(
            indices=np.uint8([1]), lut=np.float32([1, 2]), shape=np.uint32([2, 2])
        )
        return mb.add(x=x, y=mb.reduce_sum(x=table))

    x = np.float32([3, 4])
    model = convert(program, ct.target.iOS16, x=x)
    specification = model.get_spec()
    (block,) = specification.mlProgram.functions["main"].block_specializations.values()
    (table,) = (each for each in block.operations if each.type == "constexpr_lut_to_dense")
    table.attributes["shape"].immediateValue.tensor.bytes.values = np.uint32(shape).tobytes()
    changed = ct.models.MLModel(specification, weights_dir=model.weights_dir, skip_model_load=True)
    assert_array_equal(only(load_model(changed).predict({"x": x})), x)
