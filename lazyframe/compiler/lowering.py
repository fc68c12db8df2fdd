"""From a graph to passes: choosing which nodes get a buffer, and inlining the others."""

from __future__ import annotations

import functools
import itertools
import math
from collections import defaultdict
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace
from typing import NamedTuple

from lazyframe.dtypes import BOOL, UINT8, DType
from lazyframe.graph import Graph, Node
from lazyframe.kernel import values
from lazyframe.kernel.expr import Buffer, Expr, Monoid, count_instructions, load
from lazyframe.kernel.index import Axis, Index, NeedsCut, NeedsRuns, NotAffine, flat
from lazyframe.kernel.loops import Pass, Program, Repeat, Store, is_shifted, volume
from lazyframe.primitives.base import Patch, Pointwise, Primitive
from lazyframe.primitives.elementwise import Broadcasting
from lazyframe.primitives.indexing import Gather
from lazyframe.primitives.loop import Loop, known_turns
from lazyframe.primitives.products import MatMul
from lazyframe.primitives.reductions import Reduce
from lazyframe.primitives.sources import Pick
from lazyframe.primitives.views import Concatenate, View
from lazyframe.shapes import Shape

MOST_RECOMPUTED = 3  # instructions that are cheaper to repeat than to keep in memory
MOST_USES_IN_A_PRODUCT = 32  # of an element that is computed again for each, as a widened one is
MOST_INLINED = 400  # instructions
MOST_CUTS = 24  # of a pass, so that it reads the parts of concatenations where they are
LEAST_CUT = 8192  # elements, below which copying the parts costs less
LEAST_TURNED = 1 << 20  # bytes
LEAST_TURNED_SIDE = 256
SLIVER = 256  # so many of which fit into an array
DEEPEST_INLINED = 32  # nodes, which bounds the recursion here


@dataclass
class Lowered:
    """Passes that each write new buffers, in an order in which they can run."""

    inputs: list[Buffer]
    outputs: list[Buffer]
    passes: list[Pass] = field(default_factory=list)
    initial: dict[Buffer, Buffer] = field(default_factory=dict)  # starts as a copy of the other


def lower(graph: Graph, plan_body: Callable[[Graph], Program], *, turns: bool = True) -> Lowered:
    """Lower a simplified graph of native primitives, which has no constants.

    Unless it `turns` them, products read large transposed operands where they are.
    """
    return _Lowering(graph, turns).run(plan_body)


class _Lowering:
    def __init__(self, graph: Graph, turns: bool) -> None:
        self.graph, self.turns = graph, turns
        self.buffers: dict[Node, Buffer] = {}
        self.place = {node: number for number, node in enumerate(graph.nodes)}
        self.patched_at = {
            node.inputs[0]: self.place[node]
            for node in reversed(graph.nodes)
            if isinstance(node.op, Patch)
        }
        self.kept = {*graph.inputs, *map(self.under_reshape, graph.outputs), *self.patched_at}
        self.cost: dict[Node, int] = {}  # of the instructions that inlining a node repeats
        self.keep_shared_work()

    def under_reshape(self, node: Node) -> Node:
        if isinstance(node.op, View) and node.op.layout.is_contiguous:
            return node.inputs[0] if node.size == node.inputs[0].size else node
        return node

    def keep_shared_work(self) -> None:
        """Keep in memory what is costly and used twice. Fusion may still put it in a register."""
        uses: dict[Node, float] = defaultdict(float)
        for node in reversed(self.graph.nodes):
            for x in set(node.inputs):
                if not isinstance(node.op, View):
                    uses[x] += 1
                else:  # a few slivers, such as an array's ends, cost little to compute again
                    share = 1 / 4 if SLIVER * node.size <= x.size else 1
                    uses[x] += share * (1 if node in self.kept else uses[node])
        depth: dict[Node, int] = {}
        for node in self.graph.nodes:
            inlined = [x for x in set(node.inputs) if x not in self.kept]
            depth[node] = 1 + max((depth[x] for x in inlined), default=0)
            repeated = (x for x in inlined if x.shape or not node.shape)  # a number is hoisted
            cost = self.cost[node] = _cost(node) + sum(self.cost[x] for x in repeated)
            is_large = cost > MOST_INLINED or depth[node] > DEEPEST_INLINED
            is_shared = uses[node] > 1.5 and cost > MOST_RECOMPUTED
            if is_large or is_shared or not isinstance(node.op, Pointwise):
                self.kept.add(node)

    def buffer(self, node: Node) -> Buffer:
        """Return a node's buffer, which makes it one that has a pass."""
        if node not in self.buffers:
            self.kept.add(node)
            self.buffers[node] = values.allocate(node.dtype, node.size)
        return self.buffers[node]

    def run(self, plan_body: Callable[[Graph], Program]) -> Lowered:
        inputs = [self.buffer(node) for node in self.graph.inputs]
        result = Lowered(inputs, [self.buffer(self.under_reshape(x)) for x in self.graph.outputs])
        # Consumers first, since it is they who find out that a producer needs a buffer.
        picks: dict[Node, dict[int, Buffer]] = defaultdict(dict)
        for node in reversed(self.graph.nodes[len(inputs) :]):
            if isinstance(node.op, Loop):
                repeat = self.repeat(node, plan_body(node.op.in_place), picks[node])
                result.initial |= zip(repeat.carried, map(self.buffer, node.inputs), strict=False)
                result.passes.append(repeat)
            if node not in self.buffers:
                continue
            if isinstance(node.op, Pick):
                picks[node.inputs[0]][node.op.number] = self.buffers[node]
                continue
            built = self.build(node)
            if isinstance(node.op, Patch):
                base = result.initial[self.buffers[node]] = self.buffer(node.inputs[0])
                if overwrites_its_reads(built[0], self.buffers[node], base):
                    self.kept.update(node.inputs)
                    built = self.build(node)
            result.passes += (each for each in reversed(built) if each.stores)
        result.passes.reverse()
        return result

    def repeat(self, loop: Node, body: Program, picked: dict[int, Buffer]) -> Repeat:
        first, rest = loop.inputs[: len(body.results)], loop.inputs[len(body.results) :]
        carried = (picked.get(i) or values.allocate(x.dtype, x.size) for i, x in enumerate(first))
        fixed, arena = tuple(map(self.buffer, rest)), Buffer(UINT8, body.arena_bytes)
        count = known_turns(loop)
        return Repeat(
            (), (), body=body, carried=tuple(carried), fixed=fixed, arena=arena, count=count
        )

    def build(self, node: Node) -> list[Pass]:
        """Return a node's passes, which write different parts of its buffer."""
        assert isinstance(node.op, Primitive)
        nest = _Nest(self, node)
        inputs = node.inputs[1:] if isinstance(node.op, Patch) else node.inputs
        operands = [_Operand(nest, x) for x in inputs]
        passes = []
        while nest.pieces:
            nest.restart()
            try:
                node.op.build(nest, *operands)
            except NotAffine as problem:
                nest.refine(problem)
            else:
                passes.append(Pass(tuple(nest.axes), tuple(nest.stores), frozenset(nest.ordered)))
                nest.pieces.pop()
        if nest.is_total and len(passes) > 1:
            assert isinstance(node.op, Reduce)
            return _totalled(passes, node.op.kind)
        return passes


def _totalled(passes: Sequence[Pass], monoid: Monoid) -> list[Pass]:
    """Given passes that each store a part of one total, keep those apart and then join them."""
    (total,) = passes[0].writes
    parts = {each: replace(total) for each in passes}

    def apart(each: Pass) -> Pass:
        return replace(each, stores=tuple(replace(x, buffer=parts[each]) for x in each.stores))

    def joined(store: Store) -> Store:
        terms = (load(part, store.index) for part in parts.values())
        return replace(store, value=functools.reduce(monoid.combine, terms))

    return [*map(apart, passes), Pass((), tuple(map(joined, passes[0].stores)))]


class _Loop(NamedTuple):
    """The stretch of one of a primitive's loops that a pass covers, as nested loops."""

    start: int
    extents: tuple[int, ...]


class _Nest:
    """One node's passes, while they are being built.

    When an inlined node's index is not affine, a loop is refined and the pass is built anew.
    `pieces` holds the loops, by their numbers, of the passes that are still to build.
    """

    def __init__(self, lowering: _Lowering, root: Node) -> None:
        self.lowering, self.root = lowering, root
        self.result = _Operand(self, root)
        self.pieces: list[dict[int, _Loop]] = [{}]
        self.is_total = isinstance(root.op, Reduce) and root.size == 1  # so its fold may be cut
        self.cuts_left = 0 if isinstance(root.op, Patch) else MOST_CUTS + len(root.inputs)

    def restart(self) -> None:
        self.axes: list[Axis] = []
        self.ordered: list[Axis] = []
        self.cuttable: list[Axis] = []
        self.stores: list[Store] = []
        self.origin: dict[Axis, tuple[int, int]] = {}
        self.known: dict[tuple[Node, Index], values.Value] = {}
        self.numbers = itertools.count()

    def loops(self, shape: Shape, *, folded: bool = False, ordered: bool = False) -> list[Index]:
        indices = []
        for size, number in zip(shape, self.numbers, strict=False):
            start, extents = self.pieces[-1].setdefault(number, _Loop(0, (size,)))
            axes = [Axis(extent) for extent in extents if extent > 1]
            self.origin |= {axis: (number, place) for place, axis in enumerate(axes)}
            self.axes += axes
            self.ordered += axes if ordered else ()
            self.cuttable += () if ordered or (folded and not self.is_total) else axes[:1]
            indices.append(flat(axes).shifted(start))
        return indices

    def refine(self, problem: NotAffine) -> None:
        assert isinstance(problem, NeedsRuns | NeedsCut)
        (number, place), extent = self.origin[problem.axis], problem.axis.extent
        piece = self.pieces.pop()
        start, extents = piece[number]
        outer, inner = extents[:place], extents[place + 1 :]
        if isinstance(problem, NeedsRuns):
            loops = [_Loop(start, (*outer, extent // problem.run, problem.run, *inner))]
        else:
            self.cuts_left -= 1
            second = start + problem.steps * math.prod(inner)
            loops = [
                _Loop(second, (extent - problem.steps, *inner)),
                _Loop(start, (problem.steps, *inner)),
            ]
        self.pieces += (
            piece | {number: _Loop(at, tuple(n for n in ns if n > 1))} for at, ns in loops
        )

    def store(self, at: Index, value: values.Value, shift: Expr | None = None) -> None:
        dtype, buffer = self.root.dtype, self.lowering.buffer(self.root)
        parts = zip(values.places(dtype, at, shift), values.stored(value, dtype), strict=True)
        self.stores += (Store(buffer, index, part, by) for (index, by), part in parts)

    def value(self, node: Node, at: Index) -> values.Value:
        if (node, at) not in self.known:
            inlined = self.inline(node, at) if self.should_inline(node) else None
            self.known[node, at] = _Operand(self, node).gather(at) if inlined is None else inlined
        return self.known[node, at]

    def should_inline(self, node: Node) -> bool:
        lowering = self.lowering
        if node in lowering.kept:
            return False
        if isinstance(node.op, View | Gather):
            # A late read of a small part would make an earlier write copy the whole array.
            base, now = node.inputs[0], lowering.place[self.root]
            if node.size < base.size and lowering.patched_at.get(base, now) < now:
                return False
        if isinstance(node.op, View):
            return not (lowering.turns and _is_worth_turning(node, self.root))
        if (uses := volume(self.axes) / node.size) <= 1 or not node.inputs:
            return True
        if isinstance(self.root.op, MatMul):  # where a wider value would cost it lanes
            may_be_wider = (
                x.dtype == BOOL or x.dtype.itemsize > node.dtype.itemsize for x in node.inputs
            )
            if uses > MOST_USES_IN_A_PRODUCT or any(may_be_wider):
                return False
        return lowering.cost[node] <= MOST_RECOMPUTED and not isinstance(node.op, Concatenate)

    def inline(self, node: Node, at: Index) -> values.Value | None:
        assert isinstance(node.op, Pointwise)
        try:
            operands = (_Operand(self, x) for x in node.inputs)
            value: values.Value = node.op.lower(at, _Operand(self, node), *operands)
        except NeedsRuns:
            raise
        except NeedsCut as problem:
            if problem.axis in self.cuttable and self.cuts_left > 0 and node.size >= LEAST_CUT:
                raise
            return None
        except NotAffine:
            return None
        return value


@dataclass
class _Operand:
    nest: _Nest
    node: Node

    @property
    def shape(self) -> Shape:
        return self.node.shape

    @property
    def dtype(self) -> DType:
        return self.node.dtype

    def __getitem__(self, at: Index) -> values.Value:
        return self.nest.value(self.node, at)

    def gather(self, at: Index, shift: Expr | None = None) -> values.Value:
        lowering = self.nest.lowering
        node = self.node if self.node in lowering.kept else lowering.under_reshape(self.node)
        return values.fetch(lowering.buffer(node), self.dtype, at, shift)


def _is_worth_turning(node: Node, root: Node) -> bool:
    """Whether a view is a large transposed left operand, which many tiles of a product read."""
    match root:
        case Node(MatMul(), [Node(View(layout)) as left, right]) if left is node:
            is_large = math.prod(left.shape[-2:]) * left.dtype.itemsize > LEAST_TURNED
            is_reused = min(left.shape[-2], right.shape[-1]) > LEAST_TURNED_SIDE
            return is_large and is_reused and layout.strides[-2] == 1 and layout.is_injective
    return False


def overwrites_its_reads(each: Pass, written: Buffer, read: Buffer) -> bool:
    """Whether, were the two buffers one, a step might change what another step reads."""
    if not any(access.axes for access in each.accesses):  # one step, and in one tile
        return False
    stores = [store for store in each.stores if store.buffer is written]
    loads = [load for load in each.loads if load.buffer is read]
    if loads and (any(map(is_shifted, stores)) or any(map(is_shifted, loads))):
        return True
    own = {store.index for store in stores}
    others = (load.index.layout for load in loads if load.index not in own)
    return any(other.may_meet(index.layout) for other in others for index in own)


def _cost(node: Node) -> int:
    if isinstance(node.op, Broadcasting):
        return _instructions(node.op, node.dtype, tuple(x.dtype for x in node.inputs))
    if isinstance(node.op, Gather) and not node.inputs[1].shape:
        return 0  # a slice at a place that is found once
    return 0 if isinstance(node.op, View | Concatenate) or not node.inputs else MOST_RECOMPUTED


@functools.lru_cache(maxsize=1024)
def _instructions(op: Broadcasting, dtype: DType, inputs: Sequence[DType]) -> int:
    elements = (values.fetch(values.allocate(x, 1), x, Index()) for x in inputs)
    return count_instructions(values.stored(op.element(dtype, *elements), dtype))
