"""Compiled code that outlives the process. A cache that cannot be used only costs time."""

from __future__ import annotations

import contextlib
import functools
import hashlib
import os
import tempfile
from collections.abc import Callable
from pathlib import Path

from lazyframe import config

MAX_BYTES = 256 << 20
# An entry's first digit names its shelf. Each holds its share, so a write lists only one.
_SHELVES = 16
_BLOCK = 4096  # what a file takes at the least


def cached(key: str, build: Callable[[], bytes]) -> bytes:
    """Return the bytes kept for `key` by this version of the library, or build and keep them."""
    name = hashlib.sha256(_version() + key.encode(errors="surrogatepass")).hexdigest()
    path = None
    with contextlib.suppress(OSError):
        path = _private_folder(_private_folder(config.cache_dir()) / f"code-{name[0]}") / name
        entry = _private(path).read_bytes()
        if entry[:32] == _checksum(name, entry[32:]):
            with contextlib.suppress(OSError):
                path.touch()  # the entries that go first are those unused for longest
            return entry[32:]
    data = build()
    if path:
        with contextlib.suppress(OSError):
            _write(path, _checksum(name, data) + data)
            _trim(path.parent)
    return data


@functools.cache
def _version() -> bytes:
    """Return a digest of all that turns a key into code."""
    import llvmlite

    digest = hashlib.sha256(llvmlite.__version__.encode())
    for path in sorted(Path(config.__file__).parent.rglob("*")):
        if path.suffix in (".py", ".ll"):
            digest.update(path.read_bytes())
    return digest.digest()


def _checksum(name: str, data: bytes) -> bytes:
    return hashlib.sha256(name.encode() + data).digest()


def _private_folder(folder: Path) -> Path:
    folder.mkdir(0o700, parents=True, exist_ok=True)
    return _private(folder)


def _private(path: Path) -> Path:
    """Refuse a file or a folder in which somebody else could plant code."""
    status = path.stat()
    if status.st_uid != os.geteuid() or status.st_mode & 0o022:
        raise PermissionError(f"others can write to {path}")
    return path


def _write(path: Path, entry: bytes) -> None:
    """Write by renaming, so that no reader sees a part. `_trim` collects what a crash leaves."""
    handle, draft = tempfile.mkstemp(dir=path.parent)
    try:
        with open(handle, "wb") as file:
            file.write(entry)
        os.replace(draft, path)
    finally:
        Path(draft).unlink(missing_ok=True)  # on a full disk, a part must not take the last room


def _trim(shelf: Path) -> None:
    with os.scandir(shelf) as entries:
        files = [(entry.stat(), entry.path) for entry in entries]
    total = 0
    for status, path in sorted(files, key=lambda file: -file[0].st_mtime_ns):
        total += max(status.st_size, _BLOCK)
        if total > MAX_BYTES // _SHELVES:
            os.unlink(path)
