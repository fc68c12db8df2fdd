"""Export a training step for the digit classifier, and the digits for the C++ program to read."""

import argparse
from pathlib import Path

import numpy as np
from sklearn.datasets import load_digits

import lazyframe as lf
import optim
from lazyframe import nn

BATCH, HELD_OUT = 64, 389


def make_model():
    return nn.Sequential(nn.Linear(64, 128), nn.ReLU(), nn.Dropout(0.1), nn.Linear(128, 10))


def digits():
    """Return the images and labels to train on, and those that are held out."""
    images, labels = load_digits(return_X_y=True)
    held_out, training = np.split(np.random.default_rng(0).permutation(len(images)), [HELD_OUT])
    return [(images[x].astype(np.float32) / 16, labels[x]) for x in (training, held_out)]


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--target", help="avx2, avx512 or aarch64, in place of this processor")
    target = parser.parse_args().target

    lf.random.seed(0)
    model = make_model()
    criterion = nn.CrossEntropyLoss()
    sgd = optim.FusedSGD(model.parameters(), lr=0.1, momentum=0.9, weight_decay=1e-4)

    def step(images, labels):
        loss, grads = lf.value_and_grad(lambda model: criterion(model(images), labels))(model)
        sgd.step(grads)
        return loss

    folder = Path(__file__).parent / "exported"
    (images, labels), _ = digits()
    lf.export(step, images[:BATCH], labels[:BATCH], path=folder, name="step", target=target)
    np.savetxt(folder / "digits.txt", np.column_stack([labels, images]), "%g")
    print(f"wrote {', '.join(sorted(x.name for x in folder.iterdir()))} to {folder.name}/")


if __name__ == "__main__":
    main()
