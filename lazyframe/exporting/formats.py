"""What C and safetensors call each dtype, and the codes that the C functions return."""

from __future__ import annotations

import json
import struct
from typing import NamedTuple

from lazyframe.dtypes import COMPLEX128, Array


class Names(NamedTuple):
    c: str
    safetensors: str


DTYPES = {
    "bool": Names("bool", "BOOL"),
    **{f"int{bits}": Names(f"int{bits}_t", f"I{bits}") for bits in (8, 16, 32, 64)},
    **{f"uint{bits}": Names(f"uint{bits}_t", f"U{bits}") for bits in (8, 16, 32, 64)},
    "bfloat16": Names("uint16_t", "BF16"),
    "float16": Names("uint16_t", "F16"),
    "float32": Names("float", "F32"),
    "float64": Names("double", "F64"),
    "complex64": Names("float", "C64"),
    "complex128": Names("double", "F64"),  # the format has none, so it is stored as pairs
}

# They count down from -1. A failed check has a positive code.
FAILURES = {
    "bad_argument": "a pointer is null, or an array that is written overlaps another",
    "out_of_memory": "there is not enough memory",
    "file_error": "the file cannot be opened, read or written",
    "damaged_file": "the file is truncated, or is not in the safetensors format",
    "mismatched_file": "the file's names, shapes or dtypes are not those of the state",
}
CODES = {name: -number for number, name in enumerate(FAILURES, 1)}


def described(error: BaseException) -> str:
    """Return what Python would say of an error, on one line."""
    return " ".join(f"{type(error).__name__}: {error}".split()).removesuffix(":")


def stored_shape(array: Array) -> tuple[int, ...]:
    return (*array.shape, 2) if array.dtype == COMPLEX128 else array.shape


def file_order(state: dict[str, Array]) -> list[str]:
    """Return the names with the widest elements first, which keeps each tensor aligned."""
    return sorted(state, key=lambda name: -state[name].itemsize)


def file_header(state: dict[str, Array]) -> bytes:
    """Return all of a safetensors file that comes before the data."""
    entries, end = {}, 0
    for name in file_order(state):
        array = state[name]
        entries[name] = {
            "dtype": DTYPES[array.dtype.name].safetensors,
            "shape": stored_shape(array),
            "data_offsets": (end, end := end + array.nbytes),
        }
    text = json.dumps(entries, ensure_ascii=False, separators=(",", ":")).encode()
    text += b" " * (-len(text) % 8)
    return struct.pack("<Q", len(text)) + text
