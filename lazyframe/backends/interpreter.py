"""The back end that runs each primitive's NumPy reference. It is the oracle for the others."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from typing import Any

import numpy as np

from lazyframe.backends import Executable, memory
from lazyframe.dtypes import Array
from lazyframe.graph import BUNDLE, DATA, Graph, Node
from lazyframe.primitives.base import Patch
from lazyframe.primitives.loop import Loop
from lazyframe.transforms.expansion import expanded


def compile(graph: Graph, compile_body: Callable[[Graph], Executable] | None = None) -> Executable:
    """Interpret a graph. Another back end may give `compile_body`, to run the bodies of loops."""
    graph = expanded(graph)
    constants = {node: node.value for node in graph.nodes if node.op is DATA}
    steps = [node for node in graph.nodes[len(graph.inputs) :] if node.op is not DATA]
    loops = (node.op for node in steps if isinstance(node.op, Loop))
    bodies = {op: op.stepper(compile_body or compile) for op in loops}

    def executable(*arrays: Array) -> list[Array]:
        values = constants | dict(zip(graph.inputs, arrays, strict=True))
        return run(steps, values, graph.outputs, bodies)

    return executable


def run(
    steps: Sequence[Node],
    values: dict[Node, Any],
    outputs: Sequence[Node],
    bodies: Mapping[Loop, Executable],
) -> list[Any]:
    """Compute `steps` in order, from `values` for the rest. Each output owns its memory."""
    last_reader: dict[Node, Node | None] = {x: node for node in steps for x in node.inputs}
    last_reader.update(dict.fromkeys(outputs))
    with np.errstate(all="ignore"):
        for node in steps:
            op: Any = node.op
            arrays = [values[x] for x in node.inputs]
            for x in node.inputs:
                if last_reader[x] is node:
                    values.pop(x, None)
            if node.dtype is BUNDLE:
                parts = op.run(bodies[op], arrays) if type(op) is Loop else op.reference(*arrays)
                values[node] = tuple(map(np.asarray, parts))
                del parts
            elif isinstance(op, Patch) and memory.is_spare(arrays, 0):
                op.patch(*arrays)
                values[node] = arrays[0]
            else:
                values[node] = np.asarray(op.reference(*arrays))
            del arrays
    results = [values[node] for node in outputs]
    values.clear()
    for number, node in enumerate(outputs):
        if node.dtype is not BUNDLE and not memory.is_spare(results, number):
            results[number] = memory.copy(results[number])
    return results
