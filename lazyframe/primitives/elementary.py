"""Roots, powers, exponentials, logarithms, and the circular and hyperbolic functions."""

from __future__ import annotations

import math
from collections.abc import Callable
from typing import Any

import numpy as np

from lazyframe.dtypes import COMPLEX, FLOAT32, FLOAT64, FLOATING, INEXACT, NUMERIC, Array
from lazyframe.kernel.math import (
    circular,
    complex_functions,
    exponential,
    formats,
    logarithm,
    powers,
)
from lazyframe.primitives.arithmetic import bitwise_and, join, nonzero
from lazyframe.primitives.elementwise import Elementwise, Term, equal


def _in_float64(ufunc: np.ufunc) -> Callable[..., Any]:
    """Wrap a function for which NumPy's float32 loops can be more than 3 ulp off."""
    return lambda *arrays: (
        ufunc(*arrays, dtype=FLOAT64).astype(FLOAT32)
        if arrays[0].dtype == FLOAT32
        else ufunc(*arrays)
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


sqrt = Elementwise(
    "sqrt",
    INEXACT,
    np.sqrt,
    emit=formats.sqrt,
    emit_complex=complex_functions.sqrt,
    partials=lambda result, x: (0.5 / result,),
)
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

exp = Elementwise(
    "exp",
    INEXACT,
    np.exp,
    emit=exponential.exp,
    emit_complex=complex_functions.exp,
    partials=lambda result, x: (result,),
)
exp2 = Elementwise(
    "exp2",
    INEXACT,
    np.exp2,
    emit=exponential.exp2,
    emit_complex=complex_functions.exp2,
    partials=lambda result, x: (result * math.log(2),),
)
expm1 = Elementwise(
    "expm1",
    INEXACT,
    _expm1,
    emit=exponential.expm1,
    emit_complex=complex_functions.expm1,
    partials=lambda result, x: (exp.of(x),),
)
log: Elementwise = Elementwise(
    "log",
    INEXACT,
    _in_float64(np.log),
    emit=logarithm.log,
    emit_complex=complex_functions.log,
    tangent=lambda result, x, dx: dx / x,
)
log2 = Elementwise(
    "log2",
    INEXACT,
    np.log2,
    emit=logarithm.log2,
    emit_complex=complex_functions.log2,
    tangent=lambda result, x, dx: dx / (x * math.log(2)),
)
log10 = Elementwise(
    "log10",
    INEXACT,
    np.log10,
    emit=logarithm.log10,
    emit_complex=complex_functions.log10,
    partials=lambda result, x: (math.log10(math.e) / x,),
)
log1p = Elementwise(
    "log1p",
    INEXACT,
    _log1p,
    emit=logarithm.log1p,
    emit_complex=complex_functions.log1p,
    tangent=lambda result, x, dx: dx / (1 + x),
)


def _share(x: Term, total: Term) -> Term:
    """Return `exp(x - total)`, which is 1 where both are the same infinity."""
    return exp.of(equal.of(x, total).choose(0, x - total))


logaddexp = Elementwise(
    "logaddexp",
    FLOATING,
    np.logaddexp,
    emit=logarithm.logaddexp,
    partials=lambda result, a, b: (_share(a, result), _share(b, result)),
)

sin: Elementwise = Elementwise(
    "sin",
    INEXACT,
    np.sin,
    emit=circular.sin,
    emit_complex=complex_functions.sin,
    partials=lambda result, x: (cos.of(x),),
)
cos: Elementwise = Elementwise(
    "cos",
    INEXACT,
    np.cos,
    emit=circular.cos,
    emit_complex=complex_functions.cos,
    partials=lambda result, x: (-sin.of(x),),
)
tan = Elementwise(
    "tan",
    INEXACT,
    _tan,
    emit=circular.tan,
    emit_complex=complex_functions.tan,
    partials=lambda result, x: (1 + result * result,),
)
asin = Elementwise(
    "asin",
    INEXACT,
    _in_float64(np.arcsin),
    emit=circular.asin,
    emit_complex=complex_functions.asin,
    tangent=lambda result, x, dx: dx / sqrt.of((1 - x) * (1 + x)),
)
acos = Elementwise(
    "acos",
    INEXACT,
    np.arccos,
    emit=circular.acos,
    emit_complex=complex_functions.acos,
    tangent=lambda result, x, dx: -dx / sqrt.of((1 - x) * (1 + x)),
)
atan = Elementwise(
    "atan",
    INEXACT,
    np.arctan,
    emit=circular.atan,
    emit_complex=complex_functions.atan,
    tangent=lambda result, x, dx: dx / (1 + x * x),
)


def _atan2_partials(result: Term, y: Term, x: Term) -> tuple[Term, Term]:
    radius = hypot.of(y, x)  # its square could overflow
    return x / radius / radius, -y / radius / radius


atan2 = Elementwise(
    "atan2",
    FLOATING,
    _in_float64(np.arctan2),
    emit=circular.atan2,
    partials=_atan2_partials,
)

sinh: Elementwise = Elementwise(
    "sinh",
    INEXACT,
    np.sinh,
    emit=exponential.sinh,
    emit_complex=complex_functions.sinh,
    partials=lambda result, x: (cosh.of(x),),
)
cosh: Elementwise = Elementwise(
    "cosh",
    INEXACT,
    np.cosh,
    emit=exponential.cosh,
    emit_complex=complex_functions.cosh,
    partials=lambda result, x: (sinh.of(x),),
)
tanh = Elementwise(
    "tanh",
    INEXACT,
    _tanh,
    emit=exponential.tanh,
    emit_complex=complex_functions.tanh,
    partials=lambda result, x: (1 - result * result,),
)
asinh = Elementwise(
    "asinh",
    INEXACT,
    np.arcsinh,
    emit=logarithm.asinh,
    emit_complex=complex_functions.asinh,
    tangent=lambda result, x, dx: (
        dx / (hypot.of(x, 1) if x.dtype in FLOATING else sqrt.of(1 + x * x))
    ),
)
acosh = Elementwise(
    "acosh",
    INEXACT,
    np.arccosh,
    emit=logarithm.acosh,
    emit_complex=complex_functions.acosh,
    tangent=lambda result, x, dx: dx / (sqrt.of(x - 1) * sqrt.of(x + 1)),
)
atanh = Elementwise(
    "atanh",
    INEXACT,
    np.arctanh,
    emit=logarithm.atanh,
    emit_complex=complex_functions.atanh,
    tangent=lambda result, x, dx: dx / ((1 - x) * (1 + x)),
)
