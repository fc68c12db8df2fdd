"""An export saves and loads its state as safetensors, and a bad file changes nothing."""

import json
import os
import resource
import signal
import struct

import numpy as np
import pytest
import safetensors.numpy
from exported import Library, State
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_array_equal

import lazyframe as lf
from lazyframe import nn

FILE_ERROR, DAMAGED, MISMATCHED = -3, -4, -5
OTHER = {
    "held.a": np.arange(6, dtype=np.float32).reshape(2, 3),
    "held.b": np.arange(6, dtype=np.float32).reshape(2, 3) + 7,
    "held.empty": np.zeros((0, 2), np.int16),
    "held.flag": np.array(True),
    "held.é__": np.array([5, 6]),
}


@pytest.fixture(scope="module")
def library(tmp_path_factory):
    held = {key[5:].replace("__", '"\\'): lf.zeros_like(x) for key, x in OTHER.items()}

    def step():
        held["a"][...] = held["a"][::-1] + 1
        return held

    return Library(tmp_path_factory.getbasetemp(), step)


def attempt(library, content):
    """Return the code of loading some bytes, having checked that a failure changes nothing."""
    state, path = State(library), library.folder / "given"
    path.write_bytes(content)
    before, code = state.content(), state.load(path)
    assert code == 0 or state.content() == before
    return code


def rewritten(change=lambda header: None, **options):
    content = safetensors.numpy.save(OTHER)
    end = 8 + struct.unpack_from("<Q", content)[0]
    change(header := json.loads(content[8:end]))
    text = json.dumps(header, ensure_ascii=False, **options).encode()
    return struct.pack("<Q", len(text)) + text + content[end:]


def test_files_pass_both_ways(library, tmp_path):
    state, path = State(library), tmp_path / "state.safetensors"
    safetensors.numpy.save_file(OTHER, path, metadata={"held.a": '"}{\\', "": "\n"})
    assert state.load(path) == 0
    assert_array_equal(state()[1], OTHER["held.b"])
    assert state.save(path) == 0
    saved = safetensors.numpy.load_file(path)
    assert saved.keys() == OTHER.keys()
    for key, want in (OTHER | {"held.a": OTHER["held.a"][::-1] + 1}).items():
        assert_array_equal(saved[key], want, strict=True)
    assert list(tmp_path.iterdir()) == [path]


def test_a_header_may_be_laid_out_in_any_way(library):
    assert attempt(library, rewritten(indent=2, sort_keys=True)) == 0
    assert attempt(library, rewritten(lambda x: x.update(__metadata__=None))) == 0


def test_one_model_has_the_names_of_its_state_dict(tmp_path):
    first, second = (nn.Sequential(nn.Linear(4, 3), nn.ReLU(), nn.Linear(3, 2)) for _ in range(2))
    for model in (first, second):
        model[0].register_buffer("unused", lf.zeros(2))
    x = np.ones((1, 4), np.float32)
    weights = {key: np.asarray(value) for key, value in second.state_dict().items()}
    safetensors.numpy.save_file(weights, tmp_path / "weights")
    for fn in (first, lambda x: first(x)):
        state = State(Library(tmp_path, fn, x))
        assert state.load(tmp_path / "weights") == 0
        assert_array_equal(state(x)[0], lf.compile(second)(x))
    both = State(Library(tmp_path, lambda x: first(x) + second(x), x))
    assert {"first.0.weight", "second.2.bias"} < safetensors.numpy.load(both.content()).keys()


def test_each_truncation_and_a_longer_file_are_damage(library):
    content = safetensors.numpy.save(OTHER)
    assert {attempt(library, content[:end]) for end in range(len(content))} == {DAMAGED}
    assert attempt(library, content + b"\0") == DAMAGED


@pytest.mark.parametrize(
    "tensors",
    [
        {},
        {key: x for key, x in OTHER.items() if key != "held.empty"},
        {key.upper(): x for key, x in OTHER.items()},
        OTHER | {"extra": np.ones(1)},
        OTHER | {"held.a": np.ones((2, 3), np.int32)},
        OTHER | {"held.a": np.ones((2, 3), np.float64)},
        *(OTHER | {"held.b": np.ones(x, np.float32)} for x in [(3, 2), 6, 2, (2, 3, 1), (9, 99)]),
    ],
)
def test_the_file_of_another_state_is_a_mismatch(library, tensors):
    assert attempt(library, safetensors.numpy.save(tensors)) == MISMATCHED


@pytest.mark.parametrize(
    "change",
    [
        lambda x: x["held.a"].update(data_offsets=x["held.b"]["data_offsets"]),
        lambda x: x["held.a"].update(data_offsets=[1 << 40, (1 << 40) + 24]),
        lambda x: x["held.a"].update(data_offsets=[1 << 70, (1 << 70) + 24]),
        lambda x: x["held.a"].update(data_offsets=[-24, 0]),
        lambda x: x["held.a"]["data_offsets"].reverse(),
        lambda x: x["held.a"].pop("shape"),
        lambda x: x.update(__metadata__=json.loads("[" * 200 + "]" * 200)),
    ],
)
def test_a_header_that_is_wrong_is_refused(library, change):
    assert attempt(library, rewritten(change)) in (DAMAGED, MISMATCHED)


@settings(max_examples=settings().max_examples * 10)
@given(st.integers(0, 300), st.sampled_from(b'\0 "\\,:[]{}n0129-\xff'))
def test_a_changed_header_loads_only_if_it_means_the_same(library, at, byte):
    content = bytearray(safetensors.numpy.save(OTHER))
    content[at] = byte
    if attempt(library, content) == 0:
        np.testing.assert_equal(safetensors.numpy.load(bytes(content)), OTHER)


def test_paths_that_cannot_be_used_are_codes(library, tmp_path):
    state, folder = State(library), tmp_path / "folder"
    folder.mkdir()
    for path in (folder, tmp_path / "no/such/file", tmp_path / ("x" * 5000)):
        assert state.save(path) == state.load(path) == FILE_ERROR
    assert list(tmp_path.iterdir()) == [folder]


def test_a_save_keeps_links_permissions_and_pipes(library, tmp_path):
    state, file, link, pipe = State(library), *(tmp_path / x for x in ("file", "link", "pipe"))
    file.touch(0o600)
    link.symlink_to(file)
    os.mkfifo(pipe)
    assert (state.save(link), state.save(pipe)) == (0, FILE_ERROR)
    assert link.is_symlink() and pipe.is_fifo()
    assert (file.read_bytes(), file.stat().st_mode & 0o777) == (state.content(), 0o600)


def test_a_save_that_fails_halfway_leaves_the_old_file(library, tmp_path):
    state, path = State(library), tmp_path / "state"
    path.write_text("old")
    limits = resource.getrlimit(resource.RLIMIT_FSIZE)
    assert signal.getsignal(signal.SIGXFSZ) == signal.SIG_IGN
    try:
        resource.setrlimit(resource.RLIMIT_FSIZE, (100, limits[1]))
        code = state.save(path)
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, limits)
    assert (code, path.read_text(), list(tmp_path.iterdir())) == (FILE_ERROR, "old", [path])


def test_a_model_goes_through_c_by_save_and_load(tmp_path):
    exported, given, restored = (nn.Sequential(nn.Linear(4, 3), nn.BatchNorm1d(3)) for _ in "123")
    x, path = np.arange(8, dtype=np.float32).reshape(2, 4), tmp_path / "model.safetensors"
    given(x)  # which moves its running statistics
    state = State(Library(tmp_path, exported.eval(), x))
    lf.save(path, given.state_dict())
    assert state.load(path) == state.save(path) == 0
    restored.load_state_dict(lf.load(path))
    for model in (given, restored):
        assert_array_equal(state(x)[0], lf.compile(model.eval())(x))
