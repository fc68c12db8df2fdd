"""Replacing composite and nested primitives with what they are made of."""

from __future__ import annotations

from collections.abc import Sequence

from lazyframe.graph import Graph, Node, Nodes
from lazyframe.primitives.base import Composite, Nested
from lazyframe.primitives.sources import Pick
from lazyframe.transforms.bodies import live, translated


def expanded(graph: Graph) -> Graph:
    """Return a graph without composites, except in the bodies of its loops."""
    if not any(isinstance(node.op, Composite | Nested) for node in graph.nodes):
        return graph
    return Graph(graph.inputs, _expand(graph.outputs, {}), graph.overwrites)


def _expand(roots: Sequence[Node], new: dict[Node, Node]) -> Nodes:
    bundles: dict[Node, dict[int, Node]] = {}
    for node, picked in live(roots, new.__contains__).items():
        if node in new:
            continue
        op, inputs = node.op, translated(node.inputs, new)
        if isinstance(op, Pick) and node.inputs[0] in bundles:
            result = bundles[node.inputs[0]][op.number]
        elif isinstance(op, Nested):
            results = _expand(op.expanded(inputs, list(picked)), new)
            bundles[node] = dict(zip(picked, results, strict=True))
            continue
        elif isinstance(op, Composite):
            parts = op.expand(*inputs)
            if isinstance(parts, tuple):
                bundles[node] = dict(enumerate(_expand(parts, new)))
                continue
            (result,) = _expand([parts], new)
        else:
            result = node.with_inputs(inputs)
        new[node] = new[result] = result
    return tuple(new[root] for root in roots)
