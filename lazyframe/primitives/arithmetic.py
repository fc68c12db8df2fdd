"""Elementwise comparisons, rounding, division, bit operations and the parts of complex numbers."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np

from lazyframe import dtypes
from lazyframe.dtypes import ALL, BOOL, COMPLEX, FLOATING, INTEGER, NUMERIC, REAL, Array, DType
from lazyframe.errors import DTypeError
from lazyframe.graph import ArrayType, Node
from lazyframe.kernel import values
from lazyframe.kernel.expr import Expr, select
from lazyframe.kernel.index import Index
from lazyframe.kernel.math import complex_arithmetic, division, exact, formats, half
from lazyframe.kernel.math.complex_arithmetic import Complex
from lazyframe.primitives.base import Operand, Pointwise
from lazyframe.primitives.batching import Batch
from lazyframe.primitives.elementwise import Elementwise, Term, equal

_BITS = INTEGER | dtypes.BOOLEAN


def _boolean(dtype: DType) -> DType:
    return BOOL


def _from_bits(bits: Expr, dtype: DType) -> Expr:
    return (
        half.widen(bits.bitcast(np.dtype("u2")), dtype)
        if dtype in dtypes.HALF
        else bits.bitcast(dtype)
    )


@dataclass(frozen=True, slots=True)
class Bitcast(Pointwise):
    """The same bits, read as another real dtype of the same size."""

    dtype: DType

    def infer(self, x: Node) -> ArrayType:
        if not {x.dtype, self.dtype} <= REAL or x.dtype.itemsize != self.dtype.itemsize:
            raise DTypeError(f"it cannot be read as {self.dtype}: both must be real, of one size")
        return ArrayType(x.shape, self.dtype)

    def reference(self, x: Array) -> Array:
        return x.view(self.dtype)

    def lower(self, at: Index, result: Operand, x: Operand) -> Expr:
        return _from_bits(values.stored(x[at], x.dtype)[0], self.dtype)

    def jvp(self, *_: Any) -> None:
        return None

    def batch(self, result: Node, x: Batch) -> Node:
        return self(x.node)


not_equal = Elementwise(
    "not_equal",
    ALL,
    np.not_equal,
    emit=Expr.ne,
    emit_complex=lambda a, b: a.real.ne(b.real) | a.imag.ne(b.imag),
    gives=_boolean,
)
less = Elementwise(
    "less", ALL, np.less, emit=Expr.__lt__, emit_complex=complex_arithmetic.less, gives=_boolean
)
less_equal = Elementwise(
    "less_equal",
    ALL,
    np.less_equal,
    emit=Expr.__le__,
    emit_complex=complex_arithmetic.less_equal,
    gives=_boolean,
)


def _tangent_of_larger(a: Term, b: Term, da: Term, db: Term) -> Term:
    """Select and do not multiply, so that the loser adds exactly zero. A tie is shared."""
    return less.of(b, a).choose(da, less.of(a, b).choose(db, (da + db) * 0.5))


maximum = Elementwise(
    "maximum",
    ALL,
    np.maximum,
    emit=exact.maximum,
    emit_complex=complex_arithmetic.maximum,
    tangent=lambda result, a, b, da, db: _tangent_of_larger(a, b, da, db),
)
minimum = Elementwise(
    "minimum",
    ALL,
    np.minimum,
    emit=exact.minimum,
    emit_complex=complex_arithmetic.minimum,
    tangent=lambda result, a, b, da, db: _tangent_of_larger(b, a, da, db),
)


def join(real: Array, imag: Array) -> Array:
    """Return complex numbers with just these parts, which `real + 1j * imag` would not."""
    result = np.empty(np.broadcast(real, imag).shape, np.result_type(real, dtypes.COMPLEX64))
    result.real, result.imag = real, imag
    return result


# As in JAX, a cotangent pairs with a tangent by the real part of their plain product.
make_complex: Elementwise = Elementwise(
    "make_complex",
    frozenset({dtypes.FLOAT32, dtypes.FLOAT64}),
    join,
    emit=Complex,
    gives=lambda dtype: dtypes.COMPLEX64 if dtype == dtypes.FLOAT32 else dtypes.COMPLEX128,
    tangent=lambda result, a, b, da, db: make_complex.of(da, db),
    adjoint=lambda cotangent, a, b: (cotangent.to(a.dtype), -imag.of(cotangent)),
)
imag: Elementwise = Elementwise(
    "imag",
    COMPLEX,
    np.imag,
    emit=None,
    emit_complex=lambda z: z.imag,
    gives=dtypes.component,
    tangent=lambda result, z, dz: imag.of(dz),
    adjoint=lambda cotangent, z: (make_complex.of(0, -cotangent),),
)
conj: Elementwise = Elementwise(
    "conj",
    NUMERIC,
    np.conj,
    emit=lambda x: x,
    emit_complex=lambda z: Complex(z.real, -z.imag),
    tangent=lambda result, z, dz: conj.of(dz),
    adjoint=lambda cotangent, z: (conj.of(cotangent),),
)


def nonzero(x: Term) -> Term:
    """Return `x` with ones for its zeros, to divide by."""
    return equal.of(x, 0).choose(1, x)


def _absolute_tangent(result: Term, x: Term, dx: Term) -> Term:
    if x.dtype in COMPLEX:
        return (conj.of(sign.of(x)) * dx).to(result.dtype)
    return dx * less.of(x, 0).choose(x.like(-1), 1)


def _sign(x: Array) -> Any:
    """NumPy overlooks a NaN part beside an infinite one, and a size that overflows."""
    if x.dtype not in COMPLEX:
        return np.sign(x)
    x = np.where(np.isinf(abs(x)), join(x.real / 2, x.imag / 2), x)
    return np.where(np.isnan(x), x * np.nan, np.sign(x))


def _sign_tangent(result: Term, x: Term, dx: Term) -> Term | None:
    if x.dtype not in COMPLEX:
        return None
    turn = imag.of(conj.of(result) * dx) / nonzero(absolute.of(x))
    return result * make_complex.of(0, turn)


absolute: Elementwise = Elementwise(
    "abs",
    ALL,
    np.abs,
    emit=exact.absolute,
    emit_complex=complex_arithmetic.absolute,
    gives=dtypes.component,
    tangent=_absolute_tangent,
)
sign: Elementwise = Elementwise(
    "sign",
    NUMERIC,
    _sign,
    emit=exact.sign,
    emit_complex=complex_arithmetic.sign,
    tangent=_sign_tangent,
)
signbit = Elementwise("signbit", FLOATING, np.signbit, emit=formats.signbit, gives=_boolean)
copysign: Elementwise = Elementwise(
    "copysign",
    FLOATING,
    np.copysign,
    emit=formats.copysign,
    partials=lambda result, a, b: (copysign.of(1, a) * copysign.of(1, b), 0),
)


class _NextAfter(Elementwise):
    """A step is one unit of the dtype itself, so half precision cannot go through float32."""

    __slots__ = ()

    def reference(self, *arrays: Array, **_: Any) -> Any:
        a, b = arrays
        return np.where(a == b, b, self.numpy(a, b))

    def element(self, dtype: DType, *elements: Any, **_: Any) -> Expr:
        a, b = elements
        bits = values.stored(a, dtype)[0].bitcast(np.dtype(f"u{dtype.itemsize}"))
        stepped = _from_bits(exact.next_bits(a, b, bits), dtype)
        return select((a < b) | (a > b), stepped, select(a.eq(b), b, a + b))


nextafter = _NextAfter(
    "nextafter", FLOATING, np.nextafter, exact.next_bits, partials=lambda result, a, b: (1, 0)
)


def _on_floats(rounding: Callable[[Expr], Expr]) -> Callable[[Expr], Expr]:
    return lambda x: rounding(x) if x.dtype in FLOATING else x


floor = Elementwise("floor", REAL | dtypes.BOOLEAN, np.floor, emit=_on_floats(formats.floor))
ceil = Elementwise("ceil", REAL | dtypes.BOOLEAN, np.ceil, emit=_on_floats(formats.ceil))
trunc = Elementwise("trunc", REAL | dtypes.BOOLEAN, np.trunc, emit=_on_floats(formats.trunc))
rint = Elementwise(
    "rint",
    dtypes.INEXACT,
    np.rint,
    emit=formats.rint,
    emit_complex=lambda z: values.each(formats.rint, z),
)


def _floor_divide(a: Array, b: Array) -> Any:
    """With an infinity the standard asks for the plain quotient, where NumPy has NaN or -1."""
    if a.dtype in INTEGER:
        return a // b
    return np.where(np.isinf(a) | np.isinf(b), a / b, a // b)


floor_divide = Elementwise("floor_divide", REAL, _floor_divide, emit=division.floor_divide)
remainder = Elementwise(
    "remainder",
    REAL,
    np.remainder,
    emit=division.remainder,
    partials=lambda result, a, b: (1, -floor_divide.of(a, b)),
)
fmod = Elementwise(
    "fmod",
    REAL,
    np.fmod,
    emit=division.fmod,
    partials=lambda result, a, b: (1, rint.of((result - a) / b)),
)
gcd = Elementwise("gcd", INTEGER, np.gcd, emit=None)

bitwise_and = Elementwise("bitwise_and", _BITS, np.bitwise_and, emit=Expr.__and__)
bitwise_or = Elementwise("bitwise_or", _BITS, np.bitwise_or, emit=Expr.__or__)
bitwise_xor = Elementwise("bitwise_xor", _BITS, np.bitwise_xor, emit=Expr.__xor__)
bitwise_invert = Elementwise("bitwise_invert", _BITS, np.invert, emit=Expr.__invert__)
left_shift = Elementwise("left_shift", INTEGER, np.left_shift, emit=exact.left_shift)
right_shift = Elementwise("right_shift", INTEGER, np.right_shift, emit=exact.right_shift)
