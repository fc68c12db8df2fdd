"""The frames of a function with custom derivatives, and of its rules."""

from __future__ import annotations

import math
from collections.abc import Sequence, Set

from lazyframe.dtypes import INEXACT
from lazyframe.graph import Node
from lazyframe.primitives.elementwise import multiply, where
from lazyframe.primitives.sources import literal
from lazyframe.tensor.frames import Frame
from lazyframe.tensor.operands import is_known
from lazyframe.tensor.tensor import Tensor
from lazyframe.tracing.frames import Transform, all_of
from lazyframe.tracing.gradients import Differentiation
from lazyframe.tracing.printing import PRINTED
from lazyframe.transforms.jvp import linear_scopes


class Noting(Transform):
    """A frame that notes its effects, and what each outer tensor held when it was first read."""

    def __init__(self, name: str) -> None:
        super().__init__(name, is_abstract=False)
        self.bases: list[Tensor] = []
        self.contents: dict[int, Node] = {}
        self.effects: set[int | str] = set()  # the ids of written tensors, and printed templates

    def read_outer(self, base: Tensor) -> Node:
        node = super().read_outer(base)
        if id(base) not in self.contents and base is not PRINTED:
            self.bases.append(base)
            self.contents[id(base)] = node
        return node

    def write_outer(self, base: Tensor, node: Node) -> None:
        if base is not PRINTED:
            self.effects.add(id(base))
        super().write_outer(base, node)

    def prints(self, template: str) -> bool:
        self.effects.add(template)
        return super().prints(template)


class Rule(Transform):
    """The frame of a rule, in which the tensors that its function read are as they were then.

    A rule that stands in for its function leaves out the effects that the function has `had`. One
    that is at work on the body of a loop or the like `is_apart`: no frame knows when it runs.
    """

    def __init__(
        self, bases: Sequence[Tensor], nodes: Sequence[Node], had: Set[int | str] | None = None
    ) -> None:
        """`nodes` are the contents of `bases`, and then all else that the rule is given."""
        super().__init__("a custom rule", is_abstract=False)
        traced = {scope for node in nodes for scope in node.scopes if scope.is_abstract}
        self.is_tracing |= bool(traced)
        self.strange = traced - {frame.scope for frame in self.around()}
        self.is_apart = bool(self.strange.difference(linear_scopes(nodes)))
        self.is_muted |= had is not None or bool(self.strange)
        self.had = had or set()
        self.passed: Node | None = None  # the checks that no frame could take
        self.contents = {
            id(base): (base, self.plain(node)) for base, node in zip(bases, nodes, strict=False)
        }

    def plain(self, node: Node) -> Node:
        """Return a node without its tie to the derivative that is being taken."""
        parent = self.parent
        is_asking = isinstance(parent, Differentiation) and parent.is_finished
        return parent.detached(node) if is_asking else node  # type: ignore[attr-defined]

    def read_outer(self, base: Tensor) -> Node:
        return self.contents[id(base)][1] if id(base) in self.contents else self.parent.read(base)

    def write_outer(self, base: Tensor, node: Node) -> None:
        if self._can_show(node) and id(base) not in self.had:
            super().write_outer(base, node)
        if base is not PRINTED:
            self.contents[id(base)] = base, node

    def prints(self, template: str) -> bool:
        return not self.is_apart and template not in self.had and super().prints(template)

    def check(self, ok: Node, error: BaseException) -> None:
        if self._can_show(ok):
            super().check(ok, error)
        elif is_known(ok):
            Frame.check(self, ok, error)
        elif not linear_scopes([ok]):
            self.passed = all_of(self.passed, ok)

    def checked(self, results: Sequence[Node]) -> list[Node]:
        """Return derivatives that are NaN if a check has failed which cannot raise."""
        if not (ok := self.passed):
            return list(results)
        return [
            multiply(x, where(ok, literal(1, x.dtype), literal(math.nan, x.dtype)))
            if x.dtype in INEXACT
            else x
            for x in results
        ]

    def _can_show(self, node: Node) -> bool:
        return not self.is_apart and self.strange.isdisjoint(node.scopes)
