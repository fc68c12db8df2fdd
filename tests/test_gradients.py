"""Gradients equal finite differences, and are never dropped in silence."""

import dataclasses

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal

import lazyframe as lf


def write_slice(xp, a, b):
    c = a * 1
    c[1:, ::-1] *= b[:-1]
    return c


def write_rows(xp, a, b):
    c = a * 1
    c[np.array([2, 0, 2])] = xp.sin(b)
    return c


def write_masked(xp, a, b):
    c = a * b
    c[np.eye(3, dtype=bool)] = 0.5
    return c


# Each takes two 3 by 3 arrays and gives one, is smooth, and keeps values near 1.
STEPS = [
    lambda xp, a, b: a * b,
    lambda xp, a, b: a / (2 + xp.cos(b)),
    lambda xp, a, b: xp.tanh(a) - b.T,
    lambda xp, a, b: xp.log1p(a * a) + xp.exp(-b * b),
    lambda xp, a, b: xp.sqrt(1 + a * a) ** xp.sin(b),
    lambda xp, a, b: a @ b / 3,
    lambda xp, a, b: a[::-1] * xp.mean(b, axis=0),
    lambda xp, a, b: a - xp.sum(b[:0]) + xp.prod(xp.sin(b), axis=1, keepdims=True),
    lambda xp, a, b: xp.cumsum(a, axis=1) / 3 + xp.cumprod(xp.cos(b), axis=0),
    lambda xp, a, b: a * xp.var(b) + xp.max(xp.sin(b) + 3 * np.arange(3), axis=1) - 6,
    lambda xp, a, b: xp.where(np.tri(3) > 0, a, b * b),
    lambda xp, a, b: a[np.array([1, 1, 0])] * b[:, np.array([2, 0, 2])],
    lambda xp, a, b: xp.concatenate([a[:1], b.T.reshape(9)[2:8].reshape(2, 3)]),
    lambda xp, a, b: xp.stack([a[0], b[:, 1], xp.broadcast_to(a[1, 2], (3,))], axis=1),
    write_slice,
    write_rows,
    write_masked,
]
programs = st.lists(
    st.tuples(st.sampled_from(STEPS), st.integers(0, 9), st.integers(0, 9)), min_size=1, max_size=5
)


def run(xp, program, x):
    values = [x, xp.cos(x)]
    for step, i, j in program:
        values.append(step(xp, values[-1 - i % len(values)], values[j % len(values)]))
    return xp.sum(xp.sin(values[-1]) * np.arange(9.0).reshape(3, 3))


def differences(fn, x, h=1e-5):
    steps = h * np.eye(x.size).reshape(-1, *x.shape)
    return np.reshape([(fn(x + e) - fn(x - e)) / (2 * h) for e in steps], x.shape)


@given(programs, st.integers(0, 99), st.booleans())
def test_gradients_of_random_programs_to_second_order(program, seed, is_compiled):
    x, v = np.random.default_rng(seed).uniform(-1, 1, (2, 3, 3))
    first = lf.grad(lambda x: run(lf, program, x))

    def both(x):
        return first(x), lf.grad(lambda x: lf.sum(first(x) * v))(x)

    gradient, curvature = (lf.compile(both) if is_compiled else both)(x)
    assert_allclose(gradient, differences(lambda x: run(np, program, x), x), rtol=1e-5, atol=1e-6)
    want = (np.asarray(first(x + 1e-5 * v)) - np.asarray(first(x - 1e-5 * v))) / 2e-5
    assert_allclose(curvature, want, rtol=1e-4, atol=1e-5)


@pytest.fixture(params=[lambda fn: fn, lf.compile], ids=["plain", "compiled"])
def wrap(request):
    return request.param


def test_the_fourth_derivative(wrap):
    fourth = lf.grad(lf.grad(lf.grad(lf.grad(lambda x: x**5))))
    assert float(wrap(fourth)(2.0)) == 240


def test_a_zero_cotangent_keeps_its_second_derivative(wrap):
    assert float(wrap(lf.grad(lf.grad(lambda x: (lf.exp(x) - 1) ** 2)))(0.0)) == 2


def test_trees_argnums_and_aux(wrap):
    @dataclasses.dataclass
    class Line:
        slope: lf.Tensor
        unused: lf.Tensor

    def fn(count, line, points, *, power):
        value = count * lf.sum((line.slope * points["x"]) ** power)
        return value, {"half": value / 2, "name": "aux"}

    line = Line(lf.asarray(3.0), lf.ones(2, lf.float32))
    both = wrap(lf.value_and_grad(fn, argnums=(-1, 1), has_aux=True))
    (value, aux), (of_points, of_line) = both(2, line, {"x": np.ones(2)}, power=2)
    assert (float(value), float(aux["half"]), aux["name"]) == (36, 18, "aux")
    assert (of_points["x"].tolist(), float(of_line.slope)) == ([36, 36], 24)
    assert_array_equal(np.asarray(of_line.unused), np.zeros(2, np.float32), strict=True)


def test_stop_gradient_holds_at_every_order(wrap):
    def fn(x):
        return x**2 * lf.stop_gradient({"x": x})["x"]

    assert float(wrap(lf.grad(lf.grad(fn)))(lf.asarray(3.0))) == 6


def test_a_write_to_an_outer_tensor_happens_once_and_is_detached(wrap):
    seen, x = lf.zeros(2), lf.full(2, 3.0)

    def fn(x):
        seen[...] += x
        x *= 2
        return lf.sum(seen * x)

    assert wrap(lf.grad(fn))(x).tolist() == [6, 6]
    assert (seen.tolist(), x.tolist()) == ([3, 3], [3, 3])


@pytest.mark.parametrize("leave", [float, np.asarray, lf.Tensor.item, lf.Tensor.tolist])
def test_a_value_cannot_leave_without_stop_gradient(leave):
    with pytest.raises(lf.TraceError, match="stop_gradient"):
        lf.grad(lambda x: x * leave(x))(2.0)
    assert float(lf.grad(lambda x: x * leave(lf.stop_gradient(x)))(2.0)) == 2


def test_python_may_look_at_values():
    def fn(x):
        assert f"{x:.1f}" == "2.5" and int(x) == 2
        return x**2 if x > 0 else -x

    assert float(lf.grad(fn)(2.5)) == 5


@pytest.mark.parametrize(
    ("fn", "x", "words"),
    [
        (lambda x: x * 1.0, 2, "int64"),
        (lambda x: x, np.ones(2), "scalar"),
        (lambda x: (x, x), 1.0, "has_aux"),
        (lambda x: x > 0, 1.0, "bool"),
    ],
)
def test_what_has_no_gradient_is_refused(fn, x, words):
    with pytest.raises(lf.TraceError, match=words):
        lf.grad(fn)(x)


def test_a_long_descent_keeps_no_history():
    x, slope = lf.ones(2), lf.grad(lambda x: lf.sum(x * x))
    for _ in range(1000):
        x = x - 0.001 * slope(x)
    assert len(lf.graph.topological([x._node])) < 3000
    assert_allclose(x, 0.998**1000)


@given(st.lists(st.tuples(st.integers(0, 5), st.integers(1, 3)), min_size=1), st.integers(0, 2))
def test_the_gradients_of_slices_add_up_whether_or_not_they_tile_the_array(cuts, axis):
    keys = [(slice(None),) * axis + (slice(2 * (at % 3), 2 * (at % 3) + n),) for at, n in cuts]
    keys += [(slice(None),) * axis + (slice(at, at + 2),) for at in range(0, 6, 2) if len(cuts) % 2]
    if len(cuts) == 2:
        keys = [np.s_[::step, ::step, i] for step in (1, -1) for i in range(6)]
    x, expected = np.arange(216.0).reshape(6, 6, 6), np.zeros((6, 6, 6))
    for number, key in enumerate(keys):
        expected[key] += 2 * number * x[key]
    slope = lf.grad(lambda x: sum(i * lf.sum(x[key] ** 2) for i, key in enumerate(keys)))
    assert_array_equal(slope(x), expected)


def test_a_rule_may_evaluate_the_cotangent_of_a_slice_that_another_node_waits_for():
    twice = lf.custom_vjp(lambda x: 2 * x)
    twice.defvjp(lambda x: (2 * x, None), lambda _, g: (2 * lf.evaluate(g),))
    assert lf.grad(lambda x: lf.sum((twice(x) + x)[1:3]))(np.ones(4)).tolist() == [0, 3, 3, 0]
