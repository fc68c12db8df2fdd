"""The laws of the collectives. `test_distributed.py` runs this script on 1, 2 and 3 ranks."""

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import lazyframe as lf
from lazyframe import distributed
from lazyframe.distributed import all_gather, all_reduce, broadcast

RANK, SIZE = distributed.rank(), distributed.size()
LAST = SIZE - 1
DTYPES = ["bool", "int8", "uint64", "float16", "bfloat16", "float32", "float64"]


def tree_of(rank):
    rng = np.random.default_rng(rank)
    arrays = {x: rng.integers(-60, 60, (2, 3)).astype(x) for x in DTYPES}
    arrays["float32"][0, rank % 3] = np.nan if rank == LAST else np.inf
    return arrays | {"more": [rng.normal(size=(3, 40_000)).T, np.ones((0, 2), "i2"), rank + 0.5]}


def trees_give_numpys_results(mode):
    stacked = lf.tree.map(lambda *xs: np.stack(xs), *map(tree_of, range(SIZE)))

    def total(x):
        return x.sum(0).astype(int if x.dtype == bool else x.dtype)

    def mean(x):
        return x.astype(float).mean(0).astype(float if x.dtype.kind in "biu" else x.dtype)

    for collective, oracle in [
        (all_reduce, total),
        (lambda x: all_reduce(x, "mean"), mean),
        (lambda x: all_reduce(x, op="max"), lambda x: x.max(0)),
        (lambda x: all_reduce(x, op="min"), lambda x: x.min(0)),
        (lambda x: broadcast(x, root=LAST), lambda x: x[LAST]),
        (all_gather, lambda x: x),
    ]:
        found, wanted = mode(collective)(tree_of(RANK)), lf.tree.map(oracle, stacked)
        assert lf.tree.structure(found) == lf.tree.structure(wanted)
        for got, want in zip(lf.tree.leaves(found), lf.tree.leaves(wanted), strict=True):
            assert (got.shape, got.dtype) == (want.shape, want.dtype)
            assert_allclose(np.asarray(got).astype(float), want.astype(float), 1e-15, 1e-15)
    assert complex(mode(all_reduce)(np.array(1j))) == SIZE * 1j
    assert mode(all_reduce)([]) == []


def order_is_the_programs_whatever_is_used(mode):
    def program(x):
        late = lf.sort(lf.sort(x) * 2) if RANK == 0 else x * 2  # which takes more stages here
        first, second = all_reduce(late), all_reduce(x)
        return (second, first) if RANK == 0 else (second,)

    found = [x.tolist() for x in mode(program)(np.ones(2))]
    assert found == [[SIZE] * 2, [2 * SIZE] * 2][: len(found)]


def derivatives_are_those_of_the_sum_over_ranks(mode):
    xs, ws = np.random.default_rng(0).normal(size=(2, SIZE, 3))
    xs[:, 0] = 1  # a tie
    for collective, whole in [
        (all_reduce, lambda xs: xs.sum(0)),
        (lambda x: all_reduce(x, "mean"), lambda xs: xs.mean(0)),
        (lambda x: all_reduce(x, "max"), lambda xs: xs.max(0)),
        (lambda x: broadcast(x, LAST), lambda xs: xs[LAST]),
        (lambda x: all_gather(x).cumsum(0), lambda xs: xs.cumsum(0)),
    ]:

        def own(x, collective=collective):
            return lf.sum(lf.sin(collective(x * x) * ws[RANK]))

        def every(xs, whole=whole):
            return sum(lf.sum(lf.sin(whole(xs * xs) * w)) for w in ws)

        def bent(f):
            return lf.grad(lambda x: lf.sum(lf.grad(f)(x) ** 2))

        gradient = mode(lf.grad(own))(xs[RANK])
        if RANK == 0:  # the others never ask for it
            assert_allclose(gradient, lf.grad(every)(xs)[0])
        assert_allclose(mode(bent(own))(xs[RANK]), bent(every)(xs)[RANK])
        slope = mode(lambda x, f=collective: lf.jvp(f, (x,), (ws[RANK],))[1])(xs[RANK])
        assert_allclose(slope, lf.jvp(whole, (xs,), (ws,))[1])
        rows = mode(lf.vmap(lf.grad(own)))(np.stack([xs[RANK], xs[RANK] * 2]))
        assert_allclose(rows[1], lf.grad(every)(xs * 2)[RANK])
    assert_array_equal(mode(lf.jacfwd(all_reduce))(np.ones(2)), SIZE * np.eye(2))


def loops_and_branches_hold_collectives(mode):
    def iterated(x):
        return lf.sum(lf.scan(lambda x, _: (all_reduce(x * 2, "mean"), None), x, length=4)[0])

    value, gradient = mode(lf.value_and_grad(iterated))(np.full(1, RANK + 1.0))
    assert_allclose([float(value), float(gradient[0])], [8 * (SIZE + 1), 16])
    converge = mode(lambda x: lf.while_loop(lambda x: all_reduce(x, "min") < 5, lambda x: x + 1, x))
    assert int(converge(np.array(RANK))) == RANK + 5
    maybe = mode(lambda go, x: lf.cond(go, all_reduce, lambda x: x, x))
    assert [int(maybe(np.array(go), np.array(1))) for go in (True, False)] == [SIZE, 1]
    assert float(mode(lf.grad(lf.checkpoint(all_reduce)))(np.ones(()))) == SIZE


def a_failed_check_stops_a_collective(mode):
    def checked(x):
        lf.check(x > 0, ValueError)
        return all_reduce(x)

    if RANK == 0:
        with pytest.raises(ValueError):
            mode(checked)(np.array(-9))
    assert int(mode(checked)(np.array(1))) == SIZE


def ranks_that_disagree_all_raise_and_go_on(mode):
    state = lf.zeros(6)
    for one, other in [
        (np.ones(6), np.ones(7)),
        (np.ones((2, 3)), np.ones((3, 2))),
        (np.ones(6), np.ones(6, int)),
        ({"a": np.ones(6)}, {"b": np.ones(6)}),
        ([], [np.ones(6), np.ones(1, int)]),
    ] * (SIZE > 1):

        def update(x):
            all_reduce(x)
            state[...] += 1

        with pytest.raises(lf.ShapeError, match=f"rank 0 is at all_reduce.*rank {LAST} is at"):
            mode(update)(other if RANK == LAST else one)
    for disagreement in [
        lambda x: broadcast(x, RANK),
        lambda x: all_reduce(x, "mean" if RANK else "sum"),
    ] * (SIZE > 1):
        with pytest.raises(lf.ShapeError, match="disagree"):
            mode(disagreement)(state)
    assert not state.any()
    for bad in (lambda x: broadcast(x, SIZE), lambda x: all_reduce(x, "product")):
        with pytest.raises(ValueError, match="must be"):
            mode(bad)(state)


def a_tree_is_one_message_for_each_dtype(mode):
    leaves = [np.ones(n % 7, "f4" if n % 3 else "i8") for n in range(60)]
    assert str(lf.capture(all_reduce, leaves)).count("collective(") == (2 if SIZE > 1 else 0)
    assert [x.tolist() for x in mode(all_reduce)(leaves)] == [(x * SIZE).tolist() for x in leaves]


for law in [
    trees_give_numpys_results,
    order_is_the_programs_whatever_is_used,
    derivatives_are_those_of_the_sum_over_ranks,
    loops_and_branches_hold_collectives,
    a_failed_check_stops_a_collective,
    ranks_that_disagree_all_raise_and_go_on,
    a_tree_is_one_message_for_each_dtype,
]:
    law(lambda function: function)
    law(lf.compile)
if all_reduce(1) == SIZE and RANK == 0:
    print(f"{SIZE} ranks passed")
