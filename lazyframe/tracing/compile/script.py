"""Straight-line Python, generated so that a call checks and does only what its signature needs."""

from __future__ import annotations

from collections.abc import Callable, Iterable
from typing import Any

MISS = object()  # what a script returns if its guards do not hold


class Code(str):
    """An expression of a script. Any other value that a script is given becomes a constant."""


class Script:
    """A function of `(args, kwargs)`: guards that look things up, and then a body.

    Users' values and names never become text. They are constants of the script's namespace.
    The first call comes after the trace, which may have changed what the guards look at, so it
    passes `known`, the values that the lookups had.
    """

    def __init__(self) -> None:
        self.known: dict[str, Any] = {}
        self._namespace: dict[str, Any] = {"MISS": MISS}
        self._names: dict[int, Code] = {}
        self._guards: list[str] = []
        self._body: list[str] = []

    def name(self, value: Any) -> Code:
        """Return an expression as it is, and a name for any other value."""
        if type(value) is Code:
            return value
        if id(value) not in self._names:
            name = f"c{len(self._names)}"  # a key of another class would slow down each lookup
            self._names[id(value)], self._namespace[name] = Code(name), value
        return self._names[id(value)]

    def code(self, template: str, *values: Any) -> Code:
        """Return a text with the names of some values in its fields."""
        return Code(template.format(*map(self.name, values)))

    def call(self, function: Callable[..., Any], *operands: Any) -> Code:
        """Return the expression that calls a function."""
        return Code(f"{self.name(function)}({', '.join(map(self.name, operands))})")

    def lookup(self, expression: str, value: Any) -> Code:
        """Evaluate among the guards what is `value` now. An exception there is a miss."""
        name = Code(f"v{len(self.known)}")
        self.known[name] = value
        self._guards.append(f"{name} = {expression}")
        return name

    def miss_if(self, template: str, *values: Any) -> None:
        """Add a guard."""
        self._guards.append(f"if {self.code(template, *values)}: return MISS")

    def let(self, expression: str) -> Code:
        """Evaluate an expression in the body, and return its name."""
        name = Code(f"w{len(self._body)}")
        self._body.append(f"{name} = {expression}")
        return name

    def do(self, *lines: str) -> None:
        """Add statements to the body."""
        self._body += lines

    def function(self) -> Callable[..., Any]:
        """Return the finished function."""
        lines = [
            "def run(args, kwargs, known=None):",
            "    if known is None:",
            "        try:",
            *(f"            {line}" for line in self._guards),
            "        except Exception: return MISS",
            f"    else: {listed(self.known)} = known",
            *(f"    {line}" for line in self._body),
        ]
        exec(compile("\n".join(lines), __file__, "exec"), self._namespace)
        run: Callable[..., Any] = self._namespace.pop("run")
        return run


def listed(items: Iterable[str]) -> Code:
    """Return the expression, or the target, that is a list of some others."""
    return Code(f"[{', '.join(items)}]")
