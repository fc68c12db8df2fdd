"""From groups of passes to kernels whose tiles suit a GPU's blocks."""

from __future__ import annotations

import itertools
from collections.abc import Container, Iterator, Sequence
from dataclasses import replace

from lazyframe.backends.cuda.products import is_large_product, with_gemm
from lazyframe.backends.cuda.schedule import THREADS, by_cost, padded, widest_column_team
from lazyframe.compiler.costs import profile
from lazyframe.compiler.fusion import Group
from lazyframe.compiler.lowering import Lowered
from lazyframe.compiler.merging import merged
from lazyframe.compiler.nests import normalised
from lazyframe.compiler.planning import count_users
from lazyframe.compiler.tiling import cut_rows
from lazyframe.kernel.expr import Buffer
from lazyframe.kernel.loops import Kernel, Pass, Repeat, volume

TILE_STEPS = 4096  # of the largest pass of a block
LONGEST_TILE = 1 << 16  # steps. A sum in parts of this size is as accurate as NumPy's.
ENOUGH_BLOCKS = 256
SCRATCH_BYTES = 44 << 10
LONGEST_ROW = 16_384  # steps, which one block takes even where there are few rows
DEEPEST_COLUMN = 64  # terms for a thread, beyond which a column is shared among blocks
ROWS_OF_A_PARTIAL = 16


def kernels(groups: Sequence[Group], lowered: Lowered) -> Iterator[Kernel]:
    """Yield the kernels of the groups in order."""
    groups = _with_epilogues([piece for group in groups for piece in _pieces(group)])
    private = {buffer for buffer, count in count_users(groups, lowered).items() if count == 1}
    for group in groups:
        first = group.profiles[0].each
        yield from _alone(first) if len(group.profiles) == 1 else _row_kernel(group, private)


def _pieces(group: Group) -> Iterator[Group]:
    """Take out of a group what one block for a few rows would do badly."""
    longest = max(x.each.size for x in group.profiles) // group.rows
    is_coarse = longest > LONGEST_ROW and 2 * group.rows < ENOUGH_BLOCKS
    for is_apart, run in itertools.groupby(
        group.profiles, lambda x: is_coarse or is_large_product(x.each)
    ):
        profiles = list(run)
        parts = [[x] for x in profiles] if is_apart else [profiles]
        yield from (replace(group, profiles=part) for part in parts)


def _with_epilogues(groups: Sequence[Group]) -> list[Group]:
    """Let a small product take the next pass, however long: here no register tile repeats it."""
    found: list[Group] = []
    for group in groups:
        match [*found[-1].profiles, *group.profiles] if found else []:
            case [first, second] if first.product and not is_large_product(first.each):
                is_free = not group.is_closed and not second.each.folds
                if is_free and (both := merged(replace(first, product=None), second)):
                    found[-1] = Group([profile(both)], 1)
                    continue
        found.append(group)
    return found


def _row_kernel(group: Group, private: Container[Buffer]) -> Iterator[Kernel]:
    """Yield a kernel that hands its rows from pass to pass in shared memory, as far as they fit."""
    passes, rows = [x.each for x in group.profiles], group.rows
    size = max(each.size for each in passes)
    wanted = max(min(TILE_STEPS, max(TILE_STEPS // 4, size // ENOUGH_BLOCKS)) * rows // size, 1)
    if any(each.parallel and each.axes[0] in each.reduced for each in passes):
        wanted = max(wanted, min(ROWS_OF_A_PARTIAL, rows // ENOUGH_BLOCKS))
    own = dict.fromkeys(x for each in passes for x in each.writes if x in private)
    smallest = sorted(own, key=lambda buffer: buffer.nbytes)
    wanted = min(wanted, rows, SCRATCH_BYTES * rows // (1 + sum(x.nbytes for x in own)) or 1)
    needs = itertools.accumulate(padded(x.nbytes * wanted // rows) for x in smallest)
    fitting = {x for x, nbytes in zip(smallest, needs, strict=True) if nbytes <= SCRATCH_BYTES}
    yield from _joined(*cut_rows(group.profiles, rows, fitting, wanted))


def _joined(kernel: Kernel, joins: Sequence[Pass]) -> Iterator[Kernel]:
    yield kernel
    for join in joins:
        yield from _alone(normalised(join))


def _alone(each: Pass) -> Iterator[Kernel]:
    if isinstance(each, Repeat):
        yield Kernel([each])
    elif is_large_product(each):
        for part in with_gemm(each):
            yield from [part] if isinstance(part, Kernel) else _alone(normalised(part))
    elif terms := _terms_of_a_block(each):
        axes = (*(axis for axis in each.axes if axis in each.reduced), *each.parallel)
        parts = [profile(Pass(axes, each.stores))]
        yield from _joined(*cut_rows(parts, volume(each.reduced), (), terms))
    else:
        yield Kernel([each])


def _terms_of_a_block(each: Pass) -> int | None:
    """Return into what lengths a long fold is split among blocks, if it is."""
    if not each.folds or each.ordered:
        return None
    depth, columns = volume(each.reduced), volume(each.parallel)
    terms = min(max(each.size // (4 * ENOUGH_BLOCKS), TILE_STEPS), LONGEST_TILE)
    if by_cost(each)[-1] in each.reduced:
        return terms if depth > max(2 * terms, LONGEST_ROW) else None
    terms = max(terms // min(columns, THREADS // 2), DEEPEST_COLUMN)
    return terms if depth > max(2 * terms, DEEPEST_COLUMN * widest_column_team(columns)) else None
