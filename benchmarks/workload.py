"""What a workload is: array code, its inputs, and how it is to be called."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

SUITES = {}


class Draw:
    """Seeded inputs."""

    def __init__(self):
        self.rng = np.random.default_rng(7)

    def single(self, *shape, scale=1.0):
        return self.double(*shape, scale=scale).astype(np.float32)

    def double(self, *shape, scale=1.0):
        return self.rng.normal(0, scale, shape)

    def between(self, low, high, *shape, dtype=np.float64):
        return self.rng.uniform(low, high, shape).astype(dtype)

    def integers(self, high, *shape, dtype=np.int64):
        return self.rng.integers(0, high, shape).astype(dtype)


@dataclass
class Workload:
    """`function(xp, *inputs)`, timed as it is ("value"), with its gradient in the first input
    ("gradient"), or as a step of gradient descent on that input, which is a list ("training").

    `by_hand(functional, *inputs)` is the same job on PyTorch's hand-written kernels, which is how
    eager PyTorch runs it where there is one.
    """

    function: Callable
    inputs: Callable
    mode: str
    by_hand: Callable | None

    def prepare(self, name, library):
        """Return the call to time, or None if the library cannot do the job."""
        function, xp = self.function, library.xp
        if name == "torch" and self.by_hand:
            from torch.nn import functional

            function, xp = self.by_hand, functional
        if self.mode != "value" and not library.value_and_grad:
            return None

        def forward(*inputs):
            return function(xp, *inputs)

        def descend(weights, *batch):
            loss, slopes = library.value_and_grad(forward)(weights, *batch)
            return loss, [w - 0.05 * slope for w, slope in zip(weights, slopes, strict=True)]

        job = {"value": forward, "training": descend}.get(self.mode)
        run = library.compile(job or library.value_and_grad(forward))
        inputs = [
            list(map(library.array, x)) if isinstance(x, list) else library.array(x)
            for x in self.inputs(Draw())
        ]
        return lambda: run(*inputs)


def workload(inputs, mode="value", by_hand=None):
    """Add a function to the suite that is named after its module."""

    def add(function):
        suite = SUITES.setdefault(function.__module__, {})
        suite[function.__name__] = Workload(function, inputs, mode, by_hand)
        return function

    return add
