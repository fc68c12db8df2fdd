"""The operands of `batch` rules, and the rule of primitives that work on stacks."""

from __future__ import annotations

from typing import Any, NamedTuple

from lazyframe.graph import Node
from lazyframe.primitives.base import Host
from lazyframe.primitives.views import broadcast_to, reshape
from lazyframe.shapes import Shape


class Batch(NamedTuple):
    """A value for each of `size` members: along a first axis if `is_mapped`, or one for all."""

    node: Node
    size: int
    is_mapped: bool

    @property
    def shape(self) -> Shape:
        """The shape of one member."""
        return self.node.shape[self.is_mapped :]

    def full(self) -> Node:
        """Return the values along a first axis."""
        return broadcast_to(self.node, (self.size, *self.shape))

    def aligned(self, rank: int) -> Node:
        """Return the values so that they broadcast with a batch of members of `rank` axes."""
        if not self.is_mapped:
            return self.node
        return reshape(self.node, (self.size, *(1,) * (rank - len(self.shape)), *self.shape))


class Stacked(Host):
    """A routine on the last axes of operands whose other axes broadcast."""

    __slots__ = ()

    def batch(self, result: Node, *inputs: Batch, **_: Any) -> Any:
        rank = max(len(x.shape) for x in inputs)
        return self(*(x.aligned(rank) for x in inputs))
