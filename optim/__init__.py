"""Optimizers, written as array code on lazyframe's public names."""

from typing import TYPE_CHECKING

from optim import lr_scheduler
from optim.adam import FusedAdam, FusedAdamW
from optim.gradients import GradScaler, clip_grad_norm_, clip_grad_value_
from optim.sgd import FusedSGD, fused_sgd

__all__ = [
    "FusedAdam", "FusedAdamW", "FusedSGD", "GradScaler", "clip_grad_norm_", "clip_grad_value_",
    "fused_sgd", "lr_scheduler",
]  # fmt: skip

if not TYPE_CHECKING:

    def __getattr__(name: str) -> None:
        remedy = f": use Fused{name}" if f"Fused{name}" in __all__ else ""
        raise AttributeError(f"module 'optim' has no attribute {name!r}{remedy}")
