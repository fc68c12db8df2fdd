"""Expressions evaluated by NumPy, as the reference for functions that NumPy does not have."""

from __future__ import annotations

import functools
from collections.abc import Callable
from typing import Any

import numpy as np

from lazyframe.dtypes import FLOAT32, Array, DType
from lazyframe.kernel.expr import Apply, Buffer, Call, Const, Expr, Opcode, load, walk
from lazyframe.kernel.index import Index


def _fma(a: Array, b: Array, c: Array) -> Any:
    return (a.astype(np.float64 if a.dtype == FLOAT32 else np.longdouble) * b + c).astype(a.dtype)


_INSTRUCTIONS: dict[Opcode, Callable[..., Any]] = {
    "add": np.add, "sub": np.subtract, "mul": np.multiply, "div": np.divide, "neg": np.negative,
    "abs": np.abs, "sqrt": np.sqrt, "floor": np.floor, "rint": np.rint, "copysign": np.copysign,
    "and": np.bitwise_and, "lt": np.less, "le": np.less_equal, "eq": np.equal,
    "select": np.where, "fma": _fma,
    "min": lambda a, b: np.where(a < b, a, b), "max": lambda a, b: np.where(a > b, a, b),
    "scale": lambda x, power: np.ldexp(x, power.astype(np.int32)),
}  # fmt: skip


@functools.cache
def _program(function: Callable[..., Expr], dtype: DType) -> list[Expr]:
    """Return the parts of a function of one number: its parameter first and its result last."""
    parameter = load(Buffer(dtype, 1), Index())
    return walk([parameter, function(parameter)])


def evaluate(function: Callable[..., Expr], x: Array) -> Any:
    """Return `function` of each element. A routine that has a ufunc's name is left to NumPy."""
    parameter, *parts = _program(function, x.dtype)
    found: dict[Expr, Any] = {parameter: x}
    for expr in parts:
        args = [found[arg] for arg in expr.args]
        match expr:
            case Const():
                found[expr] = np.array(expr.value, expr.dtype)
            case Apply(opcode="convert"):
                found[expr] = args[0].astype(expr.dtype)
            case Apply(opcode=opcode):
                found[expr] = _INSTRUCTIONS[opcode](*args)
            case Call(function=routine):
                ufunc = getattr(np, routine.__name__, None)
                found[expr] = ufunc(*args) if ufunc else evaluate(routine, *args)
    return found[parts[-1]]
