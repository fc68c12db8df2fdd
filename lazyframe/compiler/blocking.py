"""Rewrites that cut one long operation into blocks, which fit a cache or run side by side."""

from __future__ import annotations

import functools
import math

from lazyframe.graph import Node
from lazyframe.primitives.elementwise import add
from lazyframe.primitives.products import MatMul
from lazyframe.primitives.reductions import PRODUCT, Accumulate
from lazyframe.primitives.views import View, concatenate, reshape, slice_axis

DEEPEST_PRODUCT = 1536  # terms, whose panel of one operand stays in a second-level cache
LEAST_BLOCKED_SIDE = 256
PREFIX_BLOCK = 1008  # no power of two, or the blocks would compete for the same sets of the cache
LEAST_PREFIX_BLOCKS = 32


def block_deep_product(node: Node) -> Node | None:
    """Write a large product over many terms as a sum of products over fewer."""
    if not isinstance(node.op, MatMul) or min(node.shape[-2:]) < LEAST_BLOCKED_SIDE:
        return None
    a, b = node.inputs
    # Views that did not merge join several axes into one, which a block would cut unevenly.
    is_joined = any(isinstance(x.op, View) and isinstance(x.inputs[0].op, View) for x in (a, b))
    if (depth := a.shape[-1]) <= DEEPEST_PRODUCT or is_joined:
        return None
    step = -(-depth // -(-depth // 1024))
    blocks = (slice(start, start + step) for start in range(0, depth, step))
    parts = (node.op(slice_axis(a, a.ndim - 1, at), slice_axis(b, b.ndim - 2, at)) for at in blocks)
    return functools.reduce(add, parts)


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
