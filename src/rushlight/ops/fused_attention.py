"""The primitives that `compile` puts in place of attention that a program spells out.

Unlike `scaled_dot_product_attention`, they keep to the letter of the formula: a query that sees no key gives NaN. The
mask is added to the scores, or with `fills` takes their place wherever it is not zero.
"""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

from rushlight.core.modes import is_grad_enabled
from rushlight.core.nodes import Gradients
from rushlight.core.primitive import Call
from rushlight.core.tensor import Tensor
from rushlight.kernels import Kernels
from rushlight.ops.attention import Attention, AttentionGradient, gradients_through
from rushlight.ops.dropout import seeded_dropout
from rushlight.runtime.launch import Run
from rushlight.runtime.layouts import Layout


def _lower(kernels: Kernels, outputs: Sequence[Layout], operands: Sequence[Any], drops: bool, fills: bool) -> Run:
    run = kernels.attention.plan_literal(outputs, operands[:-3], drops, fills)
    return lambda *arguments: run(*arguments[:-2], int(arguments[-2] * 2**32), arguments[-1])


def _composed(
    query: Tensor, key: Tensor, value: Tensor, mask: Tensor | None, scale: float, p: float, seed: int, fills: bool
) -> Tensor:
    scores = query @ key.mT * scale
    if mask is not None:
        scores = mask.where(mask != 0, scores) if fills else scores + mask
    weights = scores.softmax(-1)
    return (seeded_dropout(weights, p, seed) if p else weights) @ value


class LiteralAttention(Attention):
    name = "attention"

    def lower(self, kernels: Kernels, outputs: Sequence[Layout], *operands: Any, drops: bool, fills: bool) -> Run:  # type: ignore[override]
        return _lower(kernels, outputs, operands, drops, fills)

    def gradient(self, call: Call, grad: Tensor, *, drops: bool, fills: bool) -> Gradients:  # type: ignore[override]
        if is_grad_enabled():
            return gradients_through(_composed, call, grad, fills)
        return _gradient(grad, *call.results, *call.operands, drops=drops, fills=fills)


class LiteralAttentionGradient(AttentionGradient):
    name = "attention_backward"
    lower = LiteralAttention.lower  # type: ignore[assignment]


literal_attention, _gradient = LiteralAttention(), LiteralAttentionGradient()
