"""Tracing a function for export: its graph, its arguments and results, and its state."""

from __future__ import annotations

import inspect
from collections.abc import Callable, Iterator, Sequence
from typing import Any, NamedTuple

import numpy as np

from lazyframe import runtime, tree
from lazyframe.dtypes import Array
from lazyframe.errors import TraceError
from lazyframe.exporting import names
from lazyframe.graph import Graph, Node
from lazyframe.primitives.views import reshape
from lazyframe.tensor.frames import PLAIN, current
from lazyframe.tensor.operands import as_node
from lazyframe.tensor.storage import located, read, replace, wrap
from lazyframe.tensor.tensor import Tensor
from lazyframe.tracing.compile.trace import Trace
from lazyframe.tracing.frames import require_alive


class Argument(NamedTuple):
    """An array that the caller passes."""

    name: str
    node: Node
    is_written: bool


class Interface(NamedTuple):
    """A graph that takes the inputs and then the state.

    It gives the outputs, then what overwrites its inputs, then the status if there are `errors`.
    """

    graph: Graph
    inputs: list[Argument]
    outputs: list[Argument]
    state: dict[str, Array]
    errors: list[BaseException]
    fixed: dict[str, Any]  # the arguments that are no arrays


def traced(fn: Callable[..., Any], example_args: Sequence[Any]) -> Interface:
    """Trace a function, and change nothing."""
    if current.get() is not PLAIN:
        raise TraceError("export needs the values of the state", remedy="Call it outside.")
    leaves, structure = tree.flatten(tuple(example_args))
    labels = names.of_leaves(dict(zip(_parameters(fn), example_args, strict=False)))
    given: dict[int, Any] = {}
    fixed, bare = {}, set(map(id, example_args))
    for number, leaf in enumerate(leaves):
        if not isinstance(leaf, Tensor | np.ndarray | np.generic):
            fixed[labels[number]] = leaf
            continue
        # A tensor of a model or a list stays itself, since an optimizer may hold it too.
        is_kept = type(leaf) is Tensor and not leaf._view and id(leaf) not in given.keys() | bare
        leaves[number] = tensor = leaf if is_kept else wrap(as_node(leaf))
        given[id(tensor)] = tensor
    labels = [label for label in labels if label not in fixed]

    args: Any = structure.unflatten(leaves)
    trace = Trace(args, {}, None)
    try:
        trace.run(fn)
        _require_repeatable(trace)
        with trace:
            results = list(map(_result, tree.leaves(trace.result)))
            _carry_stores(trace)
    finally:
        trace.stand_ins.expire(trace.scope, trace.kept)

    found = names.of_state(trace, given)
    outers = [*map(trace.outer, given.values()), *map(trace.outer, found.values())]
    written = [number for number, outer in enumerate(outers) if outer.is_written]
    outputs = (*results, *(outers[at].content for at in written), *filter(None, [trace.status]))
    require_alive(outputs, trace.scope)
    overwrites = tuple(enumerate(written, len(results)))
    result_labels = names.of_leaves({"result": trace.result})
    return Interface(
        Graph(tuple(outer.parameter for outer in outers), outputs, overwrites),
        [Argument(a, x.parameter, x.is_written) for a, x in zip(labels, outers, strict=False)],
        [Argument(label, x, True) for label, x in zip(result_labels, results, strict=True)],
        {name: np.asarray(runtime.value_of(read(base))) for name, base in found.items()},
        trace.errors,
        fixed,
    )


def _parameters(fn: Callable[..., Any]) -> Iterator[str]:
    """Yield a name for each positional argument, without end."""
    try:
        declared = inspect.signature(getattr(fn, "forward", fn)).parameters.values()
    except ValueError:  # as for a built-in function
        declared = {}.values()
    own = [x.name for x in declared if x.kind in (x.POSITIONAL_ONLY, x.POSITIONAL_OR_KEYWORD)]
    yield from own
    yield from (f"#{number}" for number in range(len(own), 1 << 62))


def _result(leaf: Any) -> Node:
    if not isinstance(leaf, Tensor | np.ndarray | np.generic | int | float | complex):
        raise TypeError(f"an exported function returns arrays and numbers, not {leaf!r}")
    return as_node(leaf)


def _require_repeatable(trace: Trace) -> None:
    if trace.is_spent:
        for place in trace.watch.changed():
            place.assign(place.value)
        raise TraceError(
            "the function changes Python objects or NumPy arrays, which an export cannot repeat",
            remedy="Make its state before the export, and keep what changes in tensors.",
        )


def _carry_stores(trace: Trace) -> None:
    """Turn `self.h = cell(self.h, x)` into a write to the tensor that was there."""
    pairs = []
    for place, value in trace.stores.items():
        (olds, before), (news, after) = tree.flatten(place.value), tree.flatten(value)
        changed = [(old, new) for old, new in zip(olds, news, strict=False) if old is not new]
        if before == after and all(_can_carry(trace, *pair) for pair in changed):
            pairs += [(located(old).base, read(new)) for old, new in changed]
        elif not place.is_unread:
            raise TraceError(
                f"the function gives {names.path(place)} a new value, which an export cannot keep",
                remedy="Keep it in a tensor of its own, of one shape and dtype, made beforehand.",
            )
    for base, node in pairs:
        replace(base, reshape(node, base.shape))


def _can_carry(trace: Trace, old: Any, new: Any) -> bool:
    """Whether `old` is all of a tensor, which no other name holds, and `new` is its like."""
    if type(old) is not Tensor or type(new) is not Tensor:
        return False
    base, layout = located(old)
    holders = [x for x in trace.watch.places.values() if x.value is old]
    return (
        (old.shape, old.dtype) == (new.shape, new.dtype)
        and (layout.is_contiguous and old.size == base.size)
        and len(holders) <= 1
    )
