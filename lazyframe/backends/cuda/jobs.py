"""A program as stages of jobs. A job is a kernel of the IR, as a function that blocks call."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Sequence
from typing import NamedTuple, TypeAlias

from lazyframe.backends.cuda.nest import Code, Nest, Point, located
from lazyframe.backends.cuda.products import Gemm
from lazyframe.backends.cuda.schedule import THREADS, VECTOR_BYTES, WARP, count, padded, schedule
from lazyframe.backends.cuda.syntax import Module, c_type
from lazyframe.kernel.expr import Buffer
from lazyframe.kernel.loops import Kernel, Place, Program, is_plain_loop

NARROW_POSITIONS = 1 << 30  # 32 bits hold these, and those of the threads beyond the last
FULL_GPU = 1 << 17  # threads. Schedules follow from shapes alone, so all GPUs give the same bits.
SMALL_PASS = 4096  # steps, for which one block is enough
EXCHANGE_BYTES = 8 * THREADS  # of shared memory, for the totals of teams


class Argument(NamedTuple):
    """A pointer to `kind`, some bytes into a buffer. Without a place it is the number `offset`."""

    kind: str
    place: Place | None
    offset: int


class Job(NamedTuple):
    """`function(block, shared, *arguments)` for each of some independent blocks."""

    function: str
    arguments: list[Argument]
    blocks: int
    shared_bytes: int
    is_plain: bool  # one loop, with the same function for any length


class Step(NamedTuple):
    """Independent jobs."""

    jobs: list[Job]


class Product(NamedTuple):
    gemm: Gemm
    places: list[Place]


class Cycle(NamedTuple):
    """A loop. The first of its `carried` values is the flag."""

    body: list[Stage]
    carried: list[Region]
    arena: Region
    turns: int | None


Stage: TypeAlias = Step | Product | Cycle
Region: TypeAlias = tuple[Place, int]  # and its bytes


def stages(module: Module, program: Program, slots: Sequence[Place] = ()) -> list[Stage]:
    """Write a program's jobs. The `slots` of a loop's body are places of the program around it."""

    def place(buffer: Buffer) -> Place:
        slot, offset = own = program.places[buffer]
        return Place(slots[slot].slot, slots[slot].offset + offset) if slots else own

    found: list[Stage] = []
    for step in program.steps:
        if loop := step[0].repeat:
            *carried, arena = ((place(x), x.nbytes) for x in (*loop.carried, loop.arena))
            inner = list(map(place, (*loop.carried, *loop.fixed, loop.arena)))
            found.append(Cycle(stages(module, loop.body, inner), carried, arena, loop.count))
            continue
        for gemm in (x for x in step if isinstance(x, Gemm)):
            found.append(Product(gemm, [place(x.buffer) for x in gemm.operands]))
        if jobs := [_job(module, x, place) for x in step if not isinstance(x, Gemm)]:
            found.append(Step(jobs))
    return found


def jobs_of(stages: Iterable[Stage]) -> list[Job]:
    """Return all the jobs of some stages, those in loops too."""
    owners = (x for x in stages if not isinstance(x, Product))
    return [job for x in owners for job in (x.jobs if isinstance(x, Step) else jobs_of(x.body))]


def _job(module: Module, kernel: Kernel, place: Callable[[Buffer], Place]) -> Job:
    """Write a kernel's function. A tile of one pass may take many blocks, and any other one."""
    passes, first = kernel.passes, kernel.passes[0]
    sizes = (max(x.size, *(access.buffer.size for access in x.accesses)) for x in passes)
    code = Code(module, 32 if max(*sizes, kernel.tiles) < NARROW_POSITIONS else 64)
    is_alone = len(passes) == 1 and not kernel.scratch
    is_plain = is_alone and not kernel.grid and is_plain_loop(first)
    is_large = is_alone and first.size * kernel.tiles > SMALL_PASS
    threads = max(FULL_GPU // kernel.tiles, THREADS) if is_large else THREADS
    last_run = kernel.length % kernel.run
    ends = {axis: last_run * steps for axis, steps in kernel.rows.items() if last_run}
    plans = [schedule(each, threads, ends) for each in passes]
    parts = plans[0].blocks if is_alone else 1

    arguments = _point_at_buffers(code, kernel, place)
    parameters = [f"{x.kind}* p{number}" for number, x in enumerate(arguments)]
    exchanges = (x.team > WARP or (x.team > 1 and not x.is_along_rows) for x in plans)
    shared_bytes = EXCHANGE_BYTES if any(exchanges) else 0
    for buffer in kernel.scratch:
        kind = f"{c_type(buffer.dtype)}*"
        code.pointers[buffer] = code.let(kind, f"({kind})(shared + {shared_bytes})"), 0
        shared_bytes += padded(buffer.nbytes)

    tile, part = Point(), "block" if is_alone else None
    if kernel.grid:
        digits = [(axis, axis.extent) for axis in kernel.grid]
        tile = located(code, tile, digits, f"(block / {parts}u)", [], plans[0])
        part = part and f"(block % {parts}u)"
    for axis, end in ends.items():
        is_last = f"{tile.axes[kernel.grid[-1]]} == {kernel.grid[-1].extent - 1}"
        code.ends[axis] = code.let(f"i{code.bits}", f"{is_last} ? {end} : {axis.extent}")
    if is_plain:
        parameters.append(f"u{code.bits} positions")
        arguments.append(Argument("i64", None, count(plans[0].outer)))
    for each, plan in zip(passes, plans, strict=True):
        code.lines += ["__syncthreads();"] * (each is not first)
        Nest(code, each, plan).write(tile, part, "positions" if is_plain else None)
    parameters = ["u32 block", "char* shared", *parameters]
    name = module.define("job", "DEVICE void", parameters, code.lines)
    return Job(name, arguments, kernel.tiles * parts, shared_bytes, is_plain)


def _point_at_buffers(
    code: Code, kernel: Kernel, place: Callable[[Buffer], Place]
) -> list[Argument]:
    """Point near the elements that are used, so that kernels share code across offsets."""
    offsets: dict[Buffer, int] = {}
    for access in (x for each in kernel.passes for x in each.accesses):
        if (buffer := access.buffer) not in kernel.scratch:
            offsets[buffer] = min(offsets.get(buffer, buffer.size), max(access.index.offset, 0))
    arguments = []
    for number, (buffer, offset) in enumerate(offsets.items()):
        offset -= offset % (VECTOR_BYTES // buffer.dtype.itemsize)
        code.pointers[buffer] = f"p{number}", offset
        start = offset * buffer.dtype.itemsize
        arguments.append(Argument(c_type(buffer.dtype), place(buffer), start))
    return arguments
