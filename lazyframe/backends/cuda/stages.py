"""A program as stages that run in order, with all buffers at their places in a call's arrays."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence
from typing import NamedTuple, TypeAlias

from lazyframe.backends.cuda.jobs import Job, job
from lazyframe.backends.cuda.products import Gemm
from lazyframe.backends.cuda.syntax import Module
from lazyframe.kernel.expr import Buffer
from lazyframe.kernel.loops import Place, Program, Repeat

Region: TypeAlias = tuple[Place, int]  # and its bytes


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


def stages(module: Module, program: Program, slots: Sequence[Place] = ()) -> list[Stage]:
    """Write a program's jobs. The `slots` of a loop's body are places of the program around it."""

    def place(buffer: Buffer) -> Place:
        slot, offset = own = program.places[buffer]
        return Place(slots[slot].slot, slots[slot].offset + offset) if slots else own

    found: list[Stage] = []
    for step in program.steps:
        if repeat := step[0].repeat:
            found.append(_cycle(module, repeat, place))
            continue
        for gemm in (x for x in step if isinstance(x, Gemm)):
            found.append(Product(gemm, [place(x.buffer) for x in gemm.operands]))
        if jobs := [job(module, x, place) for x in step if not isinstance(x, Gemm)]:
            found.append(Step(jobs))
    return found


def _cycle(module: Module, repeat: Repeat, place: Callable[[Buffer], Place]) -> Cycle:
    slots = list(map(place, (*repeat.carried, *repeat.fixed, repeat.arena)))
    carried = [(place(x), x.nbytes) for x in repeat.carried]
    body = stages(module, repeat.body, slots)
    return Cycle(body, carried, (slots[-1], repeat.arena.nbytes), repeat.count)


def jobs_of(stage: Stage) -> Iterator[Job]:
    if isinstance(stage, Cycle):
        yield from (job for inner in stage.body for job in jobs_of(inner))
    elif isinstance(stage, Step):
        yield from stage.jobs
