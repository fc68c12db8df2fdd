"""Functions that take another way for long rows still give NumPy's answers."""

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal

import lazyframe as lf

DTYPES = ["float64", "float32", "float16", "int64", "uint64", "int32", "uint8", "bool"]


@st.composite
def crowded(draw, shapes):
    """Draw an array with ties, near ties and the extremes of its dtype."""
    rng = np.random.default_rng(draw(st.integers(0, 999)))
    dtype, shape = np.dtype(draw(st.sampled_from(DTYPES))), draw(st.sampled_from(shapes))
    x = rng.integers(draw(st.sampled_from([0, -50])), 50, shape).astype(dtype)
    if dtype.kind == "b":
        return x
    if dtype.kind == "f":
        x = x * (1 + rng.integers(0, 4, shape) * np.finfo(dtype).eps).astype(dtype)
        rare = [np.nan, -np.nan, np.inf, -np.inf, -0.0, np.finfo(dtype).smallest_subnormal]
    else:
        rare = [np.iinfo(dtype).min, np.iinfo(dtype).max]
    count = draw(st.sampled_from([0, 1, 40]))
    x.put(rng.integers(0, x.size, count), rng.choice(np.array(rare, dtype), count))
    return x


@given(crowded([(5000,), (70, 90), (3, 2048)]), st.sampled_from([0, -1]))
def test_sorts_are_stable(x, axis):
    order = np.argsort(x, axis, stable=True)
    assert_array_equal(np.asarray(lf.argsort(x, axis)), order)
    got, want = np.asarray(lf.sort(x, axis)), np.take_along_axis(x, order, axis)
    assert_array_equal(got, want)
    assert_array_equal(np.signbit(got[want == 0]), np.signbit(want[want == 0]))


@settings(max_examples=30)
@given(crowded([(200,)]), st.sampled_from([0, 1, 2, 3, 64, 77]), st.sampled_from(["left", "right"]))
def test_a_compiled_search(x, size, side):
    ordered = np.sort(x[:size])
    got = lf.compile(lf.searchsorted)(ordered, x, side)
    assert_array_equal(np.asarray(got), np.searchsorted(ordered, x, side))


@settings(max_examples=30)
@given(crowded([(70_001,), (2, 69_632), (2, 70_000, 1)]), st.booleans(), st.data())
def test_the_first_extreme_of_a_long_row(x, keepdims, data):
    axis = min(x.ndim - 1, 1)
    late = data.draw(st.integers(1, 5000))
    np.moveaxis(x, axis, 0)[:-late] = data.draw(st.sampled_from([0, 1]))
    for name in ("argmax", "argmin"):
        got = lf.compile(getattr(lf, name))(x, axis, keepdims=keepdims)
        want = getattr(np, name)(x, axis, keepdims=keepdims)
        assert_array_equal(np.asarray(got), want, strict=True)


@pytest.mark.parametrize("kth", [0, 500, -1, [3, 700]])
def test_a_partition_and_its_gradient(kth):
    x = np.random.default_rng(0).permutation(2000).reshape(2, 1000) / 2
    for got in lf.partition(x, kth), lf.take_along_axis(x, lf.argpartition(x, kth)):
        for rank in np.ravel(kth):
            assert_array_equal(np.sort(np.asarray(got)[:, :rank]), np.sort(x)[:, :rank])
            assert_array_equal(got[:, rank], np.sort(x)[:, rank])
    assert_allclose(lf.grad(lambda x: lf.sum(lf.partition(x, kth) ** 2))(x), 2 * x)
    with pytest.raises(ValueError, match="out of bounds"):
        lf.partition(x, 1000)


@pytest.mark.parametrize("name", ["logaddexp", "fmax", "hypot"])
def test_an_associative_function_combines_a_long_row(name):
    x, ours, theirs = (
        np.random.default_rng(0).normal(size=100_003),
        *(getattr(m, name) for m in (lf, np)),
    )
    assert_allclose(ours.reduce(x), theirs.reduce(x), 1e-12)
    assert_allclose(ours.accumulate(x), theirs.accumulate(x), 1e-12)


@given(st.lists(st.integers(-2, 2), min_size=1, max_size=23))
def test_the_jacobian_of_running_products_and_extremes(values):
    x, counts = np.array(values, float), range(len(values))
    want = [[np.prod(np.delete(x[: i + 1], j)) if j <= i else 0 for j in counts] for i in counts]
    assert_array_equal(lf.jacobian(lf.cumprod)(x), want)
    x += np.arange(len(x)) / 100
    want = [np.eye(len(x))[np.argmin(x[: i + 1])] for i in counts]
    assert_array_equal(lf.jacobian(lf.minimum.accumulate)(x), want)


@settings(max_examples=30)
@given(crowded([(70_000,), (300, 300)]), st.booleans(), st.booleans())
def test_membership(x, has_extremes, is_compiled):
    members = np.concatenate([x.flat[:20], np.sort(x, None)[[0, -1] * has_extremes]])
    got = (lf.compile(lf.isin) if is_compiled else lf.isin)(x, members)
    assert_array_equal(np.asarray(got), (x[..., None] == members).any(-1))


@settings(max_examples=30)
@given(st.integers(1, 70), st.integers(1, 70), st.sampled_from(["full", "same", "valid"]))
def test_the_gradients_of_a_convolution(m, n, mode):
    rng = np.random.default_rng(0)
    a, b = (rng.integers(-9, 9, size) * 1.0 for size in (m, n))
    weights = rng.integers(-9, 9, np.convolve(a, b, mode).shape)
    got = lf.compile(lf.grad(lambda a, b: lf.sum(lf.convolve(a, b, mode) * weights), (0, 1)))(a, b)
    assert_array_equal(got[0], [np.convolve(unit, b, mode) @ weights for unit in np.eye(m)])
    assert_array_equal(got[1], [np.convolve(a, unit, mode) @ weights for unit in np.eye(n)])


@pytest.mark.parametrize("dtype", ["float64", "float32", "float16", "int8", "uint64"])
@pytest.mark.parametrize("shape", [(1,), (7,), (37, 9), (3, 7, 16), (600_001,), (5, 70_001)])
def test_short_rows_and_long_ones_are_sorted_stably(dtype, shape):
    values = [np.nan, np.inf, -np.inf, 0.0, -0.0, 1, -2] if "float" in dtype else [0, 1, 5, 127]
    x = np.random.default_rng(0).choice(values, shape).astype(dtype)
    ordered, order = lf.compile(lambda x: (lf.sort(x), lf.argsort(x)))(x)
    np.testing.assert_array_equal(order, np.argsort(x, stable=True))
    expected = np.take_along_axis(x, np.asarray(order), -1)
    np.testing.assert_array_equal(ordered, expected, strict=True)
    assert (np.signbit(ordered) == np.signbit(expected))[expected == 0].all()


@pytest.mark.parametrize("name", ["add", "maximum", "minimum"])
@pytest.mark.parametrize("dtype", ["float32", "int16"])
@pytest.mark.parametrize("count, window", [(300_007, ()), (65_536, ()), (40_009, (3, 5))])
def test_many_values_are_combined_into_few_places(name, dtype, count, window):
    def combine(xp, table, places, values):
        getattr(xp, name).at(table, places, values)

    rng = np.random.default_rng(0)
    table, places = rng.integers(-9, 9, (901, *window)).astype(dtype), rng.integers(0, 900, count)
    values = (rng.normal(size=(count, *window)) * 99).round().astype(dtype)
    found = lf.asarray(table)
    lf.compile(lambda *arrays: combine(lf, *arrays))(found, places, values)
    combine(np, table, places, values)
    np.testing.assert_array_equal(found, table, strict=True)
