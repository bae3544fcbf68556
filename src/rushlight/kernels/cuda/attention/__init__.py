"""Attention: by cuDNN's fused kernels where they give our results, and otherwise a chunk of the scores at a time.

The operands end with the query, key, value and mask, which is additive or boolean. The runs then take the scale, and
dropout's threshold and seed. Of a query's two statistics only the first is used, for the logarithm of its sum, so the
backward pass may go either way whichever the forward pass went.
"""

from __future__ import annotations

import functools
from collections.abc import Sequence
from typing import Any

from rushlight.kernels.cuda import copy
from rushlight.kernels.cuda.attention import chunks, fused
from rushlight.runtime.launch import Run
from rushlight.runtime.layouts import Layout


def plan(outputs: Sequence[Layout], operands: Sequence[Any], causal: bool, drops: bool) -> Run:
    """The outputs are the result and the statistics."""
    general = functools.partial(chunks.plan, outputs, operands, causal, drops)
    return fused.plan(outputs, operands, causal, general) if fused.suits(operands, drops) else general()


def plan_backward(outputs: Sequence[Layout], operands: Sequence[Any], causal: bool, drops: bool) -> Run:
    """The outputs are the gradients of the query, key and value. The operands start with those of `plan`'s result."""
    if not outputs[0].numel:
        clear_key, clear_value = (copy.plan(each, int) for each in outputs[1:])
        return lambda for_query, for_key, for_value, *rest: clear_key(for_key, 0) or clear_value(for_value, 0)
    general = functools.partial(chunks.plan_backward, outputs, operands, causal, drops)
    return fused.plan_backward(outputs, operands, causal, general) if fused.suits(operands, drops) else general()
