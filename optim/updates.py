"""What the updates share: lists of tensors, the checks of those, and the loop over them."""

import functools
import itertools
from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import Any, TypeAlias

import lazyframe as lf

Tensors: TypeAlias = list[lf.Tensor]


def require_keys(state_dict: Mapping[str, Any], keys: Iterable[str], owner: object) -> None:
    if missing := [key for key in keys if key not in state_dict]:
        raise ValueError(f"this is no state of a {type(owner).__name__}: it lacks {missing}")


def tensors(entries: Iterable[Any], name: str) -> Tensors:
    if isinstance(entries, lf.Tensor):
        raise TypeError(f"{name} must be a list of tensors, not one tensor")
    listed = list(entries)
    if others := set(map(type, listed)) - {lf.Tensor}:
        raise TypeError(f"{name} must hold only tensors, not a {others.pop().__name__}")
    return listed


def leaves(tree: Any, name: str) -> Tensors:
    if type(tree) is list and set(map(type, tree)) == {lf.Tensor}:
        return tree
    return tensors(lf.tree.leaves(list(tree) if isinstance(tree, Iterator) else tree), name)


def wide(x: lf.Tensor) -> Any:
    """Return the dtype in which a tensor's update is computed."""
    return lf.promote_types(x.dtype, lf.float32)


def check_not_negative(**settings: Any) -> None:
    for name, value in settings.items():
        lf.check(value >= 0, ValueError(f"{name} must not be negative or NaN"))


def check_params(params: Tensors) -> None:
    if len(set(map(id, params))) < len(params):
        raise ValueError("a parameter is listed twice")
    for number, param in enumerate(params):
        if param.dtype.kind in "biu":
            raise ValueError(f"params[{number}] is {param.dtype}, and must be floating point")


def check_match(params: Tensors, others: Tensors, name: str, *, are_wide: bool = False) -> None:
    if len(others) != len(params):
        raise ValueError(
            f"there are {len(params)} params, but {len(others)} {name}: give one for each, "
            "and make a new optimizer if the model has gained, lost or frozen a parameter"
        )
    for number, (param, other) in enumerate(zip(params, others, strict=True)):
        dtype = wide(param) if are_wide else param.dtype
        if (param.shape, dtype) != (other.shape, other.dtype):
            raise ValueError(
                f"{name}[{number}] is {other.dtype}{list(other.shape)}, "
                f"but its parameter needs {dtype}{list(param.shape)}"
            )


def groups(
    params: Tensors, grads: list[Tensors], settings: list[Any]
) -> Iterator[tuple[slice, Tensors, Any]]:
    """Check all groups before any is changed. Give each one's place, gradients and settings."""
    for own in settings:
        own.check()
    check_match(params, [grad for own in grads for grad in own], "grads")
    ends = itertools.accumulate(map(len, grads), initial=0)
    return zip(itertools.starmap(slice, itertools.pairwise(ends)), grads, settings, strict=True)


def descents(
    params: Tensors, grads: Tensors, grad_scale: Any, maximize: bool, numbers: Sequence[Any]
) -> Iterator[tuple[int, lf.Tensor, lf.Tensor, Tensors]]:
    """Yield each parameter's place, its value, its gradient and `numbers`, in the wide dtype.

    The gradient is divided by `grad_scale`, written back, and then negated for `maximize`.
    """
    if grad_scale is not None:
        if lf.size(grad_scale) != 1:
            raise ValueError(f"grad_scale must have one element, not {lf.size(grad_scale)}")
        lf.check(grad_scale != 0, ValueError("grad_scale must not be zero"))

    @functools.cache
    def converted(dtype: Any, device: str) -> Tensors:
        values = 1 if grad_scale is None else grad_scale, *numbers
        return [lf.asarray(value, dtype, device=device).reshape(()) for value in values]

    for number, (param, grad) in enumerate(zip(params, grads, strict=True)):
        if param.size:
            scale, *others = converted(dtype := wide(param), param.device)
            g = grad.astype(dtype)
            if grad_scale is not None:
                grad[...] = g = g / scale
            yield number, param.astype(dtype), -g if maximize else g, others
