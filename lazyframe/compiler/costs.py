"""Estimates of time and traffic, and how a pass can be cut into rows."""

from __future__ import annotations

import itertools
import math
from collections.abc import Iterable, Sequence
from dataclasses import dataclass

from lazyframe.compiler.nests import Product, as_product
from lazyframe.kernel.expr import Buffer, Load
from lazyframe.kernel.loops import Pass, Store, is_shifted, shifts, volume

# Of one core, in a nanosecond. These only have to rank choices, so one set serves all targets.
BYTES_COMPUTED = 400
BYTES_MOVED = 60


@dataclass(frozen=True)
class Profile:
    """What fusion and tiling need to know of a pass.

    Its steps, in order, are cut into equal "rows". A buffer is cut the same way where each row
    of the pass touches only its own stretch of it.
    """

    each: Pass
    product: Product | None
    cost: float
    traffic: dict[Buffer, int]  # bytes
    most_rows: int
    aligned_rows: dict[Buffer, int]


def profile(each: Pass) -> Profile:
    product = as_product(each)
    traffic = dict.fromkeys([*each.reads, *each.writes], 0)
    aligned: dict[Buffer, int] = {}
    for access in each.accesses:
        buffer = access.buffer
        touched = volume(access.axes)
        traffic[buffer] = min(traffic[buffer] + touched * buffer.dtype.itemsize, buffer.nbytes)
        aligned[buffer] = math.gcd(aligned.get(buffer, 0), _aligned_rows(each, access))
    width = max((expr.dtype.itemsize for expr in each.exprs), default=1)
    work = each.size * width * (1 if product else each.instructions + 1) / BYTES_COMPUTED
    work += sum(volume(shift.axes) for x in each.accesses for shift in shifts(x))
    cost = work + sum(traffic.values()) / BYTES_MOVED
    return Profile(each, product, cost, traffic, _most_rows(each, product), aligned)


def _aligned_rows(each: Pass, access: Load | Store) -> int:
    rows, rest, index = 1, access.buffer.size, access.index
    for axis in () if is_shifted(access) else each.axes:
        stride, index = index.stride(axis), index.without([axis])
        lowest, highest = index.span
        if stride * axis.extent != rest or lowest < 0 or highest >= stride:
            break
        rows, rest = rows * axis.extent, stride
    return rows


def terms_of_a_partial(each: Pass, product: Product | None) -> int:
    """Return how many terms make it worth keeping a tile's totals in memory."""
    if product is None:
        return 32
    totals = volume([*product.other_rows, product.rows, product.columns])
    worth = 256 if totals <= 1 << 14 else 512 if totals <= 1 << 16 else 2048
    return worth if volume(each.reduced) >= 4 * worth else 256  # or threads would lack tiles


def _most_rows(each: Pass, product: Product | None) -> int:
    axes = list(itertools.takewhile(lambda axis: axis not in each.ordered, each.axes))
    for number, axis in enumerate(axes):
        is_reduced = axis in each.reduced
        if is_reduced and each.ordered:
            return volume(axes[:number])
        # A tile must keep whole the axes along which it reuses operands or totals.
        terms = volume(each.reduced.intersection(axes[number + 1 :]))
        if (
            is_reduced
            and terms < terms_of_a_partial(each, product)
            and not each.reduced.issuperset(axes[number:])
        ):
            return volume(axes[: number + 1])
        if product and axis in product[:2]:
            return volume(axes[: number + 1])
    return volume(axes)


def bytes_of_a_row(profiles: Sequence[Profile], rows: int) -> float:
    """Return the memory that one of `rows` rows touches, leaving out what all of them share."""
    return sum(_largest(pair for x in profiles for pair in _varying(x)).values()) / rows


def _varying(of: Profile) -> Iterable[tuple[Buffer, int]]:
    each = of.each
    shared = {of.product.right.buffer} if of.product and of.product.rows in each.axes[:-2] else ()
    return (pair for pair in of.traffic.items() if pair[0] not in shared)


def _largest(pairs: Iterable[tuple[Buffer, int]]) -> dict[Buffer, int]:
    return dict(sorted(pairs, key=lambda pair: pair[1]))
