"""Asking for values, checking them and printing them, in plain and in traced code."""

from __future__ import annotations

import string
from collections.abc import Iterable
from typing import Any

import numpy as np

from lazyframe import runtime, tree
from lazyframe.devices import in_use
from lazyframe.dtypes import BOOL
from lazyframe.graph import Node
from lazyframe.primitives.effects import Print
from lazyframe.primitives.elementwise import cast
from lazyframe.primitives.reductions import PRODUCT, reduce
from lazyframe.primitives.sources import literal
from lazyframe.tensor.frames import PLAIN, RuntimeNumber, current
from lazyframe.tensor.operands import as_node, is_known
from lazyframe.tensor.placing import unclaimed
from lazyframe.tensor.storage import located, read, replace
from lazyframe.tensor.tensor import Tensor
from lazyframe.tracing.frames import PRINTED, require_alive


def evaluate(*trees: Any) -> Any:
    """Compute the tensors in some trees together, and return the tree (a tuple if several).

    It waits for the GPUs to finish, which nothing else does until a value is read.
    """
    if len(trees) == 1 and type(x := trees[0]) is Tensor and x._node and not in_use:
        if x._node.value is not None:
            return x
        if not x._node.scopes and current.get() is PLAIN:
            runtime.compute([x._node])
            return x
    if not _is_computed(trees):
        bases = (located(leaf).base for leaf in tree.leaves(trees) if isinstance(leaf, Tensor))
        nodes = list(map(read, bases))
        require_alive(nodes)
        runtime.compute(filter(is_known, nodes))
    if in_use:
        runtime.wait()
    return trees[0] if len(trees) == 1 else trees


def _is_computed(items: Iterable[Any]) -> bool:
    """Whether a glance shows that there is nothing to do, as after a compiled call."""
    for item in items:
        kind = type(item)
        if kind is Tensor:
            node = item._node or item._view.base._node
            if node.value is None:
                return False
        elif (kind is not list and kind is not tuple) or not _is_computed(item):
            return False
    return True


def check(ok: Any, error: BaseException | type[BaseException]) -> None:
    """Raise `error` unless all of `ok` is true. In compiled code, later writes wait for this."""
    if isinstance(error, type) and issubclass(error, BaseException):
        error = error()
    if not isinstance(error, BaseException):
        raise TypeError(f"check needs an exception to raise, such as ValueError({error!r})")
    node = cast(as_node(ok), BOOL)
    current.get().check(reduce(PRODUCT, node, range(node.ndim)), error)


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
