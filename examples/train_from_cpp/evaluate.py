"""Load the weights that the C++ program saved, and try them on digits that it has not seen."""

import sys

from export import digits, make_model

import lazyframe as lf

saved = lf.load(sys.argv[1] if len(sys.argv) > 1 else "trained.safetensors")
model = make_model().eval()
# The file also holds the optimizer's and the random generator's state.
model.load_state_dict({name: saved[name] for name in model.state_dict()})

_, (images, labels) = digits()
accuracy = float(lf.mean(lf.argmax(model(images), axis=1) == labels))
print(f"accuracy on {len(labels)} held-out images: {accuracy:.1%}")
