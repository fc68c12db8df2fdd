"""The values and stores of one pass as LLVM IR, each computed in the outermost loop it can be."""

from __future__ import annotations

import itertools
from collections.abc import Callable, Hashable, Sequence
from dataclasses import dataclass, field
from typing import Any, TypeVar

from lazyframe.backends.cpu.function import Function, Integer
from lazyframe.backends.cpu.instructions import constant, instruction
from lazyframe.backends.cpu.schedule import LONGEST_SHUFFLED_STRIDE, Schedule, power_of_two
from lazyframe.backends.cpu.vectors import Memory, Vectors
from lazyframe.dtypes import INT64
from lazyframe.kernel.expr import Apply, Buffer, Const, Expr, Fallback, Fold, Load, Position, walk
from lazyframe.kernel.index import Axis, Index
from lazyframe.kernel.loops import Store

T = TypeVar("T")
# Gives an access's pointer, and the position in the buffer that it points at.
Pointers = Callable[[Buffer, Index], tuple[str, int]]


@dataclass
class Scope:
    """An open loop. One step of it covers `count` steps of its axis, in `width` lanes if it is
    the vector loop. `known` holds what has been computed in it."""

    lines: list[str]
    counter: Integer = 0
    count: int = 1
    width: int = 1
    known: dict[Hashable, Any] = field(default_factory=dict)


class Values:
    """Writes the expressions of a pass into its open `scopes`: the pass's own, then each loop's."""

    def __init__(
        self, code: Function, plan: Schedule, grid: dict[Axis, Integer], pointers: Pointers
    ) -> None:
        self.code, self.plan, self.grid, self.pointers = code, plan, grid, pointers
        self.scopes = [Scope(code.lines)]
        self.depths = {axis: depth for depth, axis in enumerate(plan.loops, 1)}
        self.varies: dict[Expr, frozenset[Axis]] = {}
        for expr in plan.each.exprs:
            own = expr.axes
            if isinstance(expr, Fold):  # it has a value for each step of the loops around it
                own = frozenset(plan.loops if expr.running else plan.each.parallel)
            elif expr.args and plan.each.folds:
                own = own.union(*(self.varies[arg] for arg in expr.args))
            self.varies[expr] = own
        self.depth = {x: self.deepest(axes) for x, axes in self.varies.items()}

    def deepest(self, axes: frozenset[Axis]) -> int:
        return max((self.depths.get(axis, 0) for axis in axes), default=0)

    def scope_of(self, axis: Axis | None) -> Scope:
        """Return an axis's loop, or where there is none open a scope of one lane and one copy."""
        depth = self.depths[axis] if axis else 0
        return self.scopes[depth if depth < len(self.scopes) else 0]

    def once(self, depth: int, key: Hashable, make: Callable[[], T]) -> T:
        scope = self.scopes[depth]
        if key not in scope.known:
            with self.code.into(scope.lines):
                scope.known[key] = make()
        result: T = scope.known[key]
        return result

    def key(self, expr: Expr, copy: int) -> Hashable:
        return expr, copy if self.plan.jam in self.varies[expr] else 0

    def is_vector(self, expr: Expr) -> bool:
        return self.plan.lanes in self.varies[expr]

    def bind(self, expr: Expr, copy: int, value: str) -> None:
        self.scopes[self.depth[expr]].known[self.key(expr, copy)] = value

    def value(self, root: Expr, copy: int, *, as_vector: bool) -> str:
        """Return an expression's value in one copy of the jammed loop."""

        def is_known(expr: Expr) -> bool:
            return self.key(expr, copy) in self.scopes[self.depth[expr]].known

        for expr in walk([root], is_known):
            if not isinstance(expr, Const) and not is_known(expr):
                with self.code.into(self.scopes[self.depth[expr]].lines):
                    self.bind(expr, copy, self._compute(expr, copy))
        return self._operand(root, copy, as_vector)

    def _operand(self, expr: Expr, copy: int, as_vector: bool) -> str:
        width = self.scope_of(self.plan.lanes).width if as_vector else 1
        if isinstance(expr, Const):
            return constant(expr, width)
        value: str = self.scopes[self.depth[expr]].known[key := self.key(expr, copy)]
        if width == 1 or self.is_vector(expr):
            return value
        assert self.plan.lanes
        depth = max(self.depth[expr], self.depths[self.plan.lanes])
        return self.once(
            depth, (key, "splat"), lambda: Vectors(self.code, expr.dtype).splat(value, width)
        )

    def _compute(self, expr: Expr, copy: int) -> str:
        is_vector = self.is_vector(expr)
        lanes = self.scope_of(self.plan.lanes if is_vector else None)
        if isinstance(expr, Load):
            memory = Memory(self.code, expr.dtype)
            return memory.decoded(self._load(expr, copy, memory, lanes), lanes.width)
        if isinstance(expr, Position):
            first = expr.index.offset + self._jam_offset(expr.index, copy)
            start = str(self.code.add(self._sum(expr.index.terms), first))
            return self._ramp(
                Vectors(self.code, INT64).splat(start, lanes.width), expr.index, lanes
            )
        assert isinstance(expr, Apply | Fallback)
        args = [self._operand(arg, copy, is_vector) for arg in expr.args]
        return instruction(self.code, expr, args, lanes.width)

    def _ramp(self, start: str, index: Index, lanes: Scope) -> str:
        """Add to each lane how far its position is from the first lane's."""
        if lanes.width == 1 or not (stride := self._lane_stride(index)):
            return start
        steps = ", ".join(f"i64 {lane * stride}" for lane in range(lanes.width))
        return self.code.emit(f"add <{lanes.width} x i64> {start}, <{steps}>")

    def _sum(self, terms: Sequence[tuple[Axis, int]]) -> Integer:
        total: Integer = 0
        for axis, stride in terms:
            counter = self.grid[axis] if axis in self.grid else self.scope_of(axis).counter
            total = self.code.add(total, self.code.multiply(counter, stride))
        return total

    def _lane_stride(self, index: Index) -> int:
        return index.stride(self.plan.lanes) if self.plan.lanes else 0

    def _jam_offset(self, index: Index, copy: int) -> int:
        return copy * index.stride(self.plan.jam) if self.plan.jam else 0

    def pointer(self, buffer: Buffer, index: Index, copy: int = 0) -> str:
        """Return the address of the first lane. Each loop adds its own term, outermost first."""
        memory = Memory(self.code, buffer.dtype)
        pointer, start = self.pointers(buffer, index)
        for axis, stride in sorted(index.terms, key=lambda term: self.depths.get(term[0], 0)):
            scope = self.scopes[self.depths.get(axis, 0)]
            if (key := (pointer, axis, stride)) not in scope.known:
                with self.code.into(scope.lines):
                    scope.known[key] = memory.at(pointer, self._sum([(axis, stride)]))
            pointer = scope.known[key]
        return memory.at(pointer, index.offset - start + self._jam_offset(index, copy))

    def _load(self, expr: Load, copy: int, memory: Memory, lanes: Scope) -> str:
        index, stride = expr.index, self._lane_stride(expr.index)
        if self._is_transposable(index) and not expr.args:
            shape = lanes.width, lanes.count, stride, self.scope_of(self.plan.jam).count
            block = self.once(
                self.depth[expr],
                (expr, "block"),
                lambda: memory.load_transposed(self.pointer(expr.buffer, index), *shape),
            )
            return block[copy]
        pointer = self.pointer(expr.buffer, index, copy)
        for shift in expr.args:
            offset = self._operand(shift, copy, self.is_vector(shift))
            if self.is_vector(shift) and lanes.width > 1:
                offsets = self._ramp(offset, index, lanes)
                return memory.gather(pointer, offsets, lanes.width, lanes.count)
            pointer = memory.at(pointer, offset)
        return memory.load(pointer, lanes.width, lanes.count, stride)

    def _is_transposable(self, index: Index) -> bool:
        if (
            abs(self._lane_stride(index)) <= LONGEST_SHUFFLED_STRIDE
            or self._jam_offset(index, 1) != 1
        ):
            return False
        copies = self.scope_of(self.plan.jam).count
        return 1 < power_of_two(copies) <= self.scope_of(self.plan.lanes).width

    def store(self, stores: Sequence[Store]) -> None:
        """Compute all the values of some stores in the innermost open loop, then write them."""
        lanes, copies = self.scope_of(self.plan.lanes), self.scope_of(self.plan.jam).count
        found: dict[tuple[Buffer, tuple[tuple[Axis, int], ...], Integer], dict[int, str]] = {}
        for store, copy in itertools.product(stores, range(copies)):
            buffer, index, value, shift = store.buffer, store.index, store.value, store.shift
            memory = Memory(self.code, buffer.dtype)
            vector = memory.encoded(self.value(value, copy, as_vector=True), lanes.width)
            by = 0 if shift is None else self.value(shift, copy, as_vector=False)
            offset = index.offset + self._jam_offset(index, copy)
            found.setdefault((buffer, index.terms, by), {})[offset] = vector
        for (buffer, terms, by), vectors in found.items():
            memory, stride = Memory(self.code, buffer.dtype), self._lane_stride(Index(terms))
            # Vectors at neighbouring offsets are shuffled into rows, and not written lane by lane.
            for offset, run in _runs(vectors, min(stride, lanes.width) if stride > 1 else 1):
                pointer = memory.at(self.pointer(buffer, Index(terms, offset)), by)
                if len(run) > 1:
                    memory.store_transposed(pointer, run, lanes.width, lanes.count, stride)
                else:
                    memory.store(pointer, run[0], lanes.width, lanes.count, stride)


def _runs(vectors: dict[int, str], longest: int) -> list[tuple[int, list[str]]]:
    runs: list[tuple[int, list[str]]] = []
    for offset in sorted(vectors):
        if runs and runs[-1][0] + len(runs[-1][1]) == offset and len(runs[-1][1]) < longest:
            runs[-1][1].append(vectors[offset])
        else:
            runs.append((offset, [vectors[offset]]))
    return runs
