"""Losses."""

from __future__ import annotations

from typing import Any

import lazyframe as lf
from lazyframe.nn.module import Module


class _Loss(Module):
    def __init__(self, reduction: str = "mean") -> None:
        if reduction not in ("mean", "sum", "none"):
            raise ValueError(f'reduction must be "mean", "sum" or "none", not {reduction!r}')
        self.reduction = reduction

    def _reduce(self, losses: lf.Tensor) -> lf.Tensor:
        if self.reduction == "none":
            return losses
        return lf.mean(losses) if self.reduction == "mean" else lf.sum(losses)


class MSELoss(_Loss):
    """The squared difference."""

    def forward(self, input: Any, target: Any) -> lf.Tensor:
        return self._reduce(lf.square(lf.subtract(input, target)))


class CrossEntropyLoss(_Loss):
    """The cross entropy of logits, whose classes are on axis 1, and labels or probabilities."""

    weight: lf.Tensor | None

    def __init__(
        self,
        weight: Any = None,
        *,
        ignore_index: int = -100,
        reduction: str = "mean",
        label_smoothing: float = 0.0,
    ) -> None:
        super().__init__(reduction)
        if not 0 <= label_smoothing <= 1:
            raise ValueError(f"label_smoothing must be from 0 to 1, not {label_smoothing}")
        self.register_buffer("weight", None if weight is None else lf.asarray(weight))
        self.ignore_index, self.label_smoothing = ignore_index, label_smoothing

    def forward(self, input: Any, target: Any) -> lf.Tensor:
        logits, target = lf.asarray(input), lf.asarray(target)
        axis = min(1, logits.ndim - 1)
        surprise = -lf.special.log_softmax(lf.moveaxis(logits, axis, -1), axis=-1)
        weight = lf.asarray(1 if self.weight is None else self.weight, surprise.dtype)
        has_labels = lf.isdtype(target.dtype, "integral")
        wanted = surprise.shape[:-1] if has_labels else logits.shape
        if target.shape != wanted:
            raise lf.ShapeError(
                f"logits of shape {logits.shape} need targets of {wanted}, not {target.shape}",
                remedy="Give an integer label for each example, or a probability for each class.",
            )
        if not has_labels:
            shares = lf.moveaxis(target, axis, -1)
            return self._reduce(self._smoothed(shares * surprise * weight, surprise * weight))
        labels = target.astype(lf.int64)
        counts, classes = labels != self.ignore_index, surprise.shape[-1]
        error = IndexError(f"a label is out of bounds for {classes} classes")
        lf.check(~counts | ((labels >= 0) & (labels < classes)), error)
        is_true = (labels[..., None] == lf.arange(classes)) & counts[..., None]
        weighted = surprise * weight
        losses = lf.where(counts, self._smoothed(lf.where(is_true, weighted, 0), weighted), 0)
        if self.reduction != "mean":
            return self._reduce(losses)
        wide = lf.promote_types(losses.dtype, lf.float32)  # half precision cannot count far
        total = lf.sum(counts if self.weight is None else is_true * weight, dtype=wide)
        return (lf.sum(losses, dtype=wide) / total).astype(losses.dtype)

    def _smoothed(self, terms: lf.Tensor, uniform_terms: lf.Tensor) -> lf.Tensor:
        losses, share = lf.sum(terms, axis=-1), self.label_smoothing
        return (1 - share) * losses + share * lf.mean(uniform_terms, axis=-1) if share else losses
