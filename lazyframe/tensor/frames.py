"""The running transform, which decides what reads, writes and checks of outer tensors mean."""

from __future__ import annotations

from contextvars import ContextVar
from typing import TYPE_CHECKING

from lazyframe import runtime
from lazyframe.backends import memory
from lazyframe.dtypes import Array, DType
from lazyframe.graph import Node, constant

if TYPE_CHECKING:
    from lazyframe.tensor.tensor import Tensor


class Frame:
    """Plain code, outside every transform. A transform is a subclass.

    A tensor belongs to the frame that made it, and code in any other goes through these methods.
    """

    is_tracing = False  # whether this frame or one around it has variables without values
    is_muted = False  # whether its collectives are left out of the order of effects
    device: str | None = None  # that `compile` was asked to run on

    def read(self, base: Tensor) -> Node:
        """Return the content of a tensor of another frame. It is no view."""
        node = base._node
        assert node
        return node

    def write(self, base: Tensor, node: Node) -> None:
        """Replace the content of a tensor of another frame. It is no view."""
        base._node = node

    def take(self, array: Array, dtype: DType) -> Node:
        """Return a node for a user's NumPy array, converted to `dtype`."""
        snapshot = memory.copy(array, dtype)
        runtime.note_array(snapshot.nbytes)
        return constant(snapshot, dtype)

    def borrow(self, array: Array, base: Tensor) -> None:
        """Note that a user's NumPy array is about to be written through `base`, or refuse that."""

    def random_state(self, state: Tensor) -> Tensor:
        """Return the tensor that draws advance here, for a generator that has `state`."""
        return state

    def check(self, ok: Node, error: BaseException) -> None:
        """Raise `error` unless the 0-d bool `ok` holds: now, or when the traced code runs."""
        if not runtime.value_of(ok):
            raise error

    def prints(self, template: str) -> bool:
        """Whether a `debug_print` that has been reached is to take effect."""
        return True

    def running(self) -> Node | None:
        """Return a bool that is false where plain code would not have come this far, if any is."""
        return None


PLAIN = Frame()
current: ContextVar[Frame] = ContextVar("frame", default=PLAIN)


class RuntimeNumber:
    """A Python number whose value `compile` supplies at each call. It promotes as a weak scalar."""

    kind: type  # int, float or complex

    def node(self, dtype: DType) -> Node:
        """Return the number as a 0-d node."""
        raise NotImplementedError
