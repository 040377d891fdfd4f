"""`check` finds each planted fault, once and by its layer's name, and nothing in sound models."""

import ctypes
import itertools
import json
import os

import coremltools as ct
import numpy as np
import pippin
import pytest
from coremltools.converters.mil import Builder as mb
from plain_networks import around_custom, scaling

from examples.swish.swish import GPU_BODY, LEVELS, swish

SHAPE = (1, 4, 24, 20)
X = np.random.default_rng(0).normal(size=SHAPE).astype(np.float32)
GPU = os.environ.get("PIPPIN_GPU", "opencl:0")
FLOAT16 = {"compute_precision": ct.precision.FLOAT16}


@pytest.fixture(scope="module")
def with_custom(save_model):
    return save_model(around_custom(SHAPE, beta=1.0))


def program(function, shape=SHAPE):
    return mb.program([mb.TensorSpec(shape)])(function)


def sole_finding(report):
    assert not report.ok and len(report.findings) == 1, report
    return report.findings[0]


def corner_only(inputs, outputs, parameters):
    outputs[0][..., :8, :8] = inputs[0][..., :8, :8]


def past_the_end(inputs, outputs, parameters):
    ctypes.memset(outputs[0].ctypes.data, 0, outputs[0].nbytes + 12)


def changes_input(inputs, outputs, parameters):
    outputs[0][...] = np.abs(inputs[0], out=inputs[0])


def changes_input_natively(inputs, outputs, parameters):
    outputs[0][...] = inputs[0]
    ctypes.memset(inputs[0].ctypes.data + 8, 0, 4)


def accumulates(inputs, outputs, parameters):
    outputs[0] += inputs[0]


def counts_calls(inputs, outputs, parameters, calls=itertools.count()):  # noqa: B008
    outputs[0][...] = inputs[0] + next(calls)


def centres(inputs, outputs, parameters):
    outputs[0][...] = inputs[0] - inputs[0].mean()


def reaches_three_rows(inputs, outputs, parameters):
    outputs[0][...] = inputs[0]
    outputs[0][..., 3:, :] += inputs[0][..., :-3, :]


@pytest.mark.parametrize(
    ("layer", "fault", "said"),
    [
        (corner_only, "unwritten", "1664 of 1920 elements; the first, at (0, 0, 0, 8)"),
        (past_the_end, "out_of_bounds", "writes 3 elements outside output 0, which has 1920"),
        (changes_input, "input_changed", "changes an input"),
        (changes_input_natively, "input_changed", "at (0, 0, 0, 2), is 0 and should be"),
        (accumulates, "stale_read", "without clearing"),
        (counts_calls, "unsteady", "runs again"),
        (pippin.CustomLayer(centres, pointwise=True), "not_pointwise", "claims to be pointwise"),
        (pippin.CustomLayer(reaches_three_rows, halo=1), "halo_too_small", "A halo of 3 gives"),
        (pippin.CustomLayer(centres, halo=1), "halo_too_small", "declare no halo"),
        (lambda inputs, outputs, parameters: parameters["gamma"], "failure", "gamma"),
        ("log(x)", "nan", "logarithm of a negative number"),
    ],
)
def test_faults_of_cpu_code(with_custom, layer, fault, said):
    finding = sole_finding(pippin.load(with_custom, custom_layers={"Mine": layer}).check({"x": X}))
    assert (finding.layer, finding.device, finding.fault) == ("mine", "cpu", fault)
    assert said in finding.message


def sigmoid(inputs, outputs, parameters):
    outputs[0][...] = 1 / (1 + np.exp(-inputs[0]))


@pytest.mark.parametrize(
    ("cpu", "body", "fault", "said"),
    [
        (sigmoid, GPU_BODY, "mismatch", "the GPU's result is the CPU's times the input"),
        (swish, "output0[index] = sqrt(-1.0f - fabs(input0[index]));", "mismatch", "gives NaN"),
        (swish, f"if (index < 64) {{ {GPU_BODY} }}", "unwritten", "1856 of 1920"),
        (swish, GPU_BODY + "if (index == 0) output0[1925] = 1.0f;", "out_of_bounds", "offset 1925"),
        (
            swish,
            GPU_BODY + "((GLOBAL float*)input0)[index] = 0.0f;",
            "input_changed",
            "changes input 0",
        ),
        (swish, GPU_BODY.replace("] = x", "] += x"), "stale_read", "without clearing"),
        (swish, "output0[index] = undeclared;", "failure", "undeclared"),
    ],
)
def test_faults_of_gpu_code_are_found_and_refused(with_custom, cpu, body, fault, said):
    layers = {"Mine": pippin.CustomLayer(cpu, gpu_body=body)}
    finding = sole_finding(pippin.check(with_custom, {"x": X}, custom_layers=layers, gpu=GPU))
    assert (finding.layer, finding.device, finding.fault) == ("mine", GPU, fault)
    assert said in finding.message
    with pytest.raises(pippin.Error, match="mine") as refusal:
        pippin.load(with_custom, custom_layers=layers, compute_units="gpu", gpu=GPU)
    assert said in str(refusal.value)


@pytest.mark.parametrize(
    "layer", [*LEVELS.values(), pippin.CustomLayer(reaches_three_rows, halo=3)]
)
def test_sound_layers_pass_on_each_device(with_custom, layer):
    report = pippin.check(with_custom, custom_layers={"Mine": layer}, gpu=GPU)
    assert report.ok and report.devices == ["cpu", GPU], report


def test_a_nan_is_traced_to_its_birth_inside_a_fused_step(load_model):
    model = load_model(program(lambda x: mb.tanh(x=mb.sqrt(x=mb.mul(x=x, y=2.0), name="root"))))
    finding = sole_finding(model.check({"x": X}))
    assert (finding.layer, finding.fault, finding.count) == ("root", "nan", (X < 0).sum())
    assert finding.index == tuple(np.argwhere(X < 0)[0]) and np.isnan(finding.actual)
    assert model.check({"x": np.abs(X)}).ok


def test_an_overflow_is_blamed_for_the_nan_that_it_causes(load_model):
    def naive_sigmoid(x):
        grown = mb.exp(x=mb.mul(x=x, y=100.0), name="grow")
        return mb.real_div(x=grown, y=mb.add(x=grown, y=1.0), name="divide")

    finding = sole_finding(load_model(program(naive_sigmoid)).check({"x": X}))
    assert (finding.layer, finding.fault) == ("grow", "infinity") and "'divide'" in finding.message


def test_a_nan_that_an_argmax_hides_is_found(load_model):
    model = load_model(program(lambda x: mb.reduce_argmax(x=mb.log(x=x, name="log"), axis=1)))
    assert sole_finding(model.check({"x": X})).layer == "log"


@pytest.mark.parametrize("diagonal", [1, 0])
def test_a_mask_is_harmless_until_it_hides_a_whole_row(load_model, diagonal):
    mask = np.triu(np.full((6, 6), -np.inf, np.float32), diagonal)
    report = load_model(
        program(lambda x: mb.softmax(x=mb.add(x=x, y=mask), name="attend"), (6, 6))
    ).check()
    assert [(finding.layer, finding.count) for finding in report.findings] == (
        [] if diagonal else [("attend", 6)]
    )


def test_a_nan_that_is_discarded_is_only_noted(load_model):
    model = load_model(
        program(lambda x: mb.select(cond=mb.greater(x=x, y=0.0), a=mb.sqrt(x=x, name="root"), b=x))
    )
    report = model.check({"x": X})
    assert report.ok and any("'root'" in note for note in report.notes)


def root_mean_square(x):
    squares = mb.square(x=mb.mul(x=x, y=500.0), name="culprit")
    return mb.mul(x=x, y=mb.rsqrt(x=mb.reduce_mean(x=squares, axes=[-1], keep_dims=True)))


def cancelling(x):
    return mb.sub(x=mb.relu(x=mb.add(x=x, y=3000.0)), y=3000.0, name="culprit")


def vanishing(x):
    return mb.sqrt(x=mb.square(x=mb.mul(x=x, y=7e-5), name="culprit"))


@pytest.mark.parametrize(
    ("function", "fault"),
    [
        (root_mean_square, "float16_overflow"),
        (cancelling, "float16_accuracy"),
        (vanishing, "float16_accuracy"),
    ],
)
def test_true_float16_is_tried_without_a_gpu(load_model, function, fault):
    finding = sole_finding(
        load_model(program(function), FLOAT16, compute_units="cpu").check({"x": X})
    )
    assert finding.layer.startswith("culprit") and finding.fault == fault
    assert "float32" in finding.message
    assert load_model(program(function)).check({"x": X}).ok


def test_outputs_are_compared_with_the_user_s_reference(load_model):
    model = load_model(scaling(SHAPE))
    assert model.check({"x": X}, expect={"y": 2 * X}).comparisons[0].psnr == np.inf
    report = model.check({"x": X}, expect={"y": 2 * X + 0.25})
    assert sole_finding(report).fault == "unexpected"
    assert report.comparisons[0].largest_error == pytest.approx(0.25, rel=1e-5)
    assert report.comparisons[0].psnr == pytest.approx(
        20 * np.log10(np.abs(2 * X + 0.25).max() / 0.25)
    )
    assert model.check({"x": X}, expect={"y": 2 * X + 0.25}, tolerance=0.1).ok


def test_inner_tensors_are_fetched_by_tensor_or_layer(with_custom):
    model = pippin.load(with_custom, custom_layers={"Mine": "x * x"})
    found = model.fetch({"x": X}, ["shifted", "mine"])
    np.testing.assert_array_equal(found["shifted"], X - 0.5)
    np.testing.assert_allclose(found["mine"], (X - 0.5) ** 2, rtol=1e-6)
    with pytest.raises(KeyError, match="shiftd"):
        model.fetch({"x": X}, "shiftd")


def test_a_file_that_changed_is_not_checked_in_the_model_s_place(save_model):
    path = save_model(scaling(SHAPE))
    model = pippin.load(path)
    os.utime(path, (0, 0))
    with pytest.raises(pippin.ModelError, match="changed"):
        model.check()


def test_the_command_is_a_ci_step(cli, with_custom, tmp_path):
    np.save(tmp_path / "x.npy", X)
    np.save(tmp_path / "right.npy", 2 * X - 1)
    sound = [with_custom, "--expression", "Mine=x", "-i", "x.npy"]
    assert "PSNR" in cli("check", *sound, "--expect", "y=right.npy").stdout
    assert "unexpected" in cli("check", *sound, "--expect", "x.npy", status=1).stdout
    report = json.loads(
        cli("check", with_custom, "--expression", "Mine=log(x)", "--json", status=1).stdout
    )
    assert not report["ok"] and [finding["layer"] for finding in report["findings"]] == ["mine"]
    cli("run", *sound, "-o", "shifted=inner.npy")
    np.testing.assert_array_equal(np.load(tmp_path / "inner.npy"), X - 0.5)


@pytest.mark.parametrize(
    "name",
    [
        "squeezenet/SqueezeNetFP16.mlmodel",
        "cifar/my_network_image.mlmodel",
        "blazeface/blazeface_pipeline.mlmodel",
        "basic-pitch/nmp.mlpackage",
        "gesture/GestureClassifier.mlmodel",
        "dtln/DTLN_AEC_128_Part1.mlpackage",
        "silero-vad/silero_vad.mlmodelc",
        "silero-vad-quantized/unified_int8.mlpackage",
        "trees/RandomForest.mlmodel",
        "starry-night/starry_night_640x480_small_a03_q8.mlmodel",
    ],
)
def test_real_models_are_sound(shared_models, name):
    report = pippin.check(shared_models / name, compute_units="cpu")
    assert report.ok, report
