"""One message between all ranks, as a primitive."""

from __future__ import annotations

import importlib
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from lazyframe import runtime
from lazyframe.distributed import world
from lazyframe.dtypes import BOOL, HALF, Array, widened
from lazyframe.graph import ArrayType, Node, Nodes
from lazyframe.primitives.base import Host, Tangents
from lazyframe.primitives.batching import Batch
from lazyframe.primitives.elementwise import cast, divide, equal, where
from lazyframe.primitives.reductions import PRODUCT, reduce
from lazyframe.primitives.sources import Literal, literal
from lazyframe.primitives.views import permute
from lazyframe.tensor.frames import current
from lazyframe.tensor.operands import is_known
from lazyframe.tracing.effects import last_token, pass_on
from lazyframe.tracing.frames import Transform

# `reduce` gives the sum to the root and zeros to the others. `scatter` gives each its row of it.
_TRANSPOSES = {
    "sum": "sum",
    "broadcast": "reduce",
    "reduce": "broadcast",
    "gather": "scatter",
    "scatter": "gather",
}


@dataclass(frozen=True, slots=True)
class Collective(Host):
    """Exchange an array, once all ranks have been found to have the same `description`.

    It also takes the token that keeps effects in order, and whether the program has come this far.
    """

    kind: str
    root: int
    description: str
    takes_device_arrays = True

    def infer(self, x: Node | Array, *_: Node) -> ArrayType:
        shapes = {"gather": (world.size(), *x.shape), "scatter": x.shape[1:]}
        return ArrayType(shapes.get(self.kind, x.shape), x.dtype)

    def reference(self, x: Any, token: Any, is_running: Any) -> Any:
        if not is_running:
            return _beside(x, np.zeros(*self.infer(x)))
        # Each is imported when needed, since it needs mpi4py or CuPy.
        name = "mpi" if isinstance(x, np.ndarray) else "nccl"
        transport = importlib.import_module(f"{__package__}.{name}")
        with world.lock:
            world.require_agreement(f"{self.description}, {x.dtype}{list(x.shape)} by {name}")
            return transport.exchange(self.kind, self.root, x, self.infer(x))

    def of(self, x: Node) -> Node:
        """Return the result for `x`, in program order. In plain code the exchange happens now."""
        if x.dtype in HALF and self.kind not in ("broadcast", "gather"):
            return cast(self.of(cast(x, widened(x.dtype))), x.dtype)
        frame, true = current.get(), literal(True, BOOL)
        frames = [frame, *frame.around()] if isinstance(frame, Transform) else []
        traced = {scope for scope in x.scopes if scope.is_abstract}
        # A rule may be at work on the body of a loop, which the present frame does not reach.
        is_ordered = not frame.is_muted and traced <= {each.scope for each in frames}
        result = (
            self(x, last_token(), frame.running() or true) if is_ordered else self(x, true, true)
        )
        token = After()(result)
        if is_known(result):
            runtime.compute([result, token])
        if is_ordered:
            pass_on(token)
        return result

    def _derivative(self, kind: str) -> Collective:
        return Collective(kind, self.root, f"a derivative ({kind}) of {self.description}")

    def jvp(self, result: Node, primals: Nodes, tangents: Tangents) -> Node:
        x, tangent = primals[0], tangents[0]
        assert tangent
        if self.kind in _TRANSPOSES:
            return self._derivative(self.kind).of(tangent)
        # Ranks that tie for the extreme share its derivative.
        total, is_chosen = self._derivative("sum"), equal(x, result)
        chosen = total.of(where(is_chosen, tangent, literal(0, x.dtype)))
        return divide(chosen, total.of(cast(is_chosen, x.dtype)))

    def transpose(self, cotangent: Node, inputs: Nodes, linear: Sequence[bool]) -> Tangents:
        return self._derivative(_TRANSPOSES[self.kind]).of(cotangent), None, None

    def batch(self, result: Node, x: Batch, token: Batch, is_running: Batch) -> Node:
        whole = _swapped(x.full()) if self.kind == "scatter" else x.full()
        if isinstance(token.node.op, Literal):  # as in a Jacobian, which can now join the order
            found = self.of(whole)
        else:
            # Which members run may differ from rank to rank, so all are sent.
            runs = literal(True, BOOL) if is_running.is_mapped else is_running.node
            found = self(whole, reduce(PRODUCT, token.node, range(token.node.ndim)), runs)
        return _swapped(found) if self.kind == "gather" else found


@dataclass(frozen=True, slots=True)
class After(Host):
    """A token that is true once its input has been computed."""

    takes_device_arrays = True

    def infer(self, x: Node) -> ArrayType:
        return ArrayType((), BOOL)

    def reference(self, x: Any) -> Any:
        return _beside(x, np.array(True))

    def batch(self, result: Node, x: Batch) -> Node:
        return self(x.node)


def _beside(x: Any, values: Array) -> Any:
    """Return some values on the device of the array `x`."""
    return values if isinstance(x, np.ndarray) else x.gpu.upload(values)


def _swapped(x: Node) -> Node:
    return permute(x, [1, 0, *range(2, x.ndim)])
