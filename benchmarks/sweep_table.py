"""The calls that the sweep times, and their inputs.

`f` is the function, and the name of any other parameter is one of `inputs`. A row's label tells
apart the rows of one function. Aliases, views and bare allocations have no row.
"""

import functools
import math

import numpy as np


@functools.lru_cache(maxsize=1)
def inputs(size, dtype):
    """Return arrays of about `size` elements, and the small ones that go with them."""
    rng, side = np.random.default_rng(7), math.isqrt(size)
    is_whole, dtype = np.dtype(dtype).kind in "iu", np.dtype(dtype)

    def draw(*shape, low=0.1, high=0.9):
        values = rng.uniform(low, high, shape) * (100 if is_whole else 1)
        return (values * np.exp(0.1j * values) if dtype.kind == "c" else values).astype(dtype)

    # A factorisation is cubic in the side, so its matrix is smaller.
    square = draw(*[min(side, 300)] * 2, low=-1)
    return {
        "x": draw(size),
        "y": draw(size),
        "signed": draw(size, low=-1),
        "gaps": np.where(rng.random(size) < 0.01, 0 if is_whole else np.nan, draw(size)),
        "m": draw(side, side),
        "n": draw(side, side),
        "v": draw(side),
        "tall": draw(size // 4, 4),
        "triples": draw(size // 3, 3),
        "few": draw(8),
        "taps": draw(31),
        "rising": np.sort(draw(1000)),
        "near_one": draw(size, low=0.999, high=1.001),
        "z": draw(size) + 1j * draw(size),
        "square": square,
        "definite": square @ square.conj().T + len(square) * np.eye(len(square), dtype=dtype),
        "i": rng.integers(1, 1 << 20, size),
        "j": rng.integers(1, 30, size),
        "places": rng.integers(0, size, size),
        "bins": rng.integers(0, 1000, size),
        "rows": rng.integers(0, side, side),
        "columns": rng.integers(0, side, (side, side)),
        "mask": rng.random(size) < 0.5,
        "other_mask": rng.random(size) < 0.5,
    }


def changed(f, target, *args, **options):
    """Return a copy of the first argument after a function has written to it."""
    target = target.copy()
    result = f(target, *args, **options)
    return target if result is None else result  # JAX returns a new array


REDUCTIONS = "sum max min mean var std ptp argmax argmin median cumsum"
NAN_REDUCTIONS = "nansum nanmax nanmin nanmean nanvar nanstd nanargmax nanargmin nanmedian"

ROWS = [
    # Elementwise
    (
        "abs fabs negative positive sign signbit square reciprocal floor ceil trunc fix rint round"
        " conj isnan isinf isfinite isposinf isneginf isreal iscomplex frexp modf spacing cbrt exp"
        " exp2 expm1 log1p sin cos tan asin acos atan sinh cosh tanh asinh atanh deg2rad rad2deg"
        " sinc angle special.erf special.erfc special.erfinv special.expit special.ndtr"
        " special.log_ndtr",
        "",
        lambda f, signed: f(signed),
    ),
    (
        "sqrt log log2 log10 special.logit special.ndtri special.gammaln special.digamma"
        " special.entr",
        "",
        lambda f, x: f(x),
    ),
    ("acosh", "", lambda f, x: f(x + 1)),
    ("round", "decimals", lambda f, x: f(x, 2)),
    ("nan_to_num", "", lambda f, gaps: f(gaps)),
    ("abs angle conj exp log sqrt square sin", "complex", lambda f, z: f(z)),
    ("multiply divide", "complex", lambda f, z: f(z, z[::-1])),
    (
        "add subtract multiply divide floor_divide remainder fmod divmod power float_power maximum"
        " minimum fmax fmin copysign nextafter heaviside atan2 hypot logaddexp logaddexp2 equal"
        " not_equal less less_equal greater greater_equal isclose allclose array_equal array_equiv"
        " special.xlogy special.betaln",
        "",
        lambda f, x, y: f(x, y),
    ),
    ("special.gammainc special.gammaincc", "a 32nd", lambda f, x, y: f(x[::32], y[::32])),
    ("special.betainc", "a 32nd", lambda f, x, y: f(y[::32] + 1, 2.5, x[::32])),
    ("power", "number", lambda f, x: f(x, 1.7)),
    ("clip", "", lambda f, x: f(x, 0.3, 0.6)),
    ("ldexp", "", lambda f, x, j: f(x, j)),
    (
        "bitwise_and bitwise_or bitwise_xor left_shift right_shift gcd lcm",
        "",
        lambda f, i, j: f(i, j),
    ),
    ("floor_divide remainder power multiply", "integers", lambda f, i, j: f(i, j)),
    ("floor_divide remainder", "integer by 7", lambda f, i: f(i, 7)),
    ("invert bitwise_count", "", lambda f, i: f(i)),
    ("logical_and logical_or logical_xor", "", lambda f, mask, other_mask: f(mask, other_mask)),
    ("logical_not count_nonzero", "", lambda f, mask: f(mask)),
    ("astype", "float16", lambda f, x: f(x, np.float16)),
    ("astype", "int32", lambda f, x: f(x, np.int32)),
    # The methods of ufuncs
    ("add.at multiply.at maximum.at", "", lambda f, x, places, y: changed(f, x, places, y)),
    ("add.outer", "", lambda f, v: f(v, v)),
    ("maximum.accumulate", "", lambda f, x: f(x)),
    ("maximum.accumulate logaddexp.reduce", "columns", lambda f, m: f(m, 0)),
    # Creation
    ("arange", "", lambda f, x: f(x.size) + x[0]),
    ("linspace logspace geomspace", "", lambda f, x: f(x[0], x[1], x.size)),
    ("eye identity tri", "", lambda f, m: f(len(m)) * m[0, 0]),
    ("indices", "", lambda f, m, j: f(m.shape) + j[0]),
    ("tril triu copy", "", lambda f, m: f(m)),
    ("ascontiguousarray", "", lambda f, m: f(m.T)),
    ("diag diagflat vander", "", lambda f, v: f(v)),
    ("meshgrid", "", lambda f, v: f(v, v)),
    # Joining
    ("concatenate stack vstack hstack dstack column_stack block", "", lambda f, x, y: f([x, y])),
    ("concatenate", "rows", lambda f, m, n: f([m, n], 1)),
    ("append", "", lambda f, x, y: f(x, y)),
    ("tile repeat", "", lambda f, v: f(v, len(v))),
    ("repeat", "twice", lambda f, x: f(x, 2)),
    ("resize", "", lambda f, v: f(v, (len(v), len(v) + 1))),
    ("roll delete", "", lambda f, x: f(x, 5)),
    ("roll delete", "rows", lambda f, m: f(m, 5, 1)),
    ("insert", "", lambda f, x: f(x, 5, 1)),
    ("pad", "", lambda f, m: f(m, 3)),
    ("pad", "reflect", lambda f, m: f(m, 3, "reflect")),
    ("pad", "edge", lambda f, m: f(m, 3, "edge")),
    # Choosing
    ("where", "", lambda f, x, y, mask: f(mask, x, y)),
    ("select", "", lambda f, x, y, mask, other_mask: f([mask, other_mask], [x, y])),
    ("piecewise", "", lambda f, x, mask: f(x, [mask], [lambda t: t * t, 1])),
    ("copyto", "", lambda f, x, y, mask: changed(f, x, y, where=mask)),
    ("putmask place", "", lambda f, x, y, mask: changed(f, x, mask, y)),
    ("take", "", lambda f, x, places: f(x, places)),
    ("take", "rows", lambda f, m, rows: f(m, rows, 0)),
    ("take", "columns", lambda f, m, rows: f(m, rows, 1)),
    ("take_along_axis", "", lambda f, m, columns: f(m, columns, 1)),
    ("put", "", lambda f, x, places, y: changed(f, x, places, y)),
    ("put_along_axis", "", lambda f, m, columns, n: changed(f, m, columns, n, 1)),
    ("fill_diagonal", "", lambda f, m: changed(f, m, 1)),
    ("choose", "", lambda f, x, y, j: f(j & 1, [x, y], mode="clip")),
    ("unravel_index", "", lambda f, i: f(i, (1000, 2000))),
    ("ravel_multi_index", "", lambda f, bins, j: f((bins, j), (1000, 30))),
    ("apply_along_axis", "", lambda f, m: f(lambda row: row @ row, 1, m)),
    ("apply_over_axes", "", lambda f, m: f(lambda x, axis: x.sum(axis), m, (0, 1))),
    # Reductions
    (REDUCTIONS + " average special.logsumexp special.softmax", "", lambda f, x: f(x)),
    (REDUCTIONS + " special.softmax special.log_softmax", "rows", lambda f, m: f(m, axis=1)),
    (REDUCTIONS, "columns", lambda f, m: f(m, axis=0)),
    (REDUCTIONS, "short rows", lambda f, tall: f(tall, axis=1)),
    ("prod cumprod nanprod nancumprod", "", lambda f, near_one: f(near_one)),
    ("prod cumprod", "rows", lambda f, near_one: f(near_one.reshape(-1, 100), 1)),
    ("prod cumprod", "columns", lambda f, near_one: f(near_one.reshape(100, -1), 0)),
    ("all", "", lambda f, x: f(x > 0)),
    ("any", "", lambda f, x: f(x < 0)),
    (NAN_REDUCTIONS + " nancumsum", "", lambda f, gaps: f(gaps)),
    # Statistics
    ("quantile percentile", "", lambda f, x: f(x, 0.3)),
    ("quantile", "rows", lambda f, m: f(m, np.array([0.25, 0.75]), 1)),
    ("nanquantile nanpercentile", "", lambda f, gaps: f(gaps, 0.3)),
    ("average", "weights", lambda f, x, y: f(x, weights=y)),
    ("cov corrcoef", "", lambda f, x: f(x.reshape(20, -1))),
    ("bincount", "", lambda f, bins: f(bins, minlength=1000)),
    ("histogram histogram_bin_edges", "", lambda f, x: f(x, 100)),
    ("histogram", "edges", lambda f, x, rising: f(x, rising)),
    ("histogram2d", "", lambda f, x, y: f(x, y, 30)),
    ("histogramdd", "", lambda f, triples: f(triples)),
    # Sorting
    ("sort argsort sort_complex", "", lambda f, x: f(x)),
    ("sort argsort", "rows", lambda f, m: f(m)),
    ("sort argsort", "columns", lambda f, m: f(m, axis=0)),
    ("sort argsort", "short rows", lambda f, tall: f(tall)),
    ("sort argsort", "integers", lambda f, i: f(i)),
    ("partition argpartition", "", lambda f, x: f(x, 10)),
    ("partition argpartition", "rows", lambda f, m: f(m, 10)),
    ("lexsort", "", lambda f, x, j: f([x, j])),
    ("searchsorted", "", lambda f, rising, x: f(rising, x)),
    ("digitize", "", lambda f, x, rising: f(x, rising)),
    ("isin", "", lambda f, x, rising: f(x, rising)),
    ("isin", "integers", lambda f, i, bins: f(i, bins[:1000])),
    # Calculus and polynomials
    ("diff ediff1d gradient trapezoid", "", lambda f, x: f(x)),
    ("gradient", "matrix", lambda f, m: f(m)),
    ("unwrap", "", lambda f, x: f(x * 9)),
    ("interp", "", lambda f, x, rising: f(x, rising, rising * rising)),
    ("convolve correlate", "", lambda f, x, taps: f(x, taps, "same")),
    ("convolve", "long", lambda f, v: f(v, v)),
    ("polyval", "", lambda f, x, few: f(few, x)),
    ("polyadd polysub", "", lambda f, x, y: f(x, y)),
    ("polyder polyint", "", lambda f, x: f(x)),
    ("polyfit", "", lambda f, tall: f(tall[:, 0], tall[:, 1], 3)),
    # Products
    ("matmul", "", lambda f, m, n: f(m, n)),
    ("matmul", "complex", lambda f, square: f(square * 1j, square + 1j)),
    ("matmul", "stack", lambda f, x: f(x[40:].reshape(-1, 2, 2), x[:-40].reshape(-1, 2, 2))),
    ("matmul", "tall", lambda f, tall: f(tall.T, tall)),
    ("matvec", "", lambda f, m, v: f(m, v)),
    ("tensordot", "", lambda f, m, n: f(m, n)),
    ("vecmat", "", lambda f, m, v: f(v, m)),
    ("dot inner vdot", "", lambda f, x, y: f(x, y)),
    ("vdot", "complex", lambda f, z: f(z, z)),
    ("vecdot", "", lambda f, m, n: f(m, n)),
    ("outer kron", "", lambda f, v: f(v, v)),
    ("cross", "", lambda f, triples: f(triples, triples[::-1])),
    ("trace", "", lambda f, x: f(x.reshape(2, 2, -1))),
    ("einsum", "", lambda f, m, n: f("ij,ji->i", m, n)),
    ("einsum", "three", lambda f, m, v: f("i,ij,j", v, m, v)),
    # Linear algebra
    (
        "linalg.inv linalg.det linalg.slogdet linalg.cholesky linalg.eigh linalg.eigvalsh",
        "",
        lambda f, definite: f(definite / len(definite)),
    ),
    (
        "linalg.eig linalg.eigvals linalg.svd linalg.svdvals linalg.qr linalg.pinv linalg.cond"
        " linalg.matrix_rank linalg.expm",
        "",
        lambda f, square: f(square),
    ),
    ("linalg.solve linalg.solve_triangular", "", lambda f, definite, square: f(definite, square)),
    ("linalg.cho_solve", "", lambda f, definite, square: f((definite, True), square)),
    ("linalg.tensorsolve", "", lambda f, definite: f(definite, definite[0])),
    ("linalg.tensorinv", "", lambda f, definite: f(definite, 1)),
    ("linalg.inv linalg.det", "stack", lambda f, x: f(x.reshape(-1, 2, 2) + np.eye(2))),
    ("linalg.lstsq", "", lambda f, tall: f(tall, tall[:, 0] ** 2)[0]),
    ("linalg.matrix_power", "", lambda f, square: f(square, 5)),
    ("linalg.multi_dot", "", lambda f, m, n, v: f([m, n, v])),
    ("linalg.norm linalg.vector_norm linalg.matrix_norm", "", lambda f, m: f(m)),
    # Fourier transforms
    ("fft.fft fft.ifft fft.irfft fft.hfft", "", lambda f, z: f(z.reshape(-1, 1000), 1000)),
    ("fft.rfft fft.ihfft", "", lambda f, x: f(x)),
    (
        "fft.fft2 fft.ifft2 fft.rfft2 fft.fftn fft.ifftn fft.rfftn fft.fftshift fft.ifftshift",
        "",
        lambda f, m: f(m),
    ),
    ("fft.irfft2 fft.irfftn", "", lambda f, m: f(m, m.shape, (0, 1))),
    ("fft.fftfreq fft.rfftfreq", "", lambda f, x: f(x.size) * x[0]),
]

# Values decide the shapes of these results, so they are not compiled.
UNCOMPILED_ROWS = [
    ("nonzero flatnonzero argwhere", "", lambda f, mask: f(mask)),
    ("compress extract", "", lambda f, x, mask: f(mask, x)),
    ("unique unique_values unique_counts unique_inverse unique_all", "", lambda f, i: f(i)),
]
