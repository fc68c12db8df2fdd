"""The transpose of a view: each element of its input gets the sum of those that view it.

Where windows overlap, that sum is itself one over windows, of the padded cotangent. If the
cotangent is a product, as a convolution's is, only its factors are padded, and no array is made
that has an element for each element of each window.
"""

from __future__ import annotations

import itertools
import math
from collections.abc import Iterator, Sequence
from typing import NamedTuple

from lazyframe.graph import Node
from lazyframe.primitives.elementwise import add
from lazyframe.primitives.products import factors_of, sum_of_products
from lazyframe.primitives.reductions import total
from lazyframe.primitives.views import (
    Update,
    broadcast_to,
    concatenate,
    framed,
    reshape,
    slice_axis,
    view,
    zeros,
)
from lazyframe.shapes import Layout, Shape, contiguous


def unview(x: Node, layout: Layout, shape: Shape) -> Node:
    """Return an array of `shape` in which each element is the sum of those of `x` that view it."""
    if not x.size:
        return zeros(shape, x.dtype)
    factors = factors_of(x) if _overlaps(layout) else [x]
    sizes = (*x.shape, *factors[0].shape[x.ndim :])
    strides = layout.strides + (0,) * (len(sizes) - x.ndim)
    parts = _parts(factors, Layout(sizes, strides, layout.offset))
    result = _placed(*next(parts), shape)
    for part, place in parts:
        result = Update(place)(result, add(view(result, place), part))
    return result


def _placed(x: Node, layout: Layout, shape: Shape) -> Node:
    """Return zeros, with `x` at the places of an injective layout."""
    if x.size < math.prod(shape):
        blank = zeros(shape, x.dtype)
        return framed(blank, layout, x) or Update(layout)(blank, x)
    # The layout is a permutation, so sorting its strides undoes it.
    inverse = contiguous(x.shape)
    for axis, stride in enumerate(layout.strides):
        inverse = inverse.sliced(axis, slice(None, None, -1 if stride < 0 else 1))
    order = sorted(range(x.ndim), key=lambda axis: -abs(layout.strides[axis]))
    return reshape(view(x, inverse.permuted(order)), shape)


class _Overlap(NamedTuple):
    """Two axes that reach the same places: a window's position, and the taps inside it."""

    position: int
    tap: int
    step: int  # the taps that are this far apart fall on one grid of positions,
    gap: int  # at this distance


def _overlaps(layout: Layout) -> list[_Overlap]:
    """Return pairs of axes that overlap. An axis is in one at most, so more may remain."""
    found, reach, last = [], 0, None
    strides = list(map(abs, layout.strides))
    for axis in sorted(range(len(strides)), key=strides.__getitem__):
        if layout.shape[axis] == 1 or not strides[axis]:
            continue
        if strides[axis] <= reach and last is not None:
            tap, position = sorted((last, axis), key=layout.shape.__getitem__)
            unit = math.gcd(strides[tap], strides[position])
            found.append(_Overlap(position, tap, strides[position] // unit, strides[tap] // unit))
            last = None
        else:
            last = axis
        reach += (layout.shape[axis] - 1) * strides[axis]
    return found


def _parts(factors: Sequence[Node], layout: Layout) -> Iterator[tuple[Node, Layout]]:
    """Yield values with injective layouts, which add up to the factors' product at `layout`."""
    overlaps = _overlaps(layout)
    # The first factor stands for the axes along which none varies.
    sizes = zip(layout.shape, factors[0].shape, factors[-1].shape, strict=True)
    first = tuple(size if other == 1 else own for size, own, other in sizes)
    factors = [broadcast_to(factors[0], first), *factors[1:]]
    if not overlaps:
        summed = [i for i, (size, stride) in enumerate(layout.axes()) if size > 1 and not stride]
        a, b = factors[0], factors[-1]
        value = sum_of_products(a, b, summed) if factors[1:] else total(a, summed)
        yield value, layout.permuted([i for i in range(a.ndim) if i not in summed])
        return
    for phases in itertools.product(*(range(min(x.step, layout.shape[x.tap])) for x in overlaps)):
        cuts = {x.tap: slice(at, None, x.step) for x, at in zip(overlaps, phases, strict=True)}
        own, place = list(factors), layout
        rising = ((i, slice(None, None, -1)) for i, s in enumerate(layout.strides) if s < 0)
        for axis, cut in (*rising, *cuts.items()):
            own = [slice_axis(x, axis, cut) if x.shape[axis] > 1 else x for x in own]
            place = place.sliced(axis, cut)
        shape, steps = list(place.shape), list(place.strides)
        for position, tap, _, gap in overlaps:
            shape[position] += gap * (shape[tap] - 1)
            steps[tap] = 0
        place = Layout(tuple(shape), tuple(steps), place.offset)
        yield from _parts([_skewed(x, overlaps, place.shape) for x in own], place)


def _skewed(x: Node, overlaps: Sequence[_Overlap], shape: Shape) -> Node:
    """Return a factor whose positions say where a tap lands, and not where its window starts."""
    own = [overlap for overlap in overlaps if x.shape[overlap.position] > 1]
    for position, tap, _, gap in own:
        sizes = (*x.shape[:position], gap * (shape[tap] - 1), *x.shape[position + 1 :])
        x = concatenate([margin := zeros(sizes, x.dtype), x, margin], position)
    extents, offset = list(x.shape), 0
    strides = [stride * (size > 1) for size, stride in contiguous(x.shape).axes()]
    for position, tap, _, gap in own:
        extents[position], extents[tap] = shape[position], shape[tap]
        strides[tap] -= gap * strides[position]
        offset += gap * (shape[tap] - 1) * strides[position]
    return view(x, Layout(tuple(extents), tuple(strides), offset))
