"""Schedules of the learning rate. Their state is in tensors, so nothing is traced again."""

import contextlib
import math
from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import Any

import lazyframe as lf
from optim.base import Optimizer
from optim.updates import require_keys


class LRScheduler:
    """The base of schedules. A subclass sets its attributes, calls this, and defines `rate`."""

    def __init__(self, optimizer: Optimizer) -> None:
        self.optimizer = optimizer
        if optimizer.schedule is None:
            self._start_from(self.get_last_lr())
        self.last_epoch = lf.zeros((), lf.int64, device=optimizer.device)
        for group in optimizer.param_groups:
            group["lr"] = lf.zeros((), lf.float64, device=optimizer.device)
        optimizer.schedule = self
        self._move_to(self.last_epoch)

    @property
    def base_lr(self) -> Any:
        """The optimizer's rate before its first schedule, or a tensor with that of each group."""
        return self.optimizer.initial_lr

    def rate(self, epoch: Any) -> Any:
        """Return the rate after a number of calls of `step`, which is a 0-d tensor."""
        raise NotImplementedError

    def step(self) -> None:
        """Give the optimizer the next rate. It may be called inside or outside `compile`."""
        if self.optimizer.schedule is not self:
            raise RuntimeError("the optimizer has a newer schedule: join them with SequentialLR")
        self._move_to(self.last_epoch + 1)

    def get_last_lr(self) -> list[float]:
        """Return the present rate of each group."""
        return [float(group["lr"]) for group in self.optimizer.param_groups]

    def state_dict(self) -> dict[str, Any]:
        """Return the count of steps and the first rate. Other settings are the constructor's."""
        return {"last_epoch": int(self.last_epoch), "base_lr": lf.asarray(self.base_lr).tolist()}

    def load_state_dict(self, state_dict: Mapping[str, Any]) -> None:
        """Go on from what `state_dict` gave."""
        require_keys(state_dict, ["last_epoch", "base_lr"], self)
        self._start_from(lf.ravel(state_dict["base_lr"]).tolist())
        self._move_to(lf.full_like(self.last_epoch, int(state_dict["last_epoch"])))

    def _start_from(self, rates: list[float]) -> None:
        if len(rates) != (count := len(self.optimizer.param_groups)):
            raise ValueError(f"the state has rates for {len(rates)} groups, not {count}")
        device = self.optimizer.device
        self.optimizer.initial_lr = lf.asarray(rates, device=device) if rates[1:] else rates[0]

    def _move_to(self, epoch: lf.Tensor) -> None:
        self.optimizer.set_lr(self.rate(epoch))
        self.last_epoch[...] = epoch


def _positive(count: int, name: str) -> int:
    if not count > 0:
        raise ValueError(f"{name} must be positive, not {count}")
    return count


class StepLR(LRScheduler):
    """A rate that is multiplied by `gamma` after each `step_size` steps."""

    def __init__(self, optimizer: Optimizer, step_size: int, gamma: float = 0.1) -> None:
        self.step_size, self.gamma = _positive(step_size, "step_size"), gamma
        super().__init__(optimizer)

    def rate(self, epoch: Any) -> Any:
        return self.base_lr * self.gamma ** (epoch // self.step_size)


class ExponentialLR(StepLR):
    """A rate that is multiplied by `gamma` at each step."""

    def __init__(self, optimizer: Optimizer, gamma: float) -> None:
        super().__init__(optimizer, 1, gamma)


class MultiStepLR(LRScheduler):
    """A rate that is multiplied by `gamma` at each milestone."""

    def __init__(self, optimizer: Optimizer, milestones: Iterable[int], gamma: float = 0.1) -> None:
        self.milestones, self.gamma = tuple(milestones), gamma
        super().__init__(optimizer)

    def rate(self, epoch: Any) -> Any:
        return self.base_lr * self.gamma ** sum(epoch >= each for each in self.milestones)


class LinearLR(LRScheduler):
    """A rate whose factor goes from one value to another in a straight line, and stays there."""

    def __init__(
        self,
        optimizer: Optimizer,
        start_factor: float = 1 / 3,
        end_factor: float = 1.0,
        total_iters: int = 5,
    ) -> None:
        self.start_factor, self.end_factor = start_factor, end_factor
        self.total_iters = _positive(total_iters, "total_iters")
        super().__init__(optimizer)

    def rate(self, epoch: Any) -> Any:
        done = lf.minimum(epoch / self.total_iters, 1)
        return self.base_lr * ((1 - done) * self.start_factor + done * self.end_factor)


class CosineAnnealingLR(LRScheduler):
    """A rate that follows a cosine, and reaches `eta_min` after `T_max` steps."""

    def __init__(self, optimizer: Optimizer, T_max: int, eta_min: float = 0.0) -> None:
        self.T_max, self.eta_min = _positive(T_max, "T_max"), eta_min
        super().__init__(optimizer)

    def rate(self, epoch: Any) -> Any:
        share = (1 + lf.cos(math.pi * epoch / self.T_max)) / 2
        return self.eta_min + (self.base_lr - self.eta_min) * share


class LambdaLR(LRScheduler):
    """A rate whose factor is a function of the step: of an int, or inside `compile` of a tensor."""

    def __init__(self, optimizer: Optimizer, lr_lambda: Callable[[Any], Any]) -> None:
        self.lr_lambda = lr_lambda
        super().__init__(optimizer)

    def rate(self, epoch: Any) -> Any:
        with contextlib.suppress(lf.TraceError):
            epoch = int(epoch)
        return self.base_lr * self.lr_lambda(epoch)


class SequentialLR(LRScheduler):
    """Schedules in turn. At each milestone the next one starts from its beginning."""

    def __init__(
        self, optimizer: Optimizer, schedulers: Sequence[LRScheduler], milestones: Sequence[int]
    ) -> None:
        if len(schedulers) != len(milestones) + 1:
            raise ValueError(f"{len(schedulers)} schedules need one milestone fewer: {milestones}")
        if any(each.optimizer is not optimizer for each in schedulers):
            raise ValueError("the schedules must all belong to the optimizer")
        self.schedulers, self.milestones = tuple(schedulers), tuple(milestones)
        super().__init__(optimizer)

    def rate(self, epoch: Any) -> Any:
        rate = self.schedulers[0].rate(epoch)
        for start, later in zip(self.milestones, self.schedulers[1:], strict=True):
            rate = lf.where(epoch >= start, later.rate(lf.maximum(epoch - start, 0)), rate)
        return rate
