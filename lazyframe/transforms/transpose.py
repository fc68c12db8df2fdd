"""Transposing a linear computation, which turns forward mode into reverse mode.

The branch that `where` did not choose must add exactly zero, though its derivative may be NaN.
So a cotangent carries a mask back through elementwise operations and views, and is selected on
it only where that ends. Testing the cotangent itself for zero would spoil second derivatives.
"""

from __future__ import annotations

import functools
from collections import defaultdict
from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import NamedTuple

from lazyframe.graph import Node, Scope, parameter, topological
from lazyframe.primitives.base import Nested, Primitive
from lazyframe.primitives.elementwise import Broadcasting, Where, add, logical_not, multiply, where
from lazyframe.primitives.indexing import Scatter
from lazyframe.primitives.reductions import SUM, unbroadcast
from lazyframe.primitives.sources import Identity, Pick, literal
from lazyframe.primitives.views import (
    Update,
    broadcast_to,
    concatenate,
    repeated_literal,
    reshape,
    slice_axis,
    view,
    zeros,
)
from lazyframe.transforms.bodies import Body
from lazyframe.transforms.jvp import Linear, jvp


class Cotangent(NamedTuple):
    """`value` where `mask` holds, and zero elsewhere. `is_clean` says that `value` is so too."""

    value: Node
    mask: Node | None = None
    is_clean: bool = False

    def plain(self) -> Node:
        if self.mask is None or self.is_clean:
            return self.value
        return where(self.mask, self.value, literal(0, self.value.dtype))

    def restricted(self, mask: Node) -> Cotangent:
        return Cotangent(self.value, multiply(self.mask, mask) if self.mask else mask)

    def full_mask(self) -> Node | None:
        return self.mask and broadcast_to(self.mask, self.value.shape)


def linearized(
    outputs: Sequence[Node], variables: Sequence[Node], scope: Scope | None = None
) -> Callable[[Sequence[Node | None]], list[Node]]:
    """Return a function from the outputs' cotangents to the variables'. `scope` is as for `jvp`."""
    linear = Linear()
    seeds = [parameter(*x.type, linear) for x in variables]
    tangents = jvp(outputs, dict(zip(variables, seeds, strict=True)), scope)
    return lambda cotangents: transpose(tangents, seeds, cotangents, linear)


def pulled_back(
    body: Body, inputs: Sequence[Node], linear: Sequence[bool], given: Mapping[int, Node]
) -> list[Node]:
    """Return the cotangents of a body's linear inputs, given those of some of its outputs."""
    scope, pairs = Linear(), zip(inputs, linear, strict=False)
    known = [parameter(*x.type, scope) if is_linear else x for x, is_linear in pairs]
    seeds = [x for x in known if scope in x.scopes]
    return transpose(body.applied(known, given), seeds, list(given.values()), scope)


def transpose(
    outputs: Sequence[Node | None],
    inputs: Sequence[Node],
    cotangents: Sequence[Node | None],
    scope: Scope,
) -> list[Node]:
    """Run backwards a computation that is linear in `inputs`, the parameters of `scope`."""
    sums: dict[Node, Cotangent] = {}
    bundles: dict[Node, dict[int, Node]] = defaultdict(dict)
    slices: dict[Node, list[Node]] = defaultdict(list)  # cotangents that are patches on zeros

    def accumulate(node: Node, new: Cotangent) -> None:
        is_patch = isinstance(new.value.op, Update) and _is_zero(new.value.inputs[0])
        if is_patch and not new.mask and new.value.shape == node.shape:
            slices[node].append(new.value)
            return
        if new.value.shape != node.shape:
            mask = new.full_mask()
            value = unbroadcast(new.plain(), node.shape)
            new = Cotangent(value, mask and unbroadcast(mask, node.shape), is_clean=True)
        if old := sums.get(node):
            mask = old.mask and new.mask and add(old.mask, new.mask)
            new = Cotangent(_sum(old.plain(), new.plain()), mask, is_clean=True)
        sums[node] = new

    def complete(node: Node) -> Cotangent | None:
        """Return a node's cotangent, once all of its readers have had their turn."""
        whole = sums.pop(node, None)
        if patches := slices.pop(node, None):
            dense = [whole.plain()] if whole else []
            return Cotangent(functools.reduce(_sum, dense + _side_by_side(patches)))
        return whole

    for output, cotangent in zip(outputs, cotangents, strict=True):
        if output and cotangent:
            accumulate(output, Cotangent(cotangent))
    for node in reversed(topological([*sums, *slices], lambda x: scope not in x.scopes)):
        if not node.inputs or scope not in node.scopes:
            continue
        own = complete(node)
        linear = [scope in x.scopes for x in node.inputs]
        parts: Sequence[Cotangent | None]
        if isinstance(node.op, Nested) and node in bundles:
            found = node.op.cotangents(node.inputs, bundles.pop(node), linear)
            parts = [Cotangent(value) if value else None for value in found]
        elif own is None:
            continue
        elif isinstance(node.op, Pick):
            given = bundles[node.inputs[0]]
            old = given.get(node.op.number)
            given[node.op.number] = add(old, own.plain()) if old else own.plain()
            continue
        else:
            parts = list(_pull(node, own, linear))
        for x, part in zip(node.inputs, parts, strict=True):
            if part and scope in x.scopes:
                accumulate(x, part)
    return [(complete(x) or Cotangent(zeros(*x.type))).plain() for x in inputs]


def _pull(node: Node, cotangent: Cotangent, linear: list[bool]) -> Iterator[Cotangent | None]:
    """Yield what each input of `node` receives."""
    op, inputs = node.op, node.inputs
    assert isinstance(op, Primitive)
    if isinstance(op, Where):
        yield from (None, *map(cotangent.restricted, (inputs[0], logical_not(inputs[0]))))
    elif isinstance(op, Broadcasting | Identity):
        for value in op.transpose(cotangent.value, inputs, linear):
            yield Cotangent(value, cotangent.mask) if value else None
    else:
        mask = cotangent.full_mask() if op.moves_elements else None
        masks = op.transpose(mask, inputs, linear) if mask else [None] * len(inputs)
        values = op.transpose(cotangent.plain(), inputs, linear)
        for value, moved in zip(values, masks, strict=True):
            yield Cotangent(value, moved, is_clean=True) if value else None


def _sum(a: Node, b: Node) -> Node:
    """Add two cotangents. One that is a patch on zeros costs its patch, not the whole array."""
    for whole, sparse in ((a, b), (b, a)):
        match sparse:
            case Node(Update(layout) as update, [base, value]) if _is_zero(base):
                return update(whole, add(view(whole, layout), value))
            case Node(Scatter(kind=kind), [base, *rest]) if kind is SUM and _is_zero(base):
                return sparse.op(whole, *rest)
    return add(a, b)


def _side_by_side(patches: list[Node]) -> list[Node]:
    """Return patches on zeros as one concatenation, if they are the parts of a split."""
    size, periods = patches[0].size, set()
    parts: dict[int, Node] = {}
    for patch in patches:
        if not isinstance(patch.op, Update):  # a user's rule has evaluated it since
            return patches
        rows = patch.op.layout.coalesced()
        value = reshape(broadcast_to(patch.inputs[1], patch.op.layout.shape), rows.shape)
        for axis in (axis for axis, stride in enumerate(rows.strides) if stride < 0):
            backwards = slice(None, None, -1)
            rows, value = rows.sliced(axis, backwards), slice_axis(value, axis, backwards)
        outer = list(rows.axes())[: -1 if rows.strides[-1:] == (1,) else None]
        old = parts.get(rows.offset)
        if outer[1:] or (old and old.shape != value.shape):
            return patches
        periods.add(outer[0] if outer else (1, size))
        parts[rows.offset] = add(old, value) if old else value
    count, period = periods.pop()
    starts = sorted(parts)
    ends = [start + parts[start].size // count for start in starts]
    if periods or count * period != size or [0, *ends] != [*starts, period]:
        return patches
    columns = [reshape(parts[at], (count, parts[at].size // count)) for at in starts]
    return [reshape(concatenate(columns, 1), patches[0].shape)]


def _is_zero(x: Node) -> bool:
    number = repeated_literal(x)
    return number is not None and not any(number.bits)
