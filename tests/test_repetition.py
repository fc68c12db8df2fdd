"""A call that plain code has made many times does what it did the first time."""

import warnings

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import lazyframe as lf

TURNS = 20
CALLS = [
    lambda xp, a, b: xp.mean(a, axis=0, keepdims=True),
    lambda xp, a, b: a.std(1, ddof=1),
    lambda xp, a, b: a @ b[0],
    lambda xp, a, b: xp.outer(a[:, 1], b[::-1, 0]),
    lambda xp, a, b: xp.stack([a, b, a], -1),
    lambda xp, a, b: xp.concatenate((b, a.astype("float32"))),
    lambda xp, a, b: xp.where(a > b, a, 0.5),
    lambda xp, a, b: xp.clip(a, max=b, min=-1),
    lambda xp, a, b: xp.roll(a, a.argmax() + 1),
    lambda xp, a, b: xp.diff(a, 0),
    lambda xp, a, b: a[b.argmax(1)],
    lambda xp, a, b: a.T[b.argmin(0) - 3, b.argmax(1)],
    lambda xp, a, b: a.astype(int) / 2 + (a.astype("int8") < 300),
]


@pytest.mark.parametrize("call", CALLS)
def test_each_turn_uses_its_own_operands(call):
    rng = np.random.default_rng(0)
    for turn in range(TURNS):
        a, b = rng.normal(0, 3, (2, 3, 3))
        x, y = lf.asarray(a), lf.asarray(b)
        if turn < TURNS // 2:  # what was one tensor need not stay so
            b, y = a, x
        assert_allclose(call(lf, x, y), call(np, a, b), 1e-6, strict=True)


def test_settings_that_are_equal_but_not_the_same_are_told_apart():
    mask = np.array([True, False])
    for value in [0.0, -0.0, 0, False, 1, 1.0, True] * TURNS:
        found, wanted = lf.where(lf.asarray(mask), value, False), np.where(mask, value, False)
        assert (found.dtype, found.tobytes()) == (wanted.dtype, wanted.tobytes())


def test_each_turn_writes_its_out_and_makes_its_checks():
    x, out = lf.ones((2, 3)), lf.zeros((TURNS, 3))
    for turn in range(TURNS):
        lf.sum(x * turn, 0, out=out[turn])
        with pytest.raises(lf.ShapeError):
            x @ x
        with pytest.raises(IndexError):
            x[lf.asarray([turn + 2])]
    assert_array_equal(out[:, 0], 2 * np.arange(TURNS))


def test_results_share_no_memory_and_keep_their_gradients():
    x = lf.asarray([1.0, 2.0])
    results = [lf.stack([x]) for _ in range(TURNS)]
    for turn, result in enumerate(results):
        result += turn
    assert [float(result[0, 0]) for result in results] == list(range(1, TURNS + 1))
    assert lf.grad(lambda x: lf.stack([x]).sum())(x).tolist() == [1, 1]


def test_arithmetic_on_elements_never_warns():
    x = lf.asarray([0.0, 1e308])
    with warnings.catch_warnings(action="error"), np.errstate(all="raise"):
        assert [float(x[1] / x[0]), float(x[1] * x[1])] == [np.inf, np.inf]
