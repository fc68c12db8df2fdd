"""Putting tensors on devices."""

from __future__ import annotations

import sys
from types import FrameType

from lazyframe import runtime
from lazyframe.callers import LIBRARY_FOLDERS
from lazyframe.devices import CPU, Cuda, as_device, in_use
from lazyframe.graph import Node, constant
from lazyframe.primitives.sources import Transfer
from lazyframe.tensor.frames import current


def placed(node: Node, device: str | None) -> Node:
    """Return a node's value on a device. One that no device has claimed is computed there."""
    source = node.device
    if source is device or (type(source) is not Cuda and type(device) is not Cuda):
        return node
    if node.scopes or current.get().is_tracing or (source is None and node.value is None):
        return Transfer(source, device)(node)
    runtime.note_array(node.nbytes)
    return constant(runtime.moved(runtime.value_of(node), device), node.dtype, device)


def unclaimed(node: Node) -> Node:
    """Return a value as one that goes with any device."""
    return Transfer(node.device, None)(node) if in_use and node.device else node


def created(node: Node, device: object) -> Node:
    """Return the new node of a creation function, where its argument `device` asks for it.

    Without one, the user's own call makes a CPU tensor. What the library makes for itself, and
    what a trace makes, is left to join the device of whatever it meets.
    """
    if device is not None:
        node = placed(node, as_device(device))
    if node.device is None and not current.get().is_tracing:
        caller: FrameType | None = sys._getframe(1)
        module = caller and caller.f_globals
        while caller and caller.f_globals is module:
            caller = caller.f_back
        if device or not (caller and caller.f_code.co_filename.startswith(LIBRARY_FOLDERS)):
            node.device = CPU
    return node
