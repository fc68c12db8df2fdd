"""Gradients through views whose elements overlap, which are sums over windows again."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import lazyframe as lf
from lazyframe.lib.stride_tricks import as_strided, sliding_window_view

AXES = st.lists(st.tuples(st.integers(1, 5), st.integers(-7, 7)), min_size=1, max_size=4)
USES = {
    "alone": lambda windows, w: windows,
    "summed": lambda windows, w: windows.sum(-1),
    "weighted": lambda windows, w: (windows * w[:, 0]).sum(-1),
    "product": lambda windows, w: windows @ w,
    "einsum": lambda windows, w: lf.einsum("...k,kc->c...", windows, w),
}


@pytest.mark.parametrize("use", USES.values(), ids=USES)
@given(AXES, st.booleans(), st.integers(0, 99))
def test_the_gradient_through_any_strides_is_the_adjoint(use, axes, is_compiled, seed):
    shape, strides = zip(*axes, strict=True)
    start = sum((1 - size) * stride for size, stride in axes if stride < 0)
    size = sum((n - 1) * abs(stride) for n, stride in axes) + 2
    rng = np.random.default_rng(seed)
    w = rng.integers(-4, 5, (shape[-1], 3)).astype(float)

    def linear(x):
        return use(as_strided(x[start:], shape, [8 * stride for stride in strides]), w)

    columns = np.array([linear(lf.asarray(unit)) for unit in np.eye(size)])
    weights = rng.integers(-4, 5, columns.shape[1:]).astype(float)
    slope = lf.grad(lambda x: lf.sum(linear(x) * weights))
    found = (lf.compile(slope) if is_compiled else slope)(lf.zeros(size))
    np.testing.assert_array_equal(found, (columns * weights).reshape(size, -1).sum(1))


@pytest.mark.parametrize("stride", [1, 2])
def test_a_convolution_s_gradient_holds_no_array_of_patches(stride):
    def loss(x, w):
        patches = sliding_window_view(x, (5, 5), (2, 3))[:, :, ::stride, ::stride]
        return lf.sum(lf.einsum("nchwij,ocij->nohw", patches, w) ** 2)

    x, w = lf.ones((2, 8, 60, 60)), lf.ones((8, 8, 5, 5))
    nodes = lf.capture(lf.grad(loss, (0, 1)), x, w).nodes
    assert max(node.size for node in nodes if node.op.name != "view") < 2 * x.size


@pytest.mark.parametrize(
    "images, channels, filters, side, stride",
    [(3, 8, 70, 32, 1), (1, 130, 200, 7, 1), (40, 5, 33, 15, 2), (6, 130, 140, 16, 1)],
)
def test_convolutions_of_sizes_that_have_tiles(images, channels, filters, side, stride):
    def loss(x, w, skip):
        padded = lf.pad(x, [(0, 0), (0, 0), (1, 1), (1, 1)])
        patches = sliding_window_view(padded, (3, 3), (2, 3))[:, :, ::stride, ::stride]
        y = lf.maximum(lf.einsum("nchwij,ocij->nohw", patches, w) + skip, 0)
        return lf.sum(y * skip), y

    rng, out = np.random.default_rng(0), -(-side // stride)
    shapes = (images, channels, side, side), (filters, channels, 3, 3), (images, filters, out, out)
    x, w, skip = (rng.integers(-2, 3, shape).astype(np.float32) for shape in shapes)
    slopes = lf.grad(loss, (0, 1), has_aux=True)
    found, expected = (lf.compile(slopes, backend=b)(x, w, skip) for b in ("cpu", "interpreter"))
    lf.tree.map(np.testing.assert_array_equal, found, expected)


@pytest.mark.parametrize("mode", ["full", "same", "valid"])
@pytest.mark.parametrize("run", [lambda f: f, lf.compile])
def test_taps_that_are_not_finite_do_not_reach_past_the_ends(run, mode):
    x, taps = np.arange(1.0, 41), np.array([np.inf, 2, 1, 3, np.nan, 1])
    for short in (taps, taps[:4], taps[::-1].copy()):
        slide = run(lambda x, short: lf.convolve(x, short, mode))
        np.testing.assert_array_equal(slide(lf.asarray(x), short), np.convolve(x, short, mode))
        both = run(lf.vmap(lambda x, short: lf.correlate(x, short, mode), (0, None)))
        expected = np.correlate(x, short, mode)
        np.testing.assert_array_equal(both(np.stack([x, -x]), short), [expected, -expected])
    slope = run(lf.grad(lambda x: lf.convolve(x, taps[:4], "valid").sum()))(x)
    np.testing.assert_array_equal(slope, np.correlate(np.ones(37), taps[:4], "full"))
