"""Evenly spaced values."""

from __future__ import annotations

import math
from typing import Any, Unpack

from rushlight.codegen import Value
from rushlight.core.tensor import Tensor
from rushlight.ops.base import Pointwise, function
from rushlight.ops.creation import Options, make
from rushlight.runtime import dtypes

__all__ = ["arange"]


def _step_from(start: Value, step: Value, *, position: Value) -> Value:
    return start + step * position.to(start.type)


_progression = Pointwise("arange", _step_from)


@function
def arange(start: Any = 0, end: Any = None, step: Any = 1, **options: Unpack[Options]) -> Tensor:
    """The values from `start` up to but not including `end`, `step` apart."""
    bounds = (0, start, step) if end is None else (start, end, step)
    start, end, step = (each.item() if isinstance(each, Tensor) else each for each in bounds)
    whole = all(dtypes.of_number(type(each)).kind < dtypes.FLOATING for each in (start, end, step))
    if not step or not all(map(math.isfinite, (start, end))) or (end - start) * step < 0:
        raise RuntimeError(f"cannot count from {start} to {end} in steps of {step}")
    length = -((start - end) // step) if whole else math.ceil((end - start) / step)
    result = make([length], None, None, dtypes.int64 if whole else None, **options)
    first = make((), start, result, dtype=dtypes.int64 if whole else dtypes.float64).expand(length)
    result.data.copy_(_progression(first, step))
    return result
