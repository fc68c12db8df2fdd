"""Conversions between wider numbers and the bits of float16 and bfloat16."""

from lazyframe.dtypes import DType
from lazyframe.kernel.expr import Expr


def widen(bits: Expr, dtype: DType) -> Expr:
    """Return the float32 that a uint16 stands for."""
    raise NotImplementedError


def narrow(x: Expr, dtype: DType) -> Expr:
    """Return the nearest value of `dtype` to any real `x`, ties to even, as a uint16."""
    raise NotImplementedError
