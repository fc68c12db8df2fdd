"""How a CPU runs a pass: the order of its loops, which is a vector, and which is unrolled."""

from __future__ import annotations

import math
from dataclasses import dataclass

from lazyframe.backends.cpu.targets import Target
from lazyframe.compiler.nests import as_product, coalesced
from lazyframe.dtypes import INT64
from lazyframe.kernel.expr import Buffer, Expr, Load, Position, instructions, load
from lazyframe.kernel.index import Axis, combine
from lazyframe.kernel.loops import Kernel, Pass, Store, is_shifted, volume

LONGEST_SHUFFLED_STRIDE = 4
MOST_STAGED_BYTES = 1 << 20
MOST_UNROLLED = 160  # instructions, beyond which the processor has enough to overlap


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
    is_lasting: bool = False  # it fills scratch that serves all the runs of the kernel's rows


def schedule(kernel: Kernel, target: Target) -> tuple[list[Schedule], list[Buffer]]:
    """Return the schedules of a kernel's passes, and all the scratch that they need."""
    schedules, scratch = [], list(kernel.scratch)
    for each in kernel.passes:
        chosen = _choose(each, target)
        for old in each.loads:
            if chosen.lanes and _is_worth_staging(old, chosen.loops, chosen.lanes):
                staging, new = _stage(old, chosen.loops, chosen.lanes)
                scratch += staging.writes
                schedules.append(_choose(coalesced(staging, fixed=kernel.rows), target))
                is_shared = bool(kernel.grid) and kernel.grid[-1] not in old.axes
                schedules[-1].is_lasting = is_shared and old.buffer not in kernel.scratch
                chosen.each = _with_load(chosen.each, old, new)
        schedules.append(chosen)
    return schedules, scratch


def _choose(each: Pass, target: Target) -> Schedule:
    data = [x for x in each.exprs if x.axes and not isinstance(x, Position)]
    widest = max((x.dtype.itemsize for x in data), default=INT64.itemsize)
    base = target.vector_bytes // widest
    choices = [axis for axis in reversed(each.axes) if axis not in each.ordered]
    lanes = min([*choices, None], key=lambda axis: _cost(each, axis, base))
    chosen = Schedule(each, _loop_order(each, lanes))
    product = as_product(each)
    if product:
        chosen.block = 256
    if lanes is None:
        return chosen
    chosen.lanes, chosen.base = lanes, min(base, power_of_two(lanes.extent))
    size = max(1, sum(map(instructions, each.exprs)))
    vectors = power_of_two(-(-lanes.extent // base))
    strided = [x for x in each.accesses if _is_scattered(x, chosen.loops, lanes)]
    if product:
        # Three quarters of the registers hold totals, and the rest hold operands.
        vectors = min(vectors, target.registers // 8)
        chosen.jam = product.rows if lanes is not product.rows else product.columns
        most = min(12, target.registers * 3 // 4 // vectors)
        chosen.copies = _even_part(chosen.jam.extent, most if lanes not in each.reduced else 4)
    elif strided:
        vectors = 1
        chosen.jam = next(filter(None, (_transposing_axis(each, x) for x in strided)), None)
        if chosen.jam:
            most = min(chosen.base, power_of_two(chosen.jam.extent))
            chosen.copies = min(most, power_of_two(2 * MOST_UNROLLED // size + 1))
    else:
        most = min(MOST_UNROLLED // size, target.registers // 4 // max(1, len(each.folds)), 4)
        vectors = min(vectors, power_of_two(most + 1) // 2 or 1)
    chosen.width = chosen.base * vectors
    return chosen


def power_of_two(least: int) -> int:
    return 1 << (least - 1).bit_length()


def _even_part(extent: int, most: int) -> int:
    """Return a step up to `most` that leaves no very short remainder."""
    return -(-extent // -(-extent // most))


def _loop_order(each: Pass, lanes: Axis | None) -> list[Axis]:
    if not each.folds:
        return list(each.axes)
    outer = each.parallel
    if product := as_product(each):  # a panel of one operand stays near while the other passes
        pair = sorted(product[:2], key=lambda axis: axis is not lanes)
        outer = [axis for axis in outer if axis not in pair] + pair
    return outer + sorted((x for x in each.axes if x in each.reduced), key=lambda x: x is lanes)


def _cost(each: Pass, lanes: Axis | None, base: int) -> float:
    """Estimate the instructions that a pass runs, with vectors along `lanes`."""
    loops = _loop_order(each, lanes)
    steps, runs = {}, 1
    for axis in loops:
        steps[axis] = runs = runs * (-(-axis.extent // base) if axis is lanes else axis.extent)

    def times(axes: frozenset[Axis]) -> int:
        return max((steps.get(axis, 1) for axis in axes), default=1)

    total: float = sum(instructions(x) * times(x.axes) for x in each.exprs)
    total += runs * len(each.folds) * (4 if each.ordered and not lanes else 1)
    if lanes in each.reduced:
        total += len(each.folds) * volume(each.parallel) * 3 * math.log2(base)
    for access in each.accesses:
        unit = _access_cost(each, access, lanes, base) if lanes else 1
        if lanes and isinstance(access, Load) and _is_worth_staging(access, loops, lanes):
            total += unit * volume(access.axes.intersection(loops)) / base
            unit = 1
        total += unit * times(access.axes if isinstance(access, Load) else access.index.axes)
    return total


def _access_cost(each: Pass, access: Load | Store, lanes: Axis, base: int) -> float:
    if isinstance(access, Load) and any(lanes in shift.axes for shift in access.args):
        return base
    stride = access.index.stride(lanes)
    if abs(stride) <= LONGEST_SHUFFLED_STRIDE and isinstance(access, Load):
        return 1 if stride in (0, 1) else 1 + abs(stride)
    if abs(stride) <= 1:
        return 1
    is_shuffled = _transposing_axis(each, access) or len(each.stores) >= abs(stride)
    return (2 + math.log2(base) if is_shuffled else base) * (1 if isinstance(access, Load) else 1.5)


def _transposing_axis(each: Pass, access: Load | Store) -> Axis | None:
    """Return a loop along which an access is contiguous, so that blocks can be transposed."""
    if is_shifted(access) or any(map(is_shifted, each.stores)):
        return None
    return next((x for x in each.axes if access.index.stride(x) == 1 and x.extent > 2), None)


def _is_scattered(access: Load | Store, loops: list[Axis], lanes: Axis) -> bool:
    if isinstance(access, Load) and any(lanes in shift.axes for shift in access.args):
        return True
    is_staged = isinstance(access, Load) and _is_worth_staging(access, loops, lanes)
    return not is_staged and abs(access.index.stride(lanes)) > LONGEST_SHUFFLED_STRIDE


def _is_worth_staging(old: Load, loops: list[Axis], lanes: Axis) -> bool:
    """Whether a load is awkward, and repeated enough to pay for a copy in a better layout."""
    own = [axis for axis in loops if axis in old.axes]
    if old.args or lanes not in own or volume(own) * old.dtype.itemsize > MOST_STAGED_BYTES:
        return False
    repeats = volume(loops[: loops.index(own[-1])]) // volume(own[:-1])
    if old.index.stride(lanes) != 1:
        return repeats >= 4
    # Rows that are far apart, or a multiple of a kilobyte, crowd into a few sets of the cache.
    apart = abs(old.index.stride(own[-1])) * old.dtype.itemsize
    return repeats >= 96 and own[-1].extent >= 64 and (apart >= 4096 or apart % 1024 == 0)


def _stage(old: Load, loops: list[Axis], lanes: Axis) -> tuple[Pass, Expr]:
    """Return a pass that copies what a load reads, with `lanes` contiguous, and the new load."""
    axes = [axis for axis in loops if axis in old.axes and axis is not lanes]
    line = 64 // old.dtype.itemsize
    lines = -(-lanes.extent // line)
    pitch = lanes.extent if lines == 1 else line * (lines + (lines % 16 == 0))
    parts, size = [(lanes.index, 1)], pitch
    for axis in reversed(axes):
        parts.append((axis.index, size))
        size *= axis.extent
    buffer, index = Buffer(old.dtype, size), combine(parts)
    order = (*axes, lanes) if old.index.stride(lanes) == 1 else (lanes, *axes)
    return Pass(order, (Store(buffer, index, old),)), load(buffer, index)


def _with_load(each: Pass, old: Expr, new: Expr) -> Pass:
    return each.changed(lambda expr: new if expr is old else expr)
