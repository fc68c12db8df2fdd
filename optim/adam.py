"""Adam and AdamW. As for SGD, the compiler turns the formula into one kernel over the list."""

from collections.abc import Mapping
from typing import Any, ClassVar, NamedTuple

import lazyframe as lf
from optim.base import Optimizer, setting
from optim.updates import Tensors, check_not_negative, descents, groups, wide

_MOMENTS = ("exp_avgs", "exp_avg_sqs", "max_exp_avg_sqs")


class _Settings(NamedTuple):
    lr: Any
    betas: tuple[float, float]
    eps: float
    weight_decay: float
    maximize: bool

    def check(self) -> None:
        check_not_negative(lr=self.lr, eps=self.eps, weight_decay=self.weight_decay)
        if len(self.betas) != 2 or not all(0 <= beta < 1 for beta in self.betas):
            raise ValueError(f"betas must be two numbers from 0 to below 1, not {self.betas}")


class FusedAdam(Optimizer):
    """Adam, whose weight decay is added to the gradient. Its moments are at least float32."""

    betas, eps = setting("betas"), setting("eps")
    _is_decoupled: ClassVar[bool] = False

    def __init__(
        self,
        params: Any,
        lr: float = 1e-3,
        betas: tuple[float, float] = (0.9, 0.999),
        eps: float = 1e-8,
        weight_decay: float = 0,
        amsgrad: bool = False,
        *,
        maximize: bool = False,
    ) -> None:
        super().__init__(params, _Settings(lr, betas, eps, weight_decay, maximize))
        if any(param.dtype.kind == "c" for param in self.params):
            raise ValueError(f"{type(self).__name__} does not support complex parameters")
        self.moments = {
            name: [lf.zeros_like(p, wide(p)) for p in self.params]
            for name in _MOMENTS[: 2 + amsgrad]
        }
        self.steps = lf.zeros((), lf.int64, device=self.device)

    def step(self, grads: Any, grad_scale: lf.Tensor | float | None = None) -> None:
        state = self.params, list(self.moments.values()), self.steps
        _step(*state, self.gradients(grads), grad_scale, self._settings(), self._is_decoupled)

    def state_dict(self) -> dict[str, Any]:
        """Return the settings, and copies of the moments and of the count of steps."""
        moments = {name: [x.copy() for x in each] for name, each in self.moments.items()}
        return self._settings_state() | {"steps": self.steps.copy()} | moments

    def load_state_dict(self, state_dict: Mapping[str, Any]) -> None:
        """Go on from what `state_dict` gave. If that does not fit, nothing changes."""
        saved = self._saved_settings(state_dict, "steps", *_MOMENTS[:2])
        names = [name for name in _MOMENTS if name in state_dict]
        moments = {name: self._saved_buffers(state_dict, name, are_wide=True) for name in names}
        self.steps[...] = int(state_dict["steps"])
        self.moments = moments
        self._adopt(saved)


class FusedAdamW(FusedAdam):
    """Adam, whose weight decay shrinks the parameters themselves."""

    _is_decoupled = True

    def __init__(
        self,
        params: Any,
        lr: float = 1e-3,
        betas: tuple[float, float] = (0.9, 0.999),
        eps: float = 1e-8,
        weight_decay: float = 1e-2,
        amsgrad: bool = False,
        *,
        maximize: bool = False,
    ) -> None:
        super().__init__(params, lr, betas, eps, weight_decay, amsgrad, maximize=maximize)


@lf.compile
def _step(
    params: Tensors,
    moments: list[Tensors],
    steps: lf.Tensor,
    grads: list[Tensors],
    grad_scale: Any,
    settings: list[_Settings],
    is_decoupled: bool,
) -> None:
    count = steps + 1
    for at, own, (lr, betas, eps, weight_decay, maximize) in groups(params, grads, settings):
        (beta1, beta2), decays = betas, bool(weight_decay != 0)
        corrected = lr / (1 - beta1**count), 1 / lf.sqrt(1 - beta2**count)
        shrinking = 1 - lr * weight_decay if is_decoupled else weight_decay
        numbers = *corrected, 1 - beta1, beta2, 1 - beta2, eps, shrinking
        for number, p, g, converted in descents(params[at], own, grad_scale, maximize, numbers):
            rate, unbias, admit, keep_square, admit_square, floor, decay = converted
            if decays:
                p, g = (p * decay, g) if is_decoupled else (p, g + decay * p)
            mean, square, *peaks = (each[at.start + number] for each in moments)
            mean[...] = mean + admit * (g - mean)
            square[...] = keep_square * square + admit_square * g * g
            for peak in peaks:
                peak[...] = square = lf.maximum(peak, square)
            params[at.start + number][...] = p - rate * mean / (lf.sqrt(square) * unbias + floor)
    steps[...] = count
