"""Runs a small MIL program in float64 with PyTorch, rounding each result to its declared type.

No runtime can do better. So a case is beyond them all if this misses its expected values too.
"""

import numpy as np
import torch
from coremltools.converters.mil.mil import types
from torch.nn import functional

ACTIVATIONS = {"tanh": torch.tanh, "sigmoid": torch.sigmoid}


def conv(x, weight, pad, strides, dilations, groups, bias=None, **_):
    convolve = getattr(functional, f"conv{x.ndim - 2}d")
    return convolve(x, weight, bias, strides, pad[::2], dilations, groups)


def conv_transpose(x, weight, pad, strides, dilations, groups, bias=None, **_):
    convolve = getattr(functional, f"conv_transpose{x.ndim - 2}d")
    return convolve(x, weight, bias, strides, pad[::2], 0, groups, dilations)


def unroll(step, x, state, reverse, output_sequence):
    """The hidden states in the order that they are made, and the last of each state."""
    hidden = []
    for row in x.flip(0) if reverse else x:
        state = step(row, *state)
        hidden.append(state[0])
    return torch.stack(hidden if output_sequence else hidden[-1:]), *state


def rnn(x, initial_h, weight_ih, weight_hh, direction, output_sequence, activation, bias=0):
    def step(row, h):
        return (ACTIVATIONS[activation](row @ weight_ih.T + h @ weight_hh.T + bias),)

    return unroll(step, x, [initial_h], direction == "reverse", output_sequence)


def gru(x, initial_h, weight_ih, weight_hh, direction, output_sequence, bias=0, **options):
    gate, activation = (ACTIVATIONS[options[key]] for key in ("recurrent_activation", "activation"))
    w_reset, w_new, w_update = weight_hh.chunk(3)

    def step(row, h):
        reset, new, update = (row @ weight_ih.T + bias).chunk(3, -1)
        new = activation(new + (h * gate(reset + h @ w_reset.T)) @ w_new.T)
        return (torch.lerp(new, h, gate(update + h @ w_update.T)),)

    return unroll(step, x, [initial_h], direction == "reverse", output_sequence)


def lstm(x, initial_h, initial_c, direction, output_sequence, **options):
    def one_way(state, reverse, suffix=""):
        def step(row, h, c):
            sums = row @ options["weight_ih" + suffix].T + h @ options["weight_hh" + suffix].T
            i, f, o, new = (sums + options.get("bias" + suffix, 0)).chunk(4, -1)
            c = f.sigmoid() * c + i.sigmoid() * new.tanh()
            return o.sigmoid() * c.tanh(), c

        return unroll(step, x, state, reverse, output_sequence)

    if direction != "bidirectional":
        return one_way([initial_h, initial_c], direction == "reverse")
    first, second = zip(initial_h.chunk(2, -1), initial_c.chunk(2, -1), strict=True)
    hidden, *last = one_way(second, True, "_back")
    halves = zip(one_way(first, False), [hidden.flip(0), *last], strict=True)
    return tuple(torch.cat(pair, -1) for pair in halves)


def layer_norm(x, axes, epsilon):
    variance, mean = torch.var_mean(x, axes, correction=0, keepdim=True)
    return (x - mean) / (variance + epsilon).sqrt()


OPERATIONS = {
    "add": lambda x, y: x + y,
    "batch_norm": lambda x, mean, variance, epsilon, gamma=None, beta=None: functional.batch_norm(
        x, mean, variance, gamma, beta, eps=float(epsilon)
    ),
    "cast": lambda x, dtype: x,
    "conv": conv,
    "conv_transpose": conv_transpose,
    "gru": gru,
    "instance_norm": lambda x, epsilon, gamma=None, beta=None: functional.instance_norm(
        x, weight=gamma, bias=beta, eps=float(epsilon)
    ),
    "l2_norm": lambda x, epsilon: x / (x.square().sum((-3, -2, -1), True) + epsilon).sqrt(),
    "layer_norm": layer_norm,
    "lstm": lstm,
    "rnn": rnn,
}


def held(value, variable):
    if not types.is_float(variable.dtype):
        return np.asarray(value).tolist()
    rounded = np.asarray(value).astype(types.nptype_from_builtin(variable.dtype))
    return torch.tensor(rounded, dtype=torch.float64)


def run(function, inputs):
    values = {variable: held(inputs[name], variable) for name, variable in function.inputs.items()}
    for op in function.operations:
        if op.op_type == "const":
            results = op.outputs[0].val
        elif op.op_type.startswith("constexpr"):
            results = op.materialized_val_inference()
        else:
            results = OPERATIONS[op.op_type](**{key: values[x] for key, x in op.inputs.items()})
        results = results if len(op.outputs) > 1 else [results]
        values |= {x: held(result, x) for x, result in zip(op.outputs, results, strict=True)}
    return {variable.name: values[variable].numpy() for variable in function.outputs}


def agrees_and_fails(predicted, mlmodel, input_key_values, expected_outputs, atol, rtol, **_):
    """Whether the prediction is the exact result, and that is not what the case expects."""
    function = mlmodel._mil_program.functions["main"]
    computed = [op for op in function.operations if not op.op_type.startswith("const")]
    if any(op.op_type not in OPERATIONS for op in computed):
        return False
    exact = run(function, input_key_values)
    # A float32 sum may fall on the other side of a tie between two halves.
    rounds = any(op.outputs[0].dtype == types.fp16 for op in computed)
    step = np.finfo(np.float16).eps if rounds else 0
    agrees = all(np.allclose(predicted[name], exact[name], rtol + step, atol) for name in exact)
    passes = all(np.allclose(exact[name], expected_outputs[name], rtol, atol) for name in exact)
    return agrees and not passes
