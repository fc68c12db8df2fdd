"""The part of `linalg` that solves with matrices and factorises them."""

from __future__ import annotations

from typing import Any, NamedTuple

from numpy.linalg import LinAlgError

from lazyframe import runtime
from lazyframe.dtypes import FLOAT64, INEXACT, INT32, promote, widened
from lazyframe.functions.choosing import where
from lazyframe.functions.data_types import finfo
from lazyframe.functions.folding import require
from lazyframe.functions.grids import eye, tril, triu
from lazyframe.functions.reductions import squared_magnitude
from lazyframe.functions.shaping import broadcast_to, diagonal
from lazyframe.graph import Node
from lazyframe.primitives import linalg, matrices
from lazyframe.primitives.elementwise import Term
from lazyframe.tensor.operands import ArrayLike, as_node, as_tensor, is_known
from lazyframe.tensor.storage import read, wrap
from lazyframe.tensor.tensor import Tensor


class EigResult(NamedTuple):
    eigenvalues: Tensor
    eigenvectors: Tensor


class QRResult(NamedTuple):
    Q: Tensor
    R: Tensor


class SVDResult(NamedTuple):
    U: Tensor
    S: Tensor
    Vh: Tensor


class SlogdetResult(NamedTuple):
    sign: Tensor
    logabsdet: Tensor


def _matrices(*arrays: ArrayLike, square: bool = True) -> list[Node]:
    """Return operands in one dtype that LAPACK has. The first must be a stack of matrices."""
    nodes = [as_node(x) for x in arrays]
    shape = nodes[0].shape
    if len(shape) < 2 or (square and shape[-1] != shape[-2]):
        raise LinAlgError(f"a tensor of shape {shape} holds no {'square ' * square}matrices")
    dtype = promote(tuple(widened(x.dtype) if x.dtype in INEXACT else FLOAT64 for x in nodes))
    return [as_node(x, dtype) for x in nodes]


def _run(routine: linalg.Routine, nodes: list[Node], failure: str) -> list[Tensor]:
    *results, is_ok = routine.picked(routine(*nodes))
    if is_known(is_ok):  # together, or the routine would run again for each
        runtime.compute([*results, is_ok])
    require(is_ok, LinAlgError(failure))
    return [wrap(x) for x in results]


def _adjoint(x: ArrayLike) -> Tensor:
    return as_tensor(x).conj().mT


def solve(a: ArrayLike, b: ArrayLike) -> Tensor:
    """Return the `x` with `a @ x == b`. Only a `b` of one axis is taken for a vector."""
    if as_tensor(b).ndim == 1:
        return solve(a, as_tensor(b)[:, None])[..., 0]
    return _run(linalg.CheckedSolve(), _matrices(a, b), "the matrix is singular")[0]


def inv(a: ArrayLike) -> Tensor:
    """Return the inverse."""
    (x,) = _matrices(a)
    return solve(x, eye(x.shape[-1], dtype=x.dtype))


def solve_triangular(
    a: ArrayLike,
    b: ArrayLike,
    trans: int | str = 0,
    lower: bool = False,
    unit_diagonal: bool = False,
    overwrite_b: bool = False,
    check_finite: bool = True,
) -> Tensor:
    """Solve with one triangle of `a`, or with its transpose ("T", 1) or adjoint ("C", 2)."""
    if as_tensor(b).ndim == 1:
        return solve_triangular(a, as_tensor(b)[:, None], trans, lower, unit_diagonal)[..., 0]
    if trans not in (0, 1, 2, "N", "T", "C"):
        raise ValueError(f"trans must be 0, 1, 2, 'N', 'T' or 'C', not {trans!r}")
    x, y = map(wrap, _matrices(a, b))
    if trans not in (0, "N"):
        x, lower = x.mT if trans in (1, "T") else _adjoint(x), not lower
    x = tril(x) if lower else triu(x)
    if unit_diagonal:
        x = where(eye(x.shape[-1]), 1, x)
    require(diagonal(x, 0, -2, -1) != 0, LinAlgError("the matrix is singular"))
    if lower:
        return wrap(matrices.solve_lower(Term(read(x)), Term(read(y))).node)
    return wrap(matrices.Solve(is_upper=True)(read(x), read(y)))


def cho_solve(
    c_and_lower: tuple[ArrayLike, bool],
    b: ArrayLike,
    overwrite_b: bool = False,
    check_finite: bool = True,
) -> Tensor:
    """Solve with a matrix, given its Cholesky factor and whether that is the lower one."""
    factor = c_and_lower[0] if c_and_lower[1] else _adjoint(c_and_lower[0])
    is_vector = as_tensor(b).ndim == 1
    half = solve_triangular(factor, as_tensor(b)[:, None] if is_vector else b, lower=True)
    whole = solve_triangular(factor, half, "C", lower=True)
    return whole[..., 0] if is_vector else whole


def cholesky(a: ArrayLike, /, *, upper: bool = False) -> Tensor:
    """Return the lower triangular `L` with `L @ L.H == a`, or with `upper` its adjoint."""
    if upper:
        return _adjoint(cholesky(_adjoint(a)))
    return _run(linalg.Cholesky(), _matrices(a), "the matrix is not positive definite")[0]


def det(a: ArrayLike) -> Tensor:
    """Return the determinant."""
    return wrap(matrices.Determinant()(*_matrices(a)))


def slogdet(a: ArrayLike) -> SlogdetResult:
    """Return the determinant's sign, and the logarithm of its magnitude."""
    return SlogdetResult(*_run(linalg.SignedLogDeterminant(), _matrices(a), "slogdet failed"))


def expm(A: ArrayLike) -> Tensor:
    """Return the matrix exponential."""
    return wrap(matrices.Exponential()(*_matrices(A)))


_DIVERGED = "the eigenvalues did not converge, or the matrix is not finite"


def _eigh(a: ArrayLike, triangle: Any, with_vectors: bool) -> list[Tensor]:
    if triangle.upper() not in ("L", "U"):
        raise ValueError(f"UPLO must be 'L' or 'U', not {triangle!r}")
    return _run(linalg.Eigh(with_vectors, triangle.upper()), _matrices(a), _DIVERGED)


def eigh(a: ArrayLike, UPLO: str = "L") -> EigResult:
    """Return the rising eigenvalues and the eigenvectors of a Hermitian matrix."""
    return EigResult(*_eigh(a, UPLO, with_vectors=True))


def eigvalsh(a: ArrayLike, UPLO: str = "L") -> Tensor:
    """Return the rising eigenvalues of a Hermitian matrix."""
    return _eigh(a, UPLO, with_vectors=False)[0]


def eig(a: ArrayLike) -> EigResult:
    """Return the eigenvalues and the eigenvectors, which are complex whatever their values."""
    return EigResult(*_run(linalg.Eig(with_vectors=True), _matrices(a), _DIVERGED))


def eigvals(a: ArrayLike) -> Tensor:
    """Return the eigenvalues, which are complex whatever their values."""
    return _run(linalg.Eig(with_vectors=False), _matrices(a), _DIVERGED)[0]


def qr(a: ArrayLike, mode: str = "reduced") -> Any:
    """Return a factor with orthonormal columns and an upper triangular one, or that alone ("r")."""
    if mode not in ("reduced", "complete", "r"):
        raise ValueError(f"mode must be 'reduced', 'complete' or 'r', not {mode!r}")
    factors = _run(linalg.QR(mode == "complete"), _matrices(a, square=False), "QR failed")
    return factors[1] if mode == "r" else QRResult(*factors)


_NO_SVD = "the singular values did not converge, or the matrix is not finite"


def svd(
    a: ArrayLike, full_matrices: bool = True, compute_uv: bool = True, hermitian: bool = False
) -> Any:
    """Return the singular value decomposition `U @ diag(S) @ Vh`."""
    if not compute_uv:
        return svdvals(a)
    routine = linalg.SVD("full" if full_matrices else "thin")
    s, u, vh = _run(routine, _matrices(a, square=False), _NO_SVD)
    return SVDResult(u, s, vh)


def svdvals(x: ArrayLike, /) -> Tensor:
    """Return the singular values, falling."""
    return _run(linalg.SVD(None), _matrices(x, square=False), _NO_SVD)[0]


def rank_tolerance(a: Node | Tensor) -> float:
    """Return the share of the largest singular value below which rounding hides the others."""
    return max(a.shape[-2:]) * finfo(a.dtype if a.dtype in INEXACT else FLOAT64).eps


def pinv(
    a: ArrayLike, rcond: ArrayLike = None, hermitian: bool = False, *, rtol: ArrayLike = None
) -> Tensor:
    """Return the pseudo-inverse, without the singular values below `rtol` times the largest."""
    (x,) = _matrices(a, square=False)
    share = next(given for given in (rcond, rtol, rank_tolerance(x)) if given is not None)
    shares = read(broadcast_to(as_node(share, FLOAT64), x.shape[:-2])[..., None, None])
    return _run(linalg.PseudoInverse(), [x, shares], _NO_SVD)[0]


def lstsq(a: ArrayLike, b: ArrayLike, rcond: ArrayLike = None) -> tuple[Tensor, ...]:
    """Return the least-squares solution, the residuals, the rank and the singular values.

    The residuals are empty unless `a` is tall and of full rank. A traced `a` need only be tall.
    """
    x, y = map(wrap, _matrices(a, b, square=False))
    if x.ndim != 2 or y.ndim not in (1, 2) or len(x) != len(y):
        raise LinAlgError(f"the shapes {x.shape} and {y.shape} make no least-squares problem")
    columns = y if y.ndim == 2 else y[:, None]
    s, u, vh = _run(linalg.SVD("any"), [read(x)], _NO_SVD)
    share = rank_tolerance(x) if rcond is None else where(rcond < 0, finfo(x).eps, rcond)
    counts = s > share * s[:1]
    solution = _adjoint(vh) @ where(counts[:, None], _adjoint(u) @ columns / s[:, None], 0)
    residuals, rank = squared_magnitude(columns - x @ solution).sum(0), counts.sum(dtype=INT32)
    if len(x) <= x.shape[1] or (is_known(read(rank)) and rank < x.shape[1]):
        residuals = residuals[:0]
    return solution if y.ndim == 2 else solution[:, 0], residuals, rank, s
