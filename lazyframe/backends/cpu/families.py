"""Choosing the functions of a module: one for like kernels, even if many sizes of them occur."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Hashable, Iterable, Iterator
from dataclasses import dataclass
from functools import cached_property

from lazyframe.compiler.nests import as_product
from lazyframe.kernel.expr import Expr
from lazyframe.kernel.identity import Outline, Size
from lazyframe.kernel.loops import Kernel, is_plain_loop

# Known sizes give faster code, so each set of them has its own until there are this many.
MANY_SIZES = 6
MANY_PRODUCTS = 16


@dataclass
class Family:
    """Kernels of one shape. Each call is told the sizes whose numbers are in `variable`,
    and the constants that differ among them."""

    members: list[Outline]
    variable: list[int]

    @property
    def model(self) -> Outline:
        """The member that the code is written for."""
        return max(self.members, key=lambda member: member.kernel.cost)

    @cached_property
    def _differing(self) -> list[int]:
        return _differing(member.numbers.values() for member in self.members)

    def variables(self, member: Outline) -> dict[Size, int]:
        return dict(map(list(member.sizes.items()).__getitem__, self.variable))

    def numbers(self, member: Outline) -> dict[Expr, int]:
        return dict(map(list(member.numbers.items()).__getitem__, self._differing))


def _differing(rows: Iterable[Iterable[int]]) -> list[int]:
    return [at for at, column in enumerate(zip(*rows, strict=True)) if len(set(column)) > 1]


def families(kernels: Iterable[Kernel]) -> Iterator[Family]:
    shapes: dict[Hashable, dict[tuple[int, ...], list[Outline]]] = defaultdict(dict)
    for outline in map(Outline, kernels):
        shapes[outline.shape].setdefault(tuple(outline.sizes.values()), []).append(outline)
    for variants in shapes.values():
        members = [member for alike in variants.values() for member in alike]
        passes = members[0].kernel.passes
        many = MANY_PRODUCTS if any(map(as_product, passes)) else MANY_SIZES
        if len(variants) >= (2 if all(map(is_plain_loop, passes)) else many):
            yield Family(members, _differing(variants))
        else:
            yield from (Family(alike, []) for alike in variants.values())
