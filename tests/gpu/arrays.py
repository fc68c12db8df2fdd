"""A double of CuPy's arrays. NumPy computes, but only what the installed CuPy would accept."""

import contextlib
import ctypes
import inspect
import re

import cupy
import numpy as np

from lazyframe.tensor import sharing


class errstate(contextlib.AbstractContextManager):
    """Outside this, CuPy's factorisations fail in silence."""

    raises = False

    def __init__(self, *, linalg):
        assert linalg == "raise"

    def __enter__(self):
        errstate.raises = True

    def __exit__(self, *_):
        errstate.raises = False


def _inside(x):
    assert not isinstance(x, np.ndarray), "CuPy does not take NumPy's arrays"
    return type(x)(map(_inside, x)) if type(x) in (list, tuple) else getattr(x, "host", x)


def _outside(x):
    if isinstance(x, list | tuple) and not all(type(item) is int for item in x):
        return tuple(map(_outside, x))
    return Array(np.asarray(x)) if isinstance(x, np.ndarray | np.generic) else x


def _computed(function, *args, **options):
    with np.errstate(all="ignore"):
        return _outside(function(*_inside(args), **{k: _inside(x) for k, x in options.items()}))


class Namespace:
    """A module of CuPy's, whose functions are NumPy's of the same names, or those given."""

    def __init__(self, ours, theirs=cupy, **given):
        vars(self).update(given, _ours=ours, _theirs=theirs)

    def __getattr__(self, name):
        ours, theirs = getattr(self._ours, name), getattr(self._theirs, name)
        if inspect.ismodule(ours):
            return Namespace(ours, theirs)

        def function(*args, **options):
            if inspect.isfunction(theirs):
                inspect.signature(theirs).bind(*args, **options)
            assert errstate.raises or self._ours is not np.linalg
            assert name != "solve" or args[0].shape[:-1] == args[1].shape[:-1], "no broadcasting"
            assert name != "solve" or args[1].ndim < 3 or args[1].shape[-1], "a step of zero"
            stable = {"stable": True} if name == "argsort" else {}
            return _computed(ours, *args, **options, **stable)

        return function


class Array(np.lib.mixins.NDArrayOperatorsMixin):
    def __init__(self, host):
        self.host = host

    @classmethod
    def on_memory(cls, shape, dtype, memptr, strides):
        span = (ctypes.c_char * memptr.mem.size).from_address(memptr.mem.ptr or 8)
        span.owner = memptr.mem
        return cls(np.ndarray(shape, dtype, span, memptr.ptr - memptr.mem.ptr, strides))

    @property
    def data(self):
        return type("MemoryPointer", (), {"ptr": self.host.ctypes.data})

    @property
    def __cuda_array_interface__(self):
        return self.host.__array_interface__

    def __array__(self, *_, **options):
        raise TypeError("Implicit conversion to a NumPy array is not allowed.")

    def __array_ufunc__(self, ufunc, method, *args, out=None, **options):
        assert method == "__call__" and hasattr(cupy, ufunc.__name__) and not options
        return _computed(ufunc, *args, **({"out": out} if out else {}))

    def __getattr__(self, name):
        theirs, ours = getattr(cupy.ndarray, name), getattr(self.host, name)
        if not callable(ours):
            return _outside(ours)

        def method(*args, **options):
            # Cython's methods have their signature as the first line of their documentation.
            assert set(options) <= set(re.findall(r"\w+", theirs.__doc__.splitlines()[0]))
            return _computed(ours, *args, **options)

        return method

    def __getitem__(self, key):
        return _computed(self.host.__getitem__, key)

    def __setitem__(self, key, value):
        _computed(self.host.__setitem__, key, value)

    def __bool__(self):
        return bool(self.host)

    def __int__(self):
        return int(self.host)

    def __dlpack_device__(self):
        return sharing.DLPACK_CUDA, 0

    def __dlpack__(self, *, stream=None, max_version=None, dl_device=None, copy=None):
        if copy or dl_device not in (None, self.__dlpack_device__()):
            raise BufferError("CuPy's export neither copies nor moves")
        return Array(self.host)  # in the place of a capsule


def from_dlpack(producer):
    assert producer.__dlpack_device__()[0] in (2, 13)  # kDLCUDA and kDLCUDAManaged
    return producer.__dlpack__(stream=3, max_version=(1, 0), copy=None)
