"""Forward-mode differentiation."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import Any

from lazyframe.dtypes import INEXACT
from lazyframe.graph import BUNDLE, Node, Scope, topological
from lazyframe.primitives.base import Primitive
from lazyframe.primitives.views import broadcast_to


def jvp(
    outputs: Sequence[Node], tangents: Mapping[Node, Node], scope: Scope | None = None
) -> list[Node | None]:
    """Return the outputs' tangents (None for zero), given those of some of their ancestors.

    If those ancestors are in `scope`, no time is spent on nodes outside it.
    """

    def is_leaf(node: Node) -> bool:
        return node in tangents or (scope is not None and scope not in node.scopes)

    known: dict[Node, Any] = dict(tangents)
    for node in topological(outputs, is_leaf):
        incoming = [known.get(x) for x in node.inputs]
        if is_leaf(node) or not any(incoming):
            continue
        assert isinstance(node.op, Primitive)
        if node.dtype is BUNDLE:
            known[node] = node.op.jvp(node, node.inputs, incoming)
        elif node.dtype in INEXACT and (tangent := node.op.jvp(node, node.inputs, incoming)):
            known[node] = broadcast_to(tangent, node.shape)
    return [known.get(output) for output in outputs]
