"""Computing pending nodes on their devices, and choosing which values to keep."""

from __future__ import annotations

from collections import Counter
from collections.abc import Collection, Iterable
from typing import TYPE_CHECKING, Any

import numpy as np

from lazyframe.backends import memory
from lazyframe.devices import Cuda, in_use
from lazyframe.dtypes import Array
from lazyframe.errors import TraceError
from lazyframe.graph import BUNDLE, Node
from lazyframe.graph.traversal import post_order
from lazyframe.primitives.sources import Transfer
from lazyframe.runtime import tiers

if TYPE_CHECKING:
    from lazyframe.backends.cuda.driver import Gpu

SMALL_ELEMENTS = 1 << 16


def require_concrete(node: Node, remedy: str = "") -> None:
    """Raise `TraceError` if `node` depends on something that has no value."""
    for scope in node.scopes:
        if scope.is_abstract and scope.is_open:
            raise TraceError(
                f"the value of this {node.type} is not known while {scope.name} traces",
                remedy=remedy
                or "Choose with lf.where or lf.cond, or return the tensor and look at it outside. "
                "Code that needs NumPy's arrays, as most of SciPy does, must run outside too.",
            )
        if scope.is_abstract:
            raise TraceError(
                f"this {node.type} was traced by {scope.name}, and that trace has ended",
                remedy="Return it from the function, or write it into a tensor made outside.",
            )


def value_of(node: Node) -> Array:
    """Return a node's array, which belongs to the node and must not be changed."""
    if node.value is None:
        compute([node])
    assert node.value is not None
    return node.value


def compute(nodes: Iterable[Node]) -> None:
    """Give the nodes their values, computing them together."""
    with tiers.lock:
        roots = dict.fromkeys([node for node in nodes if node.value is None])
        for root in roots:
            require_concrete(root)
        if in_use:
            _compute_by_device(roots)
        elif roots:
            _compute_on(None, roots)


def _compute_on(gpu: Cuda | None, roots: Collection[Node]) -> None:
    if not gpu and len(roots) == 1 and tiers.run_if_tiny(next(iter(roots))) is not None:
        return
    steps, leaves = pending(roots)
    outputs = [*roots, *(x for x in _worth_keeping(steps, leaves, roots) if _gpu(x) is gpu)]
    for node, value in zip(outputs, tiers.run(leaves, steps, outputs, gpu), strict=True):
        node.settle(value)


def _compute_by_device(roots: Collection[Node]) -> None:
    """Make the copies between devices first. What no device has claimed needs none."""
    for node in [x for x in pending(roots)[0] if type(x.op) is Transfer and x.inputs[0].device]:
        (source,) = node.inputs
        if _gpu(source) is not _gpu(node):
            node.settle(moved(value_of(source), node.device))
    for gpu in dict.fromkeys(map(_gpu, roots)):
        if own := dict.fromkeys(x for x in roots if x.value is None and _gpu(x) is gpu):
            _compute_on(gpu, own)


def _gpu(node: Node) -> Cuda | None:
    return node.device if type(node.device) is Cuda else None


def pending(roots: Iterable[Node]) -> tuple[list[Node], list[Node]]:
    """Return the roots' pending ancestors in order, and the computed nodes that those read."""
    order = post_order(roots, lambda node: node.inputs if node.value is None else ())
    return [x for x in order if x.value is None], [x for x in order if x.value is not None]


def _worth_keeping(steps: list[Node], leaves: list[Node], roots: Collection[Node]) -> list[Node]:
    """Return the intermediate results that the program still holds, and so may ask for again.

    Without them, a loop that prints a loss at each step would start from its first step each
    time. One that is larger than the data around it is left to fuse, and is recomputed if needed.
    """
    counts = memory.reference_counts(steps)
    shared = {
        x: n for x, n in zip(steps, counts, strict=True) if n > 1 and x.inputs and x not in roots
    }
    if not shared:
        return []
    uses = Counter([x for node in steps for x in node.inputs])
    limit = max(SMALL_ELEMENTS, *(node.size for node in (*roots, *leaves)))
    return [
        x for x, n in shared.items() if n > uses[x] and x.size <= limit and x.dtype is not BUNDLE
    ]


def gpu_of(device: Cuda) -> Gpu:
    from lazyframe.backends.cuda.driver import open_gpu  # which imports CuPy

    return open_gpu(device)


def moved(array: Any, device: str | None) -> Any:
    """Return an array's values on a device, where a GPU's are in a `DeviceArray`."""
    if type(device) is not Cuda:
        return np.asarray(array)
    with gpu_of(device) as gpu:
        return gpu.own(array)


def wait() -> None:
    """Return when the GPUs have done all that they were given."""
    for device in list(in_use):
        gpu_of(device).wait()
