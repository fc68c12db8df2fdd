"""Loops as nodes, with their derivatives and their batches."""

from __future__ import annotations

import math
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace

from lazyframe.dtypes import INEXACT
from lazyframe.errors import TraceError
from lazyframe.graph import BUNDLE, ArrayType, Graph, Node, Nodes, Scope, parameter, substitute
from lazyframe.primitives.base import Nested, Patch, Pointwise, Tangents
from lazyframe.primitives.batching import Batch
from lazyframe.primitives.elementwise import add
from lazyframe.primitives.indexing import Gather
from lazyframe.primitives.products import MatMul, transposed
from lazyframe.primitives.reductions import SUM, reduce
from lazyframe.primitives.sources import Pick
from lazyframe.primitives.views import View, permute, reshape, zeros
from lazyframe.transforms.batch import batch
from lazyframe.transforms.bodies import INSIDE, Body, closed, copied, variable
from lazyframe.transforms.branches import Cond
from lazyframe.transforms.jvp import Linear, jvp, linear_scopes, rescoped
from lazyframe.transforms.motion import MOST_GROWTH, VECTOR, optimised_loop
from lazyframe.transforms.steps import Result, Steps
from lazyframe.transforms.transpose import transpose


def record(steps: Steps, results: Sequence[Result], scope: Scope = INSIDE) -> list[Node]:
    """Record a loop whose variables are in `scope`, and return some of its results."""
    steps = steps.pruned(results, scope)
    rows = list(dict.fromkeys(node for node, is_final in results if not is_final))
    bound = steps.starts | steps.slices | steps.fixed
    body = closed(list(bound), [*steps.updates.values(), *rows])
    carried = len(steps.starts)
    op = Scan(body, carried, len(steps.slices), steps.length, steps.reverse, bool(steps.flag))
    bundle = op(*bound.values())
    finals = {x: Pick(number, x.type)(bundle) for number, x in enumerate(steps.starts)}
    stacks = dict(zip(rows, op.stacks(bundle, body.outputs[carried:]), strict=True))
    return [finals[x] if is_final else stacks[x] for x, is_final in results]


@dataclass(frozen=True)
class Scan(Nested):
    """`length` steps of a body, whose inputs are `carried`, then `sliced`, then fixed.

    With `has_flag` it stops early when the first carried value is false. Its results are the last
    carried values, and then each node of the body at all steps. Only those that are picked are
    computed, so a derivative takes what it needs from the very loop that gives the value.
    """

    body: Body
    carried: int
    sliced: int
    length: int | None
    reverse: bool
    has_flag: bool

    def bodies(self) -> Sequence[tuple[Graph, float]]:
        return [(self.body, math.inf if self.length is None else self.length)]

    def opened(self, inputs: Sequence[Node]) -> Steps:
        """Return the loop taken apart, with the body's own inputs as the variables."""
        pairs = list(zip(self.body.inputs, inputs, strict=True))
        starts, end = dict(pairs[: self.carried]), self.carried + self.sliced
        updates = dict(zip(starts, self.body.outputs, strict=False))
        flag = self.body.inputs[0] if self.has_flag else None
        slices, fixed = dict(pairs[self.carried : end]), dict(pairs[end:])
        return Steps(self.length, self.reverse, flag, starts, updates, slices, fixed)

    def results(self, numbers: Iterable[int]) -> list[Result]:
        nodes, carried = self.body.nodes, self.carried
        return [Result(nodes[i if i < carried else i - carried], i < carried) for i in numbers]

    def stacks(self, bundle: Node, nodes: Iterable[Node]) -> list[Node]:
        """Return the values at all steps of some nodes of the body."""
        number = {node: i for i, node in enumerate(self.body.nodes, self.carried)}
        return [Pick(number[x], Steps(self.length).stacked(x))(bundle) for x in nodes]

    def needs(self, bundle: Node, wanted: Sequence[int]) -> Iterable[int]:
        needed = set(self.opened(bundle.inputs).needed(self.results(wanted)))
        return [number for number, x in enumerate(self.body.inputs) if x in needed]

    def expanded(self, inputs: Nodes, wanted: Sequence[int]) -> Sequence[Node]:
        return optimised_loop(self.opened(inputs), self.results(wanted))

    def tangents(self, bundle: Node, tangents: Tangents, wanted: Sequence[int]) -> Tangents:
        results, scopes = self.results(wanted), linear_scopes(tangents)
        if scopes and self.has_flag and self.length is not None:
            return self._tangents_of_all_steps(bundle, tangents, results)
        steps = self.opened(bundle.inputs).pruned(results)
        given = {x: t for x, t in zip(self.body.inputs, tangents, strict=True) if t}
        dots = {x: variable(x.type, scopes) for x in steps.bound if x in given}
        roots = [steps.updates[x] for x in steps.starts if x.dtype in INEXACT]
        roots += [node for node, is_final in results if not is_final]
        while True:  # a carried value has a tangent if any step can give it one
            found = dict(zip(roots, jvp(roots, dots), strict=True))
            new = [x for x, update in steps.updates.items() if x not in dots and found.get(update)]
            if not new:
                break
            dots |= {x: variable(x.type, scopes) for x in new}
        for x, dot in dots.items():
            if x in steps.starts:
                zero = zeros(*x.type)
                steps.carry(dot, given.get(x, zero), found[steps.updates[x]] or zero)
            else:
                (steps.slices if x in steps.slices else steps.fixed)[dot] = given[x]
        if scopes and not self.has_flag:
            kept = self._residuals()
            steps.slices |= zip(kept, self.stacks(bundle, kept), strict=True)
            steps.starts = {x: start for x, start in steps.starts.items() if x not in steps.slices}
        nodes = [dots.get(x) if is_final else found[x] for x, is_final in results]
        asked = [Result(t, old.is_final) for t, old in zip(nodes, results, strict=True) if t]
        values = iter(record(steps, asked))
        return [next(values) if t else None for t in nodes]

    def _residuals(self) -> list[Node]:
        """Return the nodes that a backward pass, if it needs them, keeps and does not recompute."""
        kept = list(self.body.inputs[: self.carried])
        recurrent = set(kept)
        for node in self.body.nodes:
            if not recurrent.isdisjoint(node.inputs):
                recurrent.add(node)
                is_part = isinstance(node.op, View | Gather) and node.size < node.inputs[0].size
                is_costly = not isinstance(node.op, Pointwise | Patch) and node.dtype is not BUNDLE
                if is_costly or (is_part and node.inputs[0].size >= VECTOR):
                    kept.append(node)
        return kept

    def _tangents_of_all_steps(
        self, bundle: Node, tangents: Tangents, results: Sequence[Result]
    ) -> Tangents:
        """Differentiate a loop of full length, in which the steps after the last do nothing."""
        scope = Scope("while_loop", is_abstract=False)
        inputs = [rescoped(x, x.scopes | {scope}) for x in bundle.inputs]
        steps = _idling(self.opened(inputs))
        steps.flag = None
        given = {x: t for x, t in zip(inputs, tangents, strict=True) if t}
        found = jvp(record(steps, results), given, scope)
        scope.is_open = False
        return found

    def cotangents(self, inputs: Nodes, given: dict[int, Node], linear: Sequence[bool]) -> Tangents:
        if self.has_flag:
            raise TraceError(
                "reverse mode cannot go through a loop whose number of steps has no bound",
                remedy="Give it max_steps=, or use lf.scan.",
            )
        results, scope = self.results(given), Linear()
        steps = self.opened(inputs).pruned(results)
        is_linear = dict(zip(self.body.inputs, linear, strict=True))
        seeds = {x: parameter(*x.type, scope) for x in steps.bound if is_linear[x]}
        roots = [*steps.updates.values(), *(node for node, _ in results)]
        while True:
            outputs = dict(zip(roots, substitute(roots, seeds), strict=True))
            new = [x for x, update in steps.updates.items() if scope in outputs[update].scopes]
            if seeds.keys() >= set(new):
                break
            seeds |= {x: parameter(*x.type, scope) for x in new if x not in seeds}

        back = Steps(self.length, not self.reverse, slices=dict(steps.slices), fixed=steps.fixed)
        if others := [Result(x, False) for x in steps.starts if x not in seeds]:
            back.slices |= zip((x.node for x in others), record(steps, others), strict=True)
        # The sum for a fixed value comes first, so that each step adds to it in place.
        sums = {x: variable(x.type) for x in seeds if x not in steps.slices}
        sources = [(seeds[x], sums[x]) for x in sums if x in steps.fixed]
        sources += [(outputs[steps.updates[x]], sums[x]) for x in sums if x in steps.starts]
        arriving = dict(zip(results, given.values(), strict=True))
        for (node, is_final), cotangent in arriving.items():
            if not is_final:
                back.slices[row := variable(node.type)] = cotangent
                sources.append((outputs[node], row))
        ends, cotangents = [x for x, _ in sources], [x for _, x in sources]
        pulled = transpose(ends, [*seeds.values()], cotangents, scope)

        asked: dict[Node, list[Result]] = {}
        for x, update in zip(seeds, pulled, strict=True):
            if x in steps.slices:
                asked[x] = [Result(update, False)]
                continue
            factors: list[Node] = []
            if x in steps.fixed:
                update, factors = _without_products(sums[x], update, steps)
            back.carry(sums[x], arriving.get(Result(x, True)) or zeros(*x.type), update)
            asked[x] = [Result(sums[x], True), *(Result(factor, False) for factor in factors)]
        flat = [result for x, group in asked.items() if is_linear[x] for result in group]
        found = dict(zip(flat, record(back, flat), strict=True))
        return [
            _with_products(*map(found.__getitem__, asked[x])) if wanted and x in asked else None
            for x, wanted in is_linear.items()
        ]

    def batched(self, inputs: Sequence[Batch], wanted: Sequence[int]) -> Sequence[Node]:
        results, size = self.results(wanted), inputs[0].size
        steps = self.opened([x.node for x in inputs]).pruned(results)
        operands = dict(zip(self.body.inputs, inputs, strict=True))

        def widened(x: Node) -> Node:
            return variable(ArrayType((size, *x.shape), x.dtype))

        wide = {x: widened(x) for x in steps.bound if operands[x].is_mapped}
        rows = [node for node, is_final in results if not is_final]
        while True:  # a carried value is mapped if any step can make it so
            each = _idling(steps) if steps.flag in wide else steps
            roots = [*each.updates.values(), *rows]
            found = dict(zip(roots, batch(roots, wide, size, INSIDE), strict=True))
            new = [x for x in each.starts if x not in wide and found[each.updates[x]].is_mapped]
            if not new:
                break
            wide |= {x: widened(x) for x in new}

        whole = Steps(self.length, self.reverse, steps.flag)
        for x, update in each.updates.items():
            if x in wide:
                whole.carry(wide[x], operands[x].full(), found[update].full())
            else:
                whole.carry(x, operands[x].node, found[update].node)
        whole.slices = {wide.get(x, x): _swapped(operands[x]) for x in steps.slices}
        whole.fixed = {wide.get(x, x): source for x, source in steps.fixed.items()}
        if steps.flag in wide:  # go on for as long as any member does
            flags, whole.flag = wide[steps.flag], variable(steps.flag.type)
            start, update = (reduce(SUM, x[flags], [0]) for x in (whole.starts, whole.updates))
            whole.carry(whole.flag, start, update)
        asked = [Result(wide.get(x, x) if final else found[x].node, final) for x, final in results]
        return [
            value if is_final else _swapped(found[x]._replace(node=value))
            for (x, is_final), value in zip(results, record(whole, asked), strict=True)
        ]


def _swapped(x: Batch) -> Node:
    """Exchange the axis of the members, if there is one, with that of the steps."""
    return permute(x.node, [1, 0, *range(2, x.node.ndim)]) if x.is_mapped else x.node


def _idling(steps: Steps) -> Steps:
    """Return the same loop, with steps that change nothing once the flag is false."""
    assert steps.flag
    inner = {x: variable(x.type) for x in steps.bound}
    sides = [copied([*steps.updates.values()], inner), [inner[x] for x in steps.updates]]
    updates = Cond(()).record([steps.flag], {new: x for x, new in inner.items()}, sides)
    return replace(steps, updates=dict(zip(steps.updates, updates, strict=True)))


def _without_products(total: Node, update: Node, steps: Steps) -> tuple[Node, list[Node]]:
    """Take the matrix products out of what a step adds to `total`, and return their factors.

    Stacked, the factors of all steps make one large product, in place of many thin ones.
    """
    terms, rest = [], update
    while rest.op is add and rest is not total:
        rest, term = rest.inputs
        terms.append(term)
    most = MOST_GROWTH * max((x.size for x in (*steps.starts, *steps.slices)), default=0)
    factors = []
    for term in reversed(terms):
        match term:
            case Node(View(), [Node(MatMul(), [a, b]) as x]) if term.op == transposed(x).op:
                pair = [b, transposed(a)]
            case Node(MatMul(), [a, b]):
                pair = [transposed(a), b]
            case _:
                pair = []
        if pair and term.ndim == total.ndim == 2 and max(x.size for x in pair) <= most:
            factors += pair
        else:
            rest = add(rest, term)
    return rest, factors


def _with_products(total: Node, *factors: Node) -> Node:
    """Add to `total` the sum over the steps of `a.T @ b`, for each pair of stacked factors."""
    tall = [reshape(x, (x.shape[0] * x.shape[1], x.shape[2])) for x in factors]
    for a, b in zip(tall[::2], tall[1::2], strict=True):
        total = add(total, MatMul()(transposed(a), b))
    return total
