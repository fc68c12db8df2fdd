"""The memory plan: which writes happen in place, and where each buffer lives."""

from __future__ import annotations

import bisect
import math
from collections import defaultdict
from collections.abc import Container, Iterable, Mapping, Sequence

from lazyframe.compiler.lowering import Lowered, overwrites_its_reads
from lazyframe.compiler.tiling import tile_alone
from lazyframe.graph import Graph
from lazyframe.kernel.expr import Buffer, load
from lazyframe.kernel.index import Axis, flat
from lazyframe.kernel.loops import Kernel, Pass, Place, Program, Store, is_shifted

ALIGNMENT = 64


def place(graph: Graph, lowered: Lowered, kernels: Sequence[Kernel], is_body: bool) -> Program:
    """Plan the memory. The body of a loop must leave each output in the input of its number."""
    homes = _Homes(graph, lowered, kernels)
    if is_body:
        homes.pin_outputs(lowered)
    else:
        homes.separate_outputs(graph, lowered)
    steps = _steps(homes, lowered.initial)
    slots = {buffer: number for number, buffer in enumerate(lowered.inputs)}
    new_outputs = [i for i, buffer in enumerate(homes.outputs) if homes[buffer] not in slots]
    slots |= {homes[homes.outputs[i]]: len(slots) + n for n, i in enumerate(new_outputs)}
    used = [[x for kernel in step for x in (*kernel.reads, *kernel.writes)] for step in steps]
    offsets, size = pack([homes[x] for x in step if homes[x] not in slots] for step in used)
    at = {home: Place(slot) for home, slot in slots.items()}
    at |= {home: Place(len(slots), offset) for home, offset in offsets.items()}
    places = {buffer: at[homes[buffer]] for step in used for buffer in step}
    return Program(steps, places, new_outputs, [slots[homes[x]] for x in homes.outputs], size)


class _Homes:
    """Whose memory each buffer uses, and the kernels with the copies that this leaves to do."""

    def __init__(self, graph: Graph, lowered: Lowered, kernels: Sequence[Kernel]) -> None:
        self.homes: dict[Buffer, Buffer] = {}
        self.kernels: list[Kernel] = []
        self.outputs: list[Buffer] = []
        given_up = {lowered.outputs[out]: lowered.inputs[at] for out, at in graph.overwrites}
        last_use: dict[Buffer, float] = {}
        for time, kernel in enumerate(kernels):
            bases = (lowered.initial[x] for x in kernel.writes if x in lowered.initial)
            last_use.update(dict.fromkeys([*kernel.reads, *bases], time))
        for buffer in {*lowered.inputs}.difference(given_up.values()).union(lowered.outputs):
            last_use[buffer] = math.inf

        taken: set[Buffer] = set()
        started: set[Buffer] = set()
        for time, kernel in enumerate(kernels):
            for buffer in dict.fromkeys(kernel.writes):
                old = lowered.initial.get(buffer) or given_up.get(buffer)
                if old is None or buffer in started:
                    continue
                started.add(buffer)
                is_free = old not in taken and last_use.get(old, time) <= time
                if is_free and not _clobbers(kernel, buffer, old):
                    taken.add(old)
                    self.homes[buffer] = self[old]
                elif buffer in lowered.initial:
                    self.copy(old, buffer)
            self.kernels.append(kernel)

    def pin_outputs(self, lowered: Lowered) -> None:
        self.outputs = lowered.inputs[: len(lowered.outputs)]
        moves = {
            x: y for x, y in zip(self.outputs, lowered.outputs, strict=True) if self[y] is not x
        }
        for target, source in moves.items():
            if self[source] in moves:  # it is about to be overwritten itself
                moves[target] = Buffer(source.dtype, source.size)
                self.copy(source, moves[target])
        for target, source in moves.items():
            self.copy(source, target)

    def separate_outputs(self, graph: Graph, lowered: Lowered) -> None:
        """Copy the outputs that would share memory with another, or with an input that is kept."""
        donors = {lowered.inputs[at]: graph.inputs[at].type for _, at in graph.overwrites}
        closed = {*lowered.inputs}.difference(donors)
        for node, buffer in zip(graph.outputs, lowered.outputs, strict=True):
            if self[buffer] in closed or donors.get(self[buffer], node.type) != node.type:
                self.copy(buffer, buffer := Buffer(buffer.dtype, buffer.size))
            closed.add(self[buffer])
            self.outputs.append(buffer)

    def __getitem__(self, buffer: Buffer) -> Buffer:
        return self.homes.get(buffer, buffer)

    def copy(self, source: Buffer, target: Buffer) -> None:
        axes = (Axis(source.size),) if source.size > 1 else ()
        if source.size:
            store = Store(target, flat(axes), load(source, flat(axes)))
            self.kernels += tile_alone(Pass(axes, (store,)))


def _clobbers(kernel: Kernel, new: Buffer, old: Buffer) -> bool:
    """Whether a kernel would read wrong values of `old`, if `new` were written over it."""
    if kernel.repeat:
        return old in kernel.repeat.fixed
    time = next(i for i, each in enumerate(kernel.passes) if new in each.writes)
    writer, after = kernel.passes[time], kernel.passes[time + 1 :]
    if overwrites_its_reads(writer, new, old) or any(old in each.reads for each in after):
        return True
    places = [x for each in kernel.passes for x in each.accesses if x.buffer in (old, new)]
    if not kernel.grid or old not in kernel.reads or all(x in writer.accesses for x in places):
        return False
    # Other passes are safe if each tile reads only the stretch that is its own to write.
    strides = {tuple(map(x.index.stride, kernel.grid)) for x in places}
    spans = (x.index.without(kernel.grid).span for x in places)
    stretch = places[0].index.stride(kernel.grid[-1])
    is_inside = all(lowest >= 0 and highest < stretch for lowest, highest in spans)
    return len(strides) > 1 or not is_inside or any(map(is_shifted, places))


def _steps(homes: _Homes, patched: Container[Buffer]) -> list[list[Kernel]]:
    steps: list[list[Kernel]] = []
    read: set[Buffer] = set()
    written: dict[Buffer, Buffer] = {}  # by home
    for kernel in homes.kernels:
        reads, writes = {homes[x] for x in kernel.reads}, {homes[x]: x for x in kernel.writes}
        is_alone = not steps or kernel.repeat or steps[-1][0].repeat
        # Two kernels write different parts of a buffer, unless one is the copy under a patch.
        again = (x for home, x in writes.items() if home in written)
        overwrites = not read.isdisjoint(writes) or any(
            x in patched or written[homes[x]] is not x for x in again
        )
        if is_alone or overwrites or not reads.isdisjoint(written):
            steps.append([])
            read, written = set(), {}
        steps[-1].append(kernel)
        read |= reads
        written |= writes
    return steps


def pack(uses: Iterable[Iterable[Buffer]]) -> tuple[Mapping[Buffer, int], int]:
    """Return offsets for buffers, given those in use at each time, and the bytes that they need."""
    times = [list(dict.fromkeys(buffers)) for buffers in uses]
    dying: dict[int, list[Buffer]] = defaultdict(list)
    for buffer, time in {x: time for time, buffers in enumerate(times) for x in buffers}.items():
        dying[time].append(buffer)
    offsets: dict[Buffer, int] = {}
    gaps: list[tuple[int, float]] = [(0, math.inf)]  # start and end, in order
    top = 0
    for time, buffers in enumerate(times):
        for buffer in (x for x in buffers if x not in offsets):
            size = _padded(buffer)
            number, (start, end) = next(x for x in enumerate(gaps) if x[1][1] - x[1][0] >= size)
            gaps[number : number + 1] = [(start + size, end)] if start + size < end else []
            offsets[buffer], top = start, max(top, start + size)
        for buffer in dying[time]:
            _release(gaps, offsets[buffer], offsets[buffer] + _padded(buffer))
    return offsets, top


def _release(gaps: list[tuple[int, float]], start: int, end: float) -> None:
    number = bisect.bisect(gaps, (start, end))
    if gaps[number][0] == end:
        end = gaps.pop(number)[1]
    if number and gaps[number - 1][1] == start:
        number -= 1
        start = gaps.pop(number)[0]
    gaps.insert(number, (start, end))


def _padded(buffer: Buffer) -> int:
    return max(1, -(-buffer.nbytes // ALIGNMENT)) * ALIGNMENT
