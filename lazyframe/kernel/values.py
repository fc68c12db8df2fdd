"""Elements of every dtype, in terms of the few that expressions have.

A float16 or bfloat16 is a float32 that has been rounded, and is stored as a uint16. A complex
number is a pair, and is stored as two neighbours.
"""

from __future__ import annotations

from collections.abc import Callable
from typing import Any, TypeAlias

from lazyframe.dtypes import BOOL, COMPLEX, HALF, UINT16, DType, component, widened
from lazyframe.kernel.expr import Buffer, Expr, const, load
from lazyframe.kernel.index import Index, combine
from lazyframe.kernel.math import half
from lazyframe.kernel.math.complex_arithmetic import Complex

Value: TypeAlias = Expr | Complex


def each(function: Callable[..., Expr], *values: Any) -> Value:
    """Apply a function to real values, or to the real and the imaginary parts of complex ones."""
    if isinstance(values[0], Complex):
        return Complex(*map(function, *values))
    return function(*values)


def number(value: Any, dtype: DType) -> Value:
    """Return a constant that `dtype` can hold exactly."""
    if dtype in COMPLEX:
        return Complex(const(value.real, component(dtype)), const(value.imag, component(dtype)))
    return const(value, widened(dtype))


def convert(value: Value, dtype: DType) -> Value:
    """Return `value` rounded or wrapped to `dtype`, as `astype` does."""
    if dtype in COMPLEX:
        pair = value if isinstance(value, Complex) else Complex(value, value.like(0))
        return each(lambda part: part.to(component(dtype)), pair)
    if isinstance(value, Complex):
        value = value.real.ne(0) | value.imag.ne(0) if dtype == BOOL else value.real
    return half.widen(half.narrow(value, dtype), dtype) if dtype in HALF else value.to(dtype)


def allocate(dtype: DType, size: int) -> Buffer:
    """Return a buffer for `size` elements of `dtype`."""
    if dtype in COMPLEX:
        return Buffer(component(dtype), 2 * size)
    return Buffer(UINT16 if dtype in HALF else dtype, size)


def places(dtype: DType, at: Index, shift: Expr | None) -> list[tuple[Index, Expr | None]]:
    """Return where in its buffer the parts of an element are."""
    if dtype not in COMPLEX:
        return [(at, shift)]
    return [(combine([(at, 2)], part), None if shift is None else shift * 2) for part in (0, 1)]


def fetch(buffer: Buffer, dtype: DType, at: Index, shift: Expr | None = None) -> Value:
    """Return an element of a buffer that holds `dtype`."""
    parts = [load(buffer, *place) for place in places(dtype, at, shift)]
    if dtype in COMPLEX:
        return Complex(*parts)
    return half.widen(parts[0], dtype) if dtype in HALF else parts[0]


def stored(value: Value, dtype: DType) -> tuple[Expr, ...]:
    """Return the parts of an element as its buffer holds them."""
    if isinstance(value, Complex):
        return value
    return (half.narrow(value, dtype) if dtype in HALF else value,)
