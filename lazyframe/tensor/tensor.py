"""The tensor: a mutable name for a node, or a view of another tensor.

Its methods only pass on to the namespace, which is still being imported when this module runs.
"""

from __future__ import annotations

import math
from collections.abc import Callable, Iterator
from types import ModuleType
from typing import Any, NamedTuple, TypeAlias

from lazyframe import functions as f
from lazyframe.dtypes import Array, DType
from lazyframe.errors import Absent, ShapeError
from lazyframe.graph import Node
from lazyframe.shapes import Layout, Shape
from lazyframe.tensor.frames import Frame

_Operator: TypeAlias = Callable[["Tensor", Any], "Tensor"]


def _operators(name: str) -> tuple[_Operator, _Operator, _Operator]:
    """Return the methods for `x + y`, `y + x` and `x += y`, given the name of their ufunc."""
    namespace = vars(f)
    return (
        lambda self, other: f.operators.forward(namespace[name], self, other),
        lambda self, other: f.operators.reflected(namespace[name], self, other),
        lambda self, other: f.operators.in_place(namespace[name], self, other),
    )


class _Function:
    """A method that is the namespace's function of its name, which replaces this on first use."""

    def __set_name__(self, owner: type, name: str) -> None:
        self.name = name

    def __get__(self, tensor: Tensor | None, owner: type) -> Callable[..., Tensor]:
        setattr(Tensor, self.name, function := getattr(f, self.name))
        method: Callable[..., Tensor] = function.__get__(tensor, owner)
        return method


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

    def __deepcopy__(self, memo: Any = None) -> Tensor:
        return f.astype(self, self.dtype)

    __copy__ = __deepcopy__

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

    __add__, __radd__, __iadd__ = _operators("add")
    __sub__, __rsub__, __isub__ = _operators("subtract")
    __mul__, __rmul__, __imul__ = _operators("multiply")
    __truediv__, __rtruediv__, __itruediv__ = _operators("divide")
    __floordiv__, __rfloordiv__, __ifloordiv__ = _operators("floor_divide")
    __mod__, __rmod__, __imod__ = _operators("remainder")
    __pow__, __rpow__, __ipow__ = _operators("power")
    __matmul__, __rmatmul__, __imatmul__ = _operators("matmul")
    __lshift__, __rlshift__, __ilshift__ = _operators("left_shift")
    __rshift__, __rrshift__, __irshift__ = _operators("right_shift")
    __and__, __rand__, __iand__ = _operators("bitwise_and")
    __or__, __ror__, __ior__ = _operators("bitwise_or")
    __xor__, __rxor__, __ixor__ = _operators("bitwise_xor")

    def __divmod__(self, other: Any, /) -> tuple[Tensor, Tensor]:
        return f.divmod(self, other)

    def __rdivmod__(self, other: Any, /) -> tuple[Tensor, Tensor]:
        return f.divmod(other, self)

    # Methods that are functions of the namespace too

    all = _Function()
    any = _Function()
    argmax = _Function()
    argmin = _Function()
    argpartition = _Function()
    argsort = _Function()
    astype = _Function()
    choose = _Function()
    clip = _Function()
    copy = _Function()
    cumprod = _Function()
    cumsum = _Function()
    diagonal = _Function()
    dot = _Function()
    max = _Function()
    mean = _Function()
    min = _Function()
    prod = _Function()
    ravel = _Function()
    repeat = _Function()
    round = _Function()
    searchsorted = _Function()
    squeeze = _Function()
    std = _Function()
    sum = _Function()
    swapaxes = _Function()
    take = _Function()
    trace = _Function()
    var = _Function()

    def nonzero(self) -> tuple[Tensor, ...]:
        return f.nonzero(self)

    def conj(self) -> Tensor:
        return f.conj(self) if f.iscomplexobj(self) else self

    conjugate = conj

    def compress(self, condition: Any, *args: Any, **options: Any) -> Tensor:
        return f.compress(condition, self, *args, **options)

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
