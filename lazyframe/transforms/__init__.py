"""Transforms from nodes to nodes. Reverse mode is `jvp` and then `transpose`."""

from lazyframe.transforms.jvp import jvp
from lazyframe.transforms.transpose import linearized, transpose, vjp

__all__ = ["jvp", "linearized", "transpose", "vjp"]
