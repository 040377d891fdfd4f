"""How a NeuralNetwork's inputs, outputs and weights are read."""

import coremltools as ct
import numpy as np
import pippin
import pytest
from coremltools.models.neural_network import flexible_shape_utils
from coremltools.proto.FeatureTypes_pb2 import ImageFeatureType
from networks import assert_close, network, noise, relu_network
from PIL import Image

RGB = np.array([[[10, 20, 30], [40, 50, 60]]] * 2, np.uint8)


def identity(shape, **options):
    builder = network({"x": shape}, rank5=True, **options)
    builder.add_activation("same", "LINEAR", "x", "y", [1, 0])
    return builder


def as_picture(feature, color, width, height):
    picture = feature.type.imageType
    picture.colorSpace, picture.width, picture.height = color, width, height


@pytest.mark.parametrize(
    ("declared", "given", "result"),
    [
        ((4,), (4,), (4,)),
        ((4,), (3, 4), (1, 3, 4, 1, 1)),
        ((4,), (5, 3, 4), (5, 3, 4, 1, 1)),
        ((4,), (4, 1, 1), (4,)),
        ((2, 3, 4), (2, 3, 4), (2, 3, 4)),
        ((2, 3, 4), (5, 2, 3, 4), (1, 5, 2, 3, 4)),
        ((2, 3, 4), (6, 5, 2, 3, 4), (6, 5, 2, 3, 4)),
    ],
)
def test_rank5_mapping_takes_steps_and_batches(load_model, declared, given, result):
    x = noise(*given)
    assert_close(load_model(identity(declared)).predict({"x": x})["y"], x.reshape(result))


def test_rank5_layers_keep_steps_apart(load_model):
    builder = network({"x": (2, 3, 4)}, rank5=True)
    builder.add_softmax("softmax", "x", "p")
    builder.add_elementwise("steps", ["p", "x"], "joined", "SEQUENCE_CONCAT")
    builder.add_permute("permute", (0, 3, 1, 2), "joined", "y")
    for x in noise(1, 1, 2, 3, 4), noise(3, 2, 2, 3, 4):
        joined = np.concatenate([np.exp(x) / np.exp(x).sum(2, keepdims=True), x])
        assert_close(load_model(builder).predict({"x": x})["y"], joined.transpose(0, 1, 4, 2, 3))


def test_network_for_a_fixed_number_of_steps(load_model):
    builder = network({"x": (2,)}, rank5=True)
    builder.add_permute("permute", (3, 1, 2, 0), "x", "row")
    builder.add_inner_product("dense", noise(4, 6), None, 6, 4, False, "row", "y")
    model, x = load_model(builder), noise(3, 1, 2)
    assert_close(model.predict({"x": x})["y"], noise(4, 6) @ x.T.ravel())
    with pytest.raises(pippin.Error, match="dense"):
        model.predict({"x": x[:2]})


@pytest.mark.parametrize("feature_name", ["x", ""])
@pytest.mark.parametrize("alpha", [None, 0, 255])
def test_scaler_follows_the_colour_order(load_model, feature_name, alpha):
    builder = identity((3, 2, 2))
    builder.set_pre_processing_parameters(["x"], True, 1, 2, 3, image_scale=0.5)
    builder.nn_spec.preprocessing[0].featureName = feature_name
    picture = Image.fromarray(RGB)
    if alpha is not None:
        picture.putalpha(alpha)
    y = load_model(builder).predict({"x": picture})["y"]
    assert y.tolist() == [[[18, 33]] * 2, [[12, 27]] * 2, [[6, 21]] * 2]


def test_mean_image_is_subtracted(load_model):
    builder, mean = identity((3, 2, 2)), noise(3, 2, 2)
    as_picture(builder.spec.description.input[0], ImageFeatureType.RGB, 2, 2)
    builder.nn_spec.preprocessing.add(featureName="x").meanImage.meanImage.extend(mean.ravel())
    y = load_model(builder).predict({"x": Image.fromarray(RGB)})["y"]
    assert_close(y, RGB.transpose(2, 0, 1) - mean)


def test_gray_picture_output(load_model):
    builder = network({"x": (1, 2, 3)}, rank5=True)
    builder.add_elementwise("double", ["x"], "y", "MULTIPLY", 2)
    for feature in (*builder.spec.description.input, *builder.spec.description.output):
        as_picture(feature, ImageFeatureType.GRAYSCALE, 3, 2)
    picture = Image.fromarray(np.array([[0, 1, 2], [100, 127, 50]], np.uint8))
    y = load_model(builder).predict({"x": picture})["y"]
    assert (y.mode, y.size) == ("L", (3, 2))
    assert np.asarray(y).tolist() == [[0, 2, 4], [200, 254, 100]]


def test_reflection_padding_of_a_ranged_input(load_model):
    builder = network({"x": (1, 1, 8, 8)})
    builder.add_padding("pad", 1, 1, 1, 1, 0, "x", "y", "reflection")
    flexible_shape_utils.set_multiarray_ndshape_range(
        builder.spec, "x", [1, 1, 2, 2], [1, 1, 64, 64]
    )
    y = load_model(builder).predict({"x": np.array([[[[1.0, 2, 3], [4, 5, 6]]]])})["y"]
    assert y[0, 0].tolist() == [[5, 4, 5, 6, 5], [2, 1, 2, 3, 2]] * 2


def dense_layer(weights):
    builder = network({"x": (weights.shape[1],)})
    builder.add_inner_product("dense", weights, None, *weights.shape[::-1], False, "x", "y")
    stored = builder.nn_spec.layers[0].innerProduct.weights
    stored.ClearField("floatValue")
    return builder, stored


def test_float16_weights(load_model):
    weights, x = noise(3, 5).astype(np.float16), noise(5)
    builder, stored = dense_layer(weights)
    stored.float16Value = weights.tobytes()
    assert_close(load_model(builder).predict({"x": x})["y"], weights.astype(np.float32) @ x)


@pytest.mark.parametrize("bits", range(1, 9))
@pytest.mark.parametrize("method", ["table", "one scale", "scale per channel"])
def test_quantized_weights(load_model, bits, method):
    codes = np.random.default_rng(bits).integers(0, 2**bits, (3, 5), np.uint8)
    builder, stored = dense_layer(codes)
    stored.rawValue = np.packbits(np.unpackbits(codes[..., None], -1)[..., -bits:]).tobytes()
    stored.quantization.numberOfBits = bits
    if method == "table":
        stored.quantization.lookupTableQuantization.floatValue.extend(noise(2**bits))
        weights = noise(2**bits)[codes]
    else:
        scale, bias = noise(2, 1 if method == "one scale" else 3, 1)
        stored.quantization.linearQuantization.scale.extend(scale.ravel())
        stored.quantization.linearQuantization.bias.extend(bias.ravel())
        weights = codes * scale + bias
    assert_close(load_model(builder).predict({"x": noise(5)})["y"], weights @ noise(5))


def test_classifier_gives_the_label_not_its_position(load_model):
    builder = identity((3,), mode="classifier")
    builder.set_class_labels([7, 3, 5])
    result = load_model(builder).predict({"x": [0.2, 0.7, 0.1]})
    assert result["classLabel"] == 3
    assert result["y"] == pytest.approx({7: 0.2, 3: 0.7, 5: 0.1})


def test_classifier_with_too_many_labels_fails_at_load(load_model):
    builder = identity((1,), mode="classifier")
    builder.set_class_labels(["cat", "dog"])
    with pytest.raises(pippin.ModelError, match="'y' has 1 value for 2 labels"):
        load_model(builder)


def test_regressor(load_model):
    assert load_model(relu_network(mode="regressor")).predict({"x": [[-1, 0, 2]]})[
        "y"
    ].tolist() == [[0, 0, 2]]


def test_failure_names_every_layer_but_not_their_readers(save_model):
    builder = network({"x": (2, 3)}, ["y", "z"])
    builder.add_reshape_static("bad shape", "x", "a", (4, 4))
    builder.add_activation("reader", "RELU", "a", "b")
    mystery = ct.proto.NeuralNetwork_pb2.CustomLayerParams(className="Mystery")
    builder.add_custom("unknown code", ["b"], ["y"], mystery)
    builder.add_activation("bad input", "RELU", "nowhere", "z")
    path = save_model(builder)
    with pytest.raises(pippin.ModelError) as failure:
        pippin.load(path)
    for part in (path.name, "'bad shape'", "'unknown code'", "Mystery", "'bad input'", "'nowhere'"):
        assert part in str(failure.value)
    assert "reader" not in str(failure.value)
    assert len(pippin.inspect(path).description.layers) == 4
