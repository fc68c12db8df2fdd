"""A step of SGD with momentum and weight decay, by each library's fastest route."""

from dataclasses import dataclass

from workload import SUITES, Draw

RATE, MOMENTUM, DECAY = 0.01, 0.9, 1e-4


def lazyframe(weights, slopes):
    import optim

    sgd = optim.FusedSGD(weights, lr=RATE, momentum=MOMENTUM, weight_decay=DECAY)
    return lambda: sgd.step(slopes) or weights


def torch(weights, slopes):
    from torch.optim import SGD

    for weight, slope in zip(weights, slopes, strict=True):
        weight.grad = slope
    sgd = SGD(weights, lr=RATE, momentum=MOMENTUM, weight_decay=DECAY, fused=True)
    return lambda: sgd.step() or weights


def jax(weights, slopes):
    from jax import jit, tree

    @jit(donate_argnums=(0, 1))
    def advance(weights, speeds, slopes):
        speeds = tree.map(lambda w, v, g: MOMENTUM * v + (g + DECAY * w), weights, speeds, slopes)
        return tree.map(lambda w, v: w - RATE * v, weights, speeds), speeds

    def step():
        nonlocal weights, speeds
        weights, speeds = advance(weights, speeds, slopes)
        return weights

    speeds = [0 * weight for weight in weights]
    return step


@dataclass
class Step:
    shapes: list

    def prepare(self, name, library):
        draw = Draw()
        lists = ([library.array(draw.single(*shape)) for shape in self.shapes] for _ in range(2))
        make = {"lazyframe": lazyframe, "torch": torch, "jax": jax}.get(name)
        return make and make(*lists)


SUITES[__name__] = {
    "sgd_few_small": Step([(64, 128), (128,), (128, 10), (10,)]),
    "sgd_many_small": Step(16 + Draw().integers(4080, 300, 1)),
    "sgd_convnet": Step([s for n in [64, 128, 256, 512] * 4 for s in [(n, n, 3, 3), (n,), (n,)]]),
}
