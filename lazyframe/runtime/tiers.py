"""Choosing between the interpreter and machine code for uncompiled work.

The choice depends on sizes and counts and never on the clock, so that runs repeat.
"""

from __future__ import annotations

import os
import threading
from collections import OrderedDict
from collections.abc import Hashable, Sequence
from dataclasses import dataclass
from typing import Any

from lazyframe import config
from lazyframe.backends import Executable, find_backend, interpreter
from lazyframe.dtypes import Array
from lazyframe.graph import BUNDLE, Graph, Node, parameter
from lazyframe.primitives.base import Composite, Nested, Patch
from lazyframe.primitives.sources import Literal

# Work is counted in elements that NumPy would write, which take about a nanosecond each.
WORK_OF_A_NODE = 1000
LEAST_WORK_TO_TRACK = 30_000
WORK_OF_COMPILING = 8_000_000
WORK_OF_COMPILING_A_NODE = 200_000
MOST_STRUCTURES = 512

# Evaluation forgets the history of nodes, which another thread may be walking.
lock = threading.RLock()
os.register_at_fork(after_in_child=lock._at_fork_reinit)  # type: ignore[attr-defined]

_forced = config.tier()


@dataclass
class _Structure:
    """What is known of one shape of pending graph."""

    work_done: float = 0
    executable: Executable | None = None


_structures: OrderedDict[Hashable, _Structure] = OrderedDict()


def run(leaves: Sequence[Node], steps: Sequence[Node], outputs: Sequence[Node]) -> Sequence[Array]:
    """Compute `steps` from `leaves`. A structure is compiled once it has cost as much as that."""
    work = _work(steps)
    if _forced != "auto" or work >= LEAST_WORK_TO_TRACK:
        numbers = [node for node in steps if _is_variable_number(node)]
        inputs, body = [*leaves, *numbers], [x for x in steps if not _is_variable_number(x)]
        structure = _find(inputs, body, outputs)
        structure.work_done += work
        cost = WORK_OF_COMPILING + WORK_OF_COMPILING_A_NODE * len(body)
        is_due = _forced != "auto" or structure.work_done >= cost
        if not structure.executable and is_due and all(x.dtype is not BUNDLE for x in leaves):
            backend = find_backend("cpu" if _forced == "auto" else _forced)
            structure.executable = backend.compile(_closed(inputs, body, outputs))
        if structure.executable:
            literals: list[Any] = [node.op for node in numbers]
            return structure.executable(
                *(x.value for x in leaves), *(x.reference() for x in literals)
            )
    if any(isinstance(node.op, Composite | Nested) for node in steps):
        return interpreter.compile(_closed(leaves, steps, outputs))(*(x.value for x in leaves))
    return interpreter.run(steps, {node: node.value for node in leaves}, outputs, {})


def _work(steps: Sequence[Node]) -> float:
    work: float = WORK_OF_A_NODE * len(steps)
    for node in steps:
        work += (node.inputs[-1] if isinstance(node.op, Patch) else node).size
        if isinstance(node.op, Nested):
            work += sum(_work(body.nodes) * times for body, times in node.op.bodies() if times)
    return work


def _is_variable_number(node: Node) -> bool:
    """Whether a literal becomes an input. The few that simplify, as exponents do, stay."""
    return isinstance(node.op, Literal) and node.op.reference().item() not in (-1, 0, 0.5, 1, 2, 3)


def _find(inputs: Sequence[Node], body: Sequence[Node], outputs: Sequence[Node]) -> _Structure:
    number = {node: i for i, node in enumerate([*inputs, *body])}.__getitem__
    key = (
        tuple([(node.shape, node.dtype) for node in inputs]),
        tuple([(node.op, *map(number, node.inputs)) for node in body]),
        tuple(map(number, outputs)),
    )
    structure = _structures[key] = _structures.pop(key, _Structure())
    if len(_structures) > MOST_STRUCTURES:
        _structures.popitem(last=False)
    return structure


def _closed(inputs: Sequence[Node], body: Sequence[Node], outputs: Sequence[Node]) -> Graph:
    new = {node: parameter(*node.type) for node in inputs}
    for node in body:
        new[node] = node.op(*(new[x] for x in node.inputs))
    return Graph(tuple(new[x] for x in inputs), tuple(new[x] for x in outputs))
