"""Arithmetic on computed scalars, done at once: that costs less than evaluating it later."""

from __future__ import annotations

import numpy as np

from lazyframe import config
from lazyframe.devices import Cuda
from lazyframe.dtypes import Array
from lazyframe.graph import Node
from lazyframe.primitives.elementwise import Broadcasting
from lazyframe.primitives.sources import Literal

_IS_ALLOWED = config.tier() == "auto"


def settle_scalar(node: Node) -> bool:
    """Give a new 0-d node its value, if it is elementwise work on computed ones."""
    if not _IS_ALLOWED or not node.inputs or type(node.device) is Cuda or not _is_ready(node):
        return False
    with np.errstate(all="ignore"):
        node.settle(np.array(_value(node)))
    return True


def _is_ready(node: Node) -> bool:
    if node.value is not None or type(node.op) is Literal:
        return True
    # A node with an age was left pending before, which ends the search.
    return not node.age and isinstance(node.op, Broadcasting) and all(map(_is_ready, node.inputs))


def _value(node: Node) -> Array:
    if node.value is not None:
        return node.value
    return np.asarray(node.op.reference(*map(_value, node.inputs)))  # type: ignore[attr-defined]
