"""Choosing the functions of a module: one for like kernels, even if many sizes of them occur."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Hashable, Iterable, Iterator
from dataclasses import dataclass
from functools import cached_property

from lazyframe.compiler.nests import as_product
from lazyframe.kernel.expr import Expr
from lazyframe.kernel.identity import Outline, Size
from lazyframe.kernel.loops import Program, is_plain_loop

# Known sizes give faster code, so each set of them has its own until there are this many.
MANY_SIZES = 6
MANY_PRODUCTS = 16
MINOR_SHARE = 1 / 300  # of a program's time, below which short code matters more than fast code


@dataclass
class Family:
    """Kernels of one shape. Each call is told the sizes whose numbers are in `variable`,
    and the constants that differ among them."""

    members: list[Outline]
    variable: list[int]
    is_minor: bool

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


def families(program: Program) -> Iterator[Family]:
    total = sum(kernel.cost for kernel in program.kernels())
    once = {kernel: kernel.cost for step in program.steps for kernel in step}

    def family(members: list[Outline], variable: list[int]) -> Family:
        cost = sum(once.get(member.kernel, total) for member in members)
        return Family(members, variable, cost < MINOR_SHARE * total)

    shapes: dict[Hashable, dict[tuple[int, ...], list[Outline]]] = defaultdict(dict)
    for outline in map(Outline, program.kernels()):
        shapes[outline.shape].setdefault(tuple(outline.sizes.values()), []).append(outline)
    for variants in shapes.values():
        members = [member for alike in variants.values() for member in alike]
        passes = members[0].kernel.passes
        many = MANY_PRODUCTS if any(map(as_product, passes)) else MANY_SIZES
        if len(variants) >= (2 if all(map(is_plain_loop, passes)) else many):
            yield family(members, _differing(variants))
        else:
            yield from (family(alike, []) for alike in variants.values())
