"""Time networks beside PyTorch and torch.compile: `python benchmarks/networks.py [--only a,b]`.

As in run.py, each library has a process to itself, and its time counts only if its values agree
with eager PyTorch's. GPT-2 and ResNet-18 have their published weights, from Hugging Face.
"""

import argparse
import functools
import multiprocessing
import os
import sys
import tempfile
import time
import timeit
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path
from types import SimpleNamespace

import numpy as np
from run import Worker, race, ratio
from workload import SUITES, Draw

sys.path.append(str(Path(__file__).parent.parent / "examples"))

PROMPT = [[464, 3616, 286, 1204, 318, 407, 284, 307]]
LAYERS, HEADS, NEW_TOKENS, CACHE_LENGTH = 6, 12, 32, 128  # of distilgpt2, and of a generation
GPT2, RESNET = "distilbert/distilgpt2", "timm/resnet18.a1_in1k"


def fetch(model):
    """Return the folder of a model. Workers find it in the environment, and ask no server."""
    if model not in os.environ:
        from huggingface_hub import snapshot_download

        files = ["config.json", "model.safetensors"]
        os.environ[model] = snapshot_download(model, allow_patterns=files)
    return Path(os.environ[model])


def gpt2_after_prompt(name, library):
    """Return a function from a token to the next, the first new token, and the position."""
    if name == "lazyframe":
        import gpt2

        advance = functools.partial(gpt2.next_token, gpt2.load_model(fetch(GPT2)))
    else:
        import torch_networks as peer

        weights = peer.gpt2_weights(fetch(GPT2) / "model.safetensors")
        advance = functools.partial(library.compile(peer.gpt2_next_token), weights, HEADS)
    blank = np.zeros((2, 1, HEADS, CACHE_LENGTH, 64), np.float32)
    caches, start = [library.array(blank) for _ in range(LAYERS)], library.array([0])
    first = advance(library.array(PROMPT), start, caches)
    return lambda token: advance(token, start, caches), first, start


def gpt2_generate(name, library):
    """32 greedy tokens, each read back as it comes."""
    advance, first, start = gpt2_after_prompt(name, library)

    def call():
        token, text, start[...] = first, [], len(PROMPT[0])
        for _ in range(NEW_TOKENS):
            token = advance(token)
            text.append(token.item())
        return [np.array(text)]

    return call


def lazyframe_step(model, loss, optimizer, *batch):
    import lazyframe as lf

    @lf.compile
    def step(*batch):
        value, grads = lf.value_and_grad(loss)(model, *batch)
        optimizer.step(grads)
        return value

    return functools.partial(step, *batch)


def torch_step(model, loss, optimizer, *batch):
    def step():
        optimizer.zero_grad()
        value = loss(model, *batch)
        value.backward()
        optimizer.step()
        return [value.detach()]

    return step


def gpt2_fine_tune(name, library):
    """A step of AdamW on 4 texts of 64 tokens, without dropout so that the values can agree."""
    tokens = library.array(Draw().integers(50257, 4, 65))
    if name == "lazyframe":
        import gpt2

        import optim

        model = gpt2.load_model(fetch(GPT2))
        return lazyframe_step(model, gpt2.loss, optim.FusedAdamW(model, 1e-5), tokens)
    import torch
    import torch_networks as peer

    weights = peer.gpt2_weights(fetch(GPT2) / "model.safetensors")
    adamw = torch.optim.AdamW([x.requires_grad_() for x in weights.values()], 1e-5, fused=True)
    return torch_step(weights, library.compile(peer.gpt2_loss), adamw, HEADS, tokens)


def resnet18(name, library):
    """One image of 224 by 224."""
    image = library.array(Draw().single(1, 3, 224, 224))
    if name == "lazyframe":
        import resnet

        return functools.partial(library.compile(resnet.load_model(fetch(RESNET))), image)
    import torch_networks as peer
    from safetensors.torch import load_file

    weights = load_file(fetch(RESNET) / "model.safetensors")
    return functools.partial(library.compile(peer.resnet18), weights, image)


def classifier_step(build, shape, name, library):
    """Return a step of SGD with momentum for `build(nn)`, from the same weights everywhere."""
    draw = Draw()
    batch = library.array(draw.single(*shape)), library.array(draw.integers(10, shape[0]))
    if name == "lazyframe":
        from lazyframe import nn
        from optim import FusedSGD

        make_step, sgd = lazyframe_step, FusedSGD
    else:
        from torch import nn
        from torch.optim import SGD

        make_step, sgd = torch_step, functools.partial(SGD, fused=True)
    model = build(nn)
    weights = {key: draw.single(*x.shape, scale=0.05) for key, x in model.named_parameters()}
    model.load_state_dict({key: library.array(x) for key, x in weights.items()}, strict=False)
    loss = library.compile(lambda model, x, y: nn.functional.cross_entropy(model(x), y))
    return make_step(model, loss, sgd(model.parameters(), 0.01, 0.9), *batch)


def convnet_step(name, library):
    """Two convolutions with batch norm and pooling, on 64 images of 28 by 28."""

    def build(nn):
        def stage(inputs, outputs):
            convolution = nn.Conv2d(inputs, outputs, 3, padding=1)
            return convolution, nn.BatchNorm2d(outputs), nn.ReLU(), nn.MaxPool2d(2)

        return nn.Sequential(*stage(1, 16), *stage(16, 32), nn.Flatten(), nn.Linear(32 * 49, 10))

    return classifier_step(build, (64, 1, 28, 28), name, library)


def lstm_step(name, library, batch=(32, 64, 32), units=128):
    """A classifier of sequences. `batch` has their number, their steps and their features."""

    def build(nn):
        class Classifier(nn.Module):
            def __init__(self):
                super().__init__()
                self.lstm = nn.LSTM(batch[-1], units, batch_first=True)
                self.head = nn.Linear(units, 10)

            def forward(self, x):
                return self.head(self.lstm(x)[0][:, -1])

        return Classifier()

    return classifier_step(build, batch, name, library)


def small_lstm_step(name, library):
    return lstm_step(name, library, (16, 100, 8), 64)


def large_lstm_step(name, library):
    return lstm_step(name, library, (32, 32, 128), 512)


WORKLOADS = gpt2_generate, gpt2_fine_tune, resnet18, convnet_step
WORKLOADS += small_lstm_step, lstm_step, large_lstm_step
SUITES["networks"] = {job.__name__: SimpleNamespace(prepare=job) for job in WORKLOADS}


def worker(name):
    return ProcessPoolExecutor(1, multiprocessing.get_context("spawn"), Worker.start, (name, True))


def first_token():
    return gpt2_after_prompt(Worker.name, Worker.library)[1].item()


def seconds_to_first_token(name):
    start = time.perf_counter()
    with worker(name) as process:
        process.submit(first_token).result()
        return time.perf_counter() - start


def race_to_first_token(names, runs):
    return {x: {"warm": min(seconds_to_first_token(x) for _ in range(runs))} for x in names}


def seconds_to_read_gpt2():
    """Return the time of the fastest pass over as many bytes as a token's weights have."""
    x = Worker.library.array(np.ones((LAYERS * 12 * 768 + 50257, 768), np.float32))
    passes = map(Worker.library.compile, [lambda x: x.sum(), lambda x: x @ x[0]])
    return min(min(timeit.repeat(functools.partial(f, x), number=1, repeat=20)) for f in passes)


def print_row(label, times, names):
    cells = (f"{times[x]['warm'] * 1e3:12.2f}" if x in times else f"{'-':>12}" for x in names)
    last = f"{ratio(times):7.2f}x" if "lazyframe" in times and len(times) > 1 else ""
    print(f"{label:26}{''.join(cells)}{last}", flush=True)


def main():
    known = [*SUITES["networks"], "first_token"]
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--only", default=",".join(known), help=f"some of {','.join(known)}")
    parser.add_argument("--peers", default="inductor", help="besides eager PyTorch")
    options = parser.parse_args()
    names = ["lazyframe", "torch", *filter(None, options.peers.split(","))]
    if unknown := set(chosen := options.only.split(",")) - set(known):
        parser.error(f"there is no workload {unknown.pop()}")
    for variable in [name for name in os.environ if name.startswith("OPENBLAS_")]:
        del os.environ[variable]
    fetch(GPT2), fetch(RESNET)

    print(f"{'ms':26}{''.join(f'{name:>12}' for name in names)}   ratio")
    for workload in chosen:
        if workload == "first_token":
            with tempfile.TemporaryDirectory() as cache:
                os.environ["LAZYFRAME_CACHE_DIR"] = os.environ["TORCHINDUCTOR_CACHE_DIR"] = cache
                print_row("first_token, empty caches", race_to_first_token(names, 1), names)
                print_row("first_token, full caches", race_to_first_token(names, 3), names)
            continue
        workers = {name: worker(name) for name in names}
        print_row(workload, times := race(workers, "networks", workload, "torch"), names)
        if workload == "gpt2_generate":
            limit = min(x.submit(seconds_to_read_gpt2).result() for x in workers.values())
            rates = ", ".join(f"{x} {NEW_TOKENS / times[x]['warm']:.1f}" for x in times)
            print(f"  tokens a second: {rates}; only reading the weights {1 / limit:.1f}")
        for process in workers.values():
            process.shutdown()


if __name__ == "__main__":
    main()
