"""Random nests of transforms agree with the same nests of plain Python loops and branches."""

from types import SimpleNamespace

import numpy as np
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose

import lazyframe as lf

XS = np.array([[0.3, -0.8], [1.1, 0.4], [-0.6, 0.9]])


def plain_scan(f, carry, xs, reverse):
    ys = [None] * len(xs)
    for i in range(len(xs))[:: -1 if reverse else 1]:
        carry, ys[i] = f(carry, xs[i])
    return carry, lf.stack(ys)


def plain_while(goes_on, step, value, max_steps):
    for _ in range(max_steps):
        value = step(value) if goes_on(value) else value
    return value


PLAIN = SimpleNamespace(
    scan=plain_scan,
    while_loop=plain_while,
    cond=lambda holds, yes, no, *operands: (yes if holds else no)(*operands),
    vmap=lambda f: lambda xs: lf.stack([f(x) for x in xs]),
    checkpoint=lambda f: f,
    compile=lambda f: f,
    with_rule=lambda f: f,
)


def with_rule(f):
    ruled = lf.custom_jvp(f)
    ruled.defjvp(lambda primals, tangents: (ruled(*primals), lf.jvp(f, primals, tangents)[1]))
    return ruled


NATIVE = SimpleNamespace(**{name: getattr(lf, name, with_rule) for name in vars(PLAIN)})


# Each of these makes a function of a vector and a matrix, which gives a vector, from another.
def scanned(use, f, reverse=False):
    def outer(x, w):
        def step(carry, row):
            return f(carry * row, w), lf.sin(carry @ w) * row[0]

        last, ys = use.scan(step, x, XS[:2] * x[0], reverse=reverse)
        return last + ys[0] * ys[1]

    return outer


def repeated(use, f):
    def outer(x, w):
        def step(state):
            return state[0] + 0.7, f(state[1], w)

        return use.while_loop(lambda state: state[0] < 0.55, step, (x[0], x), max_steps=2)[1]

    return outer


def written(use, f):
    def outer(x, w):
        total = x * 0.5

        def step(carry, i):
            total[i] += f(carry, w)[1 - i]
            return carry * total[i], total[0]

        last, ys = use.scan(step, x, lf.asarray([1, 0]), reverse=False)
        return last + ys + total

    return outer


def mapped(use, f):
    return lambda x, w: use.vmap(lambda row: f(row, w))(XS * x).mean(0)


def mapped_matrix(use, f):
    return lambda x, w: use.vmap(lambda each: f(x, each))(lf.stack([w, w.T * x])).mean(0)


def branched(use, f):
    def root(x, w):  # whose derivative is NaN where it is not chosen
        return lf.sqrt(0.05 - x[1]) * (x @ w)

    return lambda x, w: use.cond(x[1] > 0.03, f, root, x, w)


def differentiated(use, f):
    def outer(x, w):
        dx, dw = lf.grad(lambda x, w: lf.sum(lf.sin(f(x, w))), (0, 1))(x, w)
        return lf.tanh(dx + dw[0])

    return outer


LAYERS = {
    "scan": scanned,
    "reverse_scan": lambda use, f: scanned(use, f, reverse=True),
    "while_loop": repeated,
    "writes": written,
    "vmap": mapped,
    "vmap_matrix": mapped_matrix,
    "cond": branched,
    "grad": differentiated,
    "jvp": lambda use, f: lambda x, w: lf.tanh(lf.jvp(f, (x, w), (x[::-1], w * w))[1]),
    "checkpoint": lambda use, f: use.checkpoint(f),
    "custom_jvp": lambda use, f: use.with_rule(f),
    "compile": lambda use, f: use.compile(f),
}


@settings(max_examples=settings().max_examples * 2)
@given(
    st.lists(st.sampled_from(list(LAYERS)), min_size=2, max_size=4),
    st.sampled_from(["grad", "jvp", "vmap", "compile"]),
    st.integers(0, 99),
)
def test_nested_transforms_agree_with_plain_code(names, outermost, seed):
    rng = np.random.default_rng(seed)
    x, w = lf.asarray(rng.uniform(-1, 1, 2)), lf.asarray(rng.uniform(-1, 1, (2, 2)))

    def run(use):
        def f(x, w):
            return lf.tanh(w @ x + x[::-1] * x)

        for name in [*names, outermost]:
            f = LAYERS[name](use, f)
        return np.asarray(f(x, w))

    assert_allclose(run(NATIVE), run(PLAIN), rtol=1e-9, atol=1e-12, equal_nan=False)
