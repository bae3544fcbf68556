"""Random tensors for tests."""

from __future__ import annotations

import math
from typing import Any

from rushlight import ops
from rushlight.core.tensor import Tensor
from rushlight.runtime import devices, dtypes


def make_tensor(
    *shape: Any, dtype: dtypes.dtype, device: devices.DeviceLike, low: float | None = None, high: float | None = None,
    requires_grad: bool = False, noncontiguous: bool = False, exclude_zero: bool = False, memory_format: Any = None,
) -> Tensor:  # fmt: skip
    """Values drawn evenly from `[low, high)`: by default -9 to 9, within what the dtype holds."""
    if noncontiguous and memory_format is not None:
        raise ValueError("make_tensor: noncontiguous and memory_format are mutually exclusive")
    is_integral = dtype.kind < dtypes.FLOATING
    if requires_grad and is_integral:
        raise ValueError(f"make_tensor: requires_grad=True is not supported for {dtype}")
    low, high = -9 if low is None else low, 9 + is_integral if high is None else high
    limits: Any = ops.finfo(dtype) if not is_integral else None if dtype is dtypes.bool else ops.iinfo(dtype)
    lowest, highest = (0, 2) if limits is None else (limits.min, limits.max + is_integral)
    highest = min(highest, 2**63 - 1) if is_integral else highest
    if not (low < high and low <= highest and high >= lowest):
        raise ValueError(f"make_tensor: there is no {dtype} value from {low} up to {high}")
    low, high = max(low, lowest), min(high, highest)
    made = ops.empty(*shape or [()], dtype=dtype, device=device)
    if is_integral:
        made.random_(math.ceil(low), math.ceil(high))
    else:
        (ops.view_as_real(made) if dtype.is_complex else made).uniform_(low, high)
    if exclude_zero:
        made.masked_fill_(made == 0, 1 if is_integral else limits.tiny)
    if noncontiguous and made.numel() > 1:
        made = ops.stack([made, made], -1)[..., 0].detach()
    elif memory_format is not None:
        made = made.clone(memory_format=memory_format)
    return made.requires_grad_(requires_grad)
