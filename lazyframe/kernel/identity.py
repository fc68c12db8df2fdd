"""Telling when kernels can share their code."""

from __future__ import annotations

from collections.abc import Hashable
from typing import Any, TypeAlias

from lazyframe.kernel.expr import Apply, Buffer, Const, Expr, Fold, Load, Position
from lazyframe.kernel.index import Axis, Index
from lazyframe.kernel.loops import Kernel

NEAR = 32  # accesses with the same strides share a pointer, if they are this near
SHORTEST_VARIABLE_STRIDE = 5

# A kernel's field by name, an axis's extent, or a number in an index of a buffer or a `Position`:
# an axis's stride, or the offset. With an empty index it is the axis's steps for a row.
Size: TypeAlias = Axis | tuple[Buffer | None, Index, Axis | None] | str


class Outline:
    """A kernel taken apart: its `shape`, which decides its code, and what a call can be told.

    `pointers` has the position in a buffer that each pointer argument has, and `pointer_of` the
    number of the one that an access uses. `numbers` has the bits of the constants.
    """

    def __init__(self, kernel: Kernel) -> None:
        self.kernel = kernel
        self.pointers: list[tuple[Buffer, int]] = []
        self.pointer_of: dict[tuple[Buffer, Index], int] = {}
        self.sizes: dict[Size, int] = {"length": kernel.length, "run": kernel.run}
        self.numbers: dict[Expr, int] = {}
        self._names: dict[Any, int] = {}
        self._near: dict[Hashable, list[int]] = {}
        for axis in (*kernel.grid, *(axis for each in kernel.passes for axis in each.axes)):
            self._names.setdefault(axis, len(self._names))
            self.sizes[axis] = axis.extent
        self.sizes |= {(None, Index(), axis): steps for axis, steps in kernel.rows.items()}
        self.shape = tuple(self._parts())

    def _parts(self) -> list[Hashable]:
        names, kernel = self._names, self.kernel
        parts: list[Hashable] = [len(kernel.grid), kernel.turns]
        exprs = (x for each in kernel.passes for x in each.exprs if isinstance(x, Apply))
        divisors = {x.args[1] for x in exprs if x.opcode in ("quot", "rem")}  # faster if known
        for each in kernel.passes:
            kinds = each.reduced, each.ordered, kernel.rows
            parts.append(tuple((names[x], *(x in kind for kind in kinds)) for x in each.axes))
            for expr in each.exprs:
                match expr:
                    case Load():
                        detail = self._place(expr.buffer, expr.index)
                    case Position():
                        self.sizes[None, expr.index, None] = expr.index.offset
                        detail = self._strides(None, expr.index)
                    case Const() if expr not in divisors:
                        self.numbers[expr] = int.from_bytes(expr.bits, "little", signed=True)
                        detail = None
                    case Fold():
                        detail = expr.monoid, expr.running
                    case _:
                        detail = expr.details()
                number = names.setdefault(expr, len(names))
                parts.append((number, expr.dtype, detail, *map(names.get, expr.args)))
            parts += (
                (self._place(x.buffer, x.index), *map(names.get, x.parts)) for x in each.stores
            )
        return parts

    def _place(self, buffer: Buffer, index: Index) -> Hashable:
        strides = self._strides(buffer, Index(index.terms))
        if buffer in self.kernel.scratch:
            return "scratch", self.kernel.scratch.index(buffer), strides, index.offset
        near = self._near.setdefault((buffer, index.terms), [])
        number = next((x for x in near if abs(self.pointers[x][1] - index.offset) <= NEAR), None)
        if number is None:
            near.append(number := len(self.pointers))
            self.pointers.append((buffer, index.offset))
        self.pointer_of[buffer, index] = number
        return number, strides, index.offset - self.pointers[number][1]

    def _strides(self, buffer: Buffer | None, index: Index) -> Hashable:
        found = []
        for axis, stride in sorted(index.terms, key=lambda term: self._names[term[0]]):
            is_long = abs(stride) >= SHORTEST_VARIABLE_STRIDE or axis in self.kernel.grid
            if is_long:
                self.sizes[buffer, index, axis] = stride
            found.append((self._names[axis], None if is_long else stride))
        return self._names.setdefault((buffer, index), len(self._names)), *found
