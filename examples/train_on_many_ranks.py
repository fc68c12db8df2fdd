"""Train the digit classifier on several processes, each with a part of every batch.

    mpiexec -n 3 python examples/train_on_many_ranks.py

Any number of ranks reaches the same weights, up to rounding.
"""

import argparse

import numpy as np
from train_digits import load_digits

import lazyframe as lf
import optim
from lazyframe import distributed, nn

EPOCHS, BATCH, HELD_OUT = 10, 120, 357


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--save", help="a .safetensors file for the weights")
    path = parser.parse_args().save
    rank, size = distributed.rank(), distributed.size()
    report = print if rank == 0 else lambda *_: None

    images, labels = load_digits()
    rng = np.random.default_rng(0)  # the same on each rank, so that they agree on the batches
    held_out, training = np.split(rng.permutation(len(images)), [HELD_OUT])

    lf.random.seed(rank)
    model = nn.Sequential(nn.Linear(64, 128), nn.ReLU(), nn.Linear(128, 10))
    model = distributed.broadcast(model)  # all start from the weights of rank 0
    criterion = nn.CrossEntropyLoss(reduction="sum")
    sgd = optim.FusedSGD(model.parameters(), lr=0.1, momentum=0.9)

    @lf.compile
    def step(x, y):
        own = lf.value_and_grad(lambda model: criterion(model(x), y) / BATCH)(model)
        loss, grads = distributed.all_reduce(own)
        sgd.step(grads)
        return loss

    for epoch in range(1, EPOCHS + 1):
        parts = rng.permutation(training).reshape(-1, BATCH)[:, rank::size]
        loss = np.mean([float(step(images[part], labels[part])) for part in parts])
        report(f"epoch {epoch:2}/{EPOCHS}  loss {loss:.4f}")

    guesses = lf.argmax(model(images[held_out]), axis=1)
    accuracy = float(lf.mean(guesses == labels[held_out]))
    report(f"ranks: {size}, accuracy on {HELD_OUT} held-out images: {accuracy:.1%}")
    if path and rank == 0:
        lf.save(path, model.state_dict())


if __name__ == "__main__":
    main()
