"""Write docs/reference.md from the signatures and docstrings of the public names."""

import importlib
import inspect
import sys
from pathlib import Path

import lazyframe as lf

PAGE = Path(__file__).parent.parent / "docs" / "reference.md"
MODULES = [
    "lazyframe", "lazyframe.linalg", "lazyframe.fft", "lazyframe.special", "lazyframe.random",
    "lazyframe.lib.stride_tricks", "lazyframe.tree", "lazyframe.nn", "lazyframe.nn.functional",
    "lazyframe.nn.init", "lazyframe.distributed", "optim", "optim.lr_scheduler",
]  # fmt: skip
INTRODUCTION = """# Reference

`make reference` builds this page from the docstrings. Arguments mean what they do in NumPy, in JAX
for transforms, and in PyTorch for `nn` and `optim`. A tensor has the methods of NumPy's arrays, and
[For NumPy users](numpy.md) lists the differences.
"""


class Verbatim(str):
    def __repr__(self):
        return str(self)


def is_ours(value):
    return (getattr(value, "__module__", None) or "").startswith(("lazyframe", "optim"))


def public(module):
    """Return the functions and classes of a module, by name."""
    defined = [name for name, x in vars(module).items() if inspect.getmodule(x) is module]
    names = sorted(getattr(module, "__all__", defined), key=str.casefold)
    values = {name: getattr(module, name) for name in names if not name.startswith("_")}
    return {name: x for name, x in values.items() if callable(x) and is_ours(x)}


def methods(cls, shown):
    """Return the methods of a class, less those that come from a class that is shown."""
    if not inspect.isclass(cls) or cls is lf.Tensor:
        return {}
    bases = [base for base in cls.__mro__[1:] if base in shown]
    return {
        name: method
        for name, method in inspect.getmembers(cls, inspect.isfunction)
        if is_ours(method) and not name.startswith("_")
        if not any(hasattr(base, name) for base in bases)
    }


def plain(parameter):
    """Return a parameter without its annotation, and with the name of a default that has one."""
    default = parameter.default
    if default is not parameter.empty and hasattr(default, "__name__"):
        default = Verbatim(default.__name__)
    return parameter.replace(annotation=parameter.empty, default=default)


def entry(name, value):
    if not (text := value.__doc__ if inspect.isclass(value) else inspect.getdoc(value)):
        sys.exit(f"{name} has no docstring")
    parameters = inspect.signature(value).parameters.values()
    signature = inspect.Signature([plain(x) for x in parameters if x.name != "self"])
    return f"- `{name}{signature}`: {' '.join(text.split())}"


def page():
    modules = {name: public(importlib.import_module(name)) for name in MODULES}
    shown = [value for values in modules.values() for value in values.values()]
    lines = [INTRODUCTION, ", ".join(f"[{x}](#{x.replace('.', '')})" for x in MODULES)]
    for module, values in modules.items():
        lines.append(f"\n## {module}\n")
        for name, value in values.items():
            own = getattr(value, "__name__", name)
            if own != name and values.get(own) is value:
                lines.append(f"- `{name}`: Another name for `{own}`.")
                continue
            lines.append(entry(name, value))
            lines += [f"  {entry(f'{name}.{x}', y)}" for x, y in methods(value, shown).items()]
    return "\n".join(lines) + "\n"


if __name__ == "__main__":
    PAGE.write_text(page())
