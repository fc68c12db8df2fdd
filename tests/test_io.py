"""What is saved comes back, here and in PyTorch, and a save is all or nothing."""

import collections
import dataclasses
import io
import json
import os
import pickle
import resource
import signal
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
import safetensors.numpy
import safetensors.torch
import torch
from hypothesis import given
from hypothesis import strategies as st
from hypothesis.extra import numpy as hnp
from numpy.testing import assert_allclose, assert_array_equal

import lazyframe as lf
from lazyframe import nn

Point = collections.namedtuple("Point", "x y")

dtypes = st.sampled_from(
    ["?", "i1", "u1", "i2", "u2", "i4", "u4", "i8", "u8", "f2", "f4", "f8", "c8", "c16"]
)
tensors = hnp.arrays(dtypes, hnp.array_shapes(min_dims=0, min_side=0, max_side=3)).map(lf.asarray)
plain_values = st.none() | st.booleans() | st.integers() | st.floats() | st.text(max_size=3)
keys = st.sampled_from(["a", "b", "a.b", "", "0", 0, (1, "é"), None, "tensor", "__metadata__"])
trees = st.recursive(
    tensors | tensors.map(lambda x: x.T) | plain_values | st.complex_numbers(),
    lambda x: st.lists(x, max_size=3) | st.tuples(x, x) | st.dictionaries(keys, x, max_size=3),
    max_leaves=8,
)


@pytest.fixture
def path(tmp_path):
    return tmp_path / "saved.safetensors"


def described(tree):
    def leaf(x):
        return (x.dtype, x.shape, x.tobytes()) if isinstance(x, lf.Tensor) else repr(x)

    leaves, structure = lf.tree.flatten(tree)
    return structure, list(map(leaf, leaves))


@given(trees)
def test_a_tree_comes_back_with_the_same_bits(tmp_path_factory, tree):
    path = tmp_path_factory.getbasetemp() / "tree.safetensors"
    lf.save(path, tree)
    assert described(lf.load(path)) == described(tree)


def test_paths_that_collide_keep_their_own_values(path):
    tree = {"a.b": lf.ones(1), "a": {"b": lf.zeros(2)}, 0: lf.ones(3), "0": lf.ones(4)}
    lf.save(path, tree)
    assert described(lf.load(path)) == described(tree)


def test_classes_come_back_as_their_fields(path):
    record = dataclasses.make_dataclass("Record", ["z", "a"])(np.arange(6)[::-2], np.float32(2))
    lf.save(path, [Point(1, lf.ones(2, lf.bfloat16)), record, np.arange(3, dtype=">i4")])
    point, fields, swapped = lf.load(path)
    assert (point.x, point.y.dtype, point.y.tolist()) == (1, lf.bfloat16, [1, 1])
    assert [x.tolist() for x in lf.tree.leaves(fields)] == [[5, 3, 1], 2]
    assert swapped.tolist() == [0, 1, 2]


def test_a_file_of_the_first_format_version_loads():
    tree = lf.load(Path(__file__).with_name("version_1.safetensors"))
    model = collections.OrderedDict(weight=lf.ones((1, 2), lf.bfloat16), bias=lf.zeros(1))
    rest = [None, True, 3, 0.5, "é", 1j, (lf.asarray([1 + 2j]), lf.asarray(7))]
    assert repr(tree.pop("point")) == "Point(x=1, y=2)"
    assert described(tree) == described({"model": model, 4: rest})


def network(nn):
    layers = nn.Sequential(nn.Linear(3, 3), nn.BatchNorm1d(3), nn.Linear(3, 3))
    layers[2].weight = layers[0].weight
    return layers


def test_pytorch_loads_our_modules_and_we_load_its(path):
    ours, theirs, x = network(nn), network(torch.nn), np.eye(3, dtype=np.float32)
    ours(x)
    lf.save(path, ours)
    theirs.load_state_dict(safetensors.torch.load_file(path))
    assert_allclose(ours.eval()(x), theirs.eval()(torch.tensor(x)).detach(), atol=1e-6)

    theirs = network(torch.nn).bfloat16()
    safetensors.torch.save_model(theirs, path)  # which keeps one name of a tied weight
    loaded = lf.load(path)
    assert type(loaded) is dict and loaded["0.bias"].dtype == lf.bfloat16
    ours.load_state_dict(loaded)
    assert_array_equal(ours[2].weight, theirs[2].weight.detach().float(), strict=True)


def with_layout(text):
    return safetensors.numpy.save({"a": np.ones(2)}, {"lazyframe.tree": text})


def torch_file():
    torch.save({"a": torch.ones(2)}, stream := io.BytesIO())
    return stream.getvalue()


@pytest.mark.parametrize(
    ("name", "content", "cause"),
    [
        ("a.safetensors", b"<html>not found</html>", "no safetensors file"),
        ("a.safetensors", torch_file(), "no safetensors file"),
        ("a.safetensors", with_layout(json.dumps({"version": 2})), "version 2"),
        ("a.safetensors", with_layout('{"version": 1, "tree": ["tensor", "b"]}'), "damaged"),
        ("a.safetensors", with_layout("[1"), "damaged"),
        (
            "a.safetensors",
            safetensors.torch.save({"w": torch.zeros(1, dtype=torch.float8_e5m2)}),
            "w has the dtype F8_E5M2",
        ),
        ("a.pt", torch_file(), "pickle"),
        ("a.npy", pickle.dumps([1]), "pickles are not read"),
        ("a.npy", b"", "No data"),
    ],
    ids=range(9),
)
def test_a_foreign_file_is_named_with_the_cause(tmp_path, name, content, cause):
    (tmp_path / name).write_bytes(content)
    with pytest.raises(ValueError, match=f"{name}.*{cause}"):
        lf.load(tmp_path / name, allow_pickle=True)


def test_a_file_that_is_cut_anywhere_is_called_truncated(path):
    lf.save(path, {"a": lf.ones(3)})
    for size in reversed(range(path.stat().st_size)):
        os.truncate(path, size)
        with pytest.raises(ValueError, match=r"saved\.safetensors.*truncated"):
            lf.load(path)


def test_a_save_that_fails_keeps_the_old_file_and_leaves_nothing_else(path):
    lf.save(path, [1])
    with pytest.raises(TypeError, match=r"function at '0\.f'"):
        lf.save(path, [{"f": lambda: 0}])
    limits, large = resource.getrlimit(resource.RLIMIT_FSIZE), np.ones(1 << 22)
    resource.setrlimit(resource.RLIMIT_FSIZE, (large.nbytes // 2, limits[1]))  # as a full disk
    try:
        with pytest.raises(OSError, match=r"saved\.safetensors"):
            lf.save(path, large)
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, limits)
    assert lf.load(path) == [1] and list(path.parent.iterdir()) == [path]


def test_a_save_has_the_permissions_of_a_plain_write_and_follows_a_link(path):
    (other := path.with_name("other")).touch()
    lf.save(path, 1)
    assert path.stat().st_mode == other.stat().st_mode
    path.chmod(0o640)
    (link := path.with_name("latest.safetensors")).symlink_to(path)
    lf.save(link, 2)
    assert (lf.load(path), path.stat().st_mode & 0o777, link.is_symlink()) == (2, 0o640, True)


def test_other_paths_follow_numpy(tmp_path):
    lf.save(tmp_path / "a", lf.arange(3))
    assert np.load(tmp_path / "a.npy").tolist() == [0, 1, 2]
    assert isinstance(lf.load(tmp_path / "a.npy"), lf.Tensor)
    np.save(stream := io.BytesIO(), lf.ones(2))
    lf.save(stream, ["text"])
    stream.seek(0)
    assert (lf.load(stream).tolist(), lf.load(stream).tolist()) == ([1, 1], ["text"])
    lf.savez(tmp_path / "b.npz", x=lf.ones(1))
    with lf.load(tmp_path / "b.npz") as archive:
        assert archive["x"].tolist() == [1]
    for value in ({"a": 1}, lf.ones(1, lf.bfloat16), nn.Linear(1, 1)):
        with pytest.raises(ValueError, match="safetensors"):
            lf.save(tmp_path / "a", value, allow_pickle=True)


TRAINING = """
import os, resource, signal, sys
import lazyframe as lf, optim
from lazyframe import nn

path, fatal_step = sys.argv[1], int(sys.argv[2])
lf.random.seed(0)
model = nn.Sequential(nn.Linear(8, 64), nn.BatchNorm1d(64), nn.Dropout(), nn.Linear(64, 1))
adamw = optim.FusedAdamW(model, 0.01)
schedule = optim.lr_scheduler.CosineAnnealingLR(adamw, 30)
parts = {"model": model, "adamw": adamw, "schedule": schedule}
if os.path.exists(path):
    saved = lf.load(path)
    for name, part in parts.items():
        part.load_state_dict(saved[name])
    lf.random.set_state(saved["random"])

@lf.compile
def step():
    x = lf.random.randn(16, 8).astype(lf.float32)
    adamw.step(lf.grad(lambda model: lf.mean((model(x) - x[:, :1]) ** 2))(model))
    schedule.step()

print(int(adamw.steps), flush=True)
for number in range(int(adamw.steps) + 1, 31):
    step()
    if number == fatal_step:  # the system kills the process when the file is half written
        resource.setrlimit(resource.RLIMIT_CORE, (0, 0))
        resource.setrlimit(resource.RLIMIT_FSIZE, (os.path.getsize(path) // 2,) * 2)
        signal.signal(signal.SIGXFSZ, signal.SIG_DFL)
    if number % 10 == 0:
        lf.save(path, parts | {"random": lf.random.get_state()})
"""


def test_a_run_that_is_killed_in_a_save_resumes_and_ends_with_the_same_bits(tmp_path):
    def run(name, fatal_step=0):
        command = [sys.executable, "-c", TRAINING, tmp_path / name, str(fatal_step)]
        done = subprocess.run(command, stdout=subprocess.PIPE)
        return done.returncode, int(done.stdout)

    names = "whole.safetensors", "killed.safetensors"
    assert run(names[0]) == (0, 0)
    assert run(names[1], fatal_step=20) == (-signal.SIGXFSZ, 0)
    assert len(list(tmp_path.glob(".*.partial"))) == 1
    assert run(names[1]) == (0, 10)
    whole, resumed = (lf.load(tmp_path / name) for name in names)
    assert whole["adamw"]["steps"] == 30 and described(resumed) == described(whole)
