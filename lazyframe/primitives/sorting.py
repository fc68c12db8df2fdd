"""Sorting along the last axis, and searching what is sorted. NaN is last."""

from __future__ import annotations

import math
from dataclasses import dataclass
from typing import Literal

import numpy as np

from lazyframe.dtypes import INEXACT, INT64, Array
from lazyframe.errors import DTypeError, ShapeError
from lazyframe.graph import ArrayType, Node, Nodes
from lazyframe.primitives.base import Host, Tangents
from lazyframe.primitives.batching import Batch, Stacked
from lazyframe.primitives.elementwise import Term
from lazyframe.primitives.indexing import Gather
from lazyframe.primitives.sources import Iota
from lazyframe.primitives.views import concatenate, reshape, slice_axis
from lazyframe.shapes import contiguous


@dataclass(frozen=True, slots=True)
class ArgSort(Stacked):
    """The positions that sort each row, with equal elements in their order."""

    def infer(self, x: Node) -> ArrayType:
        return ArrayType(x.shape, INT64)

    def reference(self, x: Array) -> Array:
        return np.argsort(x, stable=True)


@dataclass(frozen=True, slots=True)
class Sort(Stacked):
    """Each row in ascending order, with equal elements in their order."""

    def infer(self, x: Node) -> ArrayType:
        return x.type

    def reference(self, x: Array) -> Array:
        # A stable sort is much slower, and only the signs of zeros can show the difference.
        has_signed_zeros = x.dtype in INEXACT and np.signbit(x.real[x == 0]).any()
        return np.sort(x, stable=bool(has_signed_zeros))

    def jvp(self, result: Node, primals: Nodes, tangents: Tangents) -> Node | None:
        (x,), (tangent,) = primals, tangents
        if not x.size or not tangent:
            return None
        rows = reshape(Iota(x.size // x.shape[-1])(), (*x.shape[:-1], 1))
        offsets = Term(rows) * x.shape[-1] + Term(ArgSort()(x))
        return Gather(contiguous(()))(tangent, offsets.node)


@dataclass(frozen=True, slots=True)
class SearchSorted(Host):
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
