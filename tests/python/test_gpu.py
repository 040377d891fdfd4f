"""Models on the GPU that PIPPIN_GPU names, else on the first OpenCL device."""

import ctypes
import os
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pippin
import pytest
from PIL import Image
from plain_networks import around_custom, picture_identity
from programs import only, row_writer

from examples.swish.swish import GPU_BODY, LEVELS, swish

GPU = os.environ.get("PIPPIN_GPU", "opencl:0")
ON_GPU = {"compute_units": "gpu", "gpu": GPU}
SHAPE = (2, 3, 5, 8)
X = np.random.default_rng(0).normal(size=SHAPE).astype(np.float32)
BY_EXPRESSION = {"Mine": LEVELS["an expression"]}
needs_cuda = pytest.mark.skipif(not GPU.startswith("cuda"), reason="PIPPIN_GPU is no CUDA device")


def expected(x, beta=1.7):
    shifted = x.astype(np.float64) - 0.5
    return 2 * shifted / (1 + np.exp(-beta * shifted))


@pytest.fixture(scope="module")
def path(save_model):
    return save_model(around_custom(SHAPE, beta=1.7))


@pytest.mark.parametrize("level", ["an expression", "with a GPU body"])
@pytest.mark.parametrize(
    "shape",
    [(1, 8, 32, 32), (1, 500_000, 1, 1), (1, 96, 256, 256), (1, 50, 100, 100), (1, 64, 256, 256)],
)
def test_swish_runs_on_the_gpu_at_any_shape(load_model, level, shape):
    x = np.random.default_rng(1).normal(size=shape).astype(np.float32)
    layers = {"Mine": LEVELS[level]}
    model = load_model(around_custom(shape, beta=1.7), custom_layers=layers, **ON_GPU)
    assert {step.device for step in model.plan().steps} == {"gpu"}
    np.testing.assert_allclose(model.predict({"x": x})["y"], expected(x), atol=4e-6)


def test_a_layer_without_gpu_code_is_refused_or_pinned(path):
    with pytest.raises(pippin.Error, match="'mine': no GPU code given for Mine"):
        pippin.load(path, custom_layers={"Mine": swish}, **ON_GPU)
    model = pippin.load(path, custom_layers={"Mine": swish}, pins={"mine": "cpu"}, **ON_GPU)
    assert [step.device for step in model.plan().steps if step.layers] == ["gpu", "cpu", "gpu"]
    np.testing.assert_allclose(model.predict({"x": X})["y"], expected(X), atol=4e-6)


def test_a_compiler_message_names_the_users_line(path):
    layer = pippin.CustomLayer(swish, gpu_body=GPU_BODY + "output0[index] += undeclared;")
    with pytest.raises(pippin.Error, match=r"(?s)'mine'.*gpu_body[:(]4\b.*undeclared"):
        pippin.load(path, custom_layers={"Mine": layer}, **ON_GPU)


def test_what_a_body_leaves_unwritten_is_zero_and_no_earlier_result(path):
    def below_1000(inputs, outputs, parameters):
        outputs[0][...] = np.where(inputs[0] < 1000, inputs[0], 0)

    body = "if (input0[index] < 1000.0f) output0[index] = input0[index];"
    layers = {"Mine": pippin.CustomLayer(below_1000, gpu_body=body)}
    model = pippin.load(path, custom_layers=layers, **ON_GPU)
    np.testing.assert_allclose(model.predict({"x": X})["y"], 2 * X - 1, atol=1e-6)
    assert not model.predict({"x": X + 2000})["y"].any()


def test_a_callback_enqueues_between_the_kernels(path):
    def copy(inputs, outputs, parameters):
        outputs[0][...] = inputs[0]

    def enqueue(inputs, outputs, parameters, stream):
        source, target, queue = map(
            ctypes.c_void_p, (inputs[0].pointer, outputs[0].pointer, stream)
        )
        size, zero = ctypes.c_size_t(X.nbytes), ctypes.c_size_t(0)
        if GPU.startswith("cuda"):
            status = ctypes.CDLL("libcuda.so.1").cuMemcpyDtoDAsync_v2(target, source, size, queue)
        else:
            enqueue_copy = ctypes.CDLL("libOpenCL.so.1").clEnqueueCopyBuffer
            status = enqueue_copy(queue, source, target, zero, zero, size, 0, None, None)
        assert status == 0

    layers = {"Mine": pippin.CustomLayer(copy, gpu=enqueue)}
    model = pippin.load(path, custom_layers=layers, **ON_GPU)
    for x in (X, -X):
        np.testing.assert_allclose(model.predict({"x": x})["y"], 2 * x - 1, atol=1e-6)


def test_threads_share_a_model_and_may_pass_any_strides(path):
    model = pippin.load(path, custom_layers=BY_EXPRESSION, **ON_GPU)
    inputs = [(X * scale).astype(np.float64)[..., ::-1] for scale in np.linspace(0, 1, 16)]
    with ThreadPoolExecutor(4) as pool:
        for x, result in zip(
            inputs, pool.map(model.predict, [{"x": x} for x in inputs]), strict=True
        ):
            np.testing.assert_allclose(result["y"], expected(x), atol=4e-6)


def test_the_cpu_opens_no_driver(path):
    script = f"""import pippin
layers = {{"Mine": pippin.CustomLayer(expression="x")}}
pippin.load({str(path)!r}, custom_layers=layers, compute_units="cpu", gpu={GPU!r})
maps = open("/proc/self/maps").read()
assert "libOpenCL" not in maps and "libcuda." not in maps"""
    subprocess.run([sys.executable, "-c", script], check=True)


@needs_cuda
@pytest.mark.parametrize("dtype", ["float32", "float16", "float64"])
def test_tensors_stay_on_the_gpu(path, dtype):
    import torch

    model = pippin.load(path, custom_layers=BY_EXPRESSION, **ON_GPU)
    stream = torch.cuda.Stream()
    for reverse in (False, True, False):
        x = torch.randn(SHAPE[::-1] if reverse else SHAPE, dtype=getattr(torch, dtype)).cuda()
        x = x.permute(3, 2, 1, 0) if reverse else x
        y = torch.empty_like(x, dtype=torch.float32)
        result = model.predict({"x": x}, {"y": y}, stream=stream.cuda_stream if reverse else 0)
        stream.synchronize()
        assert result["y"] is y

        np.testing.assert_allclose(y.cpu().numpy(), expected(x.cpu().numpy()), atol=4e-6)


@pytest.mark.parametrize("color", ["RGB", "BGR", "L"])
def test_pictures_are_rounded_and_clipped(load_model, color):
    builder = picture_identity(11, 9, color)
    builder.nn_spec.layers[0].activation.linear.alpha = 1.25
    builder.nn_spec.layers[0].activation.linear.beta = -20
    pixels = np.random.default_rng(2).integers(0, 256, (9, 11, len(color)), np.uint8).squeeze()
    result = load_model(builder, **ON_GPU).predict({"x": Image.fromarray(pixels)})["y"]
    actual = result.convert("L" if color == "L" else "RGB")
    np.testing.assert_array_equal(actual, (pixels * 1.25 - 20).round().clip(0, 255))


@needs_cuda
@pytest.mark.parametrize(
    "folder",
    ["blazeface", "cifar", "deeplab", "pose-cpm", "squeezenet", "starry-night", "waifu2x"],
)
def test_real_image_models_are_sound(shared_models, folder):
    report = pippin.check(min((shared_models / folder).glob("*.mlmodel")), gpu=GPU)
    assert report.ok and GPU in report.devices, report


def test_a_state_follows_the_device_that_uses_it(save_model):
    row = np.float16([[1, 2]])
    path = save_model(row_writer(row))
    gpu, cpu = pippin.load(path, **ON_GPU), pippin.load(path, compute_units="cpu")
    state, other = gpu.make_state(), gpu.make_state()

    def sums(model, scale, at, state=state):
        return only(model.predict({"row": scale * row, "at": np.int32([at])}, state=state)).tolist()

    assert sums(gpu, 1, 3) == [0, 0, 0, 3]
    assert sums(gpu, 5, 0, other) == [15, 0, 0, 0]
    assert sums(gpu, 2, 1) == [0, 6, 0, 3]
    with pytest.raises(pippin.InputError, match="rows"):
        sums(gpu, 9, 4)
    assert state.read("rows").tolist() == [[0, 0], [2, 4], [0, 0], [1, 2]]
    assert sums(cpu, 3, 0) == [9, 6, 0, 3]
    assert sums(gpu, 4, 2) == [9, 6, 12, 3]
    state.write("rows", np.ones((4, 2)))
    assert sums(gpu, 1, 0) == [3, 2, 2, 2]
