"""The values and stores of one pass as LLVM IR, each computed in the outermost loop it can be."""

from __future__ import annotations

import itertools
from collections.abc import Callable, Hashable, Iterable, Sequence
from dataclasses import dataclass, field
from typing import Any, Protocol, TypeVar

from lazyframe.backends.cpu.function import Function, Integer
from lazyframe.backends.cpu.instructions import constant, instruction
from lazyframe.backends.cpu.schedule import LONGEST_SHUFFLED_STRIDE, Schedule
from lazyframe.backends.cpu.vectors import Memory, Vectors, live_mask
from lazyframe.dtypes import INT64
from lazyframe.kernel.expr import Apply, Buffer, Const, Expr, Fallback, Fold, Load, Position, walk
from lazyframe.kernel.identity import Size
from lazyframe.kernel.index import Axis, Index
from lazyframe.kernel.loops import Store
from lazyframe.shapes import power_of_two

T = TypeVar("T")


class Surroundings(Protocol):
    """What a pass needs from the kernel's function."""

    grid: dict[Axis, Integer]

    def size(self, of: Size, known: int) -> Integer:
        """Return a size: `known`, unless it differs from call to call."""

    def pointer(self, buffer: Buffer, index: Index) -> tuple[str, int]:
        """Return a pointer for an access, and the position in the buffer that it points at."""


@dataclass
class Scope:
    """An open loop. One step of it covers `count` steps of its axis, or those of them that `mask`
    has, in `width` lanes if it is the vector loop. `known` holds what has been computed in it."""

    lines: list[str]
    counter: Integer = 0
    count: int = 1
    width: int = 1
    mask: str | None = None
    known: dict[Hashable, Any] = field(default_factory=dict)

    @property
    def live(self) -> str:
        """The lanes that hold data, as a mask."""
        return self.mask or live_mask(self.width, self.count)


class Values:
    """Writes the expressions of a pass into its open `scopes`: the pass's own, then each loop's."""

    def __init__(self, code: Function, plan: Schedule, around: Surroundings) -> None:
        self.code, self.plan, self.around = code, plan, around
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

    def key(self, expr: Expr, copy: int) -> tuple[Expr, int]:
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
        vectors = Vectors(self.code, expr.dtype)
        return self.once(depth, (key, "splat"), lambda: vectors.splat(value, width))

    def _compute(self, expr: Expr, copy: int) -> str:
        is_vector = self.is_vector(expr)
        lanes = self.scope_of(self.plan.lanes if is_vector else None)
        if isinstance(expr, Load):
            memory = Memory(self.code, expr.dtype)
            return memory.decoded(self._load(expr, copy, memory, lanes), lanes.width)
        if isinstance(expr, Position):
            index = expr.index
            start = self.around.size((None, index, None), index.offset)
            for axis, _ in index.terms:
                start = self.code.add(start, self._term(None, index, axis))
            start = self.code.add(start, self._jam_offset(None, index, copy))
            return self._ramp(
                Vectors(self.code, INT64).splat(str(start), lanes.width), None, index, lanes
            )
        assert isinstance(expr, Apply | Fallback)
        args = [self._operand(arg, copy, is_vector) for arg in expr.args]
        return instruction(self.code, expr, args, lanes.width)

    def _stride(self, buffer: Buffer | None, index: Index, axis: Axis | None) -> Integer:
        if axis is None or not (stride := index.stride(axis)):
            return 0
        return self.around.size((buffer, Index(index.terms) if buffer else index, axis), stride)

    def _term(self, buffer: Buffer | None, index: Index, axis: Axis) -> Integer:
        counter = self.scope_of(axis).counter if axis in self.depths else self.around.grid[axis]
        return self.code.multiply(counter, self._stride(buffer, index, axis))

    def _jam_offset(self, buffer: Buffer | None, index: Index, copy: int) -> Integer:
        return self.code.multiply(self._stride(buffer, index, self.plan.jam), copy)

    def _ramp(self, start: str, buffer: Buffer | None, index: Index, lanes: Scope) -> str:
        """Add to each lane how far its position is from the first lane's."""
        if lanes.width == 1 or not (stride := self._stride(buffer, index, self.plan.lanes)):
            return start
        vectors = Vectors(self.code, INT64)
        return self.code.emit(
            f"add {vectors.type(lanes.width)} {start}, {vectors.ramp(lanes.width, stride)}"
        )

    def pointer(self, buffer: Buffer, index: Index, copy: int = 0) -> str:
        """Return the address of the first lane. Each loop adds its own term, outermost first."""
        memory = Memory(self.code, buffer.dtype)
        pointer, start = self.around.pointer(buffer, index)
        for axis in sorted((x for x, _ in index.terms), key=lambda x: self.depths.get(x, 0)):
            scope = self.scopes[self.depths.get(axis, 0)]
            if (key := (pointer, axis, self._stride(buffer, index, axis))) not in scope.known:
                with self.code.into(scope.lines):
                    scope.known[key] = memory.at(pointer, self._term(buffer, index, axis))
            pointer = scope.known[key]
        return memory.at(
            pointer, self.code.add(index.offset - start, self._jam_offset(buffer, index, copy))
        )

    def _load(self, expr: Load, copy: int, memory: Memory, lanes: Scope) -> str:
        buffer, index = expr.buffer, expr.index
        stride = self._stride(buffer, index, self.plan.lanes)
        is_regular = not lanes.mask and not expr.args
        if is_regular and isinstance(stride, int) and stride not in (0, 1) and lanes.count > 1:
            shuffled = self._load_with_neighbours(expr, copy, memory, lanes, stride)
            if shuffled:
                return shuffled
        pointer, offsets = self.pointer(buffer, index, copy), None
        for shift in expr.args:
            offset = self._operand(shift, copy, self.is_vector(shift))
            if self.is_vector(shift) and lanes.width > 1:
                offsets = offset
            else:
                pointer = memory.at(pointer, offset)
        if lanes.width == 1 or (not offsets and not lanes.mask and isinstance(stride, int)):
            return memory.load(pointer, lanes.width, lanes.count, stride)
        if stride == 1 and not offsets:
            return memory.masked(pointer, None, lanes.width, lanes.live)
        offsets = self._ramp(offsets or "zeroinitializer", buffer, index, lanes)
        if lanes.mask:
            return memory.masked(pointer, offsets, lanes.width, lanes.mask)
        # Loads one by one beat the gather instructions of most processors.
        places = (
            Vectors(self.code, INT64).extract(offsets, lanes.width, i) for i in range(lanes.count)
        )
        return memory.load_lanes(pointer, places, lanes.width)

    def _load_with_neighbours(
        self, expr: Load, copy: int, memory: Memory, lanes: Scope, stride: int
    ) -> str | None:
        """Return a strided vector as one of a block of them, whose loads are whole runs."""
        buffer, index = expr.buffer, expr.index
        copies = self.scope_of(self.plan.jam).count
        if copies > 1 and self._stride(buffer, index, self.plan.jam) == 1:
            first, count, number, copy = index, copies, copy, 0
        else:
            run = next(run for run in self._runs(expr, stride) if index.offset in run)
            first, count, number = Index(index.terms, run[0]), len(run), index.offset - run[0]
        if abs(stride) > LONGEST_SHUFFLED_STRIDE and not 1 < power_of_two(count) <= lanes.width:
            return None
        block = self.once(
            self.depth[expr],
            (buffer, first, count, self.key(expr, copy)[1]),
            lambda: memory.load_block(
                self.pointer(buffer, first, copy), lanes.width, lanes.count, stride, count
            ),
        )
        return block[number]

    def _runs(self, expr: Load, stride: int) -> list[list[int]]:
        alike = (
            x for x in self.plan.each.loads if not x.args and self._line(x) == self._line(expr)
        )
        return _runs({x.index.offset for x in alike}, min(abs(stride), self.plan.base))

    def _line(self, access: Load | Store) -> tuple[Buffer, Index, str]:
        """Return what accesses have in common if they are a known distance apart."""
        buffer, index = access.buffer, access.index
        return buffer, Index(index.terms), self.around.pointer(buffer, index)[0]

    def prefetch(self) -> None:
        """Write the pass's prefetches into its innermost loop."""
        for access, ahead in self.plan.prefetches:
            memory = Memory(self.code, access.buffer.dtype)
            pointer = self.pointer(access.buffer, access.index)
            count = self.scope_of(self.plan.lanes).count if self.plan.lanes in access.axes else 1
            for line in range(0, count, 64 // memory.dtype.itemsize):
                memory.prefetch(memory.at(pointer, ahead + line))

    def store(self, stores: Sequence[Store]) -> None:
        """Compute all the values of some stores in the innermost open loop, then write them."""
        lanes, copies = self.scope_of(self.plan.lanes), self.scope_of(self.plan.jam).count
        found: dict[tuple[Buffer, Index, str, Integer], dict[int, tuple[Index, int, str]]] = {}
        for store, copy in itertools.product(stores, range(copies)):
            buffer, index, shift = store.buffer, store.index, store.shift
            value = self.value(store.value, copy, as_vector=True)
            vector = Memory(self.code, buffer.dtype).encoded(value, lanes.width)
            by = 0 if shift is None else self.value(shift, copy, as_vector=False)
            offset = index.offset + copy * index.stride(self.plan.jam)
            found.setdefault((*self._line(store), by), {})[offset] = index, copy, vector
        for (buffer, terms, _, by), vectors in found.items():
            memory = Memory(self.code, buffer.dtype)
            stride = self._stride(buffer, terms, self.plan.lanes)
            is_regular = isinstance(stride, int) and not lanes.mask
            # Vectors at neighbouring offsets are shuffled into rows, and not written lane by lane.
            longest = min(stride, lanes.width) if isinstance(stride, int) and is_regular else 1
            for run in _runs(vectors, longest):
                index, copy, vector = vectors[run[0]]
                pointer = memory.at(self.pointer(buffer, index, copy), by)
                if isinstance(stride, int) and len(run) > 1:
                    block = [vectors[offset][2] for offset in run]
                    memory.store_block(pointer, block, lanes.width, lanes.count, stride)
                elif is_regular or lanes.width == 1:
                    memory.store(pointer, vector, lanes.width, lanes.count, stride)
                else:
                    offsets = (
                        None if stride == 1 else self._ramp("zeroinitializer", buffer, index, lanes)
                    )
                    memory.masked(pointer, offsets, lanes.width, lanes.live, vector)


def _runs(offsets: Iterable[int], longest: int) -> list[list[int]]:
    runs: list[list[int]] = []
    for offset in sorted(offsets):
        if runs and runs[-1][-1] + 1 == offset and len(runs[-1]) < longest:
            runs[-1].append(offset)
        else:
            runs.append([offset])
    return runs
