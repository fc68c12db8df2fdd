"""Train a classifier on scikit-learn's handwritten digits, with one compiled step."""

import importlib.util
import time
from pathlib import Path

import numpy as np

import lazyframe as lf
import optim
from lazyframe import nn

EPOCHS, BATCH, HELD_OUT = 30, 64, 389


def load_digits():
    """Read the 1,797 images that scikit-learn ships. Importing it would outlast the training."""
    package = importlib.util.find_spec("sklearn")
    if package is None:
        raise SystemExit("The digits come with scikit-learn: pip install scikit-learn")
    table = np.loadtxt(Path(package.origin).parent / "datasets/data/digits.csv.gz", delimiter=",")
    return table[:, :-1].astype(np.float32) / 16, table[:, -1].astype(np.int64)


def main():
    start = time.perf_counter()
    images, labels = load_digits()
    rng = np.random.default_rng(0)
    held_out, training = np.split(rng.permutation(len(images)), [HELD_OUT])

    lf.random.seed(0)
    model = nn.Sequential(nn.Linear(64, 128), nn.ReLU(), nn.Linear(128, 10))
    criterion = nn.CrossEntropyLoss()
    sgd = optim.FusedSGD(model.parameters(), lr=0.2, momentum=0.9, weight_decay=1e-4)

    @lf.compile
    def step(x, y):
        loss, grads = lf.value_and_grad(lambda model: criterion(model(x), y))(model)
        sgd.step(grads)
        return loss

    for epoch in range(1, EPOCHS + 1):
        batches = rng.permutation(training).reshape(-1, BATCH)
        loss = np.mean([float(step(images[batch], labels[batch])) for batch in batches])
        if epoch == 1 or epoch % 5 == 0:
            print(
                f"epoch {epoch:2}/{EPOCHS}  [{'#' * epoch:{EPOCHS}}]  loss {loss:.4f}", flush=True
            )

    guesses = lf.argmax(model(images[held_out]), axis=1)
    accuracy = float(lf.mean(guesses == labels[held_out]))
    calls = step.cache_info()
    print(f"accuracy on {HELD_OUT} held-out images: {accuracy:.1%}")
    print(f"{calls.hits + calls.misses} steps, compilations: {calls.misses}")
    print(f"took {time.perf_counter() - start:.2f} s")


if __name__ == "__main__":
    main()
