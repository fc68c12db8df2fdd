"""Reshaping the loops of one pass: ordering, joining, cutting and unrolling them."""

from __future__ import annotations

import functools
import itertools
import operator
from collections.abc import Iterable, Sequence
from typing import NamedTuple

from lazyframe.kernel.expr import Expr, Fold, Load, reindexed, walk
from lazyframe.kernel.index import Axis, Index, flat
from lazyframe.kernel.loops import Pass, Store, is_shifted, volume

LONGEST_UNROLLED = 4
LEAST_PRODUCT_SIDE = 6  # of an axis that fills a register tile
MOST_UNROLLED_EXPRS = 256
CACHED_BYTES = 512 << 10  # half of a second-level cache
DEEPEST_PANEL = 8192  # terms, beyond which even a narrow panel of columns leaves that cache
MOST_PARTIAL_TOTALS = 1 << 16  # of a product whose terms are cut into tiles
FEW_ROWS = 64
ROWS_FOR_A_PANEL = 192  # that repay a copy of it


class Product(NamedTuple):
    """The axes of a fold that reuses two operands, each along axes of the other."""

    rows: Axis
    columns: Axis
    right: Load  # varies along the columns and not the rows
    other_rows: tuple[Axis, ...] = ()  # more like `rows`, as over the positions in an image


def as_product(each: Pass) -> Product | None:
    """Return a pass's axes as those of a matrix product, if it has that pattern of reuse."""
    if len(each.folds) != 1 or each.ordered or len(each.parallel) < 2:
        return None
    loads = [x for x in walk(each.folds) if isinstance(x, Load) and x.axes & each.reduced]
    store = each.stores[0].index
    inner_first = sorted(each.parallel, key=lambda axis: abs(store.stride(axis)))

    def side(own: Load, other: Load) -> list[Axis]:
        axes = [axis for axis in inner_first if axis in own.axes and axis not in other.axes]
        return sorted(axes, key=lambda axis: -min(axis.extent, LEAST_PRODUCT_SIDE))

    for inner, outer in itertools.combinations(inner_first, 2):
        right = next((x for x in loads if inner in x.axes and outer not in x.axes), None)
        left = next((x for x in loads if outer in x.axes and inner not in x.axes), None)
        if right is not None and left is not None:
            if len(side(right, left)) > len(side(left, right)):
                left, right = right, left
            rows, *others = side(left, right)
            return Product(rows, side(right, left)[0], right, tuple(others))
    return None


def normalised(each: Pass, *, is_repeated: bool = False) -> Pass:
    """Return a pass with few loops, in the order in which it is best cut into tiles."""
    each = _unroll_short_axes(coalesced(_follow_memory(coalesced(each))))
    if product := as_product(each):
        return _lead_product(each, product, is_repeated)
    return with_long_loops_first(each)


def with_long_loops_first(each: Pass) -> Pass:
    """Move inwards the leading loops that would leave a pass too few tiles."""
    leading = list(itertools.takewhile(each.reduced.__contains__, each.axes))
    is_shallow = volume(leading) < 256 and volume(each.parallel) > 4 * volume(leading)
    if each.folds and (is_shallow or each.ordered & set(leading)):
        return _led_by(each, each.parallel)  # partial totals would save nothing
    steps = () if each.folds or each.ordered else zip(each.axes, cuts(each.axes), strict=True)
    for axis, rows in steps:
        if rows < FEW_ROWS and each.size > 1024 * rows and is_across(each, axis):
            return _led_by(each, [x for x in each.axes if x is not axis])
    return each


def is_across(each: Pass, axis: Axis) -> bool:
    """Whether neighbouring steps of an outer loop share lines of the cache at each inner step."""
    inner = each.axes[each.axes.index(axis) + 1 :]
    whole = (x.index for x in each.accesses if inner and x.index.axes.issuperset(inner))
    return any(abs(index.stride(axis)) == 1 for index in whole)


def _led_by(each: Pass, first: Sequence[Axis]) -> Pass:
    return Pass((*first, *(x for x in each.axes if x not in first)), each.stores, each.ordered)


def _follow_memory(each: Pass) -> Pass:
    """Order the loops of a fold as its largest operand lies in memory."""
    whole = (x for x in each.loads if len(x.index.terms) == len(each.axes))
    if not each.folds or each.ordered or (largest := next(whole, None)) is None:
        return each
    return _led_by(each, by_stride(each.axes, largest.index))


def _lead_product(each: Pass, product: Product, is_repeated: bool) -> Pass:
    """Put first the axis along which tiles read the larger operand only once."""
    all_rows = by_stride([*product.other_rows, product.rows], each.stores[0].index)
    rows, columns, depth = volume(all_rows), product.columns.extent, volume(each.reduced)
    stack = [axis for axis in each.parallel if axis not in (*all_rows, product.columns)]
    width = product.right.dtype.itemsize
    is_thin = depth >= 4 * max(rows, columns, 256) and rows * columns <= MOST_PARTIAL_TOTALS
    if volume(stack) < 4 and (is_thin or depth > DEEPEST_PANEL):
        return _led_by(each, [*stack, *(axis for axis in each.axes if axis in each.reduced)])
    is_right_small = columns * depth * width <= CACHED_BYTES
    # In a loop, each core still has a small operand in its cache from the turn before.
    is_tall = rows * volume(stack) >= (24 if is_repeated else max(columns, 128))
    if (is_right_small and is_tall) or columns < 128:
        return _led_by(each, [*stack, *all_rows])
    while volume(all_rows[1:]) >= ROWS_FOR_A_PANEL:
        stack.append(all_rows.pop(0))
    first, rest = all_rows[0], volume(all_rows[1:])
    runs = range(-(-ROWS_FOR_A_PANEL // rest), first.extent) if rest > 1 else ()
    if run := next((run for run in runs if first.extent % run == 0), None):
        stack.append(Axis(first.extent // run))
        each = refined(each, {first: [stack[-1], Axis(run)]})
    return _led_by(each, [*stack, product.columns])


def by_stride(axes: Iterable[Axis], index: Index) -> list[Axis]:
    return sorted(axes, key=lambda axis: -abs(index.stride(axis)))


def coalesced(each: Pass) -> Pass:
    """Join neighbouring loops that every index steps through as one."""
    runs: list[list[Axis]] = []
    for inner in each.axes:
        outer = runs[-1][-1] if runs else None
        if (
            outer is not None
            and all((outer in kind) == (inner in kind) for kind in (each.reduced, each.ordered))
            and all(x.stride(outer) == x.stride(inner) * inner.extent for x in each.indices)
        ):
            runs[-1].append(inner)
        else:
            runs.append([inner])
    if len(runs) == len(each.axes):
        return each
    joined = [Axis(volume(run)) if len(run) > 1 else run[0] for run in runs]
    values = {axis: Index() for run in runs for axis in run[:-1]}
    values |= {run[-1]: new.index for run, new in zip(runs, joined, strict=True)}
    return each.reindexed(values, joined)


def _unroll_short_axes(each: Pass) -> Pass:
    """Write out a short fold or a short last loop, such as one over x, y and z."""
    while each.axes and not each.ordered and not any(map(is_shifted, each.stores)):
        last = each.axes[-1]
        is_short = last.extent <= LONGEST_UNROLLED and each.size > last.extent * LONGEST_UNROLLED
        if each.folds and volume(each.reduced) <= LONGEST_UNROLLED:
            axis = next(x for x in each.axes if x in each.reduced)
        elif is_short and last not in each.reduced:
            axis = last
        else:
            break
        if len(each.exprs) * axis.extent > MOST_UNROLLED_EXPRS:
            break
        each = coalesced(unrolled(each, axis))
    return each


def unrolled(each: Pass, axis: Axis) -> Pass:
    """Return a pass with one loop written out. If it is reduced, only folds may vary along it."""
    rest = [other for other in each.axes if other is not axis]
    steps = [{axis: Index((), step)} for step in range(axis.extent)]
    if axis not in each.reduced:
        return Pass(tuple(rest), tuple(x for at in steps for x in each.reindexed(at, rest).stores))

    def write_out(expr: Expr) -> Expr:
        if not isinstance(expr, Fold):
            return expr
        (term,) = expr.args
        alone = Pass((), (Store(each.stores[0].buffer, Index(), term),))
        terms = [alone.reindexed(at, ()).stores[0].value for at in steps]
        whole = expr.with_args((functools.reduce(expr.monoid.combine, terms),))
        return reindexed(whole, {axis: Index()})

    return Pass(tuple(rest), each.changed(write_out).stores)


def cuts(axes: Iterable[Axis]) -> list[int]:
    """Return how many steps the outermost loop has, then the outer two together, and so on."""
    return list(itertools.accumulate((axis.extent for axis in axes), operator.mul))


def factors(all_cuts: Iterable[int]) -> list[int] | None:
    """Return the extents of loops that have all these cuts, if there are such loops."""
    pairs = list(itertools.pairwise(sorted({1, *all_cuts})))
    return None if any(b % a for a, b in pairs) else [b // a for a, b in pairs]


def spread(old: Sequence[Axis], new: Sequence[Axis]) -> dict[Axis, list[Axis]]:
    """Return the new loops that make up each old one. Past the end of `new`, more are made."""
    parts: dict[Axis, list[Axis]] = {}
    waiting = list(reversed(new))
    for axis in old:
        own = parts[axis] = []
        while (left := axis.extent // volume(own)) > 1:
            own.append(waiting.pop() if waiting else Axis(left) if own else axis)
    return parts


def refined(each: Pass, parts: dict[Axis, list[Axis]]) -> Pass:
    """Return a pass with some loops replaced by their parts."""
    axes = [new for old in each.axes for new in parts.get(old, [old])]
    return each.reindexed({old: flat(new) for old, new in parts.items()}, axes)
