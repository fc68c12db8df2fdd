"""A module is an object with parameters, and a tree of them."""

from __future__ import annotations

import os
import warnings
import weakref
from collections.abc import Callable, Iterable, Iterator, Mapping
from dataclasses import dataclass, field
from typing import Any, NamedTuple, Self

import lazyframe as lf
from lazyframe.nn.paths import changed, inside, join

_replaced: weakref.WeakValueDictionary[int, lf.Tensor] = weakref.WeakValueDictionary()  # by id


class LoadedKeys(NamedTuple):
    """What `load_state_dict` could not pair up."""

    missing_keys: list[str]
    unexpected_keys: list[str]


class Module:
    """The base of layers and models. A subclass sets attributes and defines `forward`.

    Its parameters are the floating-point tensors among its attributes that are not registered as
    buffers or frozen, and those of the modules there. Lists, tuples and dicts may hold either. One
    that is there twice counts once, so tied weights get the sum of their gradients.
    """

    training = True
    _buffer_names: frozenset[str] = frozenset()
    _unsaved_names: frozenset[str] = frozenset()
    _frozen_paths: frozenset[str] = frozenset()
    _shares_buffers = False  # with the module that it is a copy of
    # The paths at which `tree.map` has put leaves that would not pass for parameters.
    _other_leaves: frozenset[str] = frozenset()

    def forward(self, *args: Any, **kwargs: Any) -> Any:
        """Compute the module's result."""
        raise NotImplementedError(f"{type(self).__name__} does not define forward")

    def __call__(self, *args: Any, **kwargs: Any) -> Any:
        if not self._shares_buffers:
            return self.forward(*args, **kwargs)
        shared = {name: vars(self).get(name) for name in self._buffer_names}
        result = self.forward(*args, **kwargs)
        for name, old in shared.items():
            if old is not None and vars(self).get(name) is not old:
                warnings.warn(
                    f"the new {type(self).__name__}.{name} stays in a transform's copy of the "
                    f"module: to change the original's buffer, write self.{name}[...] = value",
                    stacklevel=2,
                )
        return result

    def register_buffer(self, name: str, tensor: Any, persistent: bool = True) -> None:
        """Set an attribute that is not trained. If persistent, it is saved with the parameters."""
        self._buffer_names |= {name}
        if not persistent:
            self._unsaved_names |= {name}
        setattr(self, name, None if tensor is None else lf.asarray(tensor))

    def register_parameter(self, name: str, param: lf.Tensor | None) -> None:
        """Set an attribute to a parameter."""
        setattr(self, name, param)

    def add_module(self, name: str, module: Module | None) -> None:
        """Set an attribute to a module."""
        setattr(self, name, module)

    def named_children(self) -> list[tuple[str, Module]]:
        """Return the modules directly inside this one, each with its path."""
        return [(path, x) for path, x in inside(vars(self), "") if isinstance(x, Module)]

    def children(self) -> list[Module]:
        """Return the modules directly inside this one."""
        return [module for _, module in self.named_children()]

    def named_modules(self, *, remove_duplicate: bool = True) -> list[tuple[str, Module]]:
        """Return this module and all those inside it, each with its dotted path."""
        found: list[tuple[str, Module]] = []
        seen: set[int] = set()

        def visit(path: str, module: Module) -> None:
            seen.add(id(module))
            found.append((path, module))
            for name, child in module.named_children():
                if id(child) not in seen:
                    visit(join(path, name), child)
            if not remove_duplicate:  # only a module inside itself is then left out
                seen.remove(id(module))

        visit("", self)
        return found

    def modules(self) -> list[Module]:
        """Return this module and all those inside it."""
        return [module for _, module in self.named_modules()]

    def get_submodule(self, target: str) -> Module:
        """Return the module at a dotted path."""
        if (found := dict(self.named_modules(remove_duplicate=False)).get(target)) is None:
            raise AttributeError(f"{type(self).__name__} has no module at {target!r}")
        return found

    def apply(self, fn: Callable[[Module], object]) -> Self:
        """Call `fn` on each module inside this one, innermost first, and then on this one."""
        for child in self.children():
            child.apply(fn)
        fn(self)
        return self

    def named_parameters(self, *, recurse: bool = True) -> list[tuple[str, lf.Tensor]]:
        """Return the parameters that are not frozen, each with its dotted path."""
        entries = list(self._entries())
        frozen = {id(x.value) for x in entries if x.is_frozen}
        found: dict[object, tuple[str, lf.Tensor]] = {}
        for x in entries:
            if not recurse and x.owner is not self:
                break
            if x.path in self._other_leaves:
                found[x.path] = x.path, x.value
            elif _is_trainable(x.value) and not x.is_buffer and id(x.value) not in frozen:
                found.setdefault(id(x.value), (x.path, x.value))
        return list(found.values())

    def parameters(self, recurse: bool = True) -> list[lf.Tensor]:
        """Return the parameters that are not frozen, in the order of the tree's leaves."""
        return [parameter for _, parameter in self.named_parameters(recurse=recurse)]

    def named_buffers(self) -> list[tuple[str, lf.Tensor]]:
        """Return the buffers, each with its dotted path."""
        return [(x.path, x.value) for x in self._tensors() if x.is_buffer]

    def buffers(self) -> list[lf.Tensor]:
        """Return the buffers."""
        return [buffer for _, buffer in self.named_buffers()]

    def requires_grad_(
        self, requires_grad: bool = True, *, names: Iterable[str] | None = None
    ) -> Self:
        """Thaw or freeze all parameters, or those at some paths. Frozen ones are no leaves."""
        entries = [x for x in self._tensors(False) if _is_trainable(x.value) and not x.is_buffer]
        tensors = {x.path: id(x.value) for x in entries}
        paths = set(tensors if names is None else [names] if isinstance(names, str) else names)
        if unknown := paths - tensors.keys():
            raise ValueError(f"{type(self).__name__} has no parameters at {sorted(unknown)}")
        chosen = {tensors[path] for path in paths}
        for x in entries:
            if id(x.value) in chosen and x.is_frozen == bool(requires_grad):
                x.owner._frozen_paths ^= {x.own_path}
        return self

    def state_dict(self, *, prefix: str = "") -> dict[str, lf.Tensor]:
        """Return the parameters and buffers by their paths. They are not copied."""
        saved = (x for x in self._tensors(False) if x.name not in x.owner._unsaved_names)
        return {prefix + x.path: x.value for x in saved}

    def load_state_dict(self, state_dict: Mapping[str, Any], strict: bool = True) -> LoadedKeys:
        """Copy arrays into the parameters and buffers. If one does not fit, none is copied.

        One key is enough for a tied weight. Without `strict`, keys may be missing or unexpected.
        """
        if isinstance(state_dict, str | os.PathLike):
            raise TypeError(f"load_state_dict takes a dict: pass lf.load({str(state_dict)!r})")
        own = self.state_dict()
        new = {path: lf.array(state_dict[path]) for path in own if path in state_dict}
        given = {id(own[path]) for path in new}
        missing = [path for path in own if id(own[path]) not in given]
        extra = [path for path in state_dict if path not in own]
        problems = [f"missing keys: {missing}"] * bool(strict and missing)
        problems += [f"unexpected keys: {extra}"] * bool(strict and extra)
        for path, value in new.items():
            if value.shape != own[path].shape:
                problems.append(f"{path} has the shape {own[path].shape}, not {value.shape}")
        if problems:
            raise StateError(f"the state does not fit {type(self).__name__}: {'; '.join(problems)}")
        new = {
            path: x.astype(own[path].dtype).to_device(own[path].device) for path, x in new.items()
        }
        for path, value in new.items():
            own[path][...] = value
        return LoadedKeys(missing, extra)

    def to(self, device: Any = None, dtype: Any = None) -> Self:
        """Move all tensors to a device, or give the floating-point ones a dtype, or both.

        Those that change become new tensors, and an optimizer of the old ones refuses to step.
        """
        if dtype is None and not str(device).startswith(("cpu", "cuda")):
            device, dtype = None, device
        if dtype is not None and not _is_trainable(lf.zeros((), dtype)):
            raise TypeError(f"a module's dtype must be floating point, not {dtype}")
        moved = {}
        for *_, x in self._tensors():
            y = x.astype(dtype, copy=False) if dtype is not None and _is_trainable(x) else x
            moved[id(x)] = y if device is None else y.to_device(device)
            if moved[id(x)] is not x:
                _replaced[id(x)] = x

        def move(_: str, x: Any) -> Any:
            return moved.get(id(x), x)

        modules = {id(module): module for module in self.modules()}
        for module in modules.values():
            vars(module).update(_copied(vars(module), "", move, modules))
        return self

    def cpu(self) -> Self:
        """Return `to("cpu")`."""
        return self.to("cpu")

    def cuda(self, device: int = 0) -> Self:
        """Return `to(f"cuda:{device}")`."""
        return self.to(f"cuda:{device}")

    def half(self) -> Self:
        """Return `to(lf.float16)`."""
        return self.to(lf.float16)

    def bfloat16(self) -> Self:
        """Return `to(lf.bfloat16)`."""
        return self.to(lf.bfloat16)

    def float(self) -> Self:
        """Return `to(lf.float32)`."""
        return self.to(lf.float32)

    def double(self) -> Self:
        """Return `to(lf.float64)`."""
        return self.to(lf.float64)

    def train(self, mode: bool = True) -> Self:
        """Put all modules into training mode, or with False out of it."""
        for module in self.modules():
            module.training = mode
        return self

    def eval(self) -> Self:
        """Take all modules out of training mode."""
        return self.train(False)

    def extra_repr(self) -> str:
        """Return the settings that `repr` shows: by default the numbers and strings."""
        return ", ".join(
            f"{name}={value!r}"
            for name, value in vars(self).items()
            if not name.startswith("_") and name != "training"
            if all(isinstance(x, int | float | str) for _, x in inside(value, name))
        )

    def __repr__(self) -> str:
        parts = [f"({path}): {x!r}" for path, x in self.named_children()]
        body = "".join(f"\n{text}".replace("\n", "\n  ") for text in parts)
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

    def _entries(self, remove_duplicate: bool = True) -> Iterator[_Entry]:
        """Yield all that is inside, in PyTorch's order: a module's buffers follow the rest."""
        for prefix, module in self.named_modules(remove_duplicate=remove_duplicate):
            for name in sorted(vars(module), key=module._buffer_names.__contains__):
                start = join(prefix, name)
                for path, value in inside(vars(module)[name], start, self._other_leaves):
                    yield _Entry(path, module, name, name + path.removeprefix(start), value)

    def _tensors(self, remove_duplicate: bool = True) -> Iterator[_Entry]:
        return (x for x in self._entries(remove_duplicate) if isinstance(x.value, lf.Tensor))


class _Entry(NamedTuple):
    """A value inside a module, and the attribute of the innermost module that holds it."""

    path: str
    owner: Module
    name: str
    own_path: str
    value: Any

    @property
    def is_buffer(self) -> bool:
        return self.name in self.owner._buffer_names

    @property
    def is_frozen(self) -> bool:
        return self.own_path in self.owner._frozen_paths


def Parameter(data: Any, requires_grad: bool = True) -> lf.Tensor:
    """Return a tensor with these values. As an attribute of a module, it is a parameter."""
    if not requires_grad:
        raise NotImplementedError(
            "a tensor cannot be frozen by itself: use register_buffer, "
            "or the module's requires_grad_(False, names=[...])"
        )
    if not _is_trainable(tensor := lf.array(data)):
        raise TypeError(f"a parameter must be floating point, not {tensor.dtype}")
    return tensor


def any_replaced(tensors: Iterable[lf.Tensor]) -> bool:
    """Return whether `Module.to` has put a new tensor in the place of one of these."""
    return bool(_replaced) and any(id(x) in _replaced for x in tensors)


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


def _copied(value: Any, path: str, change: Callable[[str, Any], Any], memo: dict[int, Any]) -> Any:
    """Copy the modules in a value, and the containers on the way to them or to a changed leaf."""

    def visit(path: str, x: Any) -> Any:
        if (new := change(path, x)) is not x or not isinstance(x, Module):
            return new
        if id(x) not in memo:
            memo[id(x)] = copy = object.__new__(type(x))
            vars(copy).update(changed(vars(x), path, visit))
            if x._buffer_names:
                copy._shares_buffers = True
        return memo[id(x)]

    return changed(value, path, visit)
