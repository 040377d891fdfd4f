"""Arrays, labels and state going in and out of `predict`."""

import array
import ctypes
import itertools
import json

import coremltools as ct
import numpy as np
import pippin
import pytest
import small_models
import torch
from coremltools.converters.mil import Builder as mb
from coremltools.converters.mil.mil import types
from coremltools.models.neural_network import flexible_shape_utils
from numpy.testing import assert_allclose, assert_array_equal


@pytest.fixture(scope="module")
def relu(load_model):
    return load_model(small_models.relu((1, 3)))


def unaligned(values):
    held = np.zeros(values.nbytes + 1, np.uint8)[1:].view(values.dtype).reshape(values.shape)
    held[...] = values
    return held


def field_of_records(values):
    records = np.zeros(values.shape, [("value", "f4"), ("flag", "u1")])
    records["value"] = values
    return records["value"]


VALUES = np.array([[-1, 0, 2]], np.float32)


@pytest.mark.parametrize(
    "x",
    [
        *(VALUES.astype(dtype) for dtype in ["f2", "f4", "f8", ">f4", "i1", "i4", "i8", "g"]),
        VALUES.clip(0).astype(np.uint32),
        VALUES.tolist(),
        VALUES[:, ::-1].copy()[:, ::-1],
        np.broadcast_to(VALUES[0], (1, 3)),
        unaligned(VALUES),
        field_of_records(VALUES),
        memoryview(array.array("f", VALUES[0])).cast("B").cast("f", (1, 3)),
        np.ctypeslib.as_ctypes(VALUES),
        torch.tensor(VALUES),
        torch.tensor(-1j * VALUES).conj().imag,
        torch.tensor(VALUES, requires_grad=True),
        torch.tensor(VALUES, dtype=torch.bfloat16),
    ],
    ids=lambda x: f"{type(x).__name__}-{getattr(x, 'dtype', '')}",
)
def test_an_input_may_be_any_array(relu, x):
    assert_array_equal(relu.predict({"x": x})["y"], np.float32([[0, 0, 2]]), strict=True)


@pytest.mark.parametrize(
    ("inputs", "error", "message"),
    [
        ({"input": VALUES}, KeyError, "no input 'input'; it has 'x'"),
        ({42: VALUES}, KeyError, "no input '42'; it has 'x'"),
        ({}, KeyError, "input 'x' is missing"),
        ({"x": None}, KeyError, "input 'x' is missing"),
        ({"x": np.zeros((1, 4))}, ValueError, r"'x'.*\(1, 3\).*\(1, 4\)"),
        ({"x": "abc"}, ValueError, "'x'.*got string"),
        ({"x": VALUES.astype(complex)}, ValueError, "'x'.*complex128"),
        ({"x": [[1, 2], [3]]}, ValueError, "'x'.*array of numbers"),
        (VALUES, ValueError, "dictionary.*ndarray"),
    ],
)
def test_a_wrong_input_is_named(relu, inputs, error, message):
    with pytest.raises(error, match=message) as raised:
        relu.predict(inputs)
    assert isinstance(raised.value, pippin.Error)


def test_results_go_into_the_callers_buffer(relu):
    for y in (np.ones((1, 3), np.float32), torch.ones(1, 3), (ctypes.c_float * 3 * 1)()):
        assert relu.predict({"x": VALUES}, outputs={"y": y})["y"] is y
        assert list(y[0]) == [0, 0, 2]


@pytest.mark.parametrize(
    ("outputs", "message"),
    [
        ({"y": np.zeros((3,), np.float32)}, r"\(1, 3\), got float32 array \(3\)"),
        ({"y": np.zeros((1, 3))}, "float32.*got float64"),
        ({"y": np.broadcast_to(np.float32(0), (1, 3))}, "read-only"),
        ({"y": unaligned(VALUES)}, "isn't aligned"),
        ({"y": VALUES.astype(">f4")}, "byte order"),
        ({"y": torch.zeros(1).expand(1, 3)}, "same address"),
        ({"y": [[0.0, 0.0, 0.0]]}, "in place, got list"),
        ({"y": VALUES[:, ::-1]}, "shares memory with input 'x'"),
        ({"z": np.zeros((1, 3), np.float32)}, "no output 'z'; it has 'y'"),
    ],
)
def test_a_wrong_buffer_is_refused(relu, outputs, message):
    with pytest.raises(pippin.InputError, match=message):
        relu.predict({"x": VALUES}, outputs=outputs)


def test_float16_rows_keep_their_strides(load_model):
    @mb.program(input_specs=[mb.TensorSpec((5, 13), types.fp16)], opset_version=ct.target.iOS16)
    def program(x):
        return mb.add(x=x, y=np.float16(1), name="y")

    model = load_model(program, {"minimum_deployment_target": ct.target.iOS16})
    x = np.arange(65, dtype=np.float16).reshape(5, 13)
    rows = np.full((5, 32), -7, np.float16)
    model.predict({"x": x.T.copy().T}, outputs={"y": rows[:, :13]})
    assert_array_equal(rows[:, :13], x + 1)
    assert_array_equal(rows[:, 13:], -7)


@pytest.mark.parametrize("channels", [1, 2, 3, 5, 19])
@pytest.mark.parametrize("given", [np.float16, np.float32, np.float64, np.uint8])
def test_ports_change_type_and_layout_at_once(channels, given):
    graph = pippin.GraphBuilder()
    picture = graph.input("x", (2, channels, 7, 777), np.float16)
    graph.output("y", graph.conv(picture, np.full((channels, 1, 1, 1), 2, "f2"), groups=channels))
    model = graph.build()
    x = np.random.default_rng(0).integers(0, 255, picture.shape).astype(given)
    for order in itertools.permutations(range(4)):
        back = np.argsort(order)
        y = np.zeros_like(x, np.float16).transpose(order).copy().transpose(back)
        model.predict({"x": x.transpose(order).copy().transpose(back)}, outputs={"y": y})
        assert_array_equal(y, 2.0 * x)


def test_integers_too_large_for_the_input_are_refused():
    graph = pippin.GraphBuilder()
    graph.output("y", graph.input("x", 1, np.int32) + 1)
    model = graph.build()
    assert model.predict({"x": np.array([2**31 - 2])})["y"] == 2**31 - 1
    with pytest.raises(pippin.InputError, match="2147483648 doesn't fit in int32"):
        model.predict({"x": np.array([2**31])})


def test_a_classifier_gives_its_label_not_its_index(load_model):
    result = load_model(small_models.classifier(3, [7, 3, 5])).predict({"x": [0.2, 0.7, 0.1]})
    assert result == {"label": 3, "y": pytest.approx({7: 0.2, 3: 0.7, 5: 0.1})}


def test_a_classifier_with_too_few_scores_fails_at_load(load_model):
    with pytest.raises(pippin.ModelError, match="'y' has 1 value for 2 labels"):
        load_model(small_models.classifier(1, ["cat", "dog"]))


def test_the_old_mapping_takes_a_batch(load_model):
    model = load_model(small_models.scaling((3, 2, 2), disable_rank5_shape_mapping=False))
    x = np.arange(48.0).reshape(4, 3, 2, 2)
    assert_array_equal(model.predict({"x": x})["y"].reshape(x.shape), 2 * x)


def test_an_optional_input_has_its_default(load_model):
    spec = small_models.scaling((3,)).spec
    spec.description.input[0].type.isOptional = True
    spec.description.input[0].type.multiArrayType.floatDefaultValue = 4
    assert_array_equal(load_model(spec).predict({})["y"], [8, 8, 8])


def test_enumerated_shapes_outlast_the_file(save_model):
    spec = small_models.scaling((1, 2)).spec
    flexible_shape_utils.add_multiarray_ndshape_enumeration(spec, "x", [(1, 2), (3, 4)])
    path = save_model(spec)
    model = pippin.load(path)
    path.write_bytes(b"gone")
    assert_array_equal(model.predict({"x": np.ones((3, 4))})["y"], np.full((3, 4), 2))
    with pytest.raises(pippin.InputError, match=r"\(1, 2\) or \(3, 4\), got the shape \(1, 4\)"):
        model.predict({"x": np.ones((1, 4))})


def test_weights_outlast_their_file(save_model):
    weights = np.random.default_rng(0).normal(size=(300, 200))
    path = save_model(small_models.affine_program(weights))
    model = pippin.load(path)
    next(path.rglob("weight.bin")).write_bytes(b"")
    assert_allclose(model.predict({"x": np.ones((1, 200))})["y"][0], weights.sum(1), atol=1e-4)


def test_state_runs_on_and_leaves_earlier_results_alone(load_model):
    model = load_model(small_models.running_sum())
    x = np.float16([[1, 2, 3, 4]])
    state = model.make_state()
    results = [model.predict({"x": x}, state=state)["y"] for _ in range(3)]
    assert_array_equal(results, [x, 2 * x, 3 * x])
    assert_array_equal(state.read("total"), 3 * x)
    state.write("total", -x)
    assert_array_equal(model.predict({"x": x}, state=state)["y"], 0)
    assert_array_equal(model.predict({"x": x}, state=model.make_state())["y"], x)
    with pytest.raises(pippin.InputError, match="state 'total'"):
        model.predict({"x": x})


def test_a_model_describes_itself_and_its_plan(relu):
    (x,) = relu.description.inputs
    assert (x.name, x.kind, x.dtype, x.shape) == ("x", "array", "float32", (1, 3))
    plan = relu.plan()
    assert [layer for step in plan.steps for layer in step.layers] == ["relu"]
    assert json.loads(plan.to_json())["peak_bytes"] == plan.peak_bytes
    assert "relu" in str(plan)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"compute_units": "ane"}, "auto, cpu, gpu"),
        ({"memory_budget": "lots"}, "96MB"),
        ({"memory_budget": -5}, "96MB"),
        ({"threads": 0}, "threads"),
        ({"pins": {"softmax": "cpu"}}, "no layer has that name or kind"),
    ],
)
def test_a_wrong_option_is_explained(load_model, options, message):
    with pytest.raises(pippin.InputError, match=message):
        load_model(small_models.relu((3,)), **options)
