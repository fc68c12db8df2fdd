"""Chains of stencils as one kernel, in which each tile recomputes the rows around its own."""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterator, Mapping, Sequence

from lazyframe.compiler.costs import Profile
from lazyframe.compiler.fusion import Group
from lazyframe.compiler.tiling import shrink
from lazyframe.kernel.expr import Buffer
from lazyframe.kernel.index import Axis, combine
from lazyframe.kernel.loops import Kernel

LEAST_BYTES = 1 << 20  # of a stage; smaller ones stay in the cache without this
STAGE_BYTES = 320 << 10  # of a stage in one tile, of which two or three are in use at a time
ROWS_FOR_A_HALO_ROW = 4
MOST_STAGES = 8


def stencil_chain(
    groups: Sequence[Group], users: Mapping[Buffer, int]
) -> tuple[Kernel, int] | None:
    """Return a kernel for some of the first groups and their number, if they form a chain.

    `users` counts the groups that use each buffer, and one more for a use from outside.
    """
    for count, stages in reversed(list(enumerate(_prefixes(groups), 1))):
        inside = Counter(
            x for g in groups[:count] for x in {b for of in g.profiles for b in of.traffic}
        )
        length = _rows(stages[-1])
        wider = [x for of in stages if _rows(of) > length for x in of.each.writes]
        if wider and all(inside[buffer] == users[buffer] for buffer in wider):
            return _tiled(stages, length, wider), count
    return None


def _rows(of: Profile) -> int:
    return of.each.axes[0].extent


def _prefixes(groups: Sequence[Group]) -> Iterator[list[Profile]]:
    """Yield the passes of ever more groups, while each reads near rows of those before it."""
    stages: list[Profile] = []
    row_sizes: dict[Buffer, int] = {}
    for group in groups:
        for of in group.profiles:
            each = of.each
            if group.patched or not each.axes or each.folds or each.ordered:
                return
            row, rows = each.axes[0], _rows(of)
            loads = [x for x in each.loads if x.buffer in row_sizes]
            if any(x.args or x.index.stride(row) != row_sizes[x.buffer] for x in loads):
                return
            if any(of.aligned_rows[x] % rows or x.nbytes < LEAST_BYTES for x in each.writes):
                return
            if stages and (not loads or rows > _rows(stages[-1])):
                return
            stages.append(of)
            halo = _rows(stages[0]) - rows
            if (
                halo * (1 + ROWS_FOR_A_HALO_ROW) > _fitting_rows(stages)
                or len(stages) > MOST_STAGES
            ):
                return
            row_sizes |= {buffer: buffer.size // rows for buffer in each.writes}
        yield list(stages)


def _fitting_rows(stages: Sequence[Profile]) -> int:
    return STAGE_BYTES // max(sum(x.nbytes for x in of.each.writes) // _rows(of) for of in stages)


def _tiled(stages: Sequence[Profile], length: int, wider: Sequence[Buffer]) -> Kernel:
    halo = _rows(stages[0]) - length
    run = min(length, max(_fitting_rows(stages) // 8, halo * 16), _fitting_rows(stages) - halo)
    runs = Axis(-(-length // run))
    kernel = Kernel([], (runs,), length, run, cost=sum(of.cost for of in stages))
    sizes: dict[Buffer, int] = {}
    for of in stages:
        (row, *rest), own = of.each.axes, Axis(run + _rows(of) - length)
        place = combine([(runs.index, run), (own.index, 1)])
        kernel.passes.append(of.each.reindexed({row: place}, [own, *rest]))
        kernel.rows[own] = 1
        sizes |= {x: x.size // row.extent * own.extent for x in of.each.writes if x in wider}
    shrink(kernel, sizes)
    return kernel
