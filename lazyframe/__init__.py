"""NumPy code on lazy tensors, compiled to fused native kernels and differentiated."""

# ruff: noqa: F403

from math import e as e
from math import inf as inf
from math import nan as nan
from math import pi as pi

from lazyframe import tree as tree
from lazyframe import special as special
from lazyframe.backends import register_backend as register_backend
from lazyframe.devices import devices as devices
from lazyframe.errors import DeviceError as DeviceError
from lazyframe.errors import DTypeError as DTypeError
from lazyframe.errors import GraphError as GraphError
from lazyframe.errors import ShapeError as ShapeError
from lazyframe.errors import TraceError as TraceError
from lazyframe.functions import *
from lazyframe.graph import Graph as Graph
from lazyframe.tensor.tensor import Tensor as Tensor
from lazyframe.tracing.capture import capture as capture
from lazyframe.tracing.compile import compile as compile
from lazyframe.tracing.evaluation import check as check
from lazyframe.tracing.evaluation import evaluate as evaluate
from lazyframe.tracing.gradients import grad as grad
from lazyframe.tracing.gradients import stop_gradient as stop_gradient
from lazyframe.tracing.gradients import value_and_grad as value_and_grad

__array_api_version__ = "2025.12"
newaxis = None
