"""Optimisers, written as array code on lazyframe's public names."""

from optim import lr_scheduler
from optim.adam import FusedAdam, FusedAdamW
from optim.gradients import GradScaler, clip_grad_norm_, clip_grad_value_
from optim.sgd import FusedSGD, fused_sgd

__all__ = [
    "FusedAdam", "FusedAdamW", "FusedSGD", "GradScaler", "clip_grad_norm_", "clip_grad_value_",
    "fused_sgd", "lr_scheduler",
]  # fmt: skip
