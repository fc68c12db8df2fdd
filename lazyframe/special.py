"""Special functions with SciPy's meanings. All of them compile and differentiate."""

import functools
import math
from collections.abc import Callable
from typing import Any

import numpy as np

from lazyframe import functions as f
from lazyframe.dtypes import FLOAT64, FLOATING, DType
from lazyframe.errors import DTypeError
from lazyframe.functions.choosing import where
from lazyframe.functions.folding import inexact
from lazyframe.kernel.math.gamma import STIRLING
from lazyframe.primitives import special
from lazyframe.primitives.base import Primitive
from lazyframe.primitives.sources import StopGradient
from lazyframe.tensor.operands import ArrayLike, as_node
from lazyframe.tensor.recipes import memoised
from lazyframe.tensor.storage import wrap
from lazyframe.tensor.tensor import Tensor

__all__ = [
    "betainc", "betaln", "digamma", "entr", "erf", "erfc", "erfinv", "expit", "gammainc",
    "gammaincc", "gammaln", "log_ndtr", "log_softmax", "logit", "logsumexp", "ndtr", "ndtri",
    "softmax", "xlogy",
]  # fmt: skip


def _in_float64(*arrays: ArrayLike) -> tuple[list[Tensor], DType]:
    """Return real tensors in float64, and the dtype that they promote to."""
    tensors = inexact(*arrays)
    if tensors[0].dtype not in FLOATING:
        raise DTypeError("this special function takes real numbers only")
    return [x.astype(FLOAT64) for x in tensors], tensors[0].dtype


def _apply(primitive: Primitive, x: ArrayLike) -> Tensor:
    return wrap(primitive(as_node(inexact(x)[0])))


def erf(x: ArrayLike, /) -> Tensor:
    """Return the error function."""
    return _apply(special.erf, x)


def erfc(x: ArrayLike, /) -> Tensor:
    """Return `1 - erf(x)`, accurately for large `x`."""
    return _apply(special.erfc, x)


def erfinv(y: ArrayLike, /) -> Tensor:
    """Return the inverse of the error function."""
    return _apply(special.erfinv, y)


def ndtr(x: ArrayLike, /) -> Tensor:
    """Return the standard normal distribution function."""
    return _apply(special.ndtr, x)


def ndtri(p: ArrayLike, /) -> Tensor:
    """Return the quantile of the standard normal distribution."""
    return _apply(special.ndtri, p)


def log_ndtr(x: ArrayLike, /) -> Tensor:
    """Return `log(ndtr(x))`, accurately in both tails."""
    (x,) = inexact(x)
    left = f.log(_apply(special.erfcx, x * -math.sqrt(0.5)) * 0.5) - x * 0.5 * x
    return where(x < 0, left, f.log1p(-ndtr(-x)))


@memoised
def expit(x: ArrayLike, /) -> Tensor:
    """Return the logistic function, `1 / (1 + exp(-x))`."""
    return _apply(special.expit, x)


def logit(p: ArrayLike, /) -> Tensor:
    """Return `log(p / (1 - p))`, the inverse of `expit`."""
    (p,) = inexact(p)
    return where(p < 0.25, f.log(p / (1 - p)), f.atanh(2 * p - 1) * 2)


def xlogy(x: ArrayLike, y: ArrayLike, /) -> Tensor:
    """Return `x * log(y)`, which is 0 where `x` is 0 and `y` is a number."""
    x, y = inexact(x, y)
    logarithm = f.log(y)
    return where((x == 0) & ~f.isfinite(logarithm) & ~f.isnan(y), 0, x * logarithm)


def entr(x: ArrayLike, /) -> Tensor:
    """Return `-x * log(x)`, which is 0 at 0 and minus infinity below."""
    (x,) = inexact(x)
    return where(x < 0, -math.inf, 0 - xlogy(x, x))


def gammaln(x: ArrayLike, /) -> Tensor:
    """Return the logarithm of the gamma function's absolute value."""
    return _apply(special.gammaln, x)


def digamma(x: ArrayLike, /) -> Tensor:
    """Return the derivative of `gammaln`."""
    return _apply(special.polygamma(0), x)


def stirling_error(x: Tensor) -> Tensor:
    """Return what Stirling's formula lacks of `gammaln(x)`."""
    direct = gammaln(x) - (x - 0.5) * f.log(x) + x - math.log(math.tau) / 2
    small = 1 / (x * x)
    series = functools.reduce(lambda total, c: total * small + c, STIRLING[::-1], 0 * small)
    return where(x < 10, direct, series / x)


def betaln(a: ArrayLike, b: ArrayLike, /) -> Tensor:
    """Return the logarithm of the beta function's absolute value."""
    (a, b), dtype = _in_float64(a, b)
    less, more, total = where(a < b, a, b), where(a < b, b, a), a + b
    # Two large logarithms would cancel, so Stirling's formula gives their difference.
    change = less * (1 - f.log(total)) - (more - 0.5) * f.log1p(less / more)
    change = change + stirling_error(more) - stirling_error(total)
    change = where((more > 10) & (total > 10), change, gammaln(more) - gammaln(total))
    return (gammaln(less) + where(more == math.inf, -less * math.inf, change)).astype(dtype)


def _deviance(a: Tensor, x: Tensor, count: ArrayLike = 1) -> Tensor:
    """Return `a * log(a / mean) + mean - a` for the mean `count * x`, without cancelling."""
    excess = count * x - a
    ratio = where(abs(excess) < a / 2, f.log1p(excess / a), f.log(x) - f.log(a / count))
    return f.subtract(excess, a * ratio)


def _integral(decay: Callable[[Tensor], Tensor], slope: Tensor, curvature: Tensor) -> Tensor:
    """Integrate `exp(-decay(u))` over `u > 0`, given two derivatives of the convex `decay` at 0.

    The rule is the trapezoidal one after a substitution that makes both ends vanish fast. Its
    cost is the same for all parameters, so it needs no loop that depends on them.
    """
    step, width = 0.1, _apply(StopGradient(), 1 / (slope + f.sqrt(curvature)))
    t = np.arange(-36, 46).reshape(-1, *[1] * width.ndim) * step
    nodes = np.exp(t - np.exp(-t))
    weights = nodes * (1 + np.exp(-t)) * step
    return f.sum(f.exp(-decay(width * nodes)) * weights, axis=0) * width


def _incomplete_gamma(a: ArrayLike, x: ArrayLike, *, upper: bool) -> Tensor:
    (a, x), dtype = _in_float64(a, x)
    is_inside = (a > 0) & (x > 0) & (a < math.inf) & (x < math.inf)
    edge = where((a < 0) | (x < 0) | ~((a < x) | (a > x)), math.nan, ((a < x) ^ upper) * 1.0)
    a, x = where(is_inside, a, 1), where(is_inside, x, 1)
    # The tail away from the peak is integrated over log(t / x). A step of the recurrence in `a`
    # makes the lower one decay fast enough.
    is_lower = x < a + 1
    side, shape = where(is_lower, -1.0, 1.0), where(is_lower, a + 1, a)
    area = _integral(lambda u: x * f.expm1(side * u) - shape * side * u, abs(shape - x), x)
    density = f.exp(-_deviance(a, x) - stirling_error(a)) * f.sqrt(a / math.tau)
    tail = f.minimum(density * where(is_lower, (1 + x * area) / a, area), 1)
    return where(is_inside, where(is_lower ^ upper, tail, 1 - tail), edge).astype(dtype)


def gammainc(a: ArrayLike, x: ArrayLike, /) -> Tensor:
    """Return the regularised lower incomplete gamma function."""
    return _incomplete_gamma(a, x, upper=False)


def gammaincc(a: ArrayLike, x: ArrayLike, /) -> Tensor:
    """Return `1 - gammainc(a, x)`, accurately for large `x`."""
    return _incomplete_gamma(a, x, upper=True)


def betainc(a: ArrayLike, b: ArrayLike, x: ArrayLike, /) -> Tensor:
    """Return the regularised incomplete beta function."""
    (a, b, x), dtype = _in_float64(a, b, x)
    is_proper = (a > 0) & (b > 0) & (a + b < math.inf)
    is_inside = is_proper & (x > 0) & (x < 1)
    is_valid = (a >= 0) & (b >= 0) & (x >= 0) & (x <= 1) & (is_proper | (a != b))
    edge = where(is_valid, ((x == 1) | ((x > 0) & (a < b))) * 1.0, math.nan)
    a, b, x = (where(is_inside, value, 0.5) for value in (a, b, x))
    # By symmetry the lower tail is enough. It is integrated over the logit, as the gamma's is.
    is_lower = x * (a + b + 2) < a + 1
    a, b = where(is_lower, a, b), where(is_lower, b, a)
    x, y, total = where(is_lower, x, 1 - x), where(is_lower, 1 - x, x), a + b
    side, share = where(x < y, -1.0, 1.0), where(x < y, x, y)
    shape = where(x < y, a + 1, b)
    area = _integral(
        lambda u: (total + 1) * f.log1p(share * f.expm1(side * u)) - shape * side * u,
        (a + 1) * y - b * x,
        (total + 1) * x * y,
    )
    errors = stirling_error(total) - stirling_error(a) - stirling_error(b)
    density = f.exp(errors - _deviance(a, x, total) - _deviance(b, y, total))
    tail = f.minimum(density * f.sqrt(b / total / a / math.tau) * (1 + total * x * area), 1)
    return where(is_inside, where(is_lower, tail, 1 - tail), edge).astype(dtype)


def _peak(x: Tensor, axis: Any) -> Tensor:
    """Return the largest along axes, to subtract. No result depends on it, so it is a constant."""
    initial = None if x.size else -math.inf
    return _apply(StopGradient(), f.max(f.real(x), axis, keepdims=True, initial=initial))


@memoised
def softmax(x: ArrayLike, axis: Any = None) -> Tensor:
    """Return `exp(x)`, normalised to sum to 1 along axes."""
    (x,) = inexact(x)
    weights = f.exp(x - _peak(x, axis))
    return weights / f.sum(weights, axis, keepdims=True)


def _finite_peak(x: Tensor, axis: Any) -> Tensor:
    peak = _peak(x, axis)
    return where(f.isfinite(peak), peak, 0)


@memoised
def log_softmax(x: ArrayLike, axis: Any = None) -> Tensor:
    """Return the logarithm of `softmax`, without its underflow."""
    (x,) = inexact(x)
    shifted = x - _finite_peak(x, axis)
    return f.subtract(shifted, f.log(f.sum(f.exp(shifted), axis, keepdims=True)))


@memoised
def logsumexp(
    a: ArrayLike,
    axis: Any = None,
    b: ArrayLike = None,
    keepdims: bool = False,
    return_sign: bool = False,
) -> Any:
    """Return `log(sum(b * exp(a)))` without overflow, or that of its size along with its sign."""
    if b is None:
        (a,) = inexact(a)
        peak = _finite_peak(a, axis)
        terms = f.exp(a - peak)
    else:
        a, b = inexact(a, b)
        peak = _finite_peak(where(b == 0, -math.inf, a), axis)
        terms = f.exp(a - peak)
        terms = where((b == 0) & ~f.isfinite(terms), 0, b * terms)
    total = f.sum(terms, axis, keepdims=keepdims)
    result = f.log(abs(total) if return_sign else total) + f.reshape(peak, total.shape)
    return (result, f.sign(total)) if return_sign else result
