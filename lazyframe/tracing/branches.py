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
from lazyframe.tracing.capture import Pattern
from lazyframe.tracing.frames import Inner, require_alive
from lazyframe.transforms.branches import Checkpoint, Cond

_ARRAYS = (Tensor, np.ndarray, np.generic, RuntimeNumber, *NUMBERS)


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
    leaves, structures, endings = [], [], []
    with Inner("cond") as frame:
        for guard, fun in ((holds, true_fun), (logical_not(holds), false_fun)):
            frame.guard, frame.status = guard, None
            for outer in frame.written:
                outer.content = outer.parameter
            fresh = tree.map(lambda x: wrap(as_node(x)) if isinstance(x, _ARRAYS) else x, operands)
            found, structure = tree.flatten(fun(*fresh))
            leaves.append(list(map(operand, found)))
            structures.append(structure)
            endings.append(({x.parameter: x.content for x in frame.written}, frame.status))
        if structures[0] != structures[1]:
            raise _mismatch(*structures)
        pairs = list(map(_alike, zip(*leaves, strict=True)))
    written = [x for x in frame.outers.values() if any(x.parameter in new for new, _ in endings)]
    outputs = []
    for side, (new, status) in enumerate(endings):
        contents = (new.get(x.parameter, x.parameter) for x in written)
        outputs.append([*(pair[side] for pair in pairs), *contents, status or literal(0, INT32)])
        require_alive(outputs[side], frame.scope)
    results = Cond(()).record([holds], frame.operands(), outputs, frame.scope)
    return structure.unflatten(map(wrap, frame.commit(results, written)))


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


def checkpoint(
    fun: Callable[..., Any], *, static_argnums: int | Sequence[int] = ()
) -> Callable[..., Any]:
    """Return the same function, whose intermediate values a gradient computes again.

    `static_argnums` changes nothing, since Python values always reach the function as they are.
    """

    @functools.wraps(fun, updated=())
    def checkpointed(*args: Any, **kwargs: Any) -> Any:
        if current.get() is PLAIN:
            return fun(*args, **kwargs)
        with Inner("checkpoint") as frame:
            results = Pattern(fun(*args, **kwargs))
        outputs = frame.outputs(results.nodes)
        found = Checkpoint(()).record([], frame.operands(), [outputs], frame.scope)
        return results.holding(frame.commit(found, frame.written))

    return checkpointed
