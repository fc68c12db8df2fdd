"""A row of calls for each public function. A parameter's name says what `test_namespace` draws.

`f` is the function under test, and a name that starts with a dot is a method.
"""

import numpy as np


def changed(f, target, *args, **options):
    """Return a copy of the first argument after a function has written to it."""
    target = target.copy()
    f(target, *args, **options)
    return target


def into(f, out, *args, **options):
    out = out.copy()
    assert f(*args, out=out, **options) is out
    return out


def sizes_of(result):
    return [(x.shape, x.dtype.name) for x in result]


ROWS = [
    # Elementwise
    (
        "abs absolute fabs negative positive sign signbit square floor ceil trunc fix rint conj"
        " conjugate real imag isnan isinf isfinite isposinf isneginf isreal iscomplex logical_not"
        " invert bitwise_invert bitwise_not frexp modf spacing nan_to_num .conj .conjugate",
        lambda f, odd: f(odd),
    ),
    (
        "sqrt cbrt exp exp2 expm1 log log2 log10 log1p sin cos tan asin acos atan sinh cosh tanh"
        " asinh acosh atanh arcsin arccos arctan arcsinh arccosh arctanh deg2rad rad2deg radians"
        " degrees angle",
        lambda f, x: f(x),
    ),
    ("reciprocal sinc", lambda f, wide: f(wide)),
    (
        "add subtract maximum minimum fmax fmin copysign nextafter heaviside equal not_equal less"
        " less_equal greater greater_equal logical_and logical_or logical_xor",
        lambda f, odd, odd2: f(odd, odd2),
    ),
    (
        "bitwise_and bitwise_or bitwise_xor left_shift right_shift bitwise_left_shift"
        " bitwise_right_shift",
        lambda f, whole, mask, counts: (f(whole, counts), f(mask, mask), f(whole, 3)),
    ),
    (
        "add multiply divide true_divide floor_divide remainder mod fmod divmod atan2 arctan2"
        " hypot logaddexp logaddexp2 equal less",
        lambda f, x, y, number: (f(x, y), f(x, number), f(number, y)),
    ),
    ("power pow float_power", lambda f, x, counts: (f(x, counts), f(x, 2), f(abs(x) + 1, 0.5))),
    ("gcd lcm", lambda f, whole, counts: (f(whole, counts), f(whole, -6))),
    ("bitwise_count", lambda f, whole, mask: (f(whole), f(whole << 60), f(mask))),
    ("array_equiv", lambda f, v, w: (f(v, v[None]), f(v, w))),
    ("ldexp", lambda f, odd, counts: (f(odd, counts), f(odd, 400 * counts - 1060))),
    ("add multiply maximum", lambda f, wide, mask: into(f, wide, wide, 2, where=mask)),
    ("add divide", lambda f, real, whole: f(real, whole, dtype=np.float32)),
    ("round around .round", lambda f, wide, k: f(wide * 37, k)),
    ("clip .clip", lambda f, real, whole: (f(real, -1, 1), f(real, None, whole), f(real, max=2))),
    ("isclose allclose", lambda f, odd, flag: f(odd, odd + 1e-7, equal_nan=flag)),
    ("array_equal", lambda f, odd, x, flag: (f(odd, odd, flag), f(odd, x), f(x, x[None]))),
    ("iscomplexobj isrealobj shape ndim size iterable", lambda f, x: f(x)),
    ("isscalar", lambda f, x: (f(x), f(x.sum()), f(2.0))),
    # The methods of ufuncs
    (
        "add multiply maximum minimum fmax subtract logical_and logical_xor bitwise_or",
        lambda f, x, axis, flag: (f.reduce(x, axis, keepdims=flag), f.accumulate(x, axis)),
    ),
    (
        "logaddexp hypot fmin",
        lambda f, v, m: (f.reduce(m, 1), f.accumulate(m), f.accumulate(v * 1.0)),
    ),
    ("add subtract minimum", lambda f, wide, mask: f.reduce(wide, 0, initial=1, where=mask)),
    ("add subtract less", lambda f, x, v: f.outer(x, v)),
    ("add subtract multiply maximum", lambda f, m, places: changed(f.at, m, places, m[0] + 2)),
    # Creation
    ("asarray asanyarray array", lambda f, real, dtype: (f([real, real]), f(abs(real), dtype))),
    ("array", lambda f, x, n: f(x, ndmin=n)),
    ("copy .copy from_dlpack ascontiguousarray asfortranarray", lambda f, m: f(m.T)),
    ("fromiter", lambda f, v: (f(iter(v), float), f(range(9), "i1", 3))),
    ("astype .astype", lambda f, real, dtype: f(abs(real), dtype)),
    ("zeros ones", lambda f, x, dtype: (f(x.shape), f(x.shape, dtype))),
    ("full", lambda f, x, number: (f(x.shape, number), f((2, *x.shape), x))),
    ("zeros_like ones_like", lambda f, x, dtype: (f(x), f(x, dtype, shape=3))),
    ("full_like", lambda f, x: f(x, 1.5)),
    ("empty ndarray", lambda f, x, dtype: sizes_of([f(x.shape, dtype), f(2)])),
    ("empty_like", lambda f, x: sizes_of([f(x)])),
    ("arange", lambda f, n, k: (f(n), f(k, n, 0.3), f(n, k, -2), f(k, n, 0.7, dtype=np.float32))),
    ("linspace", lambda f, wide, n, flag: f(wide, 5, n, flag, axis=-1)),
    ("linspace", lambda f, k, n: (*f(k, 1, n + 2, retstep=True), f(k, 9, n, dtype=int))),
    ("logspace geomspace", lambda f, v, n, flag: (f(abs(v) + 1, 2, n, flag), f(-1, -8, n))),
    ("eye tri", lambda f, n, k, dtype: (f(n), f(n, 3, k, dtype))),
    ("identity", lambda f, n: f(n)),
    ("tril triu", lambda f, x, k: f(x, k)),
    ("diag diagflat", lambda f, m, v, k: (f(m, k), f(v, k))),
    ("tril_indices_from triu_indices_from diag_indices_from", lambda f, square: f(square)),
    ("vander", lambda f, v, n, flag: (f(v), f(v, n, flag))),
    ("meshgrid", lambda f, v, w, flag: (*f(v, w, v, sparse=flag), *f(v, w, indexing="ij"), *f(v))),
    ("mgrid ogrid", lambda f, n, k: (f[:n], *f[k:2, 0 : 1 : n * 1j], *f[:2, k:4:2])),
    ("r_", lambda f, v, m: (f[v, 0, 1:3, [5]], f["1", m, m], f["0,2,0", v, v])),
    ("c_", lambda f, v, m: (f[v, v], f[m, m[:, 0]])),
    ("ix_", lambda f, places: f(places, [True, False, True])),
    ("indices", lambda f, x, flag: f(x.shape, sparse=flag)),
    ("fromfunction", lambda f, n: f(lambda i, j, by: i * by + j, (n, 2), dtype=int, by=3)),
    # Views
    ("reshape .reshape", lambda f, x: (f(x, -1), f(x.T, x.shape), f(x, x.shape[::-1], order="F"))),
    ("ravel .ravel .flatten", lambda f, x: (f(x), f(x.T), f(x, "F"))),
    (
        "transpose permute_dims .transpose squeeze .squeeze flip fliplr flipud matrix_transpose"
        " linalg.matrix_transpose atleast_1d atleast_2d atleast_3d unstack",
        lambda f, x: f(x),
    ),
    ("transpose .transpose", lambda f, cube: f(cube, (1, -1, 0))),
    ("flip expand_dims", lambda f, x, axes: f(x, 0 if axes is None else axes)),
    ("squeeze", lambda f, x: f(x[None, ..., None], -1)),
    ("swapaxes .swapaxes moveaxis rollaxis", lambda f, x, axis: (f(x, axis, 0), f(x, 0, axis))),
    ("rot90", lambda f, cube, k: (f(cube, k), f(cube, k, (2, 0)))),
    ("diagonal .diagonal trace .trace", lambda f, cube, k: (f(cube, k), f(cube, k, 2, 0))),
    ("linalg.diagonal linalg.trace", lambda f, cube, k: f(cube, offset=k)),
    ("broadcast_to", lambda f, x: f(x, (2, *x.shape))),
    ("broadcast_arrays", lambda f, x, v: f(x[..., None], v)),
    ("broadcast_shapes", lambda f, x, n: f(x.shape, n)),
    ("shares_memory", lambda f, m, k: (f(m, m.T), f(m[::2], m[k::2]), f(m, m + 1), f(m, m[0, 0]))),
    ("may_share_memory", lambda f, m: (f(m, m[0]), f(m, m.copy()))),
    ("lib.stride_tricks.sliding_window_view", lambda f, cube, n: f(cube, (n, 1), (-1, 0))),
    ("lib.stride_tricks.as_strided", lambda f, v: f(v, (len(v) - 1, 2), v.strides * 2)),
    (".view", lambda f, wide: f(wide.real.copy(), np.int64)),
    # Joining and splitting
    ("concatenate concat stack", lambda f, x, y, axis: (f([x, y, x], axis), f([x], axis=0))),
    ("vstack hstack dstack column_stack", lambda f, x, y: f([x, y])),
    ("block", lambda f, m, v: (f([[m, m], [m, m]]), f([v, 1]), f([[v], [v]]))),
    ("append", lambda f, x, y, axis: (f(x, y), f(x, y, axis))),
    ("split array_split", lambda f, cube, n, axis3: (*f(cube, [1, 9], axis3), *f(cube, n, axis3))),
    ("hsplit vsplit dsplit", lambda f, cube: f(cube, [1])),
    ("tile", lambda f, x, n: (f(x, n), f(x, (2, n)))),
    ("repeat .repeat", lambda f, m, n: (f(m, n), f(m, n, 1), f(m, list(range(len(m))), 0))),
    ("resize", lambda f, x, n: f(x, (n, 3))),
    ("roll", lambda f, cube, k, axis3: (f(cube, k), f(cube, k, axis3), f(cube, (k, 1), (0, 2)))),
    ("roll", lambda f, m, places: f(m, places[0], 0)),
    ("delete", lambda f, m, k: (f(m, k), f(m, [0, -1], 0), f(m, slice(k, None, 2), 1))),
    ("insert", lambda f, m: (f(m, 1, 7), f(m, 1, m[:, 0], 1), f(m, [1, 0], m[:2], 0))),
    ("pad", lambda f, cube, n, mode: f(cube, ((n, 1), (0, 5), (0, 0)), mode)),
    ("pad", lambda f, m, n: (f(m, n, constant_values=2), f(m, n, constant_values=(1, 2)))),
    ("pad", lambda f, m: (f(m, 2, "mean", stat_length=2), f(m, 3, "linear_ramp", end_values=4))),
    # Choosing
    ("where", lambda f, mask, x, y, number: (f(mask, x, y), f(x, y, number))),
    ("select", lambda f, mask, x, real: f([mask, real > 0], [x, real], 3)),
    ("piecewise", lambda f, real: f(real, [real < 0, real > 1], [abs, 5, lambda t: t + t])),
    ("copyto", lambda f, wide, real, mask: changed(f, wide, real, where=mask)),
    ("take .take", lambda f, m, places: (f(m, places), f(m, places, 1), f(m, 9, 0, mode="wrap"))),
    ("take_along_axis", lambda f, m, places: (f(m, places[None], 1), f(m, places, None))),
    ("put_along_axis", lambda f, m, places: changed(f, m, places[None], 7, 1)),
    ("put .put", lambda f, m, places: changed(f, m, places * 9, [5, 6], mode="clip")),
    ("putmask place", lambda f, wide, mask: changed(f, wide, mask, [7.0, 8.0, 9.0])),
    ("fill_diagonal", lambda f, m, flag: changed(f, m, [1, 2], flag)),
    (".fill", lambda f, x: changed(f, x, 1)),
    ("choose .choose", lambda f, counts, x: f(counts, [x, x + x, x * x], mode="wrap")),
    ("unravel_index", lambda f, counts: (*f(counts, (2, 3)), *f(counts, (2, 3), "F"))),
    (
        "ravel_multi_index",
        lambda f, counts: (f((counts, 1), (4, 2)), f((1, counts), (2, 2), "clip")),
    ),
    ("apply_along_axis", lambda f, cube, axis3: f(lambda row: row[None, :2] * row[0], axis3, cube)),
    ("apply_over_axes", lambda f, cube: f(lambda x, axis: x.sum(axis), cube, (0, -1))),
    # Reductions
    (
        "sum prod max min amax amin all any mean var std ptp count_nonzero average .sum .prod .max"
        " .min .all .any .mean .var .std median",
        lambda f, x, axes, flag: f(x, axes, keepdims=flag),
    ),
    (
        "max min median nansum nanprod nanmax nanmin nanmean nanvar nanstd nanmedian",
        lambda f, gaps, axes, flag: f(gaps, axes, keepdims=flag),
    ),
    ("sum prod max min nanmax", lambda f, wide, mask, axes: f(wide, axes, initial=2, where=mask)),
    ("mean var all any", lambda f, wide, mask, axes: f(wide, axes, where=mask)),
    ("sum mean cumsum", lambda f, whole, axis: f(whole, axis, np.float32)),
    ("sum", lambda f, m: into(f, m[0], m, 0)),
    ("var std nanvar", lambda f, wide, axes: f(wide, axes, ddof=1)),
    (
        "argmax argmin .argmax .argmin nanargmax nanargmin",
        lambda f, gaps, x, axis, flag: (f(gaps, axis, keepdims=flag), f(x, keepdims=flag)),
    ),
    ("cumsum cumprod .cumsum .cumprod", lambda f, x, axis: (f(x), f(x, axis))),
    ("nancumsum nancumprod", lambda f, gaps, axis: f(gaps, axis)),
    ("cumulative_sum cumulative_prod", lambda f, x, axis: f(x, axis=axis, include_initial=True)),
    # Statistics
    ("quantile nanquantile", lambda f, gaps, axes, method: f(gaps + 0.0, 0.3, axes, method=method)),
    ("quantile nanquantile", lambda f, m, method: f(m, [0, 0.5, 0.7, 1], 0, method=method)),
    ("quantile", lambda f, real: f(real, [0, 1])),
    ("percentile nanpercentile", lambda f, real, axes, flag: f(real, 35, axes, keepdims=flag)),
    ("average", lambda f, m: (*f(m, 1, m[0] ** 2 + 1, True), f(m, weights=m * m + 1))),
    ("cov corrcoef", lambda f, m, flag: (f(m), f(m, m * m, flag), f(m[0]))),
    ("cov", lambda f, v, flag: f(v, v * v, bias=flag, fweights=[2] * len(v), aweights=v * v + 1)),
    ("bincount", lambda f, places, v: (f(places + 2, None, 4), f(places[:2] + 2, v[:2], 5))),
    ("histogram", lambda f, m, n, flag: (*f(m, n + 1, density=flag), *f(m, [-1, 0, 2], weights=m))),
    ("histogram", lambda f, gaps, n: f(gaps * 0.4, 5 * n + 5, (-0.5, 0.5))),
    ("histogram_bin_edges", lambda f, real, n: (f(real, n + 1), f(real, 4, (0, 1)))),
    ("histogram2d", lambda f, m, flag: f(m[0], m[1], (2, 3), density=flag)),
    ("histogramdd", lambda f, m: f(m, 2, [(-1, 1)] * m.shape[1])),
    # Sorting
    (
        "sort argsort .argsort",
        lambda f, odd, axis: (f(odd, axis, stable=True), f(odd, None, "stable")),
    ),
    ("sort_complex", lambda f, x: f(x)),
    (".sort", lambda f, m: changed(f, m, 0)),
    ("partition", lambda f, m: f(m, 1)[:, 1]),
    (".partition", lambda f, m: changed(f, m, 1)[:, 1]),
    ("argpartition .argpartition", lambda f, v: v[f(v, 1)[1]]),
    ("lexsort", lambda f, m: f(m.round())),
    (
        "searchsorted .searchsorted",
        lambda f, rising, real: (f(rising, real), f(rising, 0, "right")),
    ),
    ("digitize", lambda f, real, rising, flag: (f(real, rising, flag), f(real, -rising, flag))),
    ("isin", lambda f, x, y, flag: f(x, y, invert=flag)),
    # Calculus and polynomials
    ("diff", lambda f, x, n, axis: (f(x, n, axis), f(x, 1, axis, 0, x))),
    ("ediff1d", lambda f, wide: (f(wide), f(wide, [1, 2], 0))),
    ("gradient", lambda f, m, flag: (*f(m), f(m, 0.5, axis=1, edge_order=1 + flag))),
    ("gradient", lambda f, rising, flag: f(rising**3, rising, edge_order=1 + flag)),
    ("trapezoid", lambda f, m: (f(m), f(m, m[0]), f(m, m * m, axis=0), f(m, dx=0.5))),
    ("unwrap", lambda f, m, whole: (f(m * 5), f(whole[None] * 3, period=4))),
    ("interp", lambda f, gaps, rising: (f(gaps, rising, rising**2), f(gaps, rising, rising, 7, 8))),
    ("interp", lambda f, real, rising: f(real, rising, rising * 1j, period=6.1)),
    ("convolve correlate", lambda f, v, w, extent: (f(v, w, extent), f(v, w * 1j))),
    ("polyval", lambda f, v, wide: f(v, wide)),
    ("polyadd polysub", lambda f, v, w: f(v, w)),
    ("polyder polyint", lambda f, v, n: f(v, n)),
    ("polyfit", lambda f, rising: (f(rising, rising**2, 1), *f(rising, rising**3, 1, cov=True))),
    # Products
    (
        "matmul linalg.matmul dot .dot",
        lambda f, cube, v: (f(cube, cube.mT), f(v, v), f(v, v[:, None])),
    ),
    ("dot inner outer kron vdot", lambda f, x, y: f(x.T, y)),
    ("linalg.outer", lambda f, v, w: f(v, w)),
    ("tensordot linalg.tensordot", lambda f, cube: f(cube, cube.T, axes=([0, 2], [2, 0]))),
    ("vecdot linalg.vecdot", lambda f, x, y, axis: f(x, y, axis=axis)),
    ("matvec", lambda f, cube: f(cube, cube[0, 0])),
    ("vecmat", lambda f, cube: f(cube[..., 0] * 1j, cube)),
    ("cross linalg.cross", lambda f, v: f(v[[[0, 1, 0]]], v[[[1, 1, -1], [0, -1, 0]]])),
    ("einsum", lambda f, square: (f("ii", square), f("ii->i", square), f("ji", square))),
    ("einsum", lambda f, cube, m: (f("...j,...j", cube, cube), f("ij,kj,kl->li", m, m, m))),
    ("einsum", lambda f, cube, v: (f("bij,bkj,z->zkb", cube, cube[:1], v), f(v, [0], v, [1]))),
    ("einsum", lambda f, x, y: f("...,...->...", x, y)),
    # Linear algebra
    ("linalg.inv linalg.det linalg.slogdet linalg.cholesky", lambda f, definite: f(definite)),
    ("linalg.cholesky", lambda f, definite: f(definite, upper=True)),
    (
        "linalg.solve",
        lambda f, definite: (f(definite, definite.mT + 1), f(definite, definite[0, 0])),
    ),
    ("linalg.eigh linalg.eigvalsh", lambda f, square: (f(square), f(square, "U"))),
    ("linalg.eig linalg.eigvals", lambda f, square: f(square + 0j)),
    ("linalg.svd linalg.svdvals linalg.qr linalg.pinv linalg.matrix_rank", lambda f, m: f(m)),
    ("linalg.svd", lambda f, cube: (*f(cube, False), f(cube, compute_uv=False))),
    ("linalg.qr", lambda f, cube: (*f(cube, "complete"), f(cube, "r"))),
    ("linalg.lstsq", lambda f, rising: f(rising[:, None] ** [0, 1], rising**2)),
    ("linalg.matrix_power", lambda f, definite, k: f(definite, k)),
    ("linalg.multi_dot", lambda f, m: (f([m, m.T, m, m[0]]), f([m[0], m.T, m]))),
    ("linalg.tensorsolve", lambda f, definite: f(definite[0][..., None], definite[0, 0])),
    ("linalg.tensorinv", lambda f, definite: f(definite[0][None])),
    ("linalg.norm", lambda f, cube, order, flag: (f(cube), f(cube, order, (2, 0), flag))),
    ("linalg.norm", lambda f, m, k: f(m, k + 1, 0)),
    ("linalg.vector_norm", lambda f, x, axes, k, flag: f(x, axis=axes, ord=k + 2, keepdims=flag)),
    ("linalg.matrix_norm", lambda f, cube, order, flag: f(cube, ord=order, keepdims=flag)),
    ("linalg.cond", lambda f, definite, order: f(definite, order)),
    # Fourier transforms
    (
        "fft.fft fft.ifft fft.rfft fft.irfft fft.hfft fft.ihfft",
        lambda f, cube, n, axis3, norm: (f(cube), f(cube, n + 1, axis3, norm)),
    ),
    (
        "fft.fftn fft.ifftn fft.rfftn fft.irfftn fft.fft2 fft.ifft2 fft.rfft2 fft.irfft2",
        lambda f, cube, n, norm: (f(cube), f(cube, (n + 1, 3), (2, 0), norm)),
    ),
    ("fft.fftshift fft.ifftshift", lambda f, cube, axis3: (f(cube), f(cube, axis3))),
    ("fft.fftfreq fft.rfftfreq", lambda f, n: f(n + 1, 0.3)),
    # Dtypes
    (
        "bool bool_ int8 int16 int32 int64 uint8 uint16 uint32 uint64 float16 float32 float64"
        " complex64 complex128 byte short intc int_ intp long longlong ubyte ushort uintc uint"
        " uintp ulong ulonglong half single double csingle cdouble",
        lambda f, counts: (f(counts), f(1), f()),
    ),
    ("result_type", lambda f, x, dtype, number: (f(x, dtype), f(x, number))),
    ("promote_types can_cast", lambda f, x, dtype: f(x.dtype, dtype)),
    ("isdtype", lambda f, x: (f(x.dtype, "integral"), f(x.dtype, ("bool", np.float32)))),
    ("finfo", lambda f, x: [float(getattr(f(x.dtype), n)) for n in ("eps", "max", "tiny", "bits")]),
    ("iinfo", lambda f, x: (f(x.dtype).min, f(x.dtype).max)),
]

# Values decide the shapes of these results, so they are not compiled.
UNCOMPILED_ROWS = [
    ("nonzero .nonzero flatnonzero argwhere where", lambda f, x: f(x)),
    ("compress", lambda f, m: (f(m[0] > 0, m, 1), f([0, 1], m))),
    (".compress", lambda f, m: f(m, m[0] > 0, 1)),
    ("extract", lambda f, mask, x: f(mask, x)),
    ("unique", lambda f, odd, m: (f(odd), *f(odd, True, True, True), f(m.round(), axis=0))),
    ("unique_all unique_counts unique_inverse", lambda f, x: f(x)),
    ("unique_values", lambda f, x: np.sort(f(x))),
    ("bincount", lambda f, counts: f(counts.ravel())),
    ("repeat", lambda f, counts: f(counts, counts.ravel())),
    ("histogram", lambda f, m: f(m, "auto")),
    ("quantile", lambda f, m: f(m, 0.3, method="hazen")),
    ("pad", lambda f, m: f(m, 2, "reflect", reflect_type="odd")),
    ("vectorize", lambda f, m: f(lambda a, b: a if a > b else b)(m, 0.5)),
    (".item .tolist .tobytes", lambda f, m: f(m[:1, :1])),
]
