"""Ordinary Python and NumPy that a lazy or a compiling library could get wrong in silence."""

import collections
import gc
import itertools
import math
import traceback
import types
import weakref

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import lazyframe as lf

LATEST = None


class TestAssignmentsThatAreNeverRead:
    def test_they_happen_at_each_call(self, monkeypatch):
        monkeypatch.setitem(globals(), "LATEST", None)
        cell, table, slots, nested = None, {}, [0, 0], types.SimpleNamespace(logs={"a": {}})

        @lf.compile
        def fn(x):
            global LATEST
            nonlocal cell
            LATEST, cell, table["loss"], slots[-1] = x + 1, x + 2, x + 3, x + 4
            nested.logs["a"]["b"] = x + 5

        for i in range(4):
            fn(lf.full(1, i))
            found = LATEST, cell, table["loss"], slots[1], nested.logs["a"]["b"]
            assert [int(x[0]) - i for x in found] == [1, 2, 3, 4, 5]
        assert fn.cache_info().misses == 1

    def test_a_flag_is_set_again_after_it_was_cleared(self):
        is_done, state, key = True, {"done": True, "other": True}, "other"

        @lf.compile
        def fn():
            nonlocal is_done
            is_done = state["done"] = state[key] = True

        for _ in range(4):
            fn()
            assert is_done and state == {"done": True, "other": True}
            is_done = state["done"] = state["other"] = False

    def test_a_refused_trace_assigns_nothing(self):
        table = {}

        def fn(x):
            table["x"] = x
            return float(x)

        with pytest.raises(lf.TraceError):
            lf.compile(fn)(lf.ones(()))
        assert not table


@pytest.mark.parametrize("make", [lf.zeros, np.zeros])
def test_an_exception_keeps_the_writes_before_it(mode, make):
    x, total, state = make(2), lf.zeros(1), types.SimpleNamespace(last=None)

    @mode
    def step(x, rate):
        x += 1
        total[0] += rate
        state.last = x * 2
        if rate > 2:
            raise KeyError(rate)
        x += 10

    for rate in (1, 2):
        step(x, rate)
    for rate in (3, 3, 4):
        with pytest.raises(KeyError) as caught:
            step(x, rate)
        assert "step" in [frame.name for frame in traceback.extract_tb(caught.tb)]
    assert (x.tolist(), total.tolist(), state.last.tolist()) == ([25, 25], [13], [50, 50])


def test_a_changing_index_can_be_caught():
    @lf.compile
    def at(x, i):
        try:
            x[i] += 1
            return x[i]
        except IndexError:
            return -x[0]

    x = lf.zeros(4)
    assert [int(at(x, i)) for i in (0, 1, 2, 4, -1, -5, 3, 9)] == [1, 1, 1, -1, 1, -1, 2, -1]


def test_numpys_iterator_never_writes_to_a_copy():
    x = lf.arange(3.0)
    with pytest.raises(ValueError, match="read-only"):
        np.nditer(x, op_flags=["readwrite"])
    assert [float(item) for item in np.nditer(x)] == [0, 1, 2]
    assert np.nditer(np.asarray(x), op_flags=["readwrite"]).itersize == 3


@pytest.mark.parametrize("other", [None, "auto"])
@pytest.mark.parametrize("shape", [(), (2, 3)])
def test_no_element_equals_none_or_a_text(mode, other, shape):
    found = mode(lambda x: (x == other, x != other, other == x))(lf.ones(shape))
    for got, want in zip(found, [False, True, False], strict=True):
        assert_array_equal(np.asarray(got), np.full(shape, want), strict=True)


def test_an_array_without_axes_as_an_index_makes_a_copy(mode):
    def fn(xp, a, one):
        for index in (xp.array(1), one, np.array(1), one + 1):  # the last is a scalar
            row = a[index]
            row += 1
        a[one] += 5
        return a

    want = fn(np, np.zeros((3, 2)), np.array(1))
    assert_array_equal(mode(fn)(lf, lf.zeros((3, 2)), lf.array(1)), want)


def test_no_data_waits_for_the_cycle_collector():
    def called():
        table, weights, x, rates = np.ones(9), lf.ones(9), lf.ones(9), [1.0]
        fn = lf.compile(lambda x: lf.grad(lambda x: lf.sum(x * x * weights))(x) * rates[0] + table)
        for rates[0] in (1.0, 2.0):
            result = fn(x)
        return fn, list(map(weakref.ref, (x, result, table, weights)))

    gc.disable()
    try:
        fn, references = called()
        assert [x() is None for x in references] == [True, True, False, False]
        del fn
        assert [x() is None for x in references] == [True] * 4
    finally:
        gc.enable()


class TestTheEffectsOfARule:
    @staticmethod
    def doubling(kind, effect):
        def fn(x):
            lf.debug_print("function")
            return 2 * x

        def jvp(primals, tangents):
            effect(*primals)
            return custom(*primals), 2 * tangents[0]

        custom = lf.custom_jvp(fn) if kind == "jvp" else lf.custom_vjp(fn)
        if kind == "jvp":
            custom.defjvp(jvp)
        elif kind == "fwd":
            custom.defvjp(lambda x: (custom(x), effect(x)), lambda _, g: (2 * g,))
        else:
            custom.defvjp(lambda x: (custom(x), x), lambda x, g: (effect(x) or 2 * g,))
        return custom

    @pytest.mark.parametrize("kind", ["jvp", "fwd", "bwd"])
    def test_they_happen_once(self, mode, kind, capsys):
        count = lf.zeros(1)

        def effect(x):
            lf.check(x > 0, ValueError("not positive"))
            lf.debug_print("rule {}", x)
            count[0] += 1

        slope = mode(lf.grad(self.doubling(kind, effect)))
        assert [float(slope(lf.asarray(x))) for x in (1.0, 3.0)] == [2, 2]
        assert capsys.readouterr().out == "function\nrule 1.0\nfunction\nrule 3.0\n"
        with pytest.raises(ValueError, match="not positive"):
            slope(lf.asarray(-1.0))
        assert count.tolist() == [2]

    @pytest.mark.parametrize("kind", ["jvp", "fwd", "bwd"])
    def test_a_check_that_cannot_raise_gives_nan(self, mode, kind):
        fn = self.doubling(kind, lambda x: lf.check(x > 0, ValueError()))
        slope = mode(lf.grad(lambda x: lf.fori_loop(0, 2, lambda _, y: fn(y), x)))
        assert_array_equal([float(slope(lf.asarray(x))) for x in (1.0, -1.0)], [4, np.nan])


@pytest.mark.parametrize("zeros", [0, 1, 3, 4])
def test_multiplying_at_one_place_has_the_derivatives_of_a_product(mode, zeros):
    def scattered(x):
        y = x[:2].copy()
        lf.multiply.at(y, [1, 0, 1, 1], x[2:])
        return lf.sum(y * y[::-1] + y)

    def written_out(x):
        a, b = x[0] * x[3], x[1] * x[2] * x[4] * x[5]
        return 2 * a * b + a + b

    x = np.arange(1.0, 7.0)
    x[[2, 4, 5, 1][:zeros]] = 0
    got, want = (mode(lf.jacobian(lf.hessian(fn)))(x) for fn in (scattered, written_out))
    assert_allclose(np.asarray(got), np.asarray(want))


def test_each_way_to_bfloat16_rounds_once():
    above = 1 + 2**-8 + 2**-40  # in float32 it is a tie, which would go down
    scale, one = lf.compile(lambda x, k: x * k), lf.ones(1, lf.bfloat16)
    ways = [
        lf.asarray(above, lf.bfloat16),
        lf.asarray([above], lf.bfloat16),
        lf.asarray(memoryview(np.array([above])), lf.bfloat16),
        lf.full(1, above, lf.bfloat16),
        lf.asarray(np.asarray(lf.asarray([above]), lf.bfloat16)),
        one * above,
        [scale(one, k) for k in (math.e, math.pi, above)][-1],
    ]
    assert [x.astype(float).item() for x in ways] == [1 + 2**-7] * len(ways)


class TestWritingTensorsIntoNumPyArrays:
    @staticmethod
    def accumulated(x):
        total = np.ones(3)
        total += x
        np.multiply(x, total, out=total)
        return lf.sum(x + total)

    def test_one_that_the_function_makes(self, mode):
        fn = mode(self.accumulated)
        assert [float(fn(make(3, 2.0))) for make in (lf.full, np.full, lf.full)] == [24] * 3

    def test_one_that_is_captured(self, mode):
        total = np.zeros(3)
        add = mode(lambda x: np.add(total, x, out=total).sum() + lf.sum(x * total))
        assert [float(add(lf.ones(3))) for _ in range(3)] == [6, 12, 18]
        assert total.tolist() == [3, 3, 3]

    def test_no_gradient_is_lost(self, mode):
        with pytest.raises(lf.TraceError, match="would be lost"):
            mode(lf.grad(self.accumulated))(lf.ones(3))

    def test_the_body_of_a_loop_is_refused(self, mode):
        with pytest.raises(lf.TraceError, match="NumPy array"):
            mode(lambda x: lf.scan(lambda c, row: (c, self.accumulated(row)), 0, x))(
                lf.ones((2, 3))
            )


def test_a_scalar_has_the_methods_of_a_float():
    x = lf.asarray([-2.5, 3.0])
    assert (math.trunc(x[0]), x[0].is_integer(), x[1].is_integer()) == (-2, False, True)


class Stateful:
    """Methods that keep their state in ways which are easy to miss."""

    def __init__(self):
        self.recent = collections.deque([lf.zeros(1)] * 2, maxlen=2)
        self.steps, self.cache = itertools.count(), None

    def delayed(self, x, k):
        self.recent.append(x * k)
        return self.recent[0] + 0

    def counted(self, x, k):
        return sum(x * n for n in itertools.islice(self.steps, 2))

    def named(self, x, k):
        setattr(self, "cac" + "he", x * k)
        return x

    def forgetful(self, x, k):
        del self.cache
        return x

    def typed(self, x, k):
        return x * (type(k) is int)

    def careful(self, x, k):
        try:
            return x.astype(lf.uint8) + 60 * k
        except OverflowError:
            return x


@pytest.mark.parametrize("name", ["delayed", "counted", "named", "forgetful", "typed", "careful"])
def test_a_method_does_compiled_what_it_does_plain(name):
    def history(wrap):
        owner, seen = Stateful(), []
        method = wrap(getattr(owner, name))
        for k in (1, 2, 3, 5, 2):
            seen.append((method(lf.ones(1), k).tolist(), str(vars(owner).get("cache", "gone"))))
            owner.cache = None
        return seen

    assert history(lf.compile) == history(lambda fn: fn)


def test_code_may_compare_with_numpys_masked_constant():
    missing, scale = np.ma.masked, 2.0
    scaled = lf.compile(lambda x: x if scale is missing else x * scale * len([missing]))
    assert [scaled(lf.asarray(x)).item() for x in (1.0, 2.0)] == [2, 4]
    assert scaled.cache_info().misses == 1


class Box:
    def __init__(self, item):
        self.item = item


@pytest.mark.parametrize("array", [lf.asarray, np.asarray])
@pytest.mark.parametrize("content", [lambda x, k: x * k, lambda x, k: x, lambda x, k: k])
@pytest.mark.parametrize(
    ("pack", "unpack"),
    [
        (lambda x: Box([Box(x)]), lambda box: vars(vars(box)["item"][0])["item"]),
        (lambda x: types.SimpleNamespace(a=x), lambda space: space.a),
        (lambda x: lambda: x, lambda closure: closure()),
        (lambda x: (y for y in [x]), next),
        (lambda x: {"a": x}.values(), sum),
    ],
)
def test_a_result_that_is_no_tree_holds_the_values_of_its_call(pack, unpack, content, array):
    fn = lf.compile(lambda x, k: pack(content(x, k)))
    calls = [(np.arange(3.0) + i, i / 2) for i in range(4)]
    results = [fn(array(x), k) for x, k in calls]
    for result, call in zip(results, calls, strict=True):
        assert_array_equal(unpack(result), content(*call))


def test_an_array_in_a_result_that_is_no_tree_is_its_own():
    fn = lf.compile(lambda: Box(np.zeros(2)))
    fn().item += 1
    assert_array_equal(fn().item, [0, 0])


def test_a_result_of_settings_alone_is_traced_once():
    fn = lf.compile(lambda x: (x + 1, Box("settings"), math.sin))
    assert [fn(lf.full(1, i))[0].item() for i in range(3)] == [1, 2, 3]
    assert fn.cache_info().misses == 1


def test_vectorize_takes_traced_and_differentiated_values():
    x, y = np.arange(3.0), np.array([[1.0], [2.0]])
    both = lf.compile(lf.vectorize(lambda a, b: (lf.grad(lf.sin)(a) * b, a > b)))
    assert_allclose(both(x, y), [np.cos(x) * y, x > y])
    slope = lf.grad(lambda k: lf.vectorize(lambda a: k * a * a)(x).sum())
    assert slope(2.0) == 5
    with pytest.raises(lf.TraceError, match=r"lf\.where"):
        lf.compile(lf.vectorize(lambda a: a if a > 0 else 0.0))(x)


def test_checkpoint_takes_static_argnums():
    power = lf.checkpoint(lambda x, n: x**n if n > 1 else x, static_argnums=1)
    assert lf.compile(lf.grad(power))(3.0, 2) == 6
