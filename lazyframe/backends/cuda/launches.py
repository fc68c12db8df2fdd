"""Stages as few launches, since one costs more than a small job does.

Independent jobs share a launch. Small stages in a row, loops too, are one block with barriers.
A kernel's only parameter is its row of a table in device memory, which holds its addresses, so a
captured graph serves calls with other arrays.
"""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterator, Sequence
from typing import NamedTuple, TypeAlias

from lazyframe.backends.cuda.jobs import Argument, Cycle, Job, Product, Region, Stage, Step, jobs_of
from lazyframe.backends.cuda.schedule import padded
from lazyframe.backends.cuda.syntax import Module
from lazyframe.kernel.loops import Place

SHARED_BYTES = 48 << 10
MOST_SERIAL_BLOCKS = 6  # of a step, which one block works through sooner than a launch starts
MOST_BLOCKS_BEFORE_A_READ = 32  # the same, where the host would have to read a loop's flag
MOST_CHAINED_JOBS = 48  # which bounds the time to compile a kernel
MOST_JOBS_OF_A_BLOCK = 256  # the same, where that keeps a whole loop or program in one block
MOST_SHARING_BLOCKS = 128  # of a job that shares a launch with other code, and so its registers
MOST_COPIES = 3  # of one job's code in a kernel; more jobs look up their arguments
LARGEST_HELD = 8 << 10  # bytes of a loop's value that stays in shared memory
MOST_UNROLLED = 1000  # launches of a loop, in one graph

# The two slots that follow a call's arrays: the array `owners`, and the address zero.
OWNERS, NUMBERS = -2, -1


class Launch(NamedTuple):
    kernel: str
    blocks: int
    row: int
    jobs: int


class HostLoop(NamedTuple):
    """Launches that the host repeats `turns` times, or while the bool at `flag` holds."""

    body: list[Item]
    flag: Place
    turns: int | None


Item: TypeAlias = Launch | Product | HostLoop


class Launches:
    """Writes kernels. Each word of `table` is an offset from the address of a slot.

    `owners` has, for each block of like jobs, where in the row its job's arguments are.
    """

    def __init__(self, module: Module) -> None:
        self.module = module
        self.table: list[Place] = []
        self.owners: list[int] = []
        self._row = 0
        self._held: dict[Region, int] = {}  # offsets in shared memory

    def whole(self, stages: Sequence[Stage], arena: Region) -> list[Item]:
        """Return the launches of a program."""
        if stages and _are_small(stages, MOST_SERIAL_BLOCKS):
            return [self._chained(stages, arena)]
        return self._items(stages)

    def _items(self, stages: Sequence[Stage]) -> list[Item]:
        found: list[Item] = []
        for run in _runs(stages):
            match run:
                case [Step(jobs)]:
                    found += map(self._side_by_side, _sharing(jobs))
                case [Product() as product]:
                    found.append(product)
                case [Cycle() as cycle] if not _is_small(cycle, MOST_SERIAL_BLOCKS):
                    found += self._repeated(cycle)
                case _:
                    found.append(self._chained(run))
        return found

    def _repeated(self, cycle: Cycle) -> list[Item]:
        body, flag = self._items(cycle.body), cycle.carried[0][0]
        if cycle.turns is None:
            return [HostLoop(body, flag, None)]
        at_once = max(MOST_UNROLLED // len(body), 1)
        if cycle.turns <= at_once:
            return body * cycle.turns
        times, rest = divmod(cycle.turns, at_once)
        return [HostLoop(body * at_once, flag, times), *body * rest]

    def _word(self, place: Place | None, offset: int = 0) -> int:
        """Add a word to the present row, and return its number there."""
        slot, start = place or (NUMBERS, 0)
        self.table.append(Place(slot, start + offset))
        return len(self.table) - 1 - self._row

    def _argument(self, argument: Argument, row: str = "row", first: int = 0) -> str:
        kind, place, offset = argument
        if place and (at := self._in_shared(place)) is not None:
            return f"({kind}*)(shared + {at + offset})"
        word = f"{row}[{self._word(place, offset) - first}]"
        return f"global<{kind}>({word})" if place else word

    def _call(self, job: Job, block: str, row: str = "row", first: int = 0) -> str:
        arguments = (self._argument(x, row, first) for x in job.arguments)
        return f"{job.function}({', '.join([block, 'shared', *arguments])});"

    def _kernel(self, lines: Sequence[str], shared_bytes: int, blocks: int, jobs: int) -> Launch:
        head = 'extern "C" __global__ void __launch_bounds__(THREADS)'
        memory = f"__shared__ __align__(16) char shared[{max(shared_bytes, 16)}];"
        name = self.module.define("kernel", head, ["const i64* __restrict__ row"], [memory, *lines])
        return Launch(name, blocks, self._row, jobs)

    def _side_by_side(self, jobs: Sequence[Job]) -> Launch:
        self._row = len(self.table)
        alike: dict[str, list[Job]] = defaultdict(list)
        for job in jobs:
            alike[job.function].append(job)
        lines, blocks = ["u32 block = blockIdx.x;"], 0
        for group in alike.values():
            for part in [group] if len(group) > MOST_COPIES else [[job] for job in group]:
                blocks += (own := sum(job.blocks for job in part))
                calls = self._looked_up(part) if len(part) > 1 else [self._call(part[0], "block")]
                if len(part) == len(jobs):
                    lines += calls
                else:
                    lines += f"if (block < {own}u) {{", *calls, "return;", "}", f"block -= {own}u;"
        return self._kernel(lines, max(job.shared_bytes for job in jobs), blocks, len(jobs))

    def _looked_up(self, jobs: Sequence[Job]) -> list[str]:
        owners, blocks = self._argument(Argument("i32", Place(OWNERS), 4 * len(self.owners))), 0
        for job in jobs:
            first = self._word(None, blocks)
            call = self._call(job, "block - own[0]", "own", first)  # the same text for each
            self.owners += [first] * job.blocks
            blocks += job.blocks
        return [f"const i64* own = row + {owners}[block];", call]

    def _chained(self, stages: Sequence[Stage], arena: Region | None = None) -> Launch:
        """Write one block's kernel. An `arena` that only it uses may be in shared memory."""
        self._row = len(self.table)
        jobs = jobs_of(stages)
        start = shared_bytes = self._hold(arena, max((x.shared_bytes for x in jobs), default=0))
        lines: list[str] = []
        for stage in stages:
            held, end, loads, stores = dict(self._held), start, [], []
            if isinstance(stage, Cycle):  # its small values stay in shared memory meanwhile
                for place, nbytes in (x for x in stage.carried if x[1] <= LARGEST_HELD):
                    home, at = self._argument(Argument("char", place, 0)), end
                    if (end := self._hold((place, nbytes), end)) > at:
                        loads.append(f"copy_bytes(shared + {at}, {home}, {nbytes});")
                        stores.append(f"copy_bytes({home}, shared + {at}, {nbytes});")
                shared_bytes = max(shared_bytes, self._hold(stage.arena, end))
            barrier = ["__syncthreads();"] if loads else []
            lines += *loads, *barrier, *self._in_order(stage), *stores, *barrier
            self._held = held
        self._held = {}
        return self._kernel(lines, shared_bytes, 1, len(jobs))

    def _hold(self, region: Region | None, end: int) -> int:
        """Move a region to `end` in shared memory, if it fits and is not there. Return the end."""
        fits = region and 0 < region[1] <= SHARED_BYTES - end
        if not region or not fits or self._in_shared(region[0]) is not None:
            return end
        self._held[region] = end
        return end + padded(region[1])

    def _in_shared(self, place: Place) -> int | None:
        for ((slot, start), nbytes), at in self._held.items():
            if place.slot == slot and start <= place.offset < start + nbytes:
                return at + place.offset - start
        return None

    def _in_order(self, stage: Stage) -> Iterator[str]:
        if isinstance(stage, Cycle):
            flag = self._argument(Argument("bool", stage.carried[0][0], 0))
            # All threads must have read the flag before one of them writes it.
            yield f"while (__syncthreads_or(*{flag})) {{"
            yield from (line for inner in stage.body for line in self._in_order(inner))
            yield "}"
            return
        for job in jobs_of([stage]):
            barrier = "__syncthreads();" if job.shared_bytes else ""
            yield "#pragma unroll 1"
            yield f"for (u32 block = 0; block < {job.blocks}; block++) {{"
            yield f"{self._call(job, 'block')} {barrier} }}"
        yield "__syncthreads();"


def _are_small(stages: Sequence[Stage], most: int) -> bool:
    is_short = len(jobs_of(stages)) <= MOST_JOBS_OF_A_BLOCK
    return is_short and all(_is_small(stage, most) for stage in stages)


def _is_small(stage: Stage, most: int) -> bool:
    if isinstance(stage, Cycle):
        return _are_small(stage.body, MOST_BLOCKS_BEFORE_A_READ if stage.turns is None else most)
    return isinstance(stage, Step) and sum(job.blocks for job in stage.jobs) <= most


def _runs(stages: Sequence[Stage]) -> list[list[Stage]]:
    """Return the stages, with small ones in a row together."""
    runs: list[list[Stage]] = []
    room = 0
    for stage in stages:
        jobs = max(len(jobs_of([stage])), 1)
        is_small = _is_small(stage, MOST_SERIAL_BLOCKS)
        if not is_small or jobs > room:
            runs.append([])
            room = MOST_CHAINED_JOBS if is_small else 0
        runs[-1].append(stage)
        room -= jobs
    return runs


def _sharing(jobs: Sequence[Job]) -> list[list[Job]]:
    """Return the jobs of each launch."""
    launches: dict[str | None, list[Job]] = defaultdict(list)
    for job in jobs:
        is_light = job.is_plain or job.blocks <= MOST_SHARING_BLOCKS
        launches[None if is_light else job.function].append(job)
    return list(launches.values())
