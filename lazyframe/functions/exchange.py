"""Handing values to Python and to other libraries."""

from __future__ import annotations

import operator
import sys
from collections.abc import Callable
from types import ModuleType
from typing import Any

import numpy as np

from lazyframe.backends import memory
from lazyframe.dtypes import Array
from lazyframe.tensor import sharing
from lazyframe.tensor.operands import concrete, from_array, is_known, new_array
from lazyframe.tensor.storage import read, wrap
from lazyframe.tensor.tensor import Tensor

API_VERSIONS = ("2021.12", "2022.12", "2023.12", "2024.12", "2025.12")


def peek(tensor: Tensor) -> Array:
    """Return the values for a look that no gradient could pass through."""
    return concrete(read(tensor))


def values(tensor: Tensor) -> Array:
    """Return the values, which must not be changed, for use outside the library."""
    return concrete(read(tensor), leaves_graph=True)


def index(tensor: Tensor) -> int:
    if tensor.shape or tensor.dtype.kind not in "iu":
        raise TypeError(f"a {read(tensor).type} is no index: that takes a 0-d integer")
    return operator.index(peek(tensor))


def describe(tensor: Tensor, style: Callable[[Array], str] = repr) -> str:
    node = read(tensor)
    if not is_known(node):
        return f"Tensor(<traced {node.type}>)"
    if style is str:
        return str(concrete(node))
    text = repr(concrete(node)).removeprefix("array")
    return "Tensor" + text.replace("\n ", "\n  ")


def to_numpy(tensor: Tensor, dtype: Any, copy: bool | None) -> Array:
    if copy is not False:
        return np.array(values(tensor), dtype)
    view = np.asarray(values(tensor), dtype, copy=False).view()
    view.flags.writeable = False
    return view


def to_dlpack(tensor: Tensor, copy: bool | None, options: dict[str, Any]) -> Any:
    array = sharing.shared_array(tensor) if copy is False else memory.copy(values(tensor))
    return sharing.export_dlpack(array, **options)


def unpickle(array: Array, is_base: bool) -> Tensor:
    return (wrap if is_base else new_array)(from_array(memory.copy(array)))


def namespace(api_version: str | None) -> ModuleType:
    if api_version is not None and api_version not in API_VERSIONS:
        raise ValueError(f"there is no array API {api_version!r}: choose from {API_VERSIONS}")
    return sys.modules["lazyframe"]
