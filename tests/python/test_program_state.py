"""State, and decoding with a KV cache."""

import coremltools as ct
import numpy as np
import pippin
import pytest
import torch
from coremltools.converters.mil import Builder as mb
from coremltools.converters.mil.mil import types
from numpy.testing import assert_allclose, assert_array_equal
from programs import convert, only, row_writer

CONTEXT = 300


def test_a_value_is_both_state_and_output(load_model):
    def running_sum(x, total):
        result = mb.add(x=mb.read_state(input=total), y=x)
        mb.coreml_update_state(state=total, value=result)
        return result

    x = np.float16([[1, 2, 3, 4]])
    model = load_model(convert(running_sum, x=x, total=mb.StateTensorSpec((1, 4), types.fp16)))
    state = model.make_state()
    results = [only(model.predict({"x": x}, state=state)) for _ in range(3)]
    results.append(only(model.predict({"x": x}, state=model.make_state())))
    assert_array_equal(results, [x, 2 * x, 3 * x, x])
    with pytest.raises(pippin.InputError, match="total"):
        model.predict({"x": x})


def test_the_budget_counts_a_state(save_model):
    def first(x, total):
        return mb.add(x=mb.slice_by_size(x=mb.read_state(input=total), begin=[0], size=[1]), y=x)

    path = save_model(
        convert(first, x=np.float16([0]), total=mb.StateTensorSpec((1_000_000,), types.fp16))
    )
    assert pippin.load(path, compute_units="cpu").plan().peak_bytes > 4e6
    with pytest.raises(pippin.MemoryError):
        pippin.load(path, compute_units="cpu", memory_budget="3MB")


def test_a_write_at_a_given_position(load_model):
    row = np.float16([[1, 2]])
    model = load_model(row_writer(row))
    state = model.make_state()
    model.predict({"row": row, "at": np.int32([3])}, state=state)
    sums = only(model.predict({"row": 2 * row, "at": np.int32([1])}, state=state))
    assert_array_equal(sums, [0, 6, 0, 3])
    with pytest.raises(pippin.InputError, match="rows"):
        model.predict({"row": row, "at": np.int32([4])}, state=state)
    assert_array_equal(state.read("rows"), [[0, 0], [2, 4], [0, 0], [1, 2]])


class Decoder(torch.nn.Module):
    def __init__(self, attend):
        super().__init__()
        self.attend = attend
        self.layers = torch.nn.ModuleList(torch.nn.Linear(16, 48) for _ in range(2))
        self.positions = torch.nn.Embedding(CONTEXT, 16)
        self.register_buffer("cache", torch.zeros(4, 1, 2, CONTEXT, 8))

    def forward(self, x, mask):
        end = mask.shape[-1]
        begin = end - x.shape[1]
        x = x + self.positions(torch.arange(begin, end))
        for i, layer in enumerate(self.layers):
            q, k, v = (t.reshape(1, -1, 2, 8).transpose(1, 2) for t in layer(x).chunk(3, -1))
            self.cache[2 * i, :, :, begin:end] = k
            self.cache[2 * i + 1, :, :, begin:end] = v
            k, v = self.cache[2 * i, :, :, :end], self.cache[2 * i + 1, :, :, :end]
            x = x + self.attend(q, k, v, mask).transpose(1, 2).reshape(1, -1, 16)
        return x


def spelled_out(q, k, v, mask):
    return (q @ k.transpose(-1, -2) / 3 + mask).softmax(-1) @ v


def averaged(q, k, v, mask):
    return spelled_out(q, k, v, mask) + k.mean(2, keepdim=True)


@pytest.mark.parametrize(
    ("attend", "one_plan"),
    [
        (torch.nn.functional.scaled_dot_product_attention, True),
        (spelled_out, True),
        (averaged, False),
    ],
)
@pytest.mark.parametrize("precision", [ct.precision.FLOAT16, ct.precision.FLOAT32])
@torch.no_grad()
def test_decoding_agrees_with_pytorch(load_model, attend, one_plan, precision):
    torch.manual_seed(0)
    module = Decoder(attend).eval()
    new, seen = ct.RangeDim(1, CONTEXT), ct.RangeDim(1, CONTEXT)
    model = load_model(
        ct.convert(
            torch.jit.trace(module, (torch.zeros(1, 2, 16), torch.zeros(1, 1, 2, 5))),
            inputs=[ct.TensorType("x", (1, new, 16)), ct.TensorType("mask", (1, 1, new, seen))],
            states=[
                ct.StateType(ct.TensorType(shape=module.cache.shape, dtype=np.float16), "cache")
            ],
            minimum_deployment_target=ct.target.iOS18,
            compute_precision=precision,
            skip_model_load=True,
        )
    )
    state = model.make_state()
    # What lies past the context must not reach a result.
    state.write("cache", np.full(module.cache.shape, np.nan))
    total = 0
    for count in [1, 1, 120] + [1] * 10 + [165, 1, 1, 1]:
        total += count
        x = torch.randn(1, count, 16)
        mask = torch.full((1, 1, count, total), -torch.inf).triu(total - count + 1)
        y = only(model.predict({"x": x.numpy(), "mask": mask.numpy()}, state=state))
        assert_allclose(y, module(x, mask), atol=1e-2)
    assert_allclose(state.read("cache"), module.cache, atol=1e-2)

    plans = [model.plan({"x": (1, 1, 16), "mask": (1, 1, 1, size)}) for size in (7, 100)]
    assert (plans[0].peak_bytes == plans[1].peak_bytes) == one_plan
