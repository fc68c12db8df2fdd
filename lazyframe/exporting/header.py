"""The C header of an exported function."""

from __future__ import annotations

import re

from lazyframe.backends.cpu.targets import Target
from lazyframe.dtypes import COMPLEX, HALF
from lazyframe.exporting import formats
from lazyframe.exporting.interface import Interface
from lazyframe.graph import ArrayType

_TEMPLATE = """\
/* Written by lazyframe. Link with {name}.o -lm -lpthread. For Linux on {processor}. */
#ifndef LAZYFRAME_{name}_H
#define LAZYFRAME_{name}_H

#include <stdbool.h>
#include <stdint.h>

#ifdef __cplusplus
extern "C" {{
#endif

/* One thread may use a state at a time. Its tensors, by their names in a file:
{state}
 */
typedef struct {name}_state {name}_state;

/* Success is 0. */
enum {{
{failures}
}};

/* Returns a state with the values that the tensors had at export, or NULL if this processor lacks
 * the instructions or there is not enough memory. */
{name}_state *{name}_create(void);

/* Runs the function once. Arrays are contiguous and in C order.
{arguments}
 */
int {name}_run({parameters});

/* Writes the state as safetensors. The file is replaced whole, or not at all. */
int {name}_save({name}_state *state, const char *path);

/* Reads a file that has exactly the state's tensors. On failure the state is unchanged. */
int {name}_load({name}_state *state, const char *path);

/* Frees a state, or ignores NULL. The worker threads end with the last state. */
void {name}_destroy({name}_state *state);

/* Returns a constant text that explains a code. */
const char *{name}_message(int code);

#ifdef __cplusplus
}}
#endif

#endif
"""


def header(interface: Interface, name: str, target: Target) -> str:
    """Return the text of the header."""
    arrays = {f"inout_{x.name}" if x.is_written else f"in_{x.name}": x for x in interface.inputs}
    arrays |= {f"out_{x.name}": x for x in interface.outputs}
    notes = _table([(label, _type(x.node.type)) for label, x in arrays.items()])
    if interface.fixed:
        fixed = [(label, repr(value)) for label, value in interface.fixed.items()]
        notes += ["These arguments were fixed at export:", *_table(fixed)]
    if interface.errors:
        notes.append("A check that fails returns its number. Writes before it are kept, later ones")
        notes.append("are not made, and the outputs mean nothing:")
        notes += _table([(str(n), formats.described(x)) for n, x in enumerate(interface.errors, 1)])
    state = [(key, str(ArrayType(x.shape, x.dtype))) for key, x in interface.state.items()]
    parameters = [f"{name}_state *state"]
    for label, x in arrays.items():
        parameters.append(f"{'const ' * (not x.is_written)}{formats.c_type(x.node.dtype)} *{label}")
    return _TEMPLATE.format(
        name=name,
        processor=f"{target.architecture} with {target.name}",
        state=_comment(_table(state) or ["  none"]),
        failures=",\n".join(
            f"    /* {text} */\n    {name}_{key} = {formats.CODES[key]}"
            for key, text in formats.FAILURES.items()
        ),
        arguments=_comment(notes),
        parameters=("," + "\n" + " " * len(f"int {name}_run(")).join(parameters),
    )


def _type(type: ArrayType) -> str:
    if type.dtype in COMPLEX:
        return f"{type}, as pairs of a real and an imaginary part"
    return f"{type}, as bits" if type.dtype in HALF else str(type)


def _table(rows: list[tuple[str, str]]) -> list[str]:
    width = max((len(label) for label, _ in rows), default=0)
    return [f"  {label:{width}}  {text}" for label, text in rows]


def _comment(lines: list[str]) -> str:
    """Return lines of a comment, where no text can end it, nest another or continue a line."""
    printable = ("".join(c if c.isprintable() else " " for c in line) for line in lines)
    spaced = (re.sub(r"(?<=\*)(?=/)|(?<=/)(?=\*)|(?<=\?)(?=\?)", " ", x) for x in printable)
    return "\n".join(f" * {line}".rstrip("\\ ") for line in spaced)
