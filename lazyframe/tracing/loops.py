"""`scan`, `while_loop` and `fori_loop`."""

from __future__ import annotations

import operator
from collections.abc import Callable, Sequence
from typing import Any

from lazyframe import dtypes, tree
from lazyframe.dtypes import BOOL, INT32, INTEGER, DType
from lazyframe.errors import ShapeError, TraceError
from lazyframe.graph import ArrayType, Node, Scope, topological
from lazyframe.primitives.effects import STATUS
from lazyframe.primitives.elementwise import Cast, cast
from lazyframe.primitives.sources import literal
from lazyframe.tensor.frames import current
from lazyframe.tensor.operands import (
    ArrayLike,
    Operand,
    as_node,
    common_dtype,
    concrete,
    is_known,
    operand,
)
from lazyframe.tensor.storage import wrap
from lazyframe.tracing.branches import predicate
from lazyframe.tracing.frames import Inner, all_of, require_alive
from lazyframe.tracing.gradients import is_pair
from lazyframe.transforms.scan import record
from lazyframe.transforms.steps import Result, Steps


def scan(
    f: Callable[[Any, Any], tuple[Any, Any]],
    init: Any,
    xs: Any = None,
    length: int | None = None,
    reverse: bool = False,
    unroll: int | bool = 1,
) -> tuple[Any, Any]:
    """Run `carry, y = f(carry, x)` along the first axis of `xs`. Return the carry and all `y`.

    `unroll` changes nothing.
    """
    leaves, structure = tree.flatten(xs)
    nodes = list(map(as_node, leaves))
    if not all(x.shape for x in nodes):
        raise ShapeError("scan cannot step along a scalar", remedy="Close over it instead.")
    lengths = {x.shape[0] for x in nodes} | ({_count(length)} if length is not None else set())
    if len(lengths) != 1:
        raise ShapeError(
            f"scan needs one length, and has {sorted(lengths) or 'none'}",
            remedy="Give `length`, or arrays that agree in their first axis.",
        )

    def step(carry: Any, *slices: Any) -> tuple[Any, Any]:
        if not is_pair(pair := f(carry, structure.unflatten(slices))):
            raise TraceError("scan's function must return a pair", remedy="Return (carry, None).")
        return pair[0], pair[1]

    return _Loop("scan", init, step, nodes).run(lengths.pop(), reverse)


def while_loop(
    cond_fun: Callable[[Any], ArrayLike],
    body_fun: Callable[[Any], Any],
    init_val: Any,
    *,
    max_steps: int | None = None,
) -> Any:
    """Repeat `value = body_fun(value)` while `cond_fun(value)` holds, at most `max_steps` times."""
    loop = _Loop("while_loop", init_val, lambda value: (body_fun(value), None), [], cond_fun)
    return loop.run(None if max_steps is None else _count(max_steps))[0]


def fori_loop(
    lower: ArrayLike,
    upper: ArrayLike,
    body_fun: Callable[[Any, Any], Any],
    init_val: Any,
    *,
    unroll: int | bool | None = None,
    max_steps: int | None = None,
) -> Any:
    """Repeat `value = body_fun(i, value)` for each `i` in `range(lower, upper)`.

    With traced bounds it is a `while_loop`. `unroll` changes nothing.
    """
    bounds = [operand(lower), operand(upper)]
    first, end = (as_node(x, common_dtype(bounds)) for x in bounds)
    if first.shape or end.shape or first.dtype not in INTEGER:
        raise TraceError(f"fori_loop needs integer bounds, not {first.type} and {end.type}")
    length = None if max_steps is None else _count(max_steps)

    def step(state: Any) -> tuple[Any, None]:
        return (state[0] + 1, body_fun(*state)), None

    loop = _Loop("fori_loop", (wrap(first), init_val), step, [])
    loop.has_weak = True
    if is_known(first) and is_known(end):
        count = max(int(concrete(end)) - int(concrete(first)), 0)
        length = count if length is None else min(count, length)
    else:
        loop.condition = lambda state: state[0] < wrap(end)
    return loop.run(length)[0][1]


def _count(steps: int) -> int:
    if (count := operator.index(steps)) < 0:
        raise ValueError(f"a loop cannot take {count} steps")
    return count


class _Loop:
    """The tracing of `carry, y = step(carry, *slices)`, for as long as `condition(carry)` holds."""

    def __init__(
        self,
        name: str,
        init: Any,
        step: Callable[..., tuple[Any, Any]],
        xs: Sequence[Node],
        condition: Callable[[Any], ArrayLike] | None = None,
    ) -> None:
        self.name, self.step, self.xs, self.condition = name, step, xs, condition
        leaves, self.structure = tree.flatten(init)
        self.given = list(map(operand, leaves))
        self.starts = list(map(as_node, self.given))
        self.has_weak = not all(isinstance(x, Node) for x in self.given)

    def run(self, length: int | None, reverse: bool = False) -> tuple[Any, Any]:
        """Record the loop, and return the last carry and the stacked `y`."""
        is_first = True
        while True:
            steps = Steps(length, reverse)
            with Inner(self.name) as frame:
                carried, updates, y = self._trace(frame, steps)
                if self._settle_dtypes(updates, frame.scope, is_first):
                    rows, structure = tree.flatten(y)
                    results = [Result(x, True) for x in carried]
                    results += [Result(as_node(row), False) for row in rows]
                    self._close(frame, steps, carried, updates)
                    break
            is_first = False
        if self.condition:
            assert steps.flag
            go = self._goes_on(self.starts)
            steps.starts[steps.flag] = all_of(go, current.get().running()) or go

        steps.fixed, written = frame.operands(), frame.written
        for outer in written:
            steps.carry(outer.parameter, steps.fixed.pop(outer.parameter), outer.content)
        results += [Result(x.parameter, True) for x in written] + [Result(self.status, True)]
        require_alive([*steps.updates.values(), *(x.node for x in results)], frame.scope)
        values = list(map(wrap, frame.commit(record(steps, results, frame.scope), written)))
        count = len(carried)
        return self.structure.unflatten(values[:count]), structure.unflatten(values[count:])

    def _trace(self, frame: Inner, steps: Steps) -> tuple[list[Node], list[Operand], Any]:
        frame.status = self.status = frame.variable(STATUS)
        if self.condition:
            frame.guard = steps.flag = frame.variable(ArrayType((), BOOL))
        carried = [frame.variable(x.type, x.device) for x in self.starts]
        steps.slices = {
            frame.variable(ArrayType(x.shape[1:], x.dtype), x.device): x for x in self.xs
        }
        carry, y = self.step(self.structure.unflatten(map(wrap, carried)), *map(wrap, steps.slices))
        leaves, structure = tree.flatten(carry)
        if structure != self.structure:
            raise self._mismatch(self.structure, structure)
        return carried, list(map(operand, leaves)), y

    def _settle_dtypes(self, updates: Sequence[Operand], scope: Scope, is_first: bool) -> bool:
        """Give each Python number of the first carry the dtype that a step gives it.

        Return whether they all had it already.
        """
        before = [x.dtype for x in self.starts]
        for at, (given, update) in enumerate(zip(self.given, updates, strict=True)):
            if not isinstance(given, Node):
                dtype = common_dtype([self.starts[at], update])
                if is_first and isinstance(update, Node):
                    dtype = common_dtype([literal(0, _unwidened(update, scope)), given])
                self.starts[at] = as_node(given, dtype)
        return before == [x.dtype for x in self.starts]

    def _close(
        self, frame: Inner, steps: Steps, carried: Sequence[Node], updates: Sequence[Operand]
    ) -> None:
        for x, start, update in zip(carried, self.starts, updates, strict=True):
            node = as_node(update, None if isinstance(update, Node) else common_dtype([x, update]))
            # Python numbers and the counter are 64 bits wide here, which must not widen the others.
            if self.has_weak and node.dtype.kind == x.dtype.kind and node.dtype.itemsize >= 8:
                node = cast(node, x.dtype)
            if node.type != x.type:
                raise self._mismatch(x.type, node.type)
            steps.carry(x, start, node)
        if steps.flag:
            go = self._goes_on([steps.updates[x] for x in carried])
            steps.updates[steps.flag] = all_of(go, frame.passed()) or go
        assert frame.status
        steps.carry(self.status, literal(0, INT32), frame.status)

    def _goes_on(self, carry: Sequence[Node]) -> Node:
        assert self.condition
        return predicate(self.condition(self.structure.unflatten(map(wrap, carry))), self.name)

    def _mismatch(self, before: object, after: object) -> TraceError:
        return TraceError(
            f"a step of {self.name} turns a carried {before} into a {after}",
            remedy="Start from the tree, shapes and dtypes that a step gives back.",
        )


def _unwidened(update: Node, scope: Scope) -> DType:
    """Return the dtype that a node may have had, if a Python number had not widened it."""
    widened = (
        node.inputs[0].dtype
        for node in topological([update], lambda x: scope not in x.scopes)
        if isinstance(node.op, Cast) and node.dtype == update.dtype
    )
    narrow = tuple({dtype for dtype in widened if dtype.kind == update.dtype.kind})
    return dtypes.promote(narrow) if narrow else update.dtype
