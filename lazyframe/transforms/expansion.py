"""Replacing composite primitives with what they are made of."""

from __future__ import annotations

from collections.abc import Sequence

from lazyframe.graph import Graph, Node, Nodes, topological
from lazyframe.primitives.base import Composite
from lazyframe.primitives.sources import Pick


def expanded(graph: Graph) -> Graph:
    """Return a graph without composites, except in the bodies of its loops."""
    if not any(isinstance(node.op, Composite) for node in graph.nodes):
        return graph
    return Graph(graph.inputs, _expand(graph.outputs, {}), graph.overwrites)


def _expand(roots: Sequence[Node], new: dict[Node, Node]) -> Nodes:
    bundles: dict[Node, Nodes] = {}
    for node in topological(roots, new.__contains__):
        if node in new:
            continue
        if isinstance(node.op, Pick) and node.inputs[0] in bundles:
            result = bundles[node.inputs[0]][node.op.number]
        elif isinstance(node.op, Composite):
            parts = node.op.expand(*(new[x] for x in node.inputs))
            if isinstance(parts, tuple):
                bundles[node] = _expand(parts, new)
                continue
            (result,) = _expand([parts], new)
        else:
            result = node.with_inputs(tuple(new[x] for x in node.inputs))
        new[node] = new[result] = result
    return tuple(new[root] for root in roots)
