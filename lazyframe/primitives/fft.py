"""Discrete Fourier transforms along one axis, which NumPy's or SciPy's FFT does."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Literal

import numpy as np

from lazyframe import config
from lazyframe.dtypes import COMPLEX64, Array, component, promote
from lazyframe.graph import ArrayType, Node, Nodes
from lazyframe.primitives.arithmetic import conj
from lazyframe.primitives.base import Host, Tangents
from lazyframe.primitives.batching import Batch
from lazyframe.primitives.elementwise import Term, cast, equal
from lazyframe.primitives.sources import Iota
from lazyframe.primitives.views import reshape

OPPOSITE_NORMS = {"backward": "forward", "forward": "backward", "ortho": "ortho"}
LEAST_SHARED = 1 << 14  # elements, for which SciPy's threads and stored plans repay its import


@dataclass(frozen=True, slots=True)
class Fourier(Host):
    """NumPy's transform `kind` of `size` points, on an input that has just the length it needs."""

    kind: Literal["fft", "ifft", "rfft", "irfft"]
    size: int
    axis: int
    norm: str

    def infer(self, x: Node) -> ArrayType:
        shape = list(x.shape)
        shape[self.axis] = self.size // 2 + 1 if self.kind == "rfft" else self.size
        is_real = self.kind == "irfft"
        return ArrayType(
            (*shape,), component(x.dtype) if is_real else promote((x.dtype, COMPLEX64))
        )

    def reference(self, x: Array) -> Array:
        arguments = x, self.size, self.axis, self.norm
        if x.size < LEAST_SHARED:
            return np.asarray(getattr(np.fft, self.kind)(*arguments))
        import scipy.fft

        return np.asarray(getattr(scipy.fft, self.kind)(*arguments, workers=config.num_threads()))

    def jvp(self, result: Node, primals: Nodes, tangents: Tangents) -> Node | None:
        return tangents[0] and self(tangents[0])

    def transpose(self, cotangent: Node, inputs: Nodes, linear: Sequence[bool]) -> Tangents:
        (x,) = inputs
        if self.kind in ("fft", "ifft"):  # their matrices are symmetric
            return (cast(self(cotangent), x.dtype),)
        # Half a spectrum stands for the whole: each frequency twice, unless it is its own mirror.
        count = self.size // 2 + 1
        frequencies = Term(reshape(Iota(count)(), (count,) + (1,) * (x.ndim - self.axis - 1)))
        is_single = equal.of(frequencies * (self.size - 2 * frequencies), 0)
        weights = (2 - is_single.to(promote((x.dtype, COMPLEX64)))).node
        norm = OPPOSITE_NORMS[self.norm]
        if self.kind == "rfft":
            spectrum = conj.of(Term(cotangent)) / Term(weights)
            return (Fourier("irfft", self.size, self.axis, norm)(spectrum.node),)
        spectrum = Term(Fourier("rfft", self.size, self.axis, norm)(cotangent))
        return ((conj.of(spectrum) * Term(weights)).node,)

    def batch(self, result: Node, x: Batch) -> Node:
        return Fourier(self.kind, self.size, self.axis + 1, self.norm)(x.node)
