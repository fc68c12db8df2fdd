"""The loops of one pass as LLVM IR: whole vectors, tails, and the totals that they carry."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace

from lazyframe.backends.cpu.function import Integer, llvm_type
from lazyframe.backends.cpu.instructions import choose, constant, expand
from lazyframe.backends.cpu.values import Scope, Values
from lazyframe.backends.cpu.vectors import Vectors, add_dot_pairs
from lazyframe.dtypes import INT16
from lazyframe.kernel.expr import Apply, Const, Fold, const, fma
from lazyframe.kernel.index import Axis
from lazyframe.kernel.loops import volume
from lazyframe.primitives.reductions import SUM
from lazyframe.shapes import power_of_two


@dataclass
class Extent:
    """The number of steps of a loop, where that is only known when the tile runs."""

    count: str
    possible: tuple[int, ...] = ()  # the values of `count`, if they are known


@dataclass
class Piece:
    """A stretch of an axis, each step of which covers `count` elements in `width` lanes."""

    start: Integer
    end: Integer
    count: int
    width: int
    most_steps: int = 1
    is_masked: bool = False  # a step may reach past the end


class Loops:
    def __init__(self, values: Values, extents: dict[Axis, Extent]) -> None:
        self.values, self.extents = values, extents
        self.code, self.plan = values.code, values.plan
        each = self.plan.each
        self.inner_stores = [x for x in each.stores if x.index.axes & each.reduced]
        self.outer_stores = [x for x in each.stores if x not in self.inner_stores]
        self.is_running = any(fold.running for fold in each.folds)

    def write(self, depth: int = 0) -> None:
        """Write the loops from `depth` inwards."""
        each = self.plan.each
        if depth == len(each.parallel):
            if each.folds:
                self._write_folds(depth)
            else:
                self.values.prefetch()
            self.values.store(self.outer_stores)
            return

        def body(carried: list[str]) -> list[str]:
            self.write(depth + 1)
            return carried

        for piece in self._pieces(self.plan.loops[depth]):
            self._loop(piece, body, [], [])

    def _loop(
        self,
        piece: Piece,
        body: Callable[[list[str]], list[str]],
        types: list[str],
        carried: list[str],
    ) -> list[str]:
        def step(counter: Integer, values: list[str]) -> list[str]:
            mask = self._mask(counter, piece) if piece.is_masked else None
            self.values.scopes.append(
                Scope(self.code.lines, counter, piece.count, piece.width, mask)
            )
            results = body(values)
            self.values.scopes.pop()
            return results

        return self.code.loop(piece.start, piece.end, piece.count, step, types, carried)

    def _mask(self, counter: Integer, piece: Piece) -> str:
        vectors, width = Vectors(self.code, INT16), piece.width
        left = self.code.emit(f"sub i64 {piece.end}, {counter}")
        limit = vectors.splat(self.code.emit(f"trunc i64 {left} to i16"), width)
        return self.code.emit(f"icmp slt {vectors.type(width)} {vectors.ramp(width, 1)}, {limit}")

    def _pieces(self, axis: Axis) -> Iterator[Piece]:
        plan, code = self.plan, self.code
        step = plan.width if axis is plan.lanes else plan.copies if axis is plan.jam else 1
        width = step if axis is plan.lanes else 1
        most = axis.extent // step
        if axis not in self.extents:
            if most:
                yield Piece(0, most * step, step, width, most)
            yield from self._tail(axis, most * step, axis.extent % step)
            return
        count, possible = self.extents[axis].count, self.extents[axis].possible
        rest = code.emit(f"urem i64 {count}, {step}")
        whole = code.emit(f"sub i64 {count}, {rest}")
        if most or not possible:
            yield Piece(0, whole, step, width, most)
        if not possible and step > 1:
            base = plan.base if axis is plan.lanes else 1
            yield Piece(whole, count, base, base, is_masked=base > 1)
        for size in sorted({length % step for length in possible} - {0}):
            is_this = code.emit(f"icmp eq i64 {rest}, {size}")
            for piece in self._tail(axis, whole, size):
                yield replace(piece, end=code.choose(is_this, piece.end, 0))

    def _tail(self, axis: Axis, start: Integer, size: int) -> Iterator[Piece]:
        base = self.plan.base
        while size:
            count, width = size, 1
            if axis is self.plan.lanes:  # a power of two of registers, of which none is idle
                width = base << (-(-size // base)).bit_length() - 1
                count = min(size, width)
            end = self.code.add(start, count)
            yield Piece(start, end, count, width)
            start, size = end, size - count

    def _write_folds(self, depth: int) -> None:
        plan, values = self.plan, self.values
        copies = values.scope_of(plan.jam).count
        self.totals = [(fold, copy) for copy in range(copies) for fold in plan.each.folds]
        is_across = plan.lanes in plan.each.reduced
        width = plan.base if is_across else values.scope_of(plan.lanes).width
        results = self._fold(depth, width, self._identities(width) if self.is_running else None)
        for (fold, copy), result in zip(self.totals, results, strict=True):
            if not fold.running:
                values.bind(
                    fold, copy, self._narrowed(fold, result, width, 1) if is_across else result
                )

    def _fold(self, depth: int, width: int, so_far: list[str] | None) -> list[str]:
        """Return the totals over the loops from `depth` inwards, joined to those `so_far`.

        Each loop but a short one, and each block of a long one, starts a new part, so that errors
        grow as they do in pairwise summation. A running total has no such freedom.
        """
        axis = self.plan.loops[depth]
        for piece in self._pieces(axis):
            wide = piece.width if axis is self.plan.lanes else width

            def body(totals: list[str], wide: int = wide) -> list[str]:
                if depth + 1 == len(self.plan.loops):
                    return self._step(totals, wide)
                return self._fold(depth + 1, wide, totals)

            is_short = volume(self.plan.loops[depth:]) <= self.plan.block // 4
            if so_far and (self.is_running or (is_short and wide == width)):
                so_far = self._loop(piece, body, self._types(wide), so_far)
                continue
            part = self._in_blocks(piece, body, wide)
            pairs = zip(self.totals, part, strict=True)
            part = [self._narrowed(fold, total, wide, width) for (fold, _), total in pairs]
            so_far = self._combined(so_far, part, width) if so_far else part
        assert so_far
        return so_far

    def _in_blocks(
        self, piece: Piece, body: Callable[[list[str]], list[str]], width: int
    ) -> list[str]:
        types, start = self._types(width), self._identities(width)
        is_rounded = any(x.monoid is SUM and x.dtype.kind == "f" for x in self.plan.each.folds)
        if not is_rounded or piece.most_steps <= self.plan.block * 3 // 2:
            return self._loop(piece, body, types, start)
        blocks = power_of_two(-(-piece.most_steps // self.plan.block))
        steps = -(-piece.most_steps // min(blocks, self.plan.block))
        size = steps * piece.count

        def block(first: Integer, totals: list[str]) -> list[str]:
            end = self.code.least(self.code.add(first, size), piece.end)
            part = self._in_blocks(Piece(first, end, piece.count, piece.width, steps), body, width)
            return self._combined(totals, part, width)

        return self.code.loop(piece.start, piece.end, size, block, types, start)

    def _step(self, totals: list[str], width: int) -> list[str]:
        plan, values = self.plan, self.values
        lanes = values.scope_of(plan.lanes)
        turns = values.scope_of(plan.jam).count if plan.jam in plan.each.reduced else 1
        totals = list(totals)
        values.prefetch()
        for turn in range(turns):
            for number, (fold, copy) in enumerate(self.totals):
                new = self._added(fold, totals[number], copy + turn, width)
                if plan.lanes in plan.each.reduced and (lanes.mask or lanes.count < width):
                    new = choose(self.code, fold.dtype, [lanes.live, new, totals[number]], width)
                if fold.running:
                    values.bind(fold, copy + turn, new)
                totals[number] = new
        values.store(self.inner_stores)
        return totals

    def _added(self, fold: Fold, total: str, copy: int, width: int) -> str:
        (term,) = fold.args
        if isinstance(term, Apply) and term.opcode == "dot_pairs":
            pairs = [self.values.value(x, copy, as_vector=True) for x in term.args]
            return add_dot_pairs(self.code, total, pairs, width)
        is_sum = fold.monoid is SUM and not fold.running and fold.dtype.kind == "f"
        if is_sum and isinstance(term, Apply) and term.opcode == "mul" and self.code.target.has_fma:
            factors = [self.values.value(x, copy, as_vector=True) for x in term.args]
            return expand(self.code, fma, fold.dtype, [*factors, total], width)
        value = self.values.value(term, copy, as_vector=True)
        return expand(self.code, fold.monoid.combine, fold.dtype, [total, value], width)

    def _combined(self, a: list[str], b: list[str], width: int) -> list[str]:
        return [
            expand(self.code, fold.monoid.combine, fold.dtype, pair, width)
            for (fold, _), *pair in zip(self.totals, a, b, strict=True)
        ]

    def _narrowed(self, fold: Fold, total: str, width: int, goal: int) -> str:
        while width > goal:
            halves, width = Vectors(self.code, fold.dtype).halves(total, width), width // 2
            total = expand(self.code, fold.monoid.combine, fold.dtype, halves, width)
        return total

    def _types(self, width: int) -> list[str]:
        return [llvm_type(fold.dtype, width) for fold, _ in self.totals]

    def _identities(self, width: int) -> list[str]:
        found = []
        for fold, _ in self.totals:
            # A running sum must hand on a first term of -0.0 as it is.
            is_signed = fold.running and fold.monoid is SUM and fold.dtype.kind == "f"
            identity = const(-0.0 if is_signed else fold.monoid.identity(fold.dtype), fold.dtype)
            assert isinstance(identity, Const)
            found.append(constant(identity, width))
        return found
