"""What C and safetensors call each dtype, and the codes that the C functions return."""

from __future__ import annotations

import json
from typing import Any

from lazyframe.dtypes import BFLOAT16, BOOL, COMPLEX128, HALF, Array, DType, component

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


def c_type(dtype: DType) -> str:
    """Return the type of an element: its bits in half precision, and one part if it is complex."""
    others = {"bool": "bool", "float32": "float", "float64": "double"}
    return "uint16_t" if dtype in HALF else others.get(component(dtype).name, f"{dtype.name}_t")


def file_header(state: dict[str, Array]) -> tuple[dict[str, Any], bytes]:
    """Return the entries of a safetensors file, and all of the file that comes before the data.

    The widest elements are first, which keeps each tensor aligned.
    """
    others = {BOOL: "BOOL", BFLOAT16: "BF16", COMPLEX128: "F64"}  # the format has no complex128
    entries, end = {}, 0
    for name, array in sorted(state.items(), key=lambda item: -item[1].itemsize):
        entries[name] = {
            "dtype": others.get(array.dtype, f"{array.dtype.kind.upper()}{8 * array.itemsize}"),
            "shape": (*array.shape, 2) if array.dtype == COMPLEX128 else array.shape,
            "data_offsets": (end, end := end + array.nbytes),
        }
    text = json.dumps(entries, ensure_ascii=False, separators=(",", ":")).encode()
    text += b" " * (-len(text) % 8)
    return entries, len(text).to_bytes(8, "little") + text
