"""`cond` and `checkpoint`."""

from __future__ import annotations

import functools
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from lazyframe import tree
from lazyframe.dtypes import BOOL, INT32
from lazyframe.errors import TraceError
from lazyframe.graph import Node
from lazyframe.primitives.elementwise import cast, logical_not
from lazyframe.primitives.sources import literal
from lazyframe.tensor.frames import PLAIN, RuntimeNumber, current
from lazyframe.tensor.operands import NUMBERS, ArrayLike, Operand, as_node, common_dtype, operand
from lazyframe.tensor.storage import wrap
from lazyframe.tensor.tensor import Tensor
from lazyframe.tracing.bodies import Inner
from lazyframe.tracing.capture import Pattern
from lazyframe.tracing.frames import require_alive
from lazyframe.transforms.branches import Call, Checkpoint, Cond

_ARRAYS = (Tensor, np.ndarray, np.generic, RuntimeNumber, *NUMBERS)


class _Branch:
    """What one function did, in a frame that it may share with another."""

    def __init__(self, frame: Inner) -> None:
        self.status = frame.status or literal(0, INT32)
        self.written = {key: x.content for key, x in frame.outers.items() if x.is_written}
        self.results: list[Node] = []
        frame.status = None
        for outer in frame.outers.values():
            outer.content = outer.parameter


def _recorded(
    frame: Inner, op: Call, selectors: Sequence[Node], branches: Sequence[_Branch]
) -> Sequence[Node]:
    written = [x for key, x in frame.outers.items() if any(key in b.written for b in branches)]
    outputs = [
        [*branch.results, *(branch.written.get(id(x.base), x.content) for x in written)]
        for branch in branches
    ]
    for nodes, branch in zip(outputs, branches, strict=True):
        require_alive(nodes, frame.scope)
        nodes.append(branch.status)
    return frame.commit(op.record(selectors, frame.operands(), outputs, frame.scope), written)


def predicate(value: ArrayLike, name: str) -> Node:
    """Return a scalar as one bool."""
    node = as_node(value)
    if node.shape:
        raise TraceError(
            f"{name} needs a scalar condition, not a {node.type}",
            remedy="Reduce it with lf.any or lf.all, or choose elements with lf.where.",
        )
    return cast(node, BOOL)


def cond(
    pred: ArrayLike, true_fun: Callable[..., Any], false_fun: Callable[..., Any], *operands: Any
) -> Any:
    """Return `true_fun(*operands)` if the scalar `pred` holds, or else `false_fun(*operands)`."""
    holds = predicate(pred, "cond")
    branches, leaves, structures = [], [], []
    with Inner("cond") as frame:
        for guard, fun in ((holds, true_fun), (logical_not(holds), false_fun)):
            frame.guard = guard
            fresh = tree.map(lambda x: wrap(as_node(x)) if isinstance(x, _ARRAYS) else x, operands)
            found, structure = tree.flatten(fun(*fresh))
            leaves.append(list(map(operand, found)))
            structures.append(structure)
            branches.append(_Branch(frame))
        if structures[0] != structures[1]:
            raise _mismatch(*structures)
        for pair in zip(*leaves, strict=True):
            for branch, node in zip(branches, _alike(pair), strict=True):
                branch.results.append(node)
    return structure.unflatten(map(wrap, _recorded(frame, Cond(()), [holds], branches)))


def _alike(pair: Sequence[Operand]) -> list[Node]:
    """Return a result of each branch. A Python number takes the dtype of the other."""
    yes, no = (x if isinstance(x, Node) else as_node(x, common_dtype(pair)) for x in pair)
    if yes.type != no.type:
        raise _mismatch(yes.type, no.type)
    return [yes, no]


def _mismatch(yes: object, no: object) -> TraceError:
    return TraceError(
        f"one branch of cond gives {yes} where the other gives {no}",
        remedy="Return the same tree, shapes and dtypes from both.",
    )


def checkpoint(fun: Callable[..., Any]) -> Callable[..., Any]:
    """Return the same function, whose intermediate values a gradient computes again."""

    @functools.wraps(fun, updated=())
    def checkpointed(*args: Any, **kwargs: Any) -> Any:
        if current.get() is PLAIN:
            return fun(*args, **kwargs)
        with Inner("checkpoint") as frame:
            results = Pattern(fun(*args, **kwargs))
            branch = _Branch(frame)
        branch.results = results.nodes
        return results.holding(_recorded(frame, Checkpoint(()), [], [branch]))

    return checkpointed
