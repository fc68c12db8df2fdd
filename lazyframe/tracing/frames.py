"""The frames of transforms: what a read, a write and a check of an outer tensor do inside one."""

from __future__ import annotations

import functools
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from typing import Any, Self

import numpy as np

from lazyframe import runtime
from lazyframe.dtypes import BOOL, INEXACT, INT32, Array, DType
from lazyframe.errors import TraceError
from lazyframe.graph import ArrayType, Node, Scope, constant, parameter
from lazyframe.primitives.arithmetic import not_equal
from lazyframe.primitives.effects import Check
from lazyframe.primitives.elementwise import equal, multiply, where
from lazyframe.primitives.indexing import Gather, Scatter
from lazyframe.primitives.sources import StopGradient, literal
from lazyframe.primitives.views import Update, view
from lazyframe.tensor.frames import Frame, current
from lazyframe.tensor.operands import as_node, is_known
from lazyframe.tensor.placing import unclaimed
from lazyframe.tensor.storage import replace, wrap
from lazyframe.tensor.tensor import Tensor
from lazyframe.transforms.jvp import rescoped

# Prints and collectives write this tensor. As outer state of transforms, it keeps them in order.
PRINTED = wrap(constant(np.array(True), BOOL))


class Transform(Frame):
    """A frame inside another, entered by `with`. By default it leaves everything to that one."""

    def __init__(self, name: str, *, is_abstract: bool) -> None:
        self.parent = current.get()
        self.scope = Scope(name, is_abstract=is_abstract)
        self.is_tracing = is_abstract or self.parent.is_tracing
        self.is_muted = self.parent.is_muted
        self.device = self.parent.device

    def __enter__(self) -> Self:
        current.set(self)
        return self

    def __exit__(self, *_: object) -> None:
        current.set(self.parent)
        self.scope.is_open = False

    def around(self) -> Iterator[Transform]:
        """Yield the transforms that this one runs in, from the innermost."""
        frame = self.parent
        while isinstance(frame, Transform):
            yield frame
            frame = frame.parent

    def owns(self, base: Tensor) -> bool:
        """Whether a tensor was made in this frame, or in one inside it."""
        frame = base._frame
        while frame is not self and isinstance(frame, Transform):
            frame = frame.parent
        return frame is self

    def read(self, base: Tensor) -> Node:
        return super().read(base) if self.owns(base) else self.read_outer(base)

    def write(self, base: Tensor, node: Node) -> None:
        if self.owns(base):
            super().write(base, node)
        else:
            self.write_outer(base, node)

    def read_outer(self, base: Tensor) -> Node:
        return self.parent.read(base)

    def write_outer(self, base: Tensor, node: Node) -> None:
        self.parent.write(base, node)

    def take(self, array: Array, dtype: DType) -> Node:
        return self.parent.take(array, dtype)

    def borrow(self, array: Array, base: Tensor) -> None:
        self.parent.borrow(array, base)

    def random_state(self, state: Tensor) -> Tensor:
        return state if self.owns(state) else self.parent.random_state(state)

    def check(self, ok: Node, error: BaseException) -> None:
        self.parent.check(ok, error)

    def prints(self, template: str) -> bool:
        return self.parent.prints(template)

    def running(self) -> Node | None:
        return self.parent.running()


class Differentiation(Transform):
    """A frame whose variables keep their values, so that Python can branch on them."""

    def __init__(self, name: str) -> None:
        super().__init__(name, is_abstract=False)
        self.is_finished = False  # whether the function has returned, and only rules still run
        self._borrowed: Tensor | None = None

    def variable(self, leaf: Any) -> Node:
        """Return a new variable with the value of a leaf."""
        node = as_node(leaf)
        if node.dtype not in INEXACT:
            raise TraceError(
                f"{self.scope.name} cannot differentiate with respect to {node.type}",
                remedy="Make it floating point, or pass it as an argument that is not in argnums.",
            )
        return rescoped(node, node.scopes | {self.scope})

    def detached(self, node: Node) -> Node:
        """Return the same value, as a constant to this transform but not to those around it."""
        if self.scope not in node.scopes:
            return node
        result = rescoped(node, node.scopes - {self.scope})
        if node.value is not None:
            result.settle(node.value)
        return result

    def borrow(self, array: Array, base: Tensor) -> None:
        self._borrowed = base
        super().borrow(array, base)

    def write_outer(self, base: Tensor, node: Node) -> None:
        if base is self._borrowed and self.scope in node.scopes and node.dtype in INEXACT:
            raise TraceError(
                f"the gradient of this {node.type} would be lost in a NumPy array",
                remedy="Make the array with lazyframe, or write lf.stop_gradient of the value.",
            )
        self.parent.write(base, self.detached(node))


@dataclass(slots=True)
class Outer:
    """An outer tensor as a trace sees it: an input, and an output if it is written."""

    base: Tensor
    parameter: Node
    content: Node

    @property
    def is_written(self) -> bool:
        return self.content is not self.parameter


class Recording(Transform):
    """A trace without values. It changes no outer tensor, so one that fails leaves no mark."""

    def __init__(self, name: str) -> None:
        super().__init__(name, is_abstract=True)
        self.outers: dict[int, Outer] = {}
        self.status: Node | None = None
        self.errors: list[BaseException] = []

    @property
    def written(self) -> list[Outer]:
        return [outer for outer in self.outers.values() if outer.is_written]

    def variable(self, type: ArrayType, device: str | None = None) -> Node:
        """Return a new input of the trace."""
        return parameter(*type, self.scope, device)

    def variable_for(self, base: Tensor) -> Node:
        """Return the input for an outer tensor. A graph runs on any device."""
        require_alive([node := Frame.read(self, base)])
        return self.variable(node.type)

    def outer(self, base: Tensor) -> Outer:
        if id(base) not in self.outers:
            self.outers[id(base)] = Outer(base, variable := self.variable_for(base), variable)
        return self.outers[id(base)]

    def read_outer(self, base: Tensor) -> Node:
        return self.outer(base).content

    def write_outer(self, base: Tensor, node: Node) -> None:
        outer = self.outer(base)
        if passed := self.passed():
            node = written_if(passed, node, outer.content)
        outer.content = node

    def borrow(self, array: Array, base: Tensor) -> None:
        raise TraceError(  # NumPy would go on to read the old values
            f"a NumPy array cannot be written with a tensor while {self.scope.name} traces",
            remedy="Make the array with lazyframe, or write `a = a + t` for `a += t`.",
        )

    def check(self, ok: Node, error: BaseException) -> None:
        if is_known(ok):
            Frame.check(self, ok, error)
        else:
            self.defer(ok, error)

    def defer(self, ok: Node, error: BaseException) -> None:
        """Record a check, for when the trace runs."""
        self.errors.append(error)
        ok = unclaimed(ok)  # one status serves all devices
        self.status = Check(len(self.errors))(self.status or literal(0, INT32), ok)

    def passed(self) -> Node | None:
        """Return whether all checks so far have passed, if there are any."""
        return self.status and equal(self.status, literal(0, INT32))

    def running(self) -> Node | None:
        return self.passed()


class Inner(Recording):
    """The frame of a body. Under `vmap` it runs for all members, also where `guard` is false."""

    guard: Node | None = None

    def variable_for(self, base: Tensor) -> Node:
        require_alive([node := self.parent.read(base)])
        return self.variable(node.type, node.device)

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

    def outputs(self, results: Sequence[Node]) -> list[Node]:
        """Return some results, then the new content of each written tensor, then the status."""
        nodes = [*results, *(x.content for x in self.written), self.status or literal(0, INT32)]
        require_alive(nodes, self.scope)
        return nodes

    def commit(self, results: Sequence[Node], written: Sequence[Outer]) -> Sequence[Node]:
        """Given the values of `outputs`, write and check in the frame outside. Return the rest."""
        *values, status = results
        has_effects = bool(self.errors) or any(x.base is PRINTED for x in written)
        compute_together(self.parent, results if self.errors else values, has_effects)
        count = len(values) - len(written)
        for outer, node in zip(written, values[count:], strict=True):
            replace(outer.base, node)
        check_status(self.parent, status, self.errors)
        return values[:count]


def all_of(*conditions: Node | None) -> Node | None:
    """Return whether some bools all hold. None stands for one that always does."""
    given = list(filter(None, conditions))
    return functools.reduce(multiply, given) if given else None


def written_if(condition: Node, new: Node, old: Node) -> Node:
    """Return `new` if `condition` holds, or else `old`. A patch still costs what it writes."""
    match new:
        case Node(Update(layout) as update, [base, value]) if base is old:
            return update(old, where(condition, value, view(old, layout)))
        case Node(Scatter(window, kind) as scatter, [base, offsets, value]) if base is old:
            if kind is None:
                return scatter(old, offsets, where(condition, value, Gather(window)(old, offsets)))
            # Adding -0.0 is what leaves both zeros as they are.
            neutral = literal(kind.identity(old.dtype) or -0.0, old.dtype)
            return scatter(old, offsets, where(condition, value, neutral))
    return where(condition, new, old)


def require_alive(nodes: Iterable[Node], own: Scope | None = None) -> None:
    """Raise `TraceError` if a node comes from a trace that has ended, other than `own`."""
    for node in nodes:
        for scope in node.scopes:
            if scope.is_abstract and not scope.is_open and scope is not own:
                runtime.require_concrete(Node(node.op, (), *node.type, frozenset({scope})))


def check_status(frame: Frame, status: Node, errors: Sequence[BaseException]) -> None:
    """Repeat in a frame the checks of a trace, whose status numbers the one that failed."""
    for number, error in enumerate(errors, 1):
        frame.check(not_equal(status, literal(number, INT32)), error)


def compute_together(frame: Frame, nodes: Sequence[Node], has_effects: bool) -> None:
    """Compute the results of one call in uncompiled code, or each would run it again.

    Under `grad` they wait, unless they have effects, since the gradient computes them anyway.
    """
    if frame.is_tracing or not all(map(is_known, nodes)):
        return
    if has_effects or not any(scope.is_open for node in nodes for scope in node.scopes):
        runtime.compute(nodes)
