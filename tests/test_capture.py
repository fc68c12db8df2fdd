"""A captured graph does what its function did, on any back end."""

import numpy as np
import pytest

import lazyframe as lf


def test_a_graph_keeps_its_trees_writes_and_checks():
    calls = lf.zeros(1)

    def fn(batch, scale):
        calls[...] += 1
        lf.check(batch["x"] > 0, ValueError("not positive"))
        batch["x"] *= scale
        return [lf.sum(batch["x"]), "text"]

    graph = lf.capture(fn, {"x": lf.ones(2)}, 3)
    graph.verify()
    assert calls.tolist() == [0]
    run, x = lf.compile(graph), lf.full(2, 2.0)
    total, text = run({"x": x}, 3)
    assert (float(total), text, x.tolist(), calls.tolist()) == (12, "text", [6, 6], [1])
    x[0] = -1
    with pytest.raises(ValueError, match="not positive"):
        run({"x": x}, 3)
    assert (x.tolist(), calls.tolist()) == ([-1, 6], [2])


@pytest.mark.parametrize("args", [(np.ones(3), 2), (np.ones(2, "f4"), 2), (np.ones(2), 3), ([], 2)])
def test_a_graph_refuses_other_arguments(args):
    run = lf.compile(lf.capture(lambda x, k: x * k, np.ones(2), 2))
    with pytest.raises((TypeError, ValueError), match="the graph takes"):
        run(*args)


def test_one_example_for_two_arguments_gives_two_inputs():
    x = lf.ones(2)
    assert lf.compile(lf.capture(lf.subtract, x, x))(x * 3, x).tolist() == [2, 2]


def test_graphs_differentiate_to_any_order():
    weight = lf.asarray(2.0)
    graph = lf.capture(lambda x: weight * x**3, lf.asarray(0.0))
    second = lf.value_and_grad(lf.grad(graph))
    second.verify()
    weight[...] = 5
    assert [float(x) for x in lf.compile(second)(lf.asarray(2.0))] == [60, 60]


def test_a_graph_that_was_built_by_hand():
    captured = lf.capture(lambda x, y: lf.sum(x * y), np.ones(2), np.ones(2))
    graph = lf.Graph(captured.inputs, captured.outputs)
    assert lf.compile(lf.grad(graph, 1))(np.arange(2.0), np.ones(2)).tolist() == [0, 1]


class StepByStep:
    """A whole back end, which runs each node's NumPy reference and notes its name."""

    def __init__(self):
        self.ran = []

    def compile(self, graph):
        def run(*arrays):
            values = dict(zip(graph.inputs, arrays, strict=True))
            for node in graph.nodes[len(arrays) :]:
                self.ran.append(node.op.name)
                inputs = [values[x] for x in node.inputs]
                values[node] = node.value if node.op.name == "data" else node.op.reference(*inputs)
            return [np.array(values[node], order="C") for node in graph.outputs]

        return run


def test_a_back_end_from_outside_trains():
    backend = StepByStep()
    lf.register_backend("step_by_step", backend)
    w = lf.zeros(2)

    @lf.compile(backend="step_by_step")
    def step(x):
        w[...] -= 0.25 * lf.grad(lambda w: lf.sum((w - x) ** 2))(w)

    for _ in range(3):
        step(np.array([8.0, 16.0]))
    assert w.tolist() == [7, 14] and "subtract" in backend.ran
    with pytest.raises(ValueError, match="already"):
        lf.register_backend("step_by_step", backend)
    with pytest.raises(ValueError, match="no back end"):
        lf.compile(lf.sin, backend="missing")(w)
