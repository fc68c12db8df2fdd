"""The examples of published models agree with PyTorch. Here their weights are random."""

import importlib
import re
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
import safetensors.torch
import tokenizers
import torch
import transformers
from numpy.testing import assert_allclose

import lazyframe as lf

ROOT = Path(__file__).parent.parent
WORDS = ["one", "two", "three", "four", "five", "six", "seven", "eight"]


@pytest.fixture
def script(monkeypatch):
    for folder in ("examples", "benchmarks"):
        monkeypatch.syspath_prepend(ROOT / folder)
    return importlib.import_module


@pytest.fixture(scope="module")
def small_gpt2(tmp_path_factory):
    """A folder as Hugging Face has them, and the model that transformers wrote there."""
    torch.manual_seed(0)
    sizes = {"vocab_size": 50, "n_positions": 32, "n_embd": 24, "n_layer": 2, "n_head": 3}
    config = transformers.GPT2Config(**sizes, initializer_range=0.3)
    config.bos_token_id = config.eos_token_id = None
    model, folder = transformers.GPT2LMHeadModel(config).eval(), tmp_path_factory.mktemp("gpt2")
    model.save_pretrained(folder)
    vocabulary = {word: number for number, word in enumerate(WORDS)}
    tokenizer = tokenizers.Tokenizer(tokenizers.models.WordLevel(vocabulary))
    tokenizer.pre_tokenizer = tokenizers.pre_tokenizers.Whitespace()
    tokenizer.save(str(folder / "tokenizer.json"))
    return folder, model


def test_gpt2_has_the_logits_and_gradients_of_transformers(script, small_gpt2, mode):
    gpt2, (folder, theirs) = script("gpt2"), small_gpt2
    ours, tokens = gpt2.load_model(folder), np.random.default_rng(0).integers(50, size=(2, 9))
    wanted = theirs(torch.tensor(tokens), labels=torch.tensor(tokens))
    assert_allclose(mode(ours)(tokens), wanted.logits.detach(), atol=1e-4)
    slopes = torch.autograd.grad(wanted.loss, theirs.parameters())
    grads = mode(lf.grad(gpt2.loss))(ours, tokens).named_parameters()
    for (name, got), want in zip(grads, slopes, strict=True):
        assert_allclose(got.T if ".c_" in name else got, want, atol=1e-4, err_msg=name)


def test_gpt2_generates_the_same_text_in_two_compilations(script, small_gpt2):
    gpt2, (folder, theirs) = script("gpt2"), small_gpt2
    wanted = theirs.generate(torch.tensor([[3, 1, 4]]), max_new_tokens=25, do_sample=False)
    got = list(gpt2.generate(gpt2.load_model(folder), [3, 1, 4], 25))
    assert got == wanted[0, 3:].tolist() and len(set(got)) > 3
    assert gpt2.next_token.cache_info().misses == 2


def test_gpt2_learns_a_text_file(small_gpt2, tmp_path):
    (tmp_path / "text").write_text(" ".join(WORDS * 20), "utf-8-sig")
    options = ["--model", small_gpt2[0], "--train=text", "--steps=300", "--lr=0.01", "--tokens=4"]
    command = [sys.executable, ROOT / "examples/gpt2.py", "two three", *options]
    output = subprocess.check_output(command, cwd=tmp_path, text=True)
    assert "two three four five six seven\n" in output


def test_resnet_has_the_logits_of_pytorch(script, tmp_path):
    resnet, peer = script("resnet"), script("torch_networks")
    lf.random.seed(0)
    model = resnet.resnet18()
    for name, x in model.state_dict().items():
        if x.ndim == 1:
            x[...] = lf.random.uniform(0.5, 1.5, x.shape) - name.endswith(("bias", "mean"))
    lf.save(path := tmp_path / "model.safetensors", model)
    image = np.asarray(resnet.prepared(resnet.sample_photograph()))
    wanted = peer.resnet18(safetensors.torch.load_file(path), torch.tensor(image))[0]
    assert_allclose(lf.compile(resnet.load_model(tmp_path))(image)[0], wanted, atol=1e-4)

    command = [sys.executable, ROOT / "examples/resnet.py", "--model", tmp_path]
    classes = re.findall(r"class (\d+)", subprocess.check_output(command, text=True))
    assert list(map(int, classes)) == wanted.topk(5).indices.tolist()
