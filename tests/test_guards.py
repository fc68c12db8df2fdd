"""A compiled function notices each change to the Python state that it read, and no other."""

import array
import collections
import concurrent.futures
import contextvars
import dataclasses
import functools
import itertools
import math
import operator
import random
import sys
import threading
import types
import weakref

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import lazyframe as lf
from lazyframe import nn

RATE = 1.0


def agree(fn, change, steps=5, *, misses=None):
    """After each change, the compiled function gives what the plain one does."""
    compiled, x = lf.compile(fn, backend="interpreter"), lf.arange(3.0)
    results = set()
    for step in range(steps):
        change(step)
        want = np.asarray(fn(x))
        assert_array_equal(np.asarray(compiled(x)), want, strict=True)
        results.add(want.tobytes())
    assert len(results) > 1
    assert misses is None or compiled.cache_info().misses == misses


class Plain:
    rate = 1.0

    @property
    def double(self):
        return self.rate * 2

    def __getitem__(self, key):
        return self.rate + key

    def apply(self, x):
        return x * self.rate


class Slotted:
    __slots__ = ("rate",)


@dataclasses.dataclass(frozen=True)
class Frozen:
    rate: float


class TestRebinding:
    @pytest.mark.parametrize("make", [Plain, Slotted, types.SimpleNamespace, nn.Module])
    def test_an_attribute(self, make):
        config = make()
        agree(lambda x: x * config.rate, lambda i: setattr(config, "rate", i / 2), misses=2)
        assert type(config.rate) is float

    @pytest.mark.parametrize(
        "read",
        [
            lambda config, x: x * config.double,
            lambda config, x: x * config[1],
            lambda config, x: config.apply(x),
            lambda config, x: functools.partial(Plain.apply, config)(x),
            lambda config, x: x * getattr(config, "".join(["ra", "te"])),
            lambda config, x: x * sum(vars(config).values()),
            lambda config, x: x * sum(each.rate for each in [config]),
        ],
    )
    def test_an_attribute_that_is_read_in_a_roundabout_way(self, read):
        config = Plain()
        agree(lambda x: read(config, x), lambda i: setattr(config, "rate", i / 2), misses=2)

    def test_a_class_attribute_and_one_that_shadows_it(self, monkeypatch):
        config = Plain()
        agree(config.apply, lambda i: monkeypatch.setattr(config if i > 2 else Plain, "rate", i))

    def test_a_class_attribute_is_not_copied_to_the_instance(self, monkeypatch):
        config = Plain()
        agree(config.apply, lambda i: monkeypatch.setattr(Plain, "rate", i / 2), misses=2)
        assert not vars(config)

    def test_a_closure_that_only_a_cache_holds(self):
        @functools.cache
        def make():
            def change(value):
                nonlocal rate
                rate = value

            rate = 0
            return (lambda x: x * rate), change

        scale = functools.lru_cache(make)
        agree(lambda x: scale()[0](x), scale()[1], misses=2)

    def test_the_closure_of_a_compiled_method(self):
        class Scaler:
            @lf.compile
            def apply(self, x):
                return x * rates[0]

        scaler, rates = Scaler(), [0]
        agree(lambda x: scaler.apply(x), lambda i: rates.__setitem__(0, i), misses=2)

    def test_what_another_thread_assigns_during_a_trace_stays(self):
        config = Plain()

        def fn(x):
            y = x * config.rate
            thread = threading.Thread(target=setattr, args=(config, "rate", config.rate + 1))
            thread.start()
            thread.join()
            return float(y)

        with pytest.raises(lf.TraceError):
            lf.compile(fn)(lf.ones(()))
        assert config.rate == 2

    def test_a_method(self):
        config = Plain()
        agree(lambda x: config.apply(x), lambda i: i and setattr(config, "apply", lambda x: x + i))

    def test_an_attribute_that_appears(self):
        config = types.SimpleNamespace()
        agree(lambda x: x * getattr(config, "k", 7), lambda i: i > 1 and setattr(config, "k", i))

    def test_a_global_of_another_module(self, monkeypatch):
        module = sys.modules[__name__]
        agree(lambda x: x * module.RATE, lambda i: monkeypatch.setattr(module, "RATE", i), misses=2)

    def test_a_frozen_object_that_is_replaced(self):
        box = [None]
        agree(lambda x: x * box[0].rate, lambda i: box.__setitem__(0, Frozen(i / 2)), misses=2)

    @pytest.mark.parametrize("make", [dict, collections.OrderedDict, collections.defaultdict])
    def test_an_item_but_not_its_neighbour(self, make):
        config = make()
        change = lambda i: config.update({"rate": i / 2, f"other{i}": i})  # noqa: E731
        agree(lambda x: x * config["rate"], change, misses=2)

    @pytest.mark.parametrize("size", [3, 1000])
    def test_an_item_that_is_found_by_a_variable(self, size):
        rates, at = [1.0] * size, 2
        agree(lambda x: x * rates[at], lambda i: rates.__setitem__(2, i / 2))

    def test_a_list_or_a_set_that_grows(self):
        layers, flags = [], set()
        agree(
            lambda x: functools.reduce(lambda y, f: f(y), layers, x),
            lambda i: layers.append(lf.sin),
        )
        agree(lambda x: x + 1 if 3 in flags else x, flags.add)

    def test_a_default_value(self):
        options = {}
        agree(lambda x, o=options: x * o.get("k", 9), lambda i: i and options.update(k=i))

    def test_a_layer_that_is_replaced_or_added(self):
        model = nn.Sequential(nn.ReLU())
        agree(model, lambda i: model.append(nn.Linear(3, 3)))
        agree(model, lambda i: model.__setitem__(0, [lf.sin, lf.cos][i % 2]))

    def test_a_tensor_is_traced_again_only_once(self):
        config = Plain()
        agree(config.apply, lambda i: setattr(config, "rate", lf.full(3, i / 2)), misses=2)

    def test_a_slice_that_moves(self):
        config, data = Plain(), lf.arange(9.0)
        agree(config.apply, lambda i: setattr(config, "rate", data[i : i + 3]), misses=2)

    def test_a_tracer_that_was_there_goes_on_working(self):
        seen, before = [], sys.gettrace()

        def tracer(frame, event, arg):
            seen.append(frame.f_code.co_name)

        def double(x):
            return x * 2

        sys.settrace(tracer)
        try:
            lf.compile(double, backend="interpreter")(lf.ones(2))
            assert sys.gettrace() is tracer
        finally:
            sys.settrace(before)
        assert "double" in seen


class TestTheStandardLibrary:
    @pytest.mark.parametrize(
        "make",
        [collections.UserDict, collections.UserList, lambda x: collections.ChainMap({}, x)],
    )
    def test_a_container_that_wraps_another(self, make):
        table = make({0: 1.0})
        agree(lambda x: x * table[0], lambda step: table.__setitem__(0, step + 1.0))

    @pytest.mark.parametrize("make", [dict, collections.OrderedDict])
    def test_a_view_of_a_dict(self, make):
        table = make({1: 1.0})
        keys, values, items = table.keys(), table.values(), table.items()
        agree(lambda x: x * sum(values), lambda i: table.update({1: i / 2}))
        agree(lambda x: x * sum(k * v for k, v in items), lambda i: table.update({1: i / 2}))
        agree(lambda x: x * sum(keys), lambda i: table.update({i // 2: 0}), misses=3)

    def test_a_global_that_comes_to_hide_a_built_in(self, monkeypatch):
        agree(lambda x: abs(x), lambda i: i > 1 and monkeypatch.setitem(globals(), "abs", lf.sin))

    def test_a_context_variable(self):
        rate = contextvars.ContextVar("rate")
        agree(lambda x: x * rate.get(), lambda step: rate.set(step + 1.0), misses=2)

    def test_attributes_that_are_read_for_the_function(self):
        options = dataclasses.make_dataclass("Options", ["gain"])(1.0)
        reference, getter = weakref.ref(options), operator.attrgetter("gain")
        for fn in (
            lambda x: x * reference().gain,
            lambda x: x * getter(options),
            lambda x: x * dataclasses.astuple(options)[0],
        ):
            agree(fn, lambda step: setattr(options, "gain", step + 1.0))

    def test_a_global_that_is_read_by_its_name(self, monkeypatch):
        agree(lambda x: x * globals()["RATE"], lambda i: monkeypatch.setitem(globals(), "RATE", i))

    def test_an_iterator_goes_on(self):
        steps = itertools.count(1)
        fn = lf.compile(lambda x: x * next(steps), backend="interpreter")
        assert [float(fn(lf.ones(()))) for _ in range(3)] == [1, 2, 3]

    def test_work_that_is_handed_to_threads(self):
        def fn(x):
            with concurrent.futures.ThreadPoolExecutor(2) as pool:
                return sum(pool.map(lambda k: x * k, [1, 2]))

        compiled = lf.compile(fn, backend="interpreter")
        assert [compiled(lf.full(1, i)).tolist() for i in range(3)] == [[0], [3], [6]]


class TestSideEffects:
    def test_a_time_that_is_only_advanced_is_state(self):
        state = types.SimpleNamespace(time=0.0)

        @lf.compile
        def step(x):
            state.time += 0.5
            return x + 1

        for _ in range(5):
            step(lf.ones(2))
        assert (state.time, step.cache_info().misses) == (2.5, 2)

    def test_an_argument_that_holds_numpy_arrays_can_gain_items(self):
        @lf.compile
        def fn(state):
            state["u"], state["v"] = state["u"] + 1, state["w"] * 2
            state["log"].append(state["w"])

        for step in range(3):
            state = {"u": np.zeros(1), "w": (w := np.full(1, step)), "log": (log := [np.ones(1)])}
            fn(state)
            assert (state["u"].tolist(), state["v"].tolist()) == ([1], [2 * step])
            assert state["w"] is w and state["log"] is log and log[1] is w

    def test_numpy_computes_on_a_captured_array_that_is_written_as_an_argument(self):
        w = np.ones(2)

        @lf.compile
        def fn(x):
            x += 1
            return lf.asarray(w.sum())

        assert [float(fn(w)) for _ in range(3)] == [4, 6, 8]

    def test_attributes_that_one_method_assigns_and_another_reads(self):
        class Body:
            def __init__(self):
                self.force, self.dt, self.mode = lf.zeros(()), 0.0, "idle"

            def step(self, x, t):
                self.force, self.dt, self.mode = x * 2, t / 2, "run"
                return self.kick()

            def kick(self):
                return self.force * self.dt * len(self.mode)

        body = Body()
        step = lf.compile(body.step)
        for t in range(1, 9):
            body.mode = "idle"
            assert float(step(lf.asarray(t * 1.0), t)) == 3 * t * t
            assert (float(body.force), body.dt, body.mode) == (2 * t, t / 2, "run")
        assert type(body.dt) is float and step.cache_info().misses <= 3

    @pytest.mark.parametrize("start", ["absent", "none", "tensor"])
    @pytest.mark.parametrize("make", [Plain, Slotted, types.SimpleNamespace, nn.Module])
    def test_an_attribute_that_is_only_assigned(self, make, start):
        holder = make()
        if start != "absent":
            holder.rate = lf.zeros(2) if start == "tensor" else None

        @lf.compile(backend="interpreter")
        def fn(x):
            holder.rate = x * 2

        for i in range(6):
            fn(lf.full(2, float(i)))
            assert holder.rate.tolist() == [2 * i, 2 * i]
        assert fn.cache_info().misses <= 3

    @pytest.mark.parametrize("first", [lambda: lf.zeros(()), float])
    def test_an_attribute_that_is_assigned_what_it_held(self, first):
        state = types.SimpleNamespace(now=(start := first()), before=start, mode="run")

        @lf.compile(backend="interpreter")
        def step():
            state.before, state.mode = state.now, "run"
            state.now = state.now + 2

        for i in range(9):
            step()
            assert (float(state.before), float(state.now), state.mode) == (2 * i, 2 * i + 2, "run")
            state.mode = "idle" if i > 3 else "run"
        assert step.cache_info().misses <= 4

    def test_numpy_writes_to_a_captured_array_at_each_call(self):
        scratch = np.ones(2)

        @lf.compile
        def fn(x):
            scratch[:] = 0
            return x + scratch

        for _ in range(3):
            scratch[:] = 1
            assert (fn(lf.ones(2)).tolist(), scratch.tolist()) == ([1, 1], [0, 0])

    def test_a_generator_without_a_seed_is_never_frozen(self):
        draw = lf.compile(lambda: lf.random.default_rng().random())
        assert len({float(draw()) for _ in range(4)}) == 4
        assert draw.cache_info().misses == 1
        with pytest.raises(lf.TraceError, match="drew from"):
            lf.compile(lambda x: x * np.random.default_rng().random())(lf.ones(2))
        seeded = lf.compile(lambda x: x * np.random.RandomState(0).rand())
        assert float(seeded(lf.ones(()))) == np.random.RandomState(0).rand()

    def test_counting_and_logging_happen_at_tracing_alone(self):
        count, log, counts, holder = 0, [], {"n": 0}, types.SimpleNamespace(n=0)

        @lf.compile
        def fn(x):
            nonlocal count
            count += 1
            counts["n"] += 1
            holder.n += 1
            log.append(x.shape)
            return x + 1

        for size in (1, 2, 1, 2, 1):
            fn(lf.ones(size))
        assert (count, counts["n"], holder.n, log) == (2, 2, 2, [(1,), (2,)])

    def test_state_that_the_function_rebinds_goes_on_as_in_plain_code(self):
        class Average:
            def __init__(self):
                self.mean, self.count = lf.zeros(2), 0

            def add(self, x):
                self.count += 1
                self.mean = self.mean + (x - self.mean) / self.count

        average = Average()
        add = lf.compile(average.add)
        for i in range(9):
            add(lf.full(2, float(i)))
        assert_allclose(average.mean, [4, 4])
        assert (average.count, type(average.count), add.cache_info().misses) == (9, int, 2)

    @pytest.mark.parametrize("style", ["none", "dict", "absent", "object"])
    def test_state_that_is_made_on_first_use(self, style):
        holder = types.SimpleNamespace(total=None, table={})

        def total():
            if style == "dict":
                return holder.table.setdefault("total", lf.zeros(2))
            if style == "absent":
                try:
                    return holder.other
                except AttributeError:
                    holder.other = lf.zeros(2)
                    return holder.other
            if holder.total is None:
                zeros = lf.zeros(2)
                holder.total = types.SimpleNamespace(x=zeros) if style == "object" else zeros
            return holder.total.x if style == "object" else holder.total

        add = lf.compile(lambda x: total().__iadd__(x) * 1)
        assert [float(add(lf.ones(2))[0]) for _ in range(5)] == [1, 2, 3, 4, 5]
        assert (float(total()[0]), add.cache_info().misses) == (5, 2)

    @pytest.mark.parametrize("source", ["generator", "method", "numpy", "python", "imported"])
    def test_an_outside_generator_is_refused(self, source):
        rng = np.random.default_rng(0)
        draw = {
            "generator": lambda: rng.normal(),
            "method": rng.normal,
            "numpy": lambda: np.random.rand(),
            "python": lambda: random.random(),
            "imported": random.random,
        }[source]
        with pytest.raises(lf.TraceError, match=r"lf\.random"):
            lf.compile(lambda x: x + draw())(lf.ones(2))

    def test_a_generator_that_is_seeded_inside_gives_constants(self):
        fn = lf.compile(lambda x: x + np.random.default_rng(1).random(2))
        assert_array_equal(fn(lf.zeros(2)), np.random.default_rng(1).random(2))


class TestCapturedArrays:
    @pytest.mark.parametrize(
        ("use", "misses"),
        [
            (lambda t: lambda x: x + t, 1),
            (lambda t: lambda x: t.T @ x / t.shape[0], 1),
            (lambda t: lambda x: lf.asarray(t)[0] * x, 1),
            (lambda t: lambda x: x + t * 2, 5),
            (lambda t: lambda x: x + t + t.sum(), 5),
            (lambda t: lambda x: x + t + np.array(t)[0, 0], 5),
            (lambda t: lambda x: x * float(lf.sum(t)), 5),
            (lambda t: lambda x: sum(t * z for z in (x, x + 1)), 1),
            (lambda t: lambda x: sum([lf.add(t, z) + np.add(z, t) for z in (x, x)]), 1),
            (lambda t: lambda x: sum(t * z for z in (x, 2.0)), 5),
            (lambda t: lambda x: sum(map(lambda z: t @ z, (np.ones(3), x))), 5),  # noqa: C417
            (lambda t: lambda x: x + sum(f(t) for f in (lf.square, np.square)), 5),
        ],
    )
    def test_one_that_is_refilled(self, use, misses):
        table = np.zeros((3, 3))
        agree(use(table), table.fill, misses=misses)

    def test_a_record_of_a_structured_one(self):
        table = np.zeros(2, [("rate", float)])
        record = table[1]
        agree(lambda x: x * record["rate"], lambda i: table["rate"].fill(i // 2), misses=3)

    def test_a_list_in_an_array_of_objects(self):
        table = np.array([[1.0], None], object)
        agree(lambda x: x * table[0][0], lambda i: table[0].__setitem__(0, i / 2), misses=2)

    def test_a_buffer_of_pythons(self):
        table = array.array("d", [0, 0, 0])
        agree(lambda x: x + lf.asarray(table), lambda i: table.__setitem__(1, i))

    def test_one_that_is_rebound(self):
        config = Plain()
        agree(config.apply, lambda i: setattr(config, "rate", np.arange(6.0)[::2] * i), misses=1)

    def test_one_that_the_function_refills(self):
        scratch = np.zeros(3)

        def fn(x):
            for k in (1, 2):
                scratch[:] = k
                x = x * scratch + scratch
            return x

        compiled = lf.compile(fn)
        for _ in range(3):
            assert_array_equal(compiled(lf.ones(3)), [6, 6, 6])

    def test_one_that_decides_a_shape(self):
        mask = np.zeros(3, bool)
        agree(lambda x: x[mask], lambda i: mask.__setitem__(i % 3, i < 3))


class TestChangingNumbers:
    @pytest.mark.parametrize("kind", [float, int, np.float64, np.float32, np.int16])
    @pytest.mark.parametrize(
        "fn",
        [
            lambda x, t: x * (1 - 0.5**t) / (t + 1) - abs(-t) % 7,
            lambda x, t: x * math.sqrt(t) + np.cos(t),
            lambda x, t: x * max(t, 0) if isinstance(t, int | float) and t else x - t,
            lambda x, t: lf.where(x > t, lf.full(3, t), lf.asarray([t, 1, 2])),
            lambda x, t: t * x**t,
            lambda x, t: x * lf.arange(9.0)[t // 2 if isinstance(t, int) else 0],
        ],
    )
    def test_arithmetic_needs_one_more_trace(self, fn, kind):
        compiled, x = lf.compile(fn, backend="interpreter"), lf.arange(3, dtype=lf.float32)
        for t in map(kind, range(1, 8)):
            assert_array_equal(np.asarray(compiled(x, t)), np.asarray(fn(x, t)), strict=True)
        assert compiled.cache_info().misses == 2

    @pytest.mark.parametrize(
        "fn",
        [
            lambda x, t: x * len(f"{10**t}"),
            lambda x, t: x * {1: 5, 2: 6}.get(t, 0),
            lambda x, t: x * np.ones(3, np.float32) * (np.ones(3, np.float32) * t),
            lambda x, t: x * (2**t if t % 2 else 2**-t),
            lambda x, t: x * t.bit_length() + sum(range(t)),
            lambda x, t: x * int.bit_count(t),
            lambda x, t: lf.astype(x, lf.int8) < 50 * t - 49,
        ],
    )
    def test_any_other_use_is_still_right(self, fn):
        compiled, x = lf.compile(fn, backend="interpreter"), lf.arange(3, dtype=lf.float32)
        for t in (1, 2, 3, 4, 5, 2):
            assert_array_equal(np.asarray(compiled(x, t)), np.asarray(fn(x, t)), strict=True)

    def test_an_error_in_the_arithmetic_is_raised_at_its_call(self):
        fn = lf.compile(lambda x, t: x * (1 / t))
        assert [float(fn(lf.ones(()), t)) for t in (1, 2, 4)] == [1, 0.5, 0.25]
        with pytest.raises(ZeroDivisionError):
            fn(lf.ones(()), 0)

    def test_a_number_is_returned_as_a_number(self):
        fn = lf.compile(lambda options: options["t"][0] + 1)
        assert [(r := fn({"t": (t,)}), type(r)) for t in range(4)] == [
            (t + 1, int) for t in range(4)
        ]
        assert fn.cache_info().misses == 2
