"""Sorting, searching what is sorted, and sets."""

from itertools import compress
from typing import Any, NamedTuple

import numpy as np

from lazyframe import functions as f
from lazyframe.devices import CPU
from lazyframe.dtypes import BOOL, COMPLEX64, COMPLEX128, INT64, INTEGER, UINT64, widened
from lazyframe.errors import DTypeError
from lazyframe.functions.folding import require, require_choice
from lazyframe.functions.positions import as_indices
from lazyframe.graph import ArrayType, Node, Op
from lazyframe.primitives.arithmetic import less, minimum
from lazyframe.primitives.elementwise import Term, equal
from lazyframe.primitives.indexing import Gather, Scatter
from lazyframe.primitives.sorting import ArgPartition, ArgSort, Partition, SearchSorted, Sort
from lazyframe.primitives.sources import literal
from lazyframe.primitives.views import slice_axis, view, zeros
from lazyframe.shapes import Layout, as_shape, contiguous
from lazyframe.tensor.operands import ArrayLike, as_node, as_tensor, concrete, from_array, promoted
from lazyframe.tensor.storage import wrap
from lazyframe.tensor.tensor import Tensor
from lazyframe.transforms.bodies import closed, picks, variable
from lazyframe.transforms.branches import Cond

__all__ = [
    "argpartition", "argsort", "digitize", "isin", "lexsort", "partition", "searchsorted", "sort",
    "sort_complex", "unique", "unique_all", "unique_counts", "unique_inverse", "unique_values",
]  # fmt: skip

# Up to this many members, comparing with each is faster than sorting them.
MOST_MEMBERS_COMPARED = 8
LEAST_LOOKED_UP = 1 << 16  # elements, from which a table of members is worth a branch


def _by_rows(op: Op, a: ArrayLike, axis: int | None, order: Any, descending: bool) -> Tensor:
    """Sort along an axis. Reversing before and after keeps equal elements in their order."""
    if order is not None:
        raise DTypeError("`order` names fields, and structured dtypes are not supported")
    x = f.ravel(a) if axis is None else f.moveaxis(a, axis, -1)
    rows = wrap(op(as_node(f.flip(x, -1) if descending else x, widened(x.dtype))))
    if descending:
        rows = f.flip(rows if type(op) is Sort else x.shape[-1] - 1 - rows, -1)
    return f.moveaxis(rows, -1, axis or 0).astype(
        x.dtype if type(op) in (Sort, Partition) else INT64
    )


def _ranks(a: ArrayLike, kth: Any, axis: int | None) -> set[int]:
    count, ranks = f.size(a, axis), as_shape(kth)
    if count and not all(-count <= rank < count for rank in ranks):
        raise ValueError(f"kth={kth} is out of bounds for an axis of size {count}")
    return {rank % count for rank in ranks if count}


def sort(
    a: ArrayLike,
    axis: int | None = -1,
    kind: str | None = None,
    order: None = None,
    *,
    stable: bool | None = True,
    descending: bool = False,
) -> Tensor:
    """Return a sorted copy. The sort is always stable, and takes NaN for the largest."""
    return _by_rows(Sort(), a, axis, order, descending)


def argsort(
    a: ArrayLike,
    axis: int | None = -1,
    kind: str | None = None,
    order: None = None,
    *,
    stable: bool | None = True,
    descending: bool = False,
) -> Tensor:
    """Return the positions that `sort` takes its elements from."""
    x = as_tensor(a)
    return _by_rows(ArgSort(), x if x.ndim else x[None], axis, order, descending)


def sort_complex(a: ArrayLike) -> Tensor:
    """Return complex numbers, sorted by their real parts and then by their imaginary parts."""
    x = sort(a)
    is_narrow = x.dtype.kind in "iu" and x.itemsize <= 2
    return x if x.dtype.kind == "c" else x.astype(COMPLEX64 if is_narrow else COMPLEX128)


def partition(
    a: ArrayLike, kth: Any, axis: int | None = -1, kind: str = "introselect", order: None = None
) -> Tensor:
    """Return a copy with the smaller elements before position `kth`."""
    ranks = _ranks(a, kth, axis)  # for several, a full sort is the faster
    return _by_rows(Partition(*ranks) if len(ranks) == 1 else Sort(), a, axis, order, False)


def argpartition(
    a: ArrayLike, kth: Any, axis: int | None = -1, kind: str = "introselect", order: None = None
) -> Tensor:
    """Return the positions of the elements, with those of the smaller before position `kth`."""
    ranks = _ranks(a, kth, axis)
    return _by_rows(ArgPartition(*ranks) if len(ranks) == 1 else ArgSort(), a, axis, order, False)


def lexsort(keys: ArrayLike, axis: int = -1) -> Tensor:
    """Return the positions that sort by the last key, then by the one before it, and so on."""
    first, *others = keys
    if not as_tensor(first).ndim:  # one element is in order
        return as_tensor(0)
    order = argsort(first, axis)
    for key in others:
        order = f.take_along_axis(order, argsort(f.take_along_axis(key, order, axis), axis), axis)
    return order


def searchsorted(
    a: ArrayLike, v: ArrayLike, side: Any = "left", sorter: ArrayLike = None
) -> Tensor:
    """Return where values would go into a sorted vector, on one side of any that equal them."""
    require_choice(side, ["left", "right"], "side")
    ordered = as_tensor(a) if sorter is None else as_tensor(a)[as_indices(sorter)]
    nodes = promoted(ordered, as_tensor(v))
    return wrap(SearchSorted(side)(*(as_node(x, widened(x.dtype)) for x in nodes)))


def digitize(x: ArrayLike, bins: ArrayLike, right: bool = False) -> Tensor:
    """Return the number of the bin of each value, for edges that rise or fall."""
    edges, side = as_tensor(bins), "left" if right else "right"
    rises, falls = (edges[1:] >= edges[:-1]).all(), (edges[1:] <= edges[:-1]).all()
    require(rises | falls, ValueError("the bins must rise or fall throughout"))
    found = searchsorted(f.where(rises, edges, f.flip(edges)), x, side)
    return f.where(rises, found, edges.size - found)


def isin(
    element: ArrayLike,
    test_elements: ArrayLike,
    assume_unique: bool = False,
    invert: bool = False,
    *,
    kind: str | None = None,
) -> Tensor:
    """Return whether each element is among the members of another array."""
    x, members = as_tensor(element), f.ravel(test_elements)
    if members.size <= MOST_MEMBERS_COMPARED:
        found = (x[..., None] == members).any(-1)
    else:
        values, ordered = (as_node(v, widened(v.dtype)) for v in promoted(x, members))
        found = wrap(_is_among(values, Sort()(ordered)))
    return ~found if invert else found


def _is_among(x: Node, members: Node) -> Node:
    """Search in the sorted members, or look up in a table if they are integers in a short range."""

    def searched(x: Node, members: Node) -> Node:
        places = SearchSorted("left")(slice_axis(members, 0, slice(-1)), x)
        return equal(Gather(contiguous(()))(members, places), x)

    def distances(x: Node, members: Node) -> Term:
        lowest = view(members, contiguous(()))
        return Term(x).to(UINT64) - Term(lowest).to(UINT64)

    def looked_up(x: Node, members: Node) -> Node:
        marks, places = (minimum.of(distances(v, members), x.size).to(INT64) for v in (members, x))
        table = Scatter(contiguous(()))(zeros((x.size + 1,), BOOL), marks.node, literal(True, BOOL))
        return Gather(contiguous(()))(table, places.node)

    if x.dtype not in INTEGER or x.size < LEAST_LOOKED_UP:
        return searched(x, members)
    span = distances(view(members, Layout((), (), members.size - 1)), members)
    inputs = [variable(x.type), variable(members.type)]
    choice = Cond(tuple(closed(inputs, [way(*inputs)]) for way in (looked_up, searched)))
    return picks(choice(less.of(span, x.size).node, x, members), [ArrayType(x.shape, BOOL)])[0]


def unique(
    ar: ArrayLike,
    return_index: bool = False,
    return_inverse: bool = False,
    return_counts: bool = False,
    axis: int | None = None,
    *,
    equal_nan: bool = True,
    sorted: bool = True,
) -> Any:
    """Return the sorted distinct elements, and if asked where and how often each occurs."""
    x = as_tensor(ar)
    node = as_node(x, widened(x.dtype))
    # Positions take a far slower sort, so they are found only if they or a gradient are wanted.
    asked = return_index or bool(node.scopes), return_inverse, return_counts
    if x.device is not CPU and x.size:
        values, *extras = compress(_unique_by_sorting(wrap(node), axis, equal_nan), (True, *asked))
    else:
        array = concrete(node, remedy="It decides the shape of unique. Use sort or bincount.")
        found: Any = np.unique(array, *asked, axis, equal_nan=equal_nan)  # type: ignore[call-overload]
        values, *extras = (wrap(from_array(array)) for array in (found if any(asked) else [found]))
    values = x.take(extras[0], axis) if node.scopes else values.astype(x.dtype)
    extras = extras[1:] if node.scopes and not return_index else extras
    return (values, *extras) if extras else values


def _unique_by_sorting(x: Tensor, axis: int | None, equal_nan: bool) -> list[Tensor]:
    """Return all that `unique` can, computed where `x` is."""
    items = f.ravel(x) if axis is None else f.moveaxis(x, axis, 0)
    rows = items.reshape(len(items), -1)
    order = lexsort(rows.T[::-1])
    later, earlier = rows[order[1:]], rows[order[:-1]]
    differs = later != earlier
    if equal_nan and items.ndim == 1:
        differs &= (later == later) | (earlier == earlier)
    is_first = f.concatenate([[True], differs.any(axis=1)])
    firsts = f.flatnonzero(is_first)
    inverse = (is_first.cumsum() - 1)[argsort(order)].reshape(x.shape if axis is None else -1)
    counts = f.concatenate([firsts[1:], [len(items)]]) - firsts
    return [x.take(order[firsts], axis), order[firsts], inverse, counts]


class UniqueAllResult(NamedTuple):
    values: Tensor
    indices: Tensor
    inverse_indices: Tensor
    counts: Tensor


class UniqueCountsResult(NamedTuple):
    values: Tensor
    counts: Tensor


class UniqueInverseResult(NamedTuple):
    values: Tensor
    inverse_indices: Tensor


def unique_all(x: ArrayLike, /) -> UniqueAllResult:
    """Return the sorted distinct elements, their first positions, the inverse and the counts."""
    return UniqueAllResult(*unique(x, True, True, True, equal_nan=False))


def unique_counts(x: ArrayLike, /) -> UniqueCountsResult:
    """Return the sorted distinct elements, and how often each occurs."""
    return UniqueCountsResult(*unique(x, return_counts=True, equal_nan=False))


def unique_inverse(x: ArrayLike, /) -> UniqueInverseResult:
    """Return the sorted distinct elements, and the positions in them that give `x` back."""
    return UniqueInverseResult(*unique(x, return_inverse=True, equal_nan=False))


def unique_values(x: ArrayLike, /) -> Tensor:
    """Return the sorted distinct elements. Each NaN is distinct."""
    return as_tensor(unique(x, equal_nan=False))
