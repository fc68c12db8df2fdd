"""Applying elementwise primitives with NumPy's promotion, keywords and ufunc methods."""

from __future__ import annotations

import functools
from collections.abc import Callable
from typing import Any

from lazyframe import dtypes
from lazyframe.dtypes import BOOL, COMPLEX, FLOAT16, FLOAT64, FLOATING, INT8, INTEGER, DType
from lazyframe.graph import Node
from lazyframe.primitives import elementwise
from lazyframe.primitives.elementwise import Elementwise, cast
from lazyframe.tensor.frames import current
from lazyframe.tensor.operands import (
    ArrayLike,
    Operand,
    as_node,
    common_dtype,
    deliver,
    number_node,
    operand,
    output_tensor,
    require_castable,
)
from lazyframe.tensor.storage import read, wrap
from lazyframe.tensor.tensor import Tensor

# The dtypes that a Python number of each type leaves as they are.
_KEEPS: dict[type, frozenset[DType]] = {float: FLOATING | COMPLEX, int: dtypes.NUMERIC}


def apply(op: Elementwise, *arrays: ArrayLike) -> Tensor:
    """Record an elementwise primitive, in the dtype that NumPy would compute it in."""
    operands = [operand(x) for x in arrays]
    dtype = computing_dtype(op, operands)
    return wrap(op(*[as_node(x, dtype) for x in operands]))


def computing_dtype(op: Elementwise, operands: list[Operand]) -> DType:
    dtype = common_dtype(operands)
    if dtype in op.accepts or (dtype is not BOOL and dtype not in INTEGER):
        return dtype
    if op is elementwise.divide:
        return FLOAT64
    if INT8 in op.accepts:  # NumPy refuses to subtract or negate bools
        return BOOL if op.name in ("subtract", "negative", "sign") else INT8
    strong = [x.dtype for x in operands if isinstance(x, Node)]
    if any(own is not BOOL for own in strong):
        return dtypes.promote((*strong, FLOAT16))
    return dtypes.promote((dtype, FLOAT16))


def binary(op: Elementwise, a: ArrayLike, b: ArrayLike) -> Tensor:
    """Do what `apply` does, with a short path for operands that need no promotion."""
    frame = current.get()
    x = (a._node if a._frame is frame and a._node else read(a)) if type(a) is Tensor else None
    y = (b._node if b._frame is frame and b._node else read(b)) if type(b) is Tensor else None
    if x and not y and x.dtype in _KEEPS.get(type(b), ()) and x.dtype in op.accepts:
        y = number_node(b, x.dtype)
    elif y and not x and y.dtype in _KEEPS.get(type(a), ()) and y.dtype in op.accepts:
        x = number_node(a, y.dtype)
    elif not (x and y and x.dtype is y.dtype and x.dtype in op.accepts):
        return apply(op, x or a, y or b)
    if x.scopes or y.scopes or op.gives or (x.shape != y.shape and x.shape and y.shape):
        return wrap(op(x, y))
    return wrap(Node(op, (x, y), x.shape or y.shape, x.dtype))


class ufunc:
    """An elementwise function, which also takes `out`, `where`, `dtype` and `casting`."""

    __name__: str

    def __init__(self, function: Callable[..., Tensor]) -> None:
        functools.update_wrapper(self, function)
        self.function = function
        self.nin = function.__code__.co_argcount

    def __repr__(self) -> str:
        return f"<ufunc {self.__name__!r}>"

    def __reduce__(self) -> str:
        return self.__name__

    def __call__(self, *arrays: ArrayLike, **options: Any) -> Tensor:
        if options or len(arrays) > self.nin:
            return self._with_options(arrays[: self.nin], *arrays[self.nin :], **options)
        return self.function(*arrays)

    def _with_options(
        self,
        arrays: tuple[ArrayLike, ...],
        out: Any = None,
        *,
        where: ArrayLike = True,
        dtype: Any = None,
        casting: str = "same_kind",
        order: str = "K",
        subok: bool = True,
    ) -> Tensor:
        if dtype is not None:
            dtype, operands = dtypes.as_dtype(dtype), [operand(x) for x in arrays]
            if dtype is not BOOL:
                for x in operands:
                    own = x.dtype if isinstance(x, Node) else common_dtype([as_node(0, dtype), x])
                    require_castable(own, dtype, casting)
                arrays = tuple(wrap(as_node(x, dtype)) for x in operands)
        result = read(self.function(*arrays))
        result = cast(result, dtype or result.dtype)
        if where is not True:
            old = as_node(0, result.dtype) if out is None else read(output_tensor(out))
            require_castable(result.dtype, old.dtype, casting)
            result = elementwise.where(as_node(where, BOOL), cast(result, old.dtype), old)
        return deliver(result, out, casting)
