"""Effects, which a chain of statuses keeps in order.

A status is an int32: zero, or the number of the first check that failed. Each effect takes the
status so far and gives the next, and the last is an output of the graph, so no pass can drop or
reorder one. A write that must not follow a failed check selects on the status.
"""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from lazyframe.dtypes import BOOL, INT32, Array, DType
from lazyframe.errors import DTypeError
from lazyframe.graph import ArrayType, Node
from lazyframe.kernel.expr import Expr, select
from lazyframe.primitives.elementwise import Broadcasting

STATUS = ArrayType((), INT32)


@dataclass(frozen=True, slots=True)
class Check(Broadcasting):
    """Fail with `number`, which is positive, unless a condition holds."""

    number: int

    def infer(self, status: Node, ok: Node) -> ArrayType:
        if status.type != STATUS or ok.type != ((), BOOL):
            raise DTypeError("it needs a status and one bool")
        return STATUS

    def reference(self, status: Array, ok: Array) -> Array:
        return status if status or ok else np.array(self.number, INT32)

    def element(self, dtype: DType, status: Expr, ok: Expr) -> Expr:
        return select(status.ne(0) | ok, status, self.number)
