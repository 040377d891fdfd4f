"""NeuralNetwork layers against PyTorch and NumPy."""

import numpy as np
import pytest
import torch
import torch.nn.functional as F
from networks import assert_close, network_for, noise
from PIL import Image

X = noise(2, 4, 9, 11)
T = torch.from_numpy


@pytest.fixture
def run(load_model):
    """Runs one layer from `x` to `y`, which `add_KIND` makes from these arguments."""

    def run(kind, x=X, **arguments):
        builder = network_for({"x": x})
        getattr(builder, f"add_{kind}")(name="layer", input_name="x", output_name="y", **arguments)
        return load_model(builder).predict({"x": x})["y"]

    return run


def convolution(weights, groups, stride, *, transposed=False, **arguments):
    first, second, height, width = weights.shape
    outputs = second * groups if transposed else first
    return dict(
        kernel_channels=first if transposed else second,
        output_channels=outputs,
        height=height,
        width=width,
        stride_height=stride[0],
        stride_width=stride[1],
        groups=groups,
        W=weights.transpose((2, 3, 0, 1) if transposed else (2, 3, 1, 0)),
        b=noise(outputs),
        has_bias=True,
        is_deconv=transposed,
        **arguments,
    )


def borders(left, right, top, bottom):
    return {
        "padding_left": left,
        "padding_right": right,
        "padding_top": top,
        "padding_bottom": bottom,
    }


SAME = {"border_mode": "same"}
SAME_TOP_LEFT = dict(SAME, same_padding_asymmetry_mode="TOP_LEFT_HEAVY")


@pytest.mark.parametrize("groups", [1, 2, 4])
@pytest.mark.parametrize(
    ("stride", "dilation", "padding", "amounts"),
    [
        ((1, 1), (1, 1), {"border_mode": "valid"}, (0, 0, 0, 0)),
        ((2, 1), (1, 1), dict(borders(1, 2, 0, 3), border_mode="valid"), (1, 2, 0, 3)),
        ((1, 1), (2, 3), SAME, (1, 2, 2, 2)),
        ((2, 2), (1, 1), SAME_TOP_LEFT, (1, 0, 1, 1)),
    ],
)
def test_convolution(run, groups, stride, dilation, padding, amounts):
    weights = noise(8, 4 // groups, 3, 2)
    y = run(
        "convolution", **convolution(weights, groups, stride, dilation_factors=dilation, **padding)
    )
    padded = F.pad(T(X), amounts)
    assert_close(y, F.conv2d(padded, T(weights), T(noise(8)), stride, 0, dilation, groups))


@pytest.mark.parametrize("groups", [1, 2])
@pytest.mark.parametrize(
    ("padding", "crop"),
    [
        ({"border_mode": "valid"}, np.s_[:, :]),
        (dict(borders(1, 2, 0, 1), border_mode="valid"), np.s_[:-1, 1:-2]),
        (SAME, np.s_[:-1, 1:-1]),
        (SAME_TOP_LEFT, np.s_[1:, 1:-1]),
        (dict(SAME, output_shape=(17, 21)), np.s_[1:-1, 1:-2]),
    ],
)
def test_transposed_convolution(run, groups, padding, crop):
    weights = noise(4, 6 // groups, 3, 4)
    y = run("convolution", **convolution(weights, groups, (2, 2), transposed=True, **padding))
    full = F.conv_transpose2d(T(X), T(weights), T(noise(6)), 2, groups=groups)
    assert_close(y, full[..., crop[0], crop[1]])


@pytest.mark.parametrize("transposed", [False, True])
def test_convolution_3d(run, transposed):
    x, weights = noise(1, 4, 5, 6, 7), noise(6, 4, 2, 3, 3)
    sizes = {
        "input_channels": 4,
        "output_channels": 6,
        "depth": 2,
        "height": 3,
        "width": 3,
        "stride_depth": 2,
    }
    y = run("convolution3d", x, W=weights, b=noise(6), has_bias=True, is_deconv=transposed, **sizes)
    function = F.conv_transpose3d if transposed else F.conv3d
    own = T(weights).transpose(0, 1) if transposed else T(weights)
    assert_close(y, function(T(x), own, T(noise(6)), stride=(2, 1, 1)))


@pytest.mark.parametrize(
    ("kind", "padding", "exclude", "expected"),
    [
        ("MAX", "VALID", True, lambda x: F.max_pool2d(x, (4, 3), 2, 1)),
        ("MAX", "INCLUDE_LAST_PIXEL", True, lambda x: F.max_pool2d(x, (4, 3), 2, 1, 1, True)),
        ("AVERAGE", "VALID", False, lambda x: F.avg_pool2d(x, (4, 3), 2, 1)),
        ("AVERAGE", "VALID", True, lambda x: F.avg_pool2d(x, (4, 3), 2, 1, False, False)),
        ("AVERAGE", "SAME", False, lambda x: F.avg_pool2d(F.pad(x, (1, 1, 1, 2)), (4, 3), 2)),
        ("L2", "VALID", True, lambda x: F.lp_pool2d(F.pad(x, (1, 1, 1, 1)), 2, (4, 3), 2)),
    ],
)
def test_pooling(run, kind, padding, exclude, expected):
    window = dict(borders(1, 1, 1, 1), height=4, width=3, stride_height=2, stride_width=2)
    y = run("pooling", layer_type=kind, padding_type=padding, exclude_pad_area=exclude, **window)
    assert_close(y, expected(T(X)))


def interpolated(**arguments):
    return lambda x: F.interpolate(x, **arguments)


def upsample(height, width, **arguments):
    return dict(scaling_factor_h=height, scaling_factor_w=width, **arguments)


C = noise(4)
PLANES = C.reshape(4, 1, 1)
NORM = {"channels": 4, "gamma": C, "beta": C[::-1].copy()}
AFFINE = {"weight": T(NORM["gamma"]), "bias": T(NORM["beta"])}
LAYERS = [
    ("activation", {"non_linearity": "LINEAR", "params": [2, 3]}, lambda x: 2 * x + 3),
    ("activation", {"non_linearity": "LEAKYRELU", "params": [0.1]}, lambda x: F.leaky_relu(x, 0.1)),
    ("activation", {"non_linearity": "PRELU", "params": C}, lambda x: F.prelu(x, T(C))),
    ("activation", {"non_linearity": "ELU", "params": 0.5}, lambda x: F.elu(x, 0.5)),
    ("activation", {"non_linearity": "SOFTSIGN"}, F.softsign),
    ("activation", {"non_linearity": "SOFTPLUS"}, F.softplus),
    ("activation", {"non_linearity": "SIGMOID_HARD", "params": [1 / 6, 0.5]}, F.hardsigmoid),
    ("activation", {"non_linearity": "THRESHOLDEDRELU", "params": 0.5}, torch.nn.Threshold(0.5, 0)),
    (
        "activation",
        {"non_linearity": "SCALED_TANH", "params": [2, 3]},
        lambda x: 2 * (3 * x).tanh(),
    ),
    (
        "activation",
        {"non_linearity": "PARAMETRICSOFTPLUS", "params": [C, 2 * C]},
        lambda x: T(PLANES) * F.softplus(2 * T(PLANES) * x),
    ),
    ("unary", {"mode": "log", "scale": 2, "shift": 20}, lambda x: (2 * x + 20).log()),
    ("unary", {"mode": "power", "alpha": 3}, lambda x: x**3),
    ("unary", {"mode": "inverse", "shift": 9, "epsilon": 1}, lambda x: 1 / (x + 10)),
    ("unary", {"mode": "threshold", "alpha": 0.3}, lambda x: x.clamp(min=0.3)),
    ("gelu", {"mode": "TANH_APPROXIMATION"}, lambda x: F.gelu(x, approximate="tanh")),
    ("clamped_relu", {"alpha": 0.1, "beta": 1}, lambda x: F.leaky_relu(x, 0.1).clamp(max=1)),
    ("exp2", {}, torch.exp2),
    (
        "scale",
        {"W": C, "b": X[0, :1], "has_bias": True, "shape_scale": [4], "shape_bias": [1, 9, 11]},
        lambda x: x * T(PLANES) + x[0, :1],
    ),
    (
        "batchnorm",
        dict(NORM, mean=C, variance=C**2),
        lambda x: F.batch_norm(x, T(C), T(C**2), **AFFINE),
    ),
    (
        "batchnorm",
        dict(NORM, compute_mean_var=True, instance_normalization=True),
        lambda x: F.instance_norm(x, **AFFINE),
    ),
    ("mvn", {"across_channels": True}, lambda x: F.layer_norm(x, (4, 9, 11))),
    (
        "mvn",
        {"across_channels": False, "normalize_variance": False},
        lambda x: x - x.mean((2, 3), keepdim=True),
    ),
    ("l2_normalize", {}, lambda x: F.normalize(x, dim=(1, 2, 3))),
    ("lrn", {"alpha": 2, "beta": 0.75, "local_size": 3}, lambda x: F.local_response_norm(x, 3, 2)),
    ("softmax", {}, lambda x: x.softmax(1)),
    ("reduce", {"axis": "HW", "mode": "avg"}, lambda x: x.mean((2, 3), keepdim=True)),
    ("reduce", {"axis": "CHW", "mode": "L1"}, lambda x: x.abs().sum((1, 2, 3), keepdim=True)),
    ("reduce", {"axis": "C", "mode": "argmax"}, lambda x: x.argmax(1, keepdim=True)),
    ("reduce_logsumexp", {"axes": [0, -1], "keepdims": False}, lambda x: x.logsumexp((0, 3))),
    ("reduce_l2", {"keepdims": False, "reduce_all": True}, lambda x: x.norm()[None]),
    ("upsample", upsample(2, 3), interpolated(scale_factor=(2, 3))),
    (
        "upsample",
        upsample(1.5, 2.5, mode="BILINEAR", linear_upsample_mode="ALIGN_CORNERS_FALSE"),
        interpolated(size=(13, 27), mode="bilinear"),
    ),
    (
        "resize_bilinear",
        {"target_height": 5, "target_width": 20},
        interpolated(size=(5, 20), mode="bilinear", align_corners=True),
    ),
    ("padding", {"left": 1, "bottom": 2, "value": 7}, lambda x: F.pad(x, (1, 0, 0, 2), value=7)),
    (
        "padding",
        {"right": 3, "top": 2, "padding_type": "reflection"},
        lambda x: F.pad(x, (0, 3, 2, 0), "reflect"),
    ),
    ("reorganize_data", {"mode": "PIXEL_SHUFFLE"}, lambda x: F.pixel_shuffle(x, 2)),
    ("flatten", {"mode": 1}, lambda x: x.permute(0, 2, 3, 1).reshape(2, -1, 1, 1)),
    (
        "reshape",
        {"target_shape": (2, 18, 11), "mode": 1},
        lambda x: x.permute(0, 2, 3, 1).reshape(2, 18, 11, 2).permute(0, 3, 1, 2),
    ),
    ("slice", {"axis": "height", "start_index": 1, "stride": 3}, lambda x: x[:, :, 1:-1:3]),
    ("tile", {"reps": [2, 1, 3]}, lambda x: x.repeat(1, 2, 1, 3)),
    ("upper_triangular", {"k": 2}, lambda x: x.triu(2)),
    ("lower_triangular", {"k": -1}, lambda x: x.tril(-1)),
    ("argsort", {"axis": 2, "descending": True}, lambda x: x.argsort(2, descending=True)),
    ("sliding_windows", {"axis": 3, "window_size": 4, "step": 2}, lambda x: x.unfold(3, 4, 2)),
]


@pytest.mark.parametrize(("kind", "arguments", "expected"), LAYERS, ids=[row[0] for row in LAYERS])
def test_layer(run, kind, arguments, expected):
    assert_close(run(kind, **arguments), expected(T(X)))


@pytest.mark.parametrize(
    ("shape", "result"),
    [((12,), (5,)), ((2, 3, 12), (2, 3, 5)), ((2, 3, 2, 2), (2, 5, 1, 1))],
)
def test_inner_product_takes_any_rank(run, shape, result):
    x, weights = noise(*shape), noise(5, 12)
    sizes = {"input_channels": 12, "output_channels": 5}
    y = run("inner_product", x, W=weights, b=noise(5), has_bias=True, **sizes)
    assert_close(y, (x.reshape(-1, 12) @ weights.T + noise(5)).reshape(result))


def test_uneven_split(load_model):
    builder = network_for({"x": X}, ["a", "b", "c"])
    builder.add_split_nd("split", "x", ["a", "b", "c"], axis=-1, num_splits=3)
    result = load_model(builder).predict({"x": X})
    for name, part in zip("abc", np.array_split(X, 3, -1), strict=True):
        assert_close(result[name], part)


def test_array_network_that_was_given_a_picture_keeps_its_rank(load_model):
    builder = network_for({"x": X[0, :3]})
    builder.add_transpose("turn", [1, 2, 0], "x", "y")
    builder.set_pre_processing_parameters(["x"])
    builder.spec.description.output[0].type.multiArrayType.shape.extend([9, 11, 3])
    pixels = (noise(9, 11, 3) * 30 + 128).astype(np.uint8)
    assert_close(load_model(builder).predict({"x": Image.fromarray(pixels)})["y"], pixels)


def test_embedding_takes_columns(run):
    table, ids = noise(3, 6), np.array([[5.0], [0.0], [2.0]])
    y = run("embedding_nd", ids, vocab_size=6, embedding_size=3, W=table, b=noise(3))
    assert_close(y, table.T[[5, 0, 2]] + noise(3))


def test_suppression_keeps_the_best_box_when_none_survives(load_model):
    inputs = {
        "boxes": np.array([[[0.5, 0.5, 0.6, 0.6], [0.7, 0.7, 0.8, 0.8]]]),
        "scores": np.array([[[0.1], [0.15]]]),
    }
    outputs = ["kept_boxes", "kept_scores", "indices", "count"]
    builder = network_for(inputs, outputs)
    builder.add_nms("nms", list(inputs), outputs, 0.5, score_threshold=0.5, max_boxes=2)
    result = load_model(builder).predict(inputs)
    assert result["count"].tolist() == [1]
    assert result["indices"].tolist() == [[1, -1]]
    assert_close(result["kept_scores"], [[[0.15], [0]]])
    assert_close(result["kept_boxes"], [[[0.7, 0.7, 0.8, 0.8], [0, 0, 0, 0]]])
