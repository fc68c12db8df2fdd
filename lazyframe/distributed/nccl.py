"""Exchanging arrays that are on GPUs, on the stream that all their other work is on."""

from __future__ import annotations

import functools
from typing import Any

from cupy.cuda import nccl

from lazyframe.backends.cuda import library
from lazyframe.backends.cuda.driver import DeviceArray, Gpu
from lazyframe.distributed import world
from lazyframe.dtypes import component
from lazyframe.errors import DistributedError
from lazyframe.graph import ArrayType

_SUMMED = {"int8", "uint8", "int32", "uint32", "int64", "uint64", "float32", "float64"}


@functools.cache
def _communicator(gpu: Gpu) -> Any:
    """Return NCCL's communicator for the current device, which is `gpu`."""
    ranks = world.communicator()
    if not all(ranks.allgather(nccl.available)):
        raise DistributedError(
            "tensors on GPUs need NCCL on every rank", remedy="pip install nvidia-nccl-cu13"
        )
    key = ranks.bcast(nccl.get_unique_id() if ranks.rank == 0 else None)
    return nccl.NcclCommunicator(ranks.size, key, ranks.rank)


def exchange(kind: str, root: int, x: DeviceArray, type: ArrayType) -> DeviceArray:
    """Queue a collective, and return its result, which is of `type`."""
    ranks, stream, real = _communicator(x.gpu), x.gpu.stream.ptr, component(x.dtype)
    if kind in ("max", "min") or (kind == "sum" and real.name not in _SUMMED):
        # NCCL has no 16-bit integers, and no rule for NaN.
        every = exchange("gather", 0, x, ArrayType((world.size(), *x.shape), x.dtype))
        return library.copied(getattr(every.as_cupy(), kind)(0), type, x.gpu)
    result = x.gpu.empty(*type)
    if kind == "gather":
        ranks.allGather(x.address, result.address, x.nbytes, nccl.NCCL_UINT8, stream)
    elif kind == "broadcast":
        ranks.broadcast(x.address, result.address, x.nbytes, nccl.NCCL_UINT8, root, stream)
    else:
        count = result.nbytes // real.itemsize
        elements = count, getattr(nccl, f"NCCL_{real.name.upper()}"), nccl.NCCL_SUM
        if kind == "reduce":
            result.as_cupy()[...] = 0  # NCCL writes only the root's
            ranks.reduce(x.address, result.address, *elements, root, stream)
        else:
            total = ranks.allReduce if kind == "sum" else ranks.reduceScatter
            total(x.address, result.address, *elements, stream)
    return result
