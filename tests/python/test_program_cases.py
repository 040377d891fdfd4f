"""Failures that users met with ML Programs on Apple's runtime."""

import coremltools as ct
import numpy as np
import pippin
import pytest
import torch
import torchvision
from coremltools.converters.mil import Builder as mb
from coremltools.converters.mil.mil import types
from numpy.testing import assert_allclose, assert_array_equal
from programs import convert, only


@pytest.fixture
def run(load_model):
    def predict(function, target=ct.target.iOS18, **inputs):
        return only(load_model(convert(function, target, **inputs)).predict(inputs))

    return predict


@pytest.mark.parametrize("ascending", [True, False])
@pytest.mark.parametrize(("size", "count"), [(40, 40), (40, 1), (3000, 3000), (3000, 20)])
def test_long_rows_sort_stably_with_nan_largest(run, ascending, size, count):
    random = np.random.default_rng(0)
    x = random.normal(size=(3, size)).astype(np.float32)
    x[1] = random.choice([-np.inf, -1, -0.0, 0, 2, np.inf, np.nan], size)
    x[2, 5::4] = np.nan
    ranks = np.where(np.isnan(x), 100, x.clip(-50, 50))
    expected = np.argsort(ranks if ascending else -ranks, kind="stable")[:, :count]
    assert_array_equal(run(lambda x: mb.topk(x=x, k=count, ascending=ascending)[1], x=x), expected)


@pytest.mark.parametrize(
    ("outputs", "size", "stride", "padding", "extra"),
    [(1, 64, 16, 0, 0), (2, 21, 4, 9, 3), (3, 8, 8, 0, 7), (4, 40, 5, 33, 0)],
)
def test_overlap_add_as_in_vocoders(run, outputs, size, stride, padding, extra):
    torch.manual_seed(0)
    layer = torch.nn.ConvTranspose1d(6, outputs, size, stride, padding, extra).requires_grad_(False)
    x = torch.randn(2, 6, 13)
    weights = np.pad(layer.weight.numpy(), [(0, 0), (0, 0), (0, extra)])
    options = {"strides": [stride], "pad_type": "custom", "pad": [padding, padding]}
    y = run(
        lambda x: mb.conv_transpose(x=x, weight=weights, bias=layer.bias.numpy(), **options),
        x=x.numpy(),
    )
    assert_allclose(y, layer(x), atol=1e-5)


@pytest.mark.parametrize(
    ("make", "shape"),
    [
        (lambda: torch.nn.Conv3d(9, 9, 3, (2, 1, 1), (2, 1, 0), (2, 1, 1), 9), (2, 9, 7, 5, 6)),
        (lambda: torch.nn.Conv3d(9, 9, (5, 1, 1), padding=(2, 0, 0), groups=9), (1, 9, 4, 5, 6)),
        (lambda: torch.nn.Upsample(scale_factor=8, mode="linear"), (2, 3, 50)),
    ],
)
def test_depthwise_volumes_and_resized_signals(load_model, make, shape):
    torch.manual_seed(0)
    layer, x = make().eval().requires_grad_(False), torch.randn(shape)
    options = {"inputs": [ct.TensorType("x", shape)], "compute_precision": ct.precision.FLOAT32}
    model = load_model(ct.convert(torch.jit.trace(layer, x), skip_model_load=True, **options))
    assert_allclose(only(model.predict({"x": x})), layer(x), atol=1e-5)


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


@pytest.mark.parametrize("dtype", ["int8", "uint8", "int16", "uint16"])
def test_a_cast_keeps_the_low_bits(run, dtype):
    def there_and_back(x):
        return mb.cast(x=mb.cast(x=x, dtype=dtype), dtype="int32")

    x = np.int32([0, -1, 127, 128, -129, 256, 32768, -32769, 65537, 2**31 - 1, -(2**31)])
    assert_array_equal(run(there_and_back, x=x), x.astype(dtype))
    x = np.float32([-1.9, 1.9, 300.5, -40000.5])
    assert_array_equal(run(there_and_back, x=x), x.astype(np.int32).astype(dtype))


def test_the_converters_own_casts_lose_no_token(load_model):
    @mb.program([mb.TensorSpec((1, 3), types.int32)], opset_version=ct.target.iOS17)
    def program(tokens):
        return mb.squeeze(x=tokens)

    float16 = {
        "minimum_deployment_target": ct.target.iOS17,
        "compute_precision": ct.precision.FLOAT16,
    }
    model = load_model(program, float16)
    assert "cast" in [layer.kind for layer in model.description.layers]
    assert_array_equal(only(model.predict({"tokens": [[5, 50256, 128000]]})), [5, 50256, 128000])


@pytest.mark.parametrize(("target", "last"), [(ct.target.iOS16, 7), (ct.target.iOS17, 0)])
def test_scatter_to_a_negative_index(run, target, last):
    def scatter(at):
        return mb.scatter(data=np.zeros(3, np.float32), indices=at, updates=np.float32([5, 7]))

    assert_array_equal(run(scatter, target, at=np.int32([0, -1])), [5, 0, last])


def test_suppression_keeps_the_best_box_when_none_survives(run):
    def indices(boxes, scores):
        return mb.non_maximum_suppression(
            boxes=boxes, scores=scores, iou_threshold=0.5, score_threshold=0.5, max_boxes=2
        )[2]

    boxes, scores = np.float32([[[5, 5, 6, 6], [7, 7, 8, 8]]]), np.float32([[[0.1], [0.15]]])
    assert_array_equal(run(indices, ct.target.iOS16, boxes=boxes, scores=scores), [[1, -1]])


class Suppression(torch.nn.Module):
    def forward(self, boxes, scores):
        kept = torchvision.ops.nms(boxes, scores, 0.2)
        return kept, kept


def test_inverted_boxes_and_an_output_that_is_returned_twice(load_model):
    boxes = torch.tensor([[0, 0, 4, 4], [4, 4, 0, 0], [0, 4, 4, 0], [0, 0, 4, 3.0]])
    scores = torch.tensor([4, 3, 2, 1.0])
    inputs = [ct.TensorType("boxes", boxes.shape), ct.TensorType("scores", scores.shape)]
    model = load_model(ct.convert(torch.jit.trace(Suppression(), (boxes, scores)), inputs=inputs))
    kept = only(model.predict({"boxes": boxes, "scores": scores}))
    assert_array_equal(kept, Suppression()(boxes, scores)[0])


@pytest.mark.parametrize("kind", ["linear", "lut"])
def test_quantized_convolution(run, kind):
    random = np.random.default_rng(0)
    x = np.float32(random.normal(size=(1, 4, 6, 7)))
    codes = random.integers(0, 256, (6, 2, 3, 3), np.uint8)
    scale, bias = np.float32(random.normal(size=(2, 6 if kind == "linear" else 256)) / 100)
    weight = scale[codes] if kind == "lut" else (codes.T * scale + bias).T

    def convolve(x):
        return mb.conv_quantized(
            x=x, weight=codes, quantization_type=kind, quant_scale=scale, quant_bias=bias, groups=2
        )

    expected = torch.conv2d(torch.tensor(x), torch.tensor(weight), groups=2)
    assert_allclose(run(convolve, x=x), expected, atol=1e-4)


@pytest.mark.parametrize("labels", [[7, 3, 5], ["cat", "dog", "owl"]])
def test_a_classifier_gives_its_label(load_model, labels):
    program = mb.program([mb.TensorSpec((1, 3))])(lambda x: mb.relu(x=x))
    model = load_model(program, {"classifier_config": ct.ClassifierConfig(labels)})
    assert model.predict({"x": [[0.25, 0.5, -1]]}) == {
        "classLabel": labels[1],
        "classLabel_probs": dict(zip(labels, [0.25, 0.5, 0], strict=True)),
    }


def test_a_range_that_begins_below_what_the_layers_need(load_model):
    module = torch.nn.Conv1d(1, 2, 40).eval()
    traced = torch.jit.trace(module, torch.zeros(1, 1, 50))
    inputs = [ct.TensorType("x", (1, 1, ct.RangeDim(1, 500)))]
    model = load_model(ct.convert(traced, inputs=inputs, convert_to="neuralnetwork"))
    x = torch.randn(1, 1, 45)
    assert_allclose(only(model.predict({"x": x})), module(x).detach(), atol=1e-5)
    with pytest.raises(pippin.Error, match="convolution"):
        model.predict({"x": x[..., :39]})


def test_functions_keep_their_own_inputs(save_model, tmp_path):
    weight = np.float32(np.random.default_rng(0).normal(size=(32, 32)))
    functions = {
        "row": (lambda x: mb.linear(x=x, weight=weight), np.ones((1, 32), np.float32)),
        "rows": (lambda x: mb.linear(x=x, weight=weight), np.eye(32, dtype=np.float32)),
    }
    descriptor = ct.utils.MultiFunctionDescriptor()
    for name, (function, x) in functions.items():
        descriptor.add_function(str(save_model(convert(function, x=x))), "main", name)
    descriptor.default_function_name = "rows"
    path = tmp_path / "both.mlpackage"
    ct.utils.save_multifunction(descriptor, str(path))

    for name, (_, x) in functions.items():
        result = only(pippin.load(path, function_name=name).predict({"x": x}))
        assert_allclose(result, x @ weight.T, atol=1e-5)
    assert pippin.load(path).description.inputs[0].shape == (32, 32)
    with pytest.raises(pippin.Error, match=r"column.*row"):
        pippin.load(path, function_name="column")
