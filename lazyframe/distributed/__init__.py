"""Collectives between the processes that `mpiexec` starts. Without it there is one.

Each takes a tree of arrays and returns a new one. All ranks must make the same calls in one order.
"""

from __future__ import annotations

import operator
from collections import defaultdict
from collections.abc import Callable, Hashable
from typing import Any

from lazyframe import launcher
from lazyframe import tree as trees
from lazyframe.devices import Cuda
from lazyframe.distributed import world
from lazyframe.distributed.collective import Collective
from lazyframe.distributed.world import rank, size
from lazyframe.dtypes import BOOL, COMPLEX, FLOAT64, INEXACT, INT64, widened
from lazyframe.errors import DistributedError, DTypeError
from lazyframe.graph import Node
from lazyframe.primitives.elementwise import cast, divide
from lazyframe.primitives.sources import literal
from lazyframe.primitives.views import concatenate, reshape, slice_axis, zeros
from lazyframe.tensor.operands import as_node
from lazyframe.tensor.storage import wrap

__all__ = ["DistributedError", "all_gather", "all_reduce", "broadcast", "rank", "size"]

if launcher.ranks():
    world.communicator()  # now, so that the others hear of a rank that leaves before its first call


def all_reduce(tree: Any, op: str = "sum") -> Any:
    """Return on every rank the "sum", "mean", "max" or "min" of each leaf over the ranks."""
    if op not in ("sum", "mean", "max", "min"):
        raise ValueError(f'op must be "sum", "mean", "max" or "min", not {op!r}')

    def reduced(x: Node, description: str) -> Node:
        if op in ("max", "min"):
            if x.dtype in COMPLEX:
                raise DTypeError(f"complex numbers have no {op}")
            return _sent(x, op, 0, description)
        if op == "sum":
            return _sent(cast(x, INT64) if x.dtype is BOOL else x, "sum", 0, description)
        dtype = x.dtype if x.dtype in INEXACT else FLOAT64
        total = _sent(cast(x, widened(dtype)), "sum", 0, description)
        return cast(divide(total, literal(size(), total.dtype)), dtype)

    return _by_dtype(tree, f"all_reduce({op})", reduced)


def broadcast(tree: Any, root: int = 0) -> Any:
    """Return on every rank the tree of the rank `root`. The others give only shapes and dtypes."""
    if not 0 <= (root := operator.index(root)) < size():
        raise ValueError(f"root must be a rank from 0 to {size() - 1}, not {root}")
    return _by_dtype(tree, f"broadcast({root})", lambda x, text: _sent(x, "broadcast", root, text))


def all_gather(tree: Any) -> Any:
    """Return on every rank the leaves of all ranks, stacked along a new first axis."""

    def gathered(x: Node, description: str) -> Node:
        return _sent(x, "gather", 0, description) if size() > 1 else reshape(x, (1, x.size))

    return _by_dtype(tree, "all_gather", gathered)


def _sent(x: Node, kind: str, root: int, description: str) -> Node:
    return Collective(kind, root, description).of(x) if size() > 1 else x


def _by_dtype(tree: Any, call: str, exchange: Callable[[Node, str], Node]) -> Any:
    """Exchange one flat message for each dtype and device, and cut the answers into leaves."""
    leaves, structure = trees.flatten(tree)
    nodes = list(map(as_node, leaves))
    places = ("".join(f"[{key!r}]" for key in path) for path in structure.paths())
    listed = ", ".join(f"{at} {x.type}".strip() for at, x in zip(places, nodes, strict=True))
    groups: dict[Hashable, list[int]] = defaultdict(list)
    for number, x in enumerate(nodes):
        key = x.dtype, x.device if type(x.device) is Cuda else None
        groups[key if size() > 1 else number].append(number)  # one rank need not pack
    for numbers in groups.values() or [[]]:
        parts = [reshape(nodes[number], (nodes[number].size,)) for number in numbers]
        if not any(part.size for part in parts):  # the ranks must meet even so
            parts.append(zeros((1,), parts[0].dtype if parts else BOOL))
        answer, end = exchange(concatenate(parts, 0), f"{call} of {listed or 'nothing'}"), 0
        for number in numbers:
            x = nodes[number]
            part = slice_axis(answer, answer.ndim - 1, slice(end, end := end + x.size))
            leaves[number] = wrap(reshape(part, (*answer.shape[:-1], *x.shape)))
    return structure.unflatten(leaves)
