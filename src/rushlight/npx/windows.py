"""Pooling over windows and over regions."""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import Any

from rushlight.core.primitive import Primitive
from rushlight.core.tensor import Tensor
from rushlight.kernels import Kernels
from rushlight.kernels.windows import Window
from rushlight.npx.arguments import check_choice, check_shape, per_dimension, whole_numbers
from rushlight.npx.base import operator
from rushlight.ops.base import Sizes
from rushlight.ops.packing import computed_dtype, packed
from rushlight.ops.poolers import Sliding, average_pool, check_pooled, max_pool, packed_planes
from rushlight.runtime import dtypes
from rushlight.runtime.launch import Run
from rushlight.runtime.layouts import Layout, Shape

__all__ = ["pooling", "roi_pooling"]


def channel_axis(data: Tensor, layout: str | None) -> int:
    """Where a batch of 1 to 3 spatial dimensions has its channels."""
    if not 3 <= data.ndim <= 5:
        raise ValueError(f"data must have a batch, channels and 1 to 3 more axes, but has shape {list(data.shape)}")
    spatial = "DHW"[5 - data.ndim :]
    check_choice("layout", layout, (None, f"NC{spatial}", f"N{spatial}C"))
    return data.ndim - 1 if layout and layout.endswith("C") else 1


class _Windows(Sliding):
    """MXNet's windows, which may start in the padding. `ceil_mode` keeps one that overhangs it."""

    def windows(self, input: Layout) -> list[Window]:
        check_pooled(input, len(self.taps))
        if min(*self.taps, *self.stride) < 1 or min(self.padding) < 0 or max(map(max, self[:3])) >= 1 << 31:
            raise ValueError("kernel and stride must be positive, pad not negative, and all of them under 2**31")
        settings = zip(input.shape[2:], zip(self.taps, self.stride, self.padding))
        return [Window(size, self.outputs(size, *each), *each) for size, each in settings]

    def outputs(self, size: int, taps: int, stride: int, padding: int) -> int:
        if taps > size + 2 * padding:
            raise ValueError(f"a kernel of {taps} does not fit an axis of {size} with a pad of {padding}")
        return (size + 2 * padding - taps + (stride - 1) * self.ceil_mode) // stride + 1


class _SameWindows(_Windows):
    """A window at every stride, however little of it is filled."""

    def outputs(self, size: int, taps: int, stride: int, padding: int) -> int:
        return -(-size // stride)


def _root(total: Tensor, p: int) -> Tensor:
    """The real root. Where it has no slope, at zero, the gradient is zero."""
    return total if p == 1 else total.abs().where(total != 0, 1) ** (1 / p) * total.sign()


def _pool_whole(data: Tensor, pool_type: str) -> Tensor:
    spatial = tuple(range(2, data.ndim))
    if pool_type == "max":
        return data.flatten(2).max(2)[0].view(*data.shape[:2], *[1] * len(spatial))
    return data.mean(spatial, keepdim=True) if pool_type == "avg" else data.sum(spatial, keepdim=True, dtype=data.dtype)


@operator
def pooling(
    data: Tensor,
    kernel: Sizes | None = None,
    stride: Sizes | None = None,
    pad: Sizes | None = None,
    pool_type: str = "max",
    pooling_convention: str = "valid",
    global_pool: bool = False,
    cudnn_off: bool = False,
    p_value: int | None = None,
    count_include_pad: bool | None = None,
    layout: str | None = None,
) -> Tensor:
    """The "max", "avg", "sum" or "lp" (`sum(x ** p_value) ** (1 / p_value)`) of each window. The stride defaults to 1.

    The convention "valid" rounds the number of windows down and "full" rounds it up. "same", for 1-D maxima with no
    pad, gives `ceil(size / stride)`. A mean counts the pad unless `count_include_pad` is false, and never what
    overhangs the pad. `global_pool` takes each whole plane.
    """
    check_choice("pool_type", pool_type, ("max", "avg", "sum", "lp"))
    check_choice("pooling_convention", pooling_convention, ("valid", "full", "same"))
    axis, dims = channel_axis(data, layout), data.ndim - 2
    data = data if axis == 1 else data.movedim(axis, 1)
    power = p_value or 0 if pool_type == "lp" else 1
    if power < 1:
        raise ValueError(f"lp pooling needs a p_value of at least 1, but got {p_value}")
    data = data if power == 1 else data**power
    if global_pool:
        result = _pool_whole(data, pool_type)
    else:
        taps, padding = per_dimension("kernel", kernel, dims, 0), per_dimension("pad", pad, dims, 0)
        if pooling_convention == "same" and (dims > 1 or pool_type != "max" or any(padding)):
            raise ValueError("the 'same' convention is only for 1-D max pooling with no pad")
        kind = _SameWindows if pooling_convention == "same" else _Windows
        windows = kind(
            taps, per_dimension("stride", stride, dims, 1), padding, (1,) * dims, pooling_convention == "full"
        )
        if pool_type == "max":
            result = max_pool(data, windows, return_indices=False)
        else:
            counts, divisor = count_include_pad in (None, True), int(pool_type != "avg")
            result = average_pool(packed_planes(data, dims), pooling=windows, counts_padding=counts, override=divisor)
    return _root(result, power) if axis == 1 else _root(result, power).movedim(1, axis)


class _RegionMaxima(Primitive):
    """`(images, regions, bins=)`: where in the contiguous images each bin has its maximum, or -1 if it is empty."""

    differentiable_results = 0

    def infer(self, images: Layout, regions: Layout, *, bins: Shape) -> Layout:
        computed_dtype(images.dtype)
        return images.new((regions.shape[0], images.shape[1], *bins), dtypes.int64)

    def lower(self, kernels: Kernels, outputs: Sequence[Layout], images: Layout, regions: Layout, **_: Any) -> Run:
        return kernels.region_maxima.plan(outputs[0], images)


_region_maxima = _RegionMaxima("roi_pooling")


@operator
def roi_pooling(data: Tensor, rois: Tensor, pooled_size: Sizes, spatial_scale: float) -> Tensor:
    """The maxima of a `pooled_size` grid of bins over each region, as [regions, channels, *pooled_size].

    A row of `rois` is `[image, x1, y1, x2, y2]`. Its corners are scaled and rounded, and both belong to the region. An
    empty bin, or an image that does not exist, gives 0.
    """
    check_shape("data", data, "batch", "channels", "height", "width")
    check_shape("rois", rois, "regions", 5)
    bins = per_dimension("pooled_size", pooled_size, 2, 0)
    if not all(0 < each < 1 << 20 for each in bins) or not 0 < spatial_scale < math.inf:
        raise ValueError(f"pooled_size (under 2**20) and spatial_scale must be positive: got {bins}, {spatial_scale}")
    regions = rois.detach().to(dtypes.promote_types(rois.dtype, dtypes.float32), copy=True)
    corners = (regions[:, 1:] * spatial_scale).double().clamp(-(2.0**40), 2.0**40)
    regions = regions.double()
    regions[:, 1:] = (corners + 0.5 * corners.sign()).trunc()
    images = packed(data)
    places = _region_maxima(images, packed(whole_numbers(regions)), bins=bins)
    return images.take(places).masked_fill(places < 0, 0) if data.numel() else data.new_zeros(places.shape)
