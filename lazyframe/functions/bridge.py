"""The two ways between NumPy's functions and ours.

NumPy's, given a tensor, call ours. Where we have none, NumPy's runs on computed values.
"""

import functools
import importlib
from collections.abc import Callable
from types import ModuleType
from typing import Any

import numpy as np

import lazyframe as lf
from lazyframe import dtypes
from lazyframe.callers import package_of, user_frames
from lazyframe.dtypes import Array
from lazyframe.errors import TraceError
from lazyframe.tensor.frames import RuntimeNumber
from lazyframe.tensor.operands import as_node, concrete, from_array, new_array
from lazyframe.tensor.storage import wrap, write
from lazyframe.tensor.tensor import Tensor

_NAMESPACES = {
    "numpy": "lazyframe",
    "numpy.linalg": "lazyframe.linalg",
    "numpy.fft": "lazyframe.fft",
    "numpy.lib.stride_tricks": "lazyframe.lib.stride_tricks",
}

# Names from PyTorch and JAX.
_COUNTERPARTS = {
    "cat": "concatenate",
    "jit": "compile",
    "manual_seed": "random.seed",
    "no_grad": "nothing, since only `grad` records gradients",
    "optim": "the package beside it, with `import optim`",
    "randn": "random.randn",
    "relu": "nn.functional.relu",
    "sigmoid": "special.expit",
    "softmax": "special.softmax",
}

# They would write after they have returned, to a copy that nothing reads again.
_ITERATORS = (np.nditer, np.nested_iters)


class Bridged:
    """A function of NumPy's that takes and gives tensors, and cannot be traced."""

    def __init__(self, function: Any, name: str) -> None:
        self.__wrapped__ = function
        self.__name__ = name
        self.__doc__ = function.__doc__

    def __repr__(self) -> str:
        return f"<NumPy's {self.__name__}, on computed values>"

    def __getattr__(self, name: str) -> Any:
        if name.startswith("_"):
            raise AttributeError(name)
        found = getattr(self.__wrapped__, name)
        return Bridged(found, f"{self.__name__}.{name}") if callable(found) else found

    def __call__(self, *args: Any, **options: Any) -> Any:
        lent: dict[int, tuple[Any, Array]] = {}
        is_iterator = self.__wrapped__ in _ITERATORS

        def lend(x: Any) -> Any:
            if isinstance(x, Tensor | RuntimeNumber):
                array = lent.setdefault(id(x), (x, self._values(x).copy()))[1]
                array.flags.writeable = not is_iterator
                return array
            if isinstance(x, np.ndarray):
                lent[id(x)] = x, x
            return x

        try:
            result = self.__wrapped__(*_each(lend, args), **_each(lend, options))
        except ValueError as error:
            if is_iterator and "read-only" in str(error):
                error.add_note(f"{self.__name__} cannot write to a tensor. Loop over ndindex.")
            raise
        for x, array in lent.values():  # NumPy may have written to it, as to an `out`
            if isinstance(x, Tensor) and array.tobytes() != self._values(x).tobytes():
                write(x, from_array(array.copy()))
        given = {id(array): x for x, array in lent.values()}
        return _each(lambda x: given[id(x)] if id(x) in given else _adopted(x), result)

    def _values(self, x: Tensor | RuntimeNumber) -> Array:
        try:
            return concrete(as_node(x), leaves_graph=True)
        except TraceError as error:
            remedy = "Call it outside the transform, or compose it from lazyframe's functions."
            if self.__name__ in importlib.import_module("lazyframe.special").__all__:
                remedy = f"Use lf.special.{self.__name__}."
            problem = f"{self.__name__} runs in NumPy, and {error.args[0]}"
            raise TraceError(problem, remedy=remedy) from None


def _each(function: Callable[[Any], Any], x: Any) -> Any:
    """Map the items of nested lists, tuples and dicts."""
    if type(x) is dict:
        return {key: _each(function, item) for key, item in x.items()}
    if type(x) in (list, tuple):
        return type(x)(_each(function, item) for item in x)
    if isinstance(x, tuple) and hasattr(x, "_make"):
        return x._make(_each(function, item) for item in x)
    return function(x)


def _adopted(x: Any) -> Any:
    if type(x) is np.ndarray and x.dtype in dtypes.ALL:
        return new_array(from_array(x.copy()))
    return wrap(as_node(x)) if isinstance(x, np.generic) and x.dtype in dtypes.ALL else x


@functools.cache  # compiled functions notice when a name gives another object
def borrow(module: ModuleType, name: str) -> Any:
    """Return a name of a NumPy module that we lack. All but functions come as they are."""
    if name.startswith("_") or name not in module.__all__:
        ours = module.__name__.replace("numpy", "lazyframe")
        remedy = f": use {_COUNTERPARTS[name]}" if name in _COUNTERPARTS else ""
        raise AttributeError(f"module {ours!r} has no attribute {name!r}{remedy}")
    found = getattr(module, name)
    if found is np.emath or found is np.nditer or (callable(found) and not isinstance(found, type)):
        return Bridged(found, name)
    return found


def dispatch(function: Any) -> Any:
    """Return what stands in for a function of NumPy's that was given a tensor."""
    # SciPy makes NumPy arrays for its C routines with these, from what a user's function returns.
    if function in (np.atleast_1d, np.atleast_2d) and package_of(next(user_frames())) == "scipy":
        return lambda *arrays: function(*map(np.asarray, arrays))
    home = _NAMESPACES.get(getattr(function, "__module__", ""))
    ours = vars(importlib.import_module(home)).get(function.__name__) if home else None
    return ours or Bridged(function, function.__name__)


def dispatch_ufunc(ufunc: Any, method: str, args: Any, options: dict[str, Any]) -> Any:
    ours = dispatch(ufunc)
    capable = ours if hasattr(ours, method) else Bridged(ufunc, ufunc.__name__)
    return getattr(capable, method)(*args, **options)


class _Vectorized(Bridged):
    """NumPy's loop over the elements, or `vmap` where they are traced or differentiated."""

    def __call__(self, *args: Any, **options: Any) -> Any:
        own = self.__wrapped__
        try:
            return super().__call__(*args, **options)
        except TraceError:
            if options or own.otypes or own.excluded or own.signature:
                raise
        arrays = lf.broadcast_arrays(*args)
        results = lf.vmap(own.pyfunc)(*map(lf.ravel, arrays))
        return _each(lambda x: x.reshape(arrays[0].shape), results)


def vectorize(pyfunc: Any = None, *args: Any, **options: Any) -> Any:
    """Return a function that applies a Python function to each element."""
    if pyfunc is None:
        return lambda function: vectorize(function, *args, **options)
    return _Vectorized(np.vectorize(pyfunc, *args, **options), "vectorize")
