"""Reducing consecutive runs of slices."""

from __future__ import annotations

import math

from rushlight.core.tensor import Tensor
from rushlight.ops.base import Number, function, wrap_dim
from rushlight.ops.ranges import arange
from rushlight.ops.searching import searchsorted
from rushlight.ops.stacking import cat

__all__ = ["segment_reduce"]

# Each reduction's name in `scatter_reduce`, and its result for an empty segment.
_REDUCTIONS = {
    "sum": ("sum", 0), "mean": ("sum", 0), "prod": ("prod", 1), "max": ("amax", -math.inf), "min": ("amin", math.inf),
    "amax": ("amax", -math.inf), "amin": ("amin", math.inf),
}  # fmt: skip


@function
def segment_reduce(
    data: Tensor, reduce: str, *, lengths: Tensor | None = None, offsets: Tensor | None = None, axis: int = 0,
    unsafe: bool = False, initial: Number | None = None,
) -> Tensor:  # fmt: skip
    """The "sum", "mean", "prod", "max" or "min" of each segment along `axis`, starting from `initial`.

    Segments are given by their `lengths`, or by the `offsets` of their bounds. Either has the data's shape before
    `axis`. Unless `unsafe`, lengths must add up to the data's. Ties share the gradient.
    """
    if reduce not in _REDUCTIONS:
        raise RuntimeError(f"reduce must be one of {list(_REDUCTIONS)}, but got {reduce!r}")
    given, axis = lengths if offsets is None else offsets, wrap_dim(axis, data.ndim)
    if given is None or given.is_floating_point() or not data.is_floating_point():
        raise RuntimeError("expected floating point data, and either lengths or offsets of an integer dtype")
    if given.ndim != axis + 1 or given.shape[:-1] != data.shape[:axis]:
        raise RuntimeError(f"segments of shape {list(given.shape)} do not fit axis {axis} of {list(data.shape)}")
    bounds = cat([given.new_zeros(*given.shape[:-1], 1), given.cumsum(-1)], -1) if offsets is None else given.long()
    sizes, length = bounds.diff(), data.shape[axis]
    if ((bounds < 0) | (bounds > length)).any() or (sizes < 0).any():
        raise RuntimeError(f"segments must be in order and within the data's length {length}")
    if offsets is None and not unsafe and (bounds[..., -1] != length).any():
        raise RuntimeError(f"the lengths must add up to the data's length {length}")

    # What lies before the first bound and after the last falls into two further segments, which are dropped.
    (combine, neutral), count, after = _REDUCTIONS[reduce], sizes.shape[-1], (...,) + (None,) * (data.ndim - axis - 1)
    positions = arange(length, device=data.device).expand(data.shape[: axis + 1])
    segments = searchsorted(bounds.contiguous(), positions.contiguous(), right=True)[after].expand(data.shape)
    shape = (*data.shape[:axis], count + 2, *data.shape[axis + 1 :])
    start = data.new_full(shape, neutral if initial is None else initial)
    result = start.scatter_reduce(axis, segments, data, combine, include_self=initial is not None)
    result = result.narrow(axis, 1, count)
    if reduce == "mean":
        return result / (sizes if initial is None else sizes.clamp(min=1))[after]
    return result.contiguous()


_segment_reduce = segment_reduce
