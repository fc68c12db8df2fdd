"""A loop taken apart, so that rules can change it, and how it becomes the back ends' `Loop`."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

from lazyframe.dtypes import BOOL, INT64
from lazyframe.graph import ArrayType, Node, Scope
from lazyframe.primitives.arithmetic import less
from lazyframe.primitives.elementwise import Term, multiply
from lazyframe.primitives.indexing import Gather, Scatter
from lazyframe.primitives.loop import Loop
from lazyframe.primitives.sources import Blank, Literal, literal
from lazyframe.primitives.views import View
from lazyframe.shapes import contiguous
from lazyframe.transforms.bodies import INSIDE, closed, copied, leaves, variable


class Result(NamedTuple):
    """What is asked of a loop: a carried variable's last value, or a node's at all steps."""

    node: Node
    is_final: bool


@dataclass
class Steps:
    """The variables of one step, each with the node outside the loop that gives it its values.

    Any node of the step can be made a variable, which cuts off what it was computed from.
    """

    length: int | None  # None for no limit
    reverse: bool = False
    flag: Node | None = None  # a carried bool, without which no step starts
    starts: dict[Node, Node] = field(default_factory=dict)  # the carried variables' first values
    updates: dict[Node, Node] = field(default_factory=dict)  # and their next, inside the step
    slices: dict[Node, Node] = field(default_factory=dict)  # along the first axis
    fixed: dict[Node, Node] = field(default_factory=dict)

    @property
    def bound(self) -> dict[Node, Node]:
        return self.fixed | self.slices | self.starts

    def carry(self, carried: Node, start: Node, update: Node) -> None:
        self.starts[carried], self.updates[carried] = start, update

    def needed(self, results: Sequence[Result], scope: Scope = INSIDE) -> list[Node]:
        """Return the variables, and the nodes from outside, that some results depend on."""
        bound, found = self.bound, dict[Node, None]()
        roots = [*filter(None, [self.flag]), *(result.node for result in results)]
        while roots:
            new = [x for x in leaves(roots, bound, scope) if x not in found]
            found |= dict.fromkeys(new)
            roots = [self.updates[x] for x in new if x in self.starts]
        return list(found)

    def pruned(self, results: Sequence[Result], scope: Scope = INSIDE) -> Steps:
        """Return the loop without what the results do not need. What is outside becomes fixed."""
        steps = Steps(self.length, self.reverse, self.flag)
        for x in self.needed(results, scope):
            if x in self.starts:
                steps.carry(x, self.starts[x], self.updates[x])
            elif x in self.slices:
                steps.slices[x] = self.slices[x]
            else:
                steps.fixed[x] = self.fixed.get(x, x)
        return steps

    def stacked(self, node: Node) -> ArrayType:
        """Return the type of a node's values at all steps."""
        assert self.length is not None
        return ArrayType((self.length, *node.shape), node.dtype)

    def as_loop(self, results: Sequence[Result]) -> list[Node]:
        """Record a `Loop` that counts the steps, reads the slices and fills the stacks."""
        steps = self.pruned(results)
        count = Term(variable(ArrayType((), INT64)))
        go = variable(ArrayType((), BOOL))
        index = (steps.length or 0) - 1 - count if steps.reverse else count
        fixed, new = dict(steps.fixed), {x: x for x in (*steps.starts, *steps.fixed)}
        for x, source in steps.slices.items():
            fixed[whole := variable(source.type)] = source
            new[x] = Gather(contiguous(x.shape))(whole, index.scaled(x.size).node)
        if steps.flag:
            new[steps.flag] = literal(True, BOOL)
        rows = list(dict.fromkeys(node for node, is_final in results if not is_final))
        values = iter(copied([*steps.updates.values(), *rows], new))
        carries = {Result(x, True): (x, start, next(values)) for x, start in steps.starts.items()}
        for row, value in zip(rows, values, strict=True):
            stack = variable(steps.stacked(row))
            filled = Scatter(contiguous(row.shape))(stack, index.scaled(row.size).node, value)
            carries[Result(row, False)] = stack, Blank(stack.type)(), filled

        first = literal(steps.length != 0, BOOL)
        again = first if steps.length is None else less.of(count + 1, steps.length).node
        if steps.flag:
            _, start, update = carries[Result(steps.flag, True)]
            first, again = multiply(first, start), multiply(again, update)
        counter = count.node, literal(0, INT64), (count + 1).node
        found = loop([(go, first, again), counter, *carries.values()], fixed)
        finals = dict(zip(carries, found[2:], strict=True))
        return [finals[result] for result in results]


def loop(carries: Sequence[tuple[Node, Node, Node]], fixed: Mapping[Node, Node]) -> list[Node]:
    """Record a `Loop`, given each carried variable with its first value and its next."""
    carried, starts, updates = zip(*carries, strict=True)
    new = {x: x for x in carried} | with_numbers(fixed)
    outputs = copied(updates, new)
    taken = [x for x in leaves(outputs, new, INSIDE) if x in fixed]
    body = closed([*carried, *taken], outputs)
    return list(Loop(body).results(*starts, *map(fixed.__getitem__, taken)))


def with_numbers(fixed: Mapping[Node, Node]) -> dict[Node, Node]:
    """Map each variable to its value if that is a number, which a body can fold, else to itself."""
    return {x: copied([value], {})[0] if _is_number(value) else x for x, value in fixed.items()}


def _is_number(node: Node) -> bool:
    while isinstance(node.op, View):
        (node,) = node.inputs
    return isinstance(node.op, Literal)
