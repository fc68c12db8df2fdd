"""Linear algebra on stacks of matrices. Factorisations are NumPy's LAPACK."""

import math
import operator
from collections.abc import Sequence
from typing import Any, NamedTuple

from numpy.linalg import LinAlgError

from lazyframe import functions as f
from lazyframe import runtime
from lazyframe.dtypes import FLOAT64, INEXACT, INT32, component, promote, widened
from lazyframe.errors import ShapeError
from lazyframe.functions import matmul, matrix_transpose, tensordot, vecdot
from lazyframe.functions.folding import inexact, kept_shape, require, require_choice
from lazyframe.functions.products import multi_dot
from lazyframe.functions.reductions import squared_magnitude
from lazyframe.graph import Node
from lazyframe.primitives import linalg, matrices
from lazyframe.primitives.elementwise import Term
from lazyframe.shapes import Shape, as_axes
from lazyframe.tensor.operands import ArrayLike, as_node, as_tensor, is_known
from lazyframe.tensor.recipes import memoised
from lazyframe.tensor.storage import read, wrap
from lazyframe.tensor.tensor import Tensor

__all__ = [
    "LinAlgError", "cho_solve", "cholesky", "cond", "cross", "det", "diagonal", "eig", "eigh",
    "eigvals", "eigvalsh", "expm", "inv", "lstsq", "matmul", "matrix_norm", "matrix_power",
    "matrix_rank", "matrix_transpose", "multi_dot", "norm", "outer", "pinv", "qr", "slogdet",
    "solve", "solve_triangular", "svd", "svdvals", "tensordot", "tensorinv", "tensorsolve", "trace",
    "vecdot", "vector_norm",
]  # fmt: skip

_DIVERGED = "the eigenvalues did not converge, or the matrix is not finite"
_NO_SVD = "the singular values did not converge, or the matrix is not finite"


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


def _require_matrices(shape: Shape, square: bool = True) -> None:
    if len(shape) < 2 or (square and shape[-1] != shape[-2]):
        raise LinAlgError(f"a tensor of shape {shape} holds no {'square ' * square}matrices")


def _matrices(*arrays: ArrayLike, square: bool = True) -> list[Node]:
    """Return operands in one dtype that LAPACK has. The first must be a stack of matrices."""
    nodes = [as_node(x) for x in arrays]
    _require_matrices(nodes[0].shape, square)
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
    return solve(x, f.eye(x.shape[-1], dtype=x.dtype))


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
    require_choice(trans, [0, 1, 2, "N", "T", "C"], "trans")
    x, y = map(wrap, _matrices(a, b))
    if trans not in (0, "N"):
        x, lower = x.mT if trans in (1, "T") else _adjoint(x), not lower
    x = f.tril(x) if lower else f.triu(x)
    if unit_diagonal:
        x = f.where(f.eye(x.shape[-1]), 1, x)
    require(diagonal(x) != 0, LinAlgError("the matrix is singular"))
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


def _eigh(a: ArrayLike, triangle: Any, with_vectors: bool) -> list[Tensor]:
    require_choice(triangle.upper(), ["L", "U"], "UPLO")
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
    require_choice(mode, ["reduced", "complete", "r"], "mode")
    factors = _run(linalg.QR(mode == "complete"), _matrices(a, square=False), "QR failed")
    return factors[1] if mode == "r" else QRResult(*factors)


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


def _rank_tolerance(a: Node | Tensor) -> float:
    """Return the share of the largest singular value below which rounding hides the others."""
    return max(a.shape[-2:]) * f.finfo(a.dtype if a.dtype in INEXACT else FLOAT64).eps


def pinv(
    a: ArrayLike, rcond: ArrayLike = None, hermitian: bool = False, *, rtol: ArrayLike = None
) -> Tensor:
    """Return the pseudo-inverse, without the singular values below `rtol` times the largest."""
    (x,) = _matrices(a, square=False)
    share = next(given for given in (rcond, rtol, _rank_tolerance(x)) if given is not None)
    shares = read(f.broadcast_to(as_node(share, FLOAT64), x.shape[:-2])[..., None, None])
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
    share = _rank_tolerance(x) if rcond is None else f.where(rcond < 0, f.finfo(x).eps, rcond)
    counts = s > share * s[:1]
    solution = _adjoint(vh) @ f.where(counts[:, None], _adjoint(u) @ columns / s[:, None], 0)
    residuals, rank = squared_magnitude(columns - x @ solution).sum(0), counts.sum(dtype=INT32)
    if len(x) <= x.shape[1] or (is_known(read(rank)) and rank < x.shape[1]):
        residuals = residuals[:0]
    return solution if y.ndim == 2 else solution[:, 0], residuals, rank, s


def vector_norm(
    x: ArrayLike, /, *, axis: Any = None, keepdims: bool = False, ord: Any = 2
) -> Tensor:
    """Return the norm of order `ord` along axes, by default all."""
    (given,) = inexact(x)
    x = given.astype(widened(given.dtype))
    if isinstance(ord, str):
        raise ValueError(f"vectors have no norm {ord!r}")
    if ord in (2, None):
        norms = f.sqrt(squared_magnitude(x).sum(axis, keepdims=keepdims))
    elif ord == math.inf:
        norms = abs(x).max(axis, keepdims=keepdims, initial=None if x.size else 0)
    elif ord == -math.inf:
        norms = abs(x).min(axis, keepdims=keepdims)
    elif ord in (0, 1):
        norms = (abs(x) if ord else x != 0).sum(axis, keepdims=keepdims)
    else:
        norms = (abs(x) ** ord).sum(axis, keepdims=keepdims) ** (1 / ord)
    return wrap(as_node(norms, component(given.dtype)))


def matrix_norm(x: ArrayLike, /, *, keepdims: bool = False, ord: Any = "fro") -> Tensor:
    """Return the norm of each matrix of a stack."""
    if ord in ("fro", "f", None):
        return vector_norm(x, axis=(-2, -1), keepdims=keepdims)
    if ord in ("nuc", 2, -2):
        sizes = svdvals(x)
    elif ord in (1, -1, math.inf, -math.inf):
        sizes = abs(inexact(x)[0]).sum(-2 if ord in (1, -1) else -1)
    else:
        raise ValueError(f"matrices have no norm {ord!r}")
    norms = vector_norm(sizes, axis=-1, ord=1 if ord == "nuc" else ord * math.inf)
    return norms[..., None, None] if keepdims else norms


@memoised
def norm(x: ArrayLike, ord: Any = None, axis: Any = None, keepdims: bool = False) -> Tensor:
    """Return the norm of vectors along one axis, or of matrices along two."""
    x = as_tensor(x)
    axes = as_axes(axis, x.ndim)
    if len(axes) == 1 or (ord is None and axis is None):
        return vector_norm(x, axis=axes, keepdims=keepdims, ord=ord)
    if len(axes) != 2:
        raise ShapeError(f"a norm takes one axis or two, not {len(axes)}")
    norms = matrix_norm(f.moveaxis(x, axes, (-2, -1)), ord=ord)
    return norms.reshape(kept_shape(x.shape, axes)) if keepdims else norms


def cond(x: ArrayLike, p: Any = None) -> Tensor:
    """Return the condition number in a norm, which is infinite for a singular matrix."""
    (x,) = inexact(x)
    if p in (None, 2, -2):
        s = svdvals(x)
        ratio = s[..., -1] / s[..., 0] if p == -2 else s[..., 0] / s[..., -1]
    else:
        ratio = matrix_norm(x, ord=p) * matrix_norm(matrices.inverse(Term(read(x))).node, ord=p)
    return f.where(f.isnan(ratio) & ~f.isnan(x).any((-2, -1)), math.inf, ratio)


def matrix_rank(
    A: ArrayLike, tol: ArrayLike = None, hermitian: bool = False, *, rtol: ArrayLike = None
) -> Tensor:
    """Count the singular values above `tol`, or above `rtol` times the largest."""
    x = as_tensor(A)
    if x.ndim < 2:
        return x.any().astype(int)
    s = svdvals(x)
    if tol is not None:
        return (s > as_tensor(tol)[..., None]).sum(-1)
    share = _rank_tolerance(x) if rtol is None else as_tensor(rtol)[..., None]
    return (s > s[..., :1] * share).sum(-1)


def cross(x1: ArrayLike, x2: ArrayLike, /, *, axis: int = -1) -> Tensor:
    """Return the cross products of vectors of three elements."""
    if any(as_tensor(x).shape[axis] != 3 for x in (x1, x2)):
        raise ShapeError("linalg.cross takes vectors of three elements")
    return f.cross(x1, x2, axis=axis)


def diagonal(x: ArrayLike, /, *, offset: int = 0) -> Tensor:
    """Return a view of a diagonal of each matrix."""
    return f.diagonal(x, offset, -2, -1)


def trace(x: ArrayLike, /, *, offset: int = 0, dtype: Any = None) -> Tensor:
    """Add up a diagonal of each matrix."""
    return f.trace(x, offset, -2, -1, dtype)


def outer(x1: ArrayLike, x2: ArrayLike, /) -> Tensor:
    """Return the outer product of two vectors."""
    if any(as_tensor(x).ndim != 1 for x in (x1, x2)):
        raise ShapeError("linalg.outer takes vectors")
    return f.outer(x1, x2)


def matrix_power(a: ArrayLike, n: int) -> Tensor:
    """Return a whole power of square matrices, by repeated squaring."""
    x, n = as_tensor(a), operator.index(n)
    _require_matrices(x.shape)
    if n == 0:
        return f.broadcast_to(f.eye(x.shape[-1], dtype=x.dtype), x.shape).copy()
    result = x = inv(x) if n < 0 else x.copy()
    for bit in f"{abs(n):b}"[1:]:
        result = result @ result @ x if bit == "1" else result @ result
    return result


def tensorsolve(a: ArrayLike, b: ArrayLike, axes: Sequence[int] | None = None) -> Tensor:
    """Return the `x` with `tensordot(a, x, x.ndim) == b`, after moving `axes` of `a` to its end."""
    x, y = f.moveaxis(a, axes or (), range(-len(axes or ()), 0)), as_tensor(b)
    return solve(x.reshape(y.size, -1), y.ravel()).reshape(x.shape[y.ndim :])


def tensorinv(a: ArrayLike, ind: int = 2) -> Tensor:
    """Return the inverse for `tensordot(..., a, ind)`."""
    x = as_tensor(a)
    return inv(x.reshape(math.prod(x.shape[:ind]), -1)).reshape(x.shape[ind:] + x.shape[:ind])
