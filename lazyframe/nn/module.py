"""A module is an object with parameters, and a tree of them."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Iterator, Mapping
from dataclasses import dataclass, field
from typing import Any, Self

import lazyframe as lf


class Module:
    """The base of layers and models. A subclass sets attributes and defines `forward`.

    Its parameters are the floating-point tensors among its attributes that are not registered as
    buffers, and those of the modules there. Lists, tuples and dicts may hold either. One that is
    there twice counts once, so tied weights get the sum of their gradients.
    """

    training = True
    _buffer_names: frozenset[str] = frozenset()
    # The paths at which `tree.map` has put leaves that would not pass for parameters.
    _other_leaves: frozenset[str] = frozenset()

    def forward(self, *args: Any, **kwargs: Any) -> Any:
        """Compute the module's result."""
        raise NotImplementedError(f"{type(self).__name__} does not define forward")

    def __call__(self, *args: Any, **kwargs: Any) -> Any:
        return self.forward(*args, **kwargs)

    def register_buffer(self, name: str, tensor: lf.Tensor | None) -> None:
        """Set an attribute that is saved with the parameters, but is not trained."""
        self._buffer_names |= {name}
        setattr(self, name, tensor)

    def named_modules(self) -> list[tuple[str, Module]]:
        """Return this module and all those inside it, each with its dotted path."""
        found: dict[int, tuple[str, Module]] = {}
        waiting: list[tuple[str, Module]] = [("", self)]
        while waiting:
            path, module = waiting.pop()
            if id(module) not in found:
                found[id(module)] = path, module
                waiting += reversed([x for x in _members(module, path) if isinstance(x[1], Module)])
        return list(found.values())

    def modules(self) -> list[Module]:
        """Return this module and all those inside it."""
        return [module for _, module in self.named_modules()]

    def named_parameters(self) -> list[tuple[str, lf.Tensor]]:
        """Return the parameters, each with its dotted path."""
        found: dict[object, tuple[str, lf.Tensor]] = {}
        for path, value, is_buffer in self._entries():
            if path in self._other_leaves:
                found[path] = path, value
            elif _is_trainable(value) and not is_buffer:
                found.setdefault(id(value), (path, value))
        return list(found.values())

    def parameters(self) -> list[lf.Tensor]:
        """Return the parameters, in the order of the tree's leaves."""
        return [parameter for _, parameter in self.named_parameters()]

    def state_dict(self) -> dict[str, lf.Tensor]:
        """Return the parameters and buffers by their paths. They are not copied."""
        return {path: value for path, value, _ in self._entries() if isinstance(value, lf.Tensor)}

    def load_state_dict(self, state_dict: Mapping[str, Any], strict: bool = True) -> None:
        """Copy values into the parameters and buffers. If one does not fit, none is copied."""
        own = self.state_dict()
        if strict and own.keys() != state_dict.keys():
            missing, extra = own.keys() - state_dict.keys(), state_dict.keys() - own.keys()
            raise StateError(f"missing keys: {sorted(missing)}; unexpected keys: {sorted(extra)}")
        new = {path: lf.array(state_dict[path]) for path in own if path in state_dict}
        for path, value in new.items():
            if value.shape != own[path].shape:
                raise StateError(f"{path} has the shape {own[path].shape}, not {value.shape}")
        for path, value in new.items():
            own[path][...] = value

    def train(self, mode: bool = True) -> Self:
        """Put all modules into training mode, or with False out of it."""
        for module in self.modules():
            module.training = mode
        return self

    def eval(self) -> Self:
        """Take all modules out of training mode."""
        return self.train(False)

    def extra_repr(self) -> str:
        """Return the settings that `repr` shows."""
        return ""

    def __repr__(self) -> str:
        inside = [f"({path}): {x!r}" for path, x in _members(self, "") if isinstance(x, Module)]
        body = "".join(f"\n{text}".replace("\n", "\n  ") for text in inside)
        return f"{type(self).__name__}({self.extra_repr()}{body}{body[:1]})"

    def __tree_flatten__(self) -> tuple[list[Any], _Skeleton]:
        named = self.named_parameters()
        slots = {path: _Slot(number) for number, (path, _) in enumerate(named)}
        tied = {id(x): slots[path] for path, x in named if isinstance(x, lf.Tensor)}
        module = _copied(self, "", lambda path, x: slots.get(path) or tied.get(id(x), x), {})
        return [x for _, x in named], _Skeleton(tuple(slots), module)

    @classmethod
    def __tree_unflatten__(cls, skeleton: _Skeleton, children: Iterable[Any]) -> Module:
        leaves = list(children)
        module: Module = _copied(
            skeleton.module, "", lambda _, x: leaves[x.number] if type(x) is _Slot else x, {}
        )
        others = frozenset(
            path for path, x in zip(skeleton.paths, leaves, strict=True) if not _is_trainable(x)
        )
        if others != module._other_leaves:
            module._other_leaves = others
        return module

    def _entries(self) -> Iterator[tuple[str, Any, bool]]:
        """Yield each path inside, what is there, and whether that is in a buffer."""
        for prefix, module in self.named_modules():
            for name, attribute in vars(module).items():
                for path, value in _inside(attribute, _join(prefix, name), self._other_leaves):
                    yield path, value, name in module._buffer_names


class StateError(ValueError, RuntimeError):
    """Saved state does not fit a module."""


@dataclass(frozen=True)
class _Slot:
    number: int


@dataclass(frozen=True)
class _Skeleton:
    """A module with slots for its parameters. Its buffers are the original's."""

    paths: tuple[str, ...]
    module: Module = field(compare=False, repr=False)


def _is_trainable(value: Any) -> bool:
    return isinstance(value, lf.Tensor) and value.dtype.kind not in "biu"


def _join(prefix: str, key: object) -> str:
    return f"{prefix}.{key}" if prefix else str(key)


def _items(value: Any) -> Iterable[tuple[Any, Any]]:
    return value.items() if isinstance(value, dict) else enumerate(value)


def _inside(value: Any, path: str, leaves: frozenset[str]) -> Iterator[tuple[str, Any]]:
    if isinstance(value, list | tuple | dict) and path not in leaves:
        for key, item in _items(value):
            yield from _inside(item, _join(path, key), leaves)
    else:
        yield path, value


def _members(module: Module, path: str) -> Iterator[tuple[str, Any]]:
    return _inside(vars(module), path, frozenset())


def _copied(value: Any, path: str, change: Callable[[str, Any], Any], memo: dict[int, Any]) -> Any:
    """Copy the modules in a value, and the containers on the way to them or to a changed leaf."""
    if (changed := change(path, value)) is not value:
        return changed
    if isinstance(value, Module):
        if id(value) not in memo:
            memo[id(value)] = copy = object.__new__(type(value))
            vars(copy).update(_copied(vars(value), path, change, memo))
        return memo[id(value)]
    if not isinstance(value, list | tuple | dict):
        return value
    items = {key: _copied(item, _join(path, key), change, memo) for key, item in _items(value)}
    if all(item is value[key] for key, item in items.items()):
        return value
    if isinstance(value, dict):
        return value | items
    return getattr(value, "_make", type(value))(items.values())
