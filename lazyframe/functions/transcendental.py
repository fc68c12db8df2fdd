"""Roots, powers, exponentials, logarithms, and the circular and hyperbolic functions."""

import math

from lazyframe import functions as f
from lazyframe.dtypes import FLOAT64, SIGNED
from lazyframe.functions.arithmetic import as_floating
from lazyframe.functions.folding import require
from lazyframe.functions.ufuncs import apply, binary, ufunc
from lazyframe.primitives import elementary
from lazyframe.tensor.operands import ArrayLike, as_node, as_tensor, promoted
from lazyframe.tensor.storage import wrap
from lazyframe.tensor.tensor import Tensor

__all__ = [
    "acos", "acosh", "angle", "arccos", "arccosh", "arcsin", "arcsinh", "arctan", "arctan2",
    "arctanh", "asin", "asinh", "atan", "atan2", "atanh", "cbrt", "cos", "cosh", "deg2rad",
    "degrees", "exp", "exp2", "expm1", "float_power", "hypot", "log", "log1p", "log2", "log10",
    "logaddexp", "logaddexp2", "pow", "power", "rad2deg", "radians", "sin", "sinc", "sinh", "sqrt",
    "tan", "tanh",
]  # fmt: skip


@ufunc
def sqrt(x: ArrayLike, /) -> Tensor:
    """Return the square root."""
    return apply(elementary.sqrt, x)


@ufunc
def cbrt(x: ArrayLike, /) -> Tensor:
    """Return the cube root."""
    return apply(elementary.cbrt, x)


@ufunc
def exp(x: ArrayLike, /) -> Tensor:
    """Return e to the power of `x`."""
    return apply(elementary.exp, x)


@ufunc
def exp2(x: ArrayLike, /) -> Tensor:
    """Return 2 to the power of `x`."""
    return apply(elementary.exp2, x)


@ufunc
def expm1(x: ArrayLike, /) -> Tensor:
    """Return `exp(x) - 1`, accurately near zero."""
    return apply(elementary.expm1, x)


@ufunc
def log(x: ArrayLike, /) -> Tensor:
    """Return the natural logarithm."""
    return apply(elementary.log, x)


@ufunc
def log2(x: ArrayLike, /) -> Tensor:
    """Return the logarithm to base 2."""
    return apply(elementary.log2, x)


@ufunc
def log10(x: ArrayLike, /) -> Tensor:
    """Return the logarithm to base 10."""
    return apply(elementary.log10, x)


@ufunc
def log1p(x: ArrayLike, /) -> Tensor:
    """Return `log(1 + x)`, accurately near zero."""
    return apply(elementary.log1p, x)


@ufunc
def sin(x: ArrayLike, /) -> Tensor:
    """Return the sine."""
    return apply(elementary.sin, x)


@ufunc
def cos(x: ArrayLike, /) -> Tensor:
    """Return the cosine."""
    return apply(elementary.cos, x)


@ufunc
def tan(x: ArrayLike, /) -> Tensor:
    """Return the tangent."""
    return apply(elementary.tan, x)


@ufunc
def asin(x: ArrayLike, /) -> Tensor:
    """Return the inverse sine."""
    return apply(elementary.asin, x)


@ufunc
def acos(x: ArrayLike, /) -> Tensor:
    """Return the inverse cosine."""
    return apply(elementary.acos, x)


@ufunc
def atan(x: ArrayLike, /) -> Tensor:
    """Return the inverse tangent."""
    return apply(elementary.atan, x)


@ufunc
def sinh(x: ArrayLike, /) -> Tensor:
    """Return the hyperbolic sine."""
    return apply(elementary.sinh, x)


@ufunc
def cosh(x: ArrayLike, /) -> Tensor:
    """Return the hyperbolic cosine."""
    return apply(elementary.cosh, x)


@ufunc
def tanh(x: ArrayLike, /) -> Tensor:
    """Return the hyperbolic tangent."""
    return apply(elementary.tanh, x)


@ufunc
def asinh(x: ArrayLike, /) -> Tensor:
    """Return the inverse hyperbolic sine."""
    return apply(elementary.asinh, x)


@ufunc
def acosh(x: ArrayLike, /) -> Tensor:
    """Return the inverse hyperbolic cosine."""
    return apply(elementary.acosh, x)


@ufunc
def atanh(x: ArrayLike, /) -> Tensor:
    """Return the inverse hyperbolic tangent."""
    return apply(elementary.atanh, x)


@ufunc
def atan2(x1: ArrayLike, x2: ArrayLike, /) -> Tensor:
    """Return the angle of the point `(x2, x1)`."""
    return binary(elementary.atan2, x1, x2)


@ufunc
def hypot(x1: ArrayLike, x2: ArrayLike, /) -> Tensor:
    """Return `sqrt(x1**2 + x2**2)`, without overflow on the way."""
    return binary(elementary.hypot, x1, x2)


@ufunc
def logaddexp(x1: ArrayLike, x2: ArrayLike, /) -> Tensor:
    """Return `log(exp(x1) + exp(x2))`, without overflow on the way."""
    return binary(elementary.logaddexp, x1, x2)


@ufunc
def logaddexp2(x1: ArrayLike, x2: ArrayLike, /) -> Tensor:
    """Return `log2(2**x1 + 2**x2)`, without overflow on the way."""
    dtype = logaddexp(x1, x2).dtype
    a, b = (wrap(as_node(x, dtype)) for x in (x1, x2))
    return f.maximum(a, b) + log1p(exp2(-f.where(a == b, 0, abs(a - b)))) * math.log2(math.e)


@ufunc
def power(x1: ArrayLike, x2: ArrayLike, /) -> Tensor:
    """Return `x1` to the power of `x2`."""
    result = binary(elementary.power, x1, x2)
    if result.dtype not in SIGNED or not result.size or (type(x2) is int and x2 >= 0):
        return result
    exponent = wrap(as_node(x2, result.dtype))
    require(exponent >= 0, ValueError("integers to negative integer powers are not allowed"))
    return binary(elementary.power, x1, f.maximum(exponent, 0))


@ufunc
def float_power(x1: ArrayLike, x2: ArrayLike, /) -> Tensor:
    """Return `x1` to the power of `x2`, in double precision."""
    a, b, _ = promoted(x1, x2, as_node(0, FLOAT64))
    return wrap(elementary.power(a, b))


@ufunc
def deg2rad(x: ArrayLike, /) -> Tensor:
    """Convert degrees to radians."""
    return as_floating(x) * (math.pi / 180)


@ufunc
def rad2deg(x: ArrayLike, /) -> Tensor:
    """Convert radians to degrees."""
    return as_floating(x) * (180 / math.pi)


def angle(z: ArrayLike, deg: bool = False) -> Tensor:
    """Return the argument of a complex number."""
    radians = atan2(f.imag(z) if as_tensor(z).dtype.kind == "c" else 0, f.real(z))
    return rad2deg(radians) if deg else radians


def sinc(x: ArrayLike) -> Tensor:
    """Return `sin(pi * x) / (pi * x)`, and 1 at zero."""
    y = math.pi * as_tensor(x)
    # The series has the right value and the first three derivatives at zero.
    return f.where(y == 0, 1 - y * y / 6, sin(y) / y)


pow = power
arcsin, arccos, arctan, arctan2 = asin, acos, atan, atan2
arcsinh, arccosh, arctanh = asinh, acosh, atanh
radians, degrees = deg2rad, rad2deg
