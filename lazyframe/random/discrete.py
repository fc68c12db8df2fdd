"""The discrete distributions of NumPy's `Generator`. All give int64."""

from collections.abc import Callable
from typing import Any

import lazyframe as lf
from lazyframe.dtypes import INT64
from lazyframe.errors import ShapeError
from lazyframe.random import counts
from lazyframe.random.continuous import real, vector_shape
from lazyframe.random.recurring import recurring
from lazyframe.random.rejection import gamma, sample
from lazyframe.random.stream import Stream, draw_shape, require
from lazyframe.shapes import Shape
from lazyframe.tensor.operands import ArrayLike
from lazyframe.tensor.tensor import Tensor

LARGEST_COUNT = 2.0**63 - 1024  # the last float that is an int64
LARGEST_MEAN = 9.2e18  # which leaves room for a Poisson count's tail


def probability(x: ArrayLike, name: str) -> Tensor:
    require((real(x) >= 0) & (real(x) <= 1), f"{name} must lie in [0, 1]")
    return real(x)


def _count(x: ArrayLike, name: str) -> Tensor:
    count = lf.asarray(x)
    require(count >= 0, f"{name} must not be negative")
    return count.astype(INT64)


def _saturated(x: Tensor) -> Tensor:
    return lf.minimum(x, LARGEST_COUNT).astype(INT64)


class Discrete(Stream):
    """A stream with the discrete distributions."""

    @recurring
    def poisson(self, lam: ArrayLike = 1.0, size: Any = None) -> Tensor:
        """Return counts of independent events, of mean `lam`."""
        lam = real(lam)
        require((lam >= 0) & (lam <= LARGEST_MEAN), f"lam must lie in [0, {LARGEST_MEAN}]")
        return counts.poisson(self, lam, draw_shape(size, lam))

    @recurring
    def binomial(self, n: ArrayLike, p: ArrayLike, size: Any = None) -> Tensor:
        """Return the successes in `n` trials of chance `p`."""
        return counts.binomial(self, _count(n, "n"), probability(p, "p"), draw_shape(size, n, p))

    @recurring
    def negative_binomial(self, n: ArrayLike, p: ArrayLike, size: Any = None) -> Tensor:
        """Return the failures before success number `n`, which need not be whole."""
        n, p = lf.stop_gradient((real(n), probability(p, "p")))
        require((n > 0) & (p > 0), "n and p must be positive")
        return self.poisson(gamma(self, n, draw_shape(size, n, p)) * ((1 - p) / p))

    @recurring
    def geometric(self, p: ArrayLike, size: Any = None) -> Tensor:
        """Return the trials up to and with the first success."""
        p = probability(p, "p")
        require(p > 0, "p must be positive")
        wait = self.standard_exponential(draw_shape(size, p)) / -lf.log1p(-p)
        return _saturated(wait) + 1

    @recurring
    def hypergeometric(
        self, ngood: ArrayLike, nbad: ArrayLike, nsample: ArrayLike, size: Any = None
    ) -> Tensor:
        """Return the good items among `nsample` that are drawn without replacement."""
        good, bad, n = _count(ngood, "ngood"), _count(nbad, "nbad"), _count(nsample, "nsample")
        require(n <= good + bad, "nsample must not exceed ngood + nbad")
        return counts.hypergeometric(self, good, bad, n, draw_shape(size, good, bad, n))

    @recurring
    def logseries(self, p: ArrayLike, size: Any = None) -> Tensor:
        """Return counts from 1 whose probabilities go as `p ** k / k`."""
        p, shape = probability(p, "p"), draw_shape(size, p)
        require(p < 1, "p must be below 1")
        # It is a geometric count, whose chance of success is `1 - p` to a uniform power.
        failure = -lf.expm1(self._open(shape) * lf.log1p(-p))
        return _saturated(self.standard_exponential(shape) / -lf.log(failure)) + 1

    @recurring
    def zipf(self, a: ArrayLike, size: Any = None) -> Tensor:
        """Return counts from 1 whose probabilities go as `k ** -a`, as far as int64 reaches."""
        a = lf.stop_gradient(real(a))
        require(a > 1, "a must be above 1")
        return _saturated(sample(self, draw_shape(size, a), _propose_rank, a - 1))

    @recurring
    def multinomial(self, n: ArrayLike, pvals: ArrayLike, size: Any = None) -> Tensor:
        """Return how `n` trials fall among the outcomes. The last takes what `pvals` leaves."""
        n, pvals = _count(n, "n"), probability(pvals, "pvals")
        shape = vector_shape(size, pvals, n)
        spare = 1 - pvals[..., :-1].sum(-1, keepdims=True)
        require(spare >= -1e-12, "pvals[:-1] must not add up to more than 1")

        def draw(left: Tensor, own: Tensor, later: Tensor) -> Tensor:
            share = lf.where(own > 0, own / (own + later), 0)
            return counts.binomial(self, left, share, left.shape)

        return _shared_out(draw, n, lf.concat([pvals[..., :-1], lf.maximum(spare, 0)], -1), shape)

    @recurring
    def multivariate_hypergeometric(
        self, colors: ArrayLike, nsample: ArrayLike, size: Any = None, method: str = "marginals"
    ) -> Tensor:
        """Return the items of each colour among `nsample`. `method` makes no difference."""
        colors, n = _count(colors, "colors"), _count(nsample, "nsample")
        if colors.ndim != 1:
            raise ShapeError(f"colors must be a vector, not of shape {colors.shape}")
        require(n <= colors.sum(), "nsample must not exceed the sum of colors")

        def draw(left: Tensor, own: Tensor, later: Tensor) -> Tensor:
            return counts.hypergeometric(self, own, later, left, left.shape)

        return _shared_out(draw, n, colors, vector_shape(size, colors, n))


def _shared_out(draw: Callable[..., Tensor], n: Tensor, weights: Tensor, shape: Shape) -> Tensor:
    """Split `n` along the last axis, by `draw(what is left, a weight, the later weights' sum)`."""
    own = lf.moveaxis(weights, -1, 0)
    later = lf.concat([lf.cumsum(own[:0:-1], 0)[::-1], lf.zeros_like(own[:1])])

    def step(left: Tensor, pair: tuple[Tensor, Tensor]) -> tuple[Tensor, Tensor]:
        taken = draw(left, *pair)
        return left - taken, taken

    return lf.moveaxis(lf.scan(step, lf.full(shape[:-1], n), (own, later))[1], 0, -1).copy()


def _propose_rank(rng: Stream, shape: Shape, power: Tensor) -> tuple[Tensor, Tensor]:
    """Round down a Pareto number that is cut off where int64 ends, and correct its weight."""
    reach = -lf.expm1(-power * lf.log(LARGEST_COUNT))
    rank = lf.floor(lf.exp(-lf.log1p(-reach * rng.random(shape)) / power))

    def excess(k: Tensor) -> Tensor:
        return -k * lf.expm1(-power * lf.log1p(1 / k))

    return rank, rng.random(shape) * excess(rank) > excess(lf.ones(()))
