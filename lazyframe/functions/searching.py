"""Choosing elements by conditions and by positions."""

from __future__ import annotations

from typing import Any

from lazyframe.dtypes import BOOL
from lazyframe.primitives import elementwise
from lazyframe.tensor.operands import ArrayLike, as_node, promoted
from lazyframe.tensor.storage import wrap

__all__ = ["where"]


def where(condition: ArrayLike, x: ArrayLike = None, y: ArrayLike = None, /) -> Any:
    """Return `x` where the condition holds and `y` elsewhere."""
    return wrap(elementwise.where(as_node(condition, BOOL), *promoted(x, y)))
