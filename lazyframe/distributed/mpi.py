"""Exchanging NumPy arrays. All are of one shape and dtype on all ranks."""

from __future__ import annotations

import functools
from typing import Any

import numpy as np
from mpi4py import MPI

from lazyframe.backends import memory
from lazyframe.distributed.world import communicator
from lazyframe.dtypes import UINT8, Array, DType
from lazyframe.graph import ArrayType


def exchange(kind: str, root: int, x: Array, type: ArrayType) -> Array:
    """Return the result of a collective, which is of `type`."""
    world, given = communicator(), np.asarray(x, order="C")
    result = np.zeros(*type) if kind == "reduce" else memory.allocator(*type)()
    if kind == "sum":
        world.Allreduce(given, result)
    elif kind in ("max", "min"):
        world.Allreduce(given, result, _extremum(kind, given.dtype))
    elif kind == "reduce":
        world.Reduce(given, result, root=root)
    elif kind == "scatter":
        world.Reduce_scatter_block(given, result)
    elif kind == "gather":
        world.Allgather(_bytes(given), _bytes(result))
    else:
        if world.rank == root:
            result[...] = given
        world.Bcast(_bytes(result), root)
    return result


def _bytes(array: Array) -> Array:
    return array.reshape(-1).view(UINT8)  # MPI has no half precision


@functools.cache
def _extremum(kind: str, dtype: DType) -> MPI.Op:
    """Return NumPy's operation, since MPI's own has no rule for NaN and does not take bools."""
    ufunc = np.maximum if kind == "max" else np.minimum

    def combine(given: Any, total: Any, datatype: MPI.Datatype) -> None:
        so_far = np.frombuffer(total, dtype)
        ufunc(np.frombuffer(given, dtype), so_far, out=so_far)

    return MPI.Op.Create(combine, commute=True)
