"""The GPU's schedules give NumPy's results. Without a GPU they run on fibers."""

import ctypes
import inspect
import re
from pathlib import Path

import numpy as np
import programs
import pytest
from gpu import thresholds
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.lib.stride_tricks import sliding_window_view
from numpy.testing import assert_allclose, assert_array_equal

import lazyframe as lf

pytestmark = pytest.mark.usefixtures("gpu")
RNG = np.random.default_rng(0)


def on_gpu(fn):
    return lf.compile(fn, device="cuda")


def whole(*shape, dtype="f4"):
    return RNG.integers(-3, 4, shape).astype(dtype)


def agrees(fn, *arrays):
    found = on_gpu(lambda *xs: fn(lf, *xs))(*arrays)
    for got, want in zip(found, fn(np, *arrays), strict=True):
        assert_array_equal(np.asarray(got), want, strict=True)


def several(sizes):
    one = st.builds(programs.Program, st.randoms(use_true_random=True), st.just(sizes))
    return st.lists(one, min_size=2, max_size=2).map(programs.together)


@pytest.mark.parametrize("is_shrunk", [False, True])
@settings(max_examples=max(settings().max_examples // 5, 12))
@given(several(programs.SMALL) | several([1, 2, 4, 8, 12, 32, 40, 64]) | several(programs.LARGE))
def test_random_programs(is_shrunk, program):
    with pytest.MonkeyPatch.context() as patch:
        if is_shrunk and all(x.size < 20_000 for x in program.values.values()):
            thresholds.shrink(patch)
        programs.check(program, lf, on_gpu)


@pytest.mark.parametrize("shape", [(3, 40_000), (9000, 13), (300, 260), (2100, 36), (1, 70_001)])
def test_totals_and_running_totals_along_each_axis(shape):
    def fn(xp, x):
        folds = xp.sum, xp.max, xp.cumsum
        return [x.sum(), x.T + 1, *(fold(x, axis=axis) for fold in folds for axis in (0, 1))]

    agrees(fn, whole(*shape))


@pytest.mark.parametrize("shape", [(70, 1000), (5000, 7), (300, 129), (130, 9000)])
def test_rows_beside_columns(shape):
    def fn(xp, x):
        centred = (x - x.max(axis=1, keepdims=True)) % 5
        scaled = centred * centred.sum(axis=1, keepdims=True) % 7
        return scaled, scaled.sum(axis=0), scaled.sum()

    agrees(fn, whole(*shape))


def test_long_sums_are_as_accurate_as_numpys_and_running_ones_never_fall():
    x = np.full(1 << 20, 0.1, "f4")
    assert_allclose(on_gpu(lf.sum)(x), x.sum(dtype="f8"), rtol=3e-7)
    terms = (RNG.random(50_000) ** 40).astype("f4")
    running = np.asarray(on_gpu(lf.cumsum)(terms))
    assert (np.diff(running) >= 0).all()
    assert_allclose(running, np.cumsum(terms, dtype="f8"), rtol=1e-5)


@pytest.mark.parametrize("dtype", ["f4", "f8", "f2", lf.bfloat16])
def test_large_products_with_any_operands(dtype):
    def fn(xp, a, b, stack):
        return (
            *(a @ b, (a @ b).T + 1, b.T @ a[::-1].T, a[:, ::2] @ b[::2]),
            *(stack @ a[:, :64].T, a[:, :72] @ stack, stack.mT @ stack[::-1]),
        )

    arrays = [whole(*shape).clip(-1, 1) for shape in [(136, 200), (200, 180), (12, 72, 64)]]
    found = on_gpu(lambda *xs: fn(lf, *xs))(*(x.astype(dtype) for x in arrays))
    for got, want in zip(found, fn(np, *arrays), strict=True):
        assert_array_equal(np.asarray(got), want.astype(dtype), strict=True)


def test_a_product_reads_transposed_operands_in_place():
    x = lf.zeros((1024, 1024), "f4")
    assert on_gpu(lambda x: x.T @ x.T).explain(x).splitlines()[:-1] == [
        "cuBLAS: m=1024, n=1024, k=1024, count=1"
    ]


def test_a_convolution_is_one_product():
    def fn(xp, x, w):
        windows = xp.lib.stride_tricks.sliding_window_view(x, (3, 3), axis=(2, 3))
        return [xp.einsum("nchwij,ocij->nohw", windows, w)]

    x, w = whole(4, 8, 26, 26), whole(16, 8, 3, 3)
    agrees(fn, x, w)
    assert on_gpu(lambda x, w: fn(lf, x, w)).explain(x, w).count("cuBLAS") == 1
    slope = on_gpu(lf.grad(lambda w, x: fn(lf, x, w)[0].sum()))(w, x)
    assert_array_equal(slope[0], sliding_window_view(x, (3, 3), axis=(2, 3)).sum((0, 2, 3)))


@pytest.mark.parametrize("size", [9, 5000])
@pytest.mark.parametrize("dtype", ["f4", "f8", "f2", "i8", "u1", "c8", "?"])
def test_scatters_with_repeated_indices(dtype, size):
    def fn(xp, x, at, values):
        results = [x.copy() for _ in range(5)]
        xp.add.at(results[4], at, True)
        results[0][at] = values
        xp.add.at(results[1], at, values)
        xp.maximum.at(results[2], at, values)
        xp.multiply.at(results[3], at[:9], values[:9])
        return results

    agrees(fn, whole(size, 3, dtype=dtype), RNG.integers(0, 9, 70), whole(70, 3, dtype=dtype))


@pytest.mark.parametrize("fold", ["sum", "cumsum"])
def test_a_scatter_in_one_loop_with_a_fold_of_its_values(fold):
    def fn(xp, x, at, values):
        xp.add.at(x := x.copy(), at, values)
        return x, getattr(xp, fold)(values, axis=1)

    at = RNG.integers(0, 50, (2, 20_000))
    agrees(fn, whole(50, dtype="i8"), at, whole(*at.shape, dtype="i8"))


@pytest.mark.parametrize("dtype", ["f4", "f8"])
def test_a_scattered_sum_is_accurate_at_every_scale_and_in_any_order(dtype):
    @on_gpu
    def added(at, values):
        x = lf.full(16, -0.0, dtype)
        lf.add.at(x, at, values)
        return x

    info, at = np.finfo(dtype), RNG.integers(0, 8, 3000)
    scales = np.array([1, 1e-20, 1e20, info.max / 1000, info.tiny, info.tiny / 1024, 3, 1e-3])
    values = (RNG.random(3000) * scales[at]).astype(dtype)
    odd = {8: [np.inf, 1], 9: [np.inf, -np.inf], 10: [np.nan], 11: [-np.inf], 12: [-0.0], 13: [0]}
    at = np.append(at, [place for place, terms in odd.items() for _ in terms])
    values = np.append(values, np.concatenate([*odd.values()]).astype(dtype))
    exact = np.full(16, -0.0, np.longdouble)
    with np.errstate(invalid="ignore"):
        np.add.at(exact, at, values)
    found, order = np.asarray(added(at, values)), RNG.permutation(len(at))
    assert_allclose(found, exact.astype(dtype), rtol=2 * info.eps)
    assert np.signbit(found[12:]).tolist() == [True, False, True, True]
    assert np.asarray(added(at[order], values[order])).tobytes() == found.tobytes()


@pytest.mark.parametrize("dtype", ["f4", "f8", "f2"])
def test_arithmetic_has_numpys_bits_and_functions_the_cpus(dtype):
    info = np.finfo(dtype)
    special = [0, -0.0, np.inf, -np.inf, np.nan, info.smallest_subnormal, info.tiny, info.max, 6e4]
    x, y = (np.append(special, RNG.normal(0, 9, 299)).astype(dtype)[::k] for k in (1, -1))
    with np.errstate(all="ignore"):
        agrees(lambda xp, x, y: [x * y + x, x / y, xp.sqrt(x), x / 3, xp.sort(x), x % y], x, y)

    def functions(x):
        return [f(x) for f in (lf.exp, lf.log, lf.tanh, lf.sin, lf.special.erf)]

    for got, want in zip(on_gpu(functions)(x), lf.compile(functions)(x), strict=True):
        assert_allclose(got, want, rtol=2 * info.eps)


def test_a_stack_of_systems_without_right_sides():
    agrees(
        lambda xp, a, b: [xp.linalg.solve(a, b)], np.stack([np.eye(40)] * 2), np.ones((2, 40, 0))
    )


def test_positions_beyond_32_bits(gpu):
    assert on_gpu(lambda: lf.arange(1 << 33)[:: 1 << 21].sum())() == sum(range(0, 1 << 33, 1 << 21))
    if gpu is not None:
        pytest.skip("the rest takes gigabytes")
    x = lf.zeros((70_000, 70_001), "u1", device="cuda")
    x[-1, -2] = 5
    turned, columns, rows = on_gpu(lambda x: (x.T + 1, x.max(axis=0), x.max(axis=1)))(x)
    assert (turned[-2, -1], turned[-1, -1], columns[-2], rows[-1], rows[-2]) == (6, 1, 5, 5, 0)


class TestTheDoubleIsLikeTheLibraries:
    """The back end can use only what the double has, so this checks each name that it uses."""

    def test_cupy(self):
        import cupy
        import cupyx
        from gpu import double

        pairs = [(double.cupy.cuda, cupy.cuda)]
        while pairs:
            ours, theirs = pairs.pop()
            for name, member in vars(ours).items():
                if name.startswith("_") and name not in ("__enter__", "__exit__"):
                    continue
                real = getattr(theirs, name)
                if not inspect.isfunction(member):
                    pairs += [(member, real)] if hasattr(member, "__dict__") else []
                elif not name.startswith("_"):
                    words = re.findall(r"\w+", (real.__doc__ or "").partition("\n")[0])
                    if inspect.isfunction(real) or name not in words:
                        words = list(inspect.signature(real).parameters)
                    assert set(inspect.signature(member).parameters) <= {"self", *words}, name
        inspect.signature(cupy.cuda.Stream).bind(non_blocking=True)
        inspect.signature(cupyx.errstate).bind(linalg="raise")

    def test_cublas(self):
        from cuda.pathfinder import find_nvidia_header_directory, load_nvidia_dynamic_lib

        from lazyframe.backends.cuda import cublas

        library = ctypes.CDLL(load_nvidia_dynamic_lib("cublas").abs_path)
        header = Path(find_nvidia_header_directory("cublas"), "cublas_api.h").read_text()
        types = Path(find_nvidia_header_directory("cudart"), "library_types.h").read_text()
        for name, signature in cublas.SIGNATURES.items():
            declared = re.search(rf"{name}\((.*?)\)", header, re.S)[1].split(",")
            widths = [
                8 if re.search(r"\*|Handle|Stream|64|long|size_t", x) else 4 for x in declared
            ]
            assert library[name] and widths == [ctypes.sizeof(x) for x in signature]
        library.cublasGetStatusString.restype = ctypes.c_char_p
        assert b"alloc" in library.cublasGetStatusString(3)
        constants = dict(re.findall(r"(\w+) += +(-?\d+)\b", header + types))
        for name, value in vars(cublas).items():
            if name.startswith(("COMPUTE", "MATH", "GEMM")):
                assert int(constants[f"CUBLAS_{name}"]) == value
        kinds = [int(constants[f"CUDA_R_{x}"]) for x in ("32F", "64F", "16F", "16BF")]
        assert kinds == [cublas.DATA_TYPES[np.dtype(x)] for x in ("f4", "f8", "f2", lf.bfloat16)]
