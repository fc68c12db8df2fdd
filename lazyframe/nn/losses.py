"""Losses. Half precision is computed in float32, and rounded once."""

import warnings
from typing import Any

import lazyframe as lf
from lazyframe.nn.activations import logsigmoid
from lazyframe.nn.common import flat_at_zero, floating, require_choice, require_shape, widened
from lazyframe.nn.module import Module

_REDUCTIONS = ["mean", "sum", "none"]


def _reduced(losses: lf.Tensor, reduction: str, *inputs: Any, count: Any = None) -> lf.Tensor:
    """Return the mean, the sum or all of some losses, in the dtype of the inputs."""
    require_choice(reduction, _REDUCTIONS, "reduction")
    if reduction != "none":
        total = lf.sum(losses)
        losses = total if reduction == "sum" else total / (losses.size if count is None else count)
    dtypes = (floating(x).dtype for x in inputs if not isinstance(x, int | float))
    return losses.astype(lf.result_type(*dtypes), copy=False)


def _beside(x: lf.Tensor, target: Any) -> lf.Tensor:
    """Return a target in at least float32. Python numbers and integers take the dtype of `x`."""
    if isinstance(target, int | float) or lf.asarray(target).dtype.kind in "biu":
        return lf.asarray(target, x.dtype, device=x.device)
    return widened(target)


def _difference(input: Any, target: Any) -> lf.Tensor:
    y = _beside(x := widened(input), target)
    if (difference := x - y).size > max(x.size, y.size):
        message = f"an input of {x.shape} and a target of {y.shape} broadcast to {difference.shape}"
        warnings.warn(f"{message}: give them one shape, unless you mean all pairs", stacklevel=3)
    return difference


def mse_loss(input: Any, target: Any, *, reduction: str = "mean") -> lf.Tensor:
    """Return the squared difference."""
    return _reduced(lf.square(_difference(input, target)), reduction, input, target)


def l1_loss(input: Any, target: Any, *, reduction: str = "mean") -> lf.Tensor:
    """Return the absolute difference."""
    return smooth_l1_loss(input, target, reduction=reduction, beta=0)


def _huber(input: Any, target: Any, width: float) -> lf.Tensor:
    """Return the absolute difference, rounded off within `width` of zero."""
    if width < 0:
        raise ValueError(f"beta and delta must not be negative, and one is {width}")
    gap = abs(flat_at_zero(_difference(input, target)))
    return lf.where(gap < width, 0.5 * gap * gap / width, gap - 0.5 * width) if width else gap


def smooth_l1_loss(
    input: Any, target: Any, *, reduction: str = "mean", beta: float = 1.0
) -> lf.Tensor:
    """Return the absolute difference, made a parabola within `beta` of zero."""
    return _reduced(_huber(input, target, beta), reduction, input, target)


def huber_loss(input: Any, target: Any, reduction: str = "mean", delta: float = 1.0) -> lf.Tensor:
    """Return half the squared difference, made straight beyond `delta`."""
    return _reduced(delta * _huber(input, target, delta), reduction, input, target)


def binary_cross_entropy(
    input: Any, target: Any, weight: Any = None, *, reduction: str = "mean"
) -> lf.Tensor:
    """Return the cross entropy of probabilities, with logarithms of at least -100."""
    p, y = widened(input), widened(target)
    require_shape(y, p.shape, "the target")
    lf.check((p >= 0) & (p <= 1), ValueError("binary_cross_entropy needs inputs from 0 to 1"))
    losses = _binary_surprise(p, y.astype(p.dtype))
    return _reduced(losses if weight is None else losses * weight, reduction, input)


def _clamped_logs(p: lf.Tensor) -> tuple[lf.Tensor, lf.Tensor]:
    return lf.maximum(lf.log(p), -100), lf.maximum(lf.log1p(-p), -100)


@lf.custom_jvp
def _binary_surprise(p: lf.Tensor, y: lf.Tensor) -> lf.Tensor:
    yes, no = _clamped_logs(p)
    return -(y * yes + (1 - y) * no)


@_binary_surprise.defjvp
def _binary_slope(primals: Any, tangents: Any) -> tuple[lf.Tensor, lf.Tensor]:
    """As in PyTorch, the slope stays finite at probabilities of 0 and 1."""
    (p, y), (dp, dy), (yes, no) = primals, tangents, _clamped_logs(primals[0])
    return _binary_surprise(p, y), (p - y) / lf.maximum(p * (1 - p), 1e-12) * dp + (no - yes) * dy


def binary_cross_entropy_with_logits(
    input: Any, target: Any, weight: Any = None, *, reduction: str = "mean", pos_weight: Any = None
) -> lf.Tensor:
    """Return `binary_cross_entropy` of the sigmoid, without its underflow."""
    x, y = widened(input), widened(target)
    require_shape(y, x.shape, "the target")
    losses = (1 - y) * x - logsigmoid(x) * (1 if pos_weight is None else 1 + (pos_weight - 1) * y)
    return _reduced(losses if weight is None else losses * weight, reduction, input)


def kl_div(
    input: Any, target: Any, *, reduction: str = "mean", log_target: bool = False
) -> lf.Tensor:
    """Return the divergence of log-probabilities from a target. "batchmean" is a reduction too."""
    x, y = widened(input), widened(target)
    losses = lf.exp(y) * (y - x) if log_target else lf.special.xlogy(y, y) - y * x
    if reduction == "batchmean":
        return _reduced(losses, "mean", input, target, count=len(x) if x.ndim else 1)
    return _reduced(losses, reduction, input, target)


def _class_loss(
    input: Any, target: Any, weight: Any, ignored: int, reduction: str, smoothing: float | None
) -> lf.Tensor:
    """Return the cross entropy of logits, or without a `smoothing` that of log-probabilities."""
    x, target, has_logits = widened(input), lf.asarray(target), smoothing is not None
    axis = min(1, x.ndim - 1)
    scores = lf.moveaxis(x, axis, -1)
    surprise = -(lf.special.log_softmax(scores, axis=-1) if has_logits else scores)
    classes = surprise.shape[-1]
    if weight is not None:
        require_shape(weight := lf.asarray(weight, x.dtype), (classes,), "the weight")
        surprise = surprise * weight
    has_labels = lf.isdtype(target.dtype, "integral")
    wanted = surprise.shape[:-1] if has_labels or not has_logits else x.shape
    if target.shape != wanted or not (has_labels or has_logits):
        raise lf.ShapeError(
            f"scores of shape {x.shape} do not suit {target.dtype} targets of {target.shape}",
            remedy="Give an integer label for each example, or a probability for each class.",
        )

    def smoothed(terms: lf.Tensor) -> lf.Tensor:
        losses = lf.sum(terms, axis=-1)
        return (1 - smoothing) * losses + smoothing * lf.mean(surprise, -1) if smoothing else losses

    if not has_labels:
        return _reduced(smoothed(lf.moveaxis(target, axis, -1) * surprise), reduction, input)
    labels = target.astype(lf.int64)
    counts = labels != ignored
    error = IndexError(f"a label is out of bounds for {classes} classes")
    lf.check(~counts | ((labels >= 0) & (labels < classes)), error)
    is_true = (labels[..., None] == lf.arange(classes, device=x.device)) & counts[..., None]
    losses = lf.where(counts, smoothed(lf.where(is_true, surprise, 0)), 0)
    total = lf.sum(counts if weight is None else is_true * weight, dtype=x.dtype)
    return _reduced(losses, reduction, input, count=total)


def nll_loss(
    input: Any,
    target: Any,
    weight: Any = None,
    *,
    ignore_index: int = -100,
    reduction: str = "mean",
) -> lf.Tensor:
    """Return minus the log-probability of each label. The classes are on axis 1."""
    return _class_loss(input, target, weight, ignore_index, reduction, smoothing=None)


def _smoothing(share: float) -> float:
    if not 0 <= share <= 1:
        raise ValueError(f"label_smoothing must be from 0 to 1, not {share}")
    return share


def cross_entropy(
    input: Any,
    target: Any,
    weight: Any = None,
    *,
    ignore_index: int = -100,
    reduction: str = "mean",
    label_smoothing: float = 0.0,
) -> lf.Tensor:
    """Return the cross entropy of logits, with classes on axis 1, and labels or probabilities."""
    return _class_loss(input, target, weight, ignore_index, reduction, _smoothing(label_smoothing))


class _Loss(Module):
    def __init__(self, reduction: str = "mean") -> None:
        require_choice(reduction, _REDUCTIONS, "reduction")
        self.reduction = reduction


class MSELoss(_Loss):
    """The squared difference."""

    def forward(self, input: Any, target: Any) -> lf.Tensor:
        return mse_loss(input, target, reduction=self.reduction)


class L1Loss(_Loss):
    """The absolute difference."""

    def forward(self, input: Any, target: Any) -> lf.Tensor:
        return l1_loss(input, target, reduction=self.reduction)


class SmoothL1Loss(_Loss):
    """The absolute difference, made a parabola within `beta` of zero."""

    def __init__(self, *, reduction: str = "mean", beta: float = 1.0) -> None:
        super().__init__(reduction)
        self.beta = beta

    def forward(self, input: Any, target: Any) -> lf.Tensor:
        return smooth_l1_loss(input, target, reduction=self.reduction, beta=self.beta)


class HuberLoss(_Loss):
    """Half the squared difference, made straight beyond `delta`."""

    def __init__(self, reduction: str = "mean", delta: float = 1.0) -> None:
        super().__init__(reduction)
        self.delta = delta

    def forward(self, input: Any, target: Any) -> lf.Tensor:
        return huber_loss(input, target, self.reduction, self.delta)


class KLDivLoss(Module):
    """The divergence of log-probabilities from a target."""

    def __init__(self, *, reduction: str = "mean", log_target: bool = False) -> None:
        require_choice(reduction, [*_REDUCTIONS, "batchmean"], "reduction")
        self.reduction, self.log_target = reduction, log_target

    def forward(self, input: Any, target: Any) -> lf.Tensor:
        return kl_div(input, target, reduction=self.reduction, log_target=self.log_target)


class _WeightedLoss(_Loss):
    weight: lf.Tensor | None

    def __init__(self, weight: Any = None, *, reduction: str = "mean") -> None:
        super().__init__(reduction)
        self.register_buffer("weight", weight)


class BCELoss(_WeightedLoss):
    """The cross entropy of probabilities of yes or no."""

    def forward(self, input: Any, target: Any) -> lf.Tensor:
        return binary_cross_entropy(input, target, self.weight, reduction=self.reduction)


class BCEWithLogitsLoss(_WeightedLoss):
    """The cross entropy of logits of yes or no."""

    pos_weight: lf.Tensor | None

    def __init__(
        self, weight: Any = None, *, reduction: str = "mean", pos_weight: Any = None
    ) -> None:
        super().__init__(weight, reduction=reduction)
        self.register_buffer("pos_weight", pos_weight)

    def forward(self, input: Any, target: Any) -> lf.Tensor:
        return binary_cross_entropy_with_logits(
            input, target, self.weight, reduction=self.reduction, pos_weight=self.pos_weight
        )


class NLLLoss(_WeightedLoss):
    """Minus the log-probability of each label. The classes are on axis 1."""

    def __init__(
        self, weight: Any = None, *, ignore_index: int = -100, reduction: str = "mean"
    ) -> None:
        super().__init__(weight, reduction=reduction)
        self.ignore_index = ignore_index

    def forward(self, input: Any, target: Any) -> lf.Tensor:
        return _class_loss(input, target, self.weight, self.ignore_index, self.reduction, None)


class CrossEntropyLoss(_WeightedLoss):
    """The cross entropy of logits, whose classes are on axis 1, and labels or probabilities."""

    def __init__(
        self,
        weight: Any = None,
        *,
        ignore_index: int = -100,
        reduction: str = "mean",
        label_smoothing: float = 0.0,
    ) -> None:
        super().__init__(weight, reduction=reduction)
        self.ignore_index, self.label_smoothing = ignore_index, _smoothing(label_smoothing)

    def forward(self, input: Any, target: Any) -> lf.Tensor:
        settings = self.ignore_index, self.reduction, self.label_smoothing
        return _class_loss(input, target, self.weight, *settings)
