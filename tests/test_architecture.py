"""Each folder imports only from those before it, and libraries use public names alone."""

import ast
import subprocess
import sys
from pathlib import Path

import pytest

import lazyframe

ROOT = Path(lazyframe.__file__).parent
LAYERS = [
    {"callers", "errors", "launcher", "config", "dtypes", "devices", "shapes", "tree"},
    {"graph"},
    {"kernel"},
    {"primitives"},
    {"transforms"},
    {"compiler"},
    {"backends"},
    {"runtime"},
    {"tensor", "functions", "linalg", "fft", "special", "lib"},
    {"tracing", "random"},
    {"nn", "io"},
    {"exporting", "distributed"},
]
LAYER = {name: number for number, names in enumerate(LAYERS) for name in names}
SOURCES = [path for path in sorted(ROOT.rglob("*.py")) if path != ROOT / "__init__.py"]


def imported(path):
    """Yield the dotted names that a file imports from lazyframe, without that first part."""
    for node in ast.walk(ast.parse(path.read_text())):
        if isinstance(node, ast.Import | ast.ImportFrom):
            module = f"{node.module}." if isinstance(node, ast.ImportFrom) else ""
            for alias in node.names:
                package, *rest = f"{module}{alias.name}".split(".")
                if package == "lazyframe" and rest:
                    yield rest


def test_folders_import_only_from_earlier_ones():
    def layer(path):
        return LAYER[path.relative_to(ROOT).parts[0].removesuffix(".py")]

    pairs = [(path, name) for path in SOURCES for name in imported(path) if name[0] in LAYER]
    assert pairs
    assert [(path, name) for path, name in pairs if LAYER[name[0]] > layer(path)] == []


@pytest.mark.parametrize("files", ["lazyframe/nn/*.py", "lazyframe/io.py", "optim/*.py"])
def test_libraries_use_public_names_alone(files):
    used = {name[0] for path in ROOT.parent.glob(files) for name in imported(path)}
    assert used <= {*lazyframe.__all__, "nn"}


def test_importing_loads_no_compiler():
    code = "import sys, lazyframe; print('llvmlite' in sys.modules)"
    assert subprocess.check_output([sys.executable, "-c", code], text=True) == "False\n"


def test_numpy_reaches_a_module_that_is_not_loaded_yet():
    code = "import numpy, lazyframe as lf; print(float(numpy.linalg.norm(lf.asarray([3.0, 4.0]))))"
    assert subprocess.check_output([sys.executable, "-c", code], text=True) == "5.0\n"
