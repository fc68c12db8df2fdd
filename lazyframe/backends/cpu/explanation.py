"""A text of what a graph becomes on the CPU: its kernels, their measured times, and its memory."""

from __future__ import annotations

import contextlib
import functools
import itertools
import time
from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import Any

import numpy as np

from lazyframe import config
from lazyframe.backends import interpreter, memory
from lazyframe.backends.cpu import backend, driver, jit, native, targets
from lazyframe.backends.cpu.factoring import share_factors
from lazyframe.compiler.nests import as_product
from lazyframe.compiler.partition import partition
from lazyframe.compiler.simplify import simplify
from lazyframe.dtypes import UINT8, Array
from lazyframe.graph import DATA, Graph, Node
from lazyframe.kernel.expr import Apply, Buffer, Call, Load
from lazyframe.kernel.loops import Kernel, Pass, Program, is_shifted
from lazyframe.primitives.loop import Loop
from lazyframe.primitives.sources import Literal, Pick
from lazyframe.primitives.views import View

MOST_RUNS = 7
SECONDS_OF_RUNS = 0.02  # after which something is not timed again
INDENT = "    "


def explain(graph: Graph, arrays: Sequence[Array]) -> str:
    """Run a graph piece by piece on copies of some inputs, and describe the pieces."""
    report = _Report()
    with contextlib.redirect_stdout(None):  # or each run would repeat the graph's prints
        lines = list(report.graph(graph, arrays))
        whole = _seconds(backend.compile(graph), lambda: list(map(memory.copy, arrays)))
    counts = ", ".join(_counted(report.counts[x], x) for x in ("kernel", "loop", "host step"))
    return "\n".join([f"{counts}; the whole takes {_time(whole)}", *lines])


class _Report:
    def __init__(self) -> None:
        self.counts = Counter[str]()

    def label(self, noun: str) -> str:
        self.counts[noun] += 1
        return f"{noun} {self.counts[noun]}"

    def graph(self, graph: Graph, arrays: Sequence[Array]) -> Iterator[str]:
        graph = share_factors(simplify(graph))
        values: dict[Node, Any] = {x: x.value for x in graph.nodes if x.op is DATA}
        values.update(zip(graph.inputs, arrays, strict=True))
        for part in partition(graph):
            given = [values[x] for x in part.takes]
            if part.is_native:
                yield from self.native_part(part.graph, given)
                results = native.compile(part.graph)(*map(memory.copy, given))
            else:
                results = yield from self.host_part(part.graph, given)
            values.update(zip(part.gives, results, strict=True))

    def host_part(self, graph: Graph, arrays: Sequence[Array]) -> Any:
        """Yield the lines of the steps, and return the outputs."""
        values: dict[Node, Any] = dict(zip(graph.inputs, arrays, strict=True))
        for node in graph.nodes[len(arrays) :]:
            op = node.op
            bodies = {op: backend.compile(op.in_place)} if isinstance(op, Loop) else {}

            def run(node: Node = node, bodies: Any = bodies) -> None:
                given = {x: values[x] for x in node.inputs}
                (values[node],) = interpreter.run([node], given, [node], bodies)

            took = _time(_seconds(run, tuple))
            if isinstance(op, Loop):
                yield f"{self.label('loop')}: {took}, turned by Python; its first turn:"
                first = [values[x] for x in node.inputs]
                yield from _indented(self.graph(op.in_place, first) if first[0] else ["none"])
            elif not isinstance(op, Pick | Literal | View):
                operands = ", ".join(str(x.type) for x in node.inputs)
                yield f"{self.label('host step')}: {took}, {op.name}({operands})"
        return [values[x] for x in graph.outputs]

    def native_part(self, graph: Graph, arrays: Sequence[Array]) -> Iterator[str]:
        target = targets.host()
        program = native.planned(graph, target)
        if not program.steps:
            return
        text, image = native.generate(graph, target)
        library = jit.load(jit.assemble(text, target), list(set(native.symbols(image.steps))))
        new = [graph.outputs[number].nbytes for number in program.new_outputs]
        slots = [_bytes(size) for size in (*(x.nbytes for x in arrays), *new, program.arena_bytes)]
        for slot, array in zip(slots, arrays, strict=False):
            slot[: array.nbytes] = array.reshape(-1).view(UINT8)

        def runner(step: list[native.Call], count: int) -> Callable[..., Any]:
            return driver.bind(
                [native.linked(step, library, range(count), config.num_threads())] if step else [],
                inputs=count,
                makers=(),
                constants=(),
                arena_bytes=0,
                scratch_bytes=image.scratch_bytes,
                results=(),
                release_gil=False,
                keep=library,
            )

        yield from self.program(program, image.steps, slots, runner)
        in_place = sum(slot < len(arrays) for slot in program.results)
        yield (
            f"memory: {_counted(len(new), 'new output')} ({_size(sum(new))}), "
            f"{in_place} written over inputs, an arena of {_size(program.arena_bytes)} for "
            f"temporaries, {_size(image.scratch_bytes)} of scratch a thread"
        )

    def program(
        self,
        program: Program,
        steps: list[list[native.Call]],
        slots: list[Array],
        runner: Callable[[list[native.Call], int], Callable[..., Any]],
    ) -> Iterator[str]:
        """Describe and run the kernels in order. Each is timed on what the earlier ones left."""
        overhead = _seconds(runner([], len(slots)), lambda: slots)
        for kernel, call in zip(
            itertools.chain(*program.steps), itertools.chain(*steps), strict=True
        ):
            places = [(program.places[x], x.nbytes) for x in kernel.writes]
            written = [slots[slot][at : at + size] for (slot, at), size in places]
            restored = functools.partial(_restored, slots, [(x, x.copy()) for x in written])
            turn: list[str] = []
            label = self.label("loop" if kernel.repeat else "kernel")
            if kernel.repeat and call.body is not None:
                inner = [slots[slot][at:] for slot, at in call.pointers]
                body = self.program(kernel.repeat.body, call.body, inner, runner)
                turn = list(body) if inner[0][0] else ["none"]
            took = _time(max(_seconds(runner([call], len(slots)), restored) - overhead, 0))
            if kernel.repeat:
                yield f"{label}: {took}, native; its first turn:"
                yield from _indented(turn)
            else:
                yield f"{label}: {took}, {_traffic(kernel)}"
                yield from _indented(map(_described, kernel.passes))


def _seconds(run: Callable[..., Any], arguments: Callable[[], Sequence[Array]]) -> float:
    """Return the shortest time of a few runs."""
    times: list[float] = []
    while len(times) < MOST_RUNS and sum(times) < SECONDS_OF_RUNS:
        arrays = arguments()
        start = time.perf_counter()
        run(*arrays)
        times.append(time.perf_counter() - start)
    return min(times)


def _restored(slots: list[Array], saved: Sequence[tuple[Array, Array]]) -> list[Array]:
    for target, content in saved:
        target[...] = content
    return slots


def _bytes(size: int) -> Array:
    """Return zeroed memory that is aligned as an arena is."""
    block = np.zeros(size + 2 * memory.ALIGNMENT, UINT8)
    return block[-block.ctypes.data % memory.ALIGNMENT :]


def _traffic(kernel: Kernel) -> str:
    def total(buffers: Iterable[Buffer]) -> str:
        return _size(sum(x.nbytes for x in set(buffers)))

    tiles = _counted(kernel.tiles, "tile")
    return f"{tiles}, from arrays of {total(kernel.reads)} to {total(kernel.writes)}"


def _described(each: Pass) -> str:
    loops = " x ".join(str(axis.extent) for axis in each.axes)
    work = Counter[str]()
    for expr in each.exprs:
        if isinstance(expr, Apply):
            work[expr.opcode] += 1
        elif isinstance(expr, Call):
            work[expr.function.__name__.strip("_")] += 1
        elif isinstance(expr, Load) and is_shifted(expr):
            work["gather"] += 1
    terms = " x ".join(str(axis.extent) for axis in each.axes if axis in each.reduced)
    work.update(f"{'running ' * x.running}{x.monoid} over {terms}" for x in each.folds)
    work.update("scatter" for store in each.stores if is_shifted(store))
    listed = ", ".join(name if count == 1 else f"{name} ({count})" for name, count in work.items())
    kind = "matrix product" if as_product(each) else "loop"
    dtypes = ", ".join(dict.fromkeys(str(store.buffer.dtype) for store in each.stores))
    return f"{f'{kind} {loops}' if loops else 'straight-line'} to {dtypes}: {listed or 'copy'}"


def _indented(lines: Iterable[str]) -> list[str]:
    return [INDENT + line for line in lines]


def _counted(count: int, noun: str) -> str:
    return f"{count} {noun}{'s' * (count != 1)}"


def _time(seconds: float) -> str:
    return f"{seconds * 1e6:.2f} us" if seconds < 1e-3 else f"{seconds * 1e3:.2f} ms"


def _size(count: int) -> str:
    if count < 1 << 10:
        return f"{count} B"
    return f"{count / (1 << 10):.1f} KiB" if count < 1 << 20 else f"{count / (1 << 20):.1f} MiB"
