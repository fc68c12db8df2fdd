"""Replacing composite and nested primitives with what they are made of."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import TypeAlias

from lazyframe.graph import Graph, Node, Nodes, Op
from lazyframe.primitives.base import Composite, Nested
from lazyframe.primitives.loop import Loop
from lazyframe.primitives.sources import Pick
from lazyframe.transforms.bodies import live, translated

# Records an op on some inputs in another way, if it knows one. A bundle becomes its results.
Expansion: TypeAlias = Callable[[Op, Nodes], Node | Nodes | None]


def expanded(graph: Graph, preferred: Expansion = lambda op, inputs: None) -> Graph:
    """Return a graph without composites, and with what `preferred` makes of any op."""
    outputs = _expand(graph.outputs, {}, preferred)
    return graph if outputs == graph.outputs else Graph(graph.inputs, outputs, graph.overwrites)


def _expand(roots: Sequence[Node], new: dict[Node, Node], preferred: Expansion) -> Nodes:
    bundles: dict[Node, dict[int, Node]] = {}
    for node, picked in live(roots, new.__contains__).items():
        if node in new:
            continue
        op, inputs = node.op, translated(node.inputs, new)
        parts = preferred(op, inputs)
        if parts is None and isinstance(op, Composite):
            parts = op.expand(*inputs)
        if isinstance(op, Pick) and node.inputs[0] in bundles:
            result = bundles[node.inputs[0]][op.number]
        elif isinstance(parts, tuple):
            bundles[node] = dict(enumerate(_expand(parts, new, preferred)))
            continue
        elif parts:
            (result,) = _expand([parts], new, preferred)
        elif isinstance(op, Nested):
            results = _expand(op.expanded(inputs, list(picked)), new, preferred)
            bundles[node] = dict(zip(picked, results, strict=True))
            continue
        elif isinstance(op, Loop) and (body := expanded(op.body, preferred)) is not op.body:
            result = Loop(body)(*inputs)
        else:
            result = node.with_inputs(inputs)
        new[node] = new[result] = result
    return tuple(new[root] for root in roots)
