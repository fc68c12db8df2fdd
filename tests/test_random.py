"""Random numbers have the right distributions, and the same stream in and out of `compile`."""

import concurrent.futures
import copy
import pickle

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import special, stats

import lazyframe as lf


@pytest.mark.parametrize("wrap", [lambda fn: fn, lf.compile], ids=["plain", "compiled"])
@pytest.mark.parametrize(
    ("word", "want"), [(0, 0x99BA4EFE6B200159), (2**64 - 1, 0xBB002BE71CB996FC)]
)
def test_the_bits_are_threefrys(wrap, word, want):
    rng = lf.random.default_rng()
    rng.state[...] = word
    assert wrap(rng.bits)(40).tolist()[0] == want


def test_compiled_calls_go_on_with_the_plain_stream():
    want = np.asarray(lf.random.default_rng(5).random(111))
    draw = lf.compile(lambda: lf.random.rand(37))
    for _ in range(2):
        lf.random.seed(5)
        assert_array_equal(np.concatenate([draw(), lf.random.rand(37), draw()]), want)
    assert draw.cache_info().misses == 1 and len(set(want)) == 111


def test_state_can_be_saved():
    state = lf.random.get_state()
    first = lf.random.randn(3)
    lf.random.set_state(state)
    assert_array_equal(lf.random.randn(3), first)


def test_near_seeds_give_unrelated_streams():
    a, b = (np.asarray(lf.random.default_rng(seed).random(10_000)) for seed in (0, 1))
    assert abs(np.corrcoef(a, b)[0, 1]) < 0.04


@pytest.mark.parametrize(
    ("draw", "law"),
    [
        (lambda rng, n: rng.random(n, lf.float32), stats.uniform()),
        (lambda rng, n: rng.uniform(-2, 3, n), stats.uniform(-2, 5)),
        (lambda rng, n: rng.standard_normal(n, lf.float32), stats.norm()),
        (lambda rng, n: rng.normal(lf.full(n, 4.0), 2), stats.norm(4, 2)),
    ],
)
def test_distributions(draw, law):
    assert stats.kstest(np.asarray(draw(lf.random.default_rng(0), 50_000)), law.cdf).pvalue > 0.01


@pytest.mark.parametrize("dtype", [lf.float16, lf.bfloat16])
def test_half_precision_never_rounds_up_to_one(dtype):
    assert 0.99 < float(lf.random.default_rng(0).random(50_000, dtype).max()) < 1


def test_bad_parameters_are_refused():
    with pytest.raises(ValueError, match="scale"):
        lf.random.normal(0, -1)
    with pytest.raises(ValueError, match="broadcast"):
        lf.random.uniform(np.zeros((2, 3)), 1, 3)


def rng(seed=0):
    return lf.random.default_rng(seed)


CONTINUOUS = [
    ("exponential", (3,), stats.expon(0, 3)),
    ("lognormal", (1, 0.5), stats.lognorm(0.5, 0, np.e)),
    ("laplace", (1, 2), stats.laplace(1, 2)),
    ("logistic", (1, 2), stats.logistic(1, 2)),
    ("gumbel", (1, 2), stats.gumbel_r(1, 2)),
    ("rayleigh", (2,), stats.rayleigh(0, 2)),
    ("weibull", (1.5,), stats.weibull_min(1.5)),
    ("pareto", (3,), stats.lomax(3)),
    ("power", (3,), stats.powerlaw(3)),
    ("standard_cauchy", (), stats.cauchy()),
    ("triangular", (1, 2, 5), stats.triang(0.25, 1, 4)),
    ("wald", (2, 3), stats.invgauss(2 / 3, 0, 3)),
    ("vonmises", (0, 2), stats.vonmises(2)),
    ("vonmises", (3, 0), stats.uniform(-np.pi, 2 * np.pi)),
    ("vonmises", (1, 1e12), stats.norm(1, 1e-6)),
    ("gamma", (0.05, 2), stats.gamma(0.05, 0, 2)),
    ("gamma", (1, 2), stats.gamma(1, 0, 2)),
    ("gamma", (1e15, 1), stats.norm(1e15, 1e15**0.5)),
    ("beta", (0.3, 4), stats.beta(0.3, 4)),
    ("chisquare", (3,), stats.chi2(3)),
    ("noncentral_chisquare", (0.5, 2), stats.ncx2(0.5, 2)),
    ("f", (3, 7), stats.f(3, 7)),
    ("noncentral_f", (3, 7, 2), stats.ncf(3, 7, 2)),
    ("standard_t", (2.5,), stats.t(2.5)),
    ("poisson", (1e17,), stats.norm(1e17, 1e17**0.5)),
    ("binomial", (10**16, 0.5), stats.norm(5e15, 5e7)),
    ("integers", (-(2**63), 2**62), stats.uniform(-(2.0**63), 3 * 2.0**62)),
]
DISCRETE = [
    ("integers", (-3, 8), stats.randint(-3, 8)),
    ("poisson", (0.02,), stats.poisson(0.02)),
    ("poisson", (1,), stats.poisson(1)),
    ("poisson", (47.3,), stats.poisson(47.3)),
    ("binomial", (1, 0.5), stats.binom(1, 0.5)),
    ("binomial", (12, 0.8), stats.binom(12, 0.8)),
    ("binomial", (10**12, 3e-12), stats.poisson(3)),
    ("negative_binomial", (2.5, 0.3), stats.nbinom(2.5, 0.3)),
    ("geometric", (0.2,), stats.geom(0.2)),
    ("hypergeometric", (7, 4, 8), stats.hypergeom(11, 7, 8)),
    ("hypergeometric", (300, 900, 200), stats.hypergeom(1200, 300, 200)),
    ("logseries", (0.9,), stats.logser(0.9)),
    ("zipf", (2.5,), stats.zipf(2.5)),
]
COUNT = 200_000
LEAST_P = 1e-3


def fit(values, law):
    """Return the p-value of counts, with the rare ones pooled."""
    support = np.arange(-5, 500)
    common = support[law.pmf(support) * len(values) >= 10]
    assert values.dtype == np.int64 and (law.pmf(np.unique(values)) > 0).all()
    seen, want = (values[:, None] == common).sum(0), law.pmf(common) * len(values)
    if (rest := len(values) - want.sum()) > 1e-3:
        seen, want = [*seen, len(values) - seen.sum()], [*want, rest]
    return stats.chisquare(seen, want).pvalue


@pytest.mark.parametrize(("name", "parameters", "law"), CONTINUOUS)
def test_continuous_distributions(name, parameters, law):
    values = np.asarray(lf.compile(getattr(rng(), name))(*parameters, size=COUNT))
    assert stats.kstest(values, law.cdf).pvalue > LEAST_P
    assert abs(stats.spearmanr(values[1:], values[:-1]).statistic) < 0.01


@pytest.mark.parametrize(("name", "parameters", "law"), DISCRETE)
def test_discrete_distributions(name, parameters, law):
    assert fit(np.asarray(lf.compile(getattr(rng(), name))(*parameters, size=COUNT)), law) > LEAST_P


def test_each_element_has_its_own_parameters():
    means = np.array([0.5, 4, 30])
    for mean, column in zip(means, np.asarray(rng().poisson(means, (20_001, 3))).T, strict=True):
        assert fit(column, stats.poisson(mean)) > LEAST_P


def test_parameters_at_their_limits():
    r = rng()
    assert r.poisson(0, 3).tolist() == r.binomial([0, 5, 0], [0.5, 0, 1]).tolist() == [0] * 3
    assert r.binomial(2**62 + 1, 1) == 2**62 + 1 and r.geometric(1) == r.logseries(0) == 1
    assert r.hypergeometric([0, 3, 3, 0], [0, 0, 2, 4], [0, 2, 5, 2]).tolist() == [0, 2, 3, 0]
    assert_array_equal(r.gamma([0, np.nan, np.inf]), [0, np.nan, np.inf])
    assert set(r.beta(1e-9, 1e-9, 50).tolist()) == {0, 1}
    assert r.zipf(1 + 1e-12, 50).min() >= 1 and r.zipf(np.inf) == 1
    assert r.gamma(1, size=(0, 2)).shape == (0, 2)


@pytest.mark.parametrize("dtype", [bool, np.int8, np.uint16, np.int64, np.uint64])
def test_integers_reach_both_ends_of_a_dtype(dtype):
    low, high = (0, 1) if dtype is bool else (np.iinfo(dtype).min, np.iinfo(dtype).max)
    whole = np.asarray(rng().integers(low, high, 1000, dtype, endpoint=True))
    assert whole.dtype == dtype and 400 < (whole > (low + high) / 2).sum() < 600
    assert set(rng().integers(high - 1, high + 1, 40, dtype).tolist()) == {high - 1, high}
    with pytest.raises(ValueError, match="bounds"):
        rng().integers(low, high + 2, dtype=dtype)


def test_vectors():
    r, cov = rng(), np.array([[2, -1], [-1, 1.0]])
    for method in ("svd", "cholesky"):
        points = np.asarray(r.multivariate_normal([1, 2], cov, 50_000, method=method))
        assert_allclose([*np.cov(points.T), points.mean(0)], [*cov, [1, 2]], atol=0.04)
    with pytest.warns(RuntimeWarning, match="semidefinite"):
        r.multivariate_normal([0, 0], -cov)
    shares = np.asarray(r.dirichlet([0.5, 0, 3], 20_000))
    assert_allclose(shares.sum(1), 1)
    assert stats.kstest(shares[:, 0], stats.beta(0.5, 3).cdf).pvalue > LEAST_P
    for counts, law in [
        (r.multinomial(9, [0.2, 0, 0.5, 0.3], 20_000), stats.binom(9, 0.5)),
        (r.multivariate_hypergeometric([4, 0, 6, 5], 9, 20_000), stats.hypergeom(15, 6, 9)),
    ]:
        assert (counts.sum(1) == 9).all() and not counts[:, 1].any()
        assert fit(np.asarray(counts[:, 2]), law) > LEAST_P


def test_all_orders_are_equally_likely():
    rows = np.asarray(rng().permuted(np.tile([0, 1, 2], (6000, 1)), axis=1))
    counts = np.unique(rows, axis=0, return_counts=True)[1]
    assert len(counts) == 6 and stats.chisquare(counts).pvalue > LEAST_P


def test_shuffling_is_in_place():
    order = rng().permutation(20).tolist()
    assert sorted(order) == list(range(20)) != order
    for x in (list(range(20)), np.arange(20), lf.arange(20)):
        rng().shuffle(x)
        assert_array_equal(x, order)
    table = np.arange(40).reshape(2, 20)
    lf.compile(rng().shuffle)(table, axis=1)
    assert_array_equal(table - [[0], [20]], [order, order])


def test_choice():
    r, p = rng(), [0.1, 0, 0.6, 0.3]
    law = stats.rv_discrete(values=(range(4), p))
    assert fit(np.asarray(r.choice(4, 20_000, p=p)), law) > LEAST_P
    pairs = np.asarray(lf.vmap(lambda: r.choice(4, 2, False, p), axis_size=20_000)())
    assert fit(pairs[:, 0], law) > LEAST_P and (pairs[:, 0] != pairs[:, 1]).all()
    for total in (300, 3000, 10**15):
        chosen = np.asarray(r.choice(total, 300, replace=False))
        assert len(set(chosen)) == 300 and stats.kstest(chosen / total, "uniform").pvalue > LEAST_P
    assert r.choice(np.ones((2, 5)), (3, 4), axis=1).shape == (2, 3, 4)


@pytest.mark.parametrize("wrap", [lambda fn: fn, lf.compile], ids=["plain", "compiled"])
@pytest.mark.parametrize("name", ["normal", "gamma"])
def test_each_step_and_each_member_gets_fresh_numbers(wrap, name):
    draw = getattr(rng(), name)

    def walk():
        return lf.scan(lambda c, _: (c, draw(2.0) + draw(2.0)), 0, length=5)[1]

    nested = wrap(lambda: lf.scan(lambda c, _: (c, lf.vmap(walk, axis_size=4)()), 0, length=3)[1])
    assert len(np.unique([nested(), nested()])) == 2 * 3 * 4 * 5


def test_a_checkpoint_recomputes_the_same_numbers():
    r = rng()
    value, slopes = lf.value_and_grad(lf.checkpoint(lambda x: r.normal(0, x, 9).sum()))(1.0)
    assert_allclose(value, slopes)


def test_seeds_may_be_traced():
    want = [rng(seed).random(3) for seed in range(4)]
    assert_array_equal(lf.vmap(lambda seed: rng(seed).random(3))(lf.arange(4)), want)
    compiled = lf.compile(lambda seed: rng(seed).random(3))
    assert_array_equal([compiled(seed) for seed in range(4)], want)
    assert compiled.cache_info().misses == 2


def test_spawned_and_copied_generators():
    parent = rng([1, 2**70])
    assert len(np.unique([x.random(50) for x in (parent, *parent.spawn(3))])) == 200
    for twin in (pickle.loads(pickle.dumps(parent)), type(parent).from_state(parent.state)):
        assert twin.bytes(13) == copy.deepcopy(parent).bytes(13) != twin.bytes(13)


@pytest.mark.parametrize("shape", [0.4, 3.0])
def test_gamma_numbers_follow_their_shape(shape):
    slope = lf.grad(lambda a: lf.log(rng().gamma(a, size=5000)).mean())(shape)
    assert_allclose(slope, special.polygamma(1, shape), rtol=0.05)


def test_a_python_loop_keeps_its_stream_when_its_draws_get_compiled():
    steps, r = range(1, 300), rng()
    found = [(int(r.integers(-k, k)), float(r.uniform(0, k))) for k in steps]
    r = rng()
    want = lf.scan(lambda c, k: (c, (r.integers(-k, k), r.uniform(0, k))), 0, lf.asarray(steps))[1]
    assert_array_equal(np.transpose(found), want)
    with pytest.raises(ValueError, match="below"):
        r.integers(3, 3)


@pytest.mark.parametrize(
    ("name", "bad"), [("poisson", np.nan), ("gamma", -1), ("zipf", 0.5), ("geometric", 0)]
)
def test_a_bad_traced_parameter_raises_and_does_not_hang(name, bad):
    with pytest.raises(ValueError, match="must"):
        lf.compile(getattr(rng(), name))(np.full(1000, float(bad)))


def test_a_long_permutation_is_one_without_order():
    order = np.asarray(rng().permutation(50_000))
    assert_array_equal(np.sort(order), np.arange(50_000))
    assert stats.kendalltau(order, np.arange(50_000)).pvalue > LEAST_P


@pytest.mark.parametrize("name", ["vonmises", "noncentral_chisquare"])
def test_a_missing_derivative_is_refused(name):
    draw = getattr(rng(), name)
    assert lf.grad(draw)(2.0, 1.0) > 0
    with pytest.raises(lf.TraceError, match="kappa or nonc"):
        lf.grad(draw, 1)(2.0, 1.0)


def test_a_generator_may_be_an_argument():
    draw = lf.compile(lambda r: lf.scan(lambda r, _: (r, r.random()), r, length=3)[1])
    assert_array_equal([draw(rng(seed)) for seed in range(3)], [rng(s).random(3) for s in range(3)])
    assert draw.cache_info().misses == 1
    made = lf.compile(rng)(4)
    assert made.random() == rng(4).random() != made.random()


def test_strings_can_be_chosen_and_shuffled():
    names = np.array(list("abcdefgh"))
    want = names[np.asarray(rng().permutation(8))]
    assert rng().permutation(list(names)).tolist() == want.tolist()
    assert rng().choice(["a", "b"], p=[0, 1]) == "b"
    rng().shuffle(names)
    assert_array_equal(names, want)


def test_numpys_seeding_classes_are_seeds():
    twins = [lf.random.Generator(lf.random.PCG64(lf.random.SeedSequence(s))) for s in (1, 1, 2)]
    first, same, other = (twin.random() for twin in twins)
    assert first == same != other


def test_threads_never_draw_the_same_numbers():
    r = rng()
    with concurrent.futures.ThreadPoolExecutor(4) as pool:
        found = list(pool.map(lambda n: float(r.random(n)[0]), [1, 5000] * 1000))
    assert len(set(found)) == 2000
