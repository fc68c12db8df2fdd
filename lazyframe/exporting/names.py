"""Names for arguments and for state, from the ways by which the function came to them."""

from __future__ import annotations

import re
from collections.abc import Container, Iterable, Iterator
from typing import Any

from lazyframe import nn, random, tree
from lazyframe.tensor.storage import located
from lazyframe.tensor.tensor import Tensor
from lazyframe.tracing.compile.places import CELL, Place
from lazyframe.tracing.compile.trace import Trace


def distinct(wishes: Iterable[str]) -> list[str]:
    """Return the names, with a number after any that is taken."""
    taken: dict[str, None] = {}
    for wish in wishes:
        others = (f"{wish}_{number}" for number in range(2, len(taken) + 3))
        taken[next(x for x in others if x not in taken) if wish in taken else wish] = None
    return list(taken)


def of_leaves(trees: dict[str, Any]) -> list[str]:
    """Return a name for each leaf of some named trees, which may be a part of a C identifier."""
    paths = (path for name, value in trees.items() for path in _paths(name, value))
    return distinct(re.sub(r"[^a-zA-Z0-9]+", "_", path).strip("_") for path in paths)


def _paths(name: str, value: Any) -> Iterator[str]:
    if isinstance(value, nn.Module):
        yield from (f"{name}.{path}" for path, _ in value.named_parameters())
        return
    children, structure = tree.flatten(value, lambda x: x is not value)
    if structure.is_leaf():
        yield name
        return
    keys = getattr(value, "_fields", structure.entries())
    for key, child in zip(keys, children, strict=True):
        yield from _paths(f"{name}.{key}", child)


def path(place: Place | None) -> str:
    """Return the dotted way to a place from the nearest variable."""
    keys: list[str] = []
    while place and place.parent:
        keys.insert(0, place.name or str(place.source.key))
        if place.source.access is CELL:
            break
        place = place.parent
    return ".".join(key for key in keys if not key.startswith("__"))


def of_state(trace: Trace, given: Container[int]) -> dict[str, Tensor]:
    """Return by name the outer tensors of a trace that are not `given`.

    If there is one model, its tensors have the names of its `state_dict`, and those that the
    function did not use are kept too if it used others of their layer. So its files load.
    """
    used = {key: outer.base for key, outer in trace.outers.items() if key not in given}
    places = [x for x in trace.watch.places.values() if not x.same_as]
    modules = [x for x in places if isinstance(x.value, nn.Module)]
    inner = {id(module) for x in modules for module in x.value.modules()[1:]}
    models = {x: _used_part(x.value, used) for x in modules if id(x.value) not in inner}
    models = {place: part for place, part in models.items() if part}

    found: dict[int, tuple[str, Tensor]] = {}
    for place, part in models.items():
        for key, base in part.items():
            found.setdefault(id(base), (f"{path(place)}.{key}" if len(models) > 1 else key, base))
    others = [(path(x), located(x.value).base) for x in places if isinstance(x.value, Tensor)]
    others.append(("random.state", random.global_generator.state))
    for name, base in (*others, *(("state", base) for base in used.values())):
        if id(base) in used:
            found.setdefault(id(base), (name, base))
    named = [pair for key, pair in found.items() if key not in given]
    wishes = (re.sub(r"[^\w.-]", "_", name).strip(".") or "state" for name, _ in named)
    reserved_and_names = distinct(["__metadata__", *wishes])
    return dict(zip(reserved_and_names[1:], (base for _, base in named), strict=True))


def _used_part(model: nn.Module, used: Container[int]) -> dict[str, Tensor]:
    bases = {key: located(x).base for key, x in model.state_dict().items()}
    layers = {key.rpartition(".")[0] for key, base in bases.items() if id(base) in used}
    return {key: base for key, base in bases.items() if key.rpartition(".")[0] in layers}
