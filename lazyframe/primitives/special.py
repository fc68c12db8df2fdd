"""The special functions that cannot be composed from the elementary ones."""

from __future__ import annotations

import functools
import math
from collections.abc import Callable

import numpy as np

from lazyframe.dtypes import FLOATING, Array
from lazyframe.kernel.evaluation import evaluate
from lazyframe.kernel.expr import Expr
from lazyframe.kernel.math import error_function, gamma
from lazyframe.primitives.elementary import exp
from lazyframe.primitives.elementwise import Elementwise, Term

_PEAK = 2 / math.sqrt(math.pi)  # the slope of erf at 0
_BLOCK = 1 << 14  # evaluation keeps every intermediate array, so it takes a block at a time


def _special(name: str, emit: Callable[[Expr], Expr], slope: Callable[..., Term]) -> Elementwise:
    """Return a function whose derivative is `slope(result, x)`."""

    def reference(x: Array) -> Array:
        blocks = np.array_split(x.reshape(-1), x.size // _BLOCK + 1)
        return np.concatenate([evaluate(emit, block) for block in blocks]).reshape(x.shape)

    return Elementwise(name, FLOATING, reference, emit, partials=lambda *terms: (slope(*terms),))


erf = _special("erf", error_function.erf, lambda result, x: exp.of(-x * x) * _PEAK)
erfc = _special("erfc", error_function.erfc, lambda result, x: exp.of(-x * x) * -_PEAK)
erfcx = _special("erfcx", error_function.erfcx, lambda result, x: 2 * x * result - _PEAK)
erfinv = _special(
    "erfinv", error_function.erfinv, lambda result, x: exp.of(result * result) * (1 / _PEAK)
)
ndtr = _special(
    "ndtr", error_function.ndtr, lambda result, x: exp.of(x * x * -0.5) * math.tau**-0.5
)
ndtri = _special(
    "ndtri", error_function.ndtri, lambda result, p: exp.of(result * result * 0.5) * math.tau**0.5
)
expit: Elementwise = _special(
    "expit", error_function.expit, lambda result, x: result * expit.of(-x)
)


@functools.cache
def polygamma(order: int) -> Elementwise:
    """Return the derivative of this order of `digamma`."""
    emit = functools.partial(gamma.polygamma, order) if order else gamma.digamma
    return _special(f"polygamma{order}", emit, lambda result, x: polygamma(order + 1).of(x))


gammaln = _special("gammaln", gamma.gammaln, lambda result, x: polygamma(0).of(x))
