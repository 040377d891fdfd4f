"""Loops, branches and shapes that depend on data."""

import numpy as np
import pippin
import pytest
from coremltools.converters.mil import Builder as mb
from numpy.testing import assert_allclose, assert_array_equal
from programs import convert, only

X = np.float32([1, -2, 3, 0.5])


def test_a_loop_takes_as_many_turns_as_its_input_says(load_model):
    def fibonacci(x, turns):
        return mb.while_loop(
            _cond=lambda i, a, b: mb.less(x=i, y=turns),
            _body=lambda i, a, b: (mb.add(x=i, y=1), mb.identity(x=b), mb.add(x=a, y=b)),
            loop_vars=(np.int32([0]), x, mb.mul(x=x, y=2.0)),
        )[1]

    model = load_model(convert(fibonacci, x=X, turns=np.int32([0])))
    for turns in (5, 0, 80, 5, 1):
        a, b = X, 2 * X
        for _ in range(turns):
            a, b = b, a + b
        assert_allclose(only(model.predict({"x": X, "turns": np.int32([turns])})), a, rtol=1e-5)


def plus(x, y):
    return mb.add(x=x, y=y)


def test_a_long_loop_with_a_branch(load_model):
    def collatz(start):
        def turn(n, turns):
            odd = mb.cast(x=mb.mod(x=n, y=2), dtype="bool")
            tripled, halved = lambda: plus(mb.mul(x=n, y=3), 1), lambda: mb.floor_div(x=n, y=2)
            return mb.cond(pred=odd, _true_fn=tripled, _false_fn=halved), plus(turns, 1)

        def outer_turn(first, total):
            _, turns = mb.while_loop(
                _cond=lambda n, _: mb.greater(x=n, y=1), _body=turn, loop_vars=(first, 0)
            )
            return plus(first, -1), plus(total, turns)

        return mb.while_loop(
            _cond=lambda first, _: mb.greater(x=first, y=0),
            _body=outer_turn,
            loop_vars=(mb.squeeze(x=start), 0),
        )[1]

    def steps(n):
        return 0 if n == 1 else 1 + steps(3 * n + 1 if n % 2 else n // 2)

    model = load_model(convert(collatz, start=np.int32([0])))
    for start in (3, 0, 200, 1):
        expected = sum(map(steps, range(1, start + 1)))
        assert only(model.predict({"start": np.int32([start])})) == expected


def test_a_counted_loop_whose_turns_branch(load_model):
    def fold(x):
        def turn(i, y):
            large = mb.greater(x=mb.reduce_sum(x=y), y=100.0)
            halved, raised = lambda: mb.mul(x=y, y=0.5), lambda: plus(y, mb.abs(x=x))
            return plus(i, 1), mb.cond(pred=large, _true_fn=halved, _false_fn=raised)

        counted = mb.while_loop(
            _cond=lambda i, _: mb.less(x=i, y=3000), _body=turn, loop_vars=(0, mb.relu(x=x))
        )
        return counted[1]

    y = np.maximum(X, 0)
    for _ in range(3000):
        y = y / 2 if y.sum() > 100 else y + abs(X)
    assert_allclose(only(load_model(convert(fold, x=X)).predict({"x": X})), y, rtol=1e-5)


def test_a_loop_that_never_ends_is_stopped(load_model):
    def endless(x):
        return mb.while_loop(
            _cond=lambda y: mb.greater(x=y, y=0.0), _body=lambda y: mb.abs(x=y), loop_vars=(x,)
        )

    model = load_model(convert(endless, x=X[:1]), compute_units="cpu")
    with pytest.raises(pippin.InputError, match="not ended after 1000000 turns"):
        model.predict({"x": [1]})
    assert only(model.predict({"x": [-1]})) == -1


def test_a_counted_loop_too_long_to_unroll(load_model):
    def count(x):
        return mb.while_loop(
            _cond=lambda i, _: mb.less(x=i, y=150_000),
            _body=lambda i, y: (plus(i, 1), plus(y, x)),
            loop_vars=(0, mb.abs(x=x)),
        )[1]

    model = load_model(convert(count, x=X), compute_units="cpu")
    assert_array_equal(only(model.predict({"x": X})), abs(X) + 150_000 * X)


def test_branches_read_what_came_before_them(load_model):
    def branch(x):
        doubled, squared = mb.mul(x=x, y=2.0), mb.square(x=x)
        positive = mb.greater(x=mb.reduce_sum(x=x), y=0.0)
        chosen = mb.cond(
            pred=positive,
            _true_fn=lambda: mb.add(x=doubled, y=1.0),
            _false_fn=lambda: mb.sub(x=squared, y=1.0),
        )
        return mb.add(x=chosen, y=x)

    model = load_model(convert(branch, x=X))
    for x in (X, -X, 2 * X, -3 * X):
        assert_allclose(
            only(model.predict({"x": x})), (2 * x + 1 if x.sum() > 0 else x * x - 1) + x
        )


def test_the_output_has_as_many_rows_as_the_data_gives(load_model):
    def positives(x):
        return mb.gather_nd(x=mb.exp(x=x), indices=mb.non_zero(x=mb.greater(x=x, y=0.0)))

    random = np.random.default_rng(0)
    model = load_model(convert(positives, x=np.zeros((5, 7), np.float32)))
    for shift in (0, -10, 10, 1):
        x = np.float32(random.normal(shift, 1, (5, 7)))
        assert_allclose(only(model.predict({"x": x})), np.exp(x[x > 0]), rtol=1e-5)


def test_a_shape_that_does_not_fit_is_the_fault_of_the_input(load_model):
    x, shape = np.arange(6, dtype=np.float32), np.int32([3, 2])
    model = load_model(convert(lambda x, shape: mb.reshape(x=x, shape=shape), x=x, shape=shape))
    with pytest.raises(pippin.InputError, match=r"reshape.*\(6\).*\(4, 2\)"):
        model.predict({"x": x, "shape": np.int32([4, 2])})
    assert_array_equal(only(model.predict({"x": x, "shape": shape})), x.reshape(3, 2))


def test_random_numbers_repeat_only_with_a_seed(load_model):
    def draws(x):
        shape = mb.shape(x=x)
        return [
            mb.add(x=x, y=mb.random_normal(shape=shape, seed=seed), name=name)
            for name, seed in (("fresh", -1), ("other", -1), ("seeded", 7))
        ]

    x = np.zeros(20000, np.float32)
    model = load_model(convert(draws, x=x))
    first, second = model.predict({"x": x}), model.predict({"x": x})
    assert_array_equal(first["seeded"], second["seeded"])
    samples = np.stack([*first.values(), second["fresh"]])
    assert_allclose(np.cov(samples), np.eye(4), atol=0.07)
    assert_allclose(samples.mean(axis=1), 0, atol=0.05)
