"""What users pass for arrays becomes nodes here, and nodes become values."""

from __future__ import annotations

import functools
import math
from collections.abc import Iterable, Sequence
from typing import Any, TypeAlias

import numpy as np

from lazyframe import dtypes, runtime
from lazyframe.devices import Cuda
from lazyframe.dtypes import INEXACT, Array, DType, Number, as_dtype
from lazyframe.errors import DTypeError, ShapeError, TraceError
from lazyframe.graph import Node, Op, constant
from lazyframe.primitives import views
from lazyframe.primitives.elementwise import cast
from lazyframe.primitives.sources import literal
from lazyframe.shapes import contiguous
from lazyframe.tensor import sharing
from lazyframe.tensor.frames import RuntimeNumber, current
from lazyframe.tensor.storage import located, read, view_of, wrap, write
from lazyframe.tensor.tensor import Tensor

# A tensor, another library's array, a number, or nested sequences of those.
ArrayLike: TypeAlias = Any
# Numbers are weak: they have no dtype until they meet an array.
Operand: TypeAlias = Node | Number | RuntimeNumber

NUMBERS = frozenset({bool, int, float, complex})


def operand(x: ArrayLike) -> Operand:
    """Return a number as it is, and the node of anything else."""
    if type(x) is Tensor:
        return read(x)
    if type(x) in NUMBERS or isinstance(x, RuntimeNumber):
        number: Operand = x
        return number
    return as_node(x)


def as_node(x: ArrayLike, dtype: DType | None = None) -> Node:
    """Return the present content of `x`, converted to `dtype` if there is one."""
    if isinstance(x, Tensor):
        node = read(x)
    elif isinstance(x, Node):
        node = x
    elif isinstance(x, RuntimeNumber):
        return x.node(dtype or as_dtype(x.kind))
    elif type(x) in NUMBERS and (dtype is not None or type(x) is float):
        return number_node(x, dtypes.FLOAT64 if dtype is None else dtype)
    elif type(x) in NUMBERS or isinstance(x, np.generic):
        node = literal(x, as_dtype(np.asarray(x).dtype))
    elif isinstance(x, list | tuple | range):
        return _nested(x, dtype)
    elif not isinstance(x, np.ndarray) and sharing.is_on_gpu(x):
        node = sharing.gpu_snapshot(x)
    else:
        array = foreign_array(x, dtype)
        node = current.get().take(array, as_dtype(array.dtype))
    return node if dtype is None or dtype is node.dtype else cast(node, dtype)


def foreign_array(x: Any, dtype: DType | None = None) -> Array:
    """Return a NumPy array for another library's, on the same memory where that is possible."""
    if isinstance(x, np.ndarray):
        return ordinary(x)
    if hasattr(x, "__dlpack__") and not hasattr(x, "__array_interface__"):
        return sharing.import_dlpack(x)
    if hasattr(x, "__array__"):
        return np.asarray(x)
    if x is None:  # which NumPy would take for NaN
        raise DTypeError("None is not an array or a number")
    array = np.asarray(x, None if dtype is dtypes.BFLOAT16 else dtype)  # which a cast rounds once
    if array.dtype == object and not array.ndim:
        raise DTypeError(
            f"an object of the class {type(x).__name__} is not an array or a number",
            remedy="For a transform to find the tensors in it, make it a dataclass or an nn.Module."
            if hasattr(x, "__dict__")
            else "",
        )
    return array


def ordinary(array: Array) -> Array:
    """Return a NumPy array, unless its class gives operations another meaning."""
    if type(array) is not np.ndarray:
        if isinstance(array, np.matrix):
            raise DTypeError(
                "an np.matrix is not supported", remedy="Convert it with asarray, and use @."
            )
        if isinstance(array, np.ma.MaskedArray):
            raise DTypeError(
                "a masked array is not supported", remedy="Pass its filled() values and its mask."
            )
    return array


def number_node(number: Any, dtype: DType) -> Node:
    """Return a Python number as a literal."""
    if type(number) is complex:  # the cache cannot tell the zeros in its parts apart
        return literal(number, dtype)
    return Node(_literal_op(number, not number and math.copysign(1, number), dtype), (), (), dtype)


@functools.lru_cache(maxsize=1024, typed=True)
def _literal_op(number: float, sign_of_zero: float, dtype: DType) -> Op:
    return literal(number, dtype).op


def from_array(array: Any) -> Node:
    """Return a node that takes over an array that the library has just made."""
    dtype = as_dtype(array.dtype)
    runtime.note_array(array.nbytes)
    return constant(np.require(array, dtype, ("C", "A", "W", "E")), dtype)


def _nested(items: Sequence[Any], dtype: DType | None) -> Node:
    if not _holds_arrays(items):
        return from_array(dtypes.array_of(items, dtype))
    parts = [as_node(item, dtype) for item in items]
    if len({part.shape for part in parts}) > 1:
        raise ShapeError("the items of this sequence differ in shape")
    dtype = common_dtype(parts)
    if all(type(part.value) is np.ndarray and not part.scopes for part in parts):
        return from_array(np.array([part.value for part in parts], dtype))
    rows = [views.reshape(cast(part, dtype), (1, *part.shape)) for part in parts]
    return views.concatenate(rows, 0)


def _holds_arrays(items: Sequence[Any]) -> bool:
    kinds = set(map(type, items)) - NUMBERS
    if any(issubclass(kind, Tensor | RuntimeNumber | np.ndarray) for kind in kinds):
        return True
    return bool(kinds) and any(_holds_arrays(x) for x in items if isinstance(x, list | tuple))


def common_dtype(operands: Iterable[Operand]) -> DType:
    """Return the dtype that the operands promote to."""
    strong, weak = {}, {}
    for x in operands:
        if isinstance(x, Node):
            strong[x.dtype] = True
        else:
            weak[x.kind if isinstance(x, RuntimeNumber) else type(x)] = True
    return dtypes.promote(tuple(strong), tuple(weak))


def promoted(*arrays: ArrayLike) -> list[Node]:
    """Return nodes of one dtype."""
    operands: list[Any] = list(map(operand, arrays))
    match operands:
        case [Node() as a, Node() as b] if a.dtype is b.dtype:
            return operands
    dtype = common_dtype(operands)
    return [as_node(x, dtype) for x in operands]


def as_tensor(x: ArrayLike) -> Tensor:
    return x if isinstance(x, Tensor) else wrap(as_node(x))


def new_array(node: Node) -> Tensor:
    """Return a tensor that `+=` changes in place even if it is 0-d, unlike a scalar result."""
    return wrap(node) if node.shape else view_of(wrap(node), contiguous(()))


def is_known(node: Node) -> bool:
    """Whether a node's value can be asked for."""
    return not node.scopes or not any(scope.is_abstract for scope in node.scopes)


def concrete(node: Node, *, leaves_graph: bool = False, remedy: str = "") -> Array:
    """Return a node's values on the host, which must not be changed.

    `leaves_graph` says that the numbers may be computed with, where no gradient can follow them.
    `remedy` is what the error advises if they are traced.
    """
    if node.scopes:
        runtime.require_concrete(node, remedy)
        if leaves_graph:
            require_detached(node)
    array = runtime.value_of(node)
    return np.asarray(array) if type(node.device) is Cuda else array


def require_detached(node: Node) -> None:
    """Raise `TraceError` unless a node's values can leave the library without losing a gradient."""
    runtime.require_concrete(node)
    if node.dtype in INEXACT and any(scope.is_open for scope in node.scopes):
        raise TraceError(
            f"this {node.type} is being differentiated, and its gradient would be lost",
            remedy="Compute with lazyframe's functions, or cut it off with lf.stop_gradient.",
        )


def require_castable(source: DType, target: DType, casting: Any = "same_kind") -> None:
    """Raise unless NumPy's rule `casting` allows the conversion."""
    if source is not target and not can_cast(source, target, casting):
        raise DTypeError(
            f"cannot cast {source} to {target} under the rule {casting!r}",
            remedy="Convert with astype.",
        )


def can_cast(source: DType, target: DType, casting: Any) -> bool:
    if dtypes.BFLOAT16 not in (source, target) or casting in ("no", "equiv", "unsafe"):
        return np.can_cast(source, target, casting)
    if casting == "safe":
        return dtypes.promote((source, target)) == target
    return np.can_cast(dtypes.widened(source), dtypes.widened(target), casting)


def deliver(result: Node, out: Any, casting: Any = "same_kind") -> Tensor:
    """Return a function's result as a new tensor, or written into its `out` argument."""
    if out is None:
        return wrap(result)
    given: Tensor = out[0] if isinstance(out, tuple) else out
    target = writable(given)
    require_castable(result.dtype, target.dtype, casting)
    write(target, views.broadcast_to(cast(result, target.dtype), target.shape))
    return given


def writable(x: Any) -> Tensor:
    """Return a tensor through which an argument can be changed in place."""
    if isinstance(x, np.ndarray):
        tensor = sharing.shared_tensor(ordinary(x))
        current.get().borrow(x, located(tensor).base)
        return tensor
    if not isinstance(x, Tensor):
        raise TypeError(f"only an array can be written to, and not a {type(x).__name__}")
    return x
