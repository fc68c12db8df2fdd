"""From a group of passes to kernels: tiles, scratch buffers and partial totals."""

from __future__ import annotations

from collections.abc import Container, Sequence

from lazyframe.compiler.costs import Profile, bytes_of_a_row, profile
from lazyframe.compiler.nests import (
    by_stride,
    coalesced,
    cuts,
    factors,
    normalised,
    refined,
    spread,
)
from lazyframe.kernel.expr import Buffer, Expr, fold, load, walk
from lazyframe.kernel.index import Axis, Index, combine, flat
from lazyframe.kernel.loops import Kernel, Pass, Store, volume

SHORTEST_TILED = 4_000  # nanoseconds
TILE_BYTES = 32 << 10
LONGEST_TILE = 40_000  # nanoseconds
FLEXIBLE_ROWS = 4096
PRODUCT_ROWS = 48  # a multiple of every register tile's height
PRODUCT_COLUMN_BYTES = 256  # the widest register tile
PRODUCT_DEPTH = 256


def tile(profiles: Sequence[Profile], rows: int, private: Container[Buffer]) -> list[Kernel]:
    """Return a group's kernel, and any that must follow to join its partial totals.

    No other group needs the `private` buffers.
    """
    passes = [x.each for x in profiles]
    own = [buffer for each in passes for buffer in each.writes if buffer in private]
    cost = sum(x.cost for x in profiles)
    wanted = _rows_of_a_tile(profiles, rows, cost)
    if wanted >= rows:
        return [Kernel([coalesced(each) for each in passes], scratch=own, cost=cost)]

    extents = factors([rows, *(cut for each in passes for cut in cuts(each.axes) if cut < rows)])
    assert extents
    shared = [Axis(extent) for extent in extents]
    outer = list(shared)
    while wanted >= outer[-1].extent:
        wanted //= outer.pop().extent
    cut = outer.pop()
    run = Axis(_even_run(cut.extent, wanted))
    grid = (*outer, Axis(-(-cut.extent // run.extent)))
    kernel = Kernel([], grid, run, cut.extent, cost=cost)

    joins = []
    for each in passes:
        each = refined(each, spread(each.axes, shared))
        inner = [run, *each.axes[len(outer) + 1 :]]
        each = each.reindexed({cut: combine([(grid[-1].index, run.extent), (run.index, 1)])}, inner)
        if not each.reduced.isdisjoint(grid):
            each, join = _split_folds(each, kernel)
            joins.append(join)
        kernel.passes.append(coalesced(each, fixed=run))
    later = {buffer for join in joins for buffer in (*join.reads, *join.writes)}
    _shrink_to_a_tile(kernel, [buffer for buffer in own if buffer not in later], outer, cut)
    return [kernel, *(each for join in joins for each in tile_alone(normalised(join)))]


def tile_alone(each: Pass) -> list[Kernel]:
    alone = profile(each)
    return tile([alone], alone.most_rows, ())


def flexible(of: Profile) -> Kernel:
    """Return a kernel for a pass of one plain loop, whose code serves every length."""
    (axis,) = of.each.axes
    run, runs = Axis(FLEXIBLE_ROWS), Axis(-(-axis.extent // FLEXIBLE_ROWS))
    each = of.each.reindexed({axis: flat([runs, run])}, [run])
    return Kernel([each], (runs,), run, axis.extent, is_flexible=True, cost=of.cost)


def _rows_of_a_tile(profiles: Sequence[Profile], rows: int, cost: float) -> int:
    """Choose from the shapes alone, so that any number of threads gives the same bits."""
    if cost < SHORTEST_TILED and max(volume(x.each.reduced) for x in profiles) < 1 << 15:
        return rows
    fitting = min(TILE_BYTES / bytes_of_a_row(profiles, rows), LONGEST_TILE * rows / cost)
    return max(int(fitting), *(_least_rows(x, rows) for x in profiles))


def _least_rows(of: Profile, rows: int) -> int:
    each = of.each
    place = next((i for i, cut in enumerate(cuts(each.axes)) if cut >= rows), None)
    if place is None or volume(each.axes[: place + 1]) > rows:
        return 1
    axis = each.axes[place]
    if of.product and axis is of.product.rows:
        return min(PRODUCT_ROWS, axis.extent, max(12, -(-rows // 2)))
    if of.product and axis is of.product.columns:
        return min(PRODUCT_COLUMN_BYTES // of.product.right.dtype.itemsize, axis.extent)
    if axis in each.reduced and place + 1 < len(each.axes):
        return min(PRODUCT_DEPTH if of.product else 32, axis.extent)  # for one partial total
    is_transposing = any(abs(x.index.stride(axis)) == 1 and len(x.axes) > 1 for x in each.loads)
    return min(16, axis.extent) if is_transposing or each.ordered else 1


def _even_run(extent: int, wanted: int) -> int:
    """Return a length near `wanted` that suits vectors, and divides `extent` if one does."""
    if wanted % PRODUCT_ROWS == 0:
        return wanted
    step = min(64, 1 << (wanted.bit_length() - 1))
    most = wanted // step * step
    return next((run for run in range(most, most // 2, -step) if extent % run == 0), most)


def _split_folds(each: Pass, kernel: Kernel) -> tuple[Pass, Pass]:
    """Return a pass that leaves each tile's totals in memory, and one that joins them."""
    across = [axis for axis in kernel.grid if axis in each.reduced]
    kept = [axis for axis in (*kernel.grid, *each.axes) if axis not in each.reduced]
    final = [store for store in each.stores if store.index.axes.isdisjoint(each.reduced)]
    kept = by_stride(kept, final[0].index)
    stores = [store for store in each.stores if store not in final]
    slot = flat([*across, *kept])
    joined: dict[Expr, Expr] = {}
    for total in each.folds:
        partial = Buffer(total.dtype, volume([*across, *kept]))
        stores.append(Store(partial, slot, fold(total.monoid, total.over - {*across}, *total.args)))
        joined[total] = fold(total.monoid, across, load(partial, slot))
    new = _replaced([store.value for store in final], joined)
    join = Pass((*across, *kept), tuple(Store(x.buffer, x.index, new[x.value]) for x in final))
    singles = {axis: Index() for axis in join.axes if axis.extent == 1}
    join = join.reindexed(singles, [axis for axis in join.axes if axis not in singles])
    return Pass(each.axes, tuple(stores)), join


def _replaced(roots: Sequence[Expr], new: dict[Expr, Expr]) -> dict[Expr, Expr]:
    for expr in walk(roots, new.__contains__):
        if expr not in new:
            new[expr] = expr.with_args(tuple(new[arg] for arg in expr.args))
    return new


def _shrink_to_a_tile(kernel: Kernel, own: list[Buffer], outer: list[Axis], cut: Axis) -> None:
    """Replace buffers that never leave a tile with scratch for one tile's rows."""
    rows = volume([*outer, cut])
    small = {old: Buffer(old.dtype, old.size // rows * kernel.rows.extent) for old in own}

    def place(buffer: Buffer, index: Index) -> tuple[Buffer, Index]:
        return (small[buffer], index.without(kernel.grid)) if buffer in small else (buffer, index)

    if small:
        kernel.passes = [each.moved(place) for each in kernel.passes]
        kernel.scratch = list(small.values())
