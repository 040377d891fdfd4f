"""Pictures going in and out of `predict`."""

import numpy as np
import pippin
import pytest
import small_models
from coremltools.models.neural_network import flexible_shape_utils
from numpy.testing import assert_allclose, assert_array_equal
from PIL import Image

RGB = np.array([[[10, 20, 30], [40, 50, 60]]] * 2, np.uint8)
FORMATS = ["rgb", "bgr", "rgba", "bgra", "argb", "abgr"]


class OnlyDlpack:
    def __init__(self, array):
        self.__dlpack__ = array.__dlpack__
        self.__dlpack_device__ = array.__dlpack_device__


def arranged(rgb, order, alpha=255, row_bytes=None):
    planes = {"r": rgb[..., 0], "g": rgb[..., 1], "b": rgb[..., 2]}
    pixels = np.stack([planes.get(c, np.full_like(planes["r"], alpha)) for c in order], axis=-1)
    rows = np.full((len(rgb), row_bytes or pixels[0].size), 99, np.uint8)
    view = rows[:, : pixels[0].size].reshape(pixels.shape)
    view[...] = pixels
    return view


@pytest.fixture(scope="module")
def planes_model(load_model):
    builder = small_models.scaling((3, 2, 2), 1.0, disable_rank5_shape_mapping=False)
    builder.set_pre_processing_parameters(
        ["x"], is_bgr=True, red_bias=1, green_bias=2, blue_bias=3, image_scale=0.5
    )
    return load_model(builder)


@pytest.mark.parametrize(
    "picture",
    [
        RGB,
        np.asfortranarray(RGB),
        RGB[::-1],
        np.ctypeslib.as_ctypes(RGB),
        OnlyDlpack(RGB),
        Image.fromarray(RGB),
        Image.fromarray(arranged(RGB, "rgba", 0)),
        Image.fromarray(RGB).quantize(),
        *(
            pippin.Picture(arranged(RGB, order, alpha, row_bytes), order)
            for order in FORMATS
            for alpha, row_bytes in [(0, None), (255, 64)]
        ),
    ],
)
def test_channel_order_padding_and_alpha_change_nothing(planes_model, picture):
    planes = planes_model.predict({"x": picture})["y"]
    assert_array_equal(planes, [[[18, 33]] * 2, [[12, 27]] * 2, [[6, 21]] * 2])


@pytest.mark.parametrize(
    ("picture", "message"),
    [
        (Image.new("RGB", (3, 2)), "BGR picture 2x2, got the size 3x2"),
        (np.zeros((3, 2, 2), np.float32), r"uint8 array \(height, width, 3\), got float32"),
        (pippin.Picture(RGB, "bgra"), r"\(height, width, 4\)"),
        (pippin.Picture(RGB, "yuv"), "one of gray"),
        ("dog.png", "PIL image or an array, got str"),
    ],
)
def test_a_wrong_picture_is_explained(planes_model, picture, message):
    with pytest.raises(pippin.InputError, match=message):
        planes_model.predict({"x": picture})


def test_a_gray_result_saturates(load_model):
    model = load_model(small_models.picture_scaling("GRAYSCALE", 3, 2))
    gray = np.uint8([[0, 1, 2], [100, 127, 200]])
    for picture in (Image.fromarray(gray), Image.fromarray(gray * np.uint16(257))):
        result = model.predict({"x": picture})["y"]
        assert (result.mode, result.size) == ("L", (3, 2))
        assert_array_equal(result, [[0, 2, 4], [200, 254, 255]])


def test_float16_gray_is_mode_f(load_model):
    model = load_model(small_models.picture_scaling("GRAYSCALE_FLOAT16", 2, 1))
    result = model.predict({"x": Image.fromarray(np.float32([[-0.25, 300]]))})["y"]
    assert result.mode == "F"
    assert_array_equal(result, [[-0.5, 600]])


@pytest.mark.parametrize("color", ["RGB", "BGR"])
def test_a_colour_result_comes_in_any_order(load_model, color):
    model = load_model(small_models.picture_scaling(color, 2, 2))
    assert_array_equal(model.predict({"x": RGB})["y"], 2 * RGB)
    for order in FORMATS:
        pixels = arranged(0 * RGB, order, 0, 64)
        model.predict({"x": RGB}, outputs={"y": pippin.Picture(pixels, order)})
        assert_array_equal(pixels, arranged(2 * RGB, order))
        assert_array_equal(pixels.base[:, pixels[0].size :], 99)


def test_a_large_enumerated_size_does_not_stop_a_small_one(load_model):
    builder = small_models.network((3, 3072, 3072), disable_rank5_shape_mapping=False)
    for source, target, inputs, outputs in [("x", "wide", 3, 32), ("active", "y", 32, 3)]:
        weights = np.full((3, 3, inputs, outputs), 1 / (9 * inputs))
        builder.add_convolution(
            *(target, inputs, outputs, 3, 3, 1, 1, "same", 1, weights, None, False),
            input_name=source,
            output_name=target,
        )
        if target == "wide":
            builder.add_activation("relu", "RELU", "wide", "active")
    small_models.make_picture(builder.spec.description.input[0], "RGB", 3072, 3072)
    del builder.spec.description.output[0].type.multiArrayType.shape[:]
    sizes = [flexible_shape_utils.NeuralNetworkImageSize(side, side) for side in (640, 768, 3072)]
    flexible_shape_utils.add_enumerated_image_sizes(builder.spec, "x", sizes)

    model = load_model(builder, memory_budget="512MiB")
    for side in (768, 3072, 768):
        assert model.plan({"x": (side, side)}).peak_bytes <= 512 * 2**20
        y = model.predict({"x": Image.new("RGB", (side, side), (30, 60, 90))})["y"]
        assert_allclose(y[:, 2:-2:7, 2:-2:7], 60, rtol=1e-4)
