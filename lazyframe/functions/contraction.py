"""Einstein summation, as views, sums and matrix products."""

import itertools
import math
import string
from collections import Counter
from collections.abc import Sequence
from typing import Any, NamedTuple, Self, TypeAlias

from lazyframe.dtypes import as_dtype, promote
from lazyframe.errors import ShapeError
from lazyframe.primitives.products import sum_of_products
from lazyframe.shapes import Layout
from lazyframe.tensor.operands import as_tensor, deliver
from lazyframe.tensor.storage import located, read, view_of, wrap
from lazyframe.tensor.tensor import Tensor

__all__ = ["einsum"]

# A letter, or for an axis under an ellipsis its negative position there.
Label: TypeAlias = str | int

_LETTERS = string.ascii_uppercase + string.ascii_lowercase


class _Factor(NamedTuple):
    """A tensor with a different label on each axis."""

    tensor: Tensor
    labels: list[Label]

    def arranged(self, labels: Sequence[Label]) -> Tensor:
        """Return the tensor with an axis for each label. One that it lacks has size 1."""
        sizes = dict(zip(self.labels, self.tensor.shape, strict=True))
        order = [self.labels.index(x) for x in labels if x in sizes]
        return self.tensor.transpose(order).reshape([sizes.get(x, 1) for x in labels])

    def summed(self, needed: set[Label]) -> Self:
        axes = [i for i, x in enumerate(self.labels) if x not in needed]
        total = self.tensor.sum(axes, self.tensor.dtype) if axes else self.tensor
        return type(self)(total, [x for x in self.labels if x in needed])


def einsum(
    *operands: Any,
    out: Tensor | None = None,
    optimize: Any = False,
    dtype: Any = None,
    order: str = "K",
    casting: str = "safe",
) -> Tensor:
    """Sum products over the labels that the output lacks, two operands at a time."""
    subscripts, *arrays = operands if isinstance(operands[0], str) else _from_lists(operands)
    tensors = [as_tensor(x) for x in arrays]
    inputs, output = _parse(subscripts, [x.ndim for x in tensors])
    sizes = _sizes(inputs, tensors)
    dtype = promote(tuple(x.dtype for x in tensors)) if dtype is None else as_dtype(dtype)
    factors = [
        _factor(x.astype(dtype, casting=casting, copy=False), labels, sizes)
        for x, labels in zip(tensors, inputs, strict=True)
    ]
    while len(factors) > 1:
        i, j = min(
            itertools.combinations(range(len(factors)), 2),
            key=lambda pair: _cost(factors[pair[0]], factors[pair[1]], sizes),
        )
        b, a = factors.pop(j), factors.pop(i)
        factors.append(_product(a, b, set(output).union(*(x.labels for x in factors))))
    result = factors[0].summed(set(output)).arranged(output)
    return result if out is None and output else deliver(read(result), out)


def _from_lists(operands: Sequence[Any]) -> list[Any]:
    """Return operands that alternate with lists of numbers as subscripts and operands."""

    def term(labels: Sequence[Any]) -> str:
        return "".join("..." if x is ... else _LETTERS[x] for x in labels)

    output = f"->{term(operands[-1])}" if len(operands) % 2 else ""
    return [",".join(map(term, operands[1::2])) + output, *operands[: len(operands) // 2 * 2 : 2]]


def _parse(subscripts: str, ranks: list[int]) -> tuple[list[list[Label]], list[Label]]:
    left, arrow, right = subscripts.replace(" ", "").partition("->")
    terms = left.split(",")
    if len(terms) != len(ranks):
        raise ShapeError(f"{subscripts!r} names {len(terms)} operands, and there are {len(ranks)}")
    inputs = list(map(_labels, terms, ranks))
    counts = Counter(x for labels in inputs for x in labels)
    spare = sum(isinstance(x, int) for x in counts)
    if not arrow:
        right = "..." + "".join(sorted(x for x in counts if isinstance(x, str) and counts[x] == 1))
    output = _labels(right, len(right.replace("...", "")) + spare)
    if len(set(output)) < len(output) or not set(output) <= set(counts):
        raise ShapeError(f"the output of {subscripts!r} must name labels of the inputs, each once")
    return inputs, output


def _labels(term: str, rank: int) -> list[Label]:
    before, dots, after = term.partition("...")
    spare = rank - len(before + after)
    if not set(before + after) <= set(_LETTERS) or spare < 0 or (spare and not dots):
        raise ShapeError(f"the subscripts {term!r} do not suit {rank} axes")
    return [*before, *range(-spare, 0), *after]


def _sizes(inputs: list[list[Label]], tensors: list[Tensor]) -> dict[Label, int]:
    sizes: dict[Label, int] = {}
    for labels, x in zip(inputs, tensors, strict=True):
        for label, size in zip(labels, x.shape, strict=True):
            if sizes.get(label, 1) == 1:
                sizes[label] = size
            elif size not in (1, sizes[label]):
                raise ShapeError(f"the label {label!r} has sizes {sizes[label]} and {size}")
    return sizes


def _factor(x: Tensor, labels: list[Label], sizes: dict[Label, int]) -> _Factor:
    """Take the diagonals of repeated labels, and drop the axes that only broadcast."""
    base, layout = located(x)
    strides: Counter[Label] = Counter()
    for label, (size, stride) in zip(labels, layout.axes(), strict=True):
        if size == sizes[label]:
            strides[label] += stride
    shape = tuple(sizes[label] for label in strides)
    return _Factor(view_of(base, Layout(shape, (*strides.values(),), layout.offset)), [*strides])


def _cost(a: _Factor, b: _Factor, sizes: dict[Label, int]) -> tuple[bool, int]:
    """Outer products come last, and otherwise the product with the fewest multiplications first."""
    labels = set(a.labels)
    return labels.isdisjoint(b.labels), math.prod(sizes[x] for x in labels.union(b.labels))


def _product(a: _Factor, b: _Factor, needed: set[Label]) -> _Factor:
    a, b = a.summed(needed.union(b.labels)), b.summed(needed.union(a.labels))
    stack = [x for x in a.labels if x in b.labels and x in needed]
    inner = [x for x in a.labels if x in b.labels and x not in needed]
    rows = [x for x in a.labels if x not in b.labels]
    columns = [x for x in b.labels if x not in a.labels]
    labels = stack + rows + columns
    x, y = (read(factor.arranged(labels + inner)) for factor in (a, b))
    return _Factor(wrap(sum_of_products(x, y, range(len(labels), x.ndim))), labels)
