"""Custom layers on the CPU: expressions, functions and plugins."""

import pickle
import subprocess
import threading

import numpy as np
import pippin
import pytest
from conftest import ROOT
from coremltools.converters.mil import Builder as mb
from coremltools.converters.mil.mil import Operation, types
from coremltools.converters.mil.mil.input_type import InputSpec, TensorInputType
from coremltools.converters.mil.mil.ops.defs._op_reqs import register_op
from PIL import Image
from plain_networks import add_custom, around_custom, network

from examples.swish.swish import LEVELS, swish

SHAPE = (2, 3, 5, 7)
X = np.random.default_rng(0).normal(size=SHAPE).astype(np.float32)


def true_swish(x, beta):
    return x / (1 + np.exp(-beta * x.astype(np.float64)))


@pytest.fixture(scope="module")
def plugin(tmp_path_factory):
    library = tmp_path_factory.mktemp("plugin") / "swish.so"
    source = ROOT / "examples/swish/swish_plugin.c"
    subprocess.run(
        ["cc", "-O2", "-shared", "-fPIC", "-I", ROOT / "include", source, "-lm", "-o", library],
        check=True,
    )
    return library


@pytest.fixture(scope="module", params=[*LEVELS, "a plain function", "a plugin"])
def any_swish(request, plugin):
    return {**LEVELS, "a plain function": swish, "a plugin": pippin.load_plugin(plugin)["Swish"]}[
        request.param
    ]


@pytest.mark.parametrize("shape", [SHAPE, (1, 50, 100, 100), (1, 500_000, 1, 1), (1,)])
def test_swish_at_every_level(load_model, any_swish, shape):
    x = np.random.default_rng(1).normal(size=shape).astype(np.float32)
    model = load_model(around_custom(shape, beta=1.7), custom_layers={"Mine": any_swish})
    np.testing.assert_allclose(
        model.predict({"x": x})["y"], 2 * true_swish(x - 0.5, 1.7), atol=2e-6
    )


@register_op(is_custom_op=True)
class scaled_swish(Operation):
    input_spec = InputSpec(
        x=TensorInputType(type_domain="T"), beta=TensorInputType(const=True, type_domain="T")
    )
    type_domains = {"T": (types.fp32,)}  # noqa: RUF012
    bindings = {"class_name": "Swish", "input_order": ["x"], "parameters": ["beta"]}  # noqa: RUF012

    def type_inference(self):
        return self.x.sym_type


@pytest.mark.parametrize("kind", ["mlprogram", "neuralnetwork"])
def test_as_coremltools_writes_custom_operations(load_model, any_swish, kind):
    program = mb.program([mb.TensorSpec(SHAPE)])(lambda x: mb.scaled_swish(x=x, beta=0.5, name="y"))
    model = load_model(program, {"convert_to": kind}, custom_layers={"Swish": any_swish})
    np.testing.assert_allclose(model.predict({"x": X})["y"], true_swish(X, 0.5), atol=1e-6)


def test_a_real_model_gives_one_answer_at_every_level(shared_models, any_swish):
    path = shared_models / "custom-layer/NeuralMcNeuralNet.mlmodel"
    inputs = {"image": Image.open(shared_models / "starry-night/dog.jpg").resize((256, 256))}

    def by_definition(inputs, outputs, parameters):
        outputs[0][...] = true_swish(inputs[0], 0.01)

    actual, expected = (
        pippin.load(path, custom_layers={"Swish": layer}).predict(inputs)["output"]
        for layer in (any_swish, by_definition)
    )
    np.testing.assert_allclose(actual, expected, atol=1e-5)


@pytest.mark.parametrize(
    ("formula", "expected"),
    [
        ("-x ** 2 + 2 ** -1 - 3 / 4 * x", lambda x: -(x**2) + 0.5 - 0.75 * x),
        (
            "x >= 0.1 ? tanh(x) : x != 0 ? 1.5e-1f : pi",
            lambda x: np.where(x >= 0.1, np.tanh(x), 0.15),
        ),
        ("clip(x0, -steps, on) - 1 - 2", lambda x: x.clip(-3, 1) - 3),
        ("x * w0 + w1", lambda x: x * np.array([1, 2, 3])[:, None, None] + 4),
        ("x", lambda x: x),
        ("7", lambda x: np.full_like(x, 7)),
    ],
)
def test_expressions_mean_what_numpy_does(load_model, formula, expected):
    builder = around_custom(SHAPE, weights=[[1, 2, 3], [4]], steps=3, on=True, note="text")
    actual = load_model(builder, custom_layers={"Mine": formula}).predict({"x": X})["y"]
    np.testing.assert_allclose(actual, 2 * expected(X - 0.5), atol=1e-5, strict=False)
    assert actual.shape == SHAPE


def test_an_expression_fuses_with_its_neighbours(load_model):
    model = load_model(
        around_custom(SHAPE, beta=2.0), custom_layers={"Mine": LEVELS["an expression"]}
    )
    assert [step.layers for step in model.plan().steps if step.layers] == [
        ["before", "mine", "after"]
    ]


@pytest.mark.parametrize(
    ("formula", "said"),
    [
        ("x * gamma", "column 5: unknown name 'gamma'.*beta"),
        ("sigmoidd(x)", "unknown function.*sigmoid"),
        ("max(x)", "takes 2 arguments"),
        ("(x + 1", r"expected '\)'"),
        ("x x", "column 3"),
        ("(" * 9999, "nested"),
    ],
)
def test_a_mistake_in_an_expression_is_located(load_model, formula, said):
    with pytest.raises(pippin.ModelError, match=f"'mine'.*{said}"):
        load_model(around_custom(SHAPE, beta=2.0), custom_layers={"Mine": formula})


def test_a_missing_layer_says_how_to_supply_it(load_model):
    with pytest.raises(
        pippin.UnsupportedError,
        match=r"'mine'.*'Mine' \(beta = 0.25\).*'mine'.*custom_layers.*--plugin",
    ):
        load_model(around_custom(SHAPE, beta=0.25), custom_layers={"mine": swish})


def test_a_shape_rule_sees_real_sizes(load_model):
    seen = []

    def narrower(shapes, parameters):
        seen.extend(shapes)
        return [(*shapes[0][:-1], shapes[0][-1] - 2)]

    def drop_edges(inputs, outputs, parameters):
        outputs[0][...] = inputs[0][..., 1:-1]

    layer = pippin.CustomLayer(drop_edges, shapes=narrower)
    model = load_model(around_custom((1, 1, 2, 4)), custom_layers={"Mine": layer})
    actual = model.predict({"x": np.arange(8).reshape(1, 1, 2, 4) + 0.5})["y"]
    assert actual.tolist() == [[[[2, 4], [10, 12]]]]
    assert set(seen) == {(1, 1, 2, 4)}


def test_several_inputs_outputs_weights_and_parameters(load_model):
    def both(inputs, outputs, parameters):
        assert parameters == {"mode": "sum", "count": 2**40, "on": True}
        a, b, weights = inputs
        outputs[0][...] = a + b
        outputs[1][...] = a.ravel()[:2] * weights

    builder = network({"a": SHAPE, "b": SHAPE}, ["sum", "pair"])
    add_custom(
        builder,
        "mine",
        "Mine",
        ["a", "b"],
        ["sum", "pair"],
        [[2, 3]],
        mode="sum",
        count=2**40,
        on=True,
    )
    layer = pippin.CustomLayer(both, shapes=lambda shapes, parameters: [shapes[0], shapes[2]])
    outputs = load_model(builder, custom_layers={"Mine": layer}).predict(
        {"a": X, "b": X.T.copy().T}
    )
    np.testing.assert_array_equal(outputs["sum"], 2 * X)
    np.testing.assert_allclose(outputs["pair"], X.ravel()[:2] * [2, 3], rtol=1e-6)


def blur(x):
    padded = np.pad(x, [(0, 0), (0, 0), (2, 2), (2, 2)], mode="reflect")
    return (
        padded[..., 4:, 2:-2]
        + padded[..., :-4, 2:-2]
        + padded[..., 2:-2, 4:]
        - padded[..., 2:-2, :-4]
    )


def test_a_layer_with_a_halo_runs_in_tiles_within_a_budget(load_model):
    x = np.random.default_rng(2).normal(size=(1, 4, 700, 600)).astype(np.float32)
    calls = []

    def run(inputs, outputs, parameters):
        calls.append((threading.get_ident(), inputs[0].size))
        outputs[0][...] = blur(inputs[0])

    layers = {"Mine": pippin.CustomLayer(run, halo=2)}
    model = load_model(around_custom(x.shape), custom_layers=layers, memory_budget="3MB", threads=2)
    np.testing.assert_allclose(model.predict({"x": x})["y"], 2 * blur(x - 0.5), atol=1e-5)
    assert max(size for _, size in calls) < x.size / 4


@pytest.mark.parametrize("claim", [{}, {"pointwise": True}, {"halo": 1}])
def test_a_layer_s_error_reaches_the_caller(load_model, claim):
    def fussy(inputs, outputs, parameters):
        if inputs[0].max() > 100:
            raise ZeroDivisionError("too large")
        outputs[0][...] = inputs[0]

    model = load_model(
        around_custom(SHAPE), custom_layers={"Mine": pippin.CustomLayer(fussy, **claim)}
    )
    with pytest.raises(ZeroDivisionError, match="too large"):
        model.predict({"x": X + 1000})
    np.testing.assert_allclose(model.predict({"x": X})["y"], 2 * X - 1, atol=1e-6)


def test_a_shape_rule_s_error_reaches_the_caller(load_model):
    layer = pippin.CustomLayer(swish, shapes=lambda shapes, parameters: parameters["absent"])
    with pytest.raises(KeyError, match="absent"):
        load_model(around_custom(SHAPE), custom_layers={"Mine": layer})


@pytest.mark.parametrize(
    "layer", [lambda i, o, p: i[0] * 2, lambda i, o, p: o.__setitem__(0, i[0] * 2)]
)
def test_a_result_that_is_not_written_in_place_is_an_error(load_model, layer):
    with pytest.raises(pippin.Error, match="in place"):
        load_model(around_custom(SHAPE), custom_layers={"Mine": layer}).predict({"x": X})


@pytest.mark.parametrize("claim", [{}, {"pointwise": True}, {"halo": 1}])
def test_an_earlier_prediction_never_shows(load_model, claim):
    def lazy(inputs, outputs, parameters):
        if inputs[0].min() > 100:
            outputs[0][...] = inputs[0]

    model = load_model(
        around_custom(SHAPE), custom_layers={"Mine": pippin.CustomLayer(lazy, **claim)}
    )
    model.predict({"x": X + 1000})
    assert not model.predict({"x": X})["y"].any()


def test_a_view_that_is_kept_stays_valid(load_model):
    kept = []
    model = load_model(
        around_custom(SHAPE), custom_layers={"Mine": lambda i, o, p: kept.append(i[0])}
    )
    model.predict({"x": X})
    model.predict({"x": -X})
    del model
    np.testing.assert_array_equal(kept[0], X - 0.5)


def test_a_model_pickles_with_its_layers(load_model, any_swish):
    model = pickle.loads(
        pickle.dumps(load_model(around_custom(SHAPE, beta=1.0), custom_layers={"Mine": any_swish}))
    )
    np.testing.assert_allclose(model.predict({"x": X})["y"], 2 * true_swish(X - 0.5, 1), atol=2e-6)


def test_the_command_takes_plugins_and_expressions(cli, save_model, plugin, tmp_path):
    np.save(tmp_path / "x.npy", X)
    model = save_model(add_custom(network({"x": SHAPE}), "s", "Swish", ["x"], ["y"], beta=3.0))
    for words in (["--plugin", plugin], ["--expression", "Swish=x * sigmoid(beta * x)"]):
        cli("run", *words, model, "-i", "x.npy", "-o", "y.npy")
        np.testing.assert_allclose(np.load(tmp_path / "y.npy"), true_swish(X, 3), atol=1e-6)
    assert "gone.so" in cli("run", model, "--plugin", "gone.so", status=2).stderr
    bare = save_model(add_custom(network({"x": SHAPE}), "s", "Swish", ["x"], ["y"]))
    assert "beta is missing" in cli("run", bare, "--plugin", plugin, "-i", "x.npy", status=2).stderr
