"""How the steps of a pass are dealt to the threads of blocks."""

from __future__ import annotations

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass

from lazyframe.kernel.expr import Load
from lazyframe.kernel.index import Axis
from lazyframe.kernel.loops import Pass, Store, is_shifted, shifts, volume
from lazyframe.primitives.reductions import PRODUCT
from lazyframe.shapes import power_of_two

THREADS = 256  # of every block, so that any kernels can share a launch
WARP = 32
VECTOR_BYTES = 16
SECTOR_BYTES = 32  # the least that memory delivers
MOST_UNROLLED = 1024  # instructions
MOST_HELD_BYTES = 256  # of loaded values, in one thread's registers
LEAST_SERIAL_SCANS = 2048  # which keep a GPU busy with one thread each

Digits = Sequence[tuple[Axis, int]]  # of a position, from the slowest: whose it is, and its base


@dataclass(frozen=True)
class Schedule:
    """A `team` of threads shares the `inner` positions of each `outer` one.

    At a position a thread has `width` neighbouring steps of `lane`, the axis along which memory is
    read. It works on `unroll` positions at once, so that many loads are under way.
    """

    outer: Digits
    inner: Digits = ()
    lane: Axis | None = None
    width: int = 1
    unroll: int = 1
    team: int = 1

    @property
    def is_along_rows(self) -> bool:
        """Whether a team's threads are neighbours. If not, neighbours are in different teams."""
        return any(axis is self.lane for axis, _ in self.inner)

    @property
    def span(self) -> int:
        """The outer positions that a block takes at once."""
        return THREADS // self.team if self.inner else THREADS * self.unroll

    @property
    def blocks(self) -> int:
        return -(-count(self.outer) // self.span)


def count(digits: Digits) -> int:
    return math.prod(base for _, base in digits)


def padded(nbytes: int) -> int:
    return nbytes + -nbytes % VECTOR_BYTES


def schedule(each: Pass, threads: int, ends: Mapping[Axis, int]) -> Schedule:
    """Plan for about so many threads. In the last tile some axes have earlier `ends`."""
    if each.ordered and not each.folds and any(map(is_shifted, each.stores)):  # one by one
        return Schedule((), [(axis, axis.extent) for axis in each.axes])
    if not each.axes:
        return Schedule(())
    order = by_cost(each)
    outer = [axis for axis in order if axis not in each.reduced]
    inner = [axis for axis in order if axis in each.reduced]
    scans = [x for x in each.folds if x.running]
    lane = order[-1]
    if scans:
        inner = [axis for axis in each.axes if axis in each.reduced]
        if lane in inner or (volume(outer) < LEAST_SERIAL_SCANS and volume(inner) > WARP):
            lane = inner[-1]

    most = _most_at_once(each)
    share = each.size / threads
    wanted = 1 if each.size <= THREADS else 4 if share <= 4 else 16 if threads == THREADS else 8
    at_once = most if inner else min(most, wanted)
    is_ample = share >= (2 if lane in inner else 8) or not inner
    width = _width(each, lane, at_once if is_ample else 1, ends.get(lane, 0))

    def digits(axes: Sequence[Axis]) -> Digits:
        return [(axis, axis.extent // (width if axis is lane else 1)) for axis in axes]

    unroll = min(at_once // width, 8)
    if not inner:
        return Schedule(_tiled(each, digits(outer), width), (), lane, width, unroll)
    rows, depth = count(digits(outer)), count(digits(inner))
    if any(x.monoid is PRODUCT and x.dtype.kind == "f" for x in scans):
        team = 1  # a part of the product might overflow where the whole does not
    elif lane in inner:
        wanted = max(8, threads // rows, 0 if scans else depth // 4)
        team = min(power_of_two(min(wanted, depth)), WARP if scans else THREADS)
    else:
        for_accuracy = min(depth // 128, THREADS // min(power_of_two(rows), WARP))
        wanted = 1 if scans else min(max(threads // power_of_two(rows), for_accuracy), depth // 4)
        team = min(power_of_two(wanted), widest_column_team(rows))
    return Schedule(digits(outer), digits(inner), lane, width, min(unroll, -(-depth // team)), team)


def widest_column_team(columns: int) -> int:
    """Return the size of a team that leaves a block enough columns to use whole sectors."""
    return THREADS // min(power_of_two(columns), 8)


def by_cost(each: Pass) -> list[Axis]:
    """Return the axes, and last the one that moves least memory if neighbours step along it."""

    def cost(axis: Axis) -> tuple[int, int]:
        pairs = [(_weight(each, x), _gap(x, axis)) for x in each.accesses]
        return sum(n * min(gap, SECTOR_BYTES) for n, gap in pairs), sum(n * g for n, g in pairs)

    return sorted(each.axes, key=cost, reverse=True)


def _weight(each: Pass, access: Load | Store) -> int:
    """Return how often an access is made. A store counts twice, as no cache mends a bad one."""
    times = each.size if access.axes & each.reduced else volume(each.parallel)
    return times * (1 + isinstance(access, Store))


def _gap(access: Load | Store, axis: Axis) -> int:
    """Return the bytes between the elements of two neighbouring steps."""
    if any(axis in shift.axes for shift in shifts(access)):
        return 1 << 20
    return abs(access.index.stride(axis)) * access.buffer.dtype.itemsize


def _most_at_once(each: Pass) -> int:
    """Return how many steps a thread can work on without running out of registers or code."""
    held = sum(max(x.dtype.itemsize, 4) for x in each.loads if x.axes & (each.reduced or x.axes))
    work = each.instructions
    most = min(16, MOST_UNROLLED // (work + 1), MOST_HELD_BYTES // max(held, 1))
    return power_of_two(most + 1) // 2 or 1


def is_vector(access: Load | Store, lane: Axis | None, width: int) -> bool:
    """Whether `width` steps are neighbours at an aligned address, given an aligned buffer."""
    index = access.index
    numbers = [index.offset, *(stride for axis, stride in index.terms if axis is not lane)]
    fits = width > 1 and width * access.buffer.dtype.itemsize <= VECTOR_BYTES
    is_aligned = fits and not is_shifted(access) and not any(x % width for x in numbers)
    return is_aligned and lane is not None and index.stride(lane) == 1


def _width(each: Pass, lane: Axis, most: int, end: int) -> int:
    width = min(most, 8)
    streams = [x for x in each.accesses if x.index.stride(lane) == 1 and not is_shifted(x)]
    stores = [x for x in each.stores if lane in x.axes]
    while width > 1 and (
        math.gcd(lane.extent, end) % width
        or any(width * x.buffer.dtype.itemsize > VECTOR_BYTES for x in streams)
        or not all(is_vector(x, lane, width) for x in stores)
        or not any(is_vector(x, lane, width) for x in streams)
    ):
        width //= 2
    return width


def _tiled(each: Pass, digits: Digits, width: int) -> Digits:
    """Give each warp a patch of two axes, if a load runs along another axis than the lane.

    Then both sides of a transpose use all of each sector that they touch.
    """
    *others, (lane, length) = digits
    across = [x for x in each.loads if not x.args and _gap(x, lane) >= SECTOR_BYTES]
    for axis, extent in reversed(others):
        if min(extent, length) >= 8 and any(0 < _gap(x, axis) <= 8 for x in across):
            patch = [(axis, 4), (lane, 2), (axis, 8), (lane, 4)]
            patch = patch if width > 1 else [(axis, 32), (lane, 8)]
            rest = [digit for digit in others if digit[0] is not axis]
            return [*rest, (axis, -(-extent // 32)), (lane, -(-length // 8)), *patch]
    return digits
