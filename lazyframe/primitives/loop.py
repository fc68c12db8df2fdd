"""The one form of control flow that back ends know. Scans and branches expand into it."""

from __future__ import annotations

import itertools
import math
import textwrap
from collections import Counter
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any, TypeAlias

import numpy as np

from lazyframe.dtypes import BOOL, Array
from lazyframe.errors import ShapeError
from lazyframe.graph import BUNDLE, ArrayType, Graph, Node, Nodes
from lazyframe.primitives.arithmetic import less
from lazyframe.primitives.base import Patch, Primitive
from lazyframe.primitives.elementwise import add
from lazyframe.primitives.sources import Literal, Pick

Runner: TypeAlias = Callable[..., Sequence[Array]]


@dataclass(frozen=True, slots=True)
class Loop(Primitive):
    """Replace the first inputs with the outputs of `body`, for as long as the very first is true.

    `body` takes all the inputs, and holds no `Data`. The result is a bundle of the carried ones.
    """

    body: Graph

    def attributes(self) -> str:
        return "body=\n" + textwrap.indent(str(self.body), " " * 8)

    def infer(self, *inputs: Node, **_: Any) -> ArrayType:
        types = [x.type for x in inputs]
        carried = [x.type for x in self.body.outputs]
        if types != [x.type for x in self.body.inputs] or carried != types[: len(carried)]:
            raise ShapeError("the body must take the inputs' types, and give back the first ones")
        if carried[:1] != [((), BOOL)]:
            raise ShapeError("the first carried value must be one bool")
        return ArrayType((), BUNDLE)

    def results(self, *inputs: Node) -> Nodes:
        """Record the loop, and return the final carried values."""
        bundle = self(*inputs)
        return tuple(Pick(i, x.type)(bundle) for i, x in enumerate(self.body.outputs))

    def is_native(self, node: Node) -> bool:
        # A pick would ask its loop again, at a cost that is exponential in the nesting.
        steps = (x for x in self.body.nodes if type(x.op) is not Pick)
        return all(x.op.is_native(x) for x in steps if isinstance(x.op, Primitive))

    def run(self, body: Runner, arrays: Sequence[Array]) -> Sequence[Array]:
        """Run the loop in Python, given an executable of its body."""
        count = len(self.body.outputs)
        carried: Sequence[Array] = [array.copy() for array in arrays[:count]]
        fixed = [np.asarray(array, order="C") for array in arrays[count:]]
        while carried[0]:
            carried = body(*carried, *fixed)
        return carried

    def stepper(self, compile: Callable[[Graph], Runner]) -> Runner:
        """Return an executable of `in_place`, given what makes an executable of a graph.

        An array that a step only patches is patched here, since an executable might copy it.
        """
        body, count = self.body, len(self.body.outputs)
        uses = Counter([*body.outputs, *(x for node in body.nodes for x in node.inputs)])
        replaced: list[int] = []
        patches: list[tuple[int, Any, Nodes]] = []
        for at, node in enumerate(body.outputs):
            chain = []
            while isinstance(node.op, Patch) and uses[node] == 1:
                chain.append((at, node.op, node.inputs[1:]))
                node = node.inputs[0]
            if node is body.inputs[at]:
                patches += reversed(chain)
            else:
                replaced.append(at)
        outputs = [body.outputs[at] for at in replaced] + [x for *_, own in patches for x in own]
        step = compile(Graph(body.inputs, tuple(outputs), tuple(enumerate(replaced))))

        def executable(*arrays: Array) -> Sequence[Array]:
            carried, results = list(arrays[:count]), iter(step(*arrays))
            for at in replaced:
                carried[at] = next(results)
            for at, op, operands in patches:
                op.patch(carried[at], *itertools.islice(results, len(operands)))
            return carried

        return executable

    @property
    def in_place(self) -> Graph:
        """The body, allowed to overwrite the carried values."""
        pairs = tuple((number, number) for number in range(len(self.body.outputs)))
        return Graph(self.body.inputs, self.body.outputs, pairs)


def known_turns(loop: Node) -> int | None:
    """Return how often a simplified loop runs, if it only counts from 0 up to a number."""
    match loop:
        case Node(Loop(Graph([_, count, *_], [again, after, *_])), [go, start, *_]) if (
            again.op is less and again.inputs[0] is after and after.op is add
        ):
            numbers = [x.op for x in (go, start, after.inputs[1], again.inputs[1])]
            found = [op.reference().item() for op in numbers if isinstance(op, Literal)]
            if after.inputs[0] is count and len(found) == 4 and found[:3] == [True, 0, 1]:
                return max(math.ceil(found[3]), 1)
    return None
