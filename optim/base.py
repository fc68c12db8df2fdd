"""What the optimizers share: their lists, the checks of those, and the loop over them."""

from __future__ import annotations

import functools
from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import Any

import lazyframe as lf


class Optimizer:
    """Parameters, and a rate `lr` that is a number or, under a schedule, a tensor."""

    schedule: Any = None  # the last that was made for this optimizer
    initial_lr: float  # the rate that schedules start from

    def __init__(self, params: Any, lr: Any) -> None:
        if isinstance(params, list) and any(type(x) is dict and "params" in x for x in params):
            raise TypeError("parameter groups are not supported: make an optimizer for each")
        self.params, self.lr = list(leaves(params, "params")), lr
        check_params(self.params)
        self.device = self.params[0].device if self.params else None

    def step(self, grads: Any, grad_scale: lf.Tensor | float | None = None) -> None:
        """Update the parameters in place, from a list or tree of their gradients."""
        raise NotImplementedError

    def set_lr(self, lr: Any) -> None:
        """Change the rate, in place if it is a tensor."""
        if isinstance(self.lr, lf.Tensor):
            self.lr[...] = lr
        else:
            self.lr = lr

    def _saved_buffers(
        self, state_dict: Mapping[str, Any], name: str, *, are_wide: bool = False
    ) -> list[lf.Tensor]:
        buffers = [lf.array(saved).to_device(self.device) for saved in state_dict[name]]
        check_match(self.params, buffers, name, are_wide=are_wide)
        return buffers


def require_keys(state_dict: Mapping[str, Any], keys: Iterable[str], owner: object) -> None:
    if missing := [key for key in keys if key not in state_dict]:
        raise ValueError(f"this is no state of a {type(owner).__name__}: it lacks {missing}")


def tensors(entries: Iterable[Any], name: str) -> list[lf.Tensor]:
    if isinstance(entries, lf.Tensor):
        raise TypeError(f"{name} must be a list of tensors, not one tensor")
    listed = list(entries)
    if others := set(map(type, listed)) - {lf.Tensor}:
        raise TypeError(f"{name} must hold only tensors, not a {others.pop().__name__}")
    return listed


def leaves(tree: Any, name: str) -> list[lf.Tensor]:
    if type(tree) is list and set(map(type, tree)) == {lf.Tensor}:
        return tree
    return tensors(lf.tree.leaves(list(tree) if isinstance(tree, Iterator) else tree), name)


def wide(x: lf.Tensor) -> Any:
    """Return the dtype in which a tensor's update is computed."""
    return lf.promote_types(x.dtype, lf.float32)


def check_not_negative(**settings: Any) -> None:
    for name, value in settings.items():
        lf.check(value >= 0, ValueError(f"{name} must not be negative or NaN"))


def check_params(params: Sequence[lf.Tensor]) -> None:
    if len(set(map(id, params))) < len(params):
        raise ValueError("a parameter is listed twice")
    for number, param in enumerate(params):
        if param.dtype.kind in "biu":
            raise ValueError(f"params[{number}] is {param.dtype}, and must be floating point")


def check_match(
    params: Sequence[lf.Tensor], others: Sequence[lf.Tensor], name: str, *, are_wide: bool = False
) -> None:
    if len(others) != len(params):
        raise ValueError(f"there are {len(params)} params, but {len(others)} {name}")
    for number, (param, other) in enumerate(zip(params, others, strict=True)):
        dtype = wide(param) if are_wide else param.dtype
        if (param.shape, dtype) != (other.shape, other.dtype):
            raise ValueError(
                f"{name}[{number}] is {other.dtype}{list(other.shape)}, "
                f"but its parameter needs {dtype}{list(param.shape)}"
            )


def descents(
    params: Sequence[lf.Tensor],
    grads: Sequence[lf.Tensor],
    grad_scale: Any,
    maximize: bool,
    numbers: Sequence[Any],
) -> Iterator[tuple[int, lf.Tensor, lf.Tensor, list[lf.Tensor]]]:
    """Yield each parameter's place, its value, its gradient and `numbers`, in the wide dtype.

    The gradient is divided by `grad_scale`, written back, and then negated for `maximize`.
    """
    check_params(params)
    check_match(params, grads, "grads")
    if grad_scale is not None:
        if lf.size(grad_scale) != 1:
            raise ValueError(f"grad_scale must have one element, not {lf.size(grad_scale)}")
        lf.check(grad_scale != 0, ValueError("grad_scale must not be zero"))

    @functools.cache
    def converted(dtype: Any, device: str) -> list[lf.Tensor]:
        values = 1 if grad_scale is None else grad_scale, *numbers
        return [lf.asarray(value, dtype, device=device).reshape(()) for value in values]

    for number, (param, grad) in enumerate(zip(params, grads, strict=True)):
        if param.size:
            scale, *others = converted(dtype := wide(param), param.device)
            g = grad.astype(dtype)
            if grad_scale is not None:
                grad[...] = g = g / scale
            yield number, param.astype(dtype), -g if maximize else g, others
