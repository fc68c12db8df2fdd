"""Walking and rewriting nodes. Nothing here recurses, so graphs may be of any depth."""

from __future__ import annotations

import operator
from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import TypeAlias, TypeVar

from lazyframe.graph.node import Node, Nodes, Op

T = TypeVar("T")
Rule: TypeAlias = Callable[[Node], Node | None]


def post_order(roots: Iterable[T], parts: Callable[[T], Sequence[T]]) -> list[T]:
    """Return all that the roots reach, once each, with the parts of each item before it."""
    order: list[T] = []
    seen: set[T] = set()
    path: list[T] = []
    waiting = [iter(roots)]
    while waiting:
        for item in waiting[-1]:
            if item in seen:
                continue
            seen.add(item)
            if below := parts(item):
                path.append(item)
                waiting.append(iter(below))
                break
            order.append(item)
        else:
            waiting.pop()
            if path:
                order.append(path.pop())
    return order


def topological(roots: Iterable[Node], stop: Callable[[Node], bool] | None = None) -> list[Node]:
    """Return the roots and their ancestors, inputs first. A node that meets `stop` is a leaf."""
    if stop is None:
        return post_order(roots, operator.attrgetter("inputs"))
    return post_order(roots, lambda node: () if stop(node) else node.inputs)


def substitute(roots: Sequence[Node], replacements: Mapping[Node, Node]) -> Nodes:
    """Return the roots, recorded again with some of their ancestors replaced."""
    new = dict(replacements)
    for node in topological(roots, replacements.__contains__):
        if node not in new:
            new[node] = node.with_inputs(tuple(new[x] for x in node.inputs))
    return tuple(new[root] for root in roots)


def rewrite(roots: Sequence[Node], rules: Sequence[Rule]) -> Nodes:
    """Apply the rules until none has anything to say, and merge equal nodes."""
    new: dict[Node, Node] = {}
    unique: dict[tuple[Op, Nodes], Node] = {}

    def normal_form(root: Node) -> Node:
        for old in topological([root], new.__contains__):
            if old in new:
                continue
            node = old.with_inputs(tuple(new[x] for x in old.inputs))
            # Leaves with equal ops differ, unless the op alone says what they hold.
            if node.inputs or node.op.attributes():
                node = unique.setdefault((node.op, node.inputs), node)
            if node not in new:
                better = next(filter(None, (rule(node) for rule in rules)), None)
                new[node] = normal_form(better) if better else node
            new[old] = new[node]
        return new[root]

    return tuple(map(normal_form, roots))
