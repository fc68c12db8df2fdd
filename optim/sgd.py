"""Stochastic gradient descent. The compiler turns the formula into one kernel over the list."""

from __future__ import annotations

import functools
from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import Any, NamedTuple

import lazyframe as lf


class _Settings(NamedTuple):
    lr: float
    momentum: float
    dampening: float
    weight_decay: float
    nesterov: bool
    maximize: bool

    def check(self) -> None:
        for name, value in zip(self._fields, self[:4], strict=False):
            lf.check(value >= 0, ValueError(f"{name} must not be negative or NaN"))
        if self.nesterov and (self.momentum == 0 or self.dampening != 0):
            raise ValueError("nesterov needs momentum, and no dampening")


def fused_sgd(
    params: Iterable[lf.Tensor],
    grads: Iterable[lf.Tensor],
    momentum_buffers: Iterable[lf.Tensor] | None = None,
    grad_scale: lf.Tensor | float | None = None,
    *,
    lr: float = 1e-3,
    momentum: float = 0,
    dampening: float = 0,
    weight_decay: float = 0,
    nesterov: bool = False,
    maximize: bool = False,
    is_first_step: bool | lf.Tensor = True,
) -> None:
    """Take one step of gradient descent in place. A call that is refused changes nothing."""
    buffers = None if momentum_buffers is None else _tensors(momentum_buffers, "momentum_buffers")
    settings = _Settings(lr, momentum, dampening, weight_decay, nesterov, maximize)
    lists = _tensors(params, "params"), _tensors(grads, "grads"), buffers
    _update(*lists, grad_scale, settings, is_first_step)


class FusedSGD:
    """`fused_sgd` for one list or tree of parameters, with momentum buffers of its own."""

    def __init__(
        self,
        params: Any,
        lr: float = 1e-3,
        momentum: float = 0,
        dampening: float = 0,
        weight_decay: float = 0,
        nesterov: bool = False,
        maximize: bool = False,
    ) -> None:
        self.lr, self.momentum, self.dampening = lr, momentum, dampening
        self.weight_decay, self.nesterov, self.maximize = weight_decay, nesterov, maximize
        self._settings().check()
        self.params = list(_leaves(params, "params"))
        _check_params(self.params)
        self.momentum_buffers = [lf.zeros_like(p) for p in self.params] if momentum else None
        # A tensor, so that one compiled step serves the first call and the later ones.
        self._is_first_step = lf.asarray(True)

    def step(self, grads: Any, grad_scale: lf.Tensor | float | None = None) -> None:
        """Update the parameters in place, from a list or tree of their gradients."""
        lists = self.params, _leaves(grads, "grads"), self.momentum_buffers
        _step(*lists, grad_scale, self._settings(), self._is_first_step)

    def state_dict(self) -> dict[str, Any]:
        """Return the settings, and copies of the buffers."""
        return self._settings()._asdict() | {
            "momentum_buffers": [buffer.copy() for buffer in self.momentum_buffers or ()],
            "is_first_step": self._is_first_step.copy(),
        }

    def load_state_dict(self, state_dict: Mapping[str, Any]) -> None:
        """Go on from what `state_dict` gave. If that does not fit, nothing changes."""
        numbers = (float(state_dict[name]) for name in _Settings._fields[:4])
        settings = _Settings._make(
            [*numbers, *(bool(state_dict[x]) for x in _Settings._fields[4:])]
        )
        settings.check()
        buffers = [lf.array(saved) for saved in state_dict["momentum_buffers"]]
        is_first_step = bool(state_dict["is_first_step"])
        if settings.momentum:
            _check_match(self.params, buffers, "momentum_buffers")
        vars(self).update(settings._asdict())
        self.momentum_buffers = buffers if settings.momentum else None
        self._is_first_step[...] = is_first_step

    def _settings(self) -> _Settings:
        return _Settings(
            self.lr, self.momentum, self.dampening, self.weight_decay, self.nesterov, self.maximize
        )


def _tensors(entries: Iterable[Any], name: str) -> list[lf.Tensor]:
    if isinstance(entries, lf.Tensor):
        raise TypeError(f"{name} must be a list of tensors, not one tensor")
    tensors = list(entries)
    if others := set(map(type, tensors)) - {lf.Tensor}:
        raise TypeError(f"{name} must hold only tensors, not a {others.pop().__name__}")
    return tensors


def _leaves(tree: Any, name: str) -> list[lf.Tensor]:
    if type(tree) is list and set(map(type, tree)) == {lf.Tensor}:
        return tree
    return _tensors(lf.tree.leaves(list(tree) if isinstance(tree, Iterator) else tree), name)


def _check_params(params: Sequence[lf.Tensor]) -> None:
    if len(set(map(id, params))) < len(params):
        raise ValueError("a parameter is listed twice")
    for number, param in enumerate(params):
        if param.dtype.kind in "biu":
            raise ValueError(f"params[{number}] is {param.dtype}, and must be floating point")


def _check_match(params: Sequence[lf.Tensor], others: Sequence[lf.Tensor], name: str) -> None:
    if len(others) != len(params):
        raise ValueError(f"there are {len(params)} params, but {len(others)} {name}")
    for number, (param, other) in enumerate(zip(params, others, strict=True)):
        if (param.shape, param.dtype) != (other.shape, other.dtype):
            raise ValueError(
                f"{name}[{number}] is {other.dtype}{list(other.shape)}, "
                f"but its parameter is {param.dtype}{list(param.shape)}"
            )


@lf.compile
def _update(
    params: list[lf.Tensor],
    grads: list[lf.Tensor],
    buffers: list[lf.Tensor] | None,
    grad_scale: Any,
    settings: _Settings,
    is_first_step: bool | lf.Tensor,
) -> None:
    lr, momentum, dampening, weight_decay, nesterov, maximize = settings
    settings.check()
    _check_params(params)
    _check_match(params, grads, "grads")
    if params and (momentum != 0) != bool(buffers):
        raise ValueError("momentum needs momentum_buffers, and momentum_buffers need momentum")
    if buffers:
        _check_match(params, buffers, "momentum_buffers")
    if grad_scale is not None:
        if lf.size(grad_scale) != 1:
            raise ValueError(f"grad_scale must have one element, not {lf.size(grad_scale)}")
        lf.check(grad_scale != 0, ValueError("grad_scale must not be zero"))

    @functools.cache
    def numbers(dtype: Any) -> list[lf.Tensor]:
        values = lr, momentum, 1 - dampening, weight_decay, 1 if grad_scale is None else grad_scale
        return [lf.asarray(value, dtype).reshape(()) for value in values]

    decays = bool(weight_decay != 0)
    for number, (param, grad) in enumerate(zip(params, grads, strict=True)):
        if not param.size:
            continue
        wide = lf.promote_types(param.dtype, lf.float32)
        rate, keep, admit, decay, scale = numbers(wide)
        p, g = param.astype(wide), grad.astype(wide)
        if grad_scale is not None:
            grad[...] = g = g / scale
        if maximize:
            g = -g
        if decays:
            g = g + decay * p
        if buffers:
            v = lf.where(is_first_step, g, keep * buffers[number].astype(wide) + admit * g)
            buffers[number][...] = v
            g = g + keep * v if nesterov else v
        param[...] = p - rate * g


@lf.compile
def _step(*arguments: Any) -> None:
    _update(*arguments)
    arguments[-1][...] = False
