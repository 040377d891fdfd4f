"""Recurrent layers, branches, loops and shapes that depend on the data."""

import numpy as np
import pippin
import pytest
import torch
from coremltools.models.neural_network import NeuralNetworkBuilder
from networks import assert_close, network, noise

STEPS, BATCH, INPUTS, UNITS = 5, 2, 3, 4
X = noise(STEPS, BATCH, INPUTS)
SIZES = {"hidden_size": UNITS, "input_size": INPUTS}


def lstm_weights(lstm, suffix=""):
    """Core ML's builder takes the gates as input, forget, output, cell."""

    def gates(name):
        parts = getattr(lstm, f"{name}_l0{suffix}").detach().numpy()
        return np.stack(np.split(parts, 4))[[0, 1, 3, 2]]

    return gates("weight_hh"), gates("weight_ih"), gates("bias_ih") + gates("bias_hh")


def flat(tensor):
    return np.asarray(tensor)[..., 0, 0]


@pytest.mark.parametrize("reverse", [False, True])
@torch.no_grad()
def test_lstm_carries_its_state(load_model, reverse):
    torch.manual_seed(0)
    lstm = torch.nn.LSTM(INPUTS, UNITS)
    builder = network({"x": (INPUTS,)}, rank5=True)
    builder.add_optionals([("h0", UNITS), ("c0", UNITS)], [("h", UNITS), ("c", UNITS)])
    names = {"input_names": ["x", "h0", "c0"], "output_names": ["y", "h", "c"]}
    builder.add_unilstm(
        "lstm", *lstm_weights(lstm), output_all=True, reverse_input=reverse, **SIZES, **names
    )
    model = load_model(builder)
    x = torch.from_numpy(X)
    expected, state = lstm(x.flip(0) if reverse else x)
    first = model.predict({"x": X})
    assert_close(flat(first["y"]), expected)
    second = model.predict({"x": X, "h0": first["h"], "c0": first["c"]})
    assert_close(flat(second["y"]), lstm(x.flip(0) if reverse else x, state)[0])


@pytest.mark.parametrize("every_step", [False, True])
@torch.no_grad()
def test_two_way_lstm(load_model, every_step):
    torch.manual_seed(0)
    lstm = torch.nn.LSTM(INPUTS, UNITS, bidirectional=True)
    builder = network({"x": (INPUTS,)}, rank5=True)
    weights = *lstm_weights(lstm), *lstm_weights(lstm, "_reverse")
    builder.add_bidirlstm(
        "lstm", *weights, input_names=["x"], output_names=["y"], output_all=every_step, **SIZES
    )
    steps, (last, _) = lstm(torch.from_numpy(X))
    expected = steps if every_step else torch.cat(list(last), -1)[None]
    assert_close(flat(load_model(builder).predict({"x": X})["y"]), expected)


def test_gru_resets_the_state_before_its_product(load_model):
    w, r, b = noise(3, UNITS, INPUTS), noise(3, UNITS, UNITS), noise(3, UNITS)
    builder = network({"x": (INPUTS,)}, rank5=True)
    builder.add_gru("gru", r, w, b, input_names=["x"], output_names=["y"], **SIZES)
    h = np.zeros((BATCH, UNITS))
    for x in X:
        update, reset = (
            np.clip(0.2 * (x @ w[i].T + h @ r[i].T + b[i]) + 0.5, 0, 1) for i in (0, 1)
        )
        h = (1 - update) * np.tanh(x @ w[2].T + (h * reset) @ r[2].T + b[2]) + update * h
    assert_close(flat(load_model(builder).predict({"x": X})["y"]), h[None])


def test_simple_recurrence_bounds_its_sums(load_model):
    builder = network({"x": (1,)}, rank5=True)
    one = np.ones((1, 1))
    builder.add_simple_rnn("rnn", one, one, None, 1, 1, "RELU", ["x"], ["y"], output_all=True)
    y = load_model(builder).predict({"x": np.full((3, 1, 1), 20.0)})["y"]
    assert y.ravel().tolist() == [20, 40, 50]


def inner(block):
    return NeuralNetworkBuilder(nn_spec=block)


def add_to(builder, name, amount):
    builder.add_activation(f"{name}+{amount}", "LINEAR", name, f"{name}+{amount}", [1, amount])
    builder.add_copy(f"keep {name}+{amount}", f"{name}+{amount}", name)


def test_branch_follows_the_data(load_model):
    builder = network({"x": (2,), "flag": (1,)})
    branch = builder.add_branch("if", "flag").branch
    inner(branch.ifBranch).add_activation("double", "LINEAR", "x", "y", [2, 0])
    inner(branch.elseBranch).add_tile("twice", "x", "y", [2])
    model = load_model(builder)
    for flag, expected in [(1, [2, 4]), (0, [1, 2, 1, 2]), (-3, [2, 4])]:
        assert model.predict({"x": [1.0, 2.0], "flag": [flag]})["y"].tolist() == expected


def test_while_loop_runs_until_its_condition_fails(load_model):
    builder = network({"x": (1,)})
    builder.add_copy("start", "x", "y")
    loop = builder.add_loop("while", condition="small").loop
    inner(loop.conditionNetwork).add_less_than("test", ["y"], "small", alpha=10)
    add_to(inner(loop.bodyNetwork), "y", 3)
    model = load_model(builder)
    assert [model.predict({"x": [x]})["y"][0] for x in (0, 8, 50, -3e4)] == [12, 11, 50, 12]


def test_a_loop_that_grows_its_tensor(load_model):
    builder = network({"x": (1,), "count": (1,)})
    builder.add_copy("start", "x", "y")
    body = inner(builder.add_loop("for", input_name="count").loop.bodyNetwork)
    body.add_reduce_max("last", "y", "last", axes=[0])
    add_to(body, "last", 1)
    body.add_concat_nd("append", ["y", "last"], "longer", axis=0)
    body.add_copy("keep", "longer", "y")
    model = load_model(builder)
    for count in (3, 0, 2100, 4):
        y = model.predict({"x": [5], "count": [count]})["y"]
        assert y.tolist() == list(range(5, 6 + count))


def test_more_loops_than_can_be_unrolled(load_model):
    builder = network({"x": (1,)})
    builder.add_copy("start", "x", "y")
    for i in range(6):
        add_to(inner(builder.add_loop(f"for{i}", max_iterations=4000).loop.bodyNetwork), "y", i)
    assert load_model(builder).predict({"x": [7]})["y"].tolist() == [7 + 15 * 4000]


@pytest.mark.parametrize("tested", ["y", "one"])
def test_endless_loop_can_be_cancelled(load_model, tested):
    builder = network({"x": (1,)})
    builder.add_copy("start", "x", "y")
    builder.add_load_constant_nd("one", "one", np.ones(1), (1,))
    loop = builder.add_loop("while", condition="positive").loop
    inner(loop.conditionNetwork).add_greater_than("test", [tested], "positive")
    add_to(inner(loop.bodyNetwork), "y", 1)
    answers = iter([True] * 20)
    with pytest.raises(pippin.Cancelled):
        load_model(builder).predict({"x": [1]}, progress=lambda _: next(answers, False))


@pytest.mark.parametrize(("leave", "expected"), [("break", 2 * 11 + 1), ("continue", 2 * 11 + 4)])
def test_break_and_continue(load_model, leave, expected):
    builder = network({"x": (1,), "count": (1,)})
    builder.add_copy("start", "x", "y")
    body = inner(builder.add_loop("for", input_name="count").loop.bodyNetwork)
    add_to(body, "y", 1)
    body.add_greater_than("test", ["y"], "large", alpha=20)
    getattr(inner(body.add_branch("if", "large").branch.ifBranch), f"add_loop_{leave}")("leave")
    add_to(body, "y", 10)
    assert load_model(builder).predict({"x": [0], "count": [6]})["y"].tolist() == [expected]


def test_shape_from_an_input(load_model):
    builder = network({"x": (12,), "shape": (2,)})
    builder.add_reshape_dynamic("reshape", ["x", "shape"], "y")
    model = load_model(builder)
    x = noise(12)
    for shape in [(3, 4), (6, 2)]:
        assert_close(model.predict({"x": x, "shape": np.array(shape)})["y"], x.reshape(shape))
    with pytest.raises(pippin.Error, match="reshape"):
        model.predict({"x": x, "shape": np.array([5, 5])})
