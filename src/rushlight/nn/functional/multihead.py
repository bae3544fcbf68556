"""Attention with several heads, and the projections around it."""

from __future__ import annotations

import math

from rushlight import ops
from rushlight.core.tensor import Tensor
from rushlight.nn import functional as F
from rushlight.runtime import dtypes

__all__ = ["multi_head_attention_forward"]


def _additive(mask: Tensor, name: str, shapes: list[tuple[int, ...]], like: Tensor) -> Tensor:
    """A mask as numbers to add to the scores. Here True means that a key is hidden."""
    if mask.shape not in shapes:
        raise RuntimeError(f"{name} has shape {tuple(mask.shape)}, but should be {' or '.join(map(str, shapes))}")
    if mask.is_floating_point():
        return mask.to(like.dtype)
    if mask.dtype is not dtypes.bool:
        raise AssertionError(f"only bool and floating types of {name} are supported, but got {mask.dtype}")
    return like.new_zeros(mask.shape).masked_fill_(mask, -math.inf)


def _merged_mask(attn_mask: Tensor | None, key_padding_mask: Tensor | None, query: Tensor, keys: int) -> Tensor | None:
    """Both masks as one that broadcasts to [batch, heads, queries, keys]."""
    (batch, heads, queries, _), mask = query.shape, None
    if attn_mask is not None:
        mask = _additive(attn_mask, "attn_mask", [(queries, keys), (batch * heads, queries, keys)], query)
        mask = mask if mask.ndim == 2 else mask.unflatten(0, (batch, heads))
    if key_padding_mask is not None:
        padding = _additive(key_padding_mask, "key_padding_mask", [(batch, keys)], query)[:, None, None]
        mask = padding if mask is None else mask + padding
    return mask


def _attention_weights(query: Tensor, key: Tensor, mask: Tensor | None) -> Tensor:
    scores = (query * query.shape[-1] ** -0.5) @ key.mT
    if mask is None:
        return scores.softmax(-1)
    # A query with every key hidden gets weights of zero, where a plain softmax would give NaN.
    is_blind = (mask == -math.inf).all(-1, keepdim=True)
    return (scores + mask.masked_fill(is_blind, 0)).softmax(-1).masked_fill(is_blind, 0)


def _check_inputs(query: Tensor, key: Tensor, value: Tensor, width: int, heads: int) -> None:
    if query.ndim not in (2, 3) or not query.ndim == key.ndim == value.ndim:
        need = "query, key and value must be all 2-D (unbatched) or all 3-D"
    elif query.shape[-1] != width or width % heads:
        need = f"was expecting embedding dimension of {width} for {heads} heads"
    elif key.shape[:-1] != value.shape[:-1]:
        need = "key and value must agree in length and batch size"
    else:
        return
    raise AssertionError(f"{need}, but got {', '.join(str(tuple(each.shape)) for each in (query, key, value))}")


def multi_head_attention_forward(
    query: Tensor,
    key: Tensor,
    value: Tensor,
    embed_dim_to_check: int,
    num_heads: int,
    in_proj_weight: Tensor | None,
    in_proj_bias: Tensor | None,
    bias_k: Tensor | None,
    bias_v: Tensor | None,
    add_zero_attn: bool,
    dropout_p: float,
    out_proj_weight: Tensor,
    out_proj_bias: Tensor | None,
    training: bool = True,
    key_padding_mask: Tensor | None = None,
    need_weights: bool = True,
    attn_mask: Tensor | None = None,
    use_separate_proj_weight: bool = False,
    q_proj_weight: Tensor | None = None,
    k_proj_weight: Tensor | None = None,
    v_proj_weight: Tensor | None = None,
    static_k: Tensor | None = None,
    static_v: Tensor | None = None,
    average_attn_weights: bool = True,
    is_causal: bool = False,
    *,
    batch_first: bool = False,
) -> tuple[Tensor, Tensor | None]:
    """What `nn.MultiheadAttention` computes: the output, and the attention weights if they are needed.

    `static_k` and `static_v`, of shape [batch * heads, keys, head size], replace the projected keys and values.
    """
    _check_inputs(query, key, value, embed_dim_to_check, num_heads)
    if is_causal and attn_mask is None:
        raise RuntimeError("Need attn_mask if specifying the is_causal hint")
    is_batched, head_size = query.ndim == 3, embed_dim_to_check // num_heads
    order = (0, 2, 1, 3) if batch_first or not is_batched else (1, 2, 0, 3)

    def by_head(projected: Tensor) -> Tensor:
        return (projected if is_batched else projected[None]).unflatten(-1, (num_heads, head_size)).permute(order)

    weights = [q_proj_weight, k_proj_weight, v_proj_weight] if use_separate_proj_weight else [in_proj_weight]
    present = [weight for weight in weights if weight is not None]
    if len(present) != len(weights) or (bias_k is None) != (bias_v is None):
        raise AssertionError("an input projection's weight, or one of bias_k and bias_v, is missing")
    if query is key is value and len(present) == 1:
        projected = F.linear(query, present[0], in_proj_bias).chunk(3, -1)
    else:
        biases = [None] * 3 if in_proj_bias is None else in_proj_bias.chunk(3)
        projected = tuple(map(F.linear, (query, key, value), present if present[1:] else present[0].chunk(3), biases))
    query, key, value = map(by_head, projected)
    batch = query.size(0)  # `len` would fix it in a trace
    key = key if static_k is None else static_k.unflatten(0, (batch, num_heads))
    value = value if static_v is None else static_v.unflatten(0, (batch, num_heads))
    if key.size(0) != batch:
        raise RuntimeError(f"query and key must have one batch size, but got {batch} and {len(key)}")

    is_causal = is_causal and key_padding_mask is None and not need_weights
    padding_mask = key_padding_mask if is_batched or key_padding_mask is None else key_padding_mask[None]
    mask = None if is_causal else _merged_mask(attn_mask, padding_mask, query, key.shape[2])
    extras = [] if bias_k is None or bias_v is None else [(bias_k, bias_v)]
    for pair in extras + ([(key.new_zeros(embed_dim_to_check),) * 2] if add_zero_attn else []):
        rows = [each.reshape(num_heads, 1, head_size).expand(batch, -1, -1, -1) for each in pair]
        key, value = ops.cat([key, rows[0]], 2), ops.cat([value, rows[1]], 2)
        mask = None if mask is None else F.pad(mask, (0, 1))

    dropout_p, attention = dropout_p if training else 0.0, None
    if need_weights:
        attention = F.dropout(_attention_weights(query, key, mask), dropout_p)
        output, attention = attention @ value, attention.mean(1) if average_attn_weights else attention
    else:
        output = F.scaled_dot_product_attention(query, key, value, mask, dropout_p, is_causal)
    output = F.linear(output.permute([order.index(dim) for dim in range(4)]).flatten(2), out_proj_weight, out_proj_bias)
    return (output, attention) if is_batched else (output[0], None if attention is None else attention[0])
