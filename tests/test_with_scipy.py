"""SciPy's solvers take compiled functions and their derivatives as they are."""

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy import integrate, optimize, special, stats

import lazyframe as lf


def residuals(x):
    return lf.stack([3 * (x[1] - x[0] ** 2), 1 - x[0]])


def loss(x):
    return lf.sum(residuals(x) ** 2)


@pytest.mark.parametrize("method", ["BFGS", "L-BFGS-B", "SLSQP", "TNC", "Newton-CG", "trust-exact"])
def test_minimize(method):
    second = {"hess": lf.compile(lf.hessian(loss))} if method[0] in "Nt" else {}
    both = lf.compile(lf.value_and_grad(loss))
    found = optimize.minimize(both, np.zeros(2), jac=True, method=method, tol=1e-10, **second)
    assert_allclose(found.x, 1, atol=1e-4)


@pytest.mark.parametrize("method", ["trf", "dogbox", "lm"])
def test_least_squares(method):
    fn, slopes = lf.compile(residuals), lf.compile(lf.jacobian(residuals))
    assert_allclose(optimize.least_squares(fn, [0.0, 0], slopes, method=method).x, 1, atol=1e-6)


@pytest.mark.parametrize("method", ["RK45", "Radau", "LSODA"])
def test_solve_ivp(method):
    found = integrate.solve_ivp(lf.compile(lambda t, y: -y), (0, 1), [1.0], method, rtol=1e-8)
    assert_allclose(found.y[0, -1], np.exp(-1), 1e-4)


def test_bootstrap():
    ours, theirs = (
        stats.bootstrap([np.arange(9.0)], xp.mean, n_resamples=50, rng=0) for xp in (lf, np)
    )
    assert_allclose(np.array(ours.confidence_interval), theirs.confidence_interval)


def test_an_error_shows_the_line_that_called_scipy():
    with pytest.raises(lf.TraceError, match=r"test_with_scipy.py:.*logpdf"):
        lf.grad(lambda x: stats.norm.logpdf(x))(1.0)
    with pytest.raises(lf.TraceError, match=r"Use lf\.special\.gammaln"):
        lf.grad(special.gammaln)(1.0)
