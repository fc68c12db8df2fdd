"""Say what a photograph shows, with ResNet-18 and its published weights.

    python examples/resnet.py photograph.jpg

It needs `pip install huggingface_hub pillow`, and fetches the weights on the first run. Without a
file it takes scikit-learn's picture of a flower: CC BY 2.0, credited there to danielbuechele, from
https://www.flickr.com/photos/vultilion/6056698931.
"""

import argparse
from pathlib import Path

import huggingface_hub
import numpy as np
from PIL import Image, ImageOps

import lazyframe as lf
from lazyframe import nn
from lazyframe.nn import functional as F

MODEL = "timm/resnet18.a1_in1k"
MEAN, DEVIATION = (0.485, 0.456, 0.406), (0.229, 0.224, 0.225)
SIDE, CROP = 224, 0.95


class Block(nn.Module):
    def __init__(self, inputs, outputs):
        stride = outputs // inputs
        self.conv1 = nn.Conv2d(inputs, outputs, 3, stride, 1, bias=False)
        self.bn1 = nn.BatchNorm2d(outputs)
        self.conv2 = nn.Conv2d(outputs, outputs, 3, 1, 1, bias=False)
        self.bn2 = nn.BatchNorm2d(outputs)
        self.downsample = nn.Sequential()
        if stride > 1:
            self.downsample.append(nn.Conv2d(inputs, outputs, 1, stride, bias=False))
            self.downsample.append(nn.BatchNorm2d(outputs))

    def forward(self, x):
        inner = F.relu(self.bn1(self.conv1(x)))
        return F.relu(self.bn2(self.conv2(inner)) + self.downsample(x))


def resnet18():
    layers = {"conv1": nn.Conv2d(3, 64, 7, 2, 3, bias=False), "bn1": nn.BatchNorm2d(64)}
    layers |= {"relu": nn.ReLU(), "maxpool": nn.MaxPool2d(3, 2, 1)}
    for number, width in enumerate([64, 128, 256, 512], 1):
        first = Block(max(width // 2, 64), width)
        layers[f"layer{number}"] = nn.Sequential(first, Block(width, width))
    layers |= {"pool": nn.AdaptiveAvgPool2d(1), "flatten": nn.Flatten(), "fc": nn.Linear(512, 1000)}
    return nn.Sequential(layers)


def load_weights(name=MODEL):
    """Read the weights of a model, which is a folder or a name on Hugging Face."""
    file = "model.safetensors"
    return lf.load(
        Path(name, file) if Path(name).is_dir() else huggingface_hub.hf_hub_download(name, file)
    )


def load_model(name=MODEL):
    model = resnet18()
    model.load_state_dict(load_weights(name))
    return model.eval()


def sample_photograph():
    from sklearn.datasets import load_sample_image

    return Image.fromarray(load_sample_image("flower.jpg"))


def prepared(image):
    """Return the middle of a picture, as a batch of one in the scale of the training images."""
    image, margin = ImageOps.exif_transpose(image).convert("RGB"), round(SIDE / CROP - SIDE) // 2
    square = ImageOps.fit(image, (SIDE + 2 * margin,) * 2, Image.Resampling.BICUBIC)
    pixels = (np.asarray(ImageOps.crop(square, margin)) / 255 - MEAN) / DEVIATION
    return lf.asarray(pixels.transpose(2, 0, 1)[None], lf.float32)


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("photograph", nargs="?", type=Image.open)
    parser.add_argument("--model", default=MODEL, help="a name on Hugging Face, or a folder")
    options = parser.parse_args()

    classify = lf.compile(load_model(options.model))
    shares = F.softmax(classify(prepared(options.photograph or sample_photograph()))[0], 0)
    for number in lf.argsort(-shares)[:5].tolist():
        print(f"{shares[number]:6.1%}  ImageNet class {number}")


if __name__ == "__main__":
    main()
