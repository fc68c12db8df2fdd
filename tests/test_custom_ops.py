"""A custom op is one named node, which its body or a registered kernel computes."""

import ctypes
import itertools
import shutil
import subprocess
from typing import Literal

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import lazyframe as lf
from lazyframe.backends import interpreter

X = np.array([-1, 2, -3, 4], np.float32)
NUMBERS = itertools.count()
both_ways = pytest.mark.parametrize("wrap", [lambda fn: fn, lf.compile], ids=["plain", "compiled"])


def new_op(function, **options):
    return lf.custom_op(f"op{next(NUMBERS)}", **options)(function)


def like(x):
    return x.shape, x.dtype


def cube(x, *, scale: float = 1.0):
    return scale * x**3


def test_it_is_one_node_that_fuses():
    op = new_op(cube)
    graph = lf.capture(lambda x: op(x, scale=2), X)
    graph.verify()
    assert f"{op.name}(v0, scale=2.0)" in str(graph) and "multiply" not in str(graph)
    assert lf.compile(lambda x: op(x + 1) - 1).explain(X).startswith("1 kernel, 0 loops, 0 host")


@both_ways
@pytest.mark.parametrize("has_kernel", [False, True])
def test_transforms_follow_the_body(wrap, has_kernel):
    op = new_op(cube)
    if has_kernel:
        op.register_kernel("cpu", lambda x, *, scale: scale * x**3)
    assert_array_equal(wrap(lf.vmap(lf.grad(lf.grad(op))))(X), 6 * X, strict=True)
    assert_array_equal(wrap(lambda x: lf.jvp(op, (x,), (x,))[1])(X), 3 * X**3)
    total = wrap(lf.grad(lambda x: lf.scan(lambda c, y: (c + op(y, scale=2), None), 0.0, x)[0]))
    assert_array_equal(total(X), 6 * X**2)


@both_ways
def test_several_results_captured_tensors_and_checks(wrap):
    def loss(table, at):
        op = new_op(lambda a, b, at: {"product": a * b * table[at], "sum": a + b})
        return op(table, table, at)["product"].sum() + op(table, 1, at)["sum"].sum()

    slopes = wrap(lf.grad(loss))
    assert_array_equal(slopes(X, lf.asarray(1)), 4 * X + 1 + [0, 30, 0, 0])
    with pytest.raises(IndexError):
        np.asarray(slopes(X, lf.asarray(4)))


def test_it_can_be_linear_in_a_custom_rule():
    double = new_op(lambda x: x + x)
    f = lf.custom_jvp(lambda x: x)
    f.defjvp(lambda primals, tangents: (primals[0], double(tangents[0])))
    assert lf.compile(lf.grad(f))(1.0) == 2


def test_attributes_are_typed():
    def typed(x, *, n: int, axes: tuple[int, ...] = (), mode: Literal["a"] | None = None):
        seen.append((n, axes, mode))
        return x

    op, seen = new_op(typed), []
    op(X, n=np.int8(1), axes=[np.int64(2)], mode="a")
    assert seen == [(1, (2,), "a")] and type(seen[0][0]) is int
    for bad in ({"n": 1.0}, {"n": True}, {"n": lf.ones(())}, {"axes": (0.5,)}, {"mode": "b"}):
        with pytest.raises(TypeError, match=f"attribute {next(iter(bad))} of {op.name}"):
            op(X, **{"n": 1} | bad)
    with pytest.raises(TypeError, match="'n'"):
        op(X)


def test_an_attribute_may_change_between_compiled_calls():
    op = new_op(lambda x, *, scale: None, infer=like)
    op.register_kernel("cpu", lambda x, *, scale: np.copysign(x, np.float32(scale)))
    signed = lf.compile(lambda x, a, b: op(x, scale=a) - op(x, scale=b))
    for a, b, factor in [(1.0, 2.0, 0), (-1.0, 3.0, -2), (0.0, -0.0, 2)]:
        assert_array_equal(signed(X, a, b), factor * abs(X))


@pytest.mark.parametrize("name", ["Upper", "2x", "", "a-b", "line\n", "taken"])
def test_a_name_is_well_formed_and_new(name):
    if name == "taken":
        name = new_op(cube).name
    with pytest.raises(ValueError, match="name"):
        lf.custom_op(name)(cube)


@both_ways
def test_a_later_kernel_is_noticed(wrap):
    op, many = new_op(cube), lf.asarray(np.tile(X, 10))
    looped = wrap(lambda x: lf.scan(lambda c, y: (c + op(y), None), 0.0, x)[0] + op(x).sum())
    assert looped(many) == 880
    for value in (1, 2):
        op.register_kernel("cpu", lambda x, value=value, **_: np.full_like(x, value))
        assert looped(many) == 80 * value


def test_a_kernel_belongs_to_one_back_end():
    lf.register_backend("for_kernels", interpreter)
    op = new_op(lambda x: None, infer=like)
    op.register_kernel("for_kernels", np.negative)
    assert_array_equal(lf.compile(op, backend="for_kernels")(X), -X)
    for run in (op, lf.compile(op)):
        with pytest.raises(NotImplementedError, match=f"{op.name}.*'cpu'"):
            run(X)
    with pytest.raises(ValueError, match="cpuu"):
        op.register_kernel("cpuu", np.negative)


@both_ways
def test_an_op_without_a_body_maps_but_has_no_derivative(wrap):
    op = new_op(lambda x, y: None, infer=lambda x, y: [like(x), ((), int)])
    op.register_kernel("cpu", lambda x, y: (np.sort(x) + y, x.argmax()))
    rows = np.stack([X, -X])
    ordered, peaks = wrap(lf.vmap(op, (0, None)))(rows, X)
    assert_array_equal(ordered, np.sort(rows) + X)
    assert peaks.tolist() == [3, 2]
    with pytest.raises(lf.TraceError, match="custom_jvp"):
        wrap(lf.grad(lambda x: op(x, x)[0].sum()))(X)


@pytest.mark.parametrize(
    ("kernel", "error"),
    [
        (lambda x: x[1:], lf.ShapeError),
        (lambda x: (x, x), lf.ShapeError),
        (lambda x: x.astype(float), lf.DTypeError),
        (lambda x: np.negative(x, out=x), ValueError),
    ],
)
def test_a_kernel_is_checked(kernel, error):
    op = new_op(lambda x: None, infer=like)
    op.register_kernel("cpu", kernel)
    with pytest.raises(error):
        lf.compile(op)(X)


def test_a_kernel_may_reuse_its_buffer():
    op, buffer = new_op(lambda x: None, infer=like), np.empty_like(X)
    op.register_kernel("cpu", lambda x: np.negative(x, out=buffer)[::-1])
    first, second = lf.compile(lambda x: (op(x), op(x + 1)))(X)
    assert_array_equal([first, second], [-X[::-1], -X[::-1] - 1])


SOURCE = r"""
#include <stdbool.h>
#include <stdint.h>
#include <string.h>
typedef struct { void *data; int64_t ndim, *shape, size; const char *dtype; } A;
typedef struct { bool negate; double scale; int64_t column; const char *mode; } Attributes;
int pick(const A *in, const A *out, const Attributes *a) {
    if (strcmp(in->dtype, "float64") || in->ndim != 2 || strcmp(a->mode, "on")) return 7;
    for (int64_t i = 0; i < out->size; i++) {
        double x = ((double *)in->data)[i * in->shape[1] + a->column] * a->scale;
        ((double *)out->data)[i] = a->negate ? -x : x;
    }
    return 0;
}
"""


@pytest.mark.skipif(not shutil.which("cc"), reason="needs a C compiler")
@both_ways
def test_a_c_kernel(wrap, tmp_path):
    def pick(x, *, negate: bool, scale: float, column: int = 1, mode: str = "on"): ...

    command = ["cc", "-shared", "-fPIC", "-xc", "-", "-o", tmp_path / "pick.so"]
    subprocess.run(command, input=SOURCE, text=True, check=True)
    op = new_op(pick, infer=lambda x: (x.shape[:1], x.dtype))
    op.register_kernel("cpu", ctypes.CDLL(tmp_path / "pick.so").pick)
    run, x = wrap(lambda x: op(lf.asarray(x).T, scale=3, negate=True)), np.arange(6.0).reshape(2, 3)
    assert_allclose(run(x), -3 * x[1])
    with pytest.raises(RuntimeError, match="status 7"):
        run(x.astype(np.float32))


def test_what_the_body_reads_is_guarded_and_its_draws_are_fresh():
    settings, rng = {"scale": 1.0}, lf.random.default_rng(0)
    op = new_op(lambda x: x * settings["scale"] + rng.random())
    compiled = lf.compile(lambda x: op(x))
    first, second = compiled(1.0), compiled(1.0)
    settings["scale"] = 10.0
    assert first != second and max(first, second) < 2 < 10 <= compiled(1.0)
