"""Random numbers have the right distributions, and the same stream in and out of `compile`."""

import numpy as np
import pytest
from numpy.testing import assert_array_equal
from scipy import stats

import lazyframe as lf


@pytest.mark.parametrize("wrap", [lambda fn: fn, lf.compile], ids=["plain", "compiled"])
@pytest.mark.parametrize(
    ("word", "want"), [(0, 0x99BA4EFE6B200159), (2**64 - 1, 0xBB002BE71CB996FC)]
)
def test_the_bits_are_threefrys(wrap, word, want):
    rng = lf.random.default_rng()
    rng.state[...] = word
    assert wrap(rng.bits)(40).tolist()[0] == want


def test_compiled_calls_go_on_with_the_plain_stream():
    want = np.asarray(lf.random.default_rng(5).random(111))
    draw = lf.compile(lambda: lf.random.rand(37))
    for _ in range(2):
        lf.random.seed(5)
        assert_array_equal(np.concatenate([draw(), lf.random.rand(37), draw()]), want)
    assert draw.cache_info().misses == 1 and len(set(want)) == 111


def test_state_can_be_saved():
    state = lf.random.get_state()
    first = lf.random.randn(3)
    lf.random.set_state(state)
    assert_array_equal(lf.random.randn(3), first)


def test_near_seeds_give_unrelated_streams():
    a, b = (np.asarray(lf.random.default_rng(seed).random(10_000)) for seed in (0, 1))
    assert abs(np.corrcoef(a, b)[0, 1]) < 0.04


@pytest.mark.parametrize(
    ("draw", "law"),
    [
        (lambda rng, n: rng.random(n, lf.float32), stats.uniform()),
        (lambda rng, n: rng.uniform(-2, 3, n), stats.uniform(-2, 5)),
        (lambda rng, n: rng.standard_normal(n, lf.float32), stats.norm()),
        (lambda rng, n: rng.normal(lf.full(n, 4.0), 2), stats.norm(4, 2)),
    ],
)
def test_distributions(draw, law):
    assert stats.kstest(np.asarray(draw(lf.random.default_rng(0), 50_000)), law.cdf).pvalue > 0.01


@pytest.mark.parametrize("dtype", [lf.float16, lf.bfloat16])
def test_half_precision_never_rounds_up_to_one(dtype):
    assert 0.99 < float(lf.random.default_rng(0).random(50_000, dtype).max()) < 1


def test_bad_parameters_are_refused():
    with pytest.raises(ValueError, match="scale"):
        lf.random.normal(0, -1)
    with pytest.raises(ValueError, match="broadcast"):
        lf.random.uniform(np.zeros((2, 3)), 1, 3)
