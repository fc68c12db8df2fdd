"""Batching: recording once, on whole batches, what was recorded for one member."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence

from lazyframe.graph import BUNDLE, Node, Parameter, Scope
from lazyframe.primitives.base import Composite, Nested, Primitive
from lazyframe.primitives.batching import Batch
from lazyframe.primitives.sources import Pick
from lazyframe.transforms.bodies import live, translated


def batch(
    roots: Sequence[Node], given: Mapping[Node, Node], size: int, scope: Scope
) -> list[Batch]:
    """Return the roots for all members, given the batches of some variables of `scope`."""

    def is_leaf(node: Node) -> bool:
        return node in given or scope not in node.scopes

    def as_batch(old: Node, node: Node) -> Batch:
        return Batch(node, size, is_mapped=node.ndim > old.ndim)

    new: dict[Node, Node] = {}
    bundles: dict[Node, dict[int, Node]] = {}
    for node, picked in live(roots, is_leaf).items():
        if is_leaf(node):
            new[node] = given.get(node, node)
            continue
        op, operands = node.op, translated(node.inputs, new)
        inputs = list(map(as_batch, node.inputs, operands))
        if isinstance(op, Pick) and node.inputs[0] in bundles:
            new[node] = bundles[node.inputs[0]][op.number]
        elif not any(x.is_mapped for x in inputs):
            new[node] = node.with_inputs(operands)
        elif isinstance(op, Nested):
            bundles[node] = dict(zip(picked, op.batched(inputs, list(picked)), strict=True))
        elif isinstance(result := _batched(node, inputs), Node):
            new[node] = result
        else:
            bundles[node] = dict(enumerate(result))
    return [as_batch(root, new[root]) for root in roots]


def _batched(node: Node, inputs: Sequence[Batch]) -> Node | Sequence[Node]:
    op = node.op
    assert isinstance(op, Primitive)
    result: Node | Sequence[Node] | None = op.batch(node, *inputs)
    if result:
        return result
    assert isinstance(op, Composite)

    def parts(*members: Node) -> Sequence[Node]:
        found = op.expand(*members)
        return [found] if isinstance(found, Node) else found

    results = [x.node for x in mapped(parts, inputs, inputs[0].size)]
    return results if node.dtype is BUNDLE else results[0]


def mapped(fn: Callable[..., Sequence[Node]], inputs: Sequence[Batch], size: int) -> list[Batch]:
    """Return what a function of nodes gives for each of `size` members."""
    scope = Scope("vmap", is_abstract=True)
    # A member stays in the scopes of its batch, by which a rule knows the mode that it runs in.
    members = [
        Node(Parameter(), (), x.shape, x.node.dtype, x.node.scopes | {scope}, x.node.device)
        if x.is_mapped
        else x.node
        for x in inputs
    ]
    given = {member: x.node for member, x in zip(members, inputs, strict=True) if x.is_mapped}
    return batch(fn(*members), given, size, scope)
