"""Kernels as LLVM functions.

A function is `void (ptr slots, ptr row, i64 first, i64 end, ptr scratch)`, and runs the tiles from
`first` up to `end`. `row` holds each pointer's slot and byte offset, then sizes and constants.
"""

from __future__ import annotations

import dataclasses
import functools
from collections.abc import Sequence
from typing import NamedTuple

from lazyframe.backends.cpu.families import Family
from lazyframe.backends.cpu.function import Function, Integer
from lazyframe.backends.cpu.loops import Extent, Loops
from lazyframe.backends.cpu.schedule import Schedule, schedule
from lazyframe.backends.cpu.targets import Target
from lazyframe.backends.cpu.values import Values
from lazyframe.compiler.placement import pack
from lazyframe.kernel.expr import Buffer, Expr, load, unfolded
from lazyframe.kernel.identity import Size
from lazyframe.kernel.index import Axis, Index


class Rendered(NamedTuple):
    text: str
    scratch_bytes: int
    has_setup: bool  # each call repeats some work, so a call should run many tiles


def render(family: Family, name: str, target: Target, definitions: dict[str, None]) -> Rendered:
    """Return a family's function, and add what it needs from its module to `definitions`."""
    writer = _Writer(family, Function(target, definitions))
    writer.write()
    head = f"define void @{name}(ptr %slots, ptr %row, i64 %first, i64 %end, ptr %scratch)"
    text = "\n".join([f"{head} {target.attributes} {{", *writer.code.lines, "ret void", "}"])
    return Rendered(text, writer.scratch_bytes, any(plan.is_lasting for plan in writer.plans))


class _Writer:
    """One kernel's function, and the addresses and sizes that its passes ask for."""

    def __init__(self, family: Family, code: Function) -> None:
        self.code, self.outline = code, family.model
        self.kernel = kernel = self.outline.kernel
        self.arguments = [self._argument(number) for number in range(len(self.outline.pointers))]
        numbered = enumerate(family.variables(self.outline), 2 * len(self.arguments))
        self.variables = {size: self._word(number) for number, size in numbered}
        for number, buffer in enumerate(kernel.scratch):
            buffer.size = max(member.kernel.scratch[number].size for member in family.members)
        self.plans, scratch = schedule(family, code.target)
        copies = ((x.each.loads[0], x.staged) for x in self.plans if x.staged is not None)
        self.staged = {(new.buffer, new.index): old.index for new, old in copies}
        lasting = [x for plan in self.plans if plan.is_lasting for x in plan.each.writes]
        used = ([*lasting, *plan.each.reads, *plan.each.writes] for plan in self.plans)
        offsets, self.scratch_bytes = pack([x for x in each if x in scratch] for each in used)
        self.own = {
            x: code.emit(f"getelementptr i8, ptr %scratch, i64 {at}") for x, at in offsets.items()
        }
        self.told: dict[Expr, Expr] = {}  # for a constant that varies, the load from the row
        first = 2 * len(self.arguments) + len(self.variables)
        for number, old in enumerate(family.numbers(self.outline), first):
            self.told[old] = load(buffer := Buffer(old.dtype, 1), Index())
            self.own[buffer] = self._place(number)
        self.grid: dict[Axis, Integer] = {}

    def size(self, of: Size, known: int) -> Integer:
        return self.variables.get(of, known)

    def pointer(self, buffer: Buffer, index: Index) -> tuple[str, int]:
        if buffer in self.own:
            return self.own[buffer], 0
        number = self.outline.pointer_of[buffer, self.staged.get((buffer, index), index)]
        return self.arguments[number], self.outline.pointers[number][1]

    def write(self) -> None:
        code, kernel = self.code, self.kernel
        if kernel.turns == 1:
            code.loop(
                "%first" if kernel.grid else 0, "%end" if kernel.grid else 1, 1, self._write_tile
            )
            return
        flag, again, done = code.emit("load ptr, ptr %slots"), code.fresh(), code.fresh()

        def write_turn(*_: object) -> list[str]:
            self._write_tile(0, ())
            is_over = code.emit(f"icmp eq i8 {code.emit(f'load i8, ptr {flag}')}, 0")
            code.branch(is_over, done, again, then=again)
            return []

        code.loop(0, kernel.turns, 1, write_turn)
        code.enter(done)

    def _write_tile(self, tile: Integer, _: Sequence[str]) -> list[str]:
        code, grid, rest = self.code, self.kernel.grid, tile
        for axis in reversed(grid[1:]):
            self.grid[axis] = code.emit(f"urem i64 {rest}, {self.size(axis, axis.extent)}")
            rest = code.emit(f"udiv i64 {rest}, {self.size(axis, axis.extent)}")
        self.grid |= dict.fromkeys(grid[:1], rest)
        extents = self._extents()
        for plan in self.plans:
            write = functools.partial(self._write_pass, plan, extents)
            if plan.is_lasting:
                is_first = code.emit(f"icmp eq i64 {tile}, %first")
                code.loop(code.choose(is_first, 0, self.grid[grid[-1]]), 1, 1, write)
            else:
                write()
        return []

    def _write_pass(self, plan: Schedule, extents: dict[Axis, Extent], *_: object) -> list[str]:
        plan = dataclasses.replace(
            plan, each=plan.each.changed(lambda x: unfolded(self.told.get(x, x)))
        )
        Loops(Values(self.code, plan, self), extents).write()
        return []

    def _extents(self) -> dict[Axis, Extent]:
        """Return the extents that are not known before the tile runs."""
        code, kernel = self.code, self.kernel
        extents = {x: Extent(word) for x, word in self.variables.items() if isinstance(x, Axis)}
        short = -kernel.length % kernel.run  # the rows that the last tile lacks
        if not kernel.rows or not (short or self.variables):
            return extents
        end = code.multiply(code.add(self.grid[kernel.grid[-1]], 1), self.size("run", kernel.run))
        spare = code.least(code.emit(f"sub i64 {self.size('length', kernel.length)}, {end}"), 0)
        for axis, steps in kernel.rows.items():
            lost = code.multiply(spare, self.size((None, Index(), axis), steps))
            count = str(code.add(self.size(axis, axis.extent), lost))
            extents[axis] = Extent(
                count, () if self.variables else (axis.extent, axis.extent - short * steps)
            )
        return extents

    def _place(self, number: int) -> str:
        return self.code.emit(f"getelementptr i64, ptr %row, i64 {number}")

    def _word(self, number: int) -> str:
        return self.code.emit(f"load i64, ptr {self._place(number)}")

    def _argument(self, number: int) -> str:
        slot = self.code.emit(f"getelementptr ptr, ptr %slots, i64 {self._word(2 * number)}")
        array = self.code.emit(f"load ptr, ptr {slot}")
        return self.code.emit(f"getelementptr i8, ptr {array}, i64 {self._word(2 * number + 1)}")
