"""Small factorisations run as native code, with the answers and the errors of LAPACK's."""

import numpy as np
import pytest
import scipy.linalg
from numpy.testing import assert_allclose

import lazyframe as lf
from lazyframe.compiler.partition import partition
from lazyframe.compiler.simplify import simplify
from lazyframe.linalg import LinAlgError

CASES = [
    (1, (), np.float64),
    (2, (3,), np.complex64),
    (3, (2, 9), np.float32),
    (4, (), np.float64),
    (5, (2, 3), np.complex128),
    (9, (), np.float32),
    (16, (3,), np.float64),
]


def draw(shape, dtype):
    real, imag = np.random.default_rng(shape).normal(size=(2, *shape))
    return (real + 1j * imag if np.dtype(dtype).kind == "c" else real).astype(dtype)


def is_all_native(fn, *args):
    return len(partition(simplify(lf.capture(fn, *args)))) == 1


@pytest.mark.parametrize(("size", "stack", "dtype"), CASES)
def test_they_agree_with_numpy_and_leave_no_host_step(size, stack, dtype):
    def everything(xp, a, b, positive):
        la = xp.linalg
        return la.solve(a, b), la.inv(a), la.det(a), *la.slogdet(a), la.cholesky(positive)

    a, b = draw((*stack, size, size), dtype), draw((size, 5), dtype)
    positive = a @ a.conj().mT + np.eye(size, dtype=dtype)
    positive[..., np.triu(np.ones((size, size), bool), 1)] = np.nan  # which is never read
    if size > 1:
        a[..., 0, 0] = 0
    found = lf.compile(lambda *x: everything(lf, *x))(a, b, positive)
    for x, want in zip(found, everything(np, a, b, positive), strict=True):
        tolerance = max(2 * np.finfo(dtype).eps, 1e-12) * np.abs(want).max()
        assert_allclose(np.asarray(x), want, rtol=0, atol=tolerance, strict=True)
    assert is_all_native(lambda *x: everything(lf, *x), a, b, positive)


@pytest.mark.parametrize("size", [3, 6])
def test_triangles_agree_with_scipy(size):
    def both(la, a, b):
        return la.solve_triangular(a, b, "T"), la.cho_solve((a, True), b)

    a, b = draw((size, size), float) + 3 * np.eye(size), draw((size,), float)
    assert_allclose(lf.compile(both)(lf.linalg, a, b), both(scipy.linalg, a, b), rtol=1e-12)
    assert is_all_native(lambda *x: both(lf.linalg, *x), a, b)


@pytest.mark.parametrize("size", [2, 7])
def test_failures_raise_and_singular_matrices_have_determinants(size):
    stack = draw((3, size, size), float)
    stack[1, -1] = 2 * stack[1, 0]
    with pytest.raises(LinAlgError, match="singular"):
        lf.compile(lf.linalg.inv)(stack)
    with pytest.raises(LinAlgError, match="positive definite"):
        lf.compile(lf.linalg.cholesky)(np.diag([1.0] * (size - 1) + [0.0]))
    sign, logarithm = lf.compile(lf.linalg.slogdet)(stack[1])
    assert (float(sign), float(logarithm)) == (0, -np.inf)
    slopes = lf.grad(lambda a: lf.linalg.det(a).sum())
    assert_allclose(lf.compile(slopes)(stack), slopes(lf.asarray(stack)), atol=1e-11)
    assert is_all_native(slopes, stack)


@pytest.mark.parametrize("size", [4, 8])
def test_extreme_elements(size):
    det = lf.compile(lf.linalg.det)
    assert_allclose(det(np.diag(np.repeat([1e200, 1e-200], size // 2))), 1, rtol=1e-12)
    assert det(np.diag([-np.inf] + [1] * (size - 1))) == -np.inf
    assert lf.isnan(det(np.full((size, size), np.nan)))


@pytest.mark.parametrize("size", [4, 12])
def test_the_residual_is_small_though_the_matrix_is_nearly_singular(size):
    a = scipy.linalg.hilbert(size)[::-1]
    b = a.sum(1)
    assert np.abs(a @ np.asarray(lf.compile(lf.linalg.solve)(a, b)) - b).max() < 1e-14


@pytest.mark.parametrize("size", [2, 6])
def test_a_kalman_filter_and_its_gradient_never_leave_the_executable(size):
    def step(xp, motion, carry, seen):
        mean, cov = motion @ carry[0], motion @ carry[1] @ motion.T + 0.1 * np.eye(size)
        spread, miss = cov + np.eye(size), seen - mean
        gain = xp.linalg.solve(spread, cov).T
        surprise = miss @ xp.linalg.inv(spread) @ miss + xp.linalg.slogdet(spread)[1]
        return (mean + gain @ miss, cov - gain @ cov), surprise

    def loss(motion, seen):
        return lf.scan(lambda *x: step(lf, motion, *x), start, seen)[1].sum()

    def plain(motion):
        carry, total = start, 0
        for row in seen:
            carry, surprise = step(np, motion, carry, row)
            total += surprise
        return total

    start = np.zeros(size), np.eye(size)
    motion, seen = draw((size, size), float) / size, draw((20, size), float)
    value, slopes = lf.compile(lf.value_and_grad(loss))(motion, seen)
    assert_allclose(value, plain(motion), rtol=1e-12)
    rise = (plain(motion * (1 + 1e-6)) - plain(motion * (1 - 1e-6))) / 2e-6
    assert_allclose((slopes * motion).sum(), rise, rtol=1e-6)
    assert is_all_native(lf.value_and_grad(loss), motion, seen)
