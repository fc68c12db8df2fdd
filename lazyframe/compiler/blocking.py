"""Rewrites that cut one long operation into blocks, which fit a cache or run side by side."""

from __future__ import annotations

import functools
import math
from dataclasses import dataclass

from lazyframe.compiler.nests import MOST_PARTIAL_TOTALS
from lazyframe.dtypes import HALF, REAL
from lazyframe.graph import Node
from lazyframe.kernel.index import Index
from lazyframe.primitives.base import Nest
from lazyframe.primitives.elementwise import Term, add
from lazyframe.primitives.indexing import Scatter
from lazyframe.primitives.matrices import as_column
from lazyframe.primitives.products import MatMul, transposed
from lazyframe.primitives.reductions import MAX, MIN, PRODUCT, SUM, Accumulate, Reduce
from lazyframe.primitives.sources import Iota, literal
from lazyframe.primitives.views import View, broadcast_to, concatenate, reshape, slice_axis
from lazyframe.shapes import Shape, contiguous

DEEPEST_PRODUCT = 1536  # terms, whose panel of one operand stays in a second-level cache
LEAST_BLOCKED_SIDE = 256
LEAST_SYMMETRIC = 1 << 27  # multiplications, that repay the compilation of more kernels
PREFIX_BLOCK = 1008  # no power of two, or the blocks would compete for the same sets of the cache
LEAST_PREFIX_BLOCKS = 32
LEAST_SCATTER_BLOCK = 1 << 15  # elements
MOST_SCATTER_BLOCKS = 16


def block_deep_product(node: Node) -> Node | None:
    """Write a large product over many terms as a sum of products over fewer."""
    if not isinstance(node.op, MatMul) or min(node.shape[-2:]) < LEAST_BLOCKED_SIDE:
        return None
    a, b = node.inputs
    # Views that did not merge join several axes into one, which a block would cut unevenly.
    is_joined = any(isinstance(x.op, View) and isinstance(x.inputs[0].op, View) for x in (a, b))
    if (depth := a.shape[-1]) <= DEEPEST_PRODUCT or is_joined or node.size <= MOST_PARTIAL_TOTALS:
        return None
    step = -(-depth // -(-depth // 1024))
    blocks = (slice(start, start + step) for start in range(0, depth, step))
    parts = (node.op(slice_axis(a, a.ndim - 1, at), slice_axis(b, b.ndim - 2, at)) for at in blocks)
    return functools.reduce(add, parts)


def block_symmetric_product(node: Node) -> Node | None:
    """Write a large `a @ a.T` as three quarters, of which one is used twice."""
    if not isinstance(node.op, MatMul) or node.ndim != 2:
        return None
    a, b = node.inputs
    is_large = min(a.shape) >= LEAST_BLOCKED_SIDE and node.size * a.shape[1] >= LEAST_SYMMETRIC
    if not is_large or not _are_transposes(a, b):
        return None
    half = -(-a.shape[0] // 128) * 64
    top, bottom = (slice_axis(a, 0, cut) for cut in (slice(half), slice(half, None)))
    corner = node.op(bottom, transposed(top))
    first, last = (node.op(x, transposed(x)) for x in (top, bottom))
    rows = [first, transposed(corner)], [corner, last]
    return concatenate([concatenate(row, 1) for row in rows], 0)


def _are_transposes(a: Node, b: Node) -> bool:
    (x, own), (y, other) = (
        (z.inputs[0], z.op.layout) if isinstance(z.op, View) else (z, contiguous(z.shape))
        for z in (a, b)
    )
    return x is y and own.permuted((1, 0)) == other


def block_long_prefix(node: Node, enough_rows: int = 8) -> Node | None:
    """Find the running totals of a few long rows block by block, and then join the blocks.

    A block starts from exactly the last result of the one before, so sums of positive terms
    never decrease. Products stay in order, as a block's own might overflow.
    """
    if not isinstance(op := node.op, Accumulate) or op.kind is PRODUCT:
        return None
    length, rows = node.shape[op.axis], math.prod(node.shape[: op.axis])
    count = length // PREFIX_BLOCK
    if count < LEAST_PREFIX_BLOCKS or rows >= enough_rows or rows * length < node.size:
        return None
    x, along = reshape(node.inputs[0], (rows, length)), Accumulate(op.kind, 1)
    head = reshape(slice_axis(x, 1, slice(count * PREFIX_BLOCK)), (rows, count, PREFIX_BLOCK))
    blocks = Accumulate(op.kind, 2)(head)
    ends = along(slice_axis(blocks, 2, slice(-1, None)))
    later = op.kind.op(slice_axis(ends, 1, slice(-1)), slice_axis(blocks, 1, slice(1, None)))
    rest = along(slice_axis(x, 1, slice(count * PREFIX_BLOCK, None)))
    rest = op.kind.op(reshape(slice_axis(ends, 1, slice(-1, None)), (rows, 1)), rest)
    parts = slice_axis(blocks, 1, slice(1)), later, rest
    return reshape(concatenate([reshape(x, (rows, x.size // rows)) for x in parts], 1), node.shape)


@dataclass(frozen=True, slots=True)
class _ScatterApart(Scatter):
    """A scatter in which no two rows of the offsets reach one place, so that rows are tiles."""

    def offset_loops(self, nest: Nest, shape: Shape) -> list[Index]:
        return nest.loops(shape[:1]) + nest.loops(shape[1:], ordered=True)


def block_scatter(node: Node) -> Node | None:
    """Combine many values into few places in blocks, each of which has places of its own."""
    if type(op := node.op) is not Scatter or op.kind not in (SUM, MAX, MIN):
        return None
    x, offsets, value = node.inputs
    elements = offsets.size * op.window.size
    count = min(offsets.size, elements // max(LEAST_SCATTER_BLOCK, 8 * x.size), MOST_SCATTER_BLOCKS)
    if count < 2 or x.dtype not in REAL - HALF:
        return None
    count = 1 << count.bit_length() - 1
    length, shape = offsets.size // count, op.window.shape
    value = reshape(broadcast_to(value, offsets.shape + shape), (offsets.size, *shape))
    both = reshape(offsets, (offsets.size,)), value
    starts, values = (slice_axis(y, 0, slice(count * length)) for y in both)
    starts = (Term(reshape(starts, (count, length))) + as_column(Term(Iota(count)())) * x.size).node
    nothing = literal(op.kind.identity(x.dtype), x.dtype)
    blank, values = broadcast_to(nothing, (count, *x.shape)), reshape(values, starts.shape + shape)
    blocks = _ScatterApart(op.window, op.kind)(blank, starts, values)
    whole = op.kind.op(x, Reduce(op.kind, (0,))(blocks))
    return op(whole, *(slice_axis(y, 0, slice(count * length, None)) for y in both))
