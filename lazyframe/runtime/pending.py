"""Keeping pending graphs bounded, so that a loop that never asks for a value can run for ever.

A clock counts what recording takes: bytes for each new array, and a share of the limit for each
node. A node's `age` is the time of its oldest pending ancestor, so the time since then bounds
what the node keeps alive. Only when that passes the limit is the graph really measured.
"""

from __future__ import annotations

from lazyframe.graph import Node, topological
from lazyframe.runtime import evaluation

LIMIT = 256 << 20
NODE_COST = LIMIT // 1024

_clock = 1  # an age of 0 means that a node has not been noted


def note_array(nbytes: int) -> None:
    """Count a new array, which pending nodes may keep alive."""
    global _clock
    _clock += nbytes


def note_node(node: Node) -> None:
    """Count a node that a tensor is to hold, and evaluate it if its graph has grown too large."""
    global _clock
    _clock += NODE_COST
    node.age = age = _oldest(node, _clock)
    if _clock - age > LIMIT and not any(
        scope.is_open or scope.is_abstract for scope in node.scopes
    ):
        _measure(node)


def _oldest(node: Node, age: int, depth: int = 0) -> int:
    for x in node.inputs:
        if x.value is None and x.inputs:
            # A public function records a few nodes of its own between those that are noted.
            if not x.age:
                x.age = _oldest(x, _clock, depth + 1) if depth < 8 else _oldest_unnoted(x)
            if x.age < age:
                age = x.age
    return age


def _oldest_unnoted(root: Node) -> int:
    order = topological([root], lambda x: bool(x.age) or x.value is not None)
    for node in order:
        if not node.age and node.value is None:
            node.age = _oldest(node, _clock)
    return root.age


def _measure(root: Node) -> None:
    steps, leaves = evaluation.pending([root])
    # Any evaluation needs a few operands, however large they are.
    size = sum(sorted(node.nbytes for node in leaves)[:-4]) + NODE_COST * (len(steps) + len(leaves))
    if size > LIMIT // 2:
        del steps  # or they would all seem to be held
        evaluation.compute([root])
        return
    for node in steps:
        node.age = max(node.age, _clock - size)
