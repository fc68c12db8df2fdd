"""Printing from traced code."""

from __future__ import annotations

import string
from typing import Any

import numpy as np

from lazyframe import runtime, tree
from lazyframe.dtypes import BOOL
from lazyframe.graph import Node, constant
from lazyframe.primitives.effects import Print
from lazyframe.primitives.sources import literal
from lazyframe.tensor.frames import RuntimeNumber, current
from lazyframe.tensor.operands import as_node, is_known
from lazyframe.tensor.placing import unclaimed
from lazyframe.tensor.storage import read, replace, wrap
from lazyframe.tensor.tensor import Tensor

# Prints and collectives write this tensor. As outer state of transforms, it keeps them in order.
PRINTED = wrap(constant(np.array(True), BOOL))


def debug_print(fmt: Any, /, *args: Any, **kwargs: Any) -> None:
    """Print `fmt.format(...)` each time the code runs. With no fields in `fmt`, do as `print`."""
    if not isinstance(fmt, str) or all(x[1] is None for x in string.Formatter().parse(fmt)):
        fmt, args = " ".join(["{}"] * (1 + len(args))), (fmt, *args)
    leaves, structure = tree.flatten((args, kwargs))
    is_array = [isinstance(x, Tensor | np.ndarray | RuntimeNumber) for x in leaves]
    nodes = [as_node(x) for x, wanted in zip(leaves, is_array, strict=True) if wanted]
    leaves = [None if wanted else x for x, wanted in zip(leaves, is_array, strict=True)]

    def render(*arrays: Any) -> str:
        values = iter(arrays)
        filled: Any = structure.unflatten(next(values) if x is None else x for x in leaves)
        return str(fmt.format(*filled[0], **filled[1]))

    # A format that does not suit the values is refused on this line, and not at each call.
    render(*(np.broadcast_to(np.zeros((), x.dtype), x.shape)[()] for x in nodes))
    frame = current.get()
    if not frame.prints(fmt):
        return
    token = Print(fmt, render)(last_token(), frame.running() or literal(True, BOOL), *nodes)
    if is_known(token):
        runtime.compute([token])
    pass_on(token)


def last_token() -> Node:
    """Return the token of the last effect, which may date from before any GPU was in use."""
    return unclaimed(read(PRINTED))


def pass_on(token: Node) -> None:
    """Make the next effect follow the one that gave a token, on whichever device it is."""
    replace(PRINTED, unclaimed(token))
