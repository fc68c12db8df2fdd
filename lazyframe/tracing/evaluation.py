"""Asking for values, and checking them."""

from __future__ import annotations

from collections.abc import Iterable
from typing import Any

from lazyframe import runtime, tree
from lazyframe.devices import in_use
from lazyframe.dtypes import BOOL
from lazyframe.primitives.elementwise import cast
from lazyframe.primitives.reductions import PRODUCT, reduce
from lazyframe.tensor.frames import PLAIN, current
from lazyframe.tensor.operands import as_node, is_known
from lazyframe.tensor.storage import located, read
from lazyframe.tensor.tensor import Tensor
from lazyframe.tracing.frames import require_alive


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
