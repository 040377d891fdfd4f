"""Loops that are recurrent layers, and loops that only look so."""

import coremltools as ct
import numpy as np
import pytest
import torch
from coremltools.converters.mil import Builder as mb
from numpy.testing import assert_allclose
from programs import convert, only


def kernels(model):
    return [step.kernel for step in model.plan().steps]


@pytest.mark.parametrize(
    ("precision", "target", "tolerance"),
    [(ct.precision.FLOAT32, ct.target.iOS16, 1e-5), (ct.precision.FLOAT16, ct.target.iOS18, 3e-3)],
)
def test_a_torch_gru_takes_a_few_steps_however_long_it_is(load_model, precision, target, tolerance):
    torch.manual_seed(0)
    gru = torch.nn.GRU(5, 21, num_layers=2, bidirectional=True, batch_first=True).eval()
    x = torch.randn(3, 50, 5)
    converted = ct.convert(
        torch.jit.trace(gru, x),
        inputs=[ct.TensorType("x", x.shape, np.float32)],
        outputs=[ct.TensorType("y"), ct.TensorType("h")],
        compute_precision=precision,
        minimum_deployment_target=target,
        skip_model_load=True,
    )
    model = load_model(converted)
    outputs = model.predict({"x": x.numpy()})
    for name, expected in zip("yh", gru(x), strict=True):
        assert_allclose(outputs[name], expected.detach(), atol=tolerance)
    assert len(kernels(model)) < 40


@pytest.mark.parametrize(
    ("turns", "read", "mode", "rolled"),
    [(6, 1, "update", True), (4, 1, "update", True), (6, 0, "update", False), (6, 1, "add", False)],
)
def test_a_loop_is_rolled_up_only_if_it_is_a_recurrence(load_model, turns, read, mode, rolled):
    random = np.random.default_rng(0)
    shapes = [(6, 2, 3), (7, 2, 4), (4, 3), (4, 4)]
    x, rows, from_x, from_h = (random.standard_normal(shape, np.float32) for shape in shapes)

    def loop(x, rows):
        def turn(i, rows):
            h = mb.gather(x=rows, indices=mb.mul(x=i, y=read))
            step = mb.linear(x=mb.gather(x=x, indices=i), weight=from_x)
            h = mb.tanh(x=mb.sub(x=mb.mul(x=step, y=0.5), y=mb.linear(x=h, weight=from_h)))
            i = mb.add(x=i, y=1)
            return i, mb.scatter(data=rows, indices=i, updates=h, mode=mode)

        return mb.while_loop(
            _cond=lambda i, rows: mb.less(x=i, y=turns), _body=turn, loop_vars=([0], rows)
        )[1]

    model = load_model(convert(loop, x=x, rows=rows))
    expected = rows.copy()
    for i in range(turns):
        h = np.tanh(x[i] @ from_x.T / 2 - expected[i * read] @ from_h.T)
        expected[i + 1] = h + rows[i + 1] * (mode == "add")
    assert_allclose(only(model.predict({"x": x, "rows": rows})), expected, atol=1e-5)
    assert any("recurrent" in kernel for kernel in kernels(model)) == rolled
