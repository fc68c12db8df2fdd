"""Copying a product's awkward operands and results through scratch of a better layout."""

from __future__ import annotations

from lazyframe.compiler.nests import as_product, coalesced
from lazyframe.dtypes import DType
from lazyframe.kernel.expr import Buffer, Expr, Load, load
from lazyframe.kernel.index import Axis, Index, combine, flat
from lazyframe.kernel.loops import Pass, Store, bytes_apart, volume

MOST_STAGED_BYTES = 1 << 20
CROWDING = 1024  # bytes; rows that are a multiple of this apart share a few sets of the cache


def is_worth_staging(old: Load, loops: list[Axis], lanes: Axis) -> bool:
    """Whether a load is awkward, and repeated enough to pay for a copy."""
    own = [axis for axis in loops if axis in old.axes]
    if old.args or lanes not in own or volume(own) * old.dtype.itemsize > MOST_STAGED_BYTES:
        return False
    repeats = volume(loops[: loops.index(own[-1])]) // volume(own[:-1])
    if old.index.stride(lanes) != 1:
        return repeats >= 4
    apart, least = bytes_apart(old, own[-1]), 32 if old.buffer.nbytes > MOST_STAGED_BYTES else 96
    return repeats >= least and own[-1].extent >= 64 and (apart >= 4096 or apart % CROWDING == 0)


def has_awkward_epilogue(each: Pass, lanes: Axis) -> bool:
    """Whether what follows a product's totals would have to move their lanes one by one."""
    stores_terms = any(store.axes & each.reduced for store in each.stores)
    if not as_product(each) or lanes in each.reduced or stores_terms:
        return False
    late = [x for x in each.accesses if x.axes.isdisjoint(each.reduced) and x.axes - {lanes}]
    fits = volume(each.parallel) * each.folds[0].dtype.itemsize <= MOST_STAGED_BYTES // 4
    return fits and any(abs(x.index.stride(lanes)) > 1 for x in late)


def with_staged_load(
    each: Pass, old: Load, loops: list[Axis], lanes: Axis, cut: set[Axis]
) -> tuple[Pass, Pass]:
    """Return a pass that copies what a load reads, with `lanes` contiguous, and one that uses it.

    The loops that are `cut` may be short in the last tile.
    """
    axes = [axis for axis in loops if axis in old.axes and axis is not lanes]
    buffer, index = _panel(old.dtype, axes, lanes)
    order = (*axes, lanes) if old.index.stride(lanes) == 1 else (lanes, *axes)
    copy = Pass(order, (Store(buffer, index, old),))
    copy = coalesced(copy) if cut.isdisjoint(axes) else copy
    return copy, _replacing(each, old, load(buffer, index))


def with_staged_totals(each: Pass, lanes: Axis) -> tuple[Pass, Pass]:
    """Return a product that only stores its totals, and a pass that does the rest."""
    (total,), others = each.folds, [axis for axis in each.parallel if axis is not lanes]
    buffer, index = _panel(total.dtype, others, lanes)
    rest = _replacing(each, total, load(buffer, index)).stores
    return Pass(each.axes, (Store(buffer, index, total),)), Pass((lanes, *others), rest)


def _panel(dtype: DType, axes: list[Axis], lanes: Axis) -> tuple[Buffer, Index]:
    """Return scratch with `lanes` contiguous, in rows that do not compete for the cache's sets."""
    line = 64 // dtype.itemsize
    lines = -(-lanes.extent // line)
    pitch = lanes.extent if lines == 1 else line * (lines + (lines % 16 == 0))
    return Buffer(dtype, pitch * volume(axes)), combine([(lanes.index, 1), (flat(axes), pitch)])


def _replacing(each: Pass, old: Expr, new: Expr) -> Pass:
    return each.changed(lambda expr: new if expr is old else expr)
