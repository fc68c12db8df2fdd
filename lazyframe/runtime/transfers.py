"""Moving values between devices. A node on a GPU holds a `DeviceArray`, and any other NumPy's."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

import numpy as np

from lazyframe.devices import Cuda, in_use

if TYPE_CHECKING:
    from lazyframe.backends.cuda.driver import Gpu


def gpu_of(device: Cuda) -> Gpu:
    from lazyframe.backends.cuda.driver import open_gpu  # which imports CuPy

    return open_gpu(device)


def moved(array: Any, device: str | None) -> Any:
    """Return an array's values on a device: the array itself, if it is there already."""
    if type(device) is not Cuda:
        return np.asarray(array)
    with gpu_of(device) as gpu:
        return gpu.own(array)


def wait() -> None:
    """Return when the GPUs have done all that they were given."""
    for device in list(in_use):
        gpu_of(device).wait()
