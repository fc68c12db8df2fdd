"""A graph of native primitives as an executable, whose launches replay as one CUDA graph."""

from __future__ import annotations

import itertools
import operator
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from lazyframe.backends.cuda import cublas, tiles
from lazyframe.backends.cuda.driver import DeviceArray, Gpu
from lazyframe.backends.cuda.launches import HostLoop, Item, Launch, Launches
from lazyframe.backends.cuda.schedule import THREADS
from lazyframe.backends.cuda.stages import Product, stages
from lazyframe.backends.cuda.syntax import Module
from lazyframe.compiler.planning import plan
from lazyframe.dtypes import BOOL, INT32, INT64
from lazyframe.graph import Graph
from lazyframe.kernel.loops import Place, Program

LARGEST_KEPT = 4096  # bytes of an input from the host, which is copied again only if it changes
MOST_GRAPHS = 128

Addresses = Sequence[int]  # of the slots of a call


class Generated(NamedTuple):
    program: Program
    launches: Launches
    items: list[Item]


def generate(graph: Graph) -> Generated:
    """Plan a simplified graph without constants, and write its CUDA C. This needs no GPU."""
    program, launches = plan(graph, tiler=tiles.kernels), Launches(Module())
    arena = Place(len(graph.inputs) + len(program.new_outputs)), program.arena_bytes
    return Generated(program, launches, launches.whole(stages(launches.module, program), arena))


class Executable:
    """Takes arrays from any device, queues the work, and returns arrays on the GPU."""

    def __init__(self, graph: Graph, gpu: Gpu) -> None:
        program, launches, items = generate(graph)
        self._gpu, self._arena_bytes, self._results = gpu, program.arena_bytes, program.results
        self._made = [graph.outputs[number].type for number in program.new_outputs]
        self._overwritten = {at for _, at in graph.overwrites}
        self._slots, self._offsets = np.array(launches.table, INT64).reshape(-1, 2).T.copy()
        self._kept: dict[int, tuple[bytes, DeviceArray]] = {}
        self._addresses: Addresses = ()  # those that the table on the GPU is for
        with gpu:
            self._table = gpu.empty(self._slots.shape, INT64)
            self._owners = gpu.upload(np.array(launches.owners, INT32))
            module = gpu.module(launches.module.source) if launches.table else None
            self._runs = _linked(items, gpu, module, self._table.address)

    def __call__(self, *inputs: Any) -> list[DeviceArray]:
        with self._gpu as gpu:
            arrays = [
                x if type(x) is DeviceArray and x.gpu is gpu else self._uploaded(number, x)
                for number, x in enumerate(inputs)
            ]
            arrays += [gpu.empty(shape, dtype) for shape, dtype in self._made]
            arrays += gpu.arena(self._arena_bytes), self._owners
            addresses = [x.address for x in arrays]
            addresses.append(0)
            if addresses != self._addresses:
                self._addresses = ()
                self._table.assign(np.array(addresses)[self._slots] + self._offsets)
                self._addresses = addresses
            for run in self._runs:
                run(addresses)
        return [arrays[slot] for slot in self._results]

    def _uploaded(self, number: int, given: Any) -> DeviceArray:
        array = np.asarray(given, order="C")
        if array.nbytes > LARGEST_KEPT or number in self._overwritten:
            return self._gpu.upload(array)
        content = array.tobytes()
        old, kept = self._kept.pop(number, None) or (
            None,
            self._gpu.empty(array.shape, array.dtype),
        )
        if content != old:
            kept.assign(array)
        self._kept[number] = content, kept
        return kept


def _linked(
    items: Sequence[Item], gpu: Gpu, module: Any, table: int
) -> list[Callable[[Addresses], None]]:
    """Return what runs each loop of the host's, and all the launches between two of those."""
    runs: list[Callable[[Addresses], None]] = []
    for is_loop, run in itertools.groupby(items, lambda item: isinstance(item, HostLoop)):
        found: list[Any] = list(run)
        if is_loop:
            runs += (_Repetition(x, gpu, _linked(x.body, gpu, module, table)) for x in found)
        else:
            runs.append(_Replay(found, gpu, module, table))
    return runs


@dataclass
class _Repetition:
    loop: HostLoop
    gpu: Gpu
    body: list[Callable[[Addresses], None]]

    def __call__(self, addresses: Addresses) -> None:
        (slot, offset), turns = self.loop.flag, self.loop.turns
        flag = DeviceArray(self.gpu, None, addresses[slot] + offset, (), BOOL)
        for _ in iter(flag.__bool__, False) if turns is None else range(turns):
            for run in self.body:
                run(addresses)


class _Replay:
    """Launches in order: one by one at first, which warms cuBLAS up, and then as a graph.

    cuBLAS cannot read addresses from the table, so there is a graph for each set of its own.
    """

    def __init__(
        self, items: Sequence[Launch | Product], gpu: Gpu, module: Any, table: int
    ) -> None:
        self._items, self._gpu = items, gpu
        self._calls = {
            x: (
                module.get_function(x.kernel),
                (x.blocks,),
                (THREADS,),
                (np.int64(table + 8 * x.row),),
            )
            for x in dict.fromkeys(x for x in items if isinstance(x, Launch))
        }
        slots = {place.slot for x in items if isinstance(x, Product) for place in x.places}
        self._key = operator.itemgetter(-1, *slots)
        self._graphs: dict[object, Any] = {}

    def __call__(self, addresses: Addresses) -> None:
        gpu, graphs, key = self._gpu, self._graphs, self._key(addresses)
        if key not in graphs or len(self._items) == 1:
            self._launch(addresses, gpu.stream)
            graphs[key] = None
            if len(graphs) > MOST_GRAPHS:
                del graphs[next(iter(graphs))]
            return
        if (graph := graphs.pop(key)) is None:
            graph = gpu.capture(lambda stream: self._launch(addresses, stream))
        graphs[key] = graph
        graph.launch(gpu.stream)

    def _launch(self, addresses: Addresses, stream: Any) -> None:
        for item in self._items:
            if isinstance(item, Launch):
                function, *arguments = self._calls[item]
                function(*arguments, stream=stream)
            else:
                places = [addresses[slot] + offset for slot, offset in item.places]
                cublas.handle_of(self._gpu).multiply(item.gemm, places, stream)
