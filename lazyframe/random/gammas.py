"""Gamma numbers, by the method of Marsaglia and Tsang (2000)."""

from typing import Any

import lazyframe as lf
from lazyframe.random.rejection import sample
from lazyframe.random.stream import Stream
from lazyframe.shapes import Shape
from lazyframe.tensor.tensor import Tensor


def gamma(rng: Stream, alpha: Tensor, shape: Shape) -> Tensor:
    """Return gamma numbers of scale 1."""
    main, shrinking = _factors(rng, alpha, shape)
    return main * lf.exp(shrinking)


def log_gamma(rng: Stream, alpha: Tensor, shape: Shape) -> Tensor:
    """Return their logarithms, which a tiny `alpha` does not make underflow."""
    main, shrinking = _factors(rng, alpha, shape)
    return lf.log(main) + shrinking


def _factors(rng: Stream, alpha: Tensor, shape: Shape) -> tuple[Tensor, Tensor]:
    """Return numbers for an `alpha` of 1 or more, and the logarithm of what corrects for that."""
    raised = lf.where(alpha < 1, alpha + 1, alpha)
    main = _following(raised, sample(rng, shape, _propose, lf.stop_gradient(raised) - 1 / 3))
    return main, lf.where(alpha < 1, -rng.standard_exponential(shape) / alpha, 0)


def _propose(rng: Stream, shape: Shape, d: Tensor) -> tuple[Tensor, Tensor]:
    x = rng.standard_normal(shape)
    step = x * (1 / lf.sqrt(9 * d))
    growth = step * (3 + step * (3 + step))  # the cube of `1 + step`, less 1
    log_chance = x * x / 2 + d * (3 * lf.log1p(step) - growth)
    return d * (1 + step) ** 3, (step <= -1) | (-rng.standard_exponential(shape) > log_chance)


@lf.custom_jvp
def _following(alpha: Tensor, x: Tensor) -> Tensor:
    """Return `x`, which moves with `alpha` so that it stays the same quantile."""
    return x


@_following.defjvp
def _following_tangent(primals: Any, tangents: Any) -> tuple[Tensor, Tensor]:
    alpha, x = primals[0], _following(*primals)
    _, rise = lf.jvp(lambda a: lf.special.gammainc(a, x), (alpha,), (lf.ones_like(alpha),))
    density = lf.exp((alpha - 1) * lf.log(x) - x - lf.special.gammaln(alpha))
    return x, -rise / density * tangents[0]
