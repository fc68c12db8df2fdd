"""The host steps of a GPU, which CuPy computes there: sorting, transforms and linear algebra."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import cupy
import cupyx
import numpy as np

from lazyframe.backends.cuda.driver import DeviceArray, Gpu
from lazyframe.dtypes import FLOAT64, promote
from lazyframe.graph import ArrayType, Node
from lazyframe.primitives import linalg, matrices
from lazyframe.primitives.base import Host
from lazyframe.primitives.batching import Stacked
from lazyframe.primitives.elementwise import Elementwise
from lazyframe.primitives.fft import Fourier
from lazyframe.primitives.products import MatMul
from lazyframe.primitives.sorting import ArgSort, SearchSorted, Sort
from lazyframe.primitives.sources import Pick
from lazyframe.transforms.operations import KernelCall


def run(node: Node, operands: Sequence[Any], gpu: Gpu) -> Any:
    """Return a node's new array, or one for each result of a bundle."""
    op: Any = node.op
    if isinstance(op, Pick | KernelCall) or (isinstance(op, Host) and op.takes_device_arrays):
        return op.reference(*operands)
    if isinstance(op, Host) and op.is_effect:
        return gpu.upload(op.reference(*map(np.asarray, operands)))
    arrays = [x.as_cupy() for x in operands]
    match op:
        case Sort():
            found = cupy.sort(*arrays)
        case ArgSort():
            found = cupy.argsort(*arrays)
        case SearchSorted(side):
            found = cupy.searchsorted(*arrays, side)
        case Fourier(kind, size, axis, norm):
            found = getattr(cupy.fft, kind)(*arrays, size, axis, norm)
        case MatMul() | Elementwise():
            found = getattr(cupy, op.name)(*arrays)
        case linalg.Routine():
            results = _or_nan(op, arrays, op.types(*node.inputs))
            return [copied(x, y.type, gpu) for x, y in zip(results, op.picked(node), strict=True)]
        case Stacked():
            found = _or_nan(op, arrays, [node.type])[0]
        case _:
            raise _unknown(op)
    return copied(found, node.type, gpu)


def copied(array: Any, type: ArrayType, gpu: Gpu) -> DeviceArray:
    """Return a CuPy array's values in one of ours, which is aligned and shares no memory."""
    new = gpu.empty(*type)
    cupy.copyto(new.as_cupy(), array, casting="unsafe")
    return new


def _or_nan(op: Stacked, arrays: Sequence[Any], types: Sequence[ArrayType]) -> list[Any]:
    """Compute in double precision, as NumPy does. CuPy neither broadcasts nor raises unasked."""
    stack = matrices.stack_of(arrays)
    wide = (x.astype(promote((x.dtype, FLOAT64)), copy=False) for x in arrays)
    whole = [cupy.broadcast_to(x, stack + x.shape[-2:]) for x in wide]
    with cupyx.errstate(linalg="raise"):
        return matrices.or_nan(lambda *xs: _routine(op, *xs), whole, types, cupy)


def _routine(op: Stacked, a: Any, *others: Any) -> Any:
    """Return the results of a routine on matrices in a sequence, or raise `LinAlgError`."""
    iterates = isinstance(op, linalg.Eig | linalg.SVD | linalg.PseudoInverse)
    if iterates and not cupy.isfinite(a).all():
        raise np.linalg.LinAlgError
    match op:
        case matrices.Solve() | linalg.CheckedSolve():  # CuPy fails on stacks without columns
            return [cupy.linalg.solve(a, *others)] if others[0].size else others
        case matrices.Determinant():
            return [cupy.linalg.det(a)]
        case matrices.Adjugate():
            return [matrices.adjugate_by_svd(a, cupy)]
        case matrices.Exponential() | matrices.ExponentialSlope():
            return [matrices.exponential(a, *others, xp=cupy)]
        case linalg.Cholesky():
            return [cupy.linalg.cholesky(a)]
        case linalg.SignedLogDeterminant():
            return cupy.linalg.slogdet(a)
        case linalg.Eigh(True, triangle):
            return cupy.linalg.eigh(a, triangle)
        case linalg.Eigh(False, triangle):
            return [cupy.linalg.eigvalsh(a, triangle)]
        case linalg.Eig(with_vectors):
            return cupy.linalg.eig(a) if with_vectors else [cupy.linalg.eigvals(a)]
        case linalg.QR(is_complete):
            return cupy.linalg.qr(a, "complete" if is_complete else "reduced")
        case linalg.SVD(None):
            return [cupy.linalg.svd(a, compute_uv=False)]
        case linalg.SVD(vectors):
            u, s, vh = cupy.linalg.svd(a, vectors == "full")
            return s, u, vh
        case linalg.PseudoInverse():
            return [cupy.linalg.pinv(a, others[0][..., 0, 0])]
    raise _unknown(op)


def _unknown(op: Any) -> NotImplementedError:
    return NotImplementedError(f"{op.name} has no kernel on the back end 'cuda'")
