"""Merging two passes into one loop nest, where values go from one to the other in registers."""

from __future__ import annotations

from collections.abc import Iterator, Sequence

from lazyframe.compiler.costs import Profile
from lazyframe.compiler.nests import (
    by_stride,
    cuts,
    factors,
    refined,
    spread,
    with_long_loops_first,
)
from lazyframe.kernel.expr import Expr, Fold, Load, walk
from lazyframe.kernel.index import Axis, flat
from lazyframe.kernel.loops import Pass, Store, volume

MOST_INSTRUCTIONS = 600
MOST_FOLDS = 8
MOST_BUFFERS = 32
NEAR = 1024  # elements
MOST_AFTER_A_PRODUCT = 16  # instructions, which are repeated for each register of the tile


def merged(first: Profile, second: Profile) -> Pass | None:
    """Return one pass that does the work of both, if that is possible and pays."""
    a, b = first.each, second.each
    most = MOST_AFTER_A_PRODUCT if first.product else MOST_INSTRUCTIONS
    if (
        second.product
        or a.instructions + b.instructions > most
        or len(a.folds) + len(b.folds) > MOST_FOLDS
        or len(first.traffic | second.traffic) > MOST_BUFFERS
    ):
        return None
    if a.size == b.size and not first.product:
        loops: Sequence[Axis] = a.axes
    elif a.folds and not b.folds and volume(a.parallel) == b.size:
        loops = a.parallel  # an epilogue
    else:
        return None
    joined = (_joined(a, b, *pair) for pair in _pairings(a, b, loops))
    return next(filter(None, joined), None)


def _pairings(a: Pass, b: Pass, loops: Sequence[Axis]) -> Iterator[tuple[Sequence[Axis], ...]]:
    """Yield orders of the two passes' loops in which their steps may correspond."""
    yield loops, b.axes
    for store in a.stores if len(loops) + len(b.axes) > 2 else ():
        if (load := next((x for x in b.loads if x.buffer is store.buffer), None)) is not None:
            yield by_stride(loops, store.index), by_stride(b.axes, load.index)
            return


def _joined(a: Pass, b: Pass, ours: Sequence[Axis], theirs: Sequence[Axis]) -> Pass | None:
    extents = factors(cuts(ours) + cuts(theirs))
    if extents is None:
        return None
    is_epilogue = len(ours) < len(a.axes)
    axes = ours if len(extents) == len(ours) else [Axis(extent) for extent in extents]
    if axes is not ours:
        a = refined(a, spread(ours, axes))
    parts = spread(theirs, axes)
    if a.folds and b.folds and a.reduced != {new for old in b.reduced for new in parts[old]}:
        return None

    places = {old: flat(new) for old, new in parts.items()}
    stored = {(store.buffer, store.index): store.value for store in a.stores}
    loads = [x for x in b.loads if x.buffer in a.writes]
    if any(x.args or (x.buffer, x.index.substituted(places)) not in stored for x in loads):
        return None
    b = refined(b, parts)
    known = {x: stored[x.buffer, x.index] for x in b.loads if x.buffer in a.writes}
    if not is_epilogue and a.folds and any(map(_is_total, walk(known.values()))):
        return None
    shared = (x for x in set(a.loads).intersection(b.loads) if len(x.axes) == len(axes))
    is_related = known or next(shared, None) is not None or _slices(a) & _slices(b)
    if not is_related and not any(_are_near(x, y) for x in a.stores for y in b.stores):
        return None  # nothing would be saved
    b = b.changed(lambda expr: known.get(expr, expr) if isinstance(expr, Load) else expr)
    both = Pass(a.axes, a.stores + b.stores, a.ordered | b.ordered)
    return with_long_loops_first(both) if b.folds and not a.folds else both


def _are_near(a: Store, b: Store) -> bool:
    """Whether two stores are likely to share lines of the cache."""
    return a.buffer is b.buffer and abs(a.index.offset - b.index.offset) <= NEAR


def _slices(each: Pass) -> set[Expr]:
    """Return the offsets of the slices that a pass reads, as a turn of a loop does."""
    return {shift for x in each.loads for shift in x.args if x.axes and not shift.axes}


def _is_total(expr: Expr) -> bool:
    return isinstance(expr, Fold) and not expr.running
