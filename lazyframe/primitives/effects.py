"""Effects, which a chain of statuses keeps in order.

A status is an int32: zero, or the number of the first check that failed. Each effect takes the
status so far and gives the next, and the last is an output of the graph, so no pass can drop or
reorder one. A write that must not follow a failed check selects on the status.

Prints have a chain of their own, on which no value depends, so that work can be repeated (for a
derivative) without repeating them.
"""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, ClassVar

import numpy as np

from lazyframe.dtypes import BOOL, INT32, Array, DType
from lazyframe.errors import DTypeError
from lazyframe.graph import ArrayType, Node
from lazyframe.kernel.expr import Expr, select
from lazyframe.primitives.base import Host
from lazyframe.primitives.batching import Batch
from lazyframe.primitives.elementwise import Broadcasting
from lazyframe.shapes import broadcast_shapes

STATUS = ArrayType((), INT32)


@dataclass(frozen=True, slots=True)
class Check(Broadcasting):
    """Fail with `number`, which is positive, unless a condition holds."""

    number: int

    def infer(self, status: Node, ok: Node) -> ArrayType:
        if (status.dtype, ok.dtype) != (INT32, BOOL):
            raise DTypeError("it needs a status and a bool")
        return ArrayType(broadcast_shapes(status.shape, ok.shape), INT32)

    def reference(self, status: Array, ok: Array) -> Array:
        return np.where((status != 0) | ok, status, np.int32(self.number))

    def element(self, dtype: DType, status: Expr, ok: Expr) -> Expr:
        return select(status.ne(0) | ok, status, self.number)


@dataclass(frozen=True, slots=True)
class Print(Host):
    """Print `render(*values)` for each member that is running, after the earlier prints.

    It takes and gives a token, which is true. The token's axes lead those of all other inputs.
    """

    template: str
    render: Callable[..., str]
    is_effect: ClassVar[bool] = True

    def attributes(self) -> str:
        return repr(self.template)

    def infer(self, *inputs: Node, **_: Any) -> ArrayType:
        return inputs[0].type

    def reference(self, *arrays: Array, **_: Any) -> Array:
        token, is_running, *values = arrays
        for member in filter(is_running.__getitem__, np.ndindex(token.shape)):
            print(self.render(*(value[member] for value in values)))
        return token

    def batch(self, result: Node, *inputs: Batch, **_: Any) -> Node:
        return self(*(x.full() for x in inputs))
