"""What a primitive declares: its type, its NumPy reference, its loops and its derivative."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from typing import TYPE_CHECKING, Any, ClassVar, Protocol, TypeAlias

from lazyframe.dtypes import DType
from lazyframe.errors import TraceError
from lazyframe.graph import BUNDLE, ArrayType, Graph, Node, Nodes, Op
from lazyframe.kernel.expr import Expr
from lazyframe.kernel.index import Index, ravel
from lazyframe.shapes import Shape

if TYPE_CHECKING:
    from lazyframe.primitives.batching import Batch

# None stands for a zero, so that no work is recorded for it.
Tangents: TypeAlias = Sequence[Node | None]


class Operand(Protocol):
    """An input of the primitive that is being lowered. Positions are flat, in C order."""

    @property
    def shape(self) -> Shape: ...

    @property
    def dtype(self) -> DType: ...

    def __getitem__(self, at: Index) -> Any:
        """Return an element as a `Value`, which is loaded or computed as the compiler sees fit."""

    def gather(self, at: Index, shift: Expr | None = None) -> Any:
        """Return an element from memory, where its position may depend on data."""


class Nest(Protocol):
    """The loops that compute a primitive's result, while they are being built."""

    @property
    def result(self) -> Operand: ...

    def loops(self, shape: Shape, *, folded: bool = False, ordered: bool = False) -> list[Index]:
        """Open a loop for each size. A fold runs over `folded` loops, and the steps of an
        `ordered` one run one after the other."""

    def store(self, at: Index, value: Any, shift: Expr | None = None) -> None:
        """Write a `Value` to the result."""


class Primitive(Op):
    """An operation with all of its rules. Subclasses are frozen dataclasses."""

    __slots__ = ()

    # A cotangent's mask (see `transforms.transpose`) passes through `transpose` as data does.
    moves_elements: ClassVar[bool] = False

    def reference(self, *arrays: Any, **_: Any) -> Any:
        """Compute the result with NumPy, leaving the inputs alone. It may be a view of them."""
        raise NotImplementedError

    def is_native(self, node: Node) -> bool:
        """Whether `node` can become loops. If not, an executable calls `reference` for it."""
        return True

    def build(self, nest: Nest, *operands: Any, **_: Any) -> None:
        """Write the loops that compute the result."""
        raise NotImplementedError

    def jvp(self, result: Node, primals: Nodes, tangents: Tangents) -> Any:
        """Return the result's tangent, or None. It may need broadcasting to the result's shape.

        Some tangent is not None. For a bundle, return one tangent for each of its results.
        """
        raise TraceError(
            f"{self.name} has no derivative", remedy="Pass its input through lf.stop_gradient."
        )

    def transpose(self, cotangent: Node, inputs: Nodes, linear: Sequence[bool]) -> Tangents:
        """Return a cotangent for each input that the primitive is linear in.

        One that has a broadcast shape is summed back by the caller.
        """
        raise NotImplementedError(f"{self.name} is not linear")

    def batch(self, result: Node, *inputs: Any, **_: Any) -> Any:
        """Return `result` for each member of a `Batch` of each input, along a first axis.

        Some input is mapped. For a bundle, return its results.
        """
        raise TraceError(f"{self.name} cannot be mapped", remedy="Loop over it with lf.scan.")


class Pointwise(Primitive):
    """A primitive whose elements can be computed one by one, inside the loops of any other."""

    __slots__ = ()

    def lower(self, at: Index, result: Operand, *operands: Any, **_: Any) -> Any:
        """Return the `Value` of the result's element at a position."""
        raise NotImplementedError

    def build(self, nest: Nest, *operands: Operand, **_: Any) -> None:
        at = ravel(nest.loops(nest.result.shape), nest.result.shape)
        nest.store(at, self.lower(at, nest.result, *operands))


class Host(Primitive):
    """A primitive that a library computes, between the native parts of an executable."""

    __slots__ = ()

    # It only hands values to the world outside, so a GPU gives `reference` copies on the host.
    is_effect: ClassVar[bool] = False
    # Or else it may know the GPU's own arrays, and both take and give those.
    takes_device_arrays: ClassVar[bool] = False

    def is_native(self, node: Node) -> bool:
        return False


class Patch(Primitive):
    """A primitive whose result is its first input with some elements changed.

    It can take over that input's memory. `build` is not given the first input: the result
    starts out as a copy of it.
    """

    __slots__ = ()

    def patch(self, *arrays: Any, **_: Any) -> None:
        """Change the first array, which is C-ordered, in place."""
        raise NotImplementedError

    def reference(self, *arrays: Any, **_: Any) -> Any:
        result = arrays[0].copy()
        self.patch(result, *arrays[1:])
        return result


class Composite(Primitive):
    """A primitive that has rules of its own for transforms, and is made of others to be run."""

    __slots__ = ()

    def expand(self, *inputs: Node) -> Node | Nodes:
        """Record the same computation on other primitives. For a bundle, return its results."""
        raise NotImplementedError

    def batch(self, result: Node, *inputs: Any, **_: Any) -> Any:
        """Return None, as here, to have the expansion mapped."""
        return None


class Nested(Primitive):
    """A bundle that holds graphs or functions. Its rules are told which results are `wanted`.

    They return one value for each of those, and record no work that only the others need.
    """

    __slots__ = ()

    def infer(self, *inputs: Node, **_: Any) -> ArrayType:
        return ArrayType((), BUNDLE)

    def needs(self, bundle: Node, wanted: Sequence[int]) -> Iterable[int]:
        """Return the numbers of the inputs that matter. The others may be given as `Blank`."""
        return range(len(bundle.inputs))

    def bodies(self) -> Sequence[tuple[Graph, float]]:
        """Return each graph that it runs, and how many times at most."""
        return ()

    def expanded(self, inputs: Nodes, wanted: Sequence[int]) -> Sequence[Node]:
        """Record the same computation on other primitives."""
        raise NotImplementedError

    def tangents(self, bundle: Node, tangents: Tangents, wanted: Sequence[int]) -> Tangents:
        """Return the results' tangents."""
        raise NotImplementedError

    def cotangents(self, inputs: Nodes, given: dict[int, Node], linear: Sequence[bool]) -> Tangents:
        """Return a cotangent for each linear input, given those of some results."""
        raise NotImplementedError

    def batched(self, inputs: Sequence[Batch], wanted: Sequence[int]) -> Sequence[Node]:
        """Return the results, with a first axis unless they are the same for all members."""
        raise NotImplementedError
