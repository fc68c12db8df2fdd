"""What linear algebra adds to NumPy's, how it fails, and its derivatives and the FFT's."""

import re

import mpmath
import numpy as np
import pytest
import scipy.linalg
from numpy.testing import assert_allclose

import lazyframe as lf
from lazyframe import fft, linalg


@pytest.fixture(params=["plain", "compiled"])
def mode(request):
    return lf.compile if request.param == "compiled" else lambda function: function


def noise(*shape, dtype=float, seed=0):
    rng = np.random.default_rng(seed)
    return rng.standard_normal(shape) + (1j * rng.standard_normal(shape) if dtype is complex else 0)


@pytest.mark.parametrize("size", [3, 70])
@pytest.mark.parametrize("trans", ["N", "T", "C"])
@pytest.mark.parametrize("lower", [False, True])
@pytest.mark.parametrize("unit", [False, True])
def test_triangular_solves_are_scipys(size, trans, lower, unit):
    a, b = noise(size, size, dtype=complex) / size + 2 * np.eye(size), noise(size, 2)
    for right in (b, b[:, 0]):
        want = scipy.linalg.solve_triangular(a, right, trans, lower, unit)
        assert_allclose(linalg.solve_triangular(a, right, trans, lower, unit), want, atol=1e-13)


@pytest.mark.parametrize("lower", [False, True])
def test_cho_solve_solves(mode, lower):
    root, b = noise(4, 4, dtype=complex), noise(4)
    a = root @ root.conj().T
    solve = mode(lambda a, b: linalg.cho_solve((linalg.cholesky(a, upper=not lower), lower), b))
    assert_allclose(solve(a, b), np.linalg.solve(a, b))


@pytest.mark.parametrize("dtype", [float, complex])
def test_the_exponential_is_accurate_at_every_scale(dtype):
    a = noise(5, 4, 4, dtype=dtype) * np.array([0, 1e-9, 0.7, 3, 40])[:, None, None]
    for got, matrix in zip(linalg.expm(a), a, strict=True):
        with mpmath.workdps(40):
            want = np.array(mpmath.expm(mpmath.matrix(matrix.tolist())).tolist(), dtype)
        assert_allclose(got, want, rtol=0, atol=1e-13 * abs(want).max())


@pytest.mark.parametrize(
    ("function", "matrix"),
    [
        (linalg.inv, np.ones((2, 2))),
        (linalg.cholesky, -np.eye(2)),
        (linalg.eig, np.full((2, 2), np.nan)),
        (linalg.svd, np.full((3, 3), np.inf)),
        (lambda a: linalg.solve_triangular(a, a), np.zeros((2, 2))),
        (linalg.det, np.ones((2, 3))),
    ],
)
def test_a_failure_raises_and_stops_later_writes(mode, function, matrix):
    def program(a, flag):
        function(a)
        flag[...] = 1

    flag = lf.zeros(1)
    with pytest.raises(np.linalg.LinAlgError):
        mode(program)(lf.asarray(matrix), flag)
    assert flag[0] == 0


def gram(a):
    return a @ a.conj().mT + lf.eye(a.shape[-2])


def projectors(vectors):
    """Return what does not depend on the phases of some columns."""
    return vectors[..., :, None, :] * vectors.conj()[..., None, :, :]


def rank_ones(u, s, vh):
    return u[..., None] * vh[..., None, :, :] * s[..., None, :, None]


def square(a):
    return a[..., :2, :2]


FUNCTIONS = {
    "solve": lambda a: linalg.solve(square(a), a[0, :2]),
    "inv": lambda a: linalg.inv(square(a)),
    "lower": lambda a: linalg.solve_triangular(square(a), a[:, :2], "C", True),
    "upper": lambda a: linalg.solve_triangular(square(a), a[:, :2]),
    "det": lambda a: linalg.det(square(a)),
    "slogdet": lambda a: lf.stack(linalg.slogdet(square(a))),
    "cholesky": lambda a: linalg.cholesky(gram(a)),
    "eigvalsh": lambda a: linalg.eigvalsh(gram(a), "U"),
    "eigh": lambda a: projectors(
        linalg.eigh(gram(a) + lf.diag(lf.arange(a.shape[1]))).eigenvectors
    ),
    "eigvals": lambda a: linalg.eigvals(square(a)),
    "eig": lambda a: linalg.eig(square(a)).eigenvectors,
    "q": lambda a: linalg.qr(a).Q,
    "r": lambda a: linalg.qr(a).R,
    "svdvals": linalg.svdvals,
    "svd": lambda a: rank_ones(*linalg.svd(a, full_matrices=False)),
    "pinv": linalg.pinv,
    "lstsq": lambda a: linalg.lstsq(a[0], a[1])[0],
    "expm": lambda a: linalg.expm(square(a)),
    "norm": lambda a: linalg.norm(a, 3, 1),
    "fft": lambda a: fft.fft2(a, (5, 2), norm="ortho"),
    "ifft": lambda a: fft.ifft(a, axis=1),
    "rfft": lambda a: fft.rfft(a.real, axis=1),
    "irfft": lambda a: fft.irfft(a, a.shape[1] + 1, norm="forward"),
    "hfft": fft.hfft,
    "sort": lambda a: lf.sort(a.real, axis=1, descending=True),
    "median": lambda a: lf.median(a.real, axis=1),
    "einsum": lambda a: lf.einsum("bij,bik,cii->jk", a[:, :2], a[:, :2], square(a)),
    "convolve": lambda a: lf.convolve(a.ravel(), a[0, 0], "same"),
    "interp": lambda a: lf.interp(a.real, lf.arange(-2, 2) + a[0, 0, 0].real, a.ravel()[:4]),
    "pad": lambda a: lf.pad(a, 2, "reflect"),
}


@pytest.mark.parametrize("name", FUNCTIONS)
@pytest.mark.parametrize("shape", [(3, 3), (4, 2), (2, 3)], ids=str)
@pytest.mark.parametrize("dtype", [float, complex])
def test_two_derivatives_match_differences(name, shape, dtype):
    def loss(x):
        result = FUNCTIONS[name](x[0] if dtype is float else x[0] + 1j * x[1])
        return lf.sum(lf.sin((result * noise(*result.shape, dtype=complex, seed=2)).real / 4))

    x, direction, h = noise(2, 2, *shape, seed=4), noise(2, 2, *shape, seed=1), 1e-6

    def slope(x):
        return lf.sum(lf.grad(loss)(x) * direction)

    for function in (loss, slope):
        ahead, behind = (float(function(lf.asarray(x + s * direction))) for s in (h, -h))
        got = lf.sum(lf.grad(function)(lf.asarray(x)) * direction)
        assert_allclose(got, (ahead - behind) / (2 * h), rtol=1e-5, atol=1e-7)


def test_the_gradient_of_a_singular_determinant_is_its_cofactors(mode):
    assert_allclose(mode(lf.grad(linalg.det))(lf.asarray([[1.0, 2], [3, 6]])), [[6, -3], [-2, 1]])


def test_full_factors_of_a_tall_matrix_name_the_remedy():
    with pytest.raises(lf.TraceError, match="full_matrices=False"):
        lf.grad(lambda a: linalg.svd(a).U.sum())(lf.asarray(noise(3, 2)))


@pytest.mark.cpu_only
@pytest.mark.parametrize("dtype", ["float32", "float64", "complex128"])
@pytest.mark.parametrize("columns", [(), (70,)])
def test_solves_with_one_matrix_share_its_factors(columns, dtype, monkeypatch):
    def steps(xp, a, b):
        x = xp.linalg.solve(a, xp.linalg.solve(a, b) + 1)
        return xp.linalg.solve(a.T, x), xp.linalg.solve(a + x[0], b)

    rng = np.random.default_rng(0)
    a = (rng.normal(size=(70, 70)) + 30 * np.eye(70)[::-1]).astype(dtype)
    a, b = (
        a * (1 + 1j if dtype == "complex128" else 1),
        rng.normal(size=(70, *columns)).astype(dtype),
    )
    expected, compiled = steps(np, a, b), lf.compile(lambda a, b: steps(lf, a, b))
    calls = []
    monkeypatch.setattr(np.linalg, "solve", lambda *x, f=np.linalg.solve: calls.append(1) or f(*x))
    np.testing.assert_allclose(compiled(a, b), expected, atol=100 * np.finfo(dtype).eps)
    assert len(calls) == 1
    with pytest.raises(np.linalg.LinAlgError, match="singular"):
        compiled(0 * a, b)


@pytest.mark.parametrize("dtype", ["float32", "complex128"])
@pytest.mark.parametrize("lower", [False, True])
@pytest.mark.parametrize("stacks", [((), ()), ((2, 1), (3,))])
@pytest.mark.parametrize("wrap", [lambda f: f, lf.compile])
def test_large_triangles_are_solved(wrap, dtype, lower, stacks):
    rng = np.random.default_rng(0)
    a = (rng.normal(size=(*stacks[0], 50, 50)) + 30 * np.eye(50)).astype(dtype)
    b = rng.normal(size=(*stacks[1], 50, 3)).astype(dtype)
    x = np.asarray(wrap(lf.linalg.solve_triangular)(a, b, lower=lower))
    product = (np.tril if lower else np.triu)(a) @ x
    np.testing.assert_allclose(product, np.broadcast_to(b, x.shape), atol=1e-5)


@pytest.mark.parametrize("rows", [2048, 3001])
def test_a_tall_least_squares_problem_gets_numpy_s_answer(rows):
    rng = np.random.default_rng(0)
    a, b = rng.normal(size=(rows, 5)) * [1, 1e-4, 1e3, 1, 1], rng.normal(size=rows)
    a[:1500, 3] = 0
    for found, expected in zip(lf.linalg.lstsq(a, b), np.linalg.lstsq(a, b), strict=True):
        np.testing.assert_allclose(found, expected, rtol=1e-8)


@pytest.mark.parametrize("dtype", ["float32", "float64", "complex128"])
@pytest.mark.parametrize("name", ["det", "slogdet", "eigvals", "eigvalsh", "svdvals"])
@pytest.mark.cpu_only
def test_a_value_and_its_gradient_have_one_factorisation(name, dtype):
    def loss(a):
        results = lf.tree.leaves(getattr(lf.linalg, name)(a))
        return sum(lf.sum((x * (x + 1)).real) for x in results)

    parts = np.random.default_rng(0).normal(size=(2, 70, 70)) / 50
    a = (parts[0] + np.eye(70)[::-1] + (1j * parts[1] if dtype[0] == "c" else 0)).astype(dtype)
    compiled = lf.compile(lf.value_and_grad(loss))
    for found, expected in zip(compiled(a), lf.value_and_grad(loss)(a), strict=True):
        np.testing.assert_allclose(found, expected, rtol=1e-4, atol=1e4 * np.finfo(dtype).eps)
    assert len(re.findall(r"(factorise|determinant|eigh?|svd)\(", compiled.explain(a))) == 1


def test_shared_factors_of_a_singular_matrix_give_its_determinant_and_slope():
    a = np.diag([0.0, -2, *np.ones(68)])
    both = lf.compile(lambda a: (lf.value_and_grad(lf.linalg.det)(a), lf.linalg.slogdet(a)))
    (value, slope), (sign, logarithm) = both(a)
    assert (value, sign, logarithm) == (0, 0, -np.inf)
    np.testing.assert_allclose(slope, np.diag([-2.0, *np.zeros(69)]), atol=1e-12)
