"""Checking the attributes of a custom operation against their annotations."""

from __future__ import annotations

import numbers
import types
from typing import Any, Literal, Union, get_args, get_origin

import numpy as np

from lazyframe.tracing.numbers import Number


def conformed(value: Any, annotation: Any) -> Any:
    """Return `value` as a plain, hashable instance of a type, or raise `TypeError`."""
    if type(value) is Number:  # an attribute is part of the program, and no input of it
        value = value.kind(value)
    origin, options = get_origin(annotation), get_args(annotation)
    is_truth = isinstance(value, bool | np.bool_)
    if origin in (Union, types.UnionType):
        for option in sorted(options, key=lambda option: option is not type(value)):
            try:
                return conformed(value, option)
            except TypeError:
                continue
    elif origin is Literal:
        if any(type(value) is type(option) and value == option for option in options):
            return value
    elif tuple in (origin, annotation):
        if isinstance(value, tuple | list):
            is_open = not options or options[-1] is ...
            kinds = (options[:1] or (Any,)) * len(value) if is_open else options
            if len(kinds) == len(value):
                return tuple(map(conformed, value, kinds))
    elif annotation is bool:
        if is_truth:
            return bool(value)
    elif annotation in (int, float, complex):
        family = {int: numbers.Integral, float: numbers.Real, complex: numbers.Complex}[annotation]
        if isinstance(value, family) and not is_truth:
            return annotation(value)
    elif annotation is Any or isinstance(value, origin or annotation):
        hash(value)
        return value
    raise TypeError
