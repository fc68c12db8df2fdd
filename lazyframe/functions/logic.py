"""Comparisons, logic and bit operations."""

import math
from typing import Any

import numpy as np

from lazyframe.dtypes import BOOL, COMPLEX, FLOATING, INEXACT, INT64, INTEGER, SIGNED, UINT8, UINT64
from lazyframe.errors import ShapeError
from lazyframe.functions.arithmetic import absolute, imag, real, signbit
from lazyframe.functions.folding import inexact
from lazyframe.functions.ufuncs import apply, binary, ufunc
from lazyframe.graph import Node
from lazyframe.primitives import arithmetic, elementwise, views
from lazyframe.primitives.elementwise import Elementwise
from lazyframe.tensor.frames import RuntimeNumber
from lazyframe.tensor.operands import ArrayLike, as_node, as_tensor, is_known, operand
from lazyframe.tensor.recipes import memoised
from lazyframe.tensor.storage import read, wrap
from lazyframe.tensor.tensor import Tensor

__all__ = [
    "allclose", "array_equal", "array_equiv", "bitwise_and", "bitwise_count", "bitwise_invert",
    "bitwise_left_shift", "bitwise_not", "bitwise_or", "bitwise_right_shift", "bitwise_xor",
    "equal", "greater", "greater_equal", "invert", "isclose", "iscomplex", "iscomplexobj",
    "isfinite", "isinf", "isnan", "isneginf", "isposinf", "isreal", "isrealobj", "isscalar",
    "iterable", "left_shift", "less", "less_equal", "logical_and", "logical_not", "logical_or",
    "logical_xor", "not_equal", "right_shift",
]  # fmt: skip


def _compare(op: Elementwise, x1: ArrayLike, x2: ArrayLike) -> Tensor:
    """Compare integers by their values, even where no dtype holds both."""
    if (type(x1) is Tensor and x1.dtype in INEXACT) or (type(x2) is Tensor and x2.dtype in INEXACT):
        return binary(op, x1, x2)
    return _compare_exactly(op, x1, x2)


@memoised
def _compare_exactly(op: Elementwise, x1: ArrayLike, x2: ArrayLike) -> Tensor:
    pair = [operand(x1), operand(x2)]
    for side in (0, 1):
        own, other = pair[side], pair[1 - side]
        if not isinstance(own, Node) or own.dtype not in INTEGER:
            continue
        limits = np.iinfo(own.dtype)
        if isinstance(other, int) and not limits.min <= other <= limits.max:
            signs = (0, 1 if other > 0 else -1)
            answer = op.numpy(signs[side], signs[1 - side])
            return wrap(views.broadcast_to(as_node(answer), own.shape))
        if own.dtype in SIGNED and isinstance(other, Node) and other.dtype is UINT64:
            is_negative = arithmetic.less(as_node(own, INT64), as_node(0, INT64))
            same_sign = op(*(as_node(x, UINT64) for x in pair))
            answer = as_node(op.numpy(side, 1 - side))
            return wrap(elementwise.where(is_negative, answer, same_sign))
    return apply(op, *pair)


@ufunc
def equal(x1: ArrayLike, x2: ArrayLike, /) -> Tensor:
    """Return `x1 == x2`."""
    return _compare(elementwise.equal, x1, x2)


@ufunc
def not_equal(x1: ArrayLike, x2: ArrayLike, /) -> Tensor:
    """Return `x1 != x2`."""
    return _compare(arithmetic.not_equal, x1, x2)


@ufunc
def less(x1: ArrayLike, x2: ArrayLike, /) -> Tensor:
    """Return `x1 < x2`."""
    return _compare(arithmetic.less, x1, x2)


@ufunc
def less_equal(x1: ArrayLike, x2: ArrayLike, /) -> Tensor:
    """Return `x1 <= x2`."""
    return _compare(arithmetic.less_equal, x1, x2)


@ufunc
def greater(x1: ArrayLike, x2: ArrayLike, /) -> Tensor:
    """Return `x1 > x2`."""
    return _compare(arithmetic.less, x2, x1)


@ufunc
def greater_equal(x1: ArrayLike, x2: ArrayLike, /) -> Tensor:
    """Return `x1 >= x2`."""
    return _compare(arithmetic.less_equal, x2, x1)


@ufunc
def logical_and(x1: ArrayLike, x2: ArrayLike, /) -> Tensor:
    """Return whether both are true."""
    return wrap(arithmetic.bitwise_and(as_node(x1, BOOL), as_node(x2, BOOL)))


@ufunc
def logical_or(x1: ArrayLike, x2: ArrayLike, /) -> Tensor:
    """Return whether either is true."""
    return wrap(arithmetic.bitwise_or(as_node(x1, BOOL), as_node(x2, BOOL)))


@ufunc
def logical_xor(x1: ArrayLike, x2: ArrayLike, /) -> Tensor:
    """Return whether exactly one is true."""
    return wrap(arithmetic.bitwise_xor(as_node(x1, BOOL), as_node(x2, BOOL)))


@ufunc
def bitwise_and(x1: ArrayLike, x2: ArrayLike, /) -> Tensor:
    """Return `x1 & x2`."""
    return binary(arithmetic.bitwise_and, x1, x2)


@ufunc
def bitwise_or(x1: ArrayLike, x2: ArrayLike, /) -> Tensor:
    """Return `x1 | x2`."""
    return binary(arithmetic.bitwise_or, x1, x2)


@ufunc
def bitwise_xor(x1: ArrayLike, x2: ArrayLike, /) -> Tensor:
    """Return `x1 ^ x2`."""
    return binary(arithmetic.bitwise_xor, x1, x2)


@ufunc
def left_shift(x1: ArrayLike, x2: ArrayLike, /) -> Tensor:
    """Return `x1 << x2`."""
    return binary(arithmetic.left_shift, x1, x2)


@ufunc
def right_shift(x1: ArrayLike, x2: ArrayLike, /) -> Tensor:
    """Return `x1 >> x2`."""
    return binary(arithmetic.right_shift, x1, x2)


@ufunc
def invert(x: ArrayLike, /) -> Tensor:
    """Return `~x`."""
    return apply(arithmetic.bitwise_invert, x)


@ufunc
def logical_not(x: ArrayLike, /) -> Tensor:
    """Return whether `x` is false."""
    return wrap(elementwise.logical_not(as_node(x, BOOL)))


@ufunc
def isnan(x: ArrayLike, /) -> Tensor:
    """Return whether `x`, or either part of it, is NaN."""
    node = as_node(x)
    return wrap(arithmetic.not_equal(node, node))


@ufunc
def isinf(x: ArrayLike, /) -> Tensor:
    """Return whether `x`, or either part of it, is infinite."""
    x = as_tensor(x)
    if x.dtype in COMPLEX:
        return isinf(real(x)) | isinf(imag(x))
    return absolute(x) == math.inf if x.dtype in FLOATING else wrap(views.zeros(x.shape, BOOL))


@ufunc
def isfinite(x: ArrayLike, /) -> Tensor:
    """Return whether `x` is neither infinite nor NaN."""
    x = as_tensor(x)
    if x.dtype in COMPLEX:
        return isfinite(real(x)) & isfinite(imag(x))
    return absolute(x) < math.inf if x.dtype in INEXACT else ~isinf(x)


def isposinf(x: ArrayLike, out: Tensor | None = None) -> Tensor:
    """Return whether `x` is plus infinity."""
    return logical_and(isinf(x), ~signbit(x), out)


def isneginf(x: ArrayLike, out: Tensor | None = None) -> Tensor:
    """Return whether `x` is minus infinity."""
    return logical_and(isinf(x), signbit(x), out)


def isreal(x: ArrayLike) -> Tensor:
    """Return whether the imaginary part is zero."""
    return imag(x) == 0


def iscomplex(x: ArrayLike) -> Tensor:
    """Return whether the imaginary part is not zero."""
    return imag(x) != 0


def iscomplexobj(x: ArrayLike) -> bool:
    """Return whether the dtype is complex."""
    return as_tensor(x).dtype in COMPLEX


def isrealobj(x: ArrayLike) -> bool:
    """Return whether the dtype is not complex."""
    return not iscomplexobj(x)


def isscalar(element: object) -> bool:
    """Return whether this is a number, or a 0-d tensor that stands for one of NumPy's scalars."""
    if isinstance(element, Tensor):
        return not element._view and not element.shape
    return isinstance(element, RuntimeNumber) or np.isscalar(element)


def iterable(y: object) -> bool:
    """Return whether `y` can be iterated over."""
    return np.iterable(y)


def isclose(
    a: ArrayLike,
    b: ArrayLike,
    rtol: ArrayLike = 1e-5,
    atol: ArrayLike = 1e-8,
    equal_nan: bool = False,
) -> Tensor:
    """Return whether `abs(a - b) <= atol + rtol * abs(b)`."""
    x, y = inexact(a, b)
    close: Tensor = (absolute(x - y) <= atol + rtol * absolute(y)) & isfinite(y) | (x == y)
    return close | isnan(x) & isnan(y) if equal_nan else close


def _verdict(holds: Tensor) -> Any:
    """Return whether all elements hold: as a bool, or while that is unknown as a tensor."""
    everywhere = holds.all()
    return bool(everywhere) if is_known(read(everywhere)) else everywhere


def allclose(
    a: ArrayLike,
    b: ArrayLike,
    rtol: ArrayLike = 1e-5,
    atol: ArrayLike = 1e-8,
    equal_nan: bool = False,
) -> Any:
    """Return whether `isclose` holds everywhere."""
    return _verdict(isclose(a, b, rtol, atol, equal_nan))


def array_equal(a1: ArrayLike, a2: ArrayLike, equal_nan: bool = False) -> Any:
    """Return whether two arrays have one shape and equal elements."""
    a, b = as_tensor(a1), as_tensor(a2)
    return a.shape == b.shape and _verdict((a == b) | isnan(a) & isnan(b) if equal_nan else a == b)


def array_equiv(a1: ArrayLike, a2: ArrayLike) -> Any:
    """Return whether two arrays broadcast together and are then equal."""
    try:
        return _verdict(equal(a1, a2))
    except ShapeError:
        return False


@ufunc
def bitwise_count(x: ArrayLike, /) -> Tensor:
    """Count the ones in the binary form of the magnitude."""
    x = as_tensor(x)
    unsigned = absolute(x | False).view(f"u{x.itemsize}") if x.dtype is not BOOL else x
    bits = unsigned.astype(UINT64)
    for width in (1, 2, 4, 8, 16, 32):  # add neighbouring fields of this width, all at once
        lower = (2**64 - 1) // (2**width + 1)
        bits = (bits & lower) + (bits >> width & lower)
    return bits.astype(UINT8)


bitwise_invert = bitwise_not = invert
bitwise_left_shift, bitwise_right_shift = left_shift, right_shift
