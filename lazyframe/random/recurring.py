"""Compiling the small draws that plain Python repeats, where recording is most of the cost."""

import functools
import inspect
from collections.abc import Callable, Hashable
from dataclasses import dataclass
from typing import Any, Concatenate, ParamSpec, TypeVar

import numpy as np

import lazyframe as lf
from lazyframe.runtime.tiers import lock
from lazyframe.tensor.frames import PLAIN, current
from lazyframe.tensor.tensor import Tensor

DRAWS_BEFORE_COMPILING = 200
LARGEST = 4096  # elements; a larger draw stays lazy, to fuse with what uses it
MOST_KINDS = 256

P = ParamSpec("P")
S = TypeVar("S")


@dataclass(slots=True)
class _Kind:
    draws: int = 0
    compiled: Callable[..., Tensor] | None = None


@functools.lru_cache(maxsize=MOST_KINDS)
def _kind(key: Hashable) -> _Kind:
    return _Kind()


def recurring(method: Callable[Concatenate[S, P], Tensor]) -> Callable[Concatenate[S, P], Tensor]:
    """Wrap a method whose parameters come before `size`."""
    names = list(inspect.signature(method).parameters)[1:]
    parameters = names[: names.index("size")]

    @functools.wraps(method)
    def draw(self: Any, /, *args: P.args, **kwargs: P.kwargs) -> Tensor:
        if current.get() is not PLAIN:
            return method(self, *args, **kwargs)
        given = [*zip(names, args, strict=False), *kwargs.items()]
        try:
            kind = _kind((method, *[(k, _form(x) if k in parameters else x) for k, x in given]))
        except TypeError:  # a list, or a tensor for `out`
            return method(self, *args, **kwargs)
        if kind.compiled:
            with lock:  # or two threads could start from one state
                return kind.compiled(self, *args, **kwargs)
        result = method(self, *args, **kwargs)
        kind.draws += result.size <= LARGEST
        if kind.draws >= DRAWS_BEFORE_COMPILING:
            kind.compiled = lf.compile(method)
        return result

    return draw


def _form(x: Any) -> Any:
    if isinstance(x, Tensor | np.ndarray):
        return x.shape, x.dtype
    return type(x) if type(x) in (int, float, np.int64, np.float64) else x
