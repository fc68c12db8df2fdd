"""The namespace: a module for each chapter."""

# ruff: noqa: F403

import types
import typing

from lazyframe.functions import bridge as bridge
from lazyframe.functions import exchange as exchange
from lazyframe.functions import methods as methods
from lazyframe.functions import operators as operators
from lazyframe.functions.arithmetic import *
from lazyframe.functions.bridge import vectorize as vectorize
from lazyframe.functions.calculus import *
from lazyframe.functions.choosing import *
from lazyframe.functions.contraction import *
from lazyframe.functions.creation import *
from lazyframe.functions.data_types import *
from lazyframe.functions.floats import *
from lazyframe.functions.grids import *
from lazyframe.functions.joining import *
from lazyframe.functions.logic import *
from lazyframe.functions.methods import *
from lazyframe.functions.missing import *
from lazyframe.functions.padding import *
from lazyframe.functions.polynomials import *
from lazyframe.functions.positions import *
from lazyframe.functions.products import *
from lazyframe.functions.quantiles import *
from lazyframe.functions.reductions import *
from lazyframe.functions.shaping import *
from lazyframe.functions.sorting import *
from lazyframe.functions.statistics import *
from lazyframe.functions.transcendental import *
from lazyframe.functions.ufuncs import ufunc as ufunc

if not typing.TYPE_CHECKING:  # type checkers follow the imports above
    __all__ = [
        name
        for name, value in globals().items()
        if not name.startswith("_") and not isinstance(value, types.ModuleType)
    ]
