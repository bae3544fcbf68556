"""Resizing signals, images and volumes."""

from __future__ import annotations

import math
import warnings
from collections.abc import Sequence
from typing import Any, TypeAlias

from rushlight.core.tensor import Tensor
from rushlight.ops.base import Sizes, as_sizes, function, repeatable
from rushlight.ops.packing import computed_dtype, packed
from rushlight.ops.pooling import adaptive_avg_pool1d, adaptive_avg_pool2d, adaptive_avg_pool3d
from rushlight.ops.resampling import Filter, resample
from rushlight.runtime import dtypes
from rushlight.runtime.layouts import channels_last_order

__all__ = ["interpolate", "upsample", "upsample_bilinear", "upsample_nearest"]

Factors: TypeAlias = float | Sequence[float] | None

# Each mode's filter, and the numbers of dimensions that it resizes.
_MODES = {
    "nearest": ("nearest", (1, 2, 3)),
    "nearest-exact": ("nearest-exact", (1, 2, 3)),
    "area": ("area", (1, 2, 3)),
    "linear": ("linear", (1,)),
    "bilinear": ("linear", (2,)),
    "trilinear": ("linear", (3,)),
    "bicubic": ("cubic", (2,)),
    "lanczos": ("lanczos", (2,)),
}


def _chosen_filter(input: Tensor, mode: str, align_corners: bool | None, antialias: bool) -> Filter:
    if mode in ("nearest", "nearest-exact", "area") and align_corners is not None:
        raise ValueError(f"align_corners can only be set with the interpolating modes, but the mode is {mode!r}")
    if antialias and (mode not in ("bilinear", "bicubic", "lanczos") or input.ndim != 4):
        raise ValueError("antialias needs the bilinear, bicubic or lanczos mode and a 4D input")
    if mode == "lanczos" and (align_corners or not antialias):
        raise ValueError("the lanczos mode needs antialias=True, and does not support align_corners")
    if mode not in _MODES or input.ndim - 2 not in _MODES[mode][1]:
        raise NotImplementedError(f"the mode {mode!r} is not supported for a {input.ndim}D input")
    return Filter(_MODES[mode][0], bool(align_corners), bool(antialias))


def _for_each_dim(name: str, given: Any, dims: int) -> Sequence[Any]:
    if not isinstance(given, (tuple, list)):
        return [given] * dims
    if len(given) != dims:
        raise ValueError(f"the input has {dims} spatial dimensions, but {name} is {list(given)}")
    return given


def _scale(size: int, outputs: int, factor: float | None, filter: Filter, snaps: bool) -> float | None:
    """The step between outputs, or None if the dimension stays as it is."""
    if snaps and outputs in (size, 2 * size):
        factor = None
    if outputs == size and (factor in (None, 1) or filter.kind == "linear" or filter.antialias):
        return None
    if filter.align_corners:
        return (size - 1) / (outputs - 1) if outputs > 1 else 0
    return size / outputs if factor is None else 1 / factor


def _resized(input: Tensor, sizes: Sequence[int], factors: Sequence[float | None], filter: Filter) -> Tensor:
    layout, is_bytes = input._layout, input.dtype is dtypes.uint8
    channels_last = layout.prefers_channels_last
    # PyTorch takes small and channels-last images a shorter way, which sees only the sizes if they match or double.
    short_way = (len(sizes) == 2 and sum(sizes) <= 128) or (channels_last and layout.shape[1] > 3)
    order, first = (channels_last_order(layout.ndim), 1) if channels_last else (range(layout.ndim), 2)
    mixes_bytes = is_bytes and "nearest" not in filter.kind
    wide = dtypes.float64 if mixes_bytes else dtypes.float32 if is_bytes else computed_dtype(input.dtype)
    result = start = packed(input.permute(*order), wide)
    # The last dimension is the slow one to resize, so it goes while the tensor is smallest. Bytes round after each
    # step, so they keep PyTorch's order.
    shrinks = math.prod(sizes[:-1]) < math.prod(layout.shape[2:-1]) and not is_bytes
    for dim in range(len(sizes))[:: 1 if shrinks else -1]:
        scale = _scale(layout.shape[2 + dim], sizes[dim], factors[dim], filter, short_way and filter.kind == "nearest")
        if scale is not None and not (mixes_bytes and sizes[dim] == layout.shape[2 + dim]):
            result = resample(result, first + dim, sizes[dim], scale, filter, mixes_bytes)
    return (result.movedim(-1, 1) if channels_last else result).to(input.dtype, copy=result is start)


@function
@repeatable
def interpolate(
    input: Tensor,
    size: Sizes | None = None,
    scale_factor: Factors = None,
    mode: str = "nearest",
    align_corners: bool | None = None,
    recompute_scale_factor: bool | None = None,
    antialias: bool = False,
) -> Tensor:
    """Resize the dimensions after [batch, channels] to `size`, or by `scale_factor`.

    `mode` is "nearest", "nearest-exact", "linear", "bilinear", "trilinear", "bicubic", "lanczos" or "area".
    `align_corners` lines up the centres of the corner pixels, not their outer edges. `recompute_scale_factor` samples
    by the ratio of the sizes, not by the given factor. `antialias` widens the filter when shrinking.
    """
    if (size is None) == (scale_factor is None):
        raise ValueError("exactly one of size and scale_factor should be defined")
    if size is not None and recompute_scale_factor:
        raise ValueError("recompute_scale_factor is not meaningful with an explicit size")
    own = input.shape[2:]
    factors: Sequence[Any] = [None] * len(own)
    if size is not None:
        sizes = as_sizes([_for_each_dim("size", size, len(own))])
    else:
        given = [float(each) for each in _for_each_dim("scale_factor", scale_factor, len(own))]
        sizes = tuple(math.floor(length * factor) for length, factor in zip(own, given))
        factors = factors if recompute_scale_factor else given
    filter = _chosen_filter(input, mode, align_corners, antialias)
    if filter.kind == "area":
        return (adaptive_avg_pool1d, adaptive_avg_pool2d, adaptive_avg_pool3d)[len(own) - 1](input, sizes)
    if min(*input.shape[1:], *sizes) <= 0:
        raise RuntimeError(
            f"Input and output sizes should be greater than 0, but got input {list(input.shape)} and size {list(sizes)}"
        )
    return _resized(input, sizes, factors, filter)


def _warn(name: str) -> None:
    warnings.warn(f"nn.functional.{name} is deprecated: use nn.functional.interpolate", stacklevel=3)


def upsample(
    input: Tensor,
    size: Sizes | None = None,
    scale_factor: Factors = None,
    mode: str = "nearest",
    align_corners: bool | None = None,
) -> Tensor:
    """An older name for `interpolate`."""
    _warn("upsample")
    return interpolate(input, size, scale_factor, mode, align_corners)


def upsample_nearest(input: Tensor, size: Sizes | None = None, scale_factor: Factors = None) -> Tensor:
    """`interpolate` in the nearest mode."""
    _warn("upsample_nearest")
    return interpolate(input, size, scale_factor, "nearest")


def upsample_bilinear(input: Tensor, size: Sizes | None = None, scale_factor: Factors = None) -> Tensor:
    """`interpolate` in the bilinear mode, with aligned corners."""
    _warn("upsample_bilinear")
    return interpolate(input, size, scale_factor, "bilinear", True)
