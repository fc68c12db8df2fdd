"""Conversions between wider numbers and the bits of float16 and bfloat16."""

from lazyframe.dtypes import FLOAT16, FLOAT32, FLOAT64, INTEGER, UINT16, UINT32, DType
from lazyframe.kernel.expr import Apply, Call, Expr, routine, select
from lazyframe.kernel.math.formats import is_nan


def _from_bfloat16(bits: Expr) -> Expr:
    return (bits.to(UINT32) << 16).bitcast(FLOAT32)


@routine
def _to_bfloat16(x: Expr) -> Expr:
    bits = x.bitcast(UINT32)
    rounded = bits + 0x7FFF + ((bits >> 16) & 1)
    return (select(is_nan(x), bits | 0x400000, rounded) >> 16).to(UINT16)


@routine
def _round_to_odd(x: Expr) -> Expr:
    """Return a float32 that rounds to the same half as the float64 `x` does."""
    nearest = x.to(FLOAT32)
    back = nearest.to(FLOAT64)
    truncated = nearest.bitcast(UINT32) - (abs(back) > abs(x)).to(UINT32)
    return (truncated | back.ne(x).to(UINT32)).bitcast(FLOAT32)


def widen(bits: Expr, dtype: DType) -> Expr:
    """Return the float32 that a uint16 stands for."""
    if dtype == FLOAT16:
        return Apply(FLOAT32, (bits,), "from_float16")
    return Call(FLOAT32, (bits,), _from_bfloat16)


def narrow(x: Expr, dtype: DType) -> Expr:
    """Return the nearest value of `dtype` to any real `x`, ties to even, as a uint16."""
    if len(x.args) == 1 and x.args[0].dtype == UINT16 and x is widen(x.args[0], dtype):
        return x.args[0]
    if x.dtype in INTEGER and x.dtype.itemsize == 8:  # to odd as well, so that a float64 holds it
        odd = ((x >> 11) | (x & 0x7FF).ne(0).to(x.dtype)) << 11
        x = select(abs(x.to(FLOAT64)) < 2.0**53, x, odd)
    is_exact = x.dtype == FLOAT32 or x.dtype.itemsize < 4
    single = x.to(FLOAT32) if is_exact else _round_to_odd(x.to(FLOAT64))
    return Apply(UINT16, (single,), "to_float16") if dtype == FLOAT16 else _to_bfloat16(single)
