"""Choosing between the interpreter and machine code for uncompiled work.

The choice depends on sizes and counts and never on the clock, so that runs repeat.
"""

from __future__ import annotations

import contextvars
import functools
import os
import threading
from collections.abc import Hashable, Sequence
from dataclasses import dataclass
from itertools import filterfalse
from typing import Any

import numpy as np

from lazyframe import config
from lazyframe.backends import Executable, compile_on, find_backend, interpreter
from lazyframe.devices import Cuda
from lazyframe.dtypes import Array
from lazyframe.graph import BUNDLE, Graph, Node, parameter
from lazyframe.primitives.base import Composite, Nested, Patch, Pointwise
from lazyframe.primitives.correlation import Correlate
from lazyframe.primitives.elementwise import Broadcasting
from lazyframe.primitives.products import MatMul
from lazyframe.primitives.reductions import Reduce
from lazyframe.primitives.sources import Literal
from lazyframe.primitives.views import View
from lazyframe.transforms.operations import with_kernels

# Work is counted in elements that NumPy would write, which take about a nanosecond each.
WORK_OF_A_NODE = 2000
TERMS_OF_A_PRODUCT = 32  # that count as one element
WEIGHT_OF_A_REPEAT = 8  # what has come twice is likely to come many more times
LEAST_WORK_TO_TRACK = 30_000
WORK_OF_COMPILING = 8_000_000
WORK_OF_COMPILING_A_NODE = 200_000
MOST_STRUCTURES = 512
DEEPEST_TINY = 6
MOST_TINY_ELEMENTS = 1024

# Evaluation forgets the history of nodes, which another thread may be walking.
lock = threading.RLock()
os.register_at_fork(after_in_child=lock._at_fork_reinit)  # type: ignore[attr-defined]

_forced = config.tier()
_EXPANDING = (Composite, Nested)
_PLAIN = (Pointwise, MatMul, Correlate, Reduce)
# NumPy warns of nothing in this context, which is far quicker to enter than an `errstate`.
_quiet = contextvars.Context()
_quiet.run(np.seterr, all="ignore")


@dataclass
class _Structure:
    """What is known of one shape of pending graph."""

    work_done: float = 0
    executable: Executable | None = None


_structures: dict[Hashable, _Structure] = {}


def run(
    leaves: Sequence[Node], steps: Sequence[Node], outputs: Sequence[Node], gpu: Cuda | None
) -> Sequence[Array]:
    """Compute `steps` from `leaves`. A structure is compiled once it has cost as much as that.

    A GPU has no interpreter, so there it is compiled at once.
    """
    work = _work(steps)
    if gpu or _forced != "auto" or work >= LEAST_WORK_TO_TRACK:
        numbers = [x for x in steps if type(x.op) is Literal and _is_variable(x.op)]
        inputs, body = [*leaves, *numbers], [*filterfalse(set(numbers).__contains__, steps)]
        structure = _find(inputs, body, outputs, gpu)
        if gpu and not structure.executable:
            structure.executable = compile_on(gpu, _graph(inputs, body, outputs))
        if not structure.executable and all(x.dtype is not BUNDLE for x in leaves):
            structure.work_done += work * (WEIGHT_OF_A_REPEAT if structure.work_done else 1)
            cost = WORK_OF_COMPILING + WORK_OF_COMPILING_A_NODE * len(body)
            if _forced != "auto" or structure.work_done >= cost:
                backend = find_backend("cpu" if _forced == "auto" else _forced)
                structure.executable = backend.compile(_closed(inputs, body, outputs))
        if structure.executable:
            literals: list[Any] = [node.op for node in numbers]
            arrays = [x.value for x in leaves] + [x.reference() for x in literals]
            return structure.executable(*arrays)
    for node in steps:
        if isinstance(node.op, _EXPANDING):
            return interpreter.compile(_closed(leaves, steps, outputs))(*(x.value for x in leaves))
    return interpreter.run(steps, {node: node.value for node in leaves}, outputs, {})


def run_if_tiny(node: Node, depth: int = DEEPEST_TINY, is_new: bool = False) -> Array | None:
    """Compute a few steps on small arrays without planning, which would cost more than they do.

    For a node that `is_new`, only elementwise steps count that no other thread can have seen.
    """
    op: Any = node.op
    if not isinstance(node.op, Broadcasting if is_new else _PLAIN) or (is_new and node.age):
        return None
    if not depth or node.size > MOST_TINY_ELEMENTS or _forced != "auto":
        return None
    arrays = []
    for x in node.inputs:
        array = x.value
        if array is None:
            array = x.op.reference() if type(x.op) is Literal else run_if_tiny(x, depth - 1, is_new)
        if array is None or (x.size > MOST_TINY_ELEMENTS and type(op) is not View):
            return None
        arrays.append(array)
    node.settle(value := np.array(_quiet.copy().run(op.reference, *arrays), order="C"))
    return value


def forget_executables() -> None:
    """Drop the compiled structures, as when a custom operation has a new kernel."""
    with lock:
        _structures.clear()


def _work(steps: Sequence[Node]) -> float:
    work: float = WORK_OF_A_NODE * len(steps)
    for node in steps:
        op = node.op
        work += (node.inputs[-1] if isinstance(op, Patch) else node).size
        if type(op) is MatMul:
            work += node.size * node.inputs[0].shape[-1] / TERMS_OF_A_PRODUCT
        elif type(op) is Correlate:
            work += node.size * node.inputs[1].size / TERMS_OF_A_PRODUCT
        elif isinstance(op, Nested):
            work += sum(_work(body.nodes) * times for body, times in op.bodies() if times)
    return work


@functools.lru_cache(maxsize=256)
def _is_variable(op: Literal) -> bool:
    """Whether a literal becomes an input. The few that simplify, as exponents do, stay."""
    return op.reference().item() not in (-2, -1.5, -1, -0.5, 0, 0.5, 1, 1.5, 2, 3)


def _find(
    inputs: Sequence[Node], body: Sequence[Node], outputs: Sequence[Node], gpu: Cuda | None
) -> _Structure:
    number = {node: i for i, node in enumerate([*inputs, *body])}.__getitem__
    key = (
        tuple([(node.shape, node.dtype) for node in inputs]),
        tuple([(node.op, *map(number, node.inputs)) for node in body]),
        tuple(map(number, outputs)),
        gpu,
    )
    structure = _structures.setdefault(key, _Structure())
    if len(_structures) > MOST_STRUCTURES:
        del _structures[next(iter(_structures))]
    return structure


def _closed(inputs: Sequence[Node], body: Sequence[Node], outputs: Sequence[Node]) -> Graph:
    return with_kernels(_graph(inputs, body, outputs), "cpu")  # whichever tier runs it


def _graph(inputs: Sequence[Node], body: Sequence[Node], outputs: Sequence[Node]) -> Graph:
    new = {node: parameter(*node.type) for node in inputs}
    for node in body:
        new[node] = node.op(*(new[x] for x in node.inputs))
    return Graph(tuple(new[x] for x in inputs), tuple(new[x] for x in outputs))
