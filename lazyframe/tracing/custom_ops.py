"""`custom_op`: a named operation from outside the library, with kernels of its own."""

from __future__ import annotations

import functools
import inspect
import numbers
import re
import types
from collections.abc import Callable, Sequence
from typing import Any, Literal, Union, get_args, get_origin, get_type_hints

import numpy as np

from lazyframe import runtime, tree
from lazyframe.backends import find_backend, kernels
from lazyframe.dtypes import as_dtype
from lazyframe.graph import ArrayType, Node
from lazyframe.shapes import as_shape
from lazyframe.tensor.frames import current
from lazyframe.tensor.operands import as_node, common_dtype, operand
from lazyframe.tensor.storage import read, wrap
from lazyframe.tensor.tensor import Tensor
from lazyframe.tracing.compile import forget_executables
from lazyframe.tracing.compile.numbers import Number
from lazyframe.tracing.frames import Inner, compute_together
from lazyframe.transforms.bodies import Body, closed, leaves
from lazyframe.transforms.operations import Definition, Operation

_names: set[str] = set()


def custom_op(
    name: str, *, infer: Callable[..., Any] | None = None
) -> Callable[[Callable[..., Any]], CustomOp]:
    """Make a function one named node, whose keyword-only parameters are typed attributes.

    With `infer`, which gives the result's `(shape, dtype)` or a list of them, it has no body.
    """
    if not isinstance(name, str):
        raise TypeError('custom_op needs a name, as in @lf.custom_op("my_op")')
    if not re.fullmatch("[a-z][a-z0-9_]*", name):
        raise ValueError(f"the name of an op must match [a-z][a-z0-9_]*, and {name!r} does not")

    def define(function: Callable[..., Any]) -> CustomOp:
        if name in _names:
            raise ValueError(f"there is already an op named {name!r}")
        op = CustomOp(name, function, infer)
        _names.add(name)
        return op

    return define


class CustomOp:
    """What `custom_op` makes of a function."""

    def __init__(
        self, name: str, function: Callable[..., Any], infer: Callable[..., Any] | None
    ) -> None:
        functools.update_wrapper(self, function, updated=())
        self.name = name
        self._function, self._infer, self._definition = function, infer, Definition(name)
        self._signature = inspect.signature(function)
        parameters = self._signature.parameters.values()
        if any(x.kind is x.VAR_KEYWORD for x in parameters):
            raise TypeError(f"the attributes of {name} must be named one by one, not with **")
        keywords = [x for x in parameters if x.kind is x.KEYWORD_ONLY]
        self._attribute_types = _annotations(function, keywords)

    def register_kernel(self, backend: str, kernel: Any) -> None:
        """Compute the op on one back end with a function on its arrays, or with native code.

        That is a C function pointer, or for "cuda" a string of CUDA C.
        """
        if backend == "cuda":
            from lazyframe.backends.cuda.custom import adapted
        else:
            find_backend(backend)
            adapted = kernels.adapted
        self._definition.kernels[backend] = adapted(self.name, kernel, self._attribute_types)
        forget_executables()
        runtime.forget_executables()

    def __call__(self, *args: Any, **kwargs: Any) -> Any:
        try:
            bound = self._signature.bind(*args, **kwargs)
        except TypeError as error:
            raise TypeError(f"{self.name}: {error}") from None
        bound.apply_defaults()
        settings = {key: self._attribute(key, value) for key, value in bound.kwargs.items()}
        given = list(map(operand, bound.args))
        nodes = [x if isinstance(x, Node) else as_node(x, common_dtype(given)) for x in given]
        if self._infer:
            return self._without_body(nodes, settings)
        if not current.get().is_tracing and not self._definition.kernels:  # no graph to name it in
            return self._results(nodes, settings)
        return self._with_body(nodes, settings)

    def _attribute(self, key: str, value: Any) -> Any:
        kind = self._attribute_types[key]
        try:
            return _conformed(value, kind)
        except TypeError:
            wanted = "hashable" if kind is Any else f"a {inspect.formatannotation(kind)}"
            message = f"the attribute {key} of {self.name} must be {wanted}"
            raise TypeError(f"{message}, not this {type(value).__name__}") from None

    def _results(self, nodes: Sequence[Node], settings: dict[str, Any]) -> Any:
        """Run the body on copies of the arguments, and return new tensors."""
        found = self._function(*map(wrap, nodes), **settings)
        if found is None:
            raise TypeError(f"{self.name} returns nothing: an op without a body needs infer=")
        return tree.map(lambda x: wrap(as_node(x)), found)

    def _with_body(self, nodes: Sequence[Node], settings: dict[str, Any]) -> Any:
        with Inner(self.name) as frame:
            variables = [frame.variable(x.type, x.device) for x in nodes]
            tensors, structure = tree.flatten(self._results(variables, settings))
            results = list(map(read, tensors))
        outputs = frame.outputs(results)
        bound = dict(zip(variables, nodes, strict=True)) | frame.operands()
        taken = list(dict.fromkeys([*variables, *leaves(outputs, bound, frame.scope)]))
        op = self._operation(nodes, settings, [x.type for x in results], closed(taken, outputs))
        found = op.results(*(bound.get(x, x) for x in taken))
        return structure.unflatten(map(wrap, frame.commit(found, frame.written)))

    def _without_body(self, nodes: Sequence[Node], settings: dict[str, Any]) -> Any:
        assert self._infer
        takes = inspect.signature(self._infer).parameters
        takes_all = any(x.kind is x.VAR_KEYWORD for x in takes.values())
        wanted = {key: value for key, value in settings.items() if takes_all or key in takes}
        found = self._infer(*map(wrap, nodes), **wanted)
        if not isinstance(found, tuple | list) or not found:
            raise TypeError(f"infer of {self.name} must give (shape, dtype), or a list of those")
        is_several = isinstance(found[-1], tuple | list)
        types = [ArrayType(as_shape(s), as_dtype(d)) for s, d in (found if is_several else [found])]
        results = self._operation(nodes, settings, types, None).results(*nodes)
        compute_together(current.get(), results, has_effects=False)
        tensors: tuple[Tensor, ...] = tuple(map(wrap, results))
        return tensors if is_several else tensors[0]

    def _operation(
        self,
        nodes: Sequence[Node],
        settings: dict[str, Any],
        types: Sequence[ArrayType],
        body: Body | None,
    ) -> Operation:
        text = ", ".join(f"{key}={value!r}" for key, value in settings.items())
        items = tuple(settings.items())
        return Operation(self._definition, items, len(nodes), tuple(types), body, text)


def _annotations(function: Any, parameters: Sequence[inspect.Parameter]) -> dict[str, Any]:
    """Return the attributes' types. The others' annotations need not even be resolvable."""

    def holder() -> None: ...

    holder.__annotations__ = {
        x.name: x.annotation for x in parameters if x.annotation is not x.empty
    }
    hints = get_type_hints(holder, getattr(function, "__globals__", {}))
    return {x.name: hints.get(x.name, Any) for x in parameters}


def _conformed(value: Any, annotation: Any) -> Any:
    """Return `value` as a plain, hashable instance of a type, or raise `TypeError`."""
    if type(value) is Number:  # an attribute is part of the program, and no input of it
        value = value.kind(value)
    origin, options = get_origin(annotation), get_args(annotation)
    is_truth = isinstance(value, bool | np.bool_)
    if origin in (Union, types.UnionType):
        for option in sorted(options, key=lambda option: option is not type(value)):
            try:
                return _conformed(value, option)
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
                return tuple(map(_conformed, value, kinds))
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
