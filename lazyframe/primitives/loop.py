"""The one form of control flow that back ends know. Scans and branches expand into it."""

from __future__ import annotations

import textwrap
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from lazyframe.dtypes import BOOL, Array
from lazyframe.errors import ShapeError
from lazyframe.graph import BUNDLE, ArrayType, Graph, Node, Nodes
from lazyframe.primitives.base import Primitive
from lazyframe.primitives.sources import Pick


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
        return all(x.op.is_native(x) for x in self.body.nodes if isinstance(x.op, Primitive))

    def run(self, body: Callable[..., Sequence[Array]], arrays: Sequence[Array]) -> Sequence[Array]:
        """Run the loop in Python, given an executable of its body."""
        count = len(self.body.outputs)
        carried: Sequence[Array] = [array.copy() for array in arrays[:count]]
        fixed = [np.asarray(array, order="C") for array in arrays[count:]]
        while carried[0]:
            carried = body(*carried, *fixed)
        return carried

    @property
    def in_place(self) -> Graph:
        """The body, allowed to overwrite the carried values."""
        pairs = tuple((number, number) for number in range(len(self.body.outputs)))
        return Graph(self.body.inputs, self.body.outputs, pairs)
