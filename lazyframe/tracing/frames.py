"""The frames of transforms: what a read, a write and a check of an outer tensor do inside one."""

from __future__ import annotations

import functools
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from typing import Self

from lazyframe import runtime
from lazyframe.dtypes import INT32, Array, DType
from lazyframe.errors import TraceError
from lazyframe.graph import ArrayType, Node, Scope, parameter
from lazyframe.primitives.effects import Check
from lazyframe.primitives.elementwise import equal, multiply, where
from lazyframe.primitives.indexing import Gather, Scatter
from lazyframe.primitives.sources import literal
from lazyframe.primitives.views import Update, view
from lazyframe.tensor.frames import Frame, current
from lazyframe.tensor.placing import unclaimed
from lazyframe.tensor.tensor import Tensor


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

    def variable(self, type: ArrayType, device: str | None = None) -> Node:
        """Return a new input of the trace."""
        return parameter(*type, self.scope, device)

    def device_of(self, base: Tensor) -> str | None:
        """Return where the trace takes an outer tensor to be. A graph runs on any device."""
        return None

    def outer(self, base: Tensor) -> Outer:
        if id(base) not in self.outers:
            assert base._node
            require_alive([base._node])
            variable = self.variable(base._node.type, self.device_of(base))
            self.outers[id(base)] = Outer(base, variable, variable)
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
        if not any(scope.is_abstract for scope in ok.scopes):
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
