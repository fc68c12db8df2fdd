"""From a group of passes to kernels: tiles, scratch buffers and partial totals."""

from __future__ import annotations

from collections.abc import Container, Mapping, Sequence
from dataclasses import replace

from lazyframe.compiler.costs import Profile, bytes_of_a_row, profile, terms_of_a_partial
from lazyframe.compiler.nests import (
    LEAST_PRODUCT_SIDE,
    by_stride,
    coalesced,
    cuts,
    factors,
    is_across,
    normalised,
    refined,
    spread,
)
from lazyframe.kernel.expr import Buffer, Expr, fold, load, walk
from lazyframe.kernel.index import Axis, Index, flat
from lazyframe.kernel.loops import Kernel, Pass, Store, is_plain_loop, volume

SHORTEST_TILED = 4_000  # nanoseconds
TILE_BYTES = 32 << 10
LONGEST_TILE = 40_000  # nanoseconds
PRODUCT_ROWS = 48  # a multiple of every register tile's height
PRODUCT_COLUMN_BYTES = 256  # the widest register tile


def tile(profiles: Sequence[Profile], rows: int, private: Container[Buffer]) -> list[Kernel]:
    """Return a group's kernel, and any that must follow to join its partial totals.

    No other group needs the `private` buffers.
    """
    wanted = _rows_of_a_tile(profiles, rows, sum(x.cost for x in profiles))
    kernel, joins = cut_rows(profiles, rows, private, wanted)
    return [kernel, *(each for join in joins for each in tile_alone(normalised(join)))]


def cut_rows(
    profiles: Sequence[Profile], rows: int, private: Container[Buffer], wanted: int
) -> tuple[Kernel, list[Pass]]:
    """Return a kernel whose tiles have at most `wanted` rows, and the passes that join totals."""
    passes = [x.each for x in profiles]
    own = list(dict.fromkeys(x for each in passes for x in each.writes if x in private))
    cost = sum(x.cost for x in profiles)
    if wanted >= rows and not (len(passes) == 1 and is_plain_loop(passes[0])):
        return Kernel([coalesced(each) for each in passes], scratch=own, cost=cost), []

    extents = factors([rows, *(cut for each in passes for cut in cuts(each.axes) if cut < rows)])
    assert extents
    shared = [Axis(extent) for extent in extents]
    outer = list(shared)
    while len(outer) > 1 and wanted >= outer[-1].extent:
        wanted //= outer.pop().extent
    cut = outer.pop()
    run = Axis(_even_run(cut.extent, wanted))
    grid = (*outer, Axis(-(-cut.extent // run.extent)))
    kernel = Kernel([], grid, cut.extent, run.extent, cost=cost)

    halves = [grid[-1], run] if run.extent > 1 else [grid[-1]]
    joins = []
    for each in passes:
        parts = spread(each.axes, shared)
        folded = {new for old in each.reduced for new in parts[old]}
        across = [axis for axis in outer if axis in folded]
        if across and cut not in folded:  # split first, or a short last run would join too much
            each, join = _split_folds(refined(each, parts), across)
            joins.append(join)
            parts = {cut: [cut]}
        places = {old: flat(new).substituted({cut: flat(halves)}) for old, new in parts.items()}
        axes = (new for old in each.axes for new in parts.get(old, [old]))
        each = each.reindexed(
            places, [x for axis in axes for x in (halves if axis is cut else [axis])]
        )
        if cut in folded:
            each, join = _split_folds(each, [*across, grid[-1]])
            joins.append(join)
        kernel.passes.append(coalesced(Pass(each.axes[len(grid) :], each.stores, each.ordered)))
    later = {buffer for join in joins for buffer in (*join.reads, *join.writes)}
    shrink(kernel, {x: x.size // volume([*outer, cut]) * run.extent for x in own if x not in later})
    if run.extent > 1:
        kernel.rows = {each.axes[0]: each.axes[0].extent // run.extent for each in kernel.passes}
    return kernel, joins


def tile_alone(each: Pass) -> list[Kernel]:
    alone = profile(each)
    return tile([alone], alone.most_rows, ())


def _rows_of_a_tile(profiles: Sequence[Profile], rows: int, cost: float) -> int:
    """Choose from the shapes alone, so that any number of threads gives the same bits."""
    if cost < SHORTEST_TILED:
        return rows
    fitting = min(TILE_BYTES / bytes_of_a_row(profiles, rows), LONGEST_TILE * rows / cost)
    least = (
        steps * rows // cut
        for of in profiles
        for axis, cut in zip(of.each.axes, cuts(of.each.axes), strict=True)
        if cut <= rows and (steps := min(axis.extent, _least_steps(of, axis, cut))) > 1
    )
    return max([1, int(fitting), *least])


def _least_steps(of: Profile, axis: Axis, cut: int) -> int:
    """Return how many steps of a loop a tile needs, to use its registers and cache lines well."""
    each = of.each
    inner = each.axes[each.axes.index(axis) + 1 :]
    if of.product and axis is of.product.rows:
        is_inner = not set(inner).isdisjoint(of.product.other_rows)
        return LEAST_PRODUCT_SIDE if is_inner else min(PRODUCT_ROWS, max(12, -(-cut // 2)))
    if of.product and axis is of.product.columns:
        is_deep = volume(each.reduced.intersection(inner)) * PRODUCT_COLUMN_BYTES > 3 << 18
        return (PRODUCT_COLUMN_BYTES >> is_deep) // of.product.right.dtype.itemsize
    if axis in each.reduced and not each.reduced.issuperset(inner):
        return -(-terms_of_a_partial(each, of.product) // volume(each.reduced.intersection(inner)))
    if axis in each.reduced and not inner:
        return 2  # or joining the partial totals would be the same job again
    return 16 if is_across(each, axis) or (each.ordered and each.folds) else 1


def _even_run(extent: int, wanted: int) -> int:
    """Return a length near `wanted` that suits vectors, and divides `extent` if one does."""

    def larger_half(run: int) -> int:
        half = -(-extent // run) // 2 * run
        return max(half, extent - half)

    if wanted == PRODUCT_ROWS < extent and larger_half(wanted) > 0.56 * extent:
        return min((wanted, 64, 32), key=larger_half)  # so few tiles must share out evenly
    if wanted >= extent or wanted % PRODUCT_ROWS == 0 or wanted == LEAST_PRODUCT_SIDE:
        return min(wanted, extent)
    step = min(64, 1 << (wanted.bit_length() - 1))
    most = wanted // step * step
    return next((run for run in range(most, most // 2, -step) if extent % run == 0), most)


def _split_folds(each: Pass, across: Sequence[Axis]) -> tuple[Pass, Pass]:
    """Return a pass that stores its totals at each step `across`, and one that joins them."""
    final = [store for store in each.stores if store.axes.isdisjoint(each.reduced)]
    kept = by_stride(each.parallel, final[0].index)
    stores = [store for store in each.stores if store not in final]
    slot = flat([*across, *kept])
    joined: dict[Expr, Expr] = {}
    for total in each.folds:
        partial = Buffer(total.dtype, volume([*across, *kept]))
        stores.append(Store(partial, slot, fold(total.monoid, total.over - {*across}, *total.args)))
        joined[total] = fold(total.monoid, across, load(partial, slot))
    new = _replaced([store.value for store in final], joined)
    join = Pass((*across, *kept), tuple(replace(x, value=new[x.value]) for x in final))
    singles = {axis: Index() for axis in join.axes if axis.extent == 1}
    join = join.reindexed(singles, [axis for axis in join.axes if axis not in singles])
    return Pass(each.axes, tuple(stores)), join


def _replaced(roots: Sequence[Expr], new: dict[Expr, Expr]) -> dict[Expr, Expr]:
    for expr in walk(roots, new.__contains__):
        if expr not in new:
            new[expr] = expr.with_args(tuple(new[arg] for arg in expr.args))
    return new


def shrink(kernel: Kernel, sizes: Mapping[Buffer, int]) -> None:
    """Replace buffers that never leave a tile with scratch of the sizes that one tile needs."""
    small = {old: Buffer(old.dtype, size) for old, size in sizes.items()}

    def place(buffer: Buffer, index: Index) -> tuple[Buffer, Index]:
        return (small[buffer], index.without(kernel.grid)) if buffer in small else (buffer, index)

    if small:
        kernel.passes = [each.moved(place) for each in kernel.passes]
        kernel.scratch = list(small.values())
