"""The disk cache returns what was built, whatever happens to its folder."""

import shutil

import pytest

from lazyframe.backends import disk_cache
from lazyframe.backends.disk_cache import cached


@pytest.fixture
def folder(tmp_path, monkeypatch):
    monkeypatch.setenv("LAZYFRAME_CACHE_DIR", str(tmp_path / "cache"))
    return tmp_path / "cache"


def entries(folder):
    return [path for path in folder.rglob("*") if path.is_file()]


def test_an_entry_is_built_once_in_a_private_folder(folder):
    assert cached("a", lambda: b"first") == cached("a", lambda: b"second") == b"first"
    assert cached("b", lambda: b"other") == b"other"
    assert all(path.stat().st_mode & 0o077 == 0 for path in [folder, *folder.rglob("*")])


def test_another_version_of_the_library_has_its_own_entries(folder, monkeypatch):
    cached("a", lambda: b"old")
    monkeypatch.setattr(disk_cache, "_version", lambda: b"next")
    assert cached("a", lambda: b"new") == b"new"


@pytest.mark.parametrize("damage", [lambda _: b"", lambda x: x[:-1], lambda x: x[:-1] + b"?"])
def test_a_damaged_entry_is_replaced(folder, damage):
    cached("a", lambda: b"first")
    (path,) = entries(folder)
    path.write_bytes(damage(path.read_bytes()))
    assert cached("a", lambda: b"second") == cached("a", lambda: b"third") == b"second"


def test_the_folder_may_vanish_during_a_build(folder):
    assert cached("a", lambda: shutil.rmtree(folder) or b"first") == b"first"
    assert cached("a", lambda: b"second") == cached("a", lambda: b"third") == b"second"


def test_a_folder_that_cannot_be_made_is_done_without(folder):
    folder.write_text("")
    assert cached("a", lambda: b"first") == b"first"


def test_nothing_is_loaded_from_where_others_can_write(folder):
    cached("a", lambda: b"first")
    folder.chmod(0o777)
    assert cached("a", lambda: b"second") == b"second"


def test_the_size_is_bounded(folder, monkeypatch):
    monkeypatch.setattr(disk_cache, "MAX_BYTES", 400_000)
    for number in range(200):
        cached(str(number), lambda: bytes(10_000))
    assert 100_000 < sum(path.stat().st_size for path in entries(folder)) <= 400_000


def test_an_entry_that_others_can_write_is_replaced(folder):
    cached("a", lambda: b"first")
    entries(folder)[0].chmod(0o666)
    assert cached("a", lambda: b"second") == cached("a", lambda: b"third") == b"second"
