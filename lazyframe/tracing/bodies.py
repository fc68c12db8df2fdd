"""Tracing the body of a loop, a branch or a checkpoint, and passing on what it did."""

from __future__ import annotations

from collections.abc import Sequence

from lazyframe import runtime
from lazyframe.dtypes import INEXACT, INT32
from lazyframe.graph import Node
from lazyframe.primitives.arithmetic import not_equal
from lazyframe.primitives.sources import StopGradient, literal
from lazyframe.tensor.frames import Frame
from lazyframe.tensor.operands import is_known
from lazyframe.tensor.storage import replace
from lazyframe.tensor.tensor import Tensor
from lazyframe.tracing.frames import Outer, Recording, all_of, require_alive
from lazyframe.tracing.gradients import Differentiation
from lazyframe.tracing.printing import PRINTED


class Inner(Recording):
    """The frame of a body. Under `vmap` it runs for all members, also where `guard` is false."""

    guard: Node | None = None

    def outer(self, base: Tensor) -> Outer:
        if id(base) not in self.outers:
            require_alive([node := self.parent.read(base)])
            variable = self.variable(node.type, node.device)
            self.outers[id(base)] = Outer(base, variable, variable)
        return self.outers[id(base)]

    def write_outer(self, base: Tensor, node: Node) -> None:
        # As outside the body, no gradient flows through a tensor from outside the `grad`.
        around = [frame for frame in self.around() if isinstance(frame, Differentiation)]
        if around and node.dtype in INEXACT and not any(frame.owns(base) for frame in around):
            node = StopGradient()(node)
        super().write_outer(base, node)

    def check(self, ok: Node, error: BaseException) -> None:
        # One that is known to fail must still wait to see whether the body runs.
        if not is_known(ok) or not runtime.value_of(ok):
            self.defer(ok, error)

    def running(self) -> Node | None:
        return all_of(self.parent.running(), self.guard, self.passed())

    def operands(self) -> dict[Node, Node]:
        """Return the variable of each outer tensor, with that tensor's content."""
        return {x.parameter: self.parent.read(x.base) for x in self.outers.values()}

    def commit(self, results: Sequence[Node], written: Sequence[Outer]) -> Sequence[Node]:
        """Do the writes and the checks in the frame outside, and return the other results.

        `results` end with the new content of each written tensor, and then the status.
        """
        *values, status = results
        has_effects = bool(self.errors) or any(x.base is PRINTED for x in written)
        compute_together(self.parent, results if self.errors else values, has_effects)
        count = len(values) - len(written)
        for outer, node in zip(written, values[count:], strict=True):
            replace(outer.base, node)
        for number, error in enumerate(self.errors, 1):
            self.parent.check(not_equal(status, literal(number, INT32)), error)
        return values[:count]


def compute_together(frame: Frame, nodes: Sequence[Node], has_effects: bool) -> None:
    """Compute the results of one call in uncompiled code, or each would run it again.

    Under `grad` they wait, unless they have effects, since the gradient computes them anyway.
    """
    if frame.is_tracing or not all(map(is_known, nodes)):
        return
    if has_effects or not any(scope.is_open for node in nodes for scope in node.scopes):
        runtime.compute(nodes)
