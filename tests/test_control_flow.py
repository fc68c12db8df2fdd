"""Loops, branches and checkpoints do what Python's would, uncompiled and compiled."""

import tracemalloc

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import lazyframe as lf


@pytest.mark.parametrize("reverse", [False, True])
@pytest.mark.parametrize("length, width", [(0, 2), (1, 2), (5, 0), (5, 3), (70, 33)])
def test_scan_is_a_loop_over_trees(mode, reverse, length, width):
    def step(carry, x):
        total = carry["total"] * 0.5 + x[0] * x[1]
        return {"total": total, "last": carry["total"]}, (total[::-1], x[1] * 2, 7)

    rng = np.random.default_rng(0)
    xs, start = (rng.random((length, width)), rng.random(length)), rng.random(width)
    carry = {"total": start, "last": start}
    last, ys = mode(lambda carry, xs: lf.scan(step, carry, xs, reverse=reverse))(carry, xs)
    assert [y.shape for y in ys] == [(length, width), (length,), (length,)]
    for i in range(length)[:: -1 if reverse else 1]:
        carry, y = step(carry, (xs[0][i], xs[1][i]))
        lf.tree.map(assert_array_equal, tuple(each[i] for each in ys), y)
    lf.tree.map(assert_array_equal, last, carry)


def test_a_python_number_takes_the_dtype_that_a_step_gives_it(mode):
    x = np.arange(4, dtype=np.float32)

    def total(step):
        return mode(lambda x: lf.scan(lambda c, v: (step(c, v), None), 0, x)[0])(x)

    assert_array_equal(total(lambda c, v: c + v), np.float32(6), strict=True)
    assert_array_equal(total(lambda c, v: c + v.astype(float)), np.float64(6), strict=True)
    assert_array_equal(total(lambda c, v: c + 0.1), 0.1 + 0.1 + 0.1 + 0.1, strict=True)
    got = mode(lambda x: lf.fori_loop(0, 3, lambda i, v: v + i * x, x))(x)
    assert_array_equal(got, 4 * x, strict=True)


@pytest.mark.parametrize(
    "call, error, words",
    [
        (lambda: lf.scan(lambda c, x: (c, x), 0), ValueError, "one length"),
        (lambda: lf.scan(lambda c, x: (c, x), 0, lf.ones(2), 3), ValueError, "one length"),
        (lambda: lf.scan(lambda c, x: c, 0, lf.ones(2)), TypeError, "pair"),
        (lambda: lf.scan(lambda c, x: (c + x, x), 0, lf.ones((2, 2))), TypeError, "carried"),
        (lambda: lf.scan(lambda c, x: ((c, c), x), 0, lf.ones(2)), TypeError, "carried"),
        (lambda: lf.while_loop(lambda v: v < 3, lambda v: v / 2, lf.asarray(1)), TypeError, "int"),
        (lambda: lf.while_loop(lambda v: v < 3, lambda v: v, lf.ones(2)), TypeError, "scalar"),
        (lambda: lf.fori_loop(0, 2.5, lambda i, v: v, 0), TypeError, "integer bounds"),
        (lambda: lf.fori_loop(0, 2, lambda i, v: v if i else 0, 0), TypeError, "not known"),
        (lambda: lf.cond(True, lambda: lf.ones(2), lambda: lf.ones(3)), TypeError, "branch"),
        (lambda: lf.cond(True, lambda: (1, 2), lambda: 1), TypeError, "branch"),
    ],
)
def test_mistakes_are_named(call, error, words):
    with pytest.raises(error, match=words):
        call()


def collatz(n, **options):
    def step(state):
        n, count = state
        return lf.cond(n % 2 == 0, lambda: n // 2, lambda: 3 * n + 1), count + 1

    return lf.while_loop(lambda state: state[0] != 1, step, (n, 0), **options)[1]


def test_while_loop_stops_by_itself_or_at_max_steps(mode):
    starts = lf.asarray([1, 6, 27])
    assert [int(mode(collatz)(n)) for n in starts] == [0, 8, 111]
    assert mode(lf.vmap(collatz))(starts).tolist() == [0, 8, 111]
    assert mode(lf.vmap(lambda n: collatz(n, max_steps=9)))(starts).tolist() == [0, 8, 9]


def test_reverse_mode_needs_a_bound_on_the_steps(mode):
    def power(x, n, **options):
        return lf.fori_loop(0, n, lambda i, v: v * x, 1.0, **options)

    x, n = lf.asarray(2.0), lf.asarray(5)
    assert mode(lf.grad(power))(x, 5) == 80
    assert lf.compile(lf.jacfwd(power))(x, n) == 80
    assert lf.compile(lambda x, n: lf.grad(power)(x, n, max_steps=9))(x, n) == 80
    with pytest.raises(lf.TraceError, match="max_steps"):
        lf.compile(lf.grad(power))(x, n)


def test_a_bound_that_keeps_changing_is_not_compiled_each_time():
    total = lf.compile(lambda n: lf.fori_loop(0, n, lambda i, v: v + i, 0))
    assert [int(total(n)) for n in range(6)] == [0, 0, 1, 3, 6, 10]
    assert total.cache_info().misses == 2


@pytest.mark.parametrize("size", [2, 300])
def test_cond_runs_one_branch_and_carries_its_writes(mode, size):
    def choose(flag, x, seen):
        def yes(x):
            seen[0] += 1
            x[1] = 5
            return x, 1

        def no(x):
            seen[1] += x.sum()
            return x * 2, x[0]

        return lf.cond(flag, yes, no, x)

    x, seen, run = lf.ones(size, "f4"), lf.zeros(2), mode(choose)
    for flag, want in [(True, np.r_[1, 5, np.ones(size - 2)]), (False, np.full(size, 2))]:
        got, number = run(lf.asarray(flag), x, seen)
        assert_array_equal(got, want)
        assert_array_equal(number, np.float32(1), strict=True)
    assert seen.tolist() == [1, size]
    assert_array_equal(x, 1)


def test_a_failed_check_keeps_earlier_writes_and_stops_later_ones(mode):
    def fill(out, places):
        def step(count, place):
            out[0] += 1
            out[place] = 7
            return count + 1, None

        lf.scan(step, 0, places)
        out[1] = -1

    out = lf.zeros(5)
    with pytest.raises(IndexError):
        mode(fill)(out, lf.asarray([2, 5, 3]))
    assert out.tolist() == [2, 0, 7, 0, 0]


def test_a_failed_check_ends_a_loop_that_would_never_end(mode):
    def inside(x):
        return lf.while_loop(lambda i: x[i] >= 0, lambda i: i + 1, 0)

    def before(x):
        lf.check(x[0] < 0, ValueError("no end"))
        return lf.while_loop(lambda v: v >= 0, lambda v: v + 1, x[0])

    with pytest.raises(IndexError):
        mode(inside)(lf.ones(4))
    with pytest.raises(ValueError, match="no end"):
        mode(before)(lf.ones(4))


def test_a_branch_that_is_not_taken_checks_nothing(mode):
    table = lf.asarray([4.0, 5.0])

    def look_up(i):
        return lf.cond(i < 2, lambda: table[i], lambda: -1.0)

    def refuse(i):
        return lf.cond(i < 2, lambda: None, lambda: lf.check(False, KeyError("large")))

    assert mode(lf.vmap(look_up))(lf.asarray([1, 9, 0])).tolist() == [5, -1, 4]
    with pytest.raises(IndexError):
        mode(lf.vmap(look_up))(lf.asarray([1, -9, 0]))
    mode(refuse)(lf.asarray(1))
    with pytest.raises(KeyError):
        mode(refuse)(lf.asarray(2))


def test_a_member_does_not_fail_by_the_branch_of_another(mode):
    def inverse(a):
        return lf.cond(lf.linalg.det(a) != 0, lf.linalg.inv, lf.zeros_like, a)

    for size in (2, 20):
        stack = np.stack([2 * np.eye(size), np.zeros((size, size))])
        assert_allclose(mode(lf.vmap(inverse))(stack), stack / 4)


def test_a_write_from_a_loop_under_grad_happens_once_and_detached(mode):
    def loss(x, seen):
        def step(carry, _):
            seen[...] += x
            return carry + seen * x, None

        return lf.scan(step, 0.0, length=2)[0]

    seen = lf.zeros(())
    assert mode(lf.grad(loss))(lf.asarray(3.0), seen) == 3 + 6
    assert seen == 6


def test_each_step_draws_what_a_python_loop_would(mode):
    rng, twin = lf.random.default_rng(3), lf.random.default_rng(3)
    draw = mode(lambda: lf.scan(lambda c, _: (c, rng.random(2)), None, length=3)[1])
    for _ in range(2):
        assert_array_equal(draw(), [np.asarray(twin.random(2)) for _ in range(3)])


def test_a_checkpoint_draws_the_same_numbers_again(mode):
    rng = lf.random.default_rng(0)
    noisy = lf.checkpoint(lambda x: lf.sum(x * rng.random(50)))
    run = mode(lf.value_and_grad(noisy))
    (value, slopes), (other, _) = run(lf.ones(50)), run(lf.ones(50))
    assert_allclose(value, slopes.sum())
    assert value != other


def peak_bytes(call):
    tracemalloc.start()
    try:
        lf.evaluate(call())
        return tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()


@pytest.mark.cpu_only
def test_a_checkpoint_lowers_the_peak_of_memory():
    def block(x):
        for _ in range(8):
            x = lf.sin(x)
        return x

    def slopes(wrap):
        def loss(x):
            for _ in range(8):
                x = wrap(block)(x)
            return x.sum()

        return lf.compile(lf.grad(loss), backend="interpreter")

    x, plain, saving = lf.asarray(np.ones(4000)), slopes(lambda f: f), slopes(lf.checkpoint)
    assert_allclose(saving(x), plain(x))
    assert peak_bytes(lambda: saving(x)) < peak_bytes(lambda: plain(x)) / 2


def decay(rate, xs):
    return lf.scan(lambda c, x: (rate * c + x, None), 0.0, xs)[0]


def test_the_graph_of_a_gradient_does_not_grow_with_the_steps():
    graphs = [lf.capture(lf.grad(decay), lf.ones(()), lf.ones(n)) for n in (10, 100_000)]
    graphs[1].verify()
    assert len({str(graph).count("\n") for graph in graphs}) == 1
    assert lf.compile(graphs[1])(lf.ones(()), lf.ones(100_000)) == sum(range(100_000))


@pytest.mark.cpu_only
def test_a_long_loop_over_a_large_array_costs_what_it_touches(mode):
    # Work or memory that grew with the square of the size would not end.
    size = 300_000

    def loss(x):
        def step(i, out):
            out[i] = 0.5 * out[i - 1] + x[i] ** 2
            return out

        return lf.fori_loop(1, size, step, lf.zeros(size))[-1]

    assert mode(lf.grad(loss))(lf.ones(size))[-3:].tolist() == [0.5, 1, 2]


@pytest.mark.parametrize("shape", [(20,), (3, 20)])
def test_the_gradient_of_a_recurrent_network(mode, shape):
    def step(weights, h, x):
        h = lf.tanh(h @ weights[0] + x @ weights[1].T + (weights[2] @ h.T).T)
        return h, lf.sum((h @ weights[1]) ** 2)

    def scanned(weights, xs):
        return lf.scan(lambda h, x: step(weights, h, x), xs[0], xs)[1].sum()

    def unrolled(weights, xs):
        h, total = xs[0], 0
        for x in xs:
            h, loss = step(weights, h, x)
            total = total + loss
        return total

    rng = np.random.default_rng(0)
    args = list(rng.normal(0, 0.2, (3, 20, 20))), rng.normal(0, 1, (6, *shape))
    got, want = mode(lf.grad(scanned, (0, 1)))(*args), lf.grad(unrolled, (0, 1))(*args)
    lf.tree.map(lambda a, b: assert_allclose(a, b, atol=1e-10), got, want)


def test_a_host_step_in_a_loop(mode):
    def loss(x):
        return lf.scan(lambda c, _: (lf.sort(c[::-1] * x), c[0]), x, length=3)[1].sum()

    assert mode(lf.grad(loss))(lf.asarray([2.0, 3.0])).tolist() == [1 + 3 + 12, 2 + 4]


def test_prints_come_once_and_in_order(mode, capsys):
    def loss(x):
        def step(carry, i):
            lf.cond(i != 1, lambda: lf.debug_print("{i}: {:.1f}", carry, i=i), lambda: None)
            return carry * x, None

        lf.debug_print("start")
        result = lf.checkpoint(lambda: lf.scan(step, x, lf.arange(3))[0])()
        lf.debug_print("end", result)
        return result

    run = mode(lf.grad(loss))
    for _ in range(2):
        assert run(lf.asarray(2.0)) == 32
        assert capsys.readouterr().out == "start\n0: 2.0\n2: 8.0\nend 16.0\n"


def test_only_members_that_get_there_print(mode, capsys):
    def count_down(n):
        return lf.while_loop(lambda n: n > 0, lambda n: lf.debug_print(n) or n - 1, n)

    mode(lf.vmap(count_down))(lf.asarray([1, 0, 2]))
    assert capsys.readouterr().out.split() == ["1", "2", "1"]


def test_nothing_is_printed_after_a_failed_check(mode, capsys):
    def run(x):
        lf.debug_print("before")
        lf.check(x > 0, ValueError())
        lf.debug_print("after")

    with pytest.raises(ValueError):
        mode(run)(lf.asarray(0))
    assert capsys.readouterr().out == "before\n"
