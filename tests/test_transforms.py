"""`vmap`, `jvp`, `vjp`, Jacobians and custom rules."""

import functools
import math

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import lazyframe as lf

X = np.array([0.5, 1.0, 2.0])


def test_axes_are_given_by_a_prefix_of_each_tree(mode):
    def f(pair, scale, *, shift):
        return {"sum": pair[0] + pair[1] * scale + shift, "scale": scale}, 1

    a = np.arange(6.0).reshape(2, 3)
    mapped = lf.vmap(f, ((1, 0), None), ({"sum": -1, "scale": None}, 0))
    result, ones = mode(mapped)((a, X), 2.0, shift=X)
    assert_array_equal(result["sum"], a + 3 * X)
    assert (result["scale"], ones.tolist()) == (2, [1, 1, 1])
    assert mode(lf.vmap(lf.sum))(np.ones((0, 2))).shape == (0,)


@pytest.mark.parametrize(
    "call, error, words",
    [
        (lambda: lf.vmap(lf.add)(X, X[:2]), ValueError, "one size"),
        (lambda: lf.vmap(lf.sin, None)(X), ValueError, "one size"),
        (lambda: lf.vmap(lf.sin, (0, 0))(X), ValueError, "in_axes"),
        (lambda: lf.vmap(lf.sin, 1)(X), ValueError, "axis"),
        (lambda: lf.vmap(lf.sin, 0, None)(X), ValueError, "out_axes"),
        (lambda: lf.vmap(float)(X), lf.TraceError, "vmap"),
        (lambda: lf.jvp(lf.sin, (X,), (X[:2],)), ValueError, "shape"),
        (lambda: lf.jvp(lf.sin, (X,), ((X,),)), TypeError, "structure"),
        (lambda: lf.jvp(lf.sin, (1,), (1,)), lf.TraceError, "int"),
        (lambda: lf.vjp(lf.sin, X)[1](1.0), ValueError, "shape"),
        (lambda: lf.jacobian(lf.sin)(X * 1j), lf.TraceError, "holomorphic"),
        (lambda: lf.grad(lf.custom_jvp(lf.sin))(1.0), lf.TraceError, "defjvp"),
    ],
)
def test_mistakes_are_named(call, error, words):
    with pytest.raises(error, match=words):
        call()


def test_vmap_writes_outside_once_and_only_what_all_members_share(mode):
    calls, x = lf.zeros(2), lf.asarray(X)

    def count(member):
        calls[0] += 1
        member[...] = 0
        return member + calls[0]

    assert mode(lf.vmap(count))(x).tolist() == [1, 1, 1]
    with pytest.raises(lf.TraceError, match="outer"):
        mode(lf.vmap(lambda member: calls.fill(member)))(x)
    assert (calls.tolist(), x.tolist()) == ([1, 0], X.tolist())


def test_each_member_and_each_call_has_fresh_numbers(mode):
    rng = lf.random.default_rng(0)

    def rejection(limit):
        return lf.while_loop(lambda u: u > limit, lambda u: rng.random(), rng.random())

    draw = mode(lf.vmap(lf.vmap(lambda limit: lf.stack([rejection(limit), rng.random()]))))
    numbers = np.stack([draw(lf.full((20, 30), 0.25)) for _ in range(2)])
    assert len(np.unique(numbers)) == numbers.size
    assert_allclose(numbers.mean((0, 1, 2)), [0.125, 0.5], rtol=0.1)


def test_products_with_the_jacobian(mode):
    def f(tree, scale):
        return (tree["x"] ** 2 * scale, lf.argmax(tree["x"])), "aux"

    def both(x):
        (_, place), (tangent, _), aux = lf.jvp(f, ({"x": x}, 3.0), ({"x": x}, 1.0), has_aux=True)
        _, pull_back, _ = lf.vjp(f, {"x": x}, 3.0, has_aux=True)
        return place, tangent, aux, pull_back((x, 0))

    place, tangent, aux, (tree, scale) = mode(both)(X)
    assert (place, aux, scale) == (2, "aux", sum(X**3))
    assert_allclose([tangent, tree["x"]], [7 * X**2, 6 * X**2])


def test_a_pull_back_outlives_the_value_and_is_differentiable():
    value, pull_back = lf.vjp(lambda x: lf.scan(lambda c, v: (c * v, None), 1.0, x)[0], X)
    assert value == 1
    assert_allclose(pull_back(2.0)[0], 2 / X)
    assert_allclose(lf.grad(lambda c: pull_back(c * c)[0].sum())(3.0), sum(6 / X))
    assert_allclose(lf.scan(lambda _, c: (None, pull_back(c)[0]), None, X)[1], np.outer(X, 1 / X))


@pytest.mark.parametrize("jacobian", [lf.jacobian, lf.jacfwd])
def test_a_jacobian_has_the_results_tree_and_axes_first(mode, jacobian):
    found = mode(jacobian(lambda x, y: {"outer": lf.outer(x, y), "y": y}, (0, 1)))(X, X[:2])
    assert_array_equal(found["outer"][0], np.einsum("ik,j->ijk", np.eye(3), X[:2]))
    assert_array_equal(found["outer"][1], np.einsum("i,jk->ijk", X, np.eye(2)))
    assert_array_equal(found["y"][0], np.zeros((2, 3)), strict=True)
    assert_allclose(jacobian(lf.exp, holomorphic=True)(X * 1j), np.diag(np.exp(X * 1j)))


def test_a_hessian_goes_through_python_branches():
    hessian = lf.hessian(lambda x: lf.sum(x**3) if x[0] > 0 else 0.0)
    assert_allclose(hessian(X), np.diag(6 * X))


def by_scan(f):
    return lambda xs: lf.scan(lambda _, x: (None, f(x)), None, xs)[1]


def by_cond(f):
    return lf.vmap(lambda x: lf.cond(x > 0, f, lambda x: x, x))


MAPS = {
    "loop": lambda f: lambda xs: lf.stack([f(x) for x in xs]),
    "vmap": lf.vmap,
    "scan": by_scan,
    "cond": by_cond,
    "checkpoint": lambda f: lf.checkpoint(lf.vmap(f)),
}
each_map = pytest.mark.parametrize("over", MAPS.values(), ids=MAPS)


@each_map
def test_a_custom_jvp_holds_to_any_order(mode, over):
    @functools.partial(lf.custom_jvp, nondiff_argnums=(0,))
    def growth(rate, x):
        return lf.exp(x)

    @growth.defjvp
    def _(rate, primals, tangents):
        value = growth(rate, *primals)
        return value, rate * value * tangents[0]

    def total(f):
        return lambda xs: lf.sum(f(xs))

    slopes = lf.grad(total(over(lambda x: growth(3.0, x=x))))
    assert_allclose(mode(slopes)(X), 3 * np.exp(X))
    assert_allclose(mode(lf.grad(total(slopes)))(X), 9 * np.exp(X))
    assert_allclose(mode(lf.jacfwd(slopes))(X), np.diag(9 * np.exp(X)))


@each_map
def test_a_custom_vjp_may_close_over_traced_values(mode, over):
    def scaled(x):
        scale = lf.stop_gradient(x + 1)
        f = lf.custom_vjp(lambda y, unused: y * scale)
        f.defvjp(lambda y, unused: (f(y, unused), y), lambda y, g: (g * y * y * scale, None))
        return f(x, {"other": x})

    slopes = lf.grad(lambda xs: lf.sum(over(scaled)(xs)))
    assert_allclose(mode(slopes)(X), X * X * (X + 1))
    assert_allclose(mode(lf.grad(lambda xs: slopes(xs).sum()))(X), 2 * X * (X + 1))
    with pytest.raises(lf.TraceError, match="custom_jvp"):
        lf.jvp(over(scaled), (X,), (X,))


@each_map
def test_a_hessian_differentiates_both_reverse_rules(mode, over):
    f = lf.custom_vjp(lf.sin)
    f.defvjp(lambda x: (lf.sin(x), lf.cos(x)), lambda slope, g: (g * slope,))
    hessian = lf.hessian(lambda xs: lf.sum(over(f)(xs) ** 2))
    assert_allclose(mode(hessian)(X), np.diag(2 * np.cos(2 * X)))


def test_what_a_custom_function_closes_over_has_its_own_derivative(mode):
    def f(x, scale):
        ruled = lf.custom_jvp(lambda y: y * scale)
        ruled.defjvps(lambda tangent, result, y: 10 * tangent)
        return ruled(x)

    assert mode(lf.grad(f, (0, 1)))(lf.asarray(2.0), lf.asarray(3.0)) == (10, 2)


def test_uncompiled_rules_may_leave_the_library():
    @lf.custom_vjp
    def gamma(x):
        return math.gamma(float(x))

    gamma.defvjp(lambda x: (gamma(x), float(x)), lambda x, g: (float(g) * x,))
    assert lf.value_and_grad(lambda x: gamma(x) ** 2)(4.0) == (36, 2 * 6 * 4)


def test_a_rule_gives_a_loop_without_a_bound_its_gradient(mode):
    @lf.custom_vjp
    def root(a):
        return lf.while_loop(lambda x: abs(x * x - a) > 1e-13, lambda x: (x + a / x) / 2, a)

    root.defvjp(lambda a: (root(a),) * 2, lambda x, g: (g / (2 * x),))
    assert_allclose(mode(lf.vmap(lf.grad(root)))(X), 0.5 / np.sqrt(X))


def test_a_rule_may_loop_over_its_tangents(mode):
    f = lf.custom_jvp(lambda x: 6 * x)
    f.defjvps(lambda tangent, *_: lf.fori_loop(1, 4, lambda i, t: t * i, tangent))
    assert mode(lf.grad(f))(lf.asarray(1.0)) == 6


def test_a_rule_repeats_no_effect_of_its_function(mode, capsys):
    rng, calls = lf.random.default_rng(0), lf.zeros(1)

    @lf.custom_vjp
    def noisy(x):
        calls[0] += 1
        lf.debug_print("forward")
        return x * rng.random()

    noisy.defvjp(lambda x: (noisy(x),) * 2, lambda u, g: (lf.debug_print(g) or g * u,))
    value, slope = mode(lf.value_and_grad(lambda x: 2 * noisy(x)))(lf.asarray(1.0))
    assert (value, calls[0], capsys.readouterr().out) == (slope, 1, "forward\n2.0\n")
