"""A graph of native primitives as object code and a table of calls, and running those."""

from __future__ import annotations

import json
from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

from lazyframe import config
from lazyframe.backends import Executable, disk_cache, memory
from lazyframe.backends.cpu import driver, jit, targets
from lazyframe.backends.cpu.pool import Launch, Repetition, Step
from lazyframe.dtypes import Array
from lazyframe.graph import Graph
from lazyframe.kernel.expr import Buffer
from lazyframe.kernel.loops import Kernel, Place, Program

SHORTEST_SHARED = 5_000  # nanoseconds of work, below which a second thread costs more than it gives
SHORTEST_TASK = 2_000
SHORTEST_UNLOCKED = 20_000  # and below which giving up the GIL does
TASKS_OF_A_THREAD = 16
COST_OF_A_CALL = 5
BETWEEN_POLLS = 10_000_000  # for Ctrl-C, in a loop
LIKELY_TURNS = 100


class Call(NamedTuple):
    symbol: str
    pointers: Sequence[tuple[int, int]]  # a slot and a byte offset
    sizes: list[int]
    tiles: int
    cost: float
    has_setup: bool
    body: list[list[Call]] | None = None  # of a loop, which has no symbol


class Image(NamedTuple):
    """All that the disk cache keeps of a graph. It is the same for any number of threads."""

    code: bytes
    steps: list[list[Call]]
    new_outputs: list[int]
    results: list[int]
    arena_bytes: int
    scratch_bytes: int

    def to_bytes(self) -> bytes:
        return json.dumps(self[1:]).encode() + b"\n" + self.code

    @classmethod
    def from_bytes(cls, data: bytes) -> Image:
        head, _, code = data.partition(b"\n")
        steps, *rest = json.loads(head)
        return cls(code, _parsed(steps), *rest)


def _parsed(steps: Any) -> list[list[Call]]:
    return [[Call(*x)._replace(body=x[-1] and _parsed(x[-1])) for x in step] for step in steps]


def planned(graph: Graph, target: targets.Target) -> Program:
    from lazyframe.backends.cpu.bfloat16 import with_paired_products
    from lazyframe.compiler.planning import plan

    return plan(with_paired_products(graph) if target.has("avx512bf16") else graph)


def generate(graph: Graph, target: targets.Target) -> tuple[str, Image]:
    """Return a graph's LLVM module, and its image without the code."""
    from lazyframe.backends.cpu.families import families  # a cache hit needs no compiler
    from lazyframe.backends.cpu.render import render

    program = planned(graph, target)
    definitions: dict[str, None] = {}
    functions = []
    callees = {}
    for number, family in enumerate(families(program)):
        functions.append(function := render(family, f"kernel{number}", target, definitions))
        for member in family.members:
            sizes = [*family.variables(member).values(), *family.numbers(member).values()]
            callees[member.kernel] = f"kernel{number}", member.pointers, sizes, function.has_setup

    def call(kernel: Kernel, places: dict[Buffer, Place]) -> Call:
        if repeat := kernel.repeat:
            slots = [places[x] for x in (*repeat.carried, *repeat.fixed, repeat.arena)]
            body = calls(repeat.body)
            return Call("", slots, [], 1, LIKELY_TURNS * _cost(body), False, body)
        name, pointers, sizes, has_setup = callees[kernel]
        row = [(places[x].slot, places[x].offset + at * x.dtype.itemsize) for x, at in pointers]
        return Call(name, row, sizes, kernel.tiles, kernel.turns * (kernel.cost + 1), has_setup)

    def calls(of: Program) -> list[list[Call]]:
        return [[call(kernel, of.places) for kernel in step] for step in of.steps]

    steps = calls(program)
    text = "\n".join([*definitions, *(function.text for function in functions)])
    scratch = max((function.scratch_bytes for function in functions), default=0)
    return text, Image(
        b"", steps, program.new_outputs, program.results, program.arena_bytes, scratch
    )


def compile(graph: Graph, constants: Sequence[Array] = ()) -> Executable:
    """Compile a simplified graph. With `constants`, those are its last inputs at every call."""
    target = targets.host()
    makers = [memory.allocator(*node.type) for node in graph.outputs]

    def build() -> bytes:
        text, image = generate(graph, target)
        return image._replace(code=jit.assemble(text, target) if text else b"").to_bytes()

    image = Image.from_bytes(disk_cache.cached(f"{target}\n{graph}\n{graph.overwrites}", build))
    names = list(set(symbols(image.steps)))
    library: Any = jit.load(image.code, names) if names else {}

    # The driver wants constants after the new arrays, where the program has them before.
    inputs, made = len(graph.inputs) - len(constants), len(image.new_outputs)
    slots = [*range(inputs), *(inputs + made + i for i in range(len(constants)))]
    slots += [*range(inputs, inputs + made), len(graph.inputs) + made]

    has_loop = any(step[0].body is not None for step in image.steps)
    return driver.bind(
        [linked(step, library, slots, config.num_threads()) for step in image.steps],
        inputs=inputs,
        makers=[makers[number] for number in image.new_outputs],
        constants=constants,
        arena_bytes=image.arena_bytes,
        scratch_bytes=image.scratch_bytes,
        results=[slots[slot] for slot in image.results],
        release_gil=has_loop or _cost(image.steps) > SHORTEST_UNLOCKED,
        keep=library,
    )


def symbols(steps: list[list[Call]]) -> Iterator[str]:
    for call in (call for step in steps for call in step):
        yield from [call.symbol] if call.body is None else symbols(call.body)


def _cost(steps: list[list[Call]]) -> float:
    return sum(COST_OF_A_CALL + call.cost for step in steps for call in step)


def linked(
    step: list[Call], library: jit.Library, slots: Sequence[int], threads: int
) -> Step | Repetition:
    def row(call: Call) -> tuple[int, ...]:
        return *(x for slot, offset in call.pointers for x in (slots[slot], offset)), *call.sizes

    if (body := step[0].body) is not None:
        steps = [linked(each, library, range(len(step[0].pointers)), threads) for each in body]
        return Repetition(steps, row(step[0]), 1 + int(BETWEEN_POLLS / (1 + _cost(body))))
    launches = tuple(Launch(library[x.symbol], row(x), x.tiles, _grain(x, threads)) for x in step)
    return Step(launches, sum(call.cost for call in step) > SHORTEST_SHARED)


def _grain(call: Call, threads: int) -> int:
    """Return how many tiles make a task."""
    most = threads * (2 if call.has_setup else TASKS_OF_A_THREAD)
    return -(-call.tiles // max(1, min(most, int(call.cost / SHORTEST_TASK))))
