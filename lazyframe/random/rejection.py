"""Exact sampling by rejection, as one loop that compiles."""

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
