"""Large products as calls of cuBLAS. An operand that it cannot read in place is copied first."""

from __future__ import annotations

import itertools
from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

from lazyframe.compiler.nests import by_stride
from lazyframe.dtypes import HALF, UINT16, DType
from lazyframe.kernel.expr import Apply, Buffer, Expr, Fold, Load, fold, load
from lazyframe.kernel.index import Axis, Index, flat
from lazyframe.kernel.loops import Kernel, Pass, Store, volume
from lazyframe.kernel.math import half
from lazyframe.primitives.reductions import SUM

LARGEST_OWN = 1 << 21  # terms, up to which a kernel that fuses is sooner done than a call
LEAST_SIDE = 8

Side = Sequence[Axis]  # loops that count as one, from the slowest


class Matrices(NamedTuple):
    """A stack of matrices in cuBLAS's terms: each has its columns `lead` elements apart."""

    buffer: Buffer
    dtype: DType
    offset: int
    is_transposed: bool
    lead: int
    step: int


@dataclass(eq=False, kw_only=True)
class Gemm(Kernel):
    """`c = a @ b`, for `count` matrices of `m` by `k` and of `k` by `n`."""

    operands: tuple[Matrices, Matrices, Matrices]
    sizes: tuple[int, int, int, int]  # m, n, k and count


def is_large_product(each: Pass) -> bool:
    match each.folds:
        case [Fold(dtype, (Apply(_, (a, b), "mul"),), monoid, over, False)] if monoid is SUM:
            sides = over, a.axes - b.axes - over, b.axes - a.axes - over
            is_large = each.size > LARGEST_OWN and min(map(volume, sides)) >= LEAST_SIDE
            return is_large and dtype.kind == "f" and not any(x.axes & over for x in each.stores)
    return False


def with_gemm(each: Pass) -> list[Pass | Gemm]:
    """Return the copies, the call and the epilogue of a large product, with least copying."""
    a, b = _factors(each)
    order = by_stride(each.parallel, each.stores[0].index)
    stack, rows, columns = (
        [axis for axis in order if (axis in a.axes, axis in b.axes) == kind]
        for kind in ((True, True), (True, False), (False, True))
    )
    choices = [(stack, rows, columns)]
    if not stack:  # an outer axis of one operand alone can be a stack too
        choices += [(rows[:1], rows[1:], columns), (columns[:1], rows, columns[1:])]
    reduced = [axis for axis in each.axes if axis in each.reduced]
    depths = [reduced, *(by_stride(reduced, x.index) for x in each.loads if x.axes & each.reduced)]
    ways = (
        _arranged(each, *sides, depth)
        for sides, depth in itertools.product(choices, depths[:3])
        if min(map(volume, sides[1:])) >= LEAST_SIDE
    )
    return min(ways, key=lambda parts: sum(x.size for x in parts if isinstance(x, Pass)))


def _factors(each: Pass) -> tuple[Expr, ...]:
    """Return the two factors of a product, and last the one along which the result's rows run."""
    a, b = each.folds[0].args[0].args
    fastest = by_stride(each.parallel, each.stores[0].index)[-1]
    return (b, a) if fastest in a.axes - b.axes else (a, b)


def _arranged(each: Pass, stack: Side, rows: Side, columns: Side, depth: Side) -> list[Pass | Gemm]:
    (total,) = each.folds
    dtype, factors = _unwidened(_factors(each))
    before: list[Pass] = []
    a, b = (
        _readable(x, stack, side, depth, before)
        for x, side in zip(factors, (rows, columns), strict=True)
    )
    (store, *others), after = each.stores, []
    is_rounded = dtype in HALF and store.value is half.narrow(total, dtype)
    is_whole = not others and store.shift is None and (is_rounded or store.value is total)
    if (
        not is_whole
        or total.axes != {*each.parallel}
        or not _form(store.index, stack, rows, columns)
    ):
        at = flat([*stack, *rows, *columns])
        store, is_rounded = Store(Buffer(total.dtype, volume(total.axes)), at, total), False
        rest = each.changed(lambda x: load(store.buffer, at) if isinstance(x, Fold) else x)
        after.append(Pass(tuple(each.parallel), rest.stores))
    if _stride(store.index, rows) != 1:  # cuBLAS writes by columns, so it gets the transpose
        a, b, rows, columns = b, a, columns, rows

    def matrices(x: Load | Store, own: DType, down: Side, across: Side) -> Matrices:
        form = _form(x.index, stack, down, across)
        assert form
        return Matrices(x.buffer, own, x.index.offset, *form)

    # The pass only tells the memory plan what the call reads and writes.
    stand_in = Store(store.buffer, store.index, fold(SUM, depth, a * b))
    gemm = Gemm(
        [Pass(each.axes, (stand_in,))],
        operands=(
            matrices(a, dtype, rows, depth),
            matrices(b, dtype, depth, columns),
            matrices(store, dtype if is_rounded else total.dtype, rows, columns),
        ),
        sizes=(volume(rows), volume(columns), volume(depth), volume(stack)),
    )
    return [*before, gemm, *after]


def _unwidened(factors: Sequence[Expr]) -> tuple[DType, Sequence[Expr]]:
    """Return the factors as their bits if both are of one half precision, with their dtype."""
    bits = [x.args[0] for x in factors if len(x.args) == 1 and x.args[0].dtype == UINT16]
    for dtype in HALF:
        if tuple(half.widen(x, dtype) for x in bits) == factors:
            return dtype, bits
    return factors[0].dtype, factors


def _readable(x: Expr, stack: Side, side: Side, depth: Side, copies: list[Pass]) -> Load:
    """Return an operand if cuBLAS can read it, or else a copy, whose pass joins `copies`."""
    is_load = isinstance(x, Load) and not x.args
    if isinstance(x, Load) and is_load and _form(x.index, stack, side, depth):
        return x
    axes = [*side, *depth]
    if isinstance(x, Load) and abs(x.index.stride(side[-1])) == 1:
        axes = [*depth, *side]
    axes = [*stack, *axes] if x.axes.intersection(stack) else axes
    copies.append(
        Pass(tuple(axes), (Store(buffer := Buffer(x.dtype, volume(axes)), flat(axes), x),))
    )
    return Load(x.dtype, (), buffer, flat(axes))


def _form(index: Index, stack: Side, down: Side, across: Side) -> tuple[bool, int, int] | None:
    """Return whether some matrices are transposed, their lead and their step, if they have such."""
    step, vertical, horizontal = (_stride(index, side) for side in (stack, down, across))
    if step >= 0 and vertical == 1 and horizontal >= volume(down):
        return False, horizontal, step
    if step >= 0 and horizontal == 1 and vertical >= volume(across):
        return True, vertical, step
    return None


def _stride(index: Index, side: Side) -> int:
    """Return the stride of some loops taken as one, or -1 if they have none."""
    pairs = itertools.pairwise(side)
    if any(index.stride(outer) != index.stride(inner) * inner.extent for outer, inner in pairs):
        return -1
    return index.stride(side[-1]) if side else 0
