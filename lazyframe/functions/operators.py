"""Python's operators on tensors."""

from typing import Any

from lazyframe.errors import ShapeError
from lazyframe.functions.creation import full_like
from lazyframe.functions.ufuncs import ufunc
from lazyframe.tensor.frames import RuntimeNumber
from lazyframe.tensor.indexing import Selection, get_item, set_item
from lazyframe.tensor.operands import NUMBERS, deliver
from lazyframe.tensor.storage import read
from lazyframe.tensor.tensor import Tensor

__all__ = ["compare", "forward", "get_item", "in_place", "reflected", "set_item"]

_USUAL = NUMBERS | {Tensor}
_DECLINED: Tensor = NotImplemented


def _is_operand(x: Any) -> bool:
    """Whether `x` is ours to handle. If not, Python gives it its turn."""
    if isinstance(x, list | tuple | range | int | float | RuntimeNumber):
        return True
    is_array = hasattr(x, "__array__") or hasattr(x, "__dlpack__")
    return is_array and getattr(x, "__array_ufunc__", True) is not None


def _is_count(x: Tensor) -> bool:
    return not x._view and not x.shape and x.dtype.kind in "iu"


def forward(op: ufunc, tensor: Tensor, other: Any) -> Tensor:
    return op.function(tensor, other) if type(other) in _USUAL or _is_operand(other) else _DECLINED


def compare(op: ufunc, tensor: Tensor, other: Any) -> Tensor:
    """Apply `==` or `!=`. No element equals None or a text."""
    if other is None or isinstance(other, str | bytes):
        return full_like(tensor, op.__name__ == "not_equal", bool)[()]
    return forward(op, tensor, other)


def reflected(op: ufunc, tensor: Tensor, other: Any) -> Tensor:
    if type(other) in (list, tuple) and op.__name__ == "multiply" and _is_count(tensor):
        return _DECLINED  # `[0] * n` repeats the list
    return op.function(other, tensor) if type(other) in _USUAL or _is_operand(other) else _DECLINED


def in_place(op: ufunc, tensor: Tensor, other: Any) -> Tensor:
    if type(tensor) is Selection:
        node = tensor.masked.spread(other, None)
        if node is None:
            raise tensor.error
        is_weak = type(other) in NUMBERS or isinstance(other, RuntimeNumber)
        op(tensor.whole, other if is_weak else node, out=tensor.whole)
        return tensor
    result = forward(op, tensor, other)
    if result is _DECLINED or not (tensor._view or tensor.shape):  # a scalar is never changed
        return result
    if result.shape != tensor.shape:
        raise ShapeError(f"a result of shape {result.shape} does not fit into shape {tensor.shape}")
    return deliver(read(result), tensor)
