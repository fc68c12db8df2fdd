"""Moving work out of a loop: once if no step changes it, or else for all steps at a time.

Work that no carried value needs, or that needs none, is then no chain of tiny operations but a
few vectorised ones, and a product for each step becomes one large product.
"""

from __future__ import annotations

from collections.abc import Callable, Sequence

from lazyframe.graph import BUNDLE, Node, rewrite, topological
from lazyframe.primitives.base import Nested, Patch, Pointwise, Primitive
from lazyframe.primitives.batching import Batch
from lazyframe.primitives.products import MatMul
from lazyframe.primitives.reductions import Reduce
from lazyframe.primitives.sources import Identity
from lazyframe.primitives.views import Update, View, view, zeros
from lazyframe.transforms.batch import mapped
from lazyframe.transforms.bodies import copied, live
from lazyframe.transforms.steps import Result, Steps, with_numbers

VECTOR = 16  # elements: work on fewer leaves vector units idle
ALWAYS_AFFORDABLE = 1 << 20  # elements
MOST_GROWTH = 4  # of an array that is moved out, over the largest that the loop has anyway


def optimised_loop(steps: Steps, results: Sequence[Result]) -> list[Node]:
    """Record a loop on the back ends' primitives, with as little in it as pays."""
    if steps.length == 0:
        return [steps.starts[x] if final else zeros(*steps.stacked(x)) for x, final in results]
    steps = steps.pruned(results)
    _fix_constants(steps)
    roots = [*steps.updates.values(), *(node for node, is_final in results if not is_final)]
    roots = copied(roots, {x: x for x in steps.bound} | with_numbers(steps.fixed))
    merged = iter(rewrite(roots, [_unwrapped]))
    steps.updates = {x: next(merged) for x in steps.updates}
    results = [x if x.is_final else Result(next(merged), False) for x in results]

    rows = [node for node, is_final in results if not is_final]
    motion = _Motion(steps, rows)
    motion.hoist()
    kept = [Result(x, False) for row in rows for x in motion.sources(row)]
    kept += [result for result in results if result.is_final and result.node in steps.starts]
    found = dict(zip(kept, steps.as_loop(kept), strict=True))
    steps.slices |= {node: value for (node, is_final), value in found.items() if not is_final}
    stacks = dict(zip(rows, _for_all_steps(steps, rows), strict=True))
    return [
        stacks[x.node].full() if not x.is_final else found.get(x) or steps.fixed[x.node]
        for x in results
    ]


def _unwrapped(node: Node) -> Node | None:
    return node.inputs[0] if isinstance(node.op, Identity) else None


def _fix_constants(steps: Steps) -> None:
    """Find the carried values that do not change, and the slices that are all the same."""
    for x in [x for x, update in steps.updates.items() if x is update and x is not steps.flag]:
        del steps.updates[x]
        steps.fixed[x] = steps.starts.pop(x)
    for x, source in list(steps.slices.items()):
        if isinstance(source.op, View) and not source.op.layout.strides[0]:
            del steps.slices[x]
            layout = source.op.layout.permuted(range(1, source.ndim))
            steps.fixed[x] = view(source.inputs[0], layout)


def _for_all_steps(steps: Steps, nodes: Sequence[Node]) -> list[Batch]:
    """Record, outside the loop, nodes that depend only on its slices and its fixed values."""
    size, variables = steps.length or 0, steps.fixed | steps.slices
    inputs = [Batch(source, size, x in steps.slices) for x, source in variables.items()]
    return mapped(lambda *xs: copied(nodes, dict(zip(variables, xs, strict=True))), inputs, size)


class _Motion:
    """What is known of the nodes of one step."""

    def __init__(self, steps: Steps, rows: Sequence[Node]) -> None:
        self.steps = steps
        self.order = list(live([*steps.updates.values(), *rows]))
        self.recurrent = set(live(steps.updates.values()))
        stacks = [*steps.slices, *rows, *(steps.starts if rows else ())]
        arrays = [x.size * (steps.length or 1) for x in stacks] + [x.size for x in steps.bound]
        self.affordable = max(ALWAYS_AFFORDABLE, MOST_GROWTH * max(arrays, default=0))
        self.varying = {*steps.starts, *steps.slices}
        self.early = {*steps.slices, *steps.fixed}  # what needs no carried value
        for node in self.order:
            if not self.varying.isdisjoint(node.inputs):
                self.varying.add(node)
            is_free = node not in steps.starts and self.early.issuperset(node.inputs)
            if is_free and self._can_move(node):
                self.early.add(node)

    def hoist(self) -> None:
        """Make variables of the nodes that are better computed before the loop."""
        nodes = [x for x in self.order if x in self.early and x.inputs and self._pays(x)]
        nodes += dict.fromkeys(x.inputs[1] for x in self.order if self._has_turned_operand(x))
        for node, found in zip(nodes, _for_all_steps(self.steps, nodes), strict=True):
            (self.steps.slices if found.is_mapped else self.steps.fixed)[node] = found.node

    def sources(self, row: Node) -> list[Node]:
        """Return the nodes that the loop has to stack, for `row` to be computed after it."""

        def is_late(node: Node) -> bool:
            return node not in self.recurrent and bool(node.inputs) and self._can_move(node)

        def is_reshaped(node: Node) -> bool:
            return isinstance(node.op, View) and node.size >= node.inputs[0].size

        def tail(moves: Callable[[Node], bool]) -> list[Node]:
            found = topological([row], lambda x: x in self.early or not moves(x))
            return [x for x in found if x not in self.early]

        moves = is_late if any(is_late(x) and self._pays(x) for x in tail(is_late)) else is_reshaped
        return [x for x in tail(moves) if not moves(x)]

    def _can_move(self, node: Node) -> bool:
        if node not in self.varying:
            # A loop that takes no step must not run an inner one, which might never end.
            is_risky = bool(self.steps.flag) and isinstance(node.op, Nested)
            return (
                self.early.issuperset(node.inputs) and not is_risky and node.size <= self.affordable
            )
        if not isinstance(node.op, Pointwise | MatMul | Reduce | Update):
            return False
        return self._width(node) * (self.steps.length or 1) <= self.affordable

    def _pays(self, node: Node) -> bool:
        op = node.op
        if not isinstance(op, Primitive) or isinstance(op, View) or node.dtype is BUNDLE:
            return False
        if node not in self.varying:
            return bool(node.scopes) or (node.size >= VECTOR and not isinstance(op, Patch))
        return isinstance(op, MatMul) or not op.is_native(node) or self._width(node) < VECTOR

    def _has_turned_operand(self, node: Node) -> bool:
        """Whether each step would have to transpose a product's fixed right operand."""
        match node:
            case Node(MatMul(), [_, Node(View(layout)) as right]) if node not in self.early:
                is_across = layout.strides[-1] > 1 and layout.shape[-1] >= VECTOR
                return is_across and right not in self.varying and right in self.early
        return False

    def _width(self, node: Node) -> int:
        return max(x.size for x in (node, *node.inputs) if x in self.varying)
