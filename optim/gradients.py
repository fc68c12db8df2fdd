"""Keeping gradients in range: clipping them, and scaling the loss for half precision."""

import math
from collections.abc import Mapping
from typing import Any

import lazyframe as lf
from optim.base import Optimizer, trained
from optim.updates import Tensors, check_not_negative, leaves, require_keys, wide


def _gradients(grads: Any) -> Tensors:
    """Return the leaves of a tree, unless they are the parameters that PyTorch would take."""
    found = leaves(grads, "grads")
    if found and id(found[0]) in trained:
        raise ValueError("these are an optimizer's parameters: clip the gradients from lf.grad")
    return found


def clip_grad_norm_(
    grads: Any, max_norm: Any, norm_type: float = 2.0, error_if_nonfinite: bool = False
) -> lf.Tensor:
    """Scale a tree of gradients in place to a joint norm of at most `max_norm`. Return the norm."""
    if not (order := float(norm_type)) > 0:
        raise ValueError(f"norm_type must be positive, not {norm_type}")
    norm: lf.Tensor = _clip_norm(_gradients(grads), max_norm, str(order), error_if_nonfinite)
    return norm


@lf.compile
def _clip_norm(grads: Tensors, max_norm: Any, order: str, must_be_finite: bool) -> Any:
    check_not_negative(max_norm=max_norm)
    norms = [lf.linalg.vector_norm(g.astype(wide(g)), ord=float(order)) for g in grads if g.size]
    norm = lf.linalg.vector_norm(lf.stack(norms), ord=float(order)) if norms else lf.zeros(())
    if must_be_finite:
        lf.check(lf.isfinite(norm), RuntimeError("the norm of the gradients is not finite"))
    share = lf.minimum(max_norm / (norm + 1e-6), 1)
    for grad in grads:
        grad[...] = grad * share
    return norm


def clip_grad_value_(grads: Any, clip_value: Any) -> None:
    """Keep each element of a tree of gradients within `clip_value` of zero, in place."""
    check_not_negative(clip_value=clip_value)
    for grad in _gradients(grads):
        grad[...] = lf.clip(grad, -clip_value, clip_value)


class GradScaler:
    """A factor for the loss that keeps float16 gradients in range, and shrinks on overflow."""

    def __init__(
        self,
        device: object = None,
        init_scale: float = 2.0**16,
        growth_factor: float = 2.0,
        backoff_factor: float = 0.5,
        growth_interval: int = 2000,
    ) -> None:
        if not (0 < init_scale < math.inf and 0 < backoff_factor < 1 < growth_factor):
            raise ValueError(
                "init_scale must be positive, and 0 < backoff_factor < 1 < growth_factor"
            )
        self.growth_factor, self.backoff_factor = growth_factor, backoff_factor
        self.growth_interval = growth_interval
        self.grad_scale = lf.full((), init_scale, lf.float32, device=device)
        self._good_steps = lf.zeros((), lf.int64, device=device)

    def scale(self, loss: Any) -> lf.Tensor:
        """Return the loss to differentiate, in at least float32."""
        return lf.multiply(self.grad_scale, loss)

    def step(self, optimizer: Optimizer, grads: Any) -> lf.Tensor:
        """Take a step if the scaled gradients are finite, adapt the scale, and say if it did."""
        is_finite: lf.Tensor = self._step(optimizer, optimizer.gradients(grads))
        return is_finite

    @lf.compile
    def _step(self, optimizer: Optimizer, grads: list[Tensors]) -> lf.Tensor:
        scale = self.grad_scale
        is_finite = lf.all(lf.stack([lf.all(lf.isfinite(grad)) for own in grads for grad in own]))
        lf.cond(is_finite, lambda: optimizer.step(grads, scale), lambda: None)
        good_steps = lf.where(is_finite, self._good_steps + 1, 0)
        grows = good_steps >= self.growth_interval
        grown = scale * self.growth_factor
        kept = lf.where(grows & lf.isfinite(grown), grown, scale)
        scale[...] = lf.where(is_finite, kept, scale * self.backoff_factor)
        self._good_steps[...] = lf.where(grows, 0, good_steps)
        return is_finite

    def get_scale(self) -> float:
        """Return the present factor."""
        return float(self.grad_scale)

    def state_dict(self) -> dict[str, Any]:
        """Return the factor, and the count of steps since it changed."""
        return {"scale": self.get_scale(), "good_steps": int(self._good_steps)}

    def load_state_dict(self, state_dict: Mapping[str, Any]) -> None:
        """Go on from what `state_dict` gave."""
        require_keys(state_dict, ["scale", "good_steps"], self)
        self.grad_scale[...], self._good_steps[...] = state_dict["scale"], state_dict["good_steps"]
