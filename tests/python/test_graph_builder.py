"""Each operation of `GraphBuilder`, against PyTorch."""

import pickle

import numpy as np
import pippin
import pytest
import torch
import torch.nn.functional as F
from numpy.testing import assert_allclose, assert_array_equal

RANDOM = torch.Generator().manual_seed(0)
X, W, B, M = (
    torch.randn(shape, generator=RANDOM) for shape in [(2, 4, 6, 8), (4, 2, 3, 3), (4,), (8, 5)]
)
w, b, m = W.numpy(), B.numpy(), M.numpy()

CASES = {
    "operators": (lambda g, x: -(1 - x * 2) / (x * x + 1), -(1 - X * 2) / (X * X + 1)),
    "select": (lambda g, x: g.apply("select", g.apply("less", x, 0), 5, x), X.where(X >= 0, 5)),
    "cast": (lambda g, x: g.cast(x * 3, np.int32) / 2, (X * 3).int() / 2),
    "matmul": (lambda g, x: m @ (m.T @ g.transpose(x, [0, 1, 3, 2])), M @ (M.T @ X.mT)),
    "conv": (
        lambda g, x: g.conv(x, w, b, strides=(2, 1), padding=1, dilations=(1, 2), groups=2),
        F.conv2d(X, W, B, (2, 1), 1, (1, 2), 2),
    ),
    "transposed": (
        lambda g, x: g.conv(x, w, strides=2, padding=1, transposed=True),
        F.conv_transpose2d(X, W, None, 2, 1),
    ),
    "max_pool": (lambda g, x: g.pool("max", x, 2), F.max_pool2d(X, 2)),
    "average_pool": (
        lambda g, x: g.pool("average", x, 3, strides=1, padding=1),
        F.avg_pool2d(X, 3, 1, 1, count_include_pad=False),
    ),
    "nearest": (lambda g, x: g.resize(x, 9, 5), F.interpolate(X, (9, 5))),
    "linear": (lambda g, x: g.resize(x, 9, 5, "linear"), F.interpolate(X, (9, 5), mode="bilinear")),
    "shuffle": (lambda g, x: g.pixel_shuffle(x, 2), F.pixel_shuffle(X, 2)),
    "unshuffle": (lambda g, x: g.pixel_unshuffle(x, 2), F.pixel_unshuffle(X, 2)),
    "mean": (lambda g, x: g.reduce("mean", x, (1, -1)), X.mean((1, -1))),
    "argmin": (lambda g, x: g.reduce("argmin", x, 2, True), X.argmin(2, True).int()),
    "softmax": (lambda g, x: g.softmax(x, 1), X.softmax(1)),
    "normalize": (lambda g, x: g.normalize(x, (2, 3)), F.instance_norm(X)),
    "cumsum": (lambda g, x: g.cumsum(x, 2), X.cumsum(2)),
    "argsort": (lambda g, x: g.argsort(x, 1, True), X.argsort(1, True).int()),
    "reshape": (lambda g, x: g.reshape(x, (-1, 3)), X.reshape(-1, 3)),
    "slice": (lambda g, x: g.slice(x, -2, 1, None, 2), X[:, :, 1::2]),
    "concat": (lambda g, x: g.concat([x, -x], 1), torch.cat([X, -X], 1)),
    "pad": (
        lambda g, x: g.pad(x, (0, 0, 1, 2), (0, 0, 3, 0), "reflect"),
        F.pad(X, (2, 0, 1, 3), "reflect"),
    ),
    "gather": (lambda g, x: g.gather(x, [3, 0], 1), X[:, [3, 0]]),
    "scatter": (
        lambda g, x: g.scatter(x, [1, 1], x, 0, "add"),
        X.index_add(0, torch.tensor([1, 1]), X),
    ),
}


@pytest.mark.parametrize("name", CASES)
def test_operation(name):
    make, expected = CASES[name]
    graph = pippin.GraphBuilder()
    y = make(graph, graph.input("x", X.shape))
    graph.output("y", y)
    assert y.shape == expected.shape
    model = pickle.loads(pickle.dumps(graph.build()))
    assert_allclose(model.predict({"x": X})["y"], expected.numpy(), atol=2e-5, strict=True)


def test_a_number_keeps_a_graph_in_float16():
    graph = pippin.GraphBuilder()
    assert (1.5 * graph.input("x", 3, np.float16)).dtype == np.float16


def test_constants_are_copied_and_the_builder_stays_usable():
    graph = pippin.GraphBuilder()
    offset = np.ones(2)
    y = graph.input("x", 2) + offset
    offset[:] = 100
    graph.output("y", y)
    first = graph.build()
    graph.output("z", y * 2)
    assert list(first.predict({"x": [1, 2]})) == ["y"]
    assert_array_equal(graph.build().predict({"x": [1, 2]})["z"], [4, 6])


def test_mistakes_are_reported_where_they_are_made():
    graph = pippin.GraphBuilder()
    x = graph.input("x", (2, 3))
    with pytest.raises(pippin.ModelError, match=r"matmul_0: .*\(2, 3\)"):
        x @ x
    with pytest.raises(pippin.InputError, match=r"one of add, .*not 'rleu'"):
        graph.apply("rleu", x)
    with pytest.raises(pippin.ModelError, match="takes 2 operands"):
        graph.apply("add", x)
    with pytest.raises(pippin.ModelError, match="not from this GraphBuilder"):
        pippin.GraphBuilder().softmax(x)
    with pytest.raises(pippin.ModelError, match="no output"):
        graph.build()


def add_and_subtract(inputs, outputs, parameters):
    outputs[0][...] = inputs[0] + parameters["gain"] * inputs[1]
    outputs[1][...] = inputs[0] - inputs[1]


def test_custom_layers():
    graph = pippin.GraphBuilder()
    x = graph.input("x", 2)
    (swish,) = graph.custom("x * sigmoid(beta * x)", x, parameters={"beta": 0})
    layer = pippin.CustomLayer(add_and_subtract, shapes=lambda shapes, _: shapes)
    both = graph.custom(layer, swish, parameters={"gain": 3}, weights=[[1.0, 2.0]], output_count=2)
    graph.output("y", graph.concat(both, 0))
    assert_array_equal(graph.build().predict({"x": [4, 8]})["y"], [5, 10, 1, 2])


def test_a_built_model_can_be_checked_and_its_layers_fetched():
    graph = pippin.GraphBuilder()
    graph.output("y", graph.apply("log", graph.input("x", 2) - 2))
    model = graph.build()
    del graph
    assert_array_equal(model.fetch({"x": [3, 4]}, "sub_0")["sub_0"], [1, 2])
    assert model.check({"x": [3, 4]}).ok
    assert model.check({"x": [1, 4]}).findings[0].layer == "log_1"
