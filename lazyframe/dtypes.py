"""The element types, which are NumPy's own `dtype` objects, and their promotion."""

from __future__ import annotations

import functools
from typing import Any, TypeAlias

import ml_dtypes
import numpy as np

from lazyframe.errors import DTypeError

DType: TypeAlias = np.dtype[Any]
Array: TypeAlias = np.ndarray[Any, Any]
Number: TypeAlias = bool | int | float | complex

BOOL: DType = np.dtype("bool")
INT8: DType = np.dtype("int8")
INT16: DType = np.dtype("int16")
INT32: DType = np.dtype("int32")
INT64: DType = np.dtype("int64")
UINT8: DType = np.dtype("uint8")
UINT16: DType = np.dtype("uint16")
UINT32: DType = np.dtype("uint32")
UINT64: DType = np.dtype("uint64")
BFLOAT16: DType = np.dtype(ml_dtypes.bfloat16)
FLOAT16: DType = np.dtype("float16")
FLOAT32: DType = np.dtype("float32")
FLOAT64: DType = np.dtype("float64")
COMPLEX64: DType = np.dtype("complex64")
COMPLEX128: DType = np.dtype("complex128")

BOOLEAN = frozenset({BOOL})
SIGNED = frozenset({INT8, INT16, INT32, INT64})
UNSIGNED = frozenset({UINT8, UINT16, UINT32, UINT64})
INTEGER = SIGNED | UNSIGNED
HALF = frozenset({FLOAT16, BFLOAT16})
FLOATING = HALF | {FLOAT32, FLOAT64}
COMPLEX = frozenset({COMPLEX64, COMPLEX128})
INEXACT = FLOATING | COMPLEX
REAL = INTEGER | FLOATING
NUMERIC = REAL | COMPLEX
ALL = NUMERIC | BOOLEAN

_CANONICAL = {dtype: dtype for dtype in ALL}


def as_dtype(spec: Any) -> DType:
    """Return the one object for a dtype given in any of NumPy's ways, so that `is` compares."""
    dtype = np.dtype(spec)
    found = _CANONICAL.get(dtype if dtype.isnative else dtype.newbyteorder("="))
    if found is None:
        kinds = {"U": "string", "S": "string", "T": "string", "O": "object", "V": "structured"}
        kind = (kinds | {"M": "date", "m": "time"}).get(dtype.kind, "extended-precision")
        raise DTypeError(
            f"the {kind} dtype {dtype} is not supported", remedy="Keep this data in NumPy."
        )
    return found


def widened(dtype: DType) -> DType:
    """Return the dtype that arithmetic on `dtype` is done in."""
    return FLOAT32 if dtype in HALF else dtype


def component(dtype: DType) -> DType:
    """Return the dtype of the real part."""
    return {COMPLEX64: FLOAT32, COMPLEX128: FLOAT64}.get(dtype, dtype)


def converted(array: Array, dtype: DType) -> Array:
    """Return `array.astype(dtype)`, rounded once. `ml_dtypes` before 0.7 rounds twice."""
    if dtype != BFLOAT16 or np.can_cast(array.dtype, FLOAT32):
        return array.astype(dtype)
    exact = array if array.dtype.kind == "f" else array.astype(np.longdouble)
    single = array.astype(FLOAT32)
    # An odd last bit in place of an inexact even one keeps the second rounding off a false tie.
    is_moved = (single != exact) & (single.view(UINT32) % 2 == 0)
    towards = np.where(exact > single, np.float32("inf"), np.float32("-inf"))
    return np.where(is_moved, np.nextafter(single, towards), single).astype(dtype)


def array_of(values: Any, dtype: DType | None) -> Array:
    """Return `np.array(values, dtype)`, rounded once."""
    return converted(np.array(values), dtype) if dtype is BFLOAT16 else np.array(values, dtype)


@functools.lru_cache(maxsize=4096)
def promote(strong: tuple[DType, ...], weak: tuple[type, ...] = ()) -> DType:
    """Return NumPy 2's common dtype of arrays and of Python numbers of the types `weak`.

    bfloat16 promotes as float16 does, and the two together give float32.
    """
    proxies = [FLOAT16 if dtype == BFLOAT16 else dtype for dtype in strong]
    result = np.result_type(*proxies, *(kind() for kind in weak))
    if result == FLOAT16 and BFLOAT16 in strong:
        return FLOAT32 if FLOAT16 in strong else BFLOAT16
    return _CANONICAL[result]
