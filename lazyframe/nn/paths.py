"""Walking nested lists, tuples and dicts in their own order, with a dotted path for each item."""

from collections.abc import Callable, Container, Iterable, Iterator
from typing import Any


def join(prefix: str, key: object) -> str:
    return f"{prefix}.{key}" if prefix else str(key)


def _items(value: Any) -> Iterable[tuple[Any, Any]]:
    return value.items() if isinstance(value, dict) else enumerate(value)


def inside(value: Any, path: str, leaves: Container[str] = ()) -> Iterator[tuple[str, Any]]:
    """Yield each item that is no container, or whose path is among `leaves`."""
    if isinstance(value, list | tuple | dict) and path not in leaves:
        for key, item in _items(value):
            yield from inside(item, join(path, key), leaves)
    else:
        yield path, value


def changed(value: Any, path: str, change: Callable[[str, Any], Any]) -> Any:
    """Apply `change` to each item, and copy only the containers in which something changes."""
    if (new := change(path, value)) is not value or not isinstance(value, list | tuple | dict):
        return new
    items = {key: changed(item, join(path, key), change) for key, item in _items(value)}
    if all(item is value[key] for key, item in items.items()):
        return value
    if isinstance(value, dict):
        return value | items
    return getattr(value, "_make", type(value))(items.values())
