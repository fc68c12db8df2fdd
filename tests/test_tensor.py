"""What a tensor is to Python, to NumPy and to other libraries."""

import copy
import pickle
import warnings

import einops
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from hypothesis.extra.array_api import make_strategies_namespace
from numpy.testing import assert_allclose, assert_array_equal

import lazyframe as lf

A = np.arange(6.0).reshape(2, 3)


@pytest.fixture(params=["plain", "compiled"])
def mode(request):
    return lf.compile if request.param == "compiled" else lambda function: function


def same(got, want):
    assert isinstance(got, lf.Tensor)
    assert_array_equal(np.asarray(got), want, strict=True)


class TestMutation:
    def test_a_scalar_is_rebound_and_a_0d_array_is_changed(self):
        scalar, array = lf.ones(3).sum(), lf.zeros(())
        old_scalar, old_array = scalar, array
        scalar += 1
        array += 1
        assert (old_scalar, scalar, old_array) == (3, 4, 1)
        assert {old_scalar: "found"}[3] == "found"

    def test_an_operator_in_place_keeps_shape_and_kind(self):
        x = lf.arange(3)
        with pytest.raises(TypeError, match="float64 to int64"):
            x += 0.5
        with pytest.raises(ValueError, match="shape"):
            x += lf.ones((2, 3), int)
        same(x, np.arange(3))

    def test_parts_flat_and_other_dtypes_write_through(self, mode):
        def program(z, x):
            part = z.imag[:, ::2]
            z.real += 1
            z *= 2
            part -= 5
            x.T.flat[::4] = -1
            x.view(np.int64)[0, 1] += 1
            return part + 0

        want = [A * (1 + 1j), A.copy()]
        got = [lf.asarray(x) for x in want]
        same(mode(program)(*got), program(*want))
        for pair in zip(got, want, strict=True):
            same(*pair)

    def test_a_view_in_a_dtype_of_another_size_writes_through(self):
        z = lf.asarray([1 + 2j, 3 + 4j])
        z.view(float)[1::2] = 0
        same(z, np.array([1 + 0j, 3]))

    def test_assigning_a_shape_leaves_views_alone(self):
        x = lf.arange(6.0)
        tail = x[4:]
        x.shape = (2, -1)
        same(x, A)
        x[1] = 0
        same(tail, np.zeros(2))

    @pytest.mark.parametrize("view", [lambda x: x, lambda x: x.T, lambda x: x[:, ::-2]])
    def test_strides_and_flags_are_numpys(self, view):
        ours, theirs = view(lf.asarray(A)), view(A.copy())
        assert ours.strides == theirs.strides
        for name in ("C_CONTIGUOUS", "F_CONTIGUOUS", "OWNDATA", "WRITEABLE"):
            assert ours.flags[name] == theirs.flags[name]

    def test_strides_cannot_leave_the_base(self):
        with pytest.raises(ValueError, match="strides"):
            lf.lib.stride_tricks.as_strided(lf.ones(4), (3,), (16,))


class TestPromotion:
    @pytest.mark.parametrize("compare", ["less", "greater_equal", "equal", "not_equal"])
    def test_integers_compare_by_value(self, mode, compare):
        def program(xp, small, signed, unsigned):
            pairs = [(small, -1), (300, small), (signed, unsigned), (unsigned, signed)]
            return [getattr(xp, compare)(*pair) for pair in pairs]

        arrays = np.uint8([0, 255]), np.int64([-1, 2**62 + 1]), np.uint64([2**64 - 1, 2**62])
        got = mode(lambda *tensors: program(lf, *tensors))(*map(lf.asarray, arrays))
        for pair in zip(got, program(np, *arrays), strict=True):
            same(*pair)

    @pytest.mark.parametrize(
        "program",
        [
            lambda xp, x, n: x < 100 * n - 150,
            lambda xp, x, n: xp.clip(x, 1, 100 * n),
            lambda xp, x, n: xp.arange(n),
            lambda xp, x, n: xp.delete(x, n),
            lambda xp, x, n: xp.roll(xp.repeat(x, n), n),
            lambda xp, x, n: xp.pad(x, n, constant_values=n),
            lambda xp, x, n: xp.linspace(0, n, n) + xp.full(n, n) + xp.eye(n, k=n - 2),
            lambda xp, x, n: xp.diff(x, n % 3).sum() ** n,
            lambda xp, x, n: xp.percentile(x, n),
        ],
    )
    def test_a_number_that_keeps_changing_serves_as_any_other(self, program):
        compiled, x = lf.compile(lambda x, n: program(lf, x, n)), np.arange(6, dtype="u1") * 50
        for n in (2, 3, 5, 1):
            assert_allclose(compiled(x, n), program(np, x, n), strict=True)

    def test_a_number_that_does_not_fit_is_refused(self):
        with pytest.raises(OverflowError):
            lf.zeros(2, lf.uint8) + 256

    def test_a_negative_power_of_an_integer_is_refused(self, mode):
        with pytest.raises(ValueError, match="negative"):
            mode(lambda x: 2**x)(lf.asarray([1, -1]))

    @pytest.mark.parametrize(
        ("data", "kind"),
        [
            (["a"], "string"),
            ([{}], "object"),
            (np.zeros(1, "M8[s]"), "date"),
            (np.zeros(1, "i,f"), "structured"),
        ],
    )
    def test_other_dtypes_are_refused_by_name(self, data, kind):
        with pytest.raises(TypeError, match=kind):
            lf.asarray(data)

    def test_a_scalar_type_stands_for_its_dtype(self):
        assert lf.float32 == np.dtype("f4") == lf.ones(1, lf.float32).dtype != lf.float64
        assert {np.dtype("f4"): 1}[lf.float32] and np.ones(1, lf.float32).dtype == np.float32
        assert isinstance(lf.float32(2), lf.float32) and lf.issubdtype(lf.float32, lf.floating)
        assert pickle.loads(pickle.dumps(lf.bool)) is lf.bool


@pytest.mark.cpu_only
class TestSharing:
    @pytest.mark.parametrize("share", [lf.asarray, lf.from_dlpack])
    def test_copy_false_shares_memory_both_ways(self, mode, share):
        def program(x):
            x[0] += 10

        memory = A.copy()
        x = share(memory[::-1, ::2], copy=False)
        before = x + 0
        memory[0] = -1
        mode(program)(x)
        assert_array_equal(memory, [[-1, -1, -1], [13, 4, 15]])
        same(x, memory[::-1, ::2])
        same(before, A[::-1, ::2])
        assert lf.shares_memory(x, memory) and not lf.shares_memory(x, memory[:, 1])

    def test_a_compiled_function_sees_changes_to_shared_memory(self):
        memory = np.zeros(3)
        x = lf.asarray(memory, copy=False)
        step = lf.compile(lambda: lf.add(x, 1, out=x) * 1)
        results = []
        for i in range(3):
            memory[0] = 10 * i
            results.append(step())
        same(lf.stack(results), np.array([[1.0, 1, 1], [11, 2, 2], [21, 3, 3]]))

    def test_an_exported_tensor_keeps_its_memory(self, mode):
        x = lf.asarray(A)
        row, before = x[1], x * 1
        memory = np.from_dlpack(x, copy=False)
        memory[1, 0] = 9
        mode(lambda x: lf.multiply(x, 2, out=x))(x)
        same(row, np.array([18.0, 8, 10]))
        assert_array_equal(memory[1], [18, 8, 10])
        same(before, A)

    def test_a_tensor_can_be_exported_between_compiled_calls(self):
        x = lf.zeros(3)
        step = lf.compile(lambda: lf.add(x, 1, out=x).sum())
        assert [step(), step()] == [3, 6]
        memory = np.from_dlpack(x, copy=False)
        memory[0] = 10
        assert [step(), step()] == [17, 20]
        assert_array_equal(memory, [12, 4, 4])

    def test_a_view_for_numpy_is_read_only_and_keeps_its_values(self):
        x = lf.asarray(A)
        view = np.asarray(x, copy=False)
        x[0, 0] = 9
        assert not view.flags.writeable
        assert_array_equal(view, A)

    @pytest.mark.parametrize("given", [[1, 2], 1.5, np.ones(2, int), lf.ones(2, int)])
    def test_copy_false_refuses_to_copy(self, given):
        with pytest.raises(ValueError, match="copy"):
            lf.asarray(given, lf.float64, copy=False)

    def test_bfloat16_passes_through_dlpack(self):
        class Foreign:
            __dlpack__ = lf.asarray([1.5, -2], lf.bfloat16).__dlpack__

        x = lf.from_dlpack(Foreign())
        assert (x.dtype, x.tolist()) == (lf.bfloat16, [1.5, -2])

    @pytest.mark.parametrize(
        "clone", [copy.copy, copy.deepcopy, lambda x: pickle.loads(pickle.dumps(x))]
    )
    def test_a_copy_is_independent(self, clone):
        x = lf.asarray(A)
        twin = clone(x.T)
        twin[0] = 9
        same(x, A)
        same(twin[1:], A.T[1:])


class TestNumPy:
    def test_numpys_functions_stay_lazy(self):
        def program(x):
            y = np.add.reduce(np.sin(A @ x.T), axis=0) + np.float64(2) * np.linalg.norm(x, axis=1)
            return np.fft.rfft(
                np.concatenate([y, np.lib.stride_tricks.sliding_window_view(y, 2)[0]])
            )

        assert_allclose(lf.compile(program)(lf.asarray(A)), program(A))

    def test_a_numpy_array_is_written_in_place(self):
        total = alias = np.ones(3)
        total += lf.arange(3.0)
        np.add.at(total, lf.asarray([0, 0]), 1)
        assert total is alias
        assert_array_equal(total, [3, 2, 3])

    def test_a_function_that_we_lack_runs_on_values(self):
        x, out = lf.asarray([12, 18]), lf.zeros(1, int)
        same(lf.union1d(x, [8]), np.array([8, 12, 18]))
        same(np.setdiff1d(x, [12]), np.array([18]))
        same(lf.emath.sqrt(-x * x), np.array([12j, 18j]))
        assert lf.add.reduceat(x, [0], out=out) is out
        same(out, np.array([30]))

    def test_a_function_that_we_lack_serves_constants_while_tracing(self):
        compiled = lf.compile(lambda x: x * lf.hanning(5))
        for _ in range(2):
            same(compiled(lf.ones(5)), np.hanning(5))
        assert compiled.cache_info().misses == 1

    @pytest.mark.parametrize("transform", [lf.compile, lf.grad])
    def test_a_function_that_we_lack_is_named_under_a_transform(self, transform):
        with pytest.raises(lf.TraceError, match="i0"):
            transform(lambda x: lf.i0(x).sum())(lf.ones(2))

    def test_a_name_that_numpy_lacks_too_is_an_attribute_error(self):
        with pytest.raises(AttributeError, match="'lazyframe' has no attribute 'sine'"):
            _ = lf.sine

    @pytest.mark.cpu_only
    def test_it_prints_as_an_array_does(self):
        x = lf.asarray(A, lf.float32)
        assert repr(x) == "Tensor([[0., 1., 2.],\n        [3., 4., 5.]], dtype=float32)"
        assert (str(x), f"{x[1, 1]:.2f}", round(x[1, 2] / 2)) == (str(A), "4.00", 2)


class TestOthers:
    def test_einops_takes_tensors(self, mode):
        def program(x):
            columns = einops.repeat(einops.rearrange([x, -x], "s a b -> b (s a)"), "b c -> b c 2")
            return einops.reduce(columns, "b c k -> k b", "max")

        same(mode(program)(lf.asarray(A)), program(A))

    @given(st.data())
    def test_hypothesis_draws_tensors_without_a_warning(self, data):
        with warnings.catch_warnings(action="error"):
            xps = make_strategies_namespace(lf)
            x = data.draw(xps.arrays(xps.scalar_dtypes(), xps.array_shapes(min_dims=0, max_side=3)))
        assert x.__array_namespace__() is lf
        same(x, np.asarray(x))

    def test_capabilities_follow_tracing(self):
        def has_shapes():
            return lf.__array_namespace_info__().capabilities()["data-dependent shapes"]

        assert has_shapes() and not lf.compile(has_shapes)()

    def test_an_unknown_operand_gets_its_turn(self):
        class Other:
            def __radd__(self, tensor):
                return "other"

        assert lf.ones(2) + Other() == "other"
