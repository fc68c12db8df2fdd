"""Computing pending nodes, and choosing which values to keep."""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterable, Sequence

from lazyframe.backends import memory
from lazyframe.dtypes import Array
from lazyframe.errors import TraceError
from lazyframe.graph import BUNDLE, Node, topological
from lazyframe.runtime import tiers

SMALL_ELEMENTS = 1 << 16


def require_concrete(node: Node) -> None:
    """Raise `TraceError` if `node` depends on something that has no value."""
    for scope in node.scopes:
        if scope.is_abstract and scope.is_open:
            raise TraceError(
                f"the value of a {node.type} is not known while {scope.name} traces",
                remedy="Choose with lf.where, or return the tensor and look at it outside.",
            )
        if scope.is_abstract:
            raise TraceError(
                f"this {node.type} was traced by {scope.name}, and that trace has ended",
                remedy="Return it from the function, or write it into a tensor made outside.",
            )


def value_of(node: Node) -> Array:
    """Return a node's array, which belongs to the node and must not be changed."""
    if node.value is None:
        compute([node])
    assert node.value is not None
    return node.value


def compute(nodes: Iterable[Node]) -> None:
    """Give the nodes their values, computing them together."""
    roots = [node for node in dict.fromkeys(nodes) if node.value is None]
    if not roots:
        return
    for root in roots:
        require_concrete(root)
    with tiers.lock:
        order = pending_order(roots)
        outputs = list(dict.fromkeys([*roots, *_worth_keeping(order, roots)]))
        outputs = [node for node in outputs if node.value is None]
        steps = [node for node in order if node.value is None]
        leaves = [node for node in order if node.value is not None]
        for node, value in zip(outputs, tiers.run(leaves, steps, outputs), strict=True):
            node.settle(value)


def pending_order(roots: Sequence[Node]) -> list[Node]:
    """Return the pending ancestors of the roots, and the computed nodes that those read."""
    return topological(roots, lambda node: node.value is not None)


def _worth_keeping(order: list[Node], roots: Sequence[Node]) -> list[Node]:
    """Return the intermediate results that the program still holds, and so may ask for again.

    Without them, a loop that prints a loss at each step would start from its first step each
    time. One that is larger than the data around it is left to fuse, and is recomputed if needed.
    """
    uses = Counter(id(x) for node in order if node.value is None for x in node.inputs)
    held = [i for i in range(len(order)) if memory.references(order, i) > uses[id(order[i])]]
    candidates = [order[i] for i in held if order[i].value is None and order[i].inputs]
    data = [*roots, *(node for node in order if node.value is not None)]
    limit = max(SMALL_ELEMENTS, *(node.size for node in data))
    return [node for node in candidates if node.size <= limit and node.dtype is not BUNDLE]
