"""Saving and loading: trees in safetensors files, and single arrays in NumPy's. Never a pickle.

A safetensors file holds each array under its dotted path. One entry of its metadata has the tree
as JSON, where a plain value stands for itself and all else is a pair of a kind and a content.
"""

import collections
import contextlib
import dataclasses
import json
import os
import shutil
import tempfile
import zipfile
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any

import numpy as np
import safetensors
import safetensors.numpy

import lazyframe as lf

METADATA_KEY = "lazyframe.tree"
VERSION = 1
_SUFFIX = ".safetensors"
_SEQUENCES = {"list": list, "tuple": tuple}
_MAPPINGS = {"dict": dict, "ordered": collections.OrderedDict}


def save(file: Any, arr: Any, allow_pickle: bool = False) -> None:
    """Write a tree to a `.safetensors` path, or else one array as NumPy does.

    A path holds the old file or the new one at every moment. `allow_pickle` changes nothing.
    """
    if not _is_path(file) and not hasattr(file, "write"):
        raise TypeError(f"save takes the path first, and got a {type(file).__name__} there")
    if not _is_path(file):
        np.save(file, _single(arr), allow_pickle=False)
    elif (path := os.fsdecode(file)).endswith(_SUFFIX):
        arrays: dict[str, Any] = {}
        layout = json.dumps({"version": VERSION, "tree": _encoded(arr, "", arrays)})
        with _replacing(path) as draft:  # transformers wants "format", to know the weights' layout
            safetensors.numpy.save_file(arrays, draft, {METADATA_KEY: layout, "format": "pt"})
    else:
        with _replacing(path.removesuffix(".npy") + ".npy") as draft, draft.open("wb") as stream:
            save(stream, arr)


def load(file: Any, mmap_mode: Any = None, allow_pickle: bool = False, **options: Any) -> Any:
    """Return the tree in a `.safetensors` file, or what NumPy finds in another.

    A file that another program wrote gives a dict. `allow_pickle` changes nothing.
    """
    name = os.fsdecode(file) if _is_path(file) else getattr(file, "name", "the stream")
    try:
        if _is_path(file) and name.endswith(_SUFFIX):
            return _load_tree(name)
        return _load_numpy(file, mmap_mode, options)
    except (ValueError, EOFError, zipfile.BadZipFile) as error:
        raise ValueError(f"cannot load {name}: {error}") from None


def _is_path(file: Any) -> bool:
    return isinstance(file, str | bytes | os.PathLike)


@contextlib.contextmanager
def _replacing(path: str) -> Iterator[Path]:
    """Yield a path to write to, and then put what is there in the place of `path`."""
    target = Path(path).resolve()
    if not target.parent.is_dir():
        raise FileNotFoundError(f"cannot save {path}: there is no folder {target.parent}")
    with tempfile.TemporaryDirectory(".partial", f".{target.name[:50]}.", target.parent) as folder:
        draft, blank = Path(folder, "draft"), Path(folder, "blank")
        try:
            yield draft
        except safetensors.SafetensorError as error:
            raise OSError(f"cannot save {path}: {error}") from None
        _flush(draft)
        blank.touch()  # it shows the permissions of a new file, which safetensors does not give
        shutil.copymode(target if target.exists() else blank, draft)
        draft.replace(target)
    _flush(target.parent)


def _flush(path: Path) -> None:
    descriptor = os.open(path, os.O_RDONLY)
    try:
        os.fsync(descriptor)
    finally:
        os.close(descriptor)


def _values(x: Any) -> Any:
    return np.asarray(x.to_device("cpu"), copy=False) if isinstance(x, lf.Tensor) else x


def _single(x: Any) -> Any:
    array = np.asanyarray(_values(x))
    if array.dtype.hasobject or array.dtype == lf.bfloat16:
        what = f"a {type(x).__name__} of {array.dtype}"
        raise ValueError(f"NumPy's format cannot hold {what}: give a path that ends in {_SUFFIX}")
    return array


def _fits_a_tensor(dtype: Any) -> bool:
    return bool(dtype == lf.bfloat16 or (dtype.kind in "biufc" and dtype.char not in "gG"))


def _encoded(value: Any, path: str, arrays: dict[str, Any]) -> Any:
    """Return the JSON of a tree, and put its arrays into `arrays`."""

    def inner(key: object, item: Any) -> Any:
        return _encoded(item, f"{path}.{key}" if path else str(key), arrays)

    def pairs(items: Mapping[Any, Any]) -> list[Any]:
        keys = (key.item() if isinstance(key, np.generic) else key for key in items)
        return [[inner(key, key), inner(key, items[key])] for key in keys]

    if isinstance(value, lf.Tensor | np.ndarray | np.generic) and _fits_a_tensor(value.dtype):
        name = path or "tensor"
        while name in arrays or name == "__metadata__":
            name += "'"
        array = np.asarray(_values(lf.asarray(value)), order="C")
        is_wide = array.dtype == np.complex128  # which the format lacks
        arrays[name] = array[..., None].view(np.float64) if is_wide else array
        return ["complex128" if is_wide else "tensor", name]
    if value is None or isinstance(value, int | float | str):
        return value
    if isinstance(value, complex):
        return ["complex", [value.real, value.imag]]
    if hasattr(value, "state_dict"):
        return ["ordered", pairs(value.state_dict())]
    if isinstance(value, Mapping):
        return ["ordered" if isinstance(value, collections.OrderedDict) else "dict", pairs(value)]
    if isinstance(value, tuple) and hasattr(value, "_asdict"):
        return ["named", [type(value).__name__, pairs(value._asdict())]]
    if isinstance(value, list | tuple):
        kind = "list" if isinstance(value, list) else "tuple"
        return [kind, [inner(key, item) for key, item in enumerate(value)]]
    if dataclasses.is_dataclass(value):
        fields = {field.name: getattr(value, field.name) for field in dataclasses.fields(value)}
        return ["ordered", pairs(fields)]
    if hasattr(value, "__tree_flatten__"):
        return _encoded(lf.tree.leaves(value), path, arrays)
    kind = f"{type(value).__module__}.{type(value).__name__}".removeprefix("builtins.")
    raise TypeError(
        f"cannot save the {kind} at {path or 'the top'!r}: "
        "a file holds arrays of numbers, plain values and containers of those"
    )


def _decoded(layout: Any, tensors: dict[str, lf.Tensor]) -> Any:
    match layout:
        case None | int() | float() | str():
            return layout
        case ["tensor", str(name)]:
            return tensors[name]
        case ["complex128", str(name)]:
            return lf.asarray(np.asarray(tensors[name]).view(np.complex128)[..., 0])
        case ["complex", [real, imaginary]]:
            return complex(real, imaginary)
        case ["list" | "tuple" as kind, list(items)]:
            return _SEQUENCES[kind](_decoded(item, tensors) for item in items)
        case ["dict" | "ordered" as kind, list(pairs)]:
            return _MAPPINGS[kind]((_decoded(k, tensors), _decoded(v, tensors)) for k, v in pairs)
        case ["named", [str(name), pairs]]:
            fields = _decoded(["dict", pairs], tensors)
            return collections.namedtuple(name, fields, rename=True)(*fields.values())
    raise TypeError(f"an unknown entry {layout!r:.60}")


def _load_tree(path: str) -> Any:
    with open(path, "rb") as stream:  # the system's errors are clearer than those of safetensors
        start = stream.read(9)
    try:
        with safetensors.safe_open(path, "numpy") as file:
            text = (file.metadata() or {}).get(METADATA_KEY)
            tensors = {name: _tensor(file, name) for name in file.offset_keys()}
    except safetensors.SafetensorError as error:
        cause = "is truncated or damaged" if start[8:] in (b"{", b"") else "is no safetensors file"
        raise ValueError(f"it {cause} ({error})") from None
    if text is None:
        return tensors
    try:
        layout = json.loads(text)
        if (version := layout["version"]) == VERSION:
            return _decoded(layout["tree"], tensors)
    except (LookupError, TypeError, ValueError, RecursionError) as error:
        raise ValueError(f"the record of its tree is damaged ({error!r})") from None
    raise ValueError(f"its tree has format version {version}, and this release reads {VERSION}")


def _tensor(file: Any, name: str) -> lf.Tensor:
    kind = file.get_slice(name).get_dtype()
    if kind.startswith(("F4", "F6_", "F8")):
        raise ValueError(f"{name} has the dtype {kind}, which lazyframe lacks")
    return lf.asarray(file.get_tensor(name))


def _load_numpy(file: Any, mmap_mode: Any, options: dict[str, Any]) -> Any:
    try:
        found = np.load(file, mmap_mode, allow_pickle=False, **options)
    except ValueError as error:
        if "pickle" not in str(error):
            raise
        # NumPy takes any unknown file for a pickle, and advises an option that we ignore.
        raise ValueError(
            "it is no .npy or .npz file of numbers, and pickles are not read"
        ) from None
    if isinstance(found, np.lib.npyio.NpzFile) and any(x.endswith(".pkl") for x in found.files):
        found.close()
        raise ValueError(f"it holds a pickle, as `torch.save` writes: save it as {_SUFFIX} instead")
    return lf.asarray(found) if type(found) is np.ndarray and _fits_a_tensor(found.dtype) else found
