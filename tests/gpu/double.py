"""Doubles of the parts of CuPy and cuBLAS that the back end uses, on the host's memory.

An array ends at a page that cannot be touched, and holds rubbish when it is new or freed. A graph
replays the arguments that it recorded, and keeps no memory alive.
"""

import collections
import ctypes
import functools
import mmap
import sys
import threading
from types import SimpleNamespace

import cupy as real
import numpy as np

from gpu import arrays, kernels
from lazyframe import runtime
from lazyframe.backends.cuda import cublas, driver, library, nvrtc
from lazyframe.devices import Cuda, in_use
from lazyframe.tracing.compile import forget_executables

MEMORY_BYTES = 1 << 31
counts = collections.Counter()  # of what the host has asked for
_current = threading.local()
_free = collections.defaultdict(list)
_mprotect = ctypes.CDLL(None).mprotect


def _stack(name):
    return vars(_current).setdefault(name, [])


class Device:
    compute_capability = "90"

    def __init__(self, device):
        self.id = device

    def __enter__(self):
        _stack("devices").append(self.id)

    def __exit__(self, *_):
        _stack("devices").pop()


def getDevice():
    return _stack("devices")[-1]


class Stream:
    _all = {}  # noqa: RUF012

    def __init__(self, *, non_blocking):
        self.ptr, self._device, self._captured = 100 + len(self._all), getDevice(), None
        self._all[self.ptr] = self

    def __enter__(self):
        assert getDevice() == self._device
        _stack("streams").append(self)

    def __exit__(self, *_):
        _stack("streams").pop()

    def _queue(self, kind, work):
        assert getDevice() == self._device
        if self._captured is None:
            assert self is _stack("streams")[-1]
            counts[kind] += 1
            work()
        else:
            self._captured.append(work)

    def synchronize(self):
        counts["waits"] += 1

    def begin_capture(self):
        self._captured = []

    def end_capture(self):
        graph, self._captured = Graph(self._captured), None
        return graph


class Graph:
    def __init__(self, nodes):
        self._nodes = nodes

    def launch(self, stream):
        stream._queue("graphs", lambda: [work() for work in self._nodes])


class Module:
    def load(self, cubin):
        self._library = kernels.built(cubin.decode())

    def get_function(self, name):
        def function(grid, block, args, *, stream):
            assert 0 < grid[0] < 1 << 31 and grid == grid[:1] and block == (256,)
            stream._queue("kernels", lambda: kernels.launch(self._library, name, grid[0], args))

        self._library[name]
        return function


class MemoryPointer:
    def __init__(self, mem, offset):
        self.mem, self.ptr = mem, mem.ptr + offset


class UnownedMemory:
    def __init__(self, ptr, size, owner, device_id):
        self.ptr, self.size, self._owner = ptr, size, owner


class _Pooled:
    def __init__(self, size):
        self._size = size = size + -size % 16
        self._pages, self.ptr = _free[size].pop() if _free[size] else self._mapped(size)
        ctypes.memset(self.ptr, 0xFB, size)
        counts["bytes"] += size

    @staticmethod
    def _mapped(size):
        end = size + -size % mmap.PAGESIZE
        pages = mmap.mmap(-1, end + mmap.PAGESIZE)
        start = ctypes.addressof(ctypes.c_char.from_buffer(pages))
        assert not _mprotect(ctypes.c_void_p(start + end), ctypes.c_size_t(mmap.PAGESIZE), 0)
        return pages, start + end - size

    def __del__(self, memset=ctypes.memset, counts=counts, free=_free):
        memset(self.ptr, 0xFD, self._size)
        counts["bytes"] -= self._size
        free[self._size].append((self._pages, self.ptr))


def alloc(size):
    assert _stack("streams"), "CuPy's pool gives out the memory of the current stream"
    if size > MEMORY_BYTES:
        raise real.cuda.memory.OutOfMemoryError(size, 0)
    return MemoryPointer(_Pooled(size), 0)


def memcpyAsync(dst, src, size, kind, stream):
    assert kind == real.cuda.runtime.memcpyDefault
    Stream._all[stream]._queue("copies", lambda: ctypes.memmove(dst, src, size))


class Cublas:
    """Takes its arguments through the declared types, and refuses what cuBLAS does."""

    def __init__(self):
        self._handles = [None]
        for name, types in cublas.SIGNATURES.items():
            setattr(self, name, functools.partial(self._call, getattr(self, f"_{name}"), types))

    def _call(self, function, types, *args):
        for kind, argument in zip(types, args, strict=True):
            kind.from_param(argument)
        return function(*args) or 0

    def _cublasCreate_v2(self, handle):
        handle._obj.value = len(self._handles)
        self._handles.append(SimpleNamespace(stream=None, workspace=None, mode=0))

    def _cublasSetStream_v2(self, handle, stream):
        vars(self._handles[handle.value]).update(stream=Stream._all[stream], workspace=None)

    def _cublasSetWorkspace_v2(self, handle, workspace, size):
        self._handles[handle.value].workspace = workspace

    def _cublasSetMathMode(self, handle, mode):
        self._handles[handle.value].mode = mode

    def _cublasGemmStridedBatchedEx_64(self, handle, turn_a, turn_b, m, n, k, alpha, *rest):
        a, b, beta, c, (count, compute, _) = rest[:4], rest[4:8], rest[8], rest[9:13], rest[13:]
        state, dtypes = self._handles[handle.value], {n: x for x, n in cublas.DATA_TYPES.items()}
        wide = {68: np.float32, 70: np.float64}[compute]
        assert state.workspace and state.mode == 16 and a[1] == b[1]
        assert dtypes[c[1]] in (dtypes[a[1]], wide) and (wide is np.float64) == (a[1] == 1)
        assert [np.frombuffer(x._obj, wide).tolist() for x in (alpha, beta)] == [[1], [0]]

        def matrices(address, kind, lead, step, is_turned, rows, columns):
            rows, columns = (columns, rows) if is_turned else (rows, columns)
            assert lead >= rows and step >= 0
            width = dtypes[kind].itemsize
            size = ((count - 1) * step + (columns - 1) * lead + rows) * width
            span, strides = (ctypes.c_char * size).from_address(address), (step, 1, lead)
            found = np.ndarray(
                (count, rows, columns), dtypes[kind], span, 0, [x * width for x in strides]
            )
            return found.mT if is_turned else found

        def work():
            left, right, out = (
                matrices(*a, turn_a, m, k),
                matrices(*b, turn_b, k, n),
                matrices(*c, 0, m, n),
            )
            assert not np.shares_memory(out, left) and not np.shares_memory(out, right)
            with np.errstate(all="ignore"):
                out[...] = left.astype(wide) @ right.astype(wide)

        state.stream._queue("products", work)


cupy = arrays.Namespace(
    np,
    ndarray=arrays.Array.on_memory,
    from_dlpack=arrays.from_dlpack,
    cuda=SimpleNamespace(
        **{
            x.__name__: x
            for x in (Device, Stream, Graph, Module, MemoryPointer, UnownedMemory, alloc)
        },
        runtime=SimpleNamespace(
            getDevice=getDevice,
            memcpyAsync=memcpyAsync,
            memcpyDefault=real.cuda.runtime.memcpyDefault,
        ),
    ),
)
cupyx = SimpleNamespace(errstate=arrays.errstate)
_GPUS = [Cuda("cuda:0"), Cuda("cuda:1")]
_cublas, _opened = Cublas(), {}


def install(patch):
    """Give the library two GPUs, until `patch` is undone and `forget` is called."""
    patch.setattr(sys.modules["lazyframe.devices"], "_gpus", lambda: (_GPUS, ""))
    patch.setattr(nvrtc, "cubin", lambda source, architecture: source.encode())
    patch.setattr(cublas, "library", lambda: _cublas)
    patch.setattr(driver, "_opened", _opened)
    patch.setattr(driver, "cupy", cupy)
    patch.setattr(driver, "SHARED_ARENA_BYTES", 0)  # so that each call's has rubbish, and an end
    patch.setattr(library, "cupy", cupy)
    patch.setattr(library, "cupyx", cupyx)


def forget():
    in_use.clear()
    forget_executables()
    runtime.forget_executables()
