"""Poisson, binomial and hypergeometric counts, by Stadlober's ratio of uniforms (1990).

Each has probabilities `odds ** k` over the factorials of some cells of a table, which rise or fall
with `k`. One sampler serves them all, in a time that does not depend on the parameters.
"""

import functools
import math
from collections.abc import Sequence

import lazyframe as lf
from lazyframe.dtypes import INT64
from lazyframe.random.rejection import sample
from lazyframe.random.stream import Stream
from lazyframe.shapes import Shape
from lazyframe.special import stirling_error
from lazyframe.tensor.tensor import Tensor


def poisson(rng: Stream, mean: Tensor, shape: Shape) -> Tensor:
    return _counts(rng, shape, mean, mean, mean, [lf.floor(mean)], [])


def binomial(rng: Stream, n: Tensor, p: Tensor, shape: Shape) -> Tensor:
    rare = lf.minimum(p, 1 - p)
    mode = lf.floor((n + 1) * rare)
    mean = n * rare
    k = _counts(rng, shape, mean, mean * (1 - rare), rare / (1 - rare), [mode], [n - mode])
    return lf.where(p > 0.5, n - k, k)


def hypergeometric(rng: Stream, good: Tensor, bad: Tensor, n: Tensor, shape: Shape) -> Tensor:
    total = lf.maximum(good + bad, 1.0)
    mean, mode = n * (good / total), lf.floor((n + 1) * (good + 1.0) / (good + bad + 2))
    variance = mean * (bad / total) * (total - n) / lf.maximum(total - 1, 1)
    rising, falling = [mode, bad - n + mode], [good - mode, n - mode]
    return _counts(rng, shape, mean, variance, lf.ones(()), rising, falling)


def _counts(
    rng: Stream,
    shape: Shape,
    mean: Tensor,
    variance: Tensor,
    odds: Tensor,
    rising: Sequence[Tensor],
    falling: Sequence[Tensor],
) -> Tensor:
    """Return counts, given the cells at the likeliest count. That is the first of `rising`."""
    signs = [1] * len(rising) + [-1] * len(falling)
    # What `_log_factorial_growth` leaves out goes into the odds.
    odds = odds * math.prod(x + 1 for x in falling) / math.prod(x + 1 for x in rising)
    width = lf.sqrt(8 / math.e * (variance + 0.5)) + (3 - math.sqrt(12 / math.e))
    parameters = mean - rising[0] + 0.5, width, lf.log(odds), *rising, *falling
    propose = functools.partial(_propose, signs)
    offsets = sample(rng, shape, propose, *lf.stop_gradient(parameters))
    return rising[0].astype(INT64) + offsets.astype(INT64)


def _propose(
    signs: Sequence[int],
    rng: Stream,
    shape: Shape,
    centre: Tensor,
    width: Tensor,
    log_odds: Tensor,
    *cells: Tensor,
) -> tuple[Tensor, Tensor]:
    height = 1 - rng.random(shape)
    offset = lf.floor(centre + width * (rng.random(shape) - 0.5) / height)
    log_weight = offset * log_odds
    for sign, cell in zip(signs, cells, strict=True):
        log_weight = log_weight - _log_factorial_growth(cell, sign * offset)
    return offset, (offset != 0) & ~(2 * lf.log(height) <= log_weight)


def _log_factorial_growth(n: Tensor, step: Tensor) -> Tensor:
    """Return `log((n + step)! / n!) - step * log(n + 1)`, in which no large terms cancel."""
    start, end = n + 1, lf.maximum(n + 1 + step, 1)
    growth = (end - 0.5) * lf.log1p(step / start) - step
    return lf.where(step < -n, math.inf, growth + stirling_error(end) - stirling_error(start))
