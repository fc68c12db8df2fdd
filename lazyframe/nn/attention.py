"""Attention."""

import functools
import math
import operator
from collections.abc import Sequence
from typing import Any

import lazyframe as lf
from lazyframe.nn.common import delivered, filled, require_rank, require_shape, widened
from lazyframe.nn.init import xavier_normal_, xavier_uniform_
from lazyframe.nn.layers import Linear, dropout, linear, probability
from lazyframe.nn.module import Module


def _mask(mask: Any) -> lf.Tensor:
    if (tensor := lf.asarray(mask)).dtype.kind in "iuc":
        raise lf.DTypeError(f"a mask is boolean or floating point, not {tensor.dtype}")
    return tensor


def _causal(query: lf.Tensor, key: lf.Tensor) -> lf.Tensor:
    asking, offered = (lf.arange(x.shape[-2], device=x.device) for x in (query, key))
    return asking[:, None] >= offered


def _weights(
    query: lf.Tensor, key: lf.Tensor, masks: Sequence[lf.Tensor], scale: float | None = None
) -> lf.Tensor:
    """Return each query's shares of the keys. A mask is added, or is true where one may look."""
    factor = 1 / math.sqrt(query.shape[-1] or 1) if scale is None else scale
    scores = (widened(query) @ widened(key).mT) * factor
    for mask in masks:
        is_boolean = mask.dtype == lf.bool
        scores = lf.where(mask, scores, -math.inf) if is_boolean else scores + mask
    # Not `softmax`, since a query that may look at nothing is to give zeros.
    peak = lf.stop_gradient(scores.max(-1, keepdims=True, initial=None if scores.size else 0))
    sees_nothing = peak == -math.inf
    shares = lf.exp(scores - lf.where(sees_nothing, 0, peak))
    total = lf.where(sees_nothing, 1, lf.sum(shares, -1, keepdims=True))
    return delivered(shares * (1 / total), query)


def scaled_dot_product_attention(
    query: Any,
    key: Any,
    value: Any,
    attn_mask: Any = None,
    dropout_p: float = 0.0,
    is_causal: bool = False,
    *,
    scale: float | None = None,
    enable_gqa: bool = False,
) -> lf.Tensor:
    """Return `softmax(scale * query @ key.mT + mask) @ value`. A true mask allows a key."""
    q, k, v = lf.asarray(query), lf.asarray(key), lf.asarray(value)
    if enable_gqa:
        if any(q.shape[-3] % x.shape[-3] for x in (k, v)):
            raise lf.ShapeError(f"the heads of {k.shape} and {v.shape} must divide {q.shape[-3]}")
        k, v = (lf.repeat(x, q.shape[-3] // x.shape[-3], -3) for x in (k, v))
    masks = ([] if attn_mask is None else [_mask(attn_mask)]) + [_causal(q, k)] * is_causal
    return dropout(_weights(q, k, masks, scale), dropout_p) @ v


class MultiheadAttention(Module):
    """Attention in several heads. Here, as in PyTorch, a true mask forbids a key."""

    def __init__(
        self,
        embed_dim: int,
        num_heads: int,
        dropout: float = 0.0,
        bias: bool = True,
        add_bias_kv: bool = False,
        add_zero_attn: bool = False,
        kdim: int | None = None,
        vdim: int | None = None,
        batch_first: bool = False,
        device: object = None,
        dtype: Any = None,
    ) -> None:
        if num_heads < 1 or embed_dim % num_heads:
            raise ValueError(f"num_heads={num_heads} must divide embed_dim={embed_dim}")
        self.embed_dim, self.num_heads, self.head_dim = embed_dim, num_heads, embed_dim // num_heads
        self.kdim, self.vdim = kdim or embed_dim, vdim or embed_dim
        self.dropout, self.batch_first = probability(dropout), batch_first
        self.add_zero_attn = add_zero_attn

        zeros = functools.partial(filled, value=0, device=device, dtype=dtype)
        is_packed = self.kdim == self.vdim == embed_dim
        self.q_proj_weight, self.k_proj_weight, self.v_proj_weight = (
            None if is_packed else xavier_uniform_(zeros((embed_dim, size)))
            for size in (embed_dim, self.kdim, self.vdim)
        )
        packed = 3 * embed_dim
        self.in_proj_weight = xavier_uniform_(zeros((packed, embed_dim))) if is_packed else None
        self.in_proj_bias = zeros(packed) if bias else None
        self.out_proj = Linear(embed_dim, embed_dim, False, device, dtype)
        self.out_proj.bias = zeros(embed_dim) if bias else None
        self.bias_k, self.bias_v = (
            xavier_normal_(zeros((1, 1, embed_dim))) if add_bias_kv else None for _ in "kv"
        )

    def forward(
        self,
        query: Any,
        key: Any,
        value: Any,
        key_padding_mask: Any = None,
        need_weights: bool = True,
        attn_mask: Any = None,
        average_attn_weights: bool = True,
        is_causal: bool = False,
    ) -> tuple[lf.Tensor, lf.Tensor | None]:
        """Return the result, and with `need_weights` the shares of the keys."""
        inputs = [lf.asarray(x) for x in (query, key, value)]
        require_rank(inputs[0], [2, 3], "MultiheadAttention")
        time = -2 if self.batch_first else 0
        q, k, v = (lf.moveaxis(x, time, -2) for x in self._projected(inputs))
        require_shape(k, (*q.shape[:-2], *v.shape[-2:]), "with the batch first, the projected key")
        require_shape(v, k.shape, "with the batch first, the projected value")
        masks = self._masks(q, k, attn_mask, key_padding_mask)
        masks += [_causal(q, k)] * (is_causal and attn_mask is None)

        extras = [] if self.bias_k is None else [(self.bias_k, self.bias_v)]
        for extra in extras + [(0, 0)] * self.add_zero_attn:  # a last key that all may look at
            k, v = map(_with_last_row, (k, v), extra)
            margin = {-1: (0, 1)}
            masks = [lf.pad(x, margin, constant_values=x.dtype == lf.bool) for x in masks]

        heads = self.num_heads, self.head_dim
        q, k, v = (x.reshape(*x.shape[:-1], *heads).swapaxes(-2, -3) for x in (q, k, v))
        weights = dropout(_weights(q, k, masks), self.dropout, self.training)
        mixed = lf.moveaxis((weights @ v).swapaxes(-2, -3), -3, -3 if self.batch_first else 0)
        result = self.out_proj(mixed.reshape(inputs[0].shape))
        if not need_weights:
            return result, None
        return result, lf.mean(weights, -3) if average_attn_weights else weights

    def _projected(self, inputs: list[lf.Tensor]) -> Sequence[lf.Tensor]:
        packed, bias = self.in_proj_weight, self.in_proj_bias
        if packed is not None and all(map(operator.is_, inputs, inputs[1:])):
            return lf.split(linear(inputs[0], packed, bias), 3, -1)
        apart = self.q_proj_weight, self.k_proj_weight, self.v_proj_weight
        weights = apart if packed is None else lf.split(packed, 3)
        return list(map(linear, inputs, weights, [None] * 3 if bias is None else lf.split(bias, 3)))

    def _masks(self, q: lf.Tensor, k: lf.Tensor, pairs: Any, padding: Any) -> list[lf.Tensor]:
        """Return the masks as `_weights` takes them, for scores (..., heads, queries, keys)."""
        masks, batch, grid = [], q.shape[:-2], (q.shape[-2], k.shape[-2])
        if pairs is not None and (mask := _mask(pairs)).ndim == 3:
            require_shape(mask, (math.prod(batch) * self.num_heads, *grid), "attn_mask")
            masks.append(mask.reshape(*batch, self.num_heads, *grid))
        elif pairs is not None:
            require_shape(mask, grid, "attn_mask")
            masks.append(mask)
        if padding is not None:
            require_shape(padding, k.shape[:-1], "key_padding_mask")
            masks.append(_mask(padding)[..., None, None, :])
        return [~mask if mask.dtype == lf.bool else mask for mask in masks]


def _with_last_row(x: lf.Tensor, row: Any) -> lf.Tensor:
    last = lf.asarray(row, x.dtype, device=x.device).reshape(1, -1)
    return lf.concatenate([x, lf.broadcast_to(last, (*x.shape[:-2], 1, x.shape[-1]))], -2)
