"""A compiled function does what the plain one does: arguments, results, writes and checks."""

import collections
import dataclasses
import gc
import threading
import weakref

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_array_equal

import lazyframe as lf
from lazyframe import nn

Pair = collections.namedtuple("Pair", "left right")


@dataclasses.dataclass(frozen=True)
class Batch:
    x: object
    name: str = "a"


def same(got, want):
    assert_array_equal(np.asarray(got), want, strict=True)


class TestArgumentsAndResults:
    def test_trees_go_in_and_come_out(self):
        @lf.compile
        def fn(pair, *, batch):
            total = pair.left["a"] + pair.right[1] + batch.x
            return {"z": Pair(total, None), "a": [Batch(total * 2, batch.name), (3, "text")]}

        for k in range(3):
            ones = np.full(2, float(k))
            result = fn(Pair({"a": ones}, [None, lf.asarray(ones)]), batch=Batch(ones + 1, "b"))
            assert list(result) == ["z", "a"] and result["z"].right is None
            assert (result["a"][0].name, result["a"][1]) == ("b", (3, "text"))
            same(result["z"].left, 3 * ones + 1)
            same(result["a"][0].x, 6 * ones + 2)
        assert fn.cache_info()[:2] == (2, 1)

    def test_the_order_of_a_dict_is_in_the_signature(self):
        fn = lf.compile(lambda d: lf.stack(list(d.values())))
        a, b = lf.zeros(1), lf.ones(1)
        same(fn({"a": a, "b": b}), [[0.0], [1.0]])
        same(fn({"b": b, "a": a}), [[1.0], [0.0]])

    def test_names_stay_text(self):
        key = "'] + 1 / 0 #\n{0}"
        fn = lf.compile(lambda **d: {key: d[key] + 1})
        for _ in range(2):
            same(fn(**{key: lf.ones(1)})[key], [2.0])

    def test_an_argument_or_a_view_of_it_comes_back_as_itself(self):
        fn = lf.compile(lambda x: (x, x[1:]))
        for _ in range(2):
            x = lf.zeros(3)
            whole, part = fn(x)
            part += 1
            assert whole is x
            same(x, [0.0, 1, 1])

    def test_results_that_view_each_other_still_do(self):
        def fn(x):
            y = x + 1
            return y, y[::2], y

        y, part, again = lf.compile(fn)(lf.zeros(3))
        part[...] = 5
        assert again is y
        same(y, [5.0, 1, 5])

    def test_scalars_stay_scalars_and_arrays_arrays(self):
        def fn(scalar, array):
            scalar += 1
            array += 1
            return scalar, lf.zeros(()) + array

        scalar, array = lf.sum(lf.ones(2)), lf.asarray(2.0)
        for _ in range(2):
            assert float(lf.compile(fn)(scalar, array)[0]) == 3
        assert (float(scalar), float(array)) == (2, 4)

    def test_a_returned_module_has_the_buffers_and_settings_of_that_call(self):
        step = lf.compile(lambda model: lf.tree.map(lambda p: p * 0, model))
        for name in "aab":
            model = nn.Linear(2, 2)
            model.name = name
            model.register_buffer("count", lf.zeros(1))
            new = step(model)
            assert new.count is model.count and new.name == name
            same(new.weight, np.zeros((2, 2), np.float32) * np.asarray(model.weight))

    def test_a_method_compiles_for_each_object_and_lets_it_die(self):
        class Scaler:
            def __init__(self, factor):
                self.factor = lf.full(2, factor)

            @lf.compile
            def apply(self, x):
                return x * self.factor

        scalers = [Scaler(2.0), Scaler(3.0)]
        for scaler, factor in zip(scalers * 2, [2.0, 3.0] * 2, strict=True):
            same(scaler.apply(lf.ones(2)), [factor] * 2)
        references = weakref.ref(scaler), weakref.ref(scaler.factor)
        del scaler, scalers
        gc.collect()
        assert [reference() for reference in references] == [None, None]

    def test_a_new_closure_of_the_same_code_needs_no_trace(self):
        apply = lf.compile(lambda f, x: f(x))
        for k in range(4):
            shift = lf.full(2, float(k))
            same(apply((lambda s: lambda x: x + s)(shift), lf.ones(2)), [k + 1.0] * 2)
        assert apply.cache_info().misses == 1
        same(apply(lambda x: -x, lf.ones(2)), [-1.0, -1])

    @pytest.mark.cpu_only
    def test_the_number_of_entries_is_bounded(self):
        fn = lf.compile(lambda x, name: x + len(name), backend="interpreter")
        for size in range(300):
            assert float(fn(lf.zeros(()), "a" * size)) == size
        assert fn.cache_info().currsize < 300

    @pytest.mark.parametrize("part", [np.s_[:, 0], np.s_[0]], ids=["strided", "contiguous"])
    def test_slices_of_one_array_share_an_executable(self, part):
        def fn(x):
            x += 1
            return x * 2

        compiled, want = lf.compile(fn), np.arange(100.0).reshape(10, 10)
        data = lf.asarray(want)
        for i in range(8):
            same(compiled(data[i : i + 3, i : i + 3][part]), fn(want[i : i + 3, i : i + 3][part]))
        same(data, want)
        assert compiled.cache_info().misses <= 2

    def test_a_moving_slice_that_is_reached_in_several_ways(self):
        data, box = lf.arange(9.0), {}
        fn = lf.compile(lambda pair: pair[0] + pair[1] * box["x"])
        for i in range(5):
            box["x"] = x = data[i : i + 2]
            same(fn([x, x]), np.asarray(x + x * x))

    def test_a_numpy_argument_that_is_captured_too(self):
        array = np.zeros(2)
        fn = lf.compile(lambda x: x + array + array.sum())
        for i in range(3):
            array[:] = i
            same(fn(array), [4.0 * i] * 2)
        same(fn(np.ones(2)), [7.0, 7])


slices = st.builds(
    lambda start, step: slice(start, start + 4 * step, step),
    st.integers(8, 11),
    st.sampled_from([-2, -1, 1, 2]),
)


def mix(a, b):
    a += b
    b *= 2
    return a - b


class TestWrites:
    compiled_mix = staticmethod(lf.compile(mix, backend="interpreter"))

    @pytest.mark.cpu_only
    @given(slices, slices, st.sampled_from([lf.asarray, np.array]), st.booleans())
    def test_arguments_may_overlap_in_any_way(self, first, second, make, is_one_base):
        def run(fn, make):
            a = make(np.arange(20.0))
            b = a if is_one_base else make(np.arange(20.0) * 3)
            return fn(a[first], b[second]), a, b

        for got, want in zip(run(self.compiled_mix, make), run(mix, np.array), strict=True):
            same(got, want)

    def test_an_argument_may_be_captured_too(self):
        state = lf.ones(4)
        fn = lf.compile(lambda x: mix(state[: len(x)], x))
        want = np.ones(4)
        for pick in (lambda s: s * 1, lambda s: s, lambda s: s[2:] * 1, lambda s: s[1:3]):
            same(fn(pick(state)), mix(want[: len(pick(want))], pick(want)))
            same(state, want)

    def test_a_read_only_numpy_argument_is_not_written(self):
        array, tensor = np.ones(3), lf.ones(3)
        array.flags.writeable = False
        with pytest.raises(ValueError, match="read-only"):
            lf.compile(mix)(tensor, array)
        same(tensor, np.ones(3))

    def test_numpy_arguments_in_the_other_byte_order(self):
        a, b = np.ones(3, ">f8"), np.ones(3, ">f8")
        same(lf.compile(mix)(a, b), np.zeros(3))
        assert a.tolist() == b.tolist() == [2, 2, 2]

    @pytest.mark.cpu_only
    def test_a_write_in_place_reaches_no_copy_export_or_pending_result(self):
        x, bump = lf.evaluate(lf.zeros(3)), lf.compile(lambda x: x.__iadd__(1))
        for step, keep in enumerate([lf.copy, lambda x: np.asarray(x, copy=False), lf.negative]):
            kept = keep(x)
            bump(x)
            same(abs(kept), np.full(3, float(step)))
        same(x, np.full(3, 3.0))

    def test_shared_memory_and_the_parts_of_complex_numbers(self):
        def fn(x):
            x += 1
            return lf.imag(x * 2j)

        compiled, array, z = lf.compile(fn), np.zeros(2), lf.zeros(2, complex)
        for x in (lf.zeros(2)[:], lf.asarray(array, copy=False), z.imag, lf.zeros(2, complex).real):
            same(compiled(x), [2.0, 2])
        same(array, [1.0, 1])
        same(z, [1j, 1j])

    def test_a_failed_trace_changes_nothing(self):
        total, state = lf.zeros(2), {"h": lf.zeros(2)}
        before = state["h"]

        def fn(x):
            total[...] += x
            state["h"] = state["h"] + x
            return float(x[0])

        with pytest.raises(lf.TraceError):
            lf.compile(fn)(lf.ones(2))
        same(total, np.zeros(2))
        assert state["h"] is before


class TestChecks:
    @pytest.mark.parametrize("wrap", [lambda fn: fn, lf.compile], ids=["plain", "compiled"])
    def test_a_failed_check_keeps_earlier_writes_and_stops_later_ones(self, wrap):
        @wrap
        def fn(log, level, index):
            log[0] += 1
            lf.check(level > 0, ValueError("first"))
            log[1] += 1
            lf.check(level > 1, KeyError)
            log[index] = 9
            log *= 2

        for level, index, error, want in [
            (0, 2, ValueError, [1.0, 0, 0]),
            (1, 2, KeyError, [1.0, 1, 0]),
            (2, 3, IndexError, [1.0, 1, 0]),
        ]:
            log = lf.zeros(3)
            with pytest.raises(error):
                fn(log, lf.full(2, level), lf.asarray([index]))
            same(log, want)
        fn(log, lf.full(2, 2), lf.asarray([2]))
        same(log, [4.0, 4, 18])

    def test_a_check_needs_an_exception(self):
        with pytest.raises(TypeError, match="exception"):
            lf.check(True, "text")


class TestTracedValues:
    def test_a_caller_that_catches_the_error_goes_on(self):
        def fn(x):
            try:
                return x * float(x[0])
            except lf.TraceError:
                return lf.evaluate(x * int(lf.sum(lf.arange(3))))

        same(lf.compile(fn)(lf.ones(2)), [3.0, 3])

    @pytest.mark.parametrize("leak", [lambda x: x, lambda x: x * 2], ids=["argument", "result"])
    @pytest.mark.parametrize("use", [np.asarray, lf.evaluate, lf.compile(lambda x: x + 1)])
    def test_a_traced_tensor_dies_with_its_trace(self, leak, use):
        leaked = []
        lf.compile(lambda x: leaked.append(leak(x)))(lf.ones(2))
        with pytest.raises(lf.TraceError, match="ended"):
            use(leaked[0])

    def test_a_compiled_function_inside_another_is_traced_through(self):
        inner = lf.compile(lambda x: lf.sum(x * x))
        same(lf.compile(lf.grad(inner))(lf.ones(2)), [2.0, 2])
        assert inner.cache_info()[:2] == (0, 0)

    def test_other_threads_run_plain_code_during_a_trace(self):
        total, seen = lf.zeros(1), []

        def fn(x):
            total[...] += x
            thread = threading.Thread(target=lambda: seen.append(float(total[0] + 5)))
            thread.start()
            thread.join()

        lf.compile(fn)(lf.ones(1))
        assert (seen, float(total[0])) == ([5], 1)
