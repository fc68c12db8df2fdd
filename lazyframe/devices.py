"""The places where tensors live."""

from __future__ import annotations

from lazyframe.errors import DeviceError

CPU = "cpu"


def devices() -> list[str]:
    """Return the devices that tensors can be put on."""
    return [CPU]


def as_device(device: object) -> str:
    """Return the device that a `device=` argument names, if it is there."""
    if device is None:
        return CPU
    if device not in devices():
        raise DeviceError(f"there is no device {device!r}", remedy=f"Choose one of {devices()}.")
    return str(device)
