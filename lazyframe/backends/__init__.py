"""Back ends, which turn graphs into executables."""

from __future__ import annotations

import importlib
from collections.abc import Callable, Sequence
from typing import Protocol, TypeAlias

from lazyframe.devices import Cuda
from lazyframe.dtypes import Array
from lazyframe.graph import Graph
from lazyframe.transforms.operations import with_kernels

Executable: TypeAlias = Callable[..., Sequence[Array]]


class Backend(Protocol):
    """What `register_backend` takes."""

    def compile(self, graph: Graph) -> Executable:
        """Return a function from an array for each input to an array for each output.

        All are C-ordered and aligned. No two outputs share memory, and none shares it with an
        input or a constant, unless `graph.overwrites` allows that.
        """


_BUILT_IN = {
    "interpreter": "lazyframe.backends.interpreter",
    "cpu": "lazyframe.backends.cpu.backend",
}
_registered: dict[str, Backend] = {}


def register_backend(name: str, backend: Backend) -> None:
    """Make a back end available to `compile(fn, backend=name)`."""
    if name in (*_BUILT_IN, "cuda") or name in _registered:
        raise ValueError(f"there is already a back end named {name!r}")
    if not callable(getattr(backend, "compile", None)):
        raise TypeError("a back end needs a method compile(graph)")
    _registered[name] = backend


def find_backend(name: str) -> Backend:
    """Return a back end by its name. A built-in one is a module, imported on first use."""
    if name in _BUILT_IN:
        return importlib.import_module(_BUILT_IN[name])
    if name not in _registered:
        raise ValueError(f"there is no back end {name!r}: choose from {[*_BUILT_IN, *_registered]}")
    return _registered[name]


def compile_on(device: str, graph: Graph) -> Executable:
    """Compile a graph with a device's own back end, and its kernels for custom operations."""
    if type(device) is Cuda:
        from lazyframe.backends.cuda import backend  # which imports CuPy

        return backend.compile(graph, device)
    return find_backend("cpu").compile(with_kernels(graph, "cpu"))
