"""Elementwise arithmetic, signs, rounding and the parts of complex numbers."""

import operator
from typing import Any

import numpy as np

from lazyframe import dtypes
from lazyframe.dtypes import BOOL, COMPLEX, FLOAT64, INEXACT, INT8, INTEGER
from lazyframe.errors import DTypeError
from lazyframe.functions.ufuncs import apply, binary, converted, deliver_pair, deliver_where, ufunc
from lazyframe.graph import Node
from lazyframe.primitives import arithmetic, elementwise, views
from lazyframe.tensor.operands import ArrayLike, as_node, as_tensor, deliver, promoted
from lazyframe.tensor.recipes import memoised
from lazyframe.tensor.storage import derived, read, wrap, write
from lazyframe.tensor.tensor import Tensor

__all__ = [
    "abs", "absolute", "add", "around", "ceil", "clip", "conj", "conjugate", "copysign", "divide",
    "divmod", "fabs", "fix", "floor", "floor_divide", "fmax", "fmin", "fmod", "gcd", "heaviside",
    "imag", "lcm", "maximum", "minimum", "mod", "multiply", "negative", "nextafter", "positive",
    "real", "reciprocal", "remainder", "rint", "round", "sign", "signbit", "square", "subtract",
    "true_divide", "trunc",
]  # fmt: skip


@ufunc
def add(x1: ArrayLike, x2: ArrayLike, /) -> Tensor:
    """Return the sum."""
    return binary(elementwise.add, x1, x2)


@ufunc
def subtract(x1: ArrayLike, x2: ArrayLike, /) -> Tensor:
    """Return the difference."""
    return binary(elementwise.subtract, x1, x2)


@ufunc
def multiply(x1: ArrayLike, x2: ArrayLike, /) -> Tensor:
    """Return the product."""
    return binary(elementwise.multiply, x1, x2)


@ufunc
def divide(x1: ArrayLike, x2: ArrayLike, /) -> Tensor:
    """Return the quotient, as floating point."""
    return binary(elementwise.divide, x1, x2)


@ufunc
def floor_divide(x1: ArrayLike, x2: ArrayLike, /) -> Tensor:
    """Return the quotient, rounded down."""
    return binary(arithmetic.floor_divide, x1, x2)


@ufunc
def remainder(x1: ArrayLike, x2: ArrayLike, /) -> Tensor:
    """Return the remainder that has the sign of `x2`."""
    return binary(arithmetic.remainder, x1, x2)


@ufunc
def fmod(x1: ArrayLike, x2: ArrayLike, /) -> Tensor:
    """Return the remainder that has the sign of `x1`."""
    return binary(arithmetic.fmod, x1, x2)


@ufunc
def maximum(x1: ArrayLike, x2: ArrayLike, /) -> Tensor:
    """Return the larger, or NaN if either is."""
    return binary(arithmetic.maximum, x1, x2)


@ufunc
def minimum(x1: ArrayLike, x2: ArrayLike, /) -> Tensor:
    """Return the smaller, or NaN if either is."""
    return binary(arithmetic.minimum, x1, x2)


@ufunc
def copysign(x1: ArrayLike, x2: ArrayLike, /) -> Tensor:
    """Return the magnitude of `x1` with the sign of `x2`."""
    return binary(arithmetic.copysign, x1, x2)


@ufunc
def nextafter(x1: ArrayLike, x2: ArrayLike, /) -> Tensor:
    """Return the number next to `x1` in the direction of `x2`."""
    return binary(arithmetic.nextafter, x1, x2)


@ufunc
def negative(x: ArrayLike, /) -> Tensor:
    """Return `-x`."""
    return apply(elementwise.negative, x)


@ufunc
def absolute(x: ArrayLike, /) -> Tensor:
    """Return the magnitude."""
    return apply(arithmetic.absolute, x)


@ufunc
def sign(x: ArrayLike, /) -> Tensor:
    """Return `x / abs(x)`, and 0 for 0."""
    return apply(arithmetic.sign, x)


@ufunc
def signbit(x: ArrayLike, /) -> Tensor:
    """Return whether the sign bit is set."""
    return apply(arithmetic.signbit, x)


@ufunc
def floor(x: ArrayLike, /) -> Tensor:
    """Round down."""
    return apply(arithmetic.floor, x)


@ufunc
def ceil(x: ArrayLike, /) -> Tensor:
    """Round up."""
    return apply(arithmetic.ceil, x)


@ufunc
def trunc(x: ArrayLike, /) -> Tensor:
    """Round towards zero."""
    return apply(arithmetic.trunc, x)


@ufunc
def rint(x: ArrayLike, /) -> Tensor:
    """Round to the nearest whole number, and ties to even."""
    return apply(arithmetic.rint, x)


@ufunc
def conjugate(x: ArrayLike, /) -> Tensor:
    """Return the complex conjugate."""
    return apply(arithmetic.conj, x)


@ufunc
def positive(x: ArrayLike, /) -> Tensor:
    """Return a copy of numbers."""
    node = as_node(x)
    if node.dtype is BOOL and "?->?" not in np.positive.types:  # as NumPy's releases differ
        raise DTypeError("positive is not defined for bool", remedy="Convert with astype.")
    return wrap(node)


@ufunc
def square(x: ArrayLike, /) -> Tensor:
    """Return `x * x`."""
    node = _numeric(x)
    return wrap(elementwise.multiply(node, node))


@ufunc
def reciprocal(x: ArrayLike, /) -> Tensor:
    """Return `1 / x` in the dtype of `x`."""
    node = _numeric(x)
    return wrap(as_node(divide(1, node), node.dtype))


def _numeric(x: ArrayLike) -> Node:
    node = as_node(x)
    return as_node(node, INT8) if node.dtype is BOOL else node


@ufunc
def fabs(x: ArrayLike, /) -> Tensor:
    """Return the magnitude of a real number, as floating point."""
    return copysign(x, True)


def as_floating(x: ArrayLike) -> Tensor:
    """Return real numbers in the dtype that NumPy's floating-point functions compute them in."""
    return wrap(as_node(x, fabs(x).dtype))


@ufunc
def fmax(x1: ArrayLike, x2: ArrayLike, /) -> Tensor:
    """Return the larger, ignoring a NaN."""
    return wrap(arithmetic.maximum(*_without_nan(x1, x2)))


@ufunc
def fmin(x1: ArrayLike, x2: ArrayLike, /) -> Tensor:
    """Return the smaller, ignoring a NaN."""
    return wrap(arithmetic.minimum(*_without_nan(x1, x2)))


def _without_nan(x1: ArrayLike, x2: ArrayLike) -> list[Node]:
    a, b = promoted(x1, x2)
    return [elementwise.where(elementwise.equal(x, x), x, other) for x, other in ((a, b), (b, a))]


@ufunc
def heaviside(x1: ArrayLike, x2: ArrayLike, /) -> Tensor:
    """Return 0 where `x1` is negative, 1 where it is positive, and `x2` where it is zero."""
    dtype = copysign(x1, x2).dtype
    x, middle = wrap(as_node(x1, dtype)), as_node(x2, dtype)
    return wrap(elementwise.where(read(x == 0), middle, read(maximum(sign(x), 0))))


def divmod(
    x1: ArrayLike, x2: ArrayLike, /, *outs: Any, out: Any = (), where: Any = True
) -> tuple[Tensor, Tensor]:
    """Return `x1 // x2` and `x1 % x2`."""
    return deliver_pair(floor_divide(x1, x2), remainder(x1, x2), outs or out, where)


@ufunc
def gcd(x1: ArrayLike, x2: ArrayLike, /) -> Tensor:
    """Return the greatest common divisor."""
    return binary(arithmetic.gcd, x1, x2)


@ufunc
def lcm(x1: ArrayLike, x2: ArrayLike, /) -> Tensor:
    """Return the least common multiple."""
    a, b = map(wrap, promoted(x1, x2))
    return absolute(a) // gcd(a, b) * absolute(b)


def real(val: ArrayLike) -> Tensor:
    """Return a view of the real part."""
    x = as_tensor(val)
    return _part(x, 0) if x.dtype in COMPLEX else x


def imag(val: ArrayLike) -> Tensor:
    """Return a view of the imaginary part."""
    x = as_tensor(val)
    return _part(x, 1) if x.dtype in COMPLEX else wrap(views.zeros(x.shape, x.dtype))


def _part(z: Tensor, which: int) -> Tensor:
    def load(which: int = which) -> Node:
        return arithmetic.imag(read(z)) if which else as_node(z, dtypes.component(z.dtype))

    def store(new: Node) -> None:
        write(z, arithmetic.make_complex(*((load(0), new) if which else (new, load(1)))))

    return derived(z, load, store) if z._view or z.shape else wrap(load())


def round(a: ArrayLike, decimals: int = 0, out: Tensor | None = None) -> Tensor:
    """Round to a number of decimals, and ties to even."""
    x, decimals = as_tensor(a), operator.index(decimals)
    if x.dtype in INTEGER and decimals >= 0:
        return deliver(read(x), out)
    if x.dtype in COMPLEX and decimals:
        parts = (read(round(part(x), decimals)) for part in (real, imag))
        return deliver(arithmetic.make_complex(*parts), out)
    scale = 10.0 ** max(decimals, -decimals)
    if decimals < 0:
        wide = x if x.dtype in INEXACT else as_node(x, FLOAT64)
        return deliver(as_node(rint(divide(wide, scale)) * scale, x.dtype), out)
    return deliver(read(rint(x * scale) / scale if decimals else rint(x)), out)


@memoised
def clip(
    a: ArrayLike,
    min: ArrayLike = None,
    max: ArrayLike = None,
    out: Tensor | None = None,
    *,
    a_min: ArrayLike = None,
    a_max: ArrayLike = None,
    where: ArrayLike = True,
    dtype: Any = None,
    casting: str = "same_kind",
) -> Tensor:
    """Limit the values to an interval. A bound of None is open."""
    x = as_tensor(a)
    low, high = a_min if min is None else min, a_max if max is None else max
    if x.dtype in INTEGER:  # a Python integer beyond the dtype's range limits nothing
        low = None if isinstance(low, int) and low <= np.iinfo(x.dtype).min else low
        high = None if isinstance(high, int) and high >= np.iinfo(x.dtype).max else high
    result, *bounds = promoted(x, *[bound for bound in (low, high) if bound is not None])
    result = result if low is None else arithmetic.maximum(result, bounds[0])
    result = result if high is None else arithmetic.minimum(result, bounds[-1])
    result = result if dtype is None else converted(result, dtypes.as_dtype(dtype), casting)
    return deliver_where(result, out, where, casting)


abs, conj, mod, true_divide, around, fix = absolute, conjugate, remainder, divide, round, trunc
