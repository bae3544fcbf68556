"""Scaled dot-product attention."""

from __future__ import annotations

import functools
import math
from collections.abc import Callable, Sequence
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
from rushlight.runtime.layouts import Layout, Shape, broadcast_shapes


def _ordered_like(model: Layout, shape: Sequence[int]) -> Layout:
    """Heads that were split from one projection then merge again without a copy."""
    last = model.ndim - 1
    order = model.order() if model.strides[last] == 1 or model.shape[last] == 1 else range(last)
    return model.new(shape, None, [*(dim for dim in order if dim != last), last])


class _Fused(Primitive):
    """The operands end with the query, key, value, mask, scale, dropout probability and seed."""

    def lower(self, kernels: Kernels, outputs: Sequence[Layout], *operands: Any, causal: bool, drops: bool) -> Run:
        planner = kernels.attention.plan if len(outputs) == 2 else kernels.attention.plan_backward
        run = planner(outputs, operands[:-3], causal, drops)
        return lambda *arguments: run(*arguments[:-2], int(arguments[-2] * 2**32), arguments[-1])


class Attention(_Fused):
    """Also returns each query's largest score and the inverse of its sum, from which backward rebuilds the weights."""

    name = "scaled_dot_product_attention"
    saved, seeds = (0, 1, 2, 3, -2, -1), (6,)

    def infer(self, query: Layout, key: Layout, value: Layout, *rest: Any, **_: Any) -> tuple[Layout, Layout]:
        precise = dtypes.promote_types(query.dtype, dtypes.float32)
        statistics = query.new((*query.shape[:-2], 2, query.shape[-2]), precise)
        return _ordered_like(query, (*query.shape[:-1], value.shape[-1])), statistics

    def gradient(self, call: Call, grad: Tensor, *, causal: bool, drops: bool) -> Gradients:
        if not is_grad_enabled():
            return _attention_gradient(grad, *call.results, *call.operands, causal=causal, drops=drops)
        return gradients_through(_composed, call, grad, causal)


def gradients_through(composed: Callable[..., Tensor], call: Call, grad: Tensor, flag: bool) -> Gradients:
    """Gradients that have gradients of their own, from the same attention in ordinary operators."""
    # Views tell the three apart where they are one tensor, as in self-attention.
    inputs = [each.view_as(each) for each in call.operands[:3]]
    wanted = [each for each, need in zip(inputs, call.needs) if need]
    found = iter(gradients_of(composed(*inputs, *call.operands[3:], flag), wanted, grad, create_graph=True))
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
        scores = scores + (mask.to(dtype).log() if mask.dtype is dtypes.bool else mask)
    if causal:
        scores = scores.masked_fill(scores.new_ones(scores.shape[-2:], dtype=dtypes.bool).triu(1), -math.inf)
    if mask is None:
        weights = scores.softmax(-1)
    else:
        unseen = (scores == -math.inf).all(-1, keepdim=True)
        weights = scores.masked_fill(unseen, 0).softmax(-1).masked_fill(unseen, 0)
    return ((seeded_dropout(weights, p, seed) if p else weights) @ value.to(dtype)).to(query.dtype)


@functools.lru_cache(256)
def _checked_batch(query: Layout, key: Layout, value: Layout, mask: Layout | None, shares_heads: bool) -> Shape:
    """The batch shape of the scores."""
    check_product_dtypes(query, key, value)
    if not query.dtype.is_floating_point or min(query.ndim, key.ndim, value.ndim) < 2 + shares_heads:
        raise RuntimeError(f"query, key and value must be floating point, with at least {2 + shares_heads} dimensions")
    if query.shape[-1] != key.shape[-1] or key.shape[-2] != value.shape[-2]:
        raise RuntimeError(f"query {list(query.shape)}, key {list(key.shape)} and value {list(value.shape)} do not fit")
    batches = [each.shape[:-2] for each in (key, value)]
    if shares_heads:
        heads = query.shape[-3]
        for *_, own in batches:
            if not own or heads % own:
                raise RuntimeError(f"the key's and value's heads must divide the query's {heads}, but got {own}")
        batches = [(*each[:-1], heads) for each in batches]
    batch = broadcast_shapes(query.shape[:-2], *batches)
    if mask is not None:
        shape = (*batch, query.shape[-2], key.shape[-2])
        if mask.dtype not in (dtypes.bool, dtypes.float32, query.dtype):
            raise RuntimeError(f"attn_mask must be bool, float32 or the query's {query.dtype}, but got {mask.dtype}")
        if broadcast_shapes(mask.shape, shape) != shape:
            raise RuntimeError(f"attn_mask of shape {list(mask.shape)} does not fit scores of shape {list(shape)}")
    return batch


def _attend(
    query: Tensor, key: Tensor, value: Tensor, mask: Tensor | None, batch: Shape, scale: float, p: float, causal: bool
) -> Tensor:
    query, key, value = [
        each if each._layout.shape[:-2] == batch else each.expand(*batch, -1, -1) for each in (query, key, value)
    ]
    operands = query, key, value, mask, scale, p, draw_seed(query.device) if p else 0
    learns_mask = mask is not None and mask.requires_grad and is_grad_enabled()
    if learns_mask or not (key._layout.numel and value._layout.numel):
        return _composed(*operands, causal)
    return _attention(*operands, causal=causal, drops=p > 0)[0]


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
    mask = attn_mask
    batch = _checked_batch(
        query._layout, key._layout, value._layout, None if mask is None else mask._layout, bool(enable_gqa)
    )
    if not 0 <= dropout_p <= 1:
        raise RuntimeError(f"dropout probability has to be between 0 and 1, but got {dropout_p}")
    if mask is not None and not mask._layout.ndim:
        mask = mask.unsqueeze(0)
    scale = max(query._layout.shape[-1], 1) ** -0.5 if scale is None else float(scale)
    settings = scale, float(dropout_p), bool(is_causal)
    groups = math.lcm(key._layout.shape[-3], value._layout.shape[-3]) if enable_gqa else 1
    if groups == 1 or groups == batch[-1] == key._layout.shape[-3] == value._layout.shape[-3]:
        return _attend(query, key, value, mask, batch, *settings)
    # The heads become two dimensions, and along the second the keys and values are broadcast.
    split = groups, batch[-1] // groups
    key, value = [
        (each if each.shape[-3] == groups else each.repeat_interleave(groups // each.shape[-3], -3)).unsqueeze(-3)
        for each in (key, value)
    ]
    if mask is not None and mask.ndim > 2:
        mask = mask.unsqueeze(-3) if mask.shape[-3] == 1 else mask.unflatten(-3, split)
    return _attend(query.unflatten(-3, split), key, value, mask, (*batch[:-1], *split), *settings).flatten(-4, -3)
