"""The floating-point operations of a primitive's call, as its textbook formula counts them: two for a multiply-add.

An algorithm that saves some, as Winograd's does, shows as a higher rate.
"""

from __future__ import annotations

import math
from collections.abc import Callable, Sequence
from typing import Any

from rushlight.core.primitive import Primitive
from rushlight.ops.attention import Attention, AttentionGradient
from rushlight.ops.convolution import Convolution, InputGradient, WeightGradient
from rushlight.ops.fused_attention import LiteralAttention, LiteralAttentionGradient
from rushlight.ops.matmul import Matmul
from rushlight.ops.recurrence import Recurrence, RecurrenceBackward
from rushlight.runtime.layouts import Layout


def _filtering(features: Layout, weight: Layout) -> int:
    return 2 * features.numel * math.prod(weight.shape[1:])


def _attending(query: Layout, key: Layout, value: Layout, causal: bool) -> int:
    queries, keys = query.shape[-2], key.shape[-2]
    seen = min(queries, keys)
    pairs = seen * (seen + 1) // 2 + (queries - seen) * keys if causal else queries * keys
    return 2 * math.prod(query.shape[:-2]) * pairs * (query.shape[-1] + value.shape[-1])


# Each takes the first result's layout, the operands' layouts and the attributes.
_FORMULAS: dict[type[Primitive], Callable[[Layout, Sequence[Any], dict[str, Any]], int]] = {
    Matmul: lambda result, operands, named: 2 * result.numel * operands[0].shape[-2 if named["flips"][0] else -1],
    Convolution: lambda result, operands, named: _filtering(result, operands[1]),
    InputGradient: lambda result, operands, named: _filtering(operands[0], operands[1]),
    WeightGradient: lambda result, operands, named: _filtering(operands[0], result),
    Attention: lambda result, operands, named: _attending(operands[0], operands[1], operands[2], named["causal"]),
    AttentionGradient: lambda result, operands, named: (
        2 * _attending(result, operands[4], operands[5], named["causal"])
    ),
    LiteralAttention: lambda result, operands, named: _attending(operands[0], operands[1], operands[2], False),
    LiteralAttentionGradient: lambda result, operands, named: 2 * _attending(result, operands[4], operands[5], False),
    Recurrence: lambda result, operands, named: 2 * operands[0].numel * result.shape[-1],
    RecurrenceBackward: lambda result, operands, named: 2 * result.numel * operands[1].shape[-1],
}


def count_flops(primitive: Primitive, result: Layout, operands: Sequence[Any], attributes: dict[str, Any]) -> int:
    """0 for a primitive that is not a product, a convolution, attention or a recurrent layer."""
    formula = _FORMULAS.get(type(primitive))
    return 0 if formula is None or result.device.type == "meta" else formula(result, operands, attributes)
