"""Runs exported functions: in this process as shared libraries, and as programs on an emulator."""

import contextlib
import ctypes
import os
import platform
import re
import shutil
import subprocess
import tempfile
from pathlib import Path

import numpy as np
import pytest
from hypothesis import assume

import lazyframe as lf

STRICT = ["-Wall", "-Wextra", "-Werror", "-pedantic"]
IS_X86 = platform.machine() == "x86_64"
# The architecture that this machine is not.
FOREIGN = "aarch64" if IS_X86 else "x86_64"


def need(*programs):
    """Skip a test that needs a missing program, except in CI, where it fails."""
    if missing := [x for x in programs if not shutil.which(x)]:
        (pytest.fail if os.environ.get("CI") else pytest.skip)(f"not installed: {missing}")


@contextlib.contextmanager
def native_only():
    """Draw another program in the place of one that has a host step."""
    try:
        yield
    except lf.TraceError as error:
        assume("needs Python" not in str(error))
        raise


def documented(header):
    """Return the name, shape and dtype of each array, as a header's comment gives them."""
    rows = re.findall(r"^ \*   ((?:in|inout|out)_\w*) +(\w+)\[(.*?)\]", header.read_text(), re.M)
    return [(name, eval(f"[{shape}]"), np.dtype(dtype)) for name, dtype, shape in rows]


class Library:
    """An export, linked as a shared library."""

    def __init__(self, folder, fn, *examples, **options):
        need("cc")
        self.folder = Path(tempfile.mkdtemp(dir=folder))
        lf.export(fn, *examples, path=self.folder, **options)
        link = ["cc", "-shared", "-Wl,-z,defs,-z,text", "step.o", "-lm", "-lpthread", "-o", "x.so"]
        subprocess.run(link, cwd=self.folder, check=True)
        self.c = ctypes.CDLL(self.folder / "x.so")
        self.c.step_create.restype, self.c.step_message.restype = ctypes.c_void_p, ctypes.c_char_p
        self.header = self.folder / "step.h"
        self.outputs = [x[1:] for x in documented(self.header) if x[0].startswith("out_")]


class State:
    def __init__(self, library):
        self.library, self.c = library, library.c
        self.pointer = ctypes.c_void_p(self.c.step_create())
        assert self.pointer

    def __del__(self):
        self.c.step_destroy(self.pointer)

    def code(self, *arrays):
        return self.c.step_run(self.pointer, *(ctypes.c_void_p(x.ctypes.data) for x in arrays))

    def __call__(self, *inputs):
        outputs = [np.empty(*type) for type in self.library.outputs]
        assert self.code(*(np.asarray(x, order="C") for x in inputs), *outputs) == 0
        return outputs

    def save(self, path):
        return self.c.step_save(self.pointer, os.fsencode(path))

    def load(self, path):
        return self.c.step_load(self.pointer, os.fsencode(path))

    def content(self):
        path = self.library.folder / "content"
        assert self.save(path) == 0
        return path.read_bytes()


_MAIN = """
#include <stdio.h>
#include <stdlib.h>
#include "step.h"
int main(void) {{
    size_t sizes[] = {{{sizes}}};
    void *arrays[{count}];
    step_state *state = step_create();
    if (!state) return 7;
    for (int i = 0; i < {count}; i++) arrays[i] = malloc(sizes[i] + 1);
    for (int i = 0; i < {inputs}; i++) if (fread(arrays[i], 1, sizes[i], stdin) < sizes[i]) abort();
    for (int call = 0; call < {calls}; call++) {{
        if (step_run(state, {arguments})) abort();
        for (int i = 0; i < {count}; i++) fwrite(arrays[i], 1, sizes[i], stdout);
    }}
    step_destroy(state);
    return 0;
}}
"""


def emulated(fn, *inputs, target=FOREIGN, cpu="max", calls=1):
    """Return the inputs and outputs after each of some calls, or None if creation fails."""
    architecture = "aarch64" if target == "aarch64" else "x86_64"
    compiler, emulator = f"{architecture}-linux-gnu-gcc", f"qemu-{architecture}"
    need(compiler, emulator)
    with tempfile.TemporaryDirectory() as folder:
        lf.export(fn, *inputs, path=folder, target=target)
        types = [x[1:] for x in documented(Path(folder, "step.h"))]
        sizes = [int(np.prod(shape)) * dtype.itemsize for shape, dtype in types]
        source = _MAIN.format(
            sizes=", ".join(map(str, sizes)),
            count=len(sizes),
            inputs=len(inputs),
            calls=calls,
            arguments=", ".join(f"arrays[{i}]" for i in range(len(sizes))),
        )
        Path(folder, "main.c").write_text(source)
        build = [compiler, *STRICT, "-static", "main.c", "step.o", "-lm", "-lpthread", "-o", "main"]
        subprocess.run(build, cwd=folder, check=True)
        given = b"".join(np.asarray(x).tobytes() for x in inputs)
        command = [emulator, "-cpu", cpu, "./main"]
        done = subprocess.run(command, cwd=folder, input=given, capture_output=True)
    if done.returncode == 7:
        return None
    assert done.returncode == 0, done.stderr
    starts = iter(np.cumsum([0, *sizes * calls]))
    return [
        [np.ndarray(shape, dtype, done.stdout, next(starts)) for shape, dtype in types]
        for _ in range(calls)
    ]


def on_the_emulator(fn):
    """Return a function of tensors that runs `fn` as an export for the other architecture."""

    def run(*tensors):
        (arrays,) = emulated(fn, *tensors, cpu="cortex-a53" if IS_X86 else "max")
        for tensor, array in zip(tensors, arrays, strict=False):
            tensor[...] = array
        return arrays[len(tensors) :]

    return run
