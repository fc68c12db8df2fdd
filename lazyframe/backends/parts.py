"""Running a graph part by part: native ones, with host steps between them."""

from __future__ import annotations

import contextlib
import gc
from collections.abc import Callable, Iterator, Mapping, Sequence

from lazyframe.backends import Executable
from lazyframe.compiler.partition import Part
from lazyframe.dtypes import Array
from lazyframe.graph import Node, Nodes


@contextlib.contextmanager
def without_collection() -> Iterator[None]:
    """Pause the cycle collector. Compiling makes many lasting objects, which it would search."""
    was_enabled = gc.isenabled()
    try:
        gc.disable()
        yield
    finally:
        if was_enabled:
            gc.enable()


def in_turn(
    parts: Sequence[Part],
    compile: Callable[[Part], Executable],
    inputs: Nodes,
    constants: Mapping[Node, Array],
) -> Executable:
    """Return an executable of the graph that has these parts."""
    runs = list(map(compile, parts))
    last_use = {node: part for part in parts for node in part.takes}

    def executable(*arrays: Array) -> Sequence[Array]:
        values = {**constants, **dict(zip(inputs, arrays, strict=True))}
        for part, run in zip(parts, runs, strict=True):
            results = run(
                *(values.pop(x) if last_use[x] is part else values[x] for x in part.takes)
            )
            values.update(zip(part.gives, results, strict=True))
        return results

    return executable
