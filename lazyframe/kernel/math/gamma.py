"""The logarithm of the gamma function and its derivatives, all computed in float64."""

from __future__ import annotations

import math

from lazyframe.dtypes import FLOAT64
from lazyframe.kernel.expr import Expr, fma, routine, select
from lazyframe.kernel.math.circular import sin, tan
from lazyframe.kernel.math.coefficients import DIGAMMA, LOG_GAMMA
from lazyframe.kernel.math.formats import floor, is_inf, pieces, polynomial, rint
from lazyframe.kernel.math.logarithm import log

_DIGAMMA_ROOT = "0.46163214496836234126265954232572132846819620400644"  # less 1
# The Bernoulli numbers by their index. The series that they make are good from 10 on.
_BERNOULLI = {
    2: 1 / 6, 4: -1 / 30, 6: 1 / 42, 8: -1 / 30, 10: 5 / 66, 12: -691 / 2730, 14: 7 / 6,
    16: -3617 / 510,
}  # fmt: skip
# gammaln(x) = (x - 1/2) * log(x) - x + log(2 * pi) / 2 + p(1 / x**2) / x
STIRLING = tuple(number / (n * (n - 1)) for n, number in _BERNOULLI.items())


@routine
def gammaln(argument: Expr) -> Expr:
    """Below 10, steps of the recurrence lead to the zero at 2. Negative numbers are reflected."""
    x = argument.to(FLOAT64)
    is_reflected = x < -0.5
    size = select(is_reflected, -x, x)
    steps = rint(size)
    t = size - steps
    product = select(steps < 1, abs(t * (1 + t)), select(steps < 2, size, 1))
    for step in range(2, 10):
        product = select(steps > step, product * (t + step), product)
    logarithm = log(select(size > 10, size, product))
    small = fma(t, polynomial(t, LOG_GAMMA[FLOAT64]), select(steps < 2, -logarithm, logarithm))
    inverse = 1 / size
    series = fma(inverse, polynomial(inverse * inverse, STIRLING), (math.log(math.tau) - 1) / 2)
    direct = select(size > 10, fma(size - 0.5, logarithm - 1, series), small)
    reflected = -log(size * abs(sin(t * math.pi)) * (1 / math.pi)) - direct
    result = select(x < -(2.0**53), math.inf, select(is_reflected, reflected, direct))
    return select(is_inf(x), x, result).to(argument.dtype)


def _cotangent(x: Expr) -> Expr:
    """Return `cot(pi * x)`, which is exactly zero at the halves."""
    rest = x - rint(x)
    return select(abs(rest).eq(0.5), 0, 1 / tan(rest * math.pi))


@routine
def digamma(argument: Expr) -> Expr:
    """Below 10, steps of the recurrence lead to the zero between 1 and 2."""
    x = argument.to(FLOAT64)
    size = select(x < 0, 1 - x, x)
    t = size - floor(size)
    top, bottom = -(size < 1).to(FLOAT64), select(size < 1, size, 1)
    for step in range(1, 9):  # the sum of the reciprocals, as one fraction
        top = select(size >= step + 1, fma(top, t + step, bottom), top)
        bottom = select(size >= step + 1, bottom * (t + step), bottom)
    high, low = pieces(_DIGAMMA_ROOT, FLOAT64, 2)
    small = fma(t - high - low, polynomial(t - 0.5, DIGAMMA[FLOAT64]), top / bottom)
    inverse = 1 / size
    series = polynomial(inverse * inverse, [number / n for n, number in _BERNOULLI.items()])
    direct = select(size < 10, small, log(size) - inverse * fma(inverse, series, 0.5))
    reflected = select(t.eq(0) & rint(x).eq(x), math.nan, fma(_cotangent(x), -math.pi, direct))
    return select(x < 0, reflected, direct).to(argument.dtype)


def polygamma(order: int, argument: Expr) -> Expr:
    """Return a derivative of `digamma`: a Hurwitz zeta function, by Euler and Maclaurin's sum."""
    x = argument.to(FLOAT64)
    size = select(x < 0, 1 - x, x)
    count = 12 + 2 * order
    inverse = 1 / (size + count)
    terms = [number * math.comb(n + order - 1, order) / n for n, number in _BERNOULLI.items()]
    series = fma(inverse, fma(inverse, polynomial(inverse * inverse, terms), 0.5), 1 / order)
    total = math.prod([inverse] * order, start=series)
    for step in reversed(range(count)):
        total = total + 1 / math.prod([size + step] * order, start=size + step)
    total = total * math.factorial(order)
    slopes = [0, 1]  # the derivatives of the cotangent are polynomials in it
    for _ in range(order):
        inner = [n * c for n, c in enumerate(slopes)][1:]
        slopes = [-a - b for a, b in zip([*inner, 0, 0], [0, 0, *inner], strict=True)]
    reflected = -total - polynomial(_cotangent(x), slopes) * math.pi ** (order + 1)
    return select(x < 0, reflected, total if order % 2 else -total).to(argument.dtype)
