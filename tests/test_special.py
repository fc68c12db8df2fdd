"""`lf.special` has SciPy's values, and derivatives that agree with them."""

import numpy as np
import pytest
import scipy.special
from accuracy import special_values

import lazyframe as lf

pytestmark = pytest.mark.filterwarnings("ignore::RuntimeWarning")
each_mode = pytest.mark.parametrize("compiled", [False, True], ids=["plain", "compiled"])

UNARY = [
    "digamma", "entr", "erf", "erfc", "erfinv", "expit", "gammaln", "log_ndtr", "logit", "ndtr",
    "ndtri",
]  # fmt: skip
ARITIES = dict.fromkeys(UNARY, 1)
ARITIES |= {"betaln": 2, "gammainc": 2, "gammaincc": 2, "xlogy": 2, "betainc": 3}
REDUCING = ["log_softmax", "logsumexp", "softmax"]


def check(name, compiled, *arrays, rtol=1e-13, atol=0, **options):
    def function(*tensors):
        return getattr(lf.special, name)(*tensors, **options)

    got = (lf.compile(function) if compiled else function)(*map(lf.asarray, arrays))
    want = getattr(scipy.special, name)(*arrays, **options)
    np.testing.assert_allclose(np.asarray(got), want, rtol, atol, strict=True)


def test_every_function_is_covered():
    assert sorted([*ARITIES, *REDUCING]) == sorted(lf.special.__all__)


@each_mode
@pytest.mark.parametrize("name", UNARY)
@pytest.mark.parametrize("dtype", ["float32", "float64", "int64"])
def test_functions_of_one_number(name, dtype, compiled):
    rng = np.random.default_rng(0)
    x = np.concatenate([rng.uniform(-end, end, 200) for end in (1e-8, 1, 12, 300)]).astype(dtype)
    if dtype != "int64":
        x = np.append(x, special_values(dtype)[special_values(dtype) != np.finfo(dtype).max])
        x = x[(abs(x) >= np.finfo(dtype).tiny) | (x == 0) | np.isnan(x)]
    precision = 3e-5 if dtype == "float32" else 1e-12
    check(name, compiled, x, rtol=precision, atol=1e-37 if dtype == "float32" else 1e-300)


def parameters(seed, count=3000):
    return 10 ** np.random.default_rng(seed).uniform(-3, 5, count)


@each_mode
@pytest.mark.parametrize("name", ["gammainc", "gammaincc"])
def test_incomplete_gamma_in_the_bulk_and_in_the_tails(name, compiled):
    a = parameters(0)
    near = abs(a + 3 * np.sqrt(a) * np.random.default_rng(1).standard_normal(len(a)))
    check(name, compiled, a, np.stack([near, parameters(2)]), rtol=2e-11, atol=1e-290)


@each_mode
def test_beta_functions_in_the_bulk_and_in_the_tails(compiled):
    a, b, rng = parameters(0), parameters(1), np.random.default_rng(2)
    x = np.stack([rng.beta(a, b), rng.random(len(a))])
    x = np.maximum(x, 1e-300)  # SciPy loses digits at subnormals
    check("betainc", compiled, a, b, x, rtol=1e-10, atol=1e-250)
    check("betaln", compiled, a, b, rtol=1e-9, atol=1e-9)


@each_mode
@pytest.mark.parametrize("name", ["gammainc", "gammaincc", "betainc", "xlogy"])
def test_the_edges_of_the_domain(name, compiled):
    edges = np.array([-1, 0, 0.5, 1, 3, np.inf, np.nan])
    check(name, compiled, *np.meshgrid(*[edges] * ARITIES[name]))


def test_betaln_of_very_unequal_numbers_keeps_its_digits():
    b = 10.0 ** np.arange(1, 200, 9)
    np.testing.assert_allclose(lf.special.betaln(1, b), -np.log(b), rtol=1e-14)


@each_mode
@pytest.mark.parametrize("name", REDUCING)
@pytest.mark.parametrize("axis", [None, 0, -1, (0, 1)], ids=str)
def test_normalising_never_overflows(name, axis, compiled):
    x = np.array([[1000, 999, 0], [-1000, -np.inf, -1001], [0.5, 0.5, -2], [-np.inf] * 3])
    check(name, compiled, x, axis=axis)


@each_mode
def test_logsumexp_with_weights_and_signs(compiled):
    x, b = np.array([[1000, 999, 2000], [0.5, -3, np.inf]]), np.array([1, -4.0, 0])
    check("logsumexp", compiled, x, axis=1, b=b, return_sign=True)
    check("logsumexp", compiled, x, axis=0, keepdims=True)
    check("logsumexp", compiled, np.zeros((2, 0)), axis=1)


@each_mode
@pytest.mark.parametrize("name", [*ARITIES, *REDUCING])
def test_two_derivatives_match_differences(name, compiled):
    rng = np.random.default_rng(0)
    x = rng.uniform(0.1, 0.9, (ARITIES.get(name, 1), 30))
    x[:-1] *= 20
    if name not in ("erfinv", "ndtri", "logit", "betainc"):
        x[-1] *= 15
    if name in ("digamma", "gammaln", "erf", "erfc", "ndtr", "log_ndtr", "expit"):
        x[0, :10] = -rng.uniform(0.2, 0.8, 10) - np.arange(10)
    direction, weights = rng.uniform(-1, 1, x.shape), rng.uniform(1, 2, 30)

    def value(x):
        return lf.sum(getattr(lf.special, name)(*(x[n] for n in range(len(x)))) * weights)

    def slope(x):
        return lf.sum(lf.grad(value)(x) * direction)

    for function in (value, slope):
        gradient = lf.compile(lf.grad(function)) if compiled else lf.grad(function)
        ahead, behind = (float(function(lf.asarray(x + h * direction))) for h in (1e-6, -1e-6))
        got = np.sum(np.asarray(gradient(lf.asarray(x))) * direction)
        assert got == pytest.approx((ahead - behind) / 2e-6, rel=1e-6, abs=1e-6)


def test_gradients_are_finite_far_out():
    x = lf.asarray([-1e4, -40, 0, 40, 1e4])
    for function in (lf.special.expit, lf.special.log_ndtr, lf.special.erf):
        assert lf.all(lf.isfinite(lf.grad(lambda x, f=function: lf.sum(f(x)))(x)))
