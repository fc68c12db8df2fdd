"""How a CPU runs a pass: the order of its loops, which is a vector, and which is unrolled."""

from __future__ import annotations

import math
from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import NamedTuple

from lazyframe.backends.cpu import staging
from lazyframe.backends.cpu.families import Family
from lazyframe.backends.cpu.targets import Target
from lazyframe.compiler.nests import as_product, by_stride
from lazyframe.kernel.expr import Buffer, Load, Position, instructions
from lazyframe.kernel.index import Axis
from lazyframe.kernel.loops import Kernel, Pass, Store, bytes_apart, is_shifted, shifts, volume
from lazyframe.shapes import power_of_two

LONGEST_SHUFFLED_STRIDE = 4
LARGEST_TRANSPOSED = 16  # LLVM takes seconds over the shuffles of a larger block
LEAST_PREFETCHED = 4 << 20  # bytes
PREFETCH_BYTES = 2048  # ahead of a single pass; several passes fetch the next tile
FARTHEST_PREFETCH = 64 << 10
LARGEST_PREFETCHED_SLAB = 256 << 10
MOST_UNROLLED = 480  # instructions, beyond which the processor has enough to overlap
SHORTEST_UNROLLED = 1000  # nanoseconds


class Prefetch(NamedTuple):
    """Ask at each step for what an access will need `ahead` elements later."""

    access: Load | Store
    ahead: int


@dataclass
class Schedule:
    """`lanes` advances by `width` elements, a multiple of the `base` that one register holds.
    `jam` advances by `copies`, each of which has registers of its own."""

    each: Pass
    loops: list[Axis]
    lanes: Axis | None = None
    base: int = 1
    width: int = 1
    jam: Axis | None = None
    copies: int = 1
    block: int = 16  # terms that a sum adds one by one, before it starts a new part
    prefetches: list[Prefetch] = field(default_factory=list)
    staged: Load | None = None  # the kernel's load that it copies, over loops of its own
    is_lasting: bool = False  # it fills scratch that serves all the runs of the kernel's rows


def schedule(family: Family, target: Target) -> tuple[list[Schedule], list[Buffer]]:
    """Return the schedules of a family's passes, and all the scratch that they need."""
    kernel, is_sized = family.model.kernel, not family.variable and not family.is_minor
    schedules, scratch = [], list(kernel.scratch)
    scheduler = _Scheduler(kernel, target, is_sized, family.is_minor)
    for each in kernel.passes:
        chosen, epilogue = scheduler.choose(each), None
        loops, lanes = chosen.loops, chosen.lanes
        if lanes and is_sized and staging.has_awkward_epilogue(each, lanes):
            chosen.each, epilogue = staging.with_staged_totals(each, lanes)
            scratch += chosen.each.writes
        for old in chosen.each.loads:
            if lanes and scheduler.is_staged(old, loops, lanes):
                cut = set(kernel.rows)
                copy, chosen.each = staging.with_staged_load(chosen.each, old, loops, lanes, cut)
                scratch += copy.writes
                schedules.append(scheduler.choose(copy))
                schedules[-1].staged, schedules[-1].is_lasting = old, scheduler.is_lasting(old)
        schedules += [chosen, scheduler.choose(epilogue)] if epilogue else [chosen]
    _add_prefetches(kernel, schedules)
    return schedules, scratch


def _add_prefetches(kernel: Kernel, schedules: list[Schedule]) -> None:
    """Fetch each large stream early, in the pass over it that has the most work to hide that."""
    done = set(kernel.scratch)
    for plan in sorted(schedules, key=lambda x: -x.each.size * x.each.instructions):
        if kernel.grid and as_product(plan.each):
            plan.prefetches += _next_slabs(plan, kernel.grid[-1])
        if not kernel.grid or not plan.lanes or plan.jam:
            continue
        is_in_order = len(schedules) == 1 and plan.lanes is plan.loops[-1]
        for access in reversed(plan.each.loads if is_in_order else plan.each.accesses):
            buffer, index, width = access.buffer, access.index, access.buffer.dtype.itemsize
            ahead = PREFETCH_BYTES // width if is_in_order else index.stride(kernel.grid[-1])
            is_stream = index.axes.issuperset(plan.loops) and index.stride(plan.lanes) == 1
            is_worth_it = buffer.nbytes >= LEAST_PREFETCHED and ahead * width <= FARTHEST_PREFETCH
            if is_stream and is_worth_it and buffer not in done and not is_shifted(access):
                done.add(buffer)
                plan.prefetches.append(Prefetch(access, ahead))


def _next_slabs(plan: Schedule, runs: Axis) -> Iterator[Prefetch]:
    """Fetch the next tile's terms of a tall operand, which a product reads column by column."""
    for x in plan.each.loads:
        apart, ahead = (x.index.stride(axis) * x.dtype.itemsize for axis in (plan.loops[-1], runs))
        is_tall = 64 <= apart < ahead <= LARGEST_PREFETCHED_SLAB
        if is_tall and x.buffer.nbytes >= LEAST_PREFETCHED and not x.args:
            yield Prefetch(x, x.index.stride(runs))


@dataclass
class _Scheduler:
    kernel: Kernel
    target: Target
    is_sized: bool  # the code is for these extents and strides alone
    is_minor: bool  # it is to be short: one vector at a time, of neighbours

    def choose(self, each: Pass) -> Schedule:
        data = [x for x in each.exprs if x.axes and not isinstance(x, Position)]
        widest = max(x.dtype.itemsize for x in data or each.exprs)
        base, registers = self.target.vector_bytes // widest, self.target.registers
        serial = each.ordered.union(*(by.axes for x in each.stores for by in shifts(x)))
        choices = [axis for axis in reversed(each.axes) if axis not in serial]
        if self.is_minor:
            choices = [axis for axis in choices if _is_contiguous(each, axis)]
        lanes = min([*choices, None], key=lambda axis: self.cost(each, axis, base))
        product = as_product(each)
        chosen = Schedule(each, _loop_order(each, lanes), lanes, block=256 if product else 16)
        if lanes is None:
            return chosen
        chosen.base = chosen.width = min(base, power_of_two(lanes.extent))
        if self.is_minor:
            return chosen
        size = max(1, each.instructions)
        vectors = -(-lanes.extent // base)
        strided = [x for x in each.accesses if self.is_strided(x, chosen.loops, lanes)]
        if product:
            # Three quarters of the registers hold totals, and the rest hold operands.
            vectors = _power_of_two_below(min(vectors, registers // 8))
            chosen.jam = product.rows if lanes is not product.rows else product.columns
            most = 4 if lanes in each.reduced else min(12, registers * 3 // 4 // vectors)
            chosen.copies = _even_part(chosen.jam.extent, most)
        elif strided:
            vectors = 1
            far = (x for x in strided if abs(x.index.stride(lanes)) > LONGEST_SHUFFLED_STRIDE)
            chosen.jam = next(filter(None, (self.transposing_axis(each, x) for x in far)), None)
            if chosen.jam:
                chosen.base = min(chosen.base, LARGEST_TRANSPOSED)
                most = _power_of_two_below(MOST_UNROLLED // size)
                chosen.copies = min(most, chosen.base, power_of_two(chosen.jam.extent))
        else:
            # More vectors overlap more work, and take longer to compile.
            most = MOST_UNROLLED if self.kernel.cost > SHORTEST_UNROLLED else MOST_UNROLLED // 16
            most = min(most // size, registers // 4 // max(1, len(each.folds)), 4)
            vectors = min(power_of_two(vectors), _power_of_two_below(most))
        chosen.width = chosen.base * vectors
        return chosen

    def cost(self, each: Pass, lanes: Axis | None, base: int) -> float:
        """Estimate the instructions that a pass runs, with vectors along `lanes`."""
        loops = _loop_order(each, lanes)
        steps, runs = {}, 1
        for axis in loops:
            steps[axis] = runs = runs * (-(-axis.extent // base) if axis is lanes else axis.extent)

        def times(axes: frozenset[Axis]) -> int:
            return max((steps.get(axis, 1) for axis in axes), default=1)

        total: float = sum(instructions(x) * times(x.axes) for x in each.exprs)
        total += runs * len(each.folds) * (4 if each.ordered and not lanes else 1)
        if lanes and each.folds:  # few vectors leave few independent totals
            total *= 1 + 0.25 / -(-lanes.extent // base)
        if lanes in each.reduced:
            total += len(each.folds) * volume(each.parallel) * 3 * math.log2(base)
        # A register tile uses each value that it loads many times.
        product = as_product(each)
        reuse = 4 if product and lanes not in each.reduced else 1
        for access in each.accesses:
            is_staged = lanes and self.is_staged(access, loops, lanes)
            # A product's unrolled loop is its register tile, and is not free to transpose.
            may_transpose = bool(is_staged or not product)
            unit = self.access_cost(each, access, lanes, base, may_transpose) if lanes else 1
            if is_staged and isinstance(access, Load):
                copies = volume(access.axes.intersection(loops)) / base
                total += unit * copies / (4 if self.is_lasting(access) else 1)
                unit = 1
            elif product and lanes not in access.axes and _is_far(access, loops[-1]):
                unit = 4  # it waits for a line of the cache, and uses a fraction of it
            total += unit * times(access.axes) / (reuse if isinstance(access, Load) else 1)
        return total

    def access_cost(
        self, each: Pass, access: Load | Store, lanes: Axis, base: int, may_transpose: bool
    ) -> float:
        if _is_gather(access, lanes):
            return base
        stride = abs(access.index.stride(lanes))
        if stride <= 1:
            return 1
        alike = [x for x in each.accesses if (x.buffer, type(x)) == (access.buffer, type(access))]
        if stride <= LONGEST_SHUFFLED_STRIDE and isinstance(access, Load):
            return 2 + stride / len(alike)
        is_shuffled = len(alike) >= stride or (
            may_transpose and self.transposing_axis(each, access)
        )
        moves = 2 + math.log2(base) if is_shuffled else base
        return moves if isinstance(access, Load) else 1.5 * moves

    def transposing_axis(self, each: Pass, access: Load | Store) -> Axis | None:
        """Return a loop along which an access is contiguous, so that blocks can be transposed."""
        # A block of gathers is too long for the processor to overlap their cache misses.
        gathers = any(shift.axes for load in each.loads for shift in load.args)
        if not self.is_sized or gathers or any(map(is_shifted, [access, *each.stores])):
            return None
        return next((x for x in each.axes if access.index.stride(x) == 1 and x.extent > 2), None)

    def is_strided(self, access: Load | Store, loops: list[Axis], lanes: Axis) -> bool:
        is_staged = self.is_staged(access, loops, lanes)
        return _is_gather(access, lanes) or (not is_staged and abs(access.index.stride(lanes)) > 1)

    def is_lasting(self, load: Load) -> bool:
        grid = self.kernel.grid
        return bool(grid) and grid[-1] not in load.axes and load.buffer not in self.kernel.scratch

    def is_staged(self, x: Load | Store, loops: list[Axis], lanes: Axis) -> bool:
        return self.is_sized and isinstance(x, Load) and staging.is_worth_staging(x, loops, lanes)


def _is_far(access: Load | Store, axis: Axis) -> bool:
    return bytes_apart(access, axis) >= 1024 and access.buffer.nbytes > staging.MOST_STAGED_BYTES


def _is_contiguous(each: Pass, lanes: Axis) -> bool:
    return not any(_is_gather(x, lanes) or abs(x.index.stride(lanes)) > 1 for x in each.accesses)


def _is_gather(access: Load | Store, lanes: Axis) -> bool:
    return isinstance(access, Load) and any(lanes in shift.axes for shift in access.args)


def _power_of_two_below(most: int) -> int:
    return 1 << max(0, most.bit_length() - 1)


def _even_part(extent: int, most: int) -> int:
    """Return a step up to `most` that leaves no very short remainder."""
    return -(-extent // -(-extent // most))


def _loop_order(each: Pass, lanes: Axis | None) -> list[Axis]:
    if not each.folds:
        return list(each.axes)
    outer, inner = each.parallel, [axis for axis in each.axes if axis in each.reduced]
    if product := as_product(each):  # a panel of one operand stays near while the other passes
        pair = sorted(product[:2], key=lambda axis: axis is not lanes)
        outer = [axis for axis in outer if axis not in pair] + pair
        inner = by_stride(inner, product.right.index)
    return outer + sorted(inner, key=lambda axis: axis is lanes)
