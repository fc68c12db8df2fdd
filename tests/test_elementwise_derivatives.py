"""The derivative of each elementwise function agrees with its values, and is tame at the edges."""

import numpy as np
import pytest

import lazyframe as lf

ON_COMPLEX_TOO = [
    "abs", "acos", "acosh", "asin", "asinh", "atan", "atanh", "conj", "cos", "cosh", "exp", "exp2",
    "expm1", "imag", "log", "log10", "log1p", "log2", "pow", "sign", "sin", "sinh", "sqrt", "tan",
    "tanh",
]  # fmt: skip
BINARY = [
    "atan2",
    "copysign",
    "fmod",
    "hypot",
    "logaddexp",
    "maximum",
    "minimum",
    "pow",
    "remainder",
]
CASES = [(name, True) for name in ON_COMPLEX_TOO]
CASES += [(name, False) for name in sorted({*ON_COMPLEX_TOO, *BINARY, "cbrt"} - {"imag"})]


@pytest.mark.parametrize(("name", "is_complex"), CASES)
def test_the_gradient_matches_differences(name, is_complex):
    rng = np.random.default_rng(0)
    x, direction, weights = rng.uniform(-0.9, 0.9, (3, 4, 20))
    if not is_complex and name in ("acosh", "log", "log2", "log10", "pow", "sqrt"):
        x += 2

    def value(x):
        args = [x[n] + 1j * x[n + 2] if is_complex else x[n] for n in range(1 + (name in BINARY))]
        return lf.sum(lf.real(getattr(lf, name)(*args) * (weights[0] + 1j * weights[1])))

    ahead, behind = (float(value(lf.asarray(x + h * direction))) for h in (1e-6, -1e-6))
    got = np.sum(np.asarray(lf.grad(value)(lf.asarray(x))) * direction)
    assert got == pytest.approx((ahead - behind) / 2e-6, rel=1e-6, abs=1e-8)


@pytest.mark.parametrize(
    ("function", "at", "slope"),
    [
        (lambda x: x ** lf.asarray(0.0), 0, 0),
        (lambda x: x ** lf.asarray(1.0), 0, 1),
        (lambda x: 0.0**x, 2, 0),
        (lambda x: lf.maximum(x, 1.0), 1, 0.5),
        (lambda x: lf.sqrt(lf.maximum(x, 0.0)), -1, 0),
        (lambda x: lf.hypot(x, 0.0), 0, 0),
        (lambda x: lf.logaddexp(x, -np.inf), 3, 1),
        (lambda x: lf.atan2(x, 2.0**600), 0, 2.0**-600),
    ],
)
def test_slopes_at_the_edges(function, at, slope):
    assert float(lf.grad(function)(lf.asarray(float(at)))) == slope


def test_the_slopes_of_logaddexp_add_up_to_one_at_any_size():
    a = np.array([1e20, -np.inf, np.inf, 3, -800])
    b = np.array([1e20, -np.inf, 0, 3, 0])
    slopes = lf.grad(lambda a, b: lf.logaddexp(a, b).sum(), (0, 1))(a, b)
    np.testing.assert_array_equal(slopes, [[0.5, 0.5, 1, 0.5, 0], [0.5, 0.5, 0, 0.5, 1]])
    assert lf.grad(lf.grad(lf.logaddexp))(3.0, 3.0) == 0.25


@pytest.mark.filterwarnings("ignore::RuntimeWarning")
def test_a_reduction_with_logaddexp_keeps_small_terms_and_infinities():
    inf = np.inf
    x = np.array(
        [[0, 5, -inf, inf, 0, 900], [-50, 5, -inf, 0, np.nan, 899], [-inf, 4, -inf, inf, 1, 0]]
    )
    for run in (lf.logaddexp.reduce, lf.compile(lambda x: lf.logaddexp.reduce(x))):
        np.testing.assert_allclose(run(x), np.logaddexp.reduce(x), 1e-15)
    slopes = lf.grad(lambda x: lf.logaddexp.reduce(x))(x[:, 1])
    np.testing.assert_allclose(slopes, np.exp(x[:, 1]) / np.exp(x[:, 1]).sum(), 1e-15)
