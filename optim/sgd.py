"""Stochastic gradient descent. The compiler turns the formula into one kernel over the list."""

from collections.abc import Iterable, Mapping
from typing import Any, NamedTuple

import lazyframe as lf
from optim.base import Optimizer, setting
from optim.updates import (
    Tensors,
    check_match,
    check_not_negative,
    check_params,
    descents,
    groups,
    tensors,
)


class _Settings(NamedTuple):
    lr: float
    momentum: float
    dampening: float
    weight_decay: float
    nesterov: bool
    maximize: bool

    def check(self) -> None:
        check_not_negative(**dict(zip(self._fields, self[:4], strict=False)))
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
    buffers = None if momentum_buffers is None else tensors(momentum_buffers, "momentum_buffers")
    settings = _Settings(lr, momentum, dampening, weight_decay, nesterov, maximize)
    lists = tensors(params, "params"), tensors(grads, "grads"), buffers
    _update(*lists, grad_scale, settings, is_first_step)


class FusedSGD(Optimizer):
    """`fused_sgd` for a tree or for groups of parameters, with momentum buffers of its own."""

    momentum, dampening, nesterov = setting("momentum"), setting("dampening"), setting("nesterov")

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
        defaults = _Settings(lr, momentum, dampening, weight_decay, nesterov, maximize)
        super().__init__(params, defaults)
        has_momentum = any(group["momentum"] for group in self.param_groups)
        self.momentum_buffers = [lf.zeros_like(p) for p in self.params] if has_momentum else None
        # A tensor, so that one compiled step serves the first call and the later ones.
        self._is_first_step = lf.asarray(True, device=self.device)

    def step(self, grads: Any, grad_scale: lf.Tensor | float | None = None) -> None:
        lists = self.params, self.gradients(grads), self.momentum_buffers
        _step(*lists, grad_scale, self._settings(), self._is_first_step)

    def state_dict(self) -> dict[str, Any]:
        """Return the settings, and copies of the buffers."""
        return self._settings_state() | {
            "momentum_buffers": [buffer.copy() for buffer in self.momentum_buffers or ()],
            "is_first_step": self._is_first_step.copy(),
        }

    def load_state_dict(self, state_dict: Mapping[str, Any]) -> None:
        """Go on from what `state_dict` gave. If that does not fit, nothing changes."""
        saved = self._saved_settings(state_dict, "momentum_buffers", "is_first_step")
        has_momentum = any(settings.momentum for settings in saved)
        buffers = self._saved_buffers(state_dict, "momentum_buffers") if has_momentum else None
        self._is_first_step[...] = bool(state_dict["is_first_step"])
        self.momentum_buffers = buffers
        self._adopt(saved)


@lf.compile
def _update(
    params: Tensors,
    grads: Tensors,
    buffers: Tensors | None,
    grad_scale: Any,
    settings: _Settings,
    is_first_step: bool | lf.Tensor,
) -> None:
    lr, momentum, dampening, weight_decay, nesterov, maximize = settings
    settings.check()
    if params and (momentum != 0) != bool(buffers):
        raise ValueError("momentum needs momentum_buffers, and momentum_buffers need momentum")
    check_params(params)
    check_match(params, grads, "grads")
    if buffers:
        check_match(params, buffers, "momentum_buffers")
    numbers, decays = (lr, momentum, 1 - dampening, weight_decay), bool(weight_decay != 0)
    for number, p, g, converted in descents(params, grads, grad_scale, maximize, numbers):
        rate, keep, admit, decay = converted
        if decays:
            g = g + decay * p
        if buffers:
            v = lf.where(is_first_step, g, keep * buffers[number].astype(p.dtype) + admit * g)
            buffers[number][...] = v
            g = g + keep * v if nesterov else v
        params[number][...] = p - rate * g


@lf.compile
def _step(
    params: Tensors,
    grads: list[Tensors],
    buffers: Tensors | None,
    grad_scale: Any,
    settings: list[_Settings],
    is_first_step: lf.Tensor,
) -> None:
    if params and not buffers and any(own.momentum != 0 for own in settings):
        raise ValueError("this optimizer was made without momentum, and has no buffers for it")
    for at, own_grads, own in groups(params, grads, settings):
        own_buffers = buffers[at] if buffers and own.momentum != 0 else None
        _update(params[at], own_grads, own_buffers, grad_scale, own, is_first_step)
    is_first_step[...] = False
