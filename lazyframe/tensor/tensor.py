"""The tensor: a mutable name for a node, or a view of another tensor."""

from __future__ import annotations

from typing import NamedTuple

from lazyframe.graph import Node
from lazyframe.shapes import Layout
from lazyframe.tensor.frames import Frame


class ViewOf(NamedTuple):
    """Where a view's elements are in its base, which is a tensor that is no view."""

    base: Tensor
    layout: Layout


class Tensor:
    """A lazy array."""

    __slots__ = ("__weakref__", "_frame", "_node", "_view")

    _node: Node | None  # None for a view
    _view: ViewOf | None
    _frame: Frame
