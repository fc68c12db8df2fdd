"""`vmap`: a function is traced for one member, and its graph is then batched."""

from __future__ import annotations

import functools
from collections.abc import Callable, Sequence
from typing import Any

from lazyframe import tree
from lazyframe.dtypes import UINT64
from lazyframe.errors import ShapeError, TraceError
from lazyframe.graph import Node, parameter
from lazyframe.primitives.batching import Batch
from lazyframe.primitives.elementwise import Term, cast
from lazyframe.primitives.random import threefry
from lazyframe.primitives.reductions import PRODUCT, reduce
from lazyframe.primitives.sources import Iota
from lazyframe.primitives.views import concatenate, permute, slice_axis, zeros
from lazyframe.shapes import as_axis
from lazyframe.tensor.operands import as_node
from lazyframe.tensor.storage import replace, wrap
from lazyframe.tensor.tensor import Tensor
from lazyframe.tracing.frames import PRINTED, Transform, all_of, compute_together, require_alive
from lazyframe.transforms.batch import batch


class Mapping(Transform):
    """The frame of `vmap`. Its writes and checks wait, to be batched together with its results."""

    def __init__(self, size: int) -> None:
        super().__init__("vmap", is_abstract=True)
        self.size = size
        self.given: dict[Node, Node] = {}
        self.contents: dict[int, Node] = {}
        self.forked: set[int] = set()
        self.effects: list[tuple[Tensor | BaseException, Node]] = []
        self.passed: Node | None = None

    def member(self, whole: Node) -> Node:
        """Return a variable for one member of the first axis of `whole`."""
        variable = parameter(whole.shape[1:], whole.dtype, self.scope, whole.device)
        self.given[variable] = whole
        return variable

    def read_outer(self, base: Tensor) -> Node:
        return self.contents.get(id(base)) or self.parent.read(base)

    def write_outer(self, base: Tensor, node: Node) -> None:
        self.contents[id(base)] = node
        if id(base) not in self.forked:
            self.effects.append((base, node))

    def check(self, ok: Node, error: BaseException) -> None:
        self.effects.append((error, ok))
        self.passed = all_of(self.passed, ok)

    def running(self) -> Node | None:
        return all_of(self.parent.running(), self.passed)

    def random_state(self, state: Tensor) -> Tensor:
        if not self.owns(state) and id(state) not in self.forked:
            self._fork(self.parent.random_state(state))
        return state

    def _fork(self, state: Tensor) -> None:
        """Give each member a stream of its own, with a number of the outer one as its key."""
        key, counter = (slice_axis(self.read_outer(state), 0, slice(i, i + 1)) for i in range(2))
        self.write_outer(state, concatenate([key, (Term(counter) + self.size).node], 0))
        self.forked.add(id(state))
        own = Term(counter) + Term(self.member(cast(Iota(self.size)(), UINT64)))
        self.write_outer(state, concatenate([threefry(key, own.node), zeros((1,), UINT64)], 0))

    def finish(self, results: Sequence[Node]) -> list[Batch]:
        """Return the results' batches, having done the writes and the checks outside."""
        roots = [*results, *(node for _, node in self.effects)]
        require_alive(roots, self.scope)
        found = batch(roots, self.given, self.size, self.scope)
        effects = []
        for (target, _), x in zip(self.effects, found[len(results) :], strict=True):
            if x.is_mapped and isinstance(target, Tensor) and target is not PRINTED:
                raise TraceError(
                    f"each member of vmap writes its own value to one outer {target.dtype} tensor",
                    remedy="Return the value, and write it outside.",
                )
            effects.append((target, reduce(PRODUCT, x.node, range(x.is_mapped))))
        if any(target is PRINTED or not isinstance(target, Tensor) for target, _ in effects):
            nodes = [*(x.node for x in found[: len(results)]), *(node for _, node in effects)]
            compute_together(self.parent, nodes, has_effects=True)
        for target, node in effects:
            if isinstance(target, Tensor):
                replace(target, node)
            else:
                self.parent.check(node, target)
        return found[: len(results)]


def spread(prefix: Any, whole: Any, name: str) -> list[Any]:
    """Return for each leaf of `whole` the leaf, or the None, that is above it in `prefix`."""
    leaves, structure = tree.flatten(prefix, lambda x: x is None)
    shape = tree.structure(whole)
    try:
        parts = structure.flatten_up_to(whole)
    except ValueError:
        raise ValueError(f"{name} has the structure {structure}, which {shape} lacks") from None
    return [leaf for leaf, part in zip(leaves, parts, strict=True) for _ in tree.leaves(part)]


def _moved(x: Node, source: int, destination: int) -> Node:
    source, destination = as_axis(source, x.ndim), as_axis(destination, x.ndim)
    order = [axis for axis in range(x.ndim) if axis != source]
    order.insert(destination, source)
    return permute(x, order)


def vmap(
    fun: Callable[..., Any], in_axes: Any = 0, out_axes: Any = 0, *, axis_size: int | None = None
) -> Callable[..., Any]:
    """Return a function that applies `fun` along an axis of each argument, or of none for None."""

    @functools.wraps(fun, updated=())
    def mapped(*args: Any, **kwargs: Any) -> Any:
        leaves, structure = tree.flatten((args, kwargs))
        axes = spread(tuple(in_axes) if isinstance(in_axes, list) else in_axes, args, "in_axes")
        axes += [0] * (len(leaves) - len(axes))
        wholes = {
            at: _moved(as_node(leaves[at]), axis, 0)
            for at, axis in enumerate(axes)
            if axis is not None
        }
        sizes = {x.shape[0] for x in wholes.values()} | {axis_size} - {None}
        if len(sizes) != 1:
            raise ShapeError(
                f"vmap needs one size for the mapped axes, and has {sizes or 'none'}",
                remedy="Map axes of equal sizes with in_axes, or give axis_size.",
            )
        with Mapping(sizes.pop() or 0) as frame:
            for at, whole in wholes.items():
                leaves[at] = wrap(frame.member(whole))
            members: Any = structure.unflatten(leaves)
            result = fun(*members[0], **members[1])
            leaves, structure = tree.flatten(result)
            nodes = list(map(as_node, leaves))
        axes = spread(out_axes, result, "out_axes")
        return structure.unflatten(map(_placed, frame.finish(nodes), axes))

    return mapped


def _placed(result: Batch, axis: int | None) -> Tensor:
    if axis is None and result.is_mapped:
        raise ShapeError("out_axes is None for a result that differs from member to member")
    return wrap(result.node if axis is None else _moved(result.full(), 0, axis))
