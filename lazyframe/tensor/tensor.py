"""The tensor: a mutable name for a node, or a view of another tensor.

Its methods only pass on to the namespace, which is still being imported when this module runs.
"""

from __future__ import annotations

import math
from collections.abc import Iterator
from types import ModuleType
from typing import Any, NamedTuple

from lazyframe import functions as f
from lazyframe.dtypes import Array, DType
from lazyframe.errors import Absent, ShapeError
from lazyframe.graph import Node
from lazyframe.shapes import Layout, Shape
from lazyframe.tensor.frames import Frame


class ViewOf(NamedTuple):
    """Where a view's elements are in its base, which is a tensor that is no view."""

    base: Tensor
    layout: Layout


class Tensor:
    """A lazy array. Calling the class, as NumPy's `ndarray(shape, dtype)`, makes an empty one."""

    __slots__ = ("__weakref__", "_frame", "_node", "_view")
    __array_priority__ = 100

    _node: Node | None  # None for a view
    _view: ViewOf | None
    _frame: Frame

    def __new__(cls, shape: Any, dtype: Any = float, *, order: str | None = None) -> Tensor:
        return f.empty(shape, dtype, order)

    def __class_getitem__(cls, parameters: Any) -> type[Tensor]:
        return cls

    # Attributes

    @property
    def shape(self) -> Shape:
        return self._view.layout.shape if self._view else self._node.shape  # type: ignore[union-attr]

    @shape.setter
    def shape(self, shape: Any) -> None:
        f.methods.set_shape(self, shape)

    @property
    def dtype(self) -> DType:
        return self._view.base.dtype if self._view else self._node.dtype  # type: ignore[union-attr]

    @property
    def ndim(self) -> int:
        return len(self.shape)

    @property
    def size(self) -> int:
        return math.prod(self.shape)

    @property
    def itemsize(self) -> int:
        return self.dtype.itemsize

    @property
    def nbytes(self) -> int:
        return self.size * self.itemsize

    @property
    def device(self) -> str:
        return f.exchange.device_of(self)

    @property
    def T(self) -> Tensor:
        return f.transpose(self)

    @property
    def mT(self) -> Tensor:
        return f.matrix_transpose(self)

    @property
    def real(self) -> Tensor:
        return f.real(self)

    @real.setter
    def real(self, value: Any) -> None:
        f.real(self)[...] = value

    @property
    def imag(self) -> Tensor:
        return f.imag(self)

    @imag.setter
    def imag(self, value: Any) -> None:
        f.imag(self)[...] = value

    @property
    def flat(self) -> Tensor:
        return f.methods.flat(self)

    @flat.setter
    def flat(self, value: Any) -> None:
        f.put(self, f.arange(self.size), value)

    @property
    def base(self) -> Tensor | None:
        return self._view.base if self._view else None

    @property
    def strides(self) -> Shape:
        return f.methods.strides(self)

    @property
    def flags(self) -> f.methods.Flags:
        return f.methods.flags(self)

    def to_device(self, device: object, /, *, stream: None = None) -> Tensor:
        return f.exchange.to_device(self, device)

    # What PyTorch's and JAX's arrays have

    at = Absent("a tensor has no `at`: assign to it, as in x[i] = value")
    backward = grad = requires_grad = Absent("a tensor keeps no gradient: use lf.grad(function)")
    detach = Absent("a tensor has no `detach`: use lf.stop_gradient(x)")
    numpy = Absent("a tensor has no `numpy`: use numpy.asarray(x)")
    to = cpu = cuda = Absent("a tensor moves with to_device(device), and converts with astype")

    # Items

    def __getitem__(self, key: Any, /) -> Tensor:
        return f.operators.get_item(self, key)

    def __setitem__(self, key: Any, value: Any, /) -> None:
        f.operators.set_item(self, key, value)

    def __len__(self) -> int:
        if not self.shape:
            raise TypeError("a 0-d tensor has no length")
        return self.shape[0]

    def __iter__(self) -> Iterator[Tensor]:
        return map(self.__getitem__, range(len(self)))

    def __contains__(self, value: Any) -> bool:
        return bool(f.any(self == value))

    # Values

    def __bool__(self) -> bool:
        if self.size != 1:
            remedy = "Use lf.any or lf.all."
            raise ShapeError(
                f"a tensor of shape {self.shape} has no one truth value", remedy=remedy
            )
        return bool(f.exchange.peek(self))

    def __int__(self) -> int:
        return int(f.exchange.peek(self))

    def __index__(self) -> int:
        return f.exchange.index(self)

    def __float__(self) -> float:
        return float(f.exchange.values(self))

    def __complex__(self) -> complex:
        return complex(f.exchange.values(self))

    def __round__(self, ndigits: int | None = None) -> Any:
        return round(f.exchange.peek(self).item()) if ndigits is None else f.round(self, ndigits)

    def __trunc__(self) -> int:
        return int(self)

    def is_integer(self) -> bool:
        return float(f.exchange.peek(self)).is_integer()

    def __hash__(self) -> int:
        if self._view or self.shape:
            raise TypeError("only a scalar can be hashed, and this tensor is an array")
        return hash(self.item())

    def tobytes(self, order: Any = "C") -> bytes:
        return f.exchange.values(self).tobytes(order)

    def tofile(self, *args: Any, **options: Any) -> None:
        f.exchange.values(self).tofile(*args, **options)

    def item(self, *index: Any) -> Any:
        return f.exchange.values(self).item(*index)

    def tolist(self) -> Any:
        return f.exchange.values(self).tolist()

    def __repr__(self) -> str:
        return f.exchange.describe(self)

    def __str__(self) -> str:
        return f.exchange.describe(self, str)

    def __format__(self, spec: str) -> str:
        return format(f.exchange.peek(self), spec) if spec else str(self)

    # Protocols

    def __array__(self, dtype: Any = None, copy: bool | None = None) -> Array:
        return f.exchange.to_numpy(self, dtype, copy)

    def __array_namespace__(self, /, *, api_version: str | None = None) -> ModuleType:
        return f.exchange.namespace(api_version)

    def __array_ufunc__(self, ufunc: Any, method: str, *args: Any, **options: Any) -> Any:
        return f.bridge.dispatch_ufunc(ufunc, method, args, options)

    def __array_function__(self, function: Any, types: Any, args: Any, options: Any) -> Any:
        return f.bridge.dispatch(function)(*args, **options)

    def __dlpack__(
        self,
        /,
        *,
        stream: Any = None,
        max_version: tuple[int, int] | None = None,
        dl_device: tuple[int, int] | None = None,
        copy: bool | None = None,
    ) -> Any:
        options = {"stream": stream, "max_version": max_version, "dl_device": dl_device}
        return f.exchange.to_dlpack(self, copy, options)

    def __dlpack_device__(self, /) -> tuple[int, int]:
        return f.exchange.dlpack_device(self)

    def __reduce__(self) -> tuple[Any, ...]:
        return f.exchange.unpickle, (f.exchange.values(self), self._view is None, self.device)

    def __copy__(self) -> Tensor:
        return f.astype(self, self.dtype)

    def __deepcopy__(self, memo: Any) -> Tensor:
        return f.astype(self, self.dtype)

    # Operators

    def __neg__(self) -> Tensor:
        return f.negative(self)

    def __pos__(self) -> Tensor:
        return f.positive(self)

    def __abs__(self) -> Tensor:
        return f.absolute(self)

    def __invert__(self) -> Tensor:
        return f.invert(self)

    def __eq__(self, other: Any, /) -> Tensor:  # type: ignore[override]
        return f.operators.compare(f.equal, self, other)

    def __ne__(self, other: Any, /) -> Tensor:  # type: ignore[override]
        return f.operators.compare(f.not_equal, self, other)

    def __lt__(self, other: Any, /) -> Tensor:
        return f.operators.forward(f.less, self, other)

    def __le__(self, other: Any, /) -> Tensor:
        return f.operators.forward(f.less_equal, self, other)

    def __gt__(self, other: Any, /) -> Tensor:
        return f.operators.forward(f.greater, self, other)

    def __ge__(self, other: Any, /) -> Tensor:
        return f.operators.forward(f.greater_equal, self, other)

    def __add__(self, other: Any, /) -> Tensor:
        return f.operators.forward(f.add, self, other)

    def __radd__(self, other: Any, /) -> Tensor:
        return f.operators.reflected(f.add, self, other)

    def __iadd__(self, other: Any, /) -> Tensor:
        return f.operators.in_place(f.add, self, other)

    def __sub__(self, other: Any, /) -> Tensor:
        return f.operators.forward(f.subtract, self, other)

    def __rsub__(self, other: Any, /) -> Tensor:
        return f.operators.reflected(f.subtract, self, other)

    def __isub__(self, other: Any, /) -> Tensor:
        return f.operators.in_place(f.subtract, self, other)

    def __mul__(self, other: Any, /) -> Tensor:
        return f.operators.forward(f.multiply, self, other)

    def __rmul__(self, other: Any, /) -> Tensor:
        return f.operators.reflected(f.multiply, self, other)

    def __imul__(self, other: Any, /) -> Tensor:
        return f.operators.in_place(f.multiply, self, other)

    def __truediv__(self, other: Any, /) -> Tensor:
        return f.operators.forward(f.divide, self, other)

    def __rtruediv__(self, other: Any, /) -> Tensor:
        return f.operators.reflected(f.divide, self, other)

    def __itruediv__(self, other: Any, /) -> Tensor:
        return f.operators.in_place(f.divide, self, other)

    def __floordiv__(self, other: Any, /) -> Tensor:
        return f.operators.forward(f.floor_divide, self, other)

    def __rfloordiv__(self, other: Any, /) -> Tensor:
        return f.operators.reflected(f.floor_divide, self, other)

    def __ifloordiv__(self, other: Any, /) -> Tensor:
        return f.operators.in_place(f.floor_divide, self, other)

    def __mod__(self, other: Any, /) -> Tensor:
        return f.operators.forward(f.remainder, self, other)

    def __rmod__(self, other: Any, /) -> Tensor:
        return f.operators.reflected(f.remainder, self, other)

    def __imod__(self, other: Any, /) -> Tensor:
        return f.operators.in_place(f.remainder, self, other)

    def __pow__(self, other: Any, /) -> Tensor:
        return f.operators.forward(f.power, self, other)

    def __rpow__(self, other: Any, /) -> Tensor:
        return f.operators.reflected(f.power, self, other)

    def __ipow__(self, other: Any, /) -> Tensor:
        return f.operators.in_place(f.power, self, other)

    def __matmul__(self, other: Any, /) -> Tensor:
        return f.operators.forward(f.matmul, self, other)

    def __rmatmul__(self, other: Any, /) -> Tensor:
        return f.operators.reflected(f.matmul, self, other)

    def __imatmul__(self, other: Any, /) -> Tensor:
        return f.operators.in_place(f.matmul, self, other)

    def __lshift__(self, other: Any, /) -> Tensor:
        return f.operators.forward(f.left_shift, self, other)

    def __rlshift__(self, other: Any, /) -> Tensor:
        return f.operators.reflected(f.left_shift, self, other)

    def __ilshift__(self, other: Any, /) -> Tensor:
        return f.operators.in_place(f.left_shift, self, other)

    def __rshift__(self, other: Any, /) -> Tensor:
        return f.operators.forward(f.right_shift, self, other)

    def __rrshift__(self, other: Any, /) -> Tensor:
        return f.operators.reflected(f.right_shift, self, other)

    def __irshift__(self, other: Any, /) -> Tensor:
        return f.operators.in_place(f.right_shift, self, other)

    def __and__(self, other: Any, /) -> Tensor:
        return f.operators.forward(f.bitwise_and, self, other)

    def __rand__(self, other: Any, /) -> Tensor:
        return f.operators.reflected(f.bitwise_and, self, other)

    def __iand__(self, other: Any, /) -> Tensor:
        return f.operators.in_place(f.bitwise_and, self, other)

    def __or__(self, other: Any, /) -> Tensor:
        return f.operators.forward(f.bitwise_or, self, other)

    def __ror__(self, other: Any, /) -> Tensor:
        return f.operators.reflected(f.bitwise_or, self, other)

    def __ior__(self, other: Any, /) -> Tensor:
        return f.operators.in_place(f.bitwise_or, self, other)

    def __xor__(self, other: Any, /) -> Tensor:
        return f.operators.forward(f.bitwise_xor, self, other)

    def __rxor__(self, other: Any, /) -> Tensor:
        return f.operators.reflected(f.bitwise_xor, self, other)

    def __ixor__(self, other: Any, /) -> Tensor:
        return f.operators.in_place(f.bitwise_xor, self, other)

    def __divmod__(self, other: Any, /) -> tuple[Tensor, Tensor]:
        return f.divmod(self, other)

    def __rdivmod__(self, other: Any, /) -> tuple[Tensor, Tensor]:
        return f.divmod(other, self)

    # Methods that are functions of the namespace too

    def all(self, *args: Any, **options: Any) -> Tensor:
        return f.all(self, *args, **options)

    def any(self, *args: Any, **options: Any) -> Tensor:
        return f.any(self, *args, **options)

    def argmax(self, *args: Any, **options: Any) -> Tensor:
        return f.argmax(self, *args, **options)

    def argmin(self, *args: Any, **options: Any) -> Tensor:
        return f.argmin(self, *args, **options)

    def argpartition(self, *args: Any, **options: Any) -> Tensor:
        return f.argpartition(self, *args, **options)

    def argsort(self, *args: Any, **options: Any) -> Tensor:
        return f.argsort(self, *args, **options)

    def astype(self, *args: Any, **options: Any) -> Tensor:
        return f.astype(self, *args, **options)

    def choose(self, *args: Any, **options: Any) -> Tensor:
        return f.choose(self, *args, **options)

    def clip(self, *args: Any, **options: Any) -> Tensor:
        return f.clip(self, *args, **options)

    def conj(self) -> Tensor:
        return f.conj(self) if f.iscomplexobj(self) else self

    conjugate = conj

    def copy(self, *args: Any, **options: Any) -> Tensor:
        return f.copy(self, *args, **options)

    def cumprod(self, *args: Any, **options: Any) -> Tensor:
        return f.cumprod(self, *args, **options)

    def cumsum(self, *args: Any, **options: Any) -> Tensor:
        return f.cumsum(self, *args, **options)

    def diagonal(self, *args: Any, **options: Any) -> Tensor:
        return f.diagonal(self, *args, **options)

    def dot(self, *args: Any, **options: Any) -> Tensor:
        return f.dot(self, *args, **options)

    def max(self, *args: Any, **options: Any) -> Tensor:
        return f.max(self, *args, **options)

    def mean(self, *args: Any, **options: Any) -> Tensor:
        return f.mean(self, *args, **options)

    def min(self, *args: Any, **options: Any) -> Tensor:
        return f.min(self, *args, **options)

    def prod(self, *args: Any, **options: Any) -> Tensor:
        return f.prod(self, *args, **options)

    def ravel(self, *args: Any, **options: Any) -> Tensor:
        return f.ravel(self, *args, **options)

    def repeat(self, *args: Any, **options: Any) -> Tensor:
        return f.repeat(self, *args, **options)

    def round(self, *args: Any, **options: Any) -> Tensor:
        return f.round(self, *args, **options)

    def searchsorted(self, *args: Any, **options: Any) -> Tensor:
        return f.searchsorted(self, *args, **options)

    def squeeze(self, *args: Any, **options: Any) -> Tensor:
        return f.squeeze(self, *args, **options)

    def std(self, *args: Any, **options: Any) -> Tensor:
        return f.std(self, *args, **options)

    def sum(self, *args: Any, **options: Any) -> Tensor:
        return f.sum(self, *args, **options)

    def swapaxes(self, *args: Any, **options: Any) -> Tensor:
        return f.swapaxes(self, *args, **options)

    def take(self, *args: Any, **options: Any) -> Tensor:
        return f.take(self, *args, **options)

    def trace(self, *args: Any, **options: Any) -> Tensor:
        return f.trace(self, *args, **options)

    def var(self, *args: Any, **options: Any) -> Tensor:
        return f.var(self, *args, **options)

    def compress(self, condition: Any, *args: Any, **options: Any) -> Tensor:
        return f.compress(condition, self, *args, **options)

    def nonzero(self) -> tuple[Tensor, ...]:
        return f.nonzero(self)

    def reshape(self, *shape: Any, **options: Any) -> Tensor:
        return f.reshape(self, shape[0] if len(shape) == 1 else shape, **options)

    def transpose(self, *axes: Any) -> Tensor:
        return f.transpose(self, axes[0] if len(axes) == 1 else axes or None)

    def flatten(self, order: str = "C") -> Tensor:
        return f.copy(f.ravel(self, order))

    def view(self, dtype: Any = None) -> Tensor:
        return f.methods.view(self, dtype)

    # Methods that change the tensor

    def fill(self, value: Any) -> None:
        self[...] = value

    def put(self, indices: Any, values: Any, mode: str = "raise") -> None:
        f.put(self, indices, values, mode)

    def sort(self, *args: Any, **options: Any) -> None:
        self[...] = f.sort(self, *args, **options)

    def partition(self, *args: Any, **options: Any) -> None:
        self[...] = f.partition(self, *args, **options)
