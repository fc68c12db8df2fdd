"""Modules that hold others, under the keys that PyTorch gives them."""

from collections.abc import Iterable, Iterator, Mapping
from typing import Any, Self

import lazyframe as lf
from lazyframe.nn.module import Module


class _Container(Module):
    """Its items are attributes, so that paths and the guards of `compile` need nothing more."""

    def _items(self) -> dict[str, Any]:
        return {
            name: x
            for name, x in vars(self).items()
            if name.isdecimal() or (isinstance(x, Module | lf.Tensor) and self._holds(x))
        }

    def _holds(self, item: Any) -> bool:
        return isinstance(item, Module)

    def _put(self, key: str, item: Any) -> None:
        if isinstance(item, type) and issubclass(item, Module):
            raise TypeError(
                f"{item.__name__} is a class: make a layer of it with {item.__name__}()"
            )
        if not (self._holds(item) or (key.isdecimal() and (callable(item) or item is None))):
            raise TypeError(f"a {type(self).__name__} cannot hold a {type(item).__name__}")
        if "." in key or hasattr(type(self), key):
            raise KeyError(f"{key!r} has a dot in it, or is taken by {type(self).__name__} itself")
        setattr(self, key, item)

    def __len__(self) -> int:
        return len(self._items())


class ModuleList(_Container):
    """A list of modules."""

    def __init__(self, modules: Iterable[Any] | None = None) -> None:
        self.extend(modules or ())

    def append(self, module: Any) -> Self:
        """Add an item at the end."""
        taken = (int(name) + 1 for name in vars(self) if name.isdecimal())  # a slice keeps its keys
        self._put(str(max([len(self), *taken])), module)
        return self

    def extend(self, modules: Iterable[Any]) -> Self:
        """Add items at the end."""
        for module in list(modules):
            self.append(module)
        return self

    def insert(self, index: int, module: Any) -> Self:
        """Add an item before an index."""
        items = list(self.append(module))
        items.insert(index, items.pop())
        return self._renumbered(items)

    def pop(self, key: int = -1) -> Any:
        """Remove the item at an index, and return it."""
        item = self[key]
        del self[key]
        return item

    def __iter__(self) -> Iterator[Any]:
        return iter(self._items().values())

    def __getitem__(self, index: int | slice) -> Any:
        found = list(self)[index]
        return ModuleList(found) if isinstance(index, slice) else found

    def __setitem__(self, index: int, module: Any) -> None:
        self._put(list(self._items())[index], module)

    def __delitem__(self, index: int | slice) -> None:
        items = list(self)
        del items[index]
        self._renumbered(items)

    def _renumbered(self, items: list[Any]) -> Self:
        for name in self._items():
            delattr(self, name)
        return self.extend(items)


class Sequential(ModuleList):
    """Modules or functions, or one dict of modules, each applied to the result of the last."""

    def __init__(self, *layers: Any) -> None:
        if len(layers) == 1 and isinstance(layers[0], Mapping):
            for name, layer in layers[0].items():
                self._put(name, layer)
        else:
            self.extend(layers)

    def forward(self, input: Any) -> Any:
        for layer in self:
            input = layer(input)
        return input

    def __getitem__(self, index: int | slice) -> Any:
        items = list(self._items().items())
        return Sequential(dict(items[index])) if isinstance(index, slice) else items[index][1]


class ModuleDict(_Container):
    """A dict of modules."""

    def __init__(self, modules: Any = None) -> None:
        self.update(modules or ())

    def update(self, modules: Any) -> None:
        """Set the items of a mapping, or of some pairs."""
        for key, module in dict(modules).items():
            self[key] = module

    def keys(self) -> Iterable[str]:
        """Return the names."""
        return self._items().keys()

    def values(self) -> Iterable[Any]:
        """Return the items."""
        return self._items().values()

    def items(self) -> Iterable[tuple[str, Any]]:
        """Return each name with its item."""
        return self._items().items()

    def __iter__(self) -> Iterator[str]:
        return iter(self._items())

    def __getitem__(self, key: str) -> Any:
        return self._items()[key]

    def __setitem__(self, key: str, module: Any) -> None:
        self._put(key, module)

    def __delitem__(self, key: str) -> None:
        del vars(self)[key]


class ParameterList(ModuleList):
    """A list of parameters."""

    def _holds(self, item: Any) -> bool:
        return isinstance(item, lf.Tensor)

    def __getitem__(self, index: int | slice) -> Any:
        return list(self)[index]


class ParameterDict(ModuleDict):
    """A dict of parameters. As in PyTorch, those of a plain dict go in by their sorted keys."""

    def update(self, modules: Any) -> None:
        super().update(sorted(modules.items()) if type(modules) is dict else modules)

    def _holds(self, item: Any) -> bool:
        return isinstance(item, lf.Tensor)
