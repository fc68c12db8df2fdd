"""The dtypes by name, and the functions that ask about them or convert between them."""

import builtins
from typing import Any, NamedTuple

import ml_dtypes
import numpy as np

from lazyframe import dtypes
from lazyframe.dtypes import DType, as_dtype
from lazyframe.errors import DTypeError
from lazyframe.functions.folding import require_choice
from lazyframe.tensor import operands
from lazyframe.tensor.frames import RuntimeNumber
from lazyframe.tensor.operands import NUMBERS, ArrayLike, as_node, as_tensor, new_array
from lazyframe.tensor.storage import wrap
from lazyframe.tensor.tensor import Tensor

__all__ = [
    "astype", "bfloat16", "bool", "bool_", "byte", "can_cast", "cdouble", "complex64", "complex128",
    "csingle", "double", "finfo", "float16", "float32", "float64", "half", "iinfo", "int8", "int16",
    "int32", "int64", "int_", "intc", "intp", "isdtype", "long", "longlong", "promote_types",
    "result_type", "short", "single", "ubyte", "uint", "uint8", "uint16", "uint32", "uint64",
    "uintc", "uintp", "ulong", "ulonglong", "ushort",
]  # fmt: skip


class Scalar:
    """A dtype that can be called to convert, as `np.float32` can. It equals the `dtype` object."""

    def __init__(self, dtype: DType) -> None:
        self.dtype = dtype
        self.__name__ = dtype.name

    def __call__(self, x: ArrayLike = 0, /) -> Tensor:
        return wrap(as_node(x, self.dtype))

    def __eq__(self, other: object) -> builtins.bool:
        return other is not None and self.dtype == other

    def __hash__(self) -> int:
        return hash(self.dtype)

    def __instancecheck__(self, x: object) -> builtins.bool:
        is_scalar = isinstance(x, Tensor) and not x.shape and x.dtype == self.dtype
        return is_scalar or isinstance(x, self.dtype.type)

    def __getattr__(self, name: str) -> Any:
        if name.startswith("_"):
            raise AttributeError(name)
        return getattr(self.dtype, name)

    def __reduce__(self) -> str:
        return self.__name__

    def __repr__(self) -> str:
        return f"lazyframe.{self.dtype}"


bool = bool_ = Scalar(dtypes.BOOL)
int8 = byte = Scalar(dtypes.INT8)
int16 = short = Scalar(dtypes.INT16)
int32 = intc = Scalar(dtypes.INT32)
int64 = int_ = intp = long = longlong = Scalar(dtypes.INT64)
uint8 = ubyte = Scalar(dtypes.UINT8)
uint16 = ushort = Scalar(dtypes.UINT16)
uint32 = uintc = Scalar(dtypes.UINT32)
uint64 = uint = uintp = ulong = ulonglong = Scalar(dtypes.UINT64)
bfloat16 = Scalar(dtypes.BFLOAT16)
float16 = half = Scalar(dtypes.FLOAT16)
float32 = single = Scalar(dtypes.FLOAT32)
float64 = double = Scalar(dtypes.FLOAT64)
complex64 = csingle = Scalar(dtypes.COMPLEX64)
complex128 = cdouble = Scalar(dtypes.COMPLEX128)

KINDS = {
    "bool": dtypes.BOOLEAN,
    "signed integer": dtypes.SIGNED,
    "unsigned integer": dtypes.UNSIGNED,
    "integral": dtypes.INTEGER,
    "real floating": dtypes.FLOATING,
    "complex floating": dtypes.COMPLEX,
    "numeric": dtypes.NUMERIC,
}


class FloatInfo(NamedTuple):
    """The limits of a floating-point dtype."""

    dtype: DType
    bits: int
    eps: float
    epsneg: float
    max: float
    min: float
    smallest_normal: float
    smallest_subnormal: float
    tiny: float
    resolution: float
    precision: int
    nmant: int
    nexp: int
    minexp: int
    maxexp: int


def _dtype_of(x: Any) -> DType:
    """Return the dtype of an array, or the one that `x` names."""
    return as_dtype(x.dtype if isinstance(x, Tensor | np.ndarray | np.generic) else x)


def astype(
    x: ArrayLike,
    /,
    dtype: Any,
    order: str = "K",
    casting: str = "unsafe",
    subok: builtins.bool = True,
    *,
    copy: builtins.bool = True,
    device: object = None,
) -> Tensor:
    """Convert to a dtype. With `copy=False`, a tensor that has it already is returned as it is."""
    x, dtype = as_tensor(x), as_dtype(dtype)
    x = x if device is None else x.to_device(device)
    operands.require_castable(x.dtype, dtype, casting)
    if not copy and x.dtype is dtype:
        return as_tensor(x)
    return (new_array if x._view else wrap)(as_node(x, dtype))


def can_cast(from_: Any, to: Any, casting: str = "safe") -> builtins.bool:
    """Return whether a rule of casting allows a conversion."""
    return operands.can_cast(_dtype_of(from_), as_dtype(to), casting)


def finfo(dtype: Any, /) -> FloatInfo:
    """Return the limits of a floating-point dtype, as Python numbers."""
    own = dtypes.component(_dtype_of(type(dtype) if type(dtype) in NUMBERS else dtype))
    info = ml_dtypes.finfo(own)  # type: ignore[no-untyped-call]
    numbers = (np.asarray(getattr(info, name)).item() for name in FloatInfo._fields[1:])
    return FloatInfo(own, *numbers)


def iinfo(dtype: Any, /) -> np.iinfo[Any]:
    """Return the limits of an integer dtype."""
    return np.iinfo(_dtype_of(type(dtype) if type(dtype) in NUMBERS else dtype))


def isdtype(dtype: Any, kind: Any) -> builtins.bool:
    """Return whether a dtype is a given one, of a named kind, or any in a tuple of those."""
    if isinstance(kind, tuple):
        return any(isdtype(dtype, one) for one in kind)
    if not isinstance(kind, str):
        return as_dtype(dtype) is as_dtype(kind)
    require_choice(kind, KINDS, "a kind of dtype")
    return np.dtype(dtype) in KINDS[kind]


def result_type(*arrays_and_dtypes: Any) -> DType:
    """Return the dtype that arrays, dtypes and Python numbers promote to."""
    if not arrays_and_dtypes:
        raise DTypeError("result_type needs an array or a dtype")
    kinds = [x.kind if isinstance(x, RuntimeNumber) else type(x) for x in arrays_and_dtypes]
    strong = [x for x, kind in zip(arrays_and_dtypes, kinds, strict=True) if kind not in NUMBERS]
    return dtypes.promote(tuple(map(_dtype_of, strong)), tuple(k for k in kinds if k in NUMBERS))


def promote_types(type1: Any, type2: Any, /) -> DType:
    """Return the smallest dtype that holds the values of two."""
    return dtypes.promote((as_dtype(type1), as_dtype(type2)))
