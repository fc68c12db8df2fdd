"""The parts of floating-point numbers, and their special values."""

import math
from typing import Any

from lazyframe import functions as f
from lazyframe.dtypes import COMPLEX, FLOAT64, INEXACT, INT32, INT64
from lazyframe.errors import DTypeError
from lazyframe.functions.arithmetic import as_floating
from lazyframe.functions.ufuncs import deliver_pair, ufunc
from lazyframe.primitives.arithmetic import make_complex
from lazyframe.tensor.operands import ArrayLike, as_node, as_tensor, deliver
from lazyframe.tensor.storage import read
from lazyframe.tensor.tensor import Tensor

__all__ = ["frexp", "ldexp", "modf", "nan_to_num", "spacing"]


def _times_power_of_two(x: Tensor, exponent: Tensor) -> Tensor:
    """Scale a float64 in two steps, as the whole factor may be beyond the format."""
    for part in (exponent // 2, exponent - exponent // 2):
        x = x * ((part + 1023) << 52).view(FLOAT64)
    return x


def _split(x: Tensor) -> tuple[Tensor, Tensor]:
    """Return a float64 as a fraction and an int64 exponent."""
    is_tiny = abs(x) < 1
    field = (f.where(is_tiny, x * 2.0**64, x).view(INT64) >> 52) & 0x7FF
    exponent = f.where(f.isfinite(x) & (x != 0), field - f.where(is_tiny, 1022 + 64, 1022), 0)
    return _times_power_of_two(x, -exponent), exponent


def frexp(x: ArrayLike, /, *outs: Any, out: Any = (), where: Any = True) -> tuple[Tensor, Tensor]:
    """Return a fraction of magnitude in [0.5, 1), and the power of two that it is scaled by."""
    x = as_floating(x)
    fraction, exponent = _split(x.astype(FLOAT64))
    return deliver_pair(fraction.astype(x.dtype), exponent.astype(INT32), outs or out, where)


@ufunc
def ldexp(x1: ArrayLike, x2: ArrayLike, /) -> Tensor:
    """Return `x1 * 2**x2`, rounded once."""
    x, shift = as_floating(x1), as_tensor(x2)
    if shift.dtype.kind not in "biu":
        raise DTypeError(f"ldexp needs an integer exponent, not {shift.dtype}")
    fraction, exponent = _split(x.astype(FLOAT64))
    exponent = f.clip(exponent + f.clip(shift, -4096, 4096).astype(INT64), -1100, 1100)
    return _times_power_of_two(fraction, exponent).astype(x.dtype)


def modf(x: ArrayLike, /, *outs: Any, out: Any = (), where: Any = True) -> tuple[Tensor, Tensor]:
    """Return the fractional and the whole part, both with the sign of `x`."""
    x = as_floating(x)
    fraction = f.copysign(f.where(f.isinf(x), 0, x - f.trunc(x)), x)
    return deliver_pair(fraction, f.trunc(x), outs or out, where)


@ufunc
def spacing(x: ArrayLike, /) -> Tensor:
    """Return the step from `x` to the next number away from zero."""
    start = as_floating(x)
    if start.dtype == f.float16:  # for which NumPy always steps upwards
        return f.where(f.isinf(start), math.nan, f.nextafter(start, math.inf) - start)
    return f.where(start < 0, f.nextafter(start, -math.inf), f.nextafter(start, math.inf)) - start


def nan_to_num(
    x: ArrayLike,
    copy: bool = True,
    nan: ArrayLike = 0.0,
    posinf: ArrayLike = None,
    neginf: ArrayLike = None,
) -> Tensor:
    """Replace NaN and the infinities, by default with zero and the largest numbers."""
    x = as_tensor(x)
    result = read(x)
    if x.dtype in COMPLEX:
        parts = (nan_to_num(part(x), True, nan, posinf, neginf) for part in (f.real, f.imag))
        result = make_complex(*map(read, parts))
    elif x.dtype in INEXACT:
        largest = f.finfo(x).max
        for found, value in (
            (f.isnan(x), nan),
            (x == math.inf, largest if posinf is None else posinf),
            (x == -math.inf, -largest if neginf is None else neginf),
        ):
            result = read(f.where(found, as_node(value, x.dtype), result))
    return deliver(result, None if copy else x)
