"""Scaled dot-product attention."""

from __future__ import annotations

import math
from typing import Any

import rushlight
from rushlight.onnx.exporting import sizes
from rushlight.onnx.exporting.graphs import Wire, graph, positions, where
from rushlight.onnx.exporting.rules.creation import dropout
from rushlight.onnx.exporting.rules.shapes import repeat_interleave
from rushlight.onnx.exporting.rules.table import rule


def _fused(query: Wire, key: Wire, value: Wire, mask: Wire | None, is_causal: bool, scale: float) -> Wire:
    """ONNX's operator, which takes four dimensions and broadcasts only the mask's first two."""
    shape = *query.shape[:-1], value.shape[-1]
    if mask is not None:
        mask = mask.expand(*mask.shape[:-2], query.shape[-2], key.shape[-2])
    return query.apply("Attention", key, value, mask, is_causal=int(is_causal), scale=scale, shape=shape)


@rule()
def scaled_dot_product_attention(
    query: Wire, key: Wire, value: Wire, mask: Any, p: float, is_causal: bool, *, scale: Any, enable_gqa: bool
) -> Wire:
    scale = query.shape[-1] ** -0.5 if scale is None else scale
    if enable_gqa:
        key, value = (repeat_interleave(each, query.shape[-3] // each.shape[-3], -3) for each in (key, value))
    batch = sizes.broadcast(*[each.shape[:-2] for each in (query, key, value)])
    fuses = graph().opset >= 23 and not p and len(batch) <= 2 and isinstance(scale, (int, float)) and scale > 0
    fuses = fuses and query.dtype is not rushlight.float64
    is_masked, blind = mask is not None, None
    if is_masked:
        mask = where(mask, 0, -math.inf, query.dtype) if mask.dtype is rushlight.bool else mask.to(query.dtype)
        mask = mask.reshape(*[1] * (2 - mask.ndim), *mask.shape)
    if is_causal and (is_masked or not fuses):
        future = positions(key.shape[-2]) > positions(query.shape[-2]).unsqueeze(1)
        mask, is_causal = where(future, -math.inf, mask if is_masked else 0, query.dtype), False
    if is_masked:  # a query that sees no key gives zeros, where softmax would give NaN
        blind = mask.detach().reduce("Max", [-1], True).equals(-math.inf)
        mask = where(blind, 0, mask)
    if fuses:
        leading = *[1] * (2 - len(batch)), *batch
        query, key, value = (each.expand(*leading, *each.shape[-2:]) for each in (query, key, value))
        result = _fused(query, key, value, mask, is_causal, float(scale))
        result = result.reshape(*batch, *result.shape[-2:])
    else:
        scores = (query * scale) @ key.transpose()
        result = dropout((scores if mask is None else scores + mask).apply("Softmax", axis=-1), p, True) @ value
    return result if blind is None else where(blind, 0, result)
