"""The array API's way of asking what a library can do."""

from typing import Any

from lazyframe.devices import CPU, as_device
from lazyframe.devices import devices as all_devices
from lazyframe.dtypes import ALL, COMPLEX128, FLOAT64, HALF, INT64, DType
from lazyframe.functions.data_types import isdtype
from lazyframe.shapes import MAX_RANK
from lazyframe.tensor.frames import current


class __array_namespace_info__:
    """The capabilities, devices and dtypes of the namespace."""

    def capabilities(self) -> dict[str, Any]:
        """Return what works here. Shapes cannot depend on values while a transform traces."""
        has_values = not current.get().is_tracing
        return {
            "boolean indexing": has_values,
            "data-dependent shapes": has_values,
            "max dimensions": MAX_RANK,
        }

    def default_device(self) -> str:
        """Return the device that new tensors are on."""
        return CPU

    def devices(self) -> tuple[str, ...]:
        """Return the devices that tensors can be put on."""
        return tuple(all_devices())

    def default_dtypes(self, *, device: object = None) -> dict[str, DType]:
        """Return the dtype that each kind of number gets."""
        as_device(device)
        return {
            "real floating": FLOAT64,
            "complex floating": COMPLEX128,
            "integral": INT64,
            "indexing": INT64,
        }

    def dtypes(self, *, device: object = None, kind: Any = None) -> dict[str, DType]:
        """Return the standard's dtypes of a kind, by name."""
        as_device(device)
        standard = sorted(ALL - HALF, key=lambda dtype: dtype.num)
        return {dtype.name: dtype for dtype in standard if kind is None or isdtype(dtype, kind)}
