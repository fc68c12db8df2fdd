"""Discrete Fourier transforms, with NumPy's conventions."""

from typing import Any

from lazyframe import functions as f
from lazyframe.dtypes import COMPLEX, COMPLEX64, FLOAT64, INEXACT, promote, widened
from lazyframe.errors import DTypeError, ShapeError
from lazyframe.functions.folding import require_choice
from lazyframe.functions.shaping import along
from lazyframe.primitives.fft import OPPOSITE_NORMS, Fourier
from lazyframe.shapes import as_axes, as_axis, as_shape
from lazyframe.tensor.operands import ArrayLike, as_node, as_tensor, deliver
from lazyframe.tensor.storage import read
from lazyframe.tensor.tensor import Tensor

__all__ = [
    "fft", "fft2", "fftfreq", "fftn", "fftshift", "hfft", "ifft", "ifft2", "ifftn", "ifftshift",
    "ihfft", "irfft", "irfft2", "irfftn", "rfft", "rfft2", "rfftfreq", "rfftn",
]  # fmt: skip


def _norm(norm: str | None) -> str:
    require_choice(norm, [None, *OPPOSITE_NORMS], "norm")
    return norm or "backward"


def _along_one(
    kind: Any, a: ArrayLike, n: int | None, axis: int, norm: str | None, out: Any = None
) -> Tensor:
    x = as_tensor(a)
    axis = as_axis(axis, x.ndim)
    length = x.shape[axis]
    (size,) = as_shape(n if n is not None else 2 * (length - 1) if kind == "irfft" else length)
    if size < 1:
        raise ShapeError(f"there is no transform of {size} points")
    if kind == "rfft" and x.dtype in COMPLEX:
        raise DTypeError(f"rfft takes real numbers, not {x.dtype}", remedy="Use fft.")
    needed = size // 2 + 1 if kind == "irfft" else size
    x = f.pad(x, {axis: (0, needed - length)}) if length < needed else along(x, axis, slice(needed))
    dtype = widened(x.dtype) if x.dtype in INEXACT else FLOAT64
    node = as_node(x, dtype if kind == "rfft" else promote((dtype, COMPLEX64)))
    return deliver(Fourier(kind, size, axis, _norm(norm))(node), out)


def _along_several(
    kind: str, a: ArrayLike, s: Any, axes: Any, norm: str | None, out: Any
) -> Tensor:
    """Transform axis by axis. Only the last is halved by a real transform."""
    x = as_tensor(a)
    axes = as_shape(range(-(x.ndim if s is None else len(s)), 0) if axes is None else axes)
    if s is not None and len(s) != len(axes):
        raise ShapeError(f"the sizes {s} do not suit the axes {axes}")
    steps = [
        (kind if i == len(axes) - 1 else kind.replace("r", ""), None if s is None else s[i], axis)
        for i, axis in enumerate(axes)
    ]
    if kind == "irfft" and s is not None and len({as_axis(i, x.ndim) for i in axes}) == len(s) > 1:
        used = s[-1] // 2 + 1 if s[-1] and s[-1] > 0 else None  # the rest needs no transform
        x = along(x, as_axis(axes[-1], x.ndim), slice(used))
    for own, n, axis in steps if kind == "irfft" else reversed(steps):
        x = _along_one(own, x, x.shape[axis] if n == -1 else n, axis, norm)
    return deliver(read(x), out)


def fft(
    a: ArrayLike, n: int | None = None, axis: int = -1, norm: str | None = None, out: Any = None
) -> Tensor:
    """Return the transform, along one axis."""
    return _along_one("fft", a, n, axis, norm, out)


def ifft(
    a: ArrayLike, n: int | None = None, axis: int = -1, norm: str | None = None, out: Any = None
) -> Tensor:
    """Return the inverse transform, along one axis."""
    return _along_one("ifft", a, n, axis, norm, out)


def rfft(
    a: ArrayLike, n: int | None = None, axis: int = -1, norm: str | None = None, out: Any = None
) -> Tensor:
    """Return the first half of the transform of real numbers, along one axis."""
    return _along_one("rfft", a, n, axis, norm, out)


def irfft(
    a: ArrayLike, n: int | None = None, axis: int = -1, norm: str | None = None, out: Any = None
) -> Tensor:
    """Return the real numbers whose `rfft` is `a`, along one axis."""
    return _along_one("irfft", a, n, axis, norm, out)


def hfft(
    a: ArrayLike, n: int | None = None, axis: int = -1, norm: str | None = None, out: Any = None
) -> Tensor:
    """Return the real transform of a Hermitian signal, from its first half."""
    return irfft(as_tensor(a).conj(), n, axis, OPPOSITE_NORMS[_norm(norm)], out)


def ihfft(
    a: ArrayLike, n: int | None = None, axis: int = -1, norm: str | None = None, out: Any = None
) -> Tensor:
    """Return the half signal whose `hfft` is `a`."""
    return deliver(read(rfft(a, n, axis, OPPOSITE_NORMS[_norm(norm)]).conj()), out)


def fftn(
    a: ArrayLike, s: Any = None, axes: Any = None, norm: str | None = None, out: Any = None
) -> Tensor:
    """Return `fft` along several axes, by default all."""
    return _along_several("fft", a, s, axes, norm, out)


def ifftn(
    a: ArrayLike, s: Any = None, axes: Any = None, norm: str | None = None, out: Any = None
) -> Tensor:
    """Return `ifft` along several axes, by default all."""
    return _along_several("ifft", a, s, axes, norm, out)


def rfftn(
    a: ArrayLike, s: Any = None, axes: Any = None, norm: str | None = None, out: Any = None
) -> Tensor:
    """Return `rfft` along several axes, by default all."""
    return _along_several("rfft", a, s, axes, norm, out)


def irfftn(
    a: ArrayLike, s: Any = None, axes: Any = None, norm: str | None = None, out: Any = None
) -> Tensor:
    """Return `irfft` along several axes, by default all."""
    return _along_several("irfft", a, s, axes, norm, out)


def fft2(
    a: ArrayLike, s: Any = None, axes: Any = (-2, -1), norm: str | None = None, out: Any = None
) -> Tensor:
    """Return `fft` along two axes."""
    return _along_several("fft", a, s, axes, norm, out)


def ifft2(
    a: ArrayLike, s: Any = None, axes: Any = (-2, -1), norm: str | None = None, out: Any = None
) -> Tensor:
    """Return `ifft` along two axes."""
    return _along_several("ifft", a, s, axes, norm, out)


def rfft2(
    a: ArrayLike, s: Any = None, axes: Any = (-2, -1), norm: str | None = None, out: Any = None
) -> Tensor:
    """Return `rfft` along two axes."""
    return _along_several("rfft", a, s, axes, norm, out)


def irfft2(
    a: ArrayLike, s: Any = None, axes: Any = (-2, -1), norm: str | None = None, out: Any = None
) -> Tensor:
    """Return `irfft` along two axes."""
    return _along_several("irfft", a, s, axes, norm, out)


def fftfreq(n: int, d: ArrayLike = 1.0, device: object = None, *, dtype: Any = None) -> Tensor:
    """Return the frequencies of `fft` for `n` samples that are `d` apart."""
    counts = f.arange(n, device=device)
    return f.asarray(f.where(counts < (n + 1) // 2, counts, counts - n) * (1.0 / (n * d)), dtype)


def rfftfreq(n: int, d: ArrayLike = 1.0, device: object = None, *, dtype: Any = None) -> Tensor:
    """Return the frequencies of `rfft` for `n` samples that are `d` apart."""
    return f.asarray(f.arange(n // 2 + 1, device=device) * (1.0 / (n * d)), dtype)


def _rolled_by_half(a: ArrayLike, axes: Any, sign: int) -> Tensor:
    x = as_tensor(a)
    axes = as_axes(axes, x.ndim)
    return f.roll(x, [sign * (x.shape[axis] // 2) for axis in axes], axes)


def fftshift(x: ArrayLike, axes: Any = None) -> Tensor:
    """Move the zero frequency to the middle."""
    return _rolled_by_half(x, axes, 1)


def ifftshift(x: ArrayLike, axes: Any = None) -> Tensor:
    """Undo `fftshift`."""
    return _rolled_by_half(x, axes, -1)
