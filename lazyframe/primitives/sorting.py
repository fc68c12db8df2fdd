"""Sorting along the last axis, and searching what is sorted. NaN is last."""

from __future__ import annotations

import math
from dataclasses import dataclass
from typing import ClassVar, Literal

import numpy as np

from lazyframe import config
from lazyframe.dtypes import COMPLEX, FLOATING, INT64, REAL, UINT64, Array
from lazyframe.errors import DTypeError, ShapeError
from lazyframe.graph import ArrayType, Node, Nodes
from lazyframe.kernel.expr import Expr, const, select
from lazyframe.kernel.index import Index, ravel
from lazyframe.primitives.base import Nest, Operand, Primitive, Tangents
from lazyframe.primitives.batching import Batch, Stacked
from lazyframe.primitives.elementwise import Term
from lazyframe.primitives.indexing import Gather
from lazyframe.primitives.sources import Iota
from lazyframe.primitives.views import concatenate, reshape, slice_axis
from lazyframe.shapes import contiguous

# In smaller arrays or shorter rows, NumPy's stable sort is faster than one of packed keys.
LEAST_PACKED = 4096
SHORTEST_PACKED_ROW = 16
LONGEST_NATIVE_ROW = 16
LEAST_SHARED = 1 << 18  # elements, that repay the start of a thread


def _sort(rows: Array, threads: int) -> None:
    """Sort a matrix's rows in place. Two threads take half of the rows, or of the one row, each."""
    if threads == 1 or rows.size < LEAST_SHARED:
        rows.sort()
        return
    from concurrent.futures import ThreadPoolExecutor

    if len(rows) == 1:
        rows.partition(rows.size // 2)
    first, second = np.array_split(rows, 2, int(len(rows) == 1))
    with ThreadPoolExecutor(1) as other:
        job = other.submit(_sort, first, threads // 2)
        _sort(second, threads - threads // 2)
        job.result()


def _keys(x: Array) -> Array:
    """Return new uint64 keys that are in the order of real numbers, and start at zero."""
    if x.dtype in FLOATING:
        bits = np.add(x, 0.0, order="C").view(f"i{x.itemsize}")  # the two zeros are equal
        highest = np.iinfo(bits.dtype).max
        if (bits < 0).any():
            bits ^= (bits >> (8 * x.itemsize - 1)) & highest
        bits[np.isnan(x)] = highest
        keys = bits.astype(UINT64 if x.itemsize < 8 else INT64, copy=False).view(UINT64)
    else:
        bits, keys = x, x.astype(UINT64, order="C")
    keys -= np.array(bits.min()).astype(UINT64)
    return keys


def _packed_order(x: Array) -> Array:
    """Sort each position along with the leading bits of its key, as one integer.

    That is stable, and NumPy sorts plain integers several times as fast as it sorts positions.
    """
    size, keys = x.shape[-1], _keys(x)
    width = (size - 1).bit_length()
    dropped = max(int(keys.max()).bit_length() + width - 64, 0)
    keys >>= dropped
    keys <<= width
    keys |= np.arange(size, dtype=UINT64)
    _sort(keys.reshape(-1, size), config.num_threads())
    ties = (keys[..., 1:] ^ keys[..., :-1]) < (1 << width) if dropped else None
    keys &= (1 << width) - 1
    order = keys.view(INT64)
    if ties is not None:  # the dropped bits decide among neighbours that agree in the others
        is_tied = np.zeros(x.shape, bool)
        is_tied[..., 1:] = ties
        is_tied[..., :-1] |= ties
        tied = np.flatnonzero(is_tied)
        rows, places = tied // size, order.take(tied)
        order.put(tied, places[np.lexsort((x.take(rows * size + places), rows))])
    return order


def _precedes(a: Expr, b: Expr) -> Expr:
    return ~(b <= a) & a.eq(a) if a.dtype in FLOATING else a < b


def taken(x: Node, places: Node) -> Node:
    """Return the elements at positions in each row."""
    rows = reshape(Iota(x.size // x.shape[-1])(), (*x.shape[:-1], 1))
    return Gather(contiguous(()))(x, (Term(rows) * x.shape[-1] + Term(places)).node)


class _Sorting(Stacked):
    """Short rows are sorted natively, by swaps of neighbours, which keeps equal ones in order."""

    __slots__ = ()
    gives_positions: ClassVar[bool] = False

    def is_native(self, node: Node) -> bool:
        return node.inputs[0].dtype in REAL and node.shape[-1] <= LONGEST_NATIVE_ROW

    def build(self, nest: Nest, x: Operand) -> None:
        *stack, size = x.shape
        row = nest.loops(tuple(stack))
        places = [ravel([*row, Index((), i)], x.shape) for i in range(size)]
        items: list[tuple[Expr, ...]] = [(x[at], const(i, INT64)) for i, at in enumerate(places)]
        for turn in range(size):
            for i in range(turn % 2, size - 1, 2):
                swaps = _precedes(items[i + 1][0], items[i][0])
                pairs = list(zip(items[i], items[i + 1], strict=True))
                items[i] = tuple(select(swaps, late, early) for early, late in pairs)
                items[i + 1] = tuple(select(swaps, early, late) for early, late in pairs)
        for at, item in zip(places, items, strict=True):
            nest.store(at, item[self.gives_positions])


@dataclass(frozen=True, slots=True)
class ArgSort(_Sorting):
    """The positions that sort each row, with equal elements in their order."""

    gives_positions: ClassVar[bool] = True

    def infer(self, x: Node) -> ArrayType:
        return ArrayType(x.shape, INT64)

    def reference(self, x: Array) -> Array:
        is_large = x.size >= LEAST_PACKED and x.shape[-1] >= SHORTEST_PACKED_ROW
        if is_large and x.dtype in REAL and x.itemsize > 2:
            return _packed_order(x)
        return np.argsort(x, stable=True)


@dataclass(frozen=True, slots=True)
class Sort(_Sorting):
    """Each row in ascending order, with equal elements in their order."""

    def infer(self, x: Node) -> ArrayType:
        return x.type

    def reference(self, x: Array) -> Array:
        if x.dtype in COMPLEX or not x.size:
            return np.sort(x, stable=True)
        # A stable sort is much slower, and only the signs of zeros can show the difference.
        result = x.copy()
        _sort(result.reshape(-1, x.shape[-1]), config.num_threads())
        if x.dtype in FLOATING and (zeros := x[x == 0]).size:
            result[result == 0] = zeros
        return result

    def jvp(self, result: Node, primals: Nodes, tangents: Tangents) -> Node | None:
        (x,), (tangent,) = primals, tangents
        return taken(tangent, ArgSort()(x)) if x.size and tangent else None


@dataclass(frozen=True, slots=True)
class ArgPartition(Stacked):
    """Positions that put each row's element of a rank in its place, with no larger one before."""

    rank: int

    def infer(self, x: Node) -> ArrayType:
        return ArrayType(x.shape, INT64)

    def reference(self, x: Array) -> Array:
        return np.argpartition(x, self.rank)


@dataclass(frozen=True, slots=True)
class Partition(Stacked):
    """Each row with its element of a rank in its place, and no larger one before it."""

    rank: int

    def infer(self, x: Node) -> ArrayType:
        return x.type

    def reference(self, x: Array) -> Array:
        return np.partition(x, self.rank)

    def jvp(self, result: Node, primals: Nodes, tangents: Tangents) -> Node | None:
        (x,), (tangent,) = primals, tangents
        # `ArgPartition` may arrange them otherwise, so elements are matched by their ranks.
        ranks = ArgSort()(ArgSort()(result))
        return taken(tangent, taken(ArgSort()(x), ranks)) if x.size and tangent else None


@dataclass(frozen=True, slots=True)
class SearchSorted(Primitive):
    """For each value, the first or the last position in a sorted vector that would keep it so."""

    side: Literal["left", "right"]

    def infer(self, ordered: Node, values: Node) -> ArrayType:
        if ordered.ndim != 1:
            raise ShapeError("it searches in a vector")
        if ordered.dtype != values.dtype:
            raise DTypeError("it needs one dtype")
        return ArrayType(values.shape, INT64)

    def reference(self, ordered: Array, values: Array) -> Array:
        return np.searchsorted(ordered, values, self.side)

    def is_native(self, node: Node) -> bool:
        return node.inputs[0].dtype not in COMPLEX and node.inputs[0].size > 0

    def build(self, nest: Nest, ordered: Operand, values: Operand) -> None:
        """Halve the range as often for every value, so that no step is a branch."""
        at = ravel(nest.loops(values.shape), values.shape)
        value: Expr = values[at]
        found, left = const(0, INT64), ordered.shape[0]
        while left:
            step = max(left // 2, 1)
            pivot = ordered.gather(Index().shifted(step - 1), found)
            is_beyond = _precedes(pivot, value) if self.side == "left" else ~_precedes(value, pivot)
            found, left = select(is_beyond, found + step, found), left - step
        nest.store(at, found)

    def batch(self, result: Node, ordered: Batch, values: Batch) -> Node:
        if not ordered.is_mapped:
            return self(ordered.node, values.node)
        # A value's rank among both, less its rank among the values. Ties keep their order.
        count = math.prod(values.shape)
        rows = reshape(values.full(), (values.size, count))
        if self.side == "left":
            parts, own = [rows, ordered.node], slice(count)
        else:
            parts, own = [ordered.node, rows], slice(ordered.shape[0], None)
        among_both, among_values = (ArgSort()(ArgSort()(x)) for x in (concatenate(parts, 1), rows))
        places = Term(slice_axis(among_both, 1, own)) - Term(among_values)
        return reshape(places.node, (values.size, *values.shape))
