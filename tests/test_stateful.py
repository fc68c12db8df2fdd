"""Any order of views, writes, evaluations and compiled calls leaves what NumPy leaves."""

import copy
import pickle

import numpy as np
from hypothesis import settings
from hypothesis import strategies as st
from hypothesis.stateful import Bundle, RuleBasedStateMachine, initialize, rule

import lazyframe as lf

SIDES = [4, 150]  # on both sides of the sizes at which reads copy and memory is pooled
VIEWS = [lambda x: x.T, lambda x: x[::-1], lambda x: x[:, ::-1], lambda x: x[...]]
KEYS = [np.s_[...], np.s_[1], np.s_[:, -1], np.s_[1:3, ::2], np.s_[2, 1], np.s_[[0, 3, 1]]]


def add_into(a, b):
    a += b
    a %= 101


def shift(a, b):
    a[1:] = b[:-1]
    return (a + b) % 7


def swap_rows(a, b):
    a[0], b[1] = b[1].copy(), a[0].copy()
    return b.T


def clear_large(a, b):
    old = a * 1
    a[b > 3] = 2
    return old


CALLS = [add_into, shift, swap_rows, clear_large, lambda a, b: a @ b % 5, lambda a, b: a]
COMPILED = {fn: lf.compile(fn) for fn in CALLS}


class Twins(RuleBasedStateMachine):
    """Each pair is a NumPy array and a tensor, to which the same things are done."""

    pairs = Bundle("pairs")

    @initialize(target=pairs, side=st.sampled_from(SIDES))
    def start(self, side):
        self.side, self.all, self.exports = side, [], []
        self.state = self.new(0, False)

        def advance(state, x):
            state[...] = (state + x) % 11
            return state * 2

        self.advance = advance, lf.compile(lambda x: advance(self.state[1], x))
        return self.state

    def kept(self, array, tensor):
        self.all.append((array, tensor))
        return array, tensor

    @rule(target=pairs, seed=st.integers(0, 3), is_shared=st.booleans())
    def new(self, seed, is_shared):
        array = np.random.default_rng(seed).integers(0, 9, (self.side, self.side)) * 1.0
        return self.kept(array, lf.asarray(array.copy(), copy=False if is_shared else None))

    @rule(target=pairs, pair=pairs, view=st.sampled_from(VIEWS))
    def view(self, pair, view):
        return self.kept(*map(view, pair))

    @rule(target=pairs, a=pairs, b=pairs)
    def combine(self, a, b):
        return self.kept(*((x * 3 + y) % 13 for x, y in zip(a, b, strict=True)))

    @rule(
        target=pairs,
        pair=pairs,
        how=st.sampled_from([copy.copy, copy.deepcopy, lambda x: pickle.loads(pickle.dumps(x))]),
    )
    def copy(self, pair, how):
        return self.kept(*map(how, pair))

    @rule(a=pairs, b=pairs, key=st.sampled_from(KEYS), adds=st.booleans())
    def write(self, a, b, key, adds):
        for x, y in zip(a, b, strict=True):
            if adds:
                x[key] += y[key] % 3
            else:
                x[key] = y[key]

    @rule(target=pairs, a=pairs, b=pairs, fn=st.sampled_from(CALLS), compiles=st.booleans())
    def call(self, a, b, fn, compiles):
        array, tensor = fn(a[0], b[0]), (COMPILED[fn] if compiles else fn)(a[1], b[1])
        return a if array is None else self.kept(array, tensor)

    @rule(target=pairs, pair=pairs)
    def call_with_captured_state(self, pair):
        return self.kept(self.advance[0](self.state[0], pair[0]), self.advance[1](pair[1]))

    @rule(pair=pairs)
    def rebind_the_state(self, pair):
        self.state = pair

    @rule(a=pairs, b=pairs)
    def evaluate(self, a, b):
        lf.evaluate(a[1], b[1])

    @rule(pair=pairs, scribbles=st.booleans())
    def export(self, pair, scribbles):
        want, got = pair[0].copy(), np.asarray(pair[1])
        np.testing.assert_array_equal(got, want)
        if scribbles:
            got[...] = want[...] = -1
        self.exports.append((want, got))

    def teardown(self):
        for want, got in [*getattr(self, "all", ()), *getattr(self, "exports", ())]:
            np.testing.assert_array_equal(np.asarray(got), want, strict=True)


TestTwins = Twins.TestCase
TestTwins.settings = settings(stateful_step_count=30)
