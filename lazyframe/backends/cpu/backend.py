"""The CPU back end: native parts, with host steps between them where a primitive needs NumPy."""

from __future__ import annotations

import contextlib
import gc
from collections.abc import Iterator, Sequence

from lazyframe.backends import Executable, interpreter
from lazyframe.backends.cpu import native
from lazyframe.compiler.partition import partition
from lazyframe.compiler.simplify import simplify
from lazyframe.dtypes import Array
from lazyframe.graph import DATA, Graph


@contextlib.contextmanager
def _without_collection() -> Iterator[None]:
    """Compiling makes many lasting objects, and collections over them double its time."""
    was_enabled = gc.isenabled()
    try:
        gc.disable()
        yield
    finally:
        if was_enabled:
            gc.enable()


@_without_collection()
def compile(graph: Graph) -> Executable:
    graph = simplify(graph)
    parts = partition(graph)
    constants = {x: x.value for x in graph.nodes if x.op is DATA and x.value is not None}
    if len(parts) == 1:
        return native.compile(
            parts[0].graph, [constants[x] for x in parts[0].takes if x.op is DATA]
        )
    runs = [
        native.compile(x.graph) if x.is_native else interpreter.compile(x.graph, compile)
        for x in parts
    ]
    last_use = {node: part for part in parts for node in part.takes}

    def executable(*arrays: Array) -> Sequence[Array]:
        values = constants | dict(zip(graph.inputs, arrays, strict=True))
        for part, run in zip(parts, runs, strict=True):
            results = run(
                *(values.pop(x) if last_use[x] is part else values[x] for x in part.takes)
            )
            values.update(zip(part.gives, results, strict=True))
        return results

    return executable
