"""The elementwise kernels against exact results and NumPy, on each target that can run here."""

import ctypes
import ctypes.util
import struct

import mpmath
import numpy as np
import pytest
from accuracy import special_values, ulps, whole_range
from expressions import assemble, evaluate

from lazyframe import dtypes
from lazyframe.backends.cpu import jit, pool, targets
from lazyframe.kernel import values
from lazyframe.kernel.expr import const
from lazyframe.kernel.math.complex_arithmetic import Complex
from lazyframe.primitives import arithmetic, elementary, special
from lazyframe.primitives.elementwise import Elementwise

pytestmark = pytest.mark.filterwarnings("ignore::RuntimeWarning")
each_float = pytest.mark.parametrize("dtype", [dtypes.FLOAT32, dtypes.FLOAT64], ids=str)
each_integer = pytest.mark.parametrize("dtype", ["i1", "u1", "i2", "i4", "u4", "i8", "u8"])

BINARY = {
    "atan2", "bitwise_and", "bitwise_or", "bitwise_xor", "copysign", "floor_divide", "fmod",
    "hypot", "left_shift", "less", "less_equal", "logaddexp", "make_complex", "maximum", "minimum",
    "nextafter", "not_equal", "power", "remainder", "right_shift",
}  # fmt: skip


def members(module):
    found = (x for x in vars(module).values() if isinstance(x, Elementwise))
    return [x for x in found if x.emit and x.name != "equal"]


ARITHMETIC = members(arithmetic)
ELEMENTARY = [x for x in members(elementary) if x not in ARITHMETIC]


def each(primitives):
    return pytest.mark.parametrize("primitive", primitives, ids=lambda x: x.name)


def arity(primitive):
    return 1 + (primitive.name in BINARY)


def operands(primitive, many, few):
    """Return `many`, paired at random if need be, and every combination of `few`."""
    grids = np.meshgrid(*[few] * arity(primitive))
    orders = many, np.random.default_rng(1).permutation(many)
    return [np.append(order, grid) for order, grid in zip(orders, grids, strict=False)]


def native(primitive, *arrays, **settings):
    """Run a primitive's kernel on arrays as they are stored, with complex ones in two parts."""
    dtype = arrays[0].dtype
    gives = primitive.gives(dtype) if primitive.gives else dtype
    is_complex = dtype.kind == "c"

    def part(number):
        def function(*parts):
            args = map(Complex, parts[::2], parts[1::2]) if is_complex else parts
            result = values.stored(primitive.element(gives, *args), gives)[number]
            return result.to(dtypes.UINT8) if gives.kind == "b" else result

        inputs = [x for z in arrays for x in (z.real, z.imag)] if is_complex else arrays
        return evaluate(function, *inputs, **settings)

    return arithmetic.join(part(0), part(1)) if gives.kind == "c" else part(0).view(gives)


def assert_within(limit, got, exact, arrays):
    errors = ulps(got, exact)
    worst = errors.argmax()
    assert errors[worst] <= limit, ([x[worst] for x in arrays], got[worst], exact[worst])


@each([x for x in ELEMENTARY if x.name != "logaddexp"])
@each_float
def test_elementary_functions_are_within_3_ulp_everywhere(primitive, dtype):
    arrays = operands(primitive, whole_range(dtype, 6000), special_values(dtype))
    if primitive.name == "power":  # most random powers overflow or vanish
        reach = np.random.default_rng(2).uniform(-0.73, 0.7, 20_000) * np.finfo(dtype).maxexp
        arrays[1][:40_000:2] = reach / np.log(abs(arrays[0][:40_000:2]))
    wide = np.float64 if dtype == dtypes.FLOAT32 else np.longdouble
    if np.finfo(wide).eps == np.finfo(dtype).eps:
        pytest.skip("long double is no wider than double here")
    exact = primitive.numpy(*(x.astype(wide) for x in arrays))
    assert_within(3, primitive.reference(*arrays), exact, arrays)
    for target in targets.supported().values():
        assert_within(3, native(primitive, *arrays, lanes=8, target=target), exact, arrays)


@pytest.mark.skipif(np.finfo(np.longdouble).nmant == 52, reason="it needs a wider type")
@each_float
def test_tanh_keeps_its_bound_where_its_reduction_cancels_most(dtype):
    x = np.random.default_rng(0).uniform(0.17, 0.26, 1_000_000).astype(dtype)
    assert_within(2.75, native(elementary.tanh, x), np.tanh(x.astype(np.longdouble)), [x])


@each(ELEMENTARY)
@each_float
def test_the_number_of_lanes_changes_no_bit(primitive, dtype):
    arrays = operands(primitive, whole_range(dtype, 500), special_values(dtype))
    scalar, vector = (native(primitive, *arrays, lanes=lanes) for lanes in (1, 32))
    assert_within(0, scalar, vector, arrays)


@each_float
def test_logaddexp_is_as_accurate_as_its_larger_argument(dtype):
    a, b = operands(elementary.logaddexp, whole_range(dtype, 3000), special_values(dtype))
    tolerance = 3 * np.finfo(dtype).eps
    got = native(elementary.logaddexp, a, b)
    np.testing.assert_allclose(got, np.logaddexp(a, b), rtol=tolerance, atol=tolerance)


@each_float
def test_results_that_people_know_are_exact(dtype):
    def run(name, *arrays):
        return native(getattr(elementary, name), *(np.asarray(x, dtype) for x in arrays)).tolist()

    n = np.arange(11)
    assert run("log10", 10**n) == run("log2", 2**n) == run("cbrt", n**3) == n.tolist()
    assert run("exp2", n) == (2**n).tolist()
    assert run("hypot", 3 * n, 4 * n) == (5 * n).tolist()
    assert run("exp", [0]) == run("cos", [0]) == run("cosh", [0]) == run("sin", [np.pi / 2]) == [1]
    assert run("tanh", [30, -np.inf]) == [1, -1]
    assert run("acos", [-1]) == run("atan2", [0], [-1]) == [dtype.type(np.pi)]
    assert run("asin", [1]) == run("atan", [np.inf]) == [dtype.type(np.pi / 2)]
    pairs = [(x, y) for x in range(-200, 200) for y in range(53) if abs(x) ** y < 2**24]
    assert run("power", *zip(*pairs, strict=True)) == [x**y for x, y in pairs]


@each([x for x in ARITHMETIC if dtypes.FLOAT32 in x.accepts])
@each_float
def test_float_arithmetic_gives_the_bits_of_the_reference(primitive, dtype):
    tenths = (np.arange(-99, 99) / 10).astype(dtype)
    few = np.concatenate([special_values(dtype), tenths])
    arrays = operands(primitive, whole_range(dtype, 2000), few)
    got, want = native(primitive, *arrays), primitive.reference(*arrays)
    np.testing.assert_array_equal(got, want, strict=True)
    if got.dtype.kind == "f" and primitive.name not in ("maximum", "minimum"):
        assert_within(0, got, want, arrays)


def integers(dtype):
    info, rng = np.iinfo(dtype), np.random.default_rng(0)
    many = rng.integers(info.min, info.max, 5000, dtype) >> rng.integers(0, info.bits, 5000, dtype)
    few = [info.min, info.min + 1, info.max, *range(max(info.min, -9), 67)]
    return many, np.array(few, dtype)


@each([x for x in [*ARITHMETIC, elementary.power] if dtypes.INT8 in x.accepts])
@each_integer
def test_integer_arithmetic_matches_numpy(primitive, dtype):
    arrays = operands(primitive, *integers(dtype))
    if primitive.name == "power":
        arrays[1] &= np.iinfo(dtype).max
    got = native(primitive, *arrays, lanes=8)
    np.testing.assert_array_equal(got, primitive.reference(*arrays), strict=True)


@each([arithmetic.floor_divide, arithmetic.remainder, arithmetic.fmod, elementary.power])
@pytest.mark.parametrize("dtype", ["i1", "u4", "i8"])
def test_a_constant_operand_changes_nothing(primitive, dtype):
    x, info = np.concatenate(integers(dtype)), np.iinfo(dtype)
    for value in (0, 1, 7, 8, -1, -8, info.min, info.max):
        if value >= (0 if primitive.name == "power" else info.min):
            got = evaluate(lambda x, y=value: primitive.emit(x, const(y, x.dtype)), x, lanes=4)
            np.testing.assert_array_equal(got, primitive.reference(x, np.array(value, dtype)))


@each([x for x in ARITHMETIC + ELEMENTARY if dtypes.COMPLEX64 in x.accepts])
@each_float
def test_complex_functions_match_the_reference(primitive, dtype):
    parts = whole_range(dtype, 400)
    few = special_values(dtype)
    if primitive.name in ("power", "exp2"):  # their errors grow with the exponent
        parts, few = parts[(abs(parts) < 3) & (abs(parts) > 0.01)], np.array([0, 1, -2, 0.5], dtype)
    many = arithmetic.join(parts, np.roll(parts, 7))
    many = np.append(many, arithmetic.join(parts, np.random.default_rng(3).permutation(parts)))
    arrays = operands(primitive, many, arithmetic.join(few[:, None], few).ravel())
    got, want = native(primitive, *arrays, lanes=8), primitive.reference(*arrays)
    assert got.dtype == want.dtype
    if got.dtype.kind == "b":
        return np.testing.assert_array_equal(got, want)
    info = np.finfo(dtype)
    size = np.fmax(*(np.where(np.isfinite(x), abs(x), 0) for x in (want.real, want.imag)))
    allowed = (32 if primitive.name == "power" else 6) * info.eps * np.maximum(size, info.tiny)
    for ours, theirs in ((got.real, want.real), (got.imag, want.imag)):
        # Beside a NaN, the standard leaves the sign of an infinity open.
        ours, theirs = (np.where(np.isnan(want), abs(x), x) for x in (ours, theirs))
        right = (
            (ours == theirs) | (abs(ours - theirs) <= allowed) | np.isnan(ours) & np.isnan(theirs)
        )
        if primitive.name != "power":  # the sign of a zero says which side of a cut it is on
            right &= (
                (np.signbit(ours) == np.signbit(theirs)) | (theirs != 0) | ~np.isfinite(arrays[0])
            )
        assert right.all(), [x[~right][:8] for x in (*arrays, got, want)]


def tail_guess(p):
    return -mpmath.sqrt(-2 * mpmath.log(p) - mpmath.log(-4 * mpmath.pi * mpmath.log(p)))


def ndtri(p):
    if p > 1e-5:
        return mpmath.erfinv(2 * p - 1) * mpmath.sqrt(2)
    return mpmath.findroot(lambda x: mpmath.log(mpmath.ncdf(x) / p), tail_guess(p))


@pytest.mark.parametrize(
    ("primitive", "exact", "low", "high", "limit"),
    [
        (special.erf, mpmath.erf, -1e9, 1e9, 3),
        (special.erfc, mpmath.erfc, -50, 50, 6),
        (special.ndtr, mpmath.ncdf, -50, 50, 6),
        (special.erfinv, mpmath.erfinv, -1, 1, 4),
        (special.ndtri, ndtri, 0, 1, 5),
        (special.expit, lambda x: 1 / (1 + mpmath.exp(-x)), -1e3, 1e3, 3),
        (special.gammaln, mpmath.loggamma, 0, 1e30, 6),
        (special.polygamma(0), mpmath.digamma, 0, 1e30, 6),
        (special.polygamma(2), lambda x: mpmath.psi(2, x), 1e-9, 1e9, 10),
    ],
    ids=lambda x: getattr(x, "label", ""),
)
@each_float
def test_special_functions_are_accurate(primitive, exact, low, high, limit, dtype):
    x = whole_range(dtype, 150)
    x = x[(x > low) & (x < high) & (x != 0)]
    with mpmath.workdps(40):
        want = np.array([np.longdouble(str(exact(mpmath.mpf(value)))) for value in x.tolist()])
    assert_within(limit, native(primitive, x), want, [x])
    assert_within(limit + 2, primitive.reference(x), want, [x])


def undefined_symbols(code):
    """Read them from the symbol table of an ELF object."""
    start, count = struct.unpack_from("<Q12xH", code, 40)
    sections = [struct.unpack_from("<4xI16xQQI", code, start + 64 * n) for n in range(count)]
    _, at, size, link = next(section for section in sections if section[0] == 2)
    names = code[sections[link][1] :]
    symbols = struct.iter_unpack("<I2xH16x", code[at : at + size])
    return {names[name:].split(b"\0")[0].decode() for name, home in symbols if name and not home}


@pytest.mark.skipif("linux" not in targets.NEON.triple, reason="the objects must be ELF")
@pytest.mark.parametrize("target", targets.TARGETS, ids=lambda t: t.name)
def test_code_for_any_target_needs_only_the_c_library(target):
    hooks = "define i1 @is_interrupted() { ret i1 0 } define i64 @pool_size(i64) { ret i64 1 }"
    needed = undefined_symbols(jit.assemble(pool.source(target) + hooks, target))
    for dtype in (dtypes.FLOAT32, dtypes.FLOAT64, dtypes.INT8, dtypes.UINT64):

        def everything(a, b, dtype=dtype):
            chosen = (x for x in ARITHMETIC + ELEMENTARY if dtype in x.accepts)
            results = [x.element(dtype, *(a, b)[: arity(x)]) for x in chosen]
            results += (values.convert(a, other) for other in sorted(dtypes.REAL, key=str))
            return sum((x.to(dtype) for x in results), a)

        for lanes in (1, 4):
            needed |= undefined_symbols(assemble(everything, [dtype] * 2, lanes, target)[0])
    assert {"sin", "pthread_create"} <= needed
    libm = ctypes.CDLL(ctypes.util.find_library("m"))  # which links to libc
    assert not {name for name in needed if not hasattr(libm, name)}
