"""The instructions that only some processors have, defined by those that all of them have."""

from __future__ import annotations

import math
from collections.abc import Callable

import numpy as np

from lazyframe.dtypes import FLOAT32, INT32, UINT16, UINT32
from lazyframe.kernel.expr import Expr, Opcode, fma, select
from lazyframe.kernel.math.formats import FORMATS, bits, flip_sign, is_nan


def scale(x: Expr, power: Expr) -> Expr:
    """Return `x * 2 ** power`, where `power` is whole and each half of it is a normal exponent.

    It rounds once if scaling by the first half is exact.
    """
    form = FORMATS[x.dtype]
    twice_biased = bits(power + (form.shifter + 2 * form.bias)).bitcast(form.unsigned)
    first = twice_biased >> 1
    for biased in (first, twice_biased - first):
        x = x * (biased << form.fraction).bitcast(x.dtype)
    return x


def _split(x: Expr) -> tuple[Expr, Expr]:
    """Return the mantissa and the exponent of a positive finite number."""
    form = FORMATS[x.dtype]
    is_subnormal = x < form.tiny
    normal = bits(select(is_subnormal, x / form.epsilon, x)).bitcast(form.unsigned)
    # Adding half a unit carries into the exponent from 1.5 on.
    biased = (normal + (1 << (form.fraction - 1))) >> form.fraction
    mantissa = normal - ((biased - form.bias) << form.fraction)
    shifted = (biased | np.array(form.shifter, x.dtype).view(form.unsigned).item()).bitcast(x.dtype)
    zero = form.shifter + form.bias
    return mantissa.bitcast(x.dtype), shifted - select(
        is_subnormal, x.like(zero + form.fraction), zero
    )


def mantissa(x: Expr) -> Expr:
    """Return `x / 2 ** exponent(x)`, which is in [0.75, 1.5). It is 1 for zero and infinity."""
    return select(x > 0, _split(x)[0], select(x.eq(0), x.like(1), math.nan))


def exponent(x: Expr) -> Expr:
    """Return a whole number near `log2(x)`. Like `mantissa`, it is NaN below zero."""
    positive = select(x < math.inf, _split(x)[1], x)
    return select(x > 0, positive, select(x.eq(0), x.like(-math.inf), math.nan))


def from_float16(half: Expr) -> Expr:
    """Return the float32 that the uint16 bits of a float16 stand for."""
    wide = half.to(INT32)
    moved = (wide & 0x7FFF) << 13
    special = (moved | 0x7F800000).bitcast(FLOAT32)
    size = select(moved >= 0x7C00 << 13, special, moved.bitcast(FLOAT32) * 2.0**112)
    return flip_sign(size, wide << 16)


def to_float16(x: Expr) -> Expr:
    """Return the uint16 bits of the nearest float16 to a float32."""
    size = bits(abs(x))
    normal = (size - (112 << 23) + 0xFFF + ((size >> 13) & 1)) >> 13
    subnormal = bits(fma(abs(x), 2.0**24, 2.0**23)) & 0x7FF
    special = select(is_nan(x), size.like(0x7E00), 0x7C00)
    half = select(abs(x) < 2.0**-14, subnormal, select(abs(x) < 65520, normal, special))
    return half.to(UINT16) | ((x.bitcast(UINT32) >> 16).to(UINT16) & 0x8000)


DEFINITIONS: dict[Opcode, Callable[..., Expr]] = {
    "scale": scale,
    "mantissa": mantissa,
    "exponent": exponent,
    "from_float16": from_float16,
    "to_float16": to_float16,
}
