"""Applying elementwise primitives with NumPy's promotion, keywords and ufunc methods."""

import functools
import inspect
import itertools
import math
from collections.abc import Callable
from typing import Any

import numpy as np

from lazyframe import dtypes
from lazyframe import functions as f
from lazyframe.dtypes import BOOL, COMPLEX, FLOAT16, FLOAT64, FLOATING, INT8, INTEGER, DType
from lazyframe.functions import folding
from lazyframe.functions.bridge import Bridged
from lazyframe.graph import Node
from lazyframe.primitives import elementwise, reductions, trees, views
from lazyframe.primitives.elementwise import Elementwise, cast
from lazyframe.primitives.sources import StopGradient
from lazyframe.shapes import as_axis
from lazyframe.tensor.frames import current
from lazyframe.tensor.indexing import combine_at
from lazyframe.tensor.operands import (
    ArrayLike,
    Operand,
    as_node,
    common_dtype,
    deliver,
    number_node,
    operand,
    promoted,
    require_castable,
    writable,
)
from lazyframe.tensor.recipes import memoised
from lazyframe.tensor.storage import read, wrap
from lazyframe.tensor.tensor import Tensor

# The dtypes that a Python number of each type leaves as they are.
_KEEPS: dict[type, frozenset[DType]] = {float: FLOATING | COMPLEX, int: dtypes.NUMERIC}

_REDUCTIONS = {
    "add": reductions.SUM,
    "multiply": reductions.PRODUCT,
    "maximum": reductions.MAX,
    "minimum": reductions.MIN,
    "bitwise_and": reductions.AND,
    "bitwise_or": reductions.OR,
    "bitwise_xor": reductions.XOR,
    "logical_and": reductions.AND,
    "logical_or": reductions.OR,
    "logical_xor": reductions.XOR,
}
# The other functions whose operands may be combined in any order.
_REORDERABLE = {"fmax", "fmin", "gcd", "lcm", "hypot", "logaddexp", "logaddexp2"}


@memoised
def apply(op: Elementwise, *arrays: ArrayLike) -> Tensor:
    """Record an elementwise primitive, in the dtype that NumPy would compute it in."""
    operands = list(map(operand, arrays))
    if len(operands) == 1 and type(x := operands[0]) is Node and x.dtype in op.accepts:
        return wrap(op(x))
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
        return apply(op, a, b)
    if x.scopes or y.scopes or (x.shape != y.shape and x.shape and y.shape):
        return wrap(op(x, y))
    if x.device is not y.device and x.device and y.device:
        return wrap(op(x, y))  # which refuses
    dtype = op.gives(x.dtype) if op.gives else x.dtype
    return wrap(Node(op, (x, y), x.shape or y.shape, dtype, x.scopes, x.device or y.device))


def converted(x: ArrayLike, dtype: DType, casting: str) -> Node:
    """Return `x` in a dtype, if the rule `casting` allows that. A Python number is weak."""
    value = operand(x)
    own = common_dtype([value] if isinstance(value, Node) else [value, as_node(0, dtype)])
    require_castable(own, dtype, casting)
    return as_node(value, dtype)


def deliver_where(result: Node, out: Any, where: ArrayLike, casting: str = "same_kind") -> Tensor:
    """Do what `deliver` does, but leave the old values, or zeros, where a condition fails."""
    out = out[0] if type(out) is tuple else out
    if where is not True:
        old = as_node(0, result.dtype) if out is None else as_node(out)
        result = elementwise.where(as_node(where, BOOL), converted(result, old.dtype, casting), old)
    return deliver(result, out, casting)


def deliver_pair(a: Tensor, b: Tensor, outs: Any, where: ArrayLike) -> tuple[Tensor, Tensor]:
    """Deliver the two results of a function, which may have an `out` for the first or for both."""
    first, second = [*outs, None, None][:2]
    return deliver_where(read(a), first, where), deliver_where(read(b), second, where)


class ufunc:
    """An elementwise function, which also takes `out`, `where`, `dtype` and `casting`."""

    __name__: str

    def __init__(self, function: Callable[..., Tensor]) -> None:
        functools.update_wrapper(self, function)
        self.function = function
        self.nin = inspect.unwrap(function).__code__.co_argcount
        self._kind = _REDUCTIONS.get(function.__name__)

    def __getattr__(self, name: str) -> Any:
        """Lend NumPy's other attributes and methods, such as `identity` and `reduceat`."""
        if name.startswith("_"):
            raise AttributeError(name)
        return getattr(Bridged(getattr(np, self.__name__), self.__name__), name)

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
        dtype = None if dtype is None else dtypes.as_dtype(dtype)
        if dtype is not None and dtype is not BOOL:
            arrays = tuple(wrap(converted(x, dtype, casting)) for x in arrays)
        return deliver_where(as_node(self.function(*arrays), dtype), out, where, casting)

    def _folded_operand(self, array: ArrayLike, dtype: Any, out: Any) -> Node:
        x = folding.folded_operand(self._kind, array, dtype, out)
        if self._kind in (reductions.SUM, reductions.PRODUCT):
            return x
        nothing = wrap(views.zeros((0,), x.dtype))  # which has no value to be refused
        return cast(x, self.function(nothing, nothing).dtype)

    def _combined(self, a: trees.Parts, b: trees.Parts) -> trees.Parts:
        return [read(self.function(wrap(a[0]), wrap(b[0])))]

    def reduce(
        self,
        array: ArrayLike,
        axis: Any = 0,
        dtype: Any = None,
        out: Tensor | None = None,
        keepdims: bool = False,
        initial: ArrayLike = None,
        where: ArrayLike = True,
    ) -> Tensor:
        """Combine the elements along axes."""
        x = self._folded_operand(array, dtype, out)
        if self._kind:
            return folding.folded(self._kind, x, axis, x.dtype, out, keepdims, initial, where)
        axes = folding.folded_axes(x, axis)
        kept = [i for i in range(x.ndim) if i not in axes]
        shape = folding.kept_shape(x.shape, axes) if keepdims else [x.shape[i] for i in kept]
        count = math.prod(x.shape[i] for i in axes)
        initial = self.identity if initial is None else initial  # so hypot and gcd drop a sign
        if initial is None and (not count or where is not True):
            raise ValueError(f"this reduction with {self.__name__} needs `initial`")
        rows, masks = (
            f.broadcast_to(each, x.shape).transpose(*axes, *kept).reshape(count, *shape)
            for each in (x, where)
        )
        if self.__name__ == "logaddexp" and where is True and count:
            rows = _log_of_sum(rows)
        elif self.__name__ in _REORDERABLE and where is True and count:
            rows = wrap(trees.tree_total(self._combined, [read(rows)])[0])
        total = rows[0] if initial is None else f.full(shape, initial, x.dtype)
        for i in range(initial is None, len(rows)):
            new = self.function(total, rows[i])
            total = new if where is True else f.where(masks[i], new, total)
        return deliver(read(total), out, "unsafe")

    def accumulate(
        self, array: ArrayLike, axis: int = 0, dtype: Any = None, out: Tensor | None = None
    ) -> Tensor:
        """Return the running results along an axis."""
        x = self._folded_operand(array, dtype, out)
        axis = as_axis(folding.only_axis(x, axis), x.ndim)
        if self._kind:
            return folding.accumulated(self._kind, x, axis, x.dtype, out)
        if x.size and self.__name__ in _REORDERABLE:
            x = trees.tree_running(self._combined, [x], axis)[0]
        elif x.size:
            x = read(f.stack(itertools.accumulate(f.unstack(x, axis=axis), self.function), axis))
        return deliver(x, out, "unsafe")

    def outer(self, a: ArrayLike, b: ArrayLike, /, **options: Any) -> Tensor:
        """Apply the function to each pair of an element of `a` and one of `b`."""
        x, y = as_node(a), as_node(b)
        return self(views.reshape(x, x.shape + (1,) * y.ndim), y, **options)

    def at(self, a: Tensor, indices: Any, *b: ArrayLike) -> None:
        """Apply the function in place, as often as `indices` names each element."""
        target = writable(a)
        is_logical = self.__name__.startswith("logical")
        kind = reductions.SUM if self.__name__ == "subtract" else self._kind
        if kind is None or (is_logical and target.dtype is not BOOL):
            self.__getattr__("at")(target, indices, *b)
            return
        (value,) = (as_node(x, BOOL) for x in b) if is_logical else promoted(target, *b)[1:]
        combine_at(target, indices, value if self._kind else elementwise.negative(value), kind)


def _log_of_sum(rows: Tensor) -> Tensor:
    """Return `logaddexp` of all the rows, as one row, for one exponential of each element."""
    wide = rows.astype(dtypes.widened(rows.dtype))
    peak = wrap(StopGradient()(read(wide.max(0, keepdims=True))))
    gaps = wide - (peak := f.where(f.isfinite(peak), peak, 0))
    ones = (gaps == 0).astype(wide.dtype)  # kept apart, or they would swamp a small rest
    rest = (f.exp(gaps) - ones).sum(0) + (ones.sum(0) - 1)
    return (peak + f.log1p(rest)).astype(rows.dtype)
