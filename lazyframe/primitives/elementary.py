"""Roots, powers, exponentials, logarithms, and the circular and hyperbolic functions."""

from __future__ import annotations

import math
from collections.abc import Callable
from typing import Any

import numpy as np

from lazyframe.dtypes import COMPLEX, FLOAT32, FLOAT64, FLOATING, INEXACT, NUMERIC, Array
from lazyframe.kernel.expr import Expr
from lazyframe.kernel.math import (
    circular,
    complex_functions,
    exponential,
    formats,
    logarithm,
    powers,
)
from lazyframe.primitives.arithmetic import absolute, bitwise_and, join, less, nonzero
from lazyframe.primitives.elementwise import Elementwise, Term, equal


def _in_float64(ufunc: np.ufunc) -> Callable[..., Any]:
    """Wrap a function for which NumPy's float32 loops can be more than 3 ulp off."""
    return lambda *arrays: (
        ufunc(*arrays, dtype=FLOAT64).astype(FLOAT32)
        if arrays[0].dtype == FLOAT32
        else ufunc(*arrays)
    )


def _analytic(
    numpy: Callable[..., Any], emit: Callable[[Expr], Expr], tangent: Callable[..., Term]
) -> Elementwise:
    """Return a function of real and of complex numbers, which both have the name of `emit`."""
    name = emit.__name__
    return Elementwise(
        name, INEXACT, numpy, emit, getattr(complex_functions, name), tangent=tangent
    )


def _expm1(z: Array) -> Any:
    """On complex numbers, NumPy makes NaN of some infinities and zeros."""
    if z.dtype not in COMPLEX:
        return np.expm1(z)
    far = np.exp(z)
    imag = np.where(z.real == -np.inf, np.copysign(0, z.imag), far.imag)
    return join(np.where(abs(z.real) < 1, np.expm1(z).real + 0, far.real - 1), imag)


def _log1p(z: Array) -> Any:
    """On complex numbers, NumPy loses the digits of a small real part."""
    if z.dtype not in COMPLEX:
        return np.log1p(z)
    far = np.log(join(z.real + 1, z.imag))
    near = np.log1p(z.real * (z.real + 2) + z.imag * z.imag) / 2
    return join(np.where(abs(z) < 0.5, near, far.real), far.imag)


def _tanh(z: Array) -> Any:
    """At an infinite real part, the standard gives the zero the sign of the imaginary part."""
    result = np.tanh(z)
    if z.dtype not in COMPLEX:
        return result
    return join(result.real, np.where(np.isinf(z.real), np.copysign(0, z.imag), result.imag))


def _tan(z: Array) -> Any:
    if z.dtype not in COMPLEX:
        return _in_float64(np.tan)(z)
    turned = _tanh(join(-z.imag, z.real))
    return join(turned.imag, -turned.real)


sqrt = _analytic(np.sqrt, formats.sqrt, lambda y, x, dx: dx * (0.5 / y))
cbrt = Elementwise(
    "cbrt",
    FLOATING,
    np.cbrt,
    emit=powers.cbrt,
    tangent=lambda result, x, dx: dx / (3 * result * result),
)
hypot = Elementwise(
    "hypot",
    FLOATING,
    np.hypot,
    emit=powers.hypot,
    partials=lambda result, a, b: (a / nonzero(result), b / nonzero(result)),
)


def _power(a: Array, b: Array) -> Any:
    """NumPy takes a square root for a lone 0.5, which is wrong at -0 and at minus infinity."""
    result = np.power(a, b)
    if a.dtype in FLOATING and b.size and b.flat[0] == 0.5:
        return np.where((b == 0.5) & ((a == 0) | np.isinf(a)), np.abs(a), result)
    return result


def _power_partials(result: Term, a: Term, b: Term) -> tuple[Term, Term]:
    """At a base of zero, `a ** 0` is flat in `a`, and `0 ** b` is flat in `b`."""
    base = bitwise_and.of(equal.of(b, 0), equal.of(a, 0)).choose(1, a)
    return b * power.of(base, b - 1), result * log.of(nonzero(a))


power: Elementwise = Elementwise(
    "power",
    NUMERIC,
    _power,
    emit=powers.power,
    emit_complex=complex_functions.power,
    partials=_power_partials,
)

exp = _analytic(np.exp, exponential.exp, lambda y, x, dx: dx * y)
exp2 = _analytic(np.exp2, exponential.exp2, lambda y, x, dx: dx * (y * math.log(2)))
expm1 = _analytic(_expm1, exponential.expm1, lambda y, x, dx: dx * exp.of(x))
log: Elementwise = _analytic(_in_float64(np.log), logarithm.log, lambda y, x, dx: dx / x)
log2 = _analytic(np.log2, logarithm.log2, lambda y, x, dx: dx / (x * math.log(2)))
log10 = _analytic(np.log10, logarithm.log10, lambda y, x, dx: dx * (math.log10(math.e) / x))
log1p = _analytic(_log1p, logarithm.log1p, lambda y, x, dx: dx / (1 + x))


def _shares(result: Term, a: Term, b: Term) -> tuple[Term, Term]:
    """Return each exponential's share of their sum. Two like infinities have half each."""
    is_tied = bitwise_and.of(equal.of(a, b), equal.of(absolute.of(a), math.inf))
    is_less = less.of(lead := is_tied.choose(0, a - b), 0)
    ratio = exp.of(is_less.choose(lead, -lead))
    larger = 1 / (1 + ratio)
    return is_less.choose(ratio * larger, larger), is_less.choose(larger, ratio * larger)


logaddexp = Elementwise("logaddexp", FLOATING, np.logaddexp, logarithm.logaddexp, partials=_shares)

sin: Elementwise = _analytic(np.sin, circular.sin, lambda y, x, dx: dx * cos.of(x))
cos: Elementwise = _analytic(np.cos, circular.cos, lambda y, x, dx: dx * -sin.of(x))
tan = _analytic(_tan, circular.tan, lambda y, x, dx: dx * (1 + y * y))
asin = _analytic(
    _in_float64(np.arcsin), circular.asin, lambda y, x, dx: dx / sqrt.of((1 - x) * (1 + x))
)
acos = _analytic(np.arccos, circular.acos, lambda y, x, dx: -dx / sqrt.of((1 - x) * (1 + x)))
atan = _analytic(np.arctan, circular.atan, lambda y, x, dx: dx / (1 + x * x))


def _atan2_partials(result: Term, y: Term, x: Term) -> tuple[Term, Term]:
    radius = hypot.of(y, x)  # its square could overflow
    return x / radius / radius, -y / radius / radius


atan2 = Elementwise(
    "atan2", FLOATING, _in_float64(np.arctan2), emit=circular.atan2, partials=_atan2_partials
)

sinh: Elementwise = _analytic(np.sinh, exponential.sinh, lambda y, x, dx: dx * cosh.of(x))
cosh: Elementwise = _analytic(np.cosh, exponential.cosh, lambda y, x, dx: dx * sinh.of(x))
tanh = _analytic(_tanh, exponential.tanh, lambda y, x, dx: dx * (1 - y * y))
asinh = _analytic(
    np.arcsinh,
    logarithm.asinh,
    lambda y, x, dx: dx / (hypot.of(x, 1) if x.dtype in FLOATING else sqrt.of(1 + x * x)),
)
acosh = _analytic(
    np.arccosh, logarithm.acosh, lambda y, x, dx: dx / (sqrt.of(x - 1) * sqrt.of(x + 1))
)
atanh = _analytic(np.arctanh, logarithm.atanh, lambda y, x, dx: dx / ((1 - x) * (1 + x)))
