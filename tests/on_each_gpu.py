"""Collectives on the double of a GPU, with a double of NCCL that MPI carries."""

import ctypes
from types import SimpleNamespace

import numpy as np
import pytest
from gpu import double
from mpi4py import MPI

import lazyframe as lf
from lazyframe.distributed import all_gather, all_reduce, broadcast, nccl

WORLD = MPI.COMM_WORLD
# In the order of their numbers in NCCL.
DTYPES = ["int8", "uint8", "int32", "uint32", "int64", "uint64", "float16", "float32", "float64"]
used = set()


def memory(address, count, datatype):
    dtype = np.dtype(DTYPES[datatype])
    return np.frombuffer((ctypes.c_char * (count * dtype.itemsize)).from_address(address), dtype)


def queue(name, stream, work, op=0):
    assert op == 0
    used.add(name)
    double.Stream._all[stream]._queue("collectives", work)


class NcclCommunicator:
    """The signatures are CuPy's."""

    def __init__(self, ndev, commId, rank):
        assert (ndev, commId, rank) == (WORLD.size, b"of rank 0", WORLD.rank)
        assert double.getDevice() == rank

    def allReduce(self, sendbuf, recvbuf, count, datatype, op, stream):
        arrays = memory(sendbuf, count, datatype), memory(recvbuf, count, datatype)
        queue("allReduce", stream, lambda: WORLD.Allreduce(*arrays), op)

    def reduce(self, sendbuf, recvbuf, count, datatype, op, root, stream):
        arrays = memory(sendbuf, count, datatype), memory(recvbuf, count, datatype)
        queue("reduce", stream, lambda: WORLD.Reduce(*arrays, root=root), op)

    def broadcast(self, sendbuff, recvbuff, count, datatype, root, stream):
        given, result = memory(sendbuff, count, datatype), memory(recvbuff, count, datatype)
        queue("broadcast", stream, lambda: np.copyto(result, WORLD.bcast(given, root)))

    def reduceScatter(self, sendbuf, recvbuf, recvcount, datatype, op, stream):
        given = memory(sendbuf, recvcount * WORLD.size, datatype)
        result = memory(recvbuf, recvcount, datatype)
        queue("reduceScatter", stream, lambda: WORLD.Reduce_scatter_block(given, result), op)

    def allGather(self, sendbuf, recvbuf, count, datatype, stream):
        arrays = memory(sendbuf, count, datatype), memory(recvbuf, count * WORLD.size, datatype)
        queue("allGather", stream, lambda: WORLD.Allgather(*arrays))


double.install(pytest.MonkeyPatch())
nccl.nccl = SimpleNamespace(
    available=True,
    get_unique_id=lambda: b"of rank %d" % WORLD.rank,
    NcclCommunicator=NcclCommunicator,
    NCCL_SUM=0,
    **{f"NCCL_{name.upper()}": number for number, name in enumerate(DTYPES)},
)
DEVICE = f"cuda:{WORLD.rank}"


def everything(x, short, wave):
    def loss(x):
        return lf.sum(all_gather(x)[0] * broadcast(x, 1) + all_reduce(x, "mean") ** 2)

    lf.check(short[0] >= 0, ValueError)
    return lf.grad(loss)(x), all_reduce([short, wave]), all_reduce(lf.log(x - 2), "max")


arguments = np.arange(5.0) + WORLD.rank, np.arange(3, dtype="i2"), np.array([1j, WORLD.rank], "c8")
on_gpu = [lf.asarray(x, device=DEVICE) for x in arguments]
for mode in (lambda function: function, lf.compile):
    wanted, found = (lf.tree.leaves(mode(everything)(*x)) for x in (arguments, on_gpu))
    for want, got in zip(wanted, found, strict=True):
        assert (got.device, got.dtype) == (DEVICE, want.dtype)
        np.testing.assert_allclose(np.asarray(got.to_device("cpu")), np.asarray(want))
assert used == {"allReduce", "reduce", "broadcast", "reduceScatter", "allGather"}

assert [x.device for x in all_reduce([on_gpu[0], lf.ones(2)])] == [DEVICE, "cpu"]
with pytest.raises(lf.ShapeError, match=r"by mpi.*by nccl"):
    all_reduce(on_gpu[0] if WORLD.rank else arguments[0])
if WORLD.rank == 0:
    print("passed")
