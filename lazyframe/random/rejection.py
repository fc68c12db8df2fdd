"""Exact sampling by rejection, as one loop that compiles, and gamma numbers drawn by it."""

import math
from collections.abc import Callable
from typing import Any

import lazyframe as lf
from lazyframe.dtypes import FLOAT64, DType
from lazyframe.graph import ArrayType
from lazyframe.primitives.indexing import Gather, Scatter
from lazyframe.primitives.sources import Blank
from lazyframe.random.stream import Stream
from lazyframe.shapes import Shape, contiguous
from lazyframe.tensor.storage import read, wrap
from lazyframe.tensor.tensor import Tensor

FEWEST_LANES = 256
MOST_LANES = 8192
ELEMENTS_OF_A_LANE = 64
# Valid parameters have a fifth of their candidates accepted or more, and never need this long.
MOST_TURNS_OF_AN_ELEMENT = 16
SPARE_TURNS = 1000

_ELEMENT = contiguous(())


def sample(
    rng: Stream,
    shape: Shape,
    propose: Callable[..., tuple[Tensor, Tensor]],
    *parameters: Tensor,
    dtype: DType = FLOAT64,
) -> Tensor:
    """Return the first candidate for each element that is not rejected.

    `propose(stream, shape, *parameters)` gives candidates, and which of them it rejects. Redrawing
    the whole array until its last element succeeds would cost many times the work, so lanes take
    the elements in turn, and each moves on as soon as it has succeeded.
    """
    count = math.prod(shape)
    lanes = min(count, max(FEWEST_LANES, min(MOST_LANES, count // ELEMENTS_OF_A_LANE)))
    if not count:
        return lf.zeros(shape, dtype)
    most_turns = SPARE_TURNS + MOST_TURNS_OF_AN_ELEMENT * count // lanes
    flat = [x.reshape(()) if x.size == 1 else lf.broadcast_to(x, shape).ravel() for x in parameters]

    def goes_on(carry: Any) -> Any:
        turns, _, places, _ = carry
        return (places.min() < count) & (turns < most_turns)

    def turn(carry: Any) -> Any:
        turns, state, places, found = carry
        stream, inside = Stream.from_state(state), read(lf.minimum(places, count - 1))
        own = (wrap(Gather(_ELEMENT)(read(x), inside)) if x.shape else x for x in flat)
        candidates, is_rejected = propose(stream, (lanes,), *own)
        found = wrap(Scatter(_ELEMENT)(read(found), read(places), read(candidates)))
        places = lf.where(is_rejected, places, lf.minimum(places + lanes, count))
        return turns + 1, stream.state, places, found

    # Lanes that have finished write to a spare element.
    blank = wrap(Blank(ArrayType((count + 1,), dtype))())
    found: Tensor = lf.while_loop(goes_on, turn, (0, rng.bits(2), lf.arange(lanes), blank))[-1]
    return wrap(read(found[:count].reshape(shape)))


def gamma(rng: Stream, alpha: Tensor, shape: Shape) -> Tensor:
    """Return gamma numbers of scale 1, by the method of Marsaglia and Tsang (2000)."""
    main, shrinking = _factors(rng, alpha, shape)
    return main * lf.exp(shrinking)


def log_gamma(rng: Stream, alpha: Tensor, shape: Shape) -> Tensor:
    """Return their logarithms, which a tiny `alpha` does not make underflow."""
    main, shrinking = _factors(rng, alpha, shape)
    return lf.log(main) + shrinking


def _factors(rng: Stream, alpha: Tensor, shape: Shape) -> tuple[Tensor, Tensor]:
    """Return numbers for an `alpha` of 1 or more, and the logarithm of what corrects for that."""
    raised = lf.where(alpha < 1, alpha + 1, alpha)
    main = _following(raised, sample(rng, shape, _propose_gamma, lf.stop_gradient(raised) - 1 / 3))
    return main, lf.where(alpha < 1, -rng.standard_exponential(shape) / alpha, 0)


def _propose_gamma(rng: Stream, shape: Shape, d: Tensor) -> tuple[Tensor, Tensor]:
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
