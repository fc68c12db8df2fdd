"""A graph of native primitives as object code and a table of calls, and running those."""

from __future__ import annotations

import json
from collections.abc import Hashable, Sequence
from typing import Any, NamedTuple

from lazyframe import config
from lazyframe.backends import Executable, disk_cache, memory
from lazyframe.backends.cpu import driver, jit, targets
from lazyframe.backends.cpu.pool import Launch, Step
from lazyframe.dtypes import Array
from lazyframe.graph import Graph

SHORTEST_SHARED = 5_000  # nanoseconds of work, below which a second thread costs more than it gives
SHORTEST_TASK = 2_000
SHORTEST_UNLOCKED = 20_000  # and below which giving up the GIL does
TASKS_OF_A_THREAD = 16


class Call(NamedTuple):
    symbol: str
    row: list[int]
    tiles: int
    cost: float
    has_setup: bool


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
        return cls(code, [[Call(*call) for call in step] for step in steps], *rest)


def generate(graph: Graph, target: targets.Target) -> tuple[str, Image]:
    """Return a graph's LLVM module, and its image without the code."""
    from lazyframe.backends.cpu.render import Rendered, render  # a cache hit needs no compiler
    from lazyframe.compiler.planning import plan
    from lazyframe.kernel.identity import streams, structure

    program = plan(graph)
    definitions: dict[str, None] = {}
    functions: dict[Hashable, tuple[str, Rendered]] = {}
    steps: list[list[Call]] = []
    for step in program.steps:
        steps.append([])
        for kernel in step:
            if (key := structure(kernel)) not in functions:
                name = f"kernel{len(functions)}"
                functions[key] = name, render(kernel, name, target, definitions)
            name, function = functions[key]
            row = [kernel.length]
            for (buffer, _), start in streams(kernel).items():
                slot, offset = program.places[buffer]
                row += slot, offset + start * buffer.dtype.itemsize
            steps[-1].append(Call(name, row, kernel.tiles, kernel.cost, function.has_setup))
    text = "\n".join([*definitions, *(function.text for _, function in functions.values())])
    scratch = max((function.scratch_bytes for _, function in functions.values()), default=0)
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
    symbols = list({call.symbol for step in image.steps for call in step})
    library: Any = jit.load(image.code, symbols) if symbols else {}

    # The driver wants constants after the new arrays, where the program has them before.
    inputs, made = len(graph.inputs) - len(constants), len(image.new_outputs)
    slots = [*range(inputs), *(inputs + made + i for i in range(len(constants)))]
    slots += [*range(inputs, inputs + made), len(graph.inputs) + made]

    def launch(call: Call) -> Launch:
        row = list(call.row)
        row[1::2] = (slots[slot] for slot in row[1::2])
        return Launch(library[call.symbol], tuple(row), call.tiles, _grain(call))

    costs = [sum(call.cost for call in step) for step in image.steps]
    return driver.bind(
        [
            Step(
                tuple(map(launch, step)), cost > SHORTEST_SHARED and sum(x.tiles for x in step) > 1
            )
            for step, cost in zip(image.steps, costs, strict=True)
        ],
        inputs=inputs,
        makers=[makers[number] for number in image.new_outputs],
        constants=constants,
        arena_bytes=image.arena_bytes,
        scratch_bytes=image.scratch_bytes,
        results=[slots[slot] for slot in image.results],
        release_gil=sum(costs) > SHORTEST_UNLOCKED,
        keep=library,
    )


def _grain(call: Call) -> int:
    """Return how many tiles make a task."""
    most = config.num_threads() * (2 if call.has_setup else TASKS_OF_A_THREAD)
    return -(-call.tiles // max(1, min(most, int(call.cost / SHORTEST_TASK))))
