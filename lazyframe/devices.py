"""The places where tensors live."""

from __future__ import annotations

import functools
import os

from lazyframe.errors import DeviceError

CPU = "cpu"


class Cuda(str):
    """The name of a GPU, of which there is one object. "cuda" is short for "cuda:0"."""

    __hash__ = str.__hash__

    def __eq__(self, other: object) -> bool:
        return str(self) == ("cuda:0" if type(other) is str and other == "cuda" else other)

    def __ne__(self, other: object) -> bool:
        return not self == other

    def __reduce__(self) -> tuple[object, ...]:
        return as_device, (str(self),)

    @property
    def number(self) -> int:
        return int(self.removeprefix("cuda:"))


# The GPUs that the program has named. While there is none, no code needs to look for them.
in_use: set[Cuda] = set()
os.register_at_fork(after_in_child=in_use.clear)  # CUDA does not survive a fork


@functools.cache
def _gpus() -> tuple[list[Cuda], str]:
    """Return the GPUs, or why there is none."""
    try:
        import cupy
    except ImportError as error:
        return [], f"CuPy cannot be imported ({error}). Install lazyframe with the extra cuda."
    try:
        count = cupy.cuda.runtime.getDeviceCount()
    except cupy.cuda.runtime.CUDARuntimeError as error:
        reasons = {
            35: "There is no NVIDIA driver, or it is older than this CUDA.",
            100: "The NVIDIA driver finds no GPU.",
        }
        return [], reasons.get(error.status, f"CUDA cannot start: {error}.")
    return [Cuda(f"cuda:{number}") for number in range(count)], ""


def devices() -> list[str]:
    """Return the devices that tensors can be put on."""
    return [CPU, *_gpus()[0]]


def as_device(device: object) -> str:
    """Return the one object for the device that a `device=` argument names, if it is there."""
    if device is None or (name := str(device)) == CPU:
        return CPU
    found, reason = _gpus() if name.startswith("cuda") else ([], "")
    if name not in found:
        remedy = reason or f"Choose one of {devices()}."
        raise DeviceError(f"there is no device {device!r}", remedy=remedy)
    in_use.add(gpu := found[found.index(name)])  # type: ignore[arg-type]
    return gpu


def mixed(first: str, second: str) -> DeviceError:
    """Return the error for an operation on tensors of two devices."""
    return DeviceError(
        f"one tensor is on {first} and another on {second}", remedy="Move one with to_device."
    )
