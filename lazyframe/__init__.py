"""NumPy code on lazy tensors, compiled to fused native kernels and differentiated."""

# ruff: noqa: F403

import importlib as _importlib
import importlib.util as _importlib_util
import math as _math
import types as _types
import typing as _typing

import numpy as _numpy

# Tensor's methods refer to the namespace, which must therefore be the first to be imported.
from lazyframe.functions import *

# isort: split
from lazyframe import lib as lib
from lazyframe import tree as tree
from lazyframe.backends import register_backend as register_backend
from lazyframe.devices import devices as devices
from lazyframe.errors import DeviceError as DeviceError
from lazyframe.errors import DTypeError as DTypeError
from lazyframe.errors import GraphError as GraphError
from lazyframe.errors import ShapeError as ShapeError
from lazyframe.errors import TraceError as TraceError
from lazyframe.functions.bridge import borrow as _borrow
from lazyframe.functions.inspection import __array_namespace_info__ as __array_namespace_info__
from lazyframe.graph import Graph as Graph
from lazyframe.tensor.tensor import Tensor as Tensor
from lazyframe.tracing.branches import checkpoint as checkpoint
from lazyframe.tracing.branches import cond as cond
from lazyframe.tracing.capture import capture as capture
from lazyframe.tracing.compile import compile as compile
from lazyframe.tracing.custom_ops import custom_op as custom_op
from lazyframe.tracing.custom_rules import custom_jvp as custom_jvp
from lazyframe.tracing.custom_rules import custom_vjp as custom_vjp
from lazyframe.tracing.effects import check as check
from lazyframe.tracing.effects import debug_print as debug_print
from lazyframe.tracing.effects import evaluate as evaluate
from lazyframe.tracing.gradients import grad as grad
from lazyframe.tracing.gradients import hessian as hessian
from lazyframe.tracing.gradients import jacfwd as jacfwd
from lazyframe.tracing.gradients import jacobian as jacobian
from lazyframe.tracing.gradients import jacrev as jacrev
from lazyframe.tracing.gradients import jvp as jvp
from lazyframe.tracing.gradients import stop_gradient as stop_gradient
from lazyframe.tracing.gradients import value_and_grad as value_and_grad
from lazyframe.tracing.gradients import vjp as vjp
from lazyframe.tracing.loops import fori_loop as fori_loop
from lazyframe.tracing.loops import scan as scan
from lazyframe.tracing.loops import while_loop as while_loop
from lazyframe.tracing.vmap import vmap as vmap

# isort: split
# This is built on the names above.
from lazyframe import random as random

if _importlib_util.find_spec("einops"):
    from lazyframe.functions import einops_backend as _einops_backend  # noqa: F401

__version__ = "0.1.0"
__array_api_version__ = "2025.12"
e, inf, nan, pi = _math.e, _math.inf, _math.nan, _math.pi
ndarray = Tensor
newaxis = None

# These are loaded on first use, to keep the import short.
_LAZY_MODULES = ("distributed", "fft", "linalg", "nn", "special")
_LAZY_FUNCTIONS = {"export": "exporting", "load": "io", "save": "io"}

if _typing.TYPE_CHECKING:  # type checkers follow the imports
    from lazyframe import distributed as distributed
    from lazyframe import fft as fft
    from lazyframe import linalg as linalg
    from lazyframe import nn as nn
    from lazyframe import special as special
    from lazyframe.exporting import export as export
    from lazyframe.io import load as load
    from lazyframe.io import save as save
else:
    __all__ = [*_LAZY_FUNCTIONS, "fft", "lib", "linalg", "nn", "random", "special", "tree"] + [
        name
        for name, value in globals().items()
        if not name.startswith("_") and not isinstance(value, _types.ModuleType)
    ]


def __getattr__(name: str) -> _typing.Any:
    if name in _LAZY_MODULES:
        return _importlib.import_module(f"{__name__}.{name}")
    if name in _LAZY_FUNCTIONS:
        return getattr(_importlib.import_module(f"{__name__}.{_LAZY_FUNCTIONS[name]}"), name)
    return _borrow(_numpy, name)


def __dir__() -> list[str]:
    return sorted({*globals(), *_LAZY_MODULES, *_LAZY_FUNCTIONS})
