"""Tensors for `einops`, which finds its back ends among the subclasses of its own."""

from einops._backends import NumpyBackend

from lazyframe import functions
from lazyframe.tensor.tensor import Tensor


class LazyframeBackend(NumpyBackend):
    """NumPy's back end with the import changed."""

    framework_name = "lazyframe"

    def __init__(self) -> None:
        self.np = functions

    def is_appropriate_type(self, tensor: object) -> bool:
        return isinstance(tensor, Tensor)

    def from_numpy(self, x: object) -> Tensor:
        return functions.asarray(x)

    def to_numpy(self, x: Tensor) -> object:
        return x.__array__()
