"""Trees: nested lists, tuples, dicts, named tuples, dataclasses and modules.

As in JAX, None is a tree without leaves, and a dict's leaves come in the order of its sorted keys.
Any class joins in by defining `__tree_flatten__`, which returns its children and some comparable
data, and the class method `__tree_unflatten__(data, children)`.
"""

from __future__ import annotations

import dataclasses
import functools
import threading
from collections.abc import Callable, Iterable
from typing import TYPE_CHECKING, Any, TypeAlias

if TYPE_CHECKING:
    from optree import PyTreeSpec

__all__ = ["flatten", "leaves", "map", "structure", "unflatten"]

IsLeaf: TypeAlias = Callable[[Any], bool] | None

_NAMESPACE = "lazyframe"
_met: set[type] = set()
_lock = threading.Lock()


def flatten(tree: Any, is_leaf: IsLeaf = None) -> tuple[list[Any], PyTreeSpec]:
    """Return a tree's leaves and its structure."""
    import optree  # takes longer to import than most of this library

    def visit(value: Any) -> bool:
        if type(value) not in _met:
            _meet(type(value))
        return is_leaf is not None and is_leaf(value)

    return optree.tree_flatten(tree, visit, namespace=_NAMESPACE)


def unflatten(treedef: PyTreeSpec, leaves: Iterable[Any]) -> Any:
    """Return the tree of a structure that holds `leaves`."""
    return treedef.unflatten(leaves)


def leaves(tree: Any, is_leaf: IsLeaf = None) -> list[Any]:
    """Return a tree's leaves."""
    return flatten(tree, is_leaf)[0]


def structure(tree: Any, is_leaf: IsLeaf = None) -> PyTreeSpec:
    """Return a tree's structure."""
    return flatten(tree, is_leaf)[1]


def map(f: Callable[..., Any], tree: Any, *rest: Any, is_leaf: IsLeaf = None) -> Any:
    """Return the tree of `f` of each leaf, and of what is at its place in the other trees."""
    first, treedef = flatten(tree, is_leaf)
    others = (treedef.flatten_up_to(other) for other in rest)
    return treedef.unflatten(f(*group) for group in zip(first, *others, strict=True))


def is_node_class(cls: type) -> bool:
    """Whether a class that is no built-in container has children."""
    return hasattr(cls, "__tree_flatten__") or dataclasses.is_dataclass(cls)


def _meet(cls: Any) -> None:
    import optree

    with _lock:
        if cls in _met:
            return
        if hasattr(cls, "__tree_flatten__"):
            optree.register_pytree_node_class(cls, namespace=_NAMESPACE)
        elif is_node_class(cls):
            join: Any = functools.partial(_join_fields, cls)
            optree.register_pytree_node(cls, _split_fields, join, namespace=_NAMESPACE)
        _met.add(cls)


@dataclasses.dataclass(frozen=True)
class _Fields:
    """What a dataclass has besides its children."""

    names: tuple[str, ...]
    static: tuple[tuple[str, Any], ...]
    others: dict[str, Any] = dataclasses.field(compare=False)


def _split_fields(value: Any) -> tuple[list[Any], _Fields]:
    fields = {f.name: f.metadata.get("static") for f in dataclasses.fields(value)}
    names = tuple(name for name, is_static in fields.items() if not is_static)
    static = tuple((name, getattr(value, name)) for name in fields if name not in names)
    others = {k: v for k, v in getattr(value, "__dict__", {}).items() if k not in fields}
    return [getattr(value, name) for name in names], _Fields(names, static, others)


def _join_fields(cls: type, fields: _Fields, children: Iterable[Any]) -> Any:
    value: Any = object.__new__(cls)  # `__init__` may refuse gradients, or change them
    pairs = *zip(fields.names, children, strict=True), *fields.static, *fields.others.items()
    for name, child in pairs:
        object.__setattr__(value, name, child)
    return value
