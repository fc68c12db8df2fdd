"""The elementary functions of complex numbers, with the array API standard's special cases."""

from __future__ import annotations

import math

from lazyframe.dtypes import FLOAT64, INT32
from lazyframe.kernel.expr import Const, Expr, apply, fma, select
from lazyframe.kernel.math import circular, exponential, formats, logarithm
from lazyframe.kernel.math.complex_arithmetic import Complex, choose, divide, has_nan, multiply
from lazyframe.kernel.math.double_word import exact_product, exact_sum
from lazyframe.kernel.math.exponential import scale
from lazyframe.kernel.math.formats import at_least, at_most, copysign, is_finite, is_inf, rint
from lazyframe.kernel.math.powers import hypot

_LOG_2 = math.log(2)
_HUGE = 2.0**60  # its square is a float32, and swamps 1 in float64


def _scaled(z: Complex, factor: float) -> Complex:
    return Complex(z.real * factor, z.imag * factor)


def _times_i(z: Complex) -> Complex:
    return Complex(-z.imag, z.real)


def _over_i(z: Complex) -> Complex:
    return Complex(z.imag, -z.real)


def _normalized(z: Complex) -> tuple[Expr, Expr]:
    """Return `|z| / 4**k` and `k`, for a `k` that brings it near 1."""
    k = rint(apply("exponent", apply("max", abs(z.real), abs(z.imag))) * 0.5)
    k = select(is_finite(k), k, 0)
    return hypot(*(scale(x, k * -2) for x in z)), k


def sqrt(z: Complex) -> Complex:
    x, y = z
    size, k = _normalized(z)
    larger = scale(formats.sqrt((scale(abs(x), k * -2) + size) * 0.5), k)
    larger = select(is_inf(y), math.inf, larger)
    smaller = select(is_inf(y) | size.eq(0), abs(y), abs(y) / (larger * 2))
    return Complex(select(x < 0, smaller, larger), copysign(select(x < 0, larger, smaller), y))


def _grown(x: Expr, parts: tuple[Expr, Expr], factor: Expr) -> Expr:
    """Return `factor` times an exponential of `x` in parts, which alone might overflow."""
    near_one, k = parts
    huge = near_one * factor * math.inf
    early = at_most(at_least(k, 0), 64)  # lifts a subnormal factor before it is rounded
    usual = scale(near_one * scale(factor, early), k - early)
    return select(x >= exponential.LIMIT[x.dtype], huge, usual)


def _direction(z: Complex) -> Complex:
    """Return the cosine and sine of `z.imag`. An infinite size stays so without a direction."""
    cosine = select(is_inf(z.real) & ~is_finite(z.imag), 1, circular.cos(z.imag))
    return Complex(cosine, circular.sin(z.imag))


def exp(z: Complex) -> Complex:
    x, y = z
    real, imag = (_grown(x, exponential.exp_parts(x), part) for part in _direction(z))
    is_flat = y.eq(0) | (x.eq(-math.inf) & ~is_finite(y))
    return Complex(real, select(is_flat, copysign(0, y), imag))


def exp2(z: Complex) -> Complex:
    return exp(_scaled(z, _LOG_2))


def expm1(z: Complex) -> Complex:
    x, y = z
    real, imag = exp(z)
    half = circular.sin(y * 0.5)
    near_zero = fma(exponential.expm1(x), circular.cos(y), 0 - 2 * half * half)
    imag = select(x.eq(-math.inf), copysign(0, y), imag)
    return Complex(select(abs(x) < 1, near_zero, real - 1), imag)


def _hyperbolic(z: Complex, sign: int) -> Complex:
    """Return `(exp(z) + sign * exp(-z)) / 2`."""
    x, y = z

    def times(sign: int, factor: Expr) -> Expr:
        product = _grown(abs(x), exponential.hyperbolic_parts(x, sign), factor)
        product = select(factor.eq(0), factor, product)
        if sign > 0:
            return product
        return formats.flip_sign(select(x.eq(0), copysign(0, factor), product), x)

    return Complex(times(sign, _direction(z).real), times(-sign, circular.sin(y)))


def sinh(z: Complex) -> Complex:
    return _hyperbolic(z, -1)


def cosh(z: Complex) -> Complex:
    return _hyperbolic(z, 1)


def tanh(z: Complex) -> Complex:
    x, y = z
    size, cosine = at_most(abs(x), 22), circular.cos(y)
    growth = exponential.sinh(size)
    norm = fma(growth, growth, cosine * cosine)
    real = select(is_inf(x), 1, select(x.eq(0), 0, growth * exponential.cosh(size) / norm))
    decay = exponential.exp((size - abs(x)) * 2)  # 1, unless the size was cut short
    imag = circular.sin(y) * cosine / norm * decay
    return Complex(copysign(real, x), select(y.eq(0) | is_inf(x), copysign(0, y), imag))


def sin(z: Complex) -> Complex:
    return _over_i(sinh(_times_i(z)))


def cos(z: Complex) -> Complex:
    return cosh(_times_i(z))


def tan(z: Complex) -> Complex:
    return _over_i(tanh(_times_i(z)))


def _log_size(z: Complex) -> Expr:
    size, k = _normalized(z)
    return fma(k, 2 * _LOG_2, logarithm.log(size))


def _log_near_circle(z: Complex, rest: Expr) -> Expr:
    """Return `log1p(|z|**2 + rest) / 2`, where the sum cancels."""
    first, second = (exact_product(x, x) for x in z)
    squares = exact_sum(first.high, second.high)
    excess = (squares.high + rest) + (squares.low + (first.low + second.low))
    return logarithm.log1p(excess) * 0.5


def _is_near_circle(z: Complex) -> Expr:
    return abs(fma(z.real, z.real, z.imag * z.imag) - 1.5) < 1


def log(z: Complex) -> Complex:
    real = select(_is_near_circle(z), _log_near_circle(z, z.real.like(-1)), _log_size(z))
    return Complex(real, circular.atan2(z.imag, z.real))


def log2(z: Complex) -> Complex:
    return _scaled(log(z), 1 / _LOG_2)


def log10(z: Complex) -> Complex:
    return _scaled(log(z), math.log10(math.e))


def log1p(z: Complex) -> Complex:
    moved = Complex(z.real + 1, z.imag)
    real = select(_is_near_circle(moved), _log_near_circle(z, z.real * 2), _log_size(moved))
    return Complex(real, circular.atan2(z.imag, moved.real))


def _arcsine_parts(z: Complex) -> tuple[Expr, Expr]:
    """Return the real part of `sqrt(1 - z**2)`, and the size of the arcsine's imaginary part.

    As Kahan showed, products of the roots of `1 - z` and `1 + z` give both with no cancellation.
    """
    x, y = abs(z.real), abs(z.imag)
    below, above = sqrt(Complex(1 - x, y)), sqrt(Complex(1 + x, y))
    is_huge = (x > _HUGE) | (y > _HUGE)
    root = select(is_huge, y, fma(below.real, above.real, below.imag * above.imag))
    height = logarithm.asinh(fma(below.real, above.imag, below.imag * above.real))
    return select(x.eq(0), 1, root), select(is_huge, _log_size(z) + _LOG_2, height)


def asin(z: Complex) -> Complex:
    root, height = _arcsine_parts(z)
    return Complex(circular.atan2(z.real, root), copysign(height, z.imag))


def acos(z: Complex) -> Complex:
    root, height = _arcsine_parts(z)
    return Complex(circular.atan2(root, z.real), copysign(height, -z.imag))


def asinh(z: Complex) -> Complex:
    return _over_i(asin(_times_i(z)))


def acosh(z: Complex) -> Complex:
    angle, height = acos(z)
    return Complex(abs(height), copysign(angle, z.imag))


def atanh(z: Complex) -> Complex:
    x, y = abs(z.real), abs(z.imag)
    real = logarithm.log1p(4 * x / fma(1 - x, 1 - x, y * y)) * 0.25
    real = select(x.eq(1) & (y < 1 / _HUGE), (_LOG_2 - logarithm.log(y)) * 0.5, real)
    imag = circular.atan2(y * 2, fma(1 - x, 1 + x, -(y * y))) * 0.5
    is_huge, half = (x > _HUGE) | (y > _HUGE), hypot(x * 0.5, y * 0.5)
    real = select(x.eq(0) | is_inf(half), 0, select(is_huge, x / half * 0.25 / half, real))
    imag = select(is_inf(y) | (is_huge & ~has_nan(z)), math.pi / 2, imag)
    return Complex(copysign(real, z.real), copysign(imag, z.imag))


def atan(z: Complex) -> Complex:
    return _over_i(atanh(_times_i(z)))


def power(z: Complex, w: Complex) -> Complex:
    """As in NumPy, a small whole power is a product, so that the square of `1j` is exactly -1."""
    one, zero = z.real.like(1), z.real.like(0)
    if isinstance(w.real, Const) and w.imag is zero and w.real.value in range(1, 100):
        result = z
        for digit in f"{int(w.real.value):b}"[1:]:
            result = multiply(result, result)
            result = multiply(result, z) if digit == "1" else result
        return result
    count = abs(w.real).to(INT32)
    product, square, is_first = Complex(one, zero), z, one.eq(1)
    for bit in range(7):
        is_set = (count & (1 << bit)).ne(0)
        product = choose(is_set, choose(is_first, square, multiply(product, square)), product)
        square, is_first = multiply(square, square), is_first & ~is_set
    product = choose(w.real < 0, divide(Complex(one, zero), product), product)
    wide_z, wide_w = (Complex(*(x.to(FLOAT64) for x in pair)) for pair in (z, w))
    general = Complex(*(x.to(one.dtype) for x in exp(multiply(wide_w, log(wide_z)))))
    result = choose(w.imag.eq(0) & rint(w.real).eq(w.real) & (abs(w.real) < 100), product, general)
    of_zero = select(w.real > 0, zero, math.nan)
    is_zero = z.real.eq(0) & z.imag.eq(0) & (w.real.ne(0) | w.imag.ne(0))
    return choose(is_zero, Complex(of_zero, of_zero), result)
