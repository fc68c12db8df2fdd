"""Keeping pending graphs bounded, so that a loop that never asks for a value can run for ever.

A clock counts what recording takes: bytes for each new array, and a share of the limit for each
node. A node's `age` is the time of its oldest pending ancestor, so the time since then bounds
what the node keeps alive. Only when that passes the limit is the graph really measured.

Small results of large arrays, such as a loss for each step, are measured together as well: each has
a short graph, but a list of them would keep every array alive.
"""

from __future__ import annotations

import weakref

from lazyframe.graph import BUNDLE, Node
from lazyframe.runtime import evaluation

LIMIT = 256 << 20
NODE_COST = LIMIT // 1024
LARGE = 1 << 14  # elements

_clock = 1  # an age of 0 means that a node has not been noted
_summaries: list[weakref.ref[Node]] = []
_most_summaries = 8


def note_array(nbytes: int) -> None:
    """Count a new array, which pending nodes may keep alive."""
    global _clock
    _clock += nbytes


def note_node(node: Node) -> None:
    """Count a tensor's new node without scopes, and evaluate it if its graph is too large."""
    global _clock
    _clock += NODE_COST
    age, new = _clock, [node]
    for step in new:  # a public function records a few nodes between those that are noted
        for x in step.inputs:
            if x.size > LARGE and x.size > 2 * step.size:
                _summaries.append(weakref.ref(step))
            if x.value is None and x.inputs:
                if not x.age:
                    x.age = _clock
                    new.append(x)
                elif x.age < age:
                    age = x.age
    for step in new:
        step.age = age
    if _clock - age > LIMIT:
        _measure(node)
    if len(_summaries) > _most_summaries:
        _measure_summaries()


def _size(steps: list[Node], leaves: list[Node]) -> int:
    # Any evaluation needs a few operands, however large they are.
    return sum(sorted(node.nbytes for node in leaves)[:-4]) + NODE_COST * (len(steps) + len(leaves))


def _measure_summaries() -> None:
    global _summaries, _most_summaries
    noted, _summaries = _summaries, []
    alive = dict.fromkeys(filter(None, (reference() for reference in noted)))
    roots = [x for x in alive if x.value is None and not x.scopes and x.dtype is not BUNDLE]
    if _size(*evaluation.pending(roots)) > LIMIT // 2:
        evaluation.compute(roots)
    else:
        _summaries += map(weakref.ref, roots)
    _most_summaries = 2 * len(_summaries) + 8


def _measure(root: Node) -> None:
    steps, leaves = evaluation.pending([root])
    size = _size(steps, leaves)
    if size > LIMIT // 2:
        del steps  # or they would all seem to be held
        evaluation.compute([root])
        return
    for node in steps:
        node.age = max(node.age, _clock - size)
