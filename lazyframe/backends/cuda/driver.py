"""A GPU's stream, memory, code and graphs, through CuPy."""

from __future__ import annotations

import math
import threading
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import cupy
import numpy as np

from lazyframe.backends import memory
from lazyframe.devices import Cuda, as_device
from lazyframe.dtypes import UINT8, Array, DType, as_dtype
from lazyframe.errors import DeviceMemoryError
from lazyframe.shapes import Layout, Shape, contiguous

LARGEST_STAGED = 64 << 10  # bytes, which the driver takes from the host without waiting
SHARED_ARENA_BYTES = 32 << 20


@dataclass(eq=False, slots=True)
class DeviceArray:
    """A C-ordered array on a GPU. It keeps `owner`, whose memory it is, alive."""

    gpu: Gpu
    owner: Any
    address: int
    shape: Shape
    dtype: DType

    @property
    def nbytes(self) -> int:
        return math.prod(self.shape) * self.dtype.itemsize

    def __array__(self, dtype: Any = None, copy: bool | None = None) -> Array:
        """Wait for the values, and return a copy of them on the host."""
        array = memory.allocator(self.shape, self.dtype)()
        with self.gpu as gpu:
            gpu.copy(array.ctypes.data, self.address, array.nbytes)
            gpu.wait()
        return np.asarray(array, dtype)

    def __bool__(self) -> bool:
        return bool(self.__array__())

    def reshape(self, shape: Shape) -> DeviceArray:
        """Return the same memory in another shape. Only one of the two may be used afterwards."""
        return DeviceArray(self.gpu, self.owner, self.address, shape, self.dtype)

    def copy(self, part: Layout | None = None) -> DeviceArray:
        """Return a copy of all the elements, or of a contiguous part."""
        shape, _, start = part or contiguous(self.shape)
        with self.gpu as gpu:
            new = gpu.empty(shape, self.dtype)
            gpu.copy(new.address, self.address + start * self.dtype.itemsize, new.nbytes)
        return new

    def assign(self, source: DeviceArray | Array) -> None:
        """Overwrite the elements with those of a C-ordered array, which may change afterwards."""
        with self.gpu as gpu:
            if isinstance(source, DeviceArray):
                gpu.copy(self.address, source.address, self.nbytes)
            elif source.nbytes <= LARGEST_STAGED:
                # The driver would read page-locked memory only later, and a copy is never that.
                staged = source.copy()
                gpu.copy(self.address, staged.ctypes.data, staged.nbytes)
            else:
                gpu.copy(self.address, source.ctypes.data, source.nbytes)
                gpu.wait()

    def as_cupy(self, layout: Layout | None = None) -> Any:
        """Return CuPy's view of all the elements, or of some."""
        shape, strides, offset = layout or contiguous(self.shape)
        width = self.dtype.itemsize
        whole = cupy.cuda.UnownedMemory(self.address, self.nbytes, self, self.gpu.device.number)
        start = cupy.cuda.MemoryPointer(whole, offset * width if math.prod(shape) else 0)
        return cupy.ndarray(shape, self.dtype, start, tuple(stride * width for stride in strides))

    def exported(self, layout: Layout | None, **options: Any) -> Any:
        """Return a DLPack capsule. The consumer's stream waits for the current one."""
        with self.gpu as gpu:
            if options["stream"] == -1:  # it waits for none, and cannot know of ours
                gpu.wait()
            return self.as_cupy(layout).__dlpack__(**options)


class Gpu:
    """One device. Its methods are for use inside `with`, which makes its stream current.

    All work is on that one stream, so memory can be reused as soon as it is freed. The stream is
    ordered with CUDA's default one, on which CuPy and PyTorch work unless they are told otherwise.
    """

    def __init__(self, device: Cuda) -> None:
        self.device = device
        self._lock = threading.RLock()
        self._handle = cupy.cuda.Device(device.number)
        self._modules: dict[str, Any] = {}  # never unloaded, as that might strike during a capture
        self._arena: DeviceArray | None = None
        with self._handle:
            self.architecture = f"sm_{self._handle.compute_capability}"
            self.stream = cupy.cuda.Stream(non_blocking=False)
            # Capturing the other would fail any thread that used the default stream meanwhile.
            self._recorder = cupy.cuda.Stream(non_blocking=True)

    def __enter__(self) -> Gpu:
        self._lock.acquire()
        try:
            self._handle.__enter__()
            self.stream.__enter__()
        except BaseException:
            self._lock.release()
            raise
        return self

    def __exit__(self, *_: object) -> None:
        try:
            self.stream.__exit__()
            self._handle.__exit__()
        finally:
            self._lock.release()

    def wait(self) -> None:
        """Return when all work so far is done."""
        self.stream.synchronize()

    def empty(self, shape: Shape, dtype: DType) -> DeviceArray:
        """Return a new array, which is aligned for any vector."""
        nbytes = math.prod(shape) * dtype.itemsize
        try:
            block = cupy.cuda.alloc(min(nbytes, 1 << 60))  # more would wrap around
        except MemoryError:
            raise DeviceMemoryError(
                f"{self.device} is out of memory: it has no room for {nbytes:,} bytes",
                remedy="Delete tensors that are no longer needed, or work on smaller batches.",
            ) from None
        return DeviceArray(self, block, block.ptr, shape, dtype)

    def arena(self, nbytes: int) -> DeviceArray:
        """Return memory for one call's temporaries. Calls that need little all get the same."""
        if nbytes > SHARED_ARENA_BYTES:
            return self.empty((nbytes,), UINT8)
        if self._arena is None:
            self._arena = self.empty((SHARED_ARENA_BYTES,), UINT8)
        return self._arena

    def upload(self, array: Array) -> DeviceArray:
        new = self.empty(array.shape, as_dtype(array.dtype))
        new.assign(np.asarray(array, order="C"))
        return new

    def own(self, array: Any) -> DeviceArray:
        """Return an array from any device as one on this: itself, or a copy."""
        is_own = type(array) is DeviceArray and array.gpu is self
        return array if is_own else self.upload(np.asarray(array))

    def copy(self, target: int, source: int, nbytes: int) -> None:
        """Copy between two addresses, by which the driver tells the host from the device."""
        if nbytes:
            runtime = cupy.cuda.runtime
            runtime.memcpyAsync(target, source, nbytes, runtime.memcpyDefault, self.stream.ptr)

    def spanned(self, array: Any) -> tuple[DeviceArray, Layout]:
        """Return the memory from a CuPy array's first element to its last, and its layout there."""
        dtype = as_dtype(array.dtype)
        if any(x % dtype.itemsize for x in array.strides):
            raise ValueError("this array's memory is unaligned, and cannot be shared")
        layout = Layout(array.shape, tuple(stride // dtype.itemsize for stride in array.strides))
        lowest, highest = layout.span if layout.size else (0, -1)
        start = array.data.ptr + lowest * dtype.itemsize
        span = DeviceArray(self, array, start, (highest - lowest + 1,), dtype)
        return span, layout._replace(offset=-lowest)

    def imported(self, producer: Any) -> tuple[DeviceArray, Layout]:
        """Do what `spanned` does for any DLPack producer, after the work that it has queued."""
        return self.spanned(cupy.from_dlpack(producer))

    def module(self, source: str) -> Any:
        """Return CUDA C, loaded. A kernel is `get_function(name)(grid, block, args, stream=)`."""
        from lazyframe.backends.cuda import nvrtc

        if source not in self._modules:
            module = cupy.cuda.Module()
            module.load(nvrtc.cubin(source, self.architecture))
            self._modules[source] = module
        return self._modules[source]

    def capture(self, work: Callable[[Any], None]) -> Any:
        """Return a graph of what `work(stream)` launches. It keeps no memory alive."""
        self._recorder.begin_capture()
        try:
            work(self._recorder)
        finally:
            graph = self._recorder.end_capture()
        return graph


_opened: dict[Cuda, Gpu] = {}


def open_gpu(device: Cuda) -> Gpu:
    """Return the one `Gpu` of a device."""
    return _opened.get(device) or _opened.setdefault(device, Gpu(device))


def current_gpu() -> Gpu:
    """Return the GPU that a host step runs on."""
    device: Any = as_device(f"cuda:{cupy.cuda.runtime.getDevice()}")
    return open_gpu(device)
