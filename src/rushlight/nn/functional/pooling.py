"""Pooling and unpooling."""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import Any

from rushlight.core.tensor import Tensor
from rushlight.ops.base import Sizes, as_sizes, expand_setting
from rushlight.ops.base.definition import Operator
from rushlight.ops.packing import formatted_as
from rushlight.ops.poolers import Sliding, check_pooled, max_pool
from rushlight.ops.pooling import (
    adaptive_avg_pool1d,
    adaptive_avg_pool2d,
    adaptive_avg_pool3d,
    adaptive_max_pools,
    adaptive_max_pools_with_indices,
    avg_pool1d,
    avg_pool2d,
    avg_pool3d,
    max_pool1d,
    max_pool1d_with_indices,
    max_pool2d,
    max_pool2d_with_indices,
    max_pool3d,
    max_pool3d_with_indices,
    published,
    sliding,
)
from rushlight.ops.ranges import arange
from rushlight.runtime import dtypes

__all__ = [
    "adaptive_avg_pool1d", "adaptive_avg_pool2d", "adaptive_avg_pool3d", "adaptive_max_pool1d",
    "adaptive_max_pool1d_with_indices", "adaptive_max_pool2d", "adaptive_max_pool2d_with_indices",
    "adaptive_max_pool3d", "adaptive_max_pool3d_with_indices", "avg_pool1d", "avg_pool2d", "avg_pool3d",
    "fractional_max_pool2d", "fractional_max_pool2d_with_indices", "fractional_max_pool3d",
    "fractional_max_pool3d_with_indices", "lp_pool1d", "lp_pool2d", "lp_pool3d", "max_pool1d",
    "max_pool1d_with_indices", "max_pool2d", "max_pool2d_with_indices", "max_pool3d", "max_pool3d_with_indices",
    "max_unpool1d", "max_unpool2d", "max_unpool3d",
]  # fmt: skip


def _lp_pool(dims: int) -> Operator[..., Tensor]:
    average = (avg_pool1d, avg_pool2d, avg_pool3d)[dims - 1]

    def pool(
        input: Tensor, norm_type: float, kernel_size: Sizes, stride: Sizes | None = None, ceil_mode: bool = False
    ) -> Tensor:
        """`sum(x ** p) ** (1 / p)` over each window. The gradient is zero where the sum is."""
        if not norm_type:
            raise ZeroDivisionError("norm_type must not be zero")
        if math.isinf(norm_type):
            sign, pooling = math.copysign(1, norm_type), sliding(dims, kernel_size, stride, 0, 1, ceil_mode)
            return max_pool(input.abs() * sign, pooling, False) * sign
        means = average(input.pow(norm_type), kernel_size, stride, 0, ceil_mode)
        count = math.prod(expand_setting("kernel_size", kernel_size, dims))
        # Filling zeros with zeros changes no value, and stops the root's infinite slope there.
        return (means.masked_fill(means == 0, 0) * count).pow(1 / norm_type)

    return published(pool, f"lp_pool{dims}d")


def _unpooled_sizes(input: Tensor, pooling: Sliding, output_size: Sequence[int] | None) -> tuple[int, ...]:
    dims = len(pooling.taps)
    settings = zip(input.shape[-dims:], *pooling[:3])
    sizes = tuple((size - 1) * stride + taps - 2 * padding for size, taps, stride, padding in settings)
    if output_size is not None:
        if len(output_size) not in (dims, dims + 2):
            raise ValueError(f"output_size should have {dims} or {dims + 2} elements, but got {list(output_size)}")
        usual, sizes = sizes, as_sizes([output_size])[-dims:]
        if any(abs(size - own) >= stride for size, own, stride in zip(sizes, usual, pooling.stride)):
            raise ValueError(f"invalid output_size {list(output_size)}: it must be within a stride of {list(usual)}")
    if min(sizes) < 0:
        raise ValueError(f"the output size must not be negative, but it is {list(sizes)}")
    return sizes


def _max_unpool(dims: int) -> Operator[..., Tensor]:
    def unpool(
        input: Tensor,
        indices: Tensor,
        kernel_size: Sizes,
        stride: Sizes | None = None,
        padding: Sizes = 0,
        output_size: Sequence[int] | None = None,
    ) -> Tensor:
        """Put each maximum back at the position that pooling gave for it, with zeros elsewhere."""
        check_pooled(input._layout, dims)
        if indices.dtype is not dtypes.int64 or indices.shape != input.shape:
            raise RuntimeError(
                f"expected int64 indices of the input's shape {list(input.shape)}, but got {indices.dtype} of shape "
                f"{list(indices.shape)}"
            )
        sizes = _unpooled_sizes(input, sliding(dims, kernel_size, stride, padding), output_size)
        leading = input.shape[:-dims]
        planes = input.new_zeros((*leading, math.prod(sizes)))
        output = planes.scatter_(-1, indices.flatten(-dims), input.flatten(-dims)).view(*leading, *sizes)
        return formatted_as(output, input) if dims == 2 else output

    return published(unpool, f"max_unpool{dims}d")


def _fractional_positions(samples: Tensor, size: int, outputs: int, taps: int) -> Tensor:
    """The positions [planes, outputs * taps] of the windows' elements in one dimension, from each plane's sample."""
    if not 0 < outputs <= size - taps + 1 or taps <= 0:
        raise RuntimeError(f"{outputs} windows of size {taps} do not fit an input of size {size}")
    step = samples.new_full((), size - taps) / max(outputs - 1, 1)
    numbers = arange(outputs, device=samples.device)
    starts = ((numbers + samples[:, None]) * step).long() - (samples[:, None] * step).long()
    starts = starts.masked_fill(numbers == outputs - 1, size - taps)
    return (starts[..., None] + arange(taps, device=samples.device)).flatten(1)


def _fractional_max_pool(dims: int, with_indices: bool = False) -> Operator[..., Any]:
    def pool(
        input: Tensor,
        kernel_size: Sizes,
        output_size: Sizes | None = None,
        output_ratio: float | Sequence[float] | None = None,
        return_indices: bool = False,
        _random_samples: Tensor | None = None,
    ) -> Any:
        """Maximum pooling to `output_size`, or to `output_ratio` of the input's, with steps drawn for each plane."""
        check_pooled(input._layout, dims)
        leading, sizes = input.shape[:-dims], input.shape[-dims:]
        if output_size is None:
            if output_ratio is None:
                raise ValueError("either an output_size or an output_ratio is required")
            ratios = output_ratio if isinstance(output_ratio, Sequence) else [output_ratio] * dims
            output_size = [int(size * ratio) for size, ratio in zip(sizes, ratios, strict=True)]
        outputs, taps = (
            expand_setting("output_size", output_size, dims),
            expand_setting("kernel_size", kernel_size, dims),
        )
        planes = math.prod(leading)
        samples = input.new_empty(planes, dims).uniform_() if _random_samples is None else _random_samples.detach()
        samples = samples[0] if samples.ndim == 3 and len(leading) == 1 else samples
        if samples.numel() != planes * dims:
            raise RuntimeError(f"expected {dims} samples for each of {planes} planes, but got {list(samples.shape)}")
        samples = samples.reshape(planes, dims).to(dtypes.promote_types(samples.dtype, dtypes.float32))
        # The windows are gathered side by side, where plain pooling finds their maxima.
        positions = samples.new_zeros(planes, dtype=dtypes.int64)
        for dim in range(dims):
            own = samples[:, 1 - dim if dims == 2 else dim]  # PyTorch's order: width first, but only in 2D
            along = _fractional_positions(own, sizes[dim], outputs[dim], taps[dim])
            positions = positions[..., None] * sizes[dim] + along.view(planes, *[1] * dim, along.shape[1])
        flat = positions.flatten(1)
        windows = input.reshape(planes, math.prod(sizes)).gather(1, flat).view(*leading, *positions.shape[1:])
        maxima, found = max_pool(windows, sliding(dims, taps, None, 0), True)
        if with_indices or return_indices:
            return maxima, flat.gather(1, found.view(planes, math.prod(outputs))).view(found.shape)
        return maxima

    return published(pool, f"fractional_max_pool{dims}d{'_with_indices' * with_indices}")


adaptive_max_pool1d, adaptive_max_pool2d, adaptive_max_pool3d = adaptive_max_pools
adaptive_max_pool1d_with_indices, adaptive_max_pool2d_with_indices, adaptive_max_pool3d_with_indices = (
    adaptive_max_pools_with_indices
)
lp_pool1d, lp_pool2d, lp_pool3d = map(_lp_pool, (1, 2, 3))
max_unpool1d, max_unpool2d, max_unpool3d = map(_max_unpool, (1, 2, 3))
fractional_max_pool2d, fractional_max_pool3d = map(_fractional_max_pool, (2, 3))
fractional_max_pool2d_with_indices, fractional_max_pool3d_with_indices = (_fractional_max_pool(n, True) for n in (2, 3))
