"""Scaled dot-product attention."""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import Any

from rushlight.core.engine import grad as gradients_of
from rushlight.core.modes import is_grad_enabled
from rushlight.core.nodes import Gradients
from rushlight.core.primitive import Call, Primitive
from rushlight.core.tensor import Tensor
from rushlight.kernels import Kernels
from rushlight.ops.base import function
from rushlight.ops.dropout import seeded_dropout
from rushlight.ops.generators import draw_seed
from rushlight.ops.matmul import check_product_dtypes
from rushlight.runtime import dtypes
from rushlight.runtime.launch import Run
from rushlight.runtime.layouts import Layout, broadcast_shapes

# Fewer queries than this would leave most lanes idle, and their scores take no more room than the keys.
_FEWEST_FUSED_QUERIES = 3


def _ordered_like(model: Layout, shape: Sequence[int]) -> Layout:
    """Heads that were split from one projection then merge again without a copy."""
    last = model.ndim - 1
    return model.new(shape, None, [*(dim for dim in model.order() if dim != last), last])


class _Fused(Primitive):
    """The operands end with the query, key, value, additive mask, scale, dropout probability and seed."""

    def lower(self, kernels: Kernels, outputs: Sequence[Layout], *operands: Any, causal: bool, drops: bool) -> Run:
        run = kernels.attention.plan(outputs, operands[:-3], causal, drops)
        return lambda *arguments: run(*arguments[:-2], int(arguments[-2] * 2**32), arguments[-1])


class Attention(_Fused):
    """Also returns each query's largest score and the inverse of its sum, from which backward rebuilds the weights."""

    name = "scaled_dot_product_attention"
    saved = (0, 1, 2, 3, -2, -1)

    def infer(self, query: Layout, key: Layout, value: Layout, *rest: Any, **_: Any) -> tuple[Layout, Layout]:
        precise = dtypes.promote_types(query.dtype, dtypes.float32)
        statistics = query.new((*query.shape[:-2], 2, query.shape[-2]), precise)
        return _ordered_like(query, (*query.shape[:-1], value.shape[-1])), statistics

    def gradient(self, call: Call, grad: Tensor, *, causal: bool, drops: bool) -> Gradients:
        if not is_grad_enabled():
            return _attention_gradient(grad, *call.results, *call.operands, causal=causal, drops=drops)
        # Views tell the three apart where they are one tensor, as in self-attention.
        inputs = [each.view_as(each) for each in call.operands[:3]]
        wanted = [each for each, need in zip(inputs, call.needs) if need]
        found = iter(gradients_of(_composed(*inputs, *call.operands[3:], causal), wanted, grad, create_graph=True))  # type: ignore[call-arg]
        return [next(found) if need else None for need in call.needs[:3]]


class AttentionGradient(_Fused):
    def infer(self, grad: Layout, out: Layout, statistics: Layout, *inputs: Any, **_: Any) -> tuple[Layout, ...]:
        return tuple(_ordered_like(each, each.shape) for each in inputs[:3])


_attention, _attention_gradient = Attention(), AttentionGradient()


def _composed(
    query: Tensor, key: Tensor, value: Tensor, mask: Tensor | None, scale: float, p: float, seed: int, causal: bool
) -> Tensor:
    """The same in ordinary operators, for second derivatives and for a mask that needs a gradient."""
    dtype = dtypes.promote_types(query.dtype, dtypes.float32)
    scores = query.to(dtype) @ key.to(dtype).mT * scale
    if mask is not None:
        scores = scores + mask
    if causal:
        scores = scores.masked_fill(scores.new_ones(scores.shape[-2:], dtype=dtypes.bool).triu(1), -math.inf)
    if mask is None:
        weights = scores.softmax(-1)
    else:
        unseen = (scores == -math.inf).all(-1, keepdim=True)
        weights = scores.masked_fill(unseen, 0).softmax(-1).masked_fill(unseen, 0)
    return ((seeded_dropout(weights, p, seed) if p else weights) @ value.to(dtype)).to(query.dtype)


def _additive(mask: Tensor, query: Tensor, shape: tuple[int, ...]) -> Tensor:
    if mask.dtype not in (dtypes.bool, dtypes.float32, query.dtype):
        raise RuntimeError(f"attn_mask must be bool, float32 or the query's {query.dtype}, but got {mask.dtype}")
    if broadcast_shapes(mask.shape, shape) != shape:
        raise RuntimeError(f"attn_mask of shape {list(mask.shape)} does not fit scores of shape {list(shape)}")
    dtype, mask = dtypes.promote_types(query.dtype, dtypes.float32), mask if mask.ndim else mask.unsqueeze(0)
    return (
        query.new_full(mask.shape, -math.inf, dtype=dtype).masked_fill_(mask, 0)
        if mask.dtype is dtypes.bool
        else mask.to(dtype)
    )


def _shared_heads(tensor: Tensor, heads: int) -> Tensor:
    own = tensor.shape[-3]
    if not own or heads % own:
        raise RuntimeError(f"the key's and value's heads must divide the query's {heads}, but got {own}")
    return tensor.unsqueeze(-3).expand(*tensor.shape[:-2], heads // own, -1, -1).flatten(-4, -3)


@function
def scaled_dot_product_attention(
    query: Tensor,
    key: Tensor,
    value: Tensor,
    attn_mask: Tensor | None = None,
    dropout_p: float = 0.0,
    is_causal: bool = False,
    *,
    scale: float | None = None,
    enable_gqa: bool = False,
) -> Tensor:
    """`softmax(query @ key.mT * scale + attn_mask) @ value`, without ever holding all the scores.

    The shapes are `(*, queries, width)`, `(*, keys, width)` and `(*, keys, value_width)`, and `scale` defaults to
    `width ** -0.5`. A boolean mask is true where a query may see a key, and `is_causal` hides the keys after a
    query's own position. A query that sees no key gives zeros. `enable_gqa` shares each key head among query heads.
    """
    check_product_dtypes(query, key, value)
    if not query.dtype.is_floating_point or min(query.ndim, key.ndim, value.ndim) < 2 + enable_gqa:
        raise RuntimeError(f"query, key and value must be floating point, with at least {2 + enable_gqa} dimensions")
    if query.shape[-1] != key.shape[-1] or key.shape[-2] != value.shape[-2]:
        raise RuntimeError(f"query {list(query.shape)}, key {list(key.shape)} and value {list(value.shape)} do not fit")
    if not 0 <= dropout_p <= 1:
        raise RuntimeError(f"dropout probability has to be between 0 and 1, but got {dropout_p}")
    if enable_gqa:
        key, value = _shared_heads(key, query.shape[-3]), _shared_heads(value, query.shape[-3])
    batch = broadcast_shapes(*(each._layout.shape[:-2] for each in (query, key, value)))
    query, key, value = (
        each if each._layout.shape[:-2] == batch else each.expand(*batch, -1, -1) for each in (query, key, value)
    )
    mask = None if attn_mask is None else _additive(attn_mask, query, (*batch, query.shape[-2], key.shape[-2]))
    scale = max(query.shape[-1], 1) ** -0.5 if scale is None else float(scale)
    operands = query, key, value, mask, scale, float(dropout_p), draw_seed() if dropout_p and not query.is_meta else 0
    learns_mask = mask is not None and mask.requires_grad and is_grad_enabled()
    if learns_mask or query.shape[-2] < _FEWEST_FUSED_QUERIES or not (key.numel() and value.numel()):
        return _composed(*operands, bool(is_causal))
    return _attention(*operands, causal=bool(is_causal), drops=dropout_p > 0)[0]
