"""A graph of native primitives as an executable, whose launches replay as one CUDA graph."""

from __future__ import annotations

import itertools
import operator
from collections.abc import Callable, Sequence
from typing import Any, TypeAlias

import numpy as np

from lazyframe.backends.cuda import cublas, tiles
from lazyframe.backends.cuda.driver import DeviceArray, Gpu
from lazyframe.backends.cuda.jobs import Product, stages
from lazyframe.backends.cuda.launches import NUMBERS, HostLoop, Item, Launch, Launches
from lazyframe.backends.cuda.schedule import THREADS
from lazyframe.backends.cuda.syntax import Module
from lazyframe.compiler.planning import plan
from lazyframe.dtypes import BOOL, INT32, INT64
from lazyframe.graph import Graph
from lazyframe.kernel.loops import Place, Program

LARGEST_KEPT = 4096  # bytes of an input from the host, which is copied again only if it changes
MOST_TABLES = 4  # a loop that holds its last results takes turns with a few sets of addresses
MOST_GRAPHS = 128

Addresses: TypeAlias = tuple[int, ...]  # of the slots of a call
Run: TypeAlias = Callable[[Addresses, int], None]  # which also takes the address of the table


def generate(graph: Graph) -> tuple[Program, Launches, list[Item]]:
    """Plan a simplified graph without constants, and write its CUDA C. This needs no GPU."""
    program, launches = plan(graph, tiler=tiles.kernels), Launches(Module())
    arena = Place(len(graph.inputs) + len(program.new_outputs)), program.arena_bytes
    return program, launches, launches.whole(stages(launches.module, program), arena)


class Executable:
    """Takes arrays from any device, queues the work, and returns arrays on the GPU."""

    def __init__(self, graph: Graph, gpu: Gpu) -> None:
        program, launches, items = generate(graph)
        self._gpu, self._arena_bytes, self._results = gpu, program.arena_bytes, program.results
        self._made = [graph.outputs[number].type for number in program.new_outputs]
        self._overwritten = {at for _, at in graph.overwrites}
        self._slots, self._offsets = np.array(launches.table, INT64).reshape(-1, 2).T.copy()
        self._kept: dict[int, tuple[bytes, DeviceArray]] = {}
        self._tables: dict[Addresses, DeviceArray] = {}  # by what they are filled for
        with gpu:
            self._owners = gpu.upload(np.array(launches.owners, INT32))
            module = gpu.module(launches.module.source) if launches.table else None
            self._runs = _linked(items, gpu, module)

    def __call__(self, *inputs: Any) -> list[Any]:
        with self._gpu as gpu:
            arrays = [
                x if type(x) is DeviceArray and x.gpu is gpu else self._uploaded(number, x)
                for number, x in enumerate(inputs)
            ]
            arrays += [gpu.empty(shape, dtype) for shape, dtype in self._made]
            arrays += gpu.arena(self._arena_bytes), self._owners
            addresses = (*[x.address for x in arrays], 0)
            if (table := self._tables.get(addresses)) is None:
                table = self._filled(addresses)
            for run in self._runs:
                run(addresses, table.address)
        return [arrays[slot] for slot in self._results]

    def _filled(self, addresses: Addresses) -> DeviceArray:
        if len(self._tables) < MOST_TABLES:
            table = self._gpu.empty(self._slots.shape, INT64)
        else:
            table = self._tables.pop(next(iter(self._tables)))
        table.assign(np.array(addresses)[self._slots] + self._offsets)
        self._tables[addresses] = table
        return table

    def _uploaded(self, number: int, given: Any) -> DeviceArray:
        array = np.asarray(given, order="C")
        if array.nbytes > LARGEST_KEPT or number in self._overwritten:
            return self._gpu.upload(array)
        content, (old, kept) = array.tobytes(), self._kept.pop(number, (None, None))
        if kept is None:
            kept = self._gpu.upload(array)
        elif content != old:
            kept.assign(array)
        self._kept[number] = content, kept
        return kept


def _linked(items: Sequence[Item], gpu: Gpu, module: Any) -> list[Run]:
    """Return what runs each loop of the host's, and all the launches between two of those."""
    runs: list[Run] = []
    for is_loop, group in itertools.groupby(items, lambda item: isinstance(item, HostLoop)):
        found: list[Any] = list(group)
        if is_loop:
            runs += (_repeated(x, gpu, module) for x in found)
        else:
            runs.append(_Replay(found, gpu, module))
    return runs


def _repeated(loop: HostLoop, gpu: Gpu, module: Any) -> Run:
    body = _linked(loop.body, gpu, module)

    def repeat(addresses: Addresses, table: int) -> None:
        flag = DeviceArray(gpu, None, addresses[loop.flag.slot] + loop.flag.offset, (), BOOL)
        for _ in iter(flag.__bool__, False) if loop.turns is None else range(loop.turns):
            for run in body:
                run(addresses, table)

    return repeat


class _Replay:
    """Launches in order: one by one at first, which warms cuBLAS up, and then as a graph.

    A graph holds the address of its table, and those that cuBLAS was given.
    """

    def __init__(self, items: Sequence[Launch | Product], gpu: Gpu, module: Any) -> None:
        self._items, self._gpu = items, gpu
        names = {x.kernel for x in items if isinstance(x, Launch)}
        self._functions = {name: module.get_function(name) for name in names}
        slots = {place.slot for x in items if isinstance(x, Product) for place in x.places}
        self._held = operator.itemgetter(NUMBERS, *slots)
        self._graphs: dict[object, Any] = {}

    def __call__(self, addresses: Addresses, table: int) -> None:
        gpu, graphs, key = self._gpu, self._graphs, (table, self._held(addresses))
        if key not in graphs or len(self._items) == 1:
            self._launch(addresses, table, gpu.stream)
            graphs[key] = None
            if len(graphs) > MOST_GRAPHS:
                del graphs[next(iter(graphs))]
            return
        if (graph := graphs.pop(key)) is None:
            graph = gpu.capture(lambda stream: self._launch(addresses, table, stream))
        graphs[key] = graph
        graph.launch(gpu.stream)

    def _launch(self, addresses: Addresses, table: int, stream: Any) -> None:
        for item in self._items:
            if isinstance(item, Launch):
                row = np.int64(table + 8 * item.row)
                self._functions[item.kernel]((item.blocks,), (THREADS,), (row,), stream=stream)
            else:
                places = [addresses[slot] + offset for slot, offset in item.places]
                cublas.handle_of(self._gpu).multiply(item.gemm, places, stream)
