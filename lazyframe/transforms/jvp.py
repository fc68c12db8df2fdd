"""Forward-mode differentiation."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import Any

from lazyframe.dtypes import INEXACT
from lazyframe.graph import BUNDLE, Node, Scope
from lazyframe.primitives.base import Nested, Primitive, Tangents
from lazyframe.primitives.sources import Identity
from lazyframe.primitives.views import broadcast_to, zeros
from lazyframe.transforms.bodies import live


class Linear(Scope):
    """The scope of tangents that have no values, since their computation is to be transposed."""

    __slots__ = ()

    def __init__(self) -> None:
        super().__init__("reverse mode", is_abstract=True)


def linear_scopes(tangents: Tangents) -> frozenset[Scope]:
    """Return the scopes that will transpose some tangents. There are none in forward mode."""
    return frozenset(s for t in tangents if t for s in t.scopes if isinstance(s, Linear))


def rescoped(x: Node, scopes: frozenset[Scope]) -> Node:
    """Return the same value as a new node in other scopes, which starts or ends a derivative."""
    return Node(Identity(), (x,), x.shape, x.dtype, scopes, x.device, x.value)


def jvp(
    outputs: Sequence[Node], tangents: Mapping[Node, Node], scope: Scope | None = None
) -> list[Node | None]:
    """Return the outputs' tangents (None for zero), given those of some of their ancestors.

    If those ancestors are in `scope`, no time is spent on nodes outside it.
    """

    def is_leaf(node: Node) -> bool:
        return node in tangents or (scope is not None and scope not in node.scopes)

    known: dict[Node, Any] = dict(tangents)
    for node, picked in live(outputs, is_leaf).items():
        incoming = [known.get(x) for x in node.inputs]
        if is_leaf(node) or not any(incoming):
            continue
        assert isinstance(node.op, Primitive)
        if isinstance(node.op, Nested):
            wanted = [number for number, pick in picked.items() if pick.dtype in INEXACT]
            found = node.op.tangents(node, incoming, wanted) if wanted else []
            known[node] = dict(zip(wanted, found, strict=True))
        elif node.dtype is BUNDLE:
            known[node] = node.op.jvp(node, node.inputs, incoming)
        elif node.dtype in INEXACT and (tangent := node.op.jvp(node, node.inputs, incoming)):
            known[node] = broadcast_to(tangent, node.shape)
    return [known.get(output) for output in outputs]


def dense_jvp(
    outputs: Sequence[Node], tangents: Mapping[Node, Node | None], scope: Scope | None = None
) -> list[Node]:
    """Return what `jvp` does, with zeros for None."""
    found = jvp(outputs, {x: t for x, t in tangents.items() if t}, scope)
    return [t or zeros(*x.type) for x, t in zip(outputs, found, strict=True)]
