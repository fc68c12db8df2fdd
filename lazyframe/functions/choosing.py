"""Choosing elements by conditions."""

from collections.abc import Sequence
from typing import Any, overload

from lazyframe.dtypes import BOOL
from lazyframe.errors import ShapeError
from lazyframe.functions.shaping import atleast_1d, broadcast_to, ravel
from lazyframe.functions.ufuncs import converted
from lazyframe.primitives import elementwise, views
from lazyframe.tensor.indexing import fitted
from lazyframe.tensor.operands import ArrayLike, as_node, as_tensor, promoted, writable
from lazyframe.tensor.places import true_positions
from lazyframe.tensor.recipes import memoised
from lazyframe.tensor.storage import read, wrap, write
from lazyframe.tensor.tensor import Tensor

__all__ = [
    "argwhere", "compress", "copyto", "extract", "flatnonzero", "nonzero", "piecewise", "select",
    "where",
]  # fmt: skip


@overload
def where(condition: ArrayLike, /) -> tuple[Tensor, ...]: ...
@overload
def where(condition: ArrayLike, x: ArrayLike, y: ArrayLike, /) -> Tensor: ...
@memoised
def where(condition: ArrayLike, x: ArrayLike = None, y: ArrayLike = None, /) -> Any:
    """Return `x` where the condition holds and `y` elsewhere. Alone, the condition is `nonzero`."""
    if x is None and y is None:
        return nonzero(condition)
    return wrap(elementwise.where(as_node(condition, BOOL), *promoted(x, y)))


def nonzero(a: ArrayLike) -> tuple[Tensor, ...]:
    """Return the positions of the true elements, as one tensor for each axis."""
    return tuple(map(wrap, true_positions(as_node(a, BOOL))))


def flatnonzero(a: ArrayLike) -> Tensor:
    """Return the flat positions of the true elements."""
    return nonzero(ravel(a))[0]


def argwhere(a: ArrayLike) -> Tensor:
    """Return a row with the position of each true element."""
    columns = [read(x[:, None]) for x in nonzero(atleast_1d(a))]
    return wrap(views.concatenate(columns, 1))[:, : as_tensor(a).ndim]


def compress(
    condition: ArrayLike, a: ArrayLike, axis: int | None = None, out: Tensor | None = None
) -> Tensor:
    """Return the slices along an axis for which a condition holds."""
    (chosen,) = nonzero(condition)
    return as_tensor(a).take(chosen, axis, out)


def extract(condition: ArrayLike, arr: ArrayLike) -> Tensor:
    """Return the elements for which a condition holds."""
    return compress(ravel(condition), arr)


def select(
    condlist: Sequence[ArrayLike], choicelist: Sequence[ArrayLike], default: ArrayLike = 0
) -> Tensor:
    """Return, for each element, the choice of the first condition that holds."""
    if len(condlist) != len(choicelist) or not len(condlist):
        raise ShapeError("select needs at least one condition, and a choice for each")
    *choices, result = promoted(*choicelist, default)
    for condition, choice in reversed(list(zip(condlist, choices, strict=True))):
        result = elementwise.where(as_node(condition), choice, result)
    return wrap(result)


def piecewise(
    x: ArrayLike, condlist: Any, funclist: Sequence[Any], *args: Any, **kw: Any
) -> Tensor:
    """Apply each elementwise function, or take each constant, where its condition holds.

    A later piece wins, and one more function than conditions serves where none holds.
    """
    x, conditions = as_tensor(x), atleast_1d(condlist)
    conditions = conditions[None] if conditions.ndim == x.ndim else conditions
    if len(funclist) - len(conditions) not in (0, 1):
        raise ShapeError(f"{len(conditions)} conditions need as many functions, or one more")
    pieces = [as_node(f(x, *args, **kw) if callable(f) else f, x.dtype) for f in funclist]
    result = broadcast_to(pieces.pop() if pieces[len(conditions) :] else x.dtype.type(), x.shape)
    for condition, piece in zip(conditions, pieces, strict=True):
        result = where(condition, piece, result)
    return result


def copyto(
    dst: Tensor, src: ArrayLike, casting: str = "same_kind", where: ArrayLike = True
) -> None:
    """Copy into `dst` where a condition holds."""
    target = writable(dst)
    node = fitted(converted(src, target.dtype, casting), target.dtype, target.shape)
    if where is not True:
        node = elementwise.where(fitted(where, BOOL, target.shape), node, read(target))
    write(target, node)
