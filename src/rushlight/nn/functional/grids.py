"""Sampling images and volumes at the points of a grid, whose coordinates run from -1 to 1."""

from __future__ import annotations

import math
import warnings
from collections.abc import Sequence

from rushlight.core.tensor import Tensor
from rushlight.ops.base import as_sizes, function
from rushlight.ops.packing import computed_dtype, packed
from rushlight.ops.ranges import arange
from rushlight.ops.taps import cubic_far, cubic_near, gather_taps
from rushlight.runtime import dtypes

__all__ = ["affine_grid", "grid_sample"]


def _aligns(align_corners: bool | None) -> bool:
    if align_corners is None:
        warnings.warn("align_corners defaults to False; early versions of PyTorch behaved as with True", stacklevel=4)
    return bool(align_corners)


def _padded(position: Tensor, size: int, padding_mode: str, aligns: bool) -> Tensor:
    """Move positions outside the input to where the padding takes their values from."""
    if padding_mode == "zeros":
        return position
    low, span = (0, size - 1) if aligns else (-0.5, size)
    if padding_mode == "reflection" and span:
        folded = (position - low).abs().fmod(2 * span)
        position = folded.where(folded < span, 2 * span - folded) + low
    # Unlike `clamp`, this has no gradient on the border itself, and it takes NaN to a pixel.
    return position.where(position > 0, 0).masked_fill(position >= size - 1, size - 1)


def _taps(coordinate: Tensor, size: int, mode: str, padding_mode: str, aligns: bool) -> tuple[Tensor, Tensor]:
    """The pixels and weights [batch, taps, points] along one dimension, from coordinates [batch, 1, points]."""
    position = (coordinate + 1) * ((size - 1) / 2) if aligns else (coordinate + 1) * (size / 2) - 0.5
    if mode != "bicubic":
        position = _padded(position, size, padding_mode, aligns)
    if mode == "nearest":
        # The weights are ones, but keep the grid in the graph so that its gradient is zero and not None.
        return position.detach().round(), position.masked_fill(position.new_ones((), dtype=dtypes.bool), 1)
    base = position.detach().floor()
    offsets = arange(*((0, 2) if mode == "bilinear" else (-1, 3)), dtype=base.dtype, device=base.device)[:, None]
    # A signed difference, not `abs`, keeps the slope where a point lies exactly on a pixel.
    distance = (position - base - offsets) * (1 - 2 * (offsets > 0))
    if mode == "bilinear":
        return base + offsets, 1 - distance
    weights = cubic_near(distance, -0.75).where((offsets == 0) | (offsets == 1), cubic_far(distance, -0.75))
    return _padded(base + offsets, size, padding_mode, aligns), weights


def _check_sampling(input: Tensor, grid: Tensor, mode: str, padding_mode: str) -> None:
    if mode not in ("bilinear", "nearest", "bicubic"):
        raise ValueError(f"expected mode to be 'bilinear', 'nearest' or 'bicubic', but got {mode!r}")
    if padding_mode not in ("zeros", "border", "reflection"):
        raise ValueError(f"expected padding_mode to be 'zeros', 'border' or 'reflection', but got {padding_mode!r}")
    dims = input.ndim - 2
    if dims not in (2, 3) or grid.ndim != input.ndim or (grid.shape[0], grid.shape[-1]) != (input.shape[0], dims):
        raise RuntimeError(
            "expected an input [N, C, H, W] with a grid [N, *, *, 2], or [N, C, D, H, W] with [N, *, *, *, 3], but "
            f"got shapes {list(input.shape)} and {list(grid.shape)}"
        )
    if not all(input.shape[2:]):
        raise RuntimeError(f"expected the input to have non-empty spatial dimensions, but got {list(input.shape)}")
    if mode == "bicubic" and dims == 3:
        raise RuntimeError("bicubic interpolation only supports 4D input")
    if input.dtype is not grid.dtype:
        raise RuntimeError(f"expected input and grid to have the same dtype, but got {input.dtype} and {grid.dtype}")


@function
def grid_sample(
    input: Tensor, grid: Tensor, mode: str = "bilinear", padding_mode: str = "zeros", align_corners: bool | None = None
) -> Tensor:
    """The input's values at the points (x, y) or (x, y, z) in the grid's last dimension.

    `mode` is "bilinear", "nearest" or "bicubic", and `padding_mode` "zeros", "border" or "reflection". With
    `align_corners`, -1 and 1 are the centres of the corner pixels, not their outer edges.
    """
    _check_sampling(input, grid, mode, padding_mode)
    aligns, dtype, (batch, channels, *sizes) = _aligns(align_corners), computed_dtype(input.dtype), input.shape
    points, volume = math.prod(grid.shape[1:-1]), math.prod(sizes)
    coordinates = packed(grid.reshape(batch, points, len(sizes)).transpose(1, 2), dtype).split(1, 1)
    tables: list[Tensor] = []
    for dim, (size, coordinate) in enumerate(zip(sizes, reversed(coordinates))):
        pixels, weights = _taps(coordinate, size, mode, padding_mode, aligns)
        # A pixel outside is sent so far back that no other dimension's offset brings it into range.
        inside, step = (pixels >= 0) & (pixels < size), math.prod(sizes[dim + 1 :])
        indices = (pixels.long() * step).where(inside, -volume)
        if tables:
            indices = (tables[0][:, :, None] + indices[:, None]).flatten(1, 2)
            weights = (tables[1][:, :, None] * weights[:, None]).flatten(1, 2)
        tables = [indices, weights]
    source = packed(input, dtype).view(batch, channels, volume, 1)
    sampled = gather_taps(source, packed(tables[1]), packed(tables[0]))
    return sampled.view(batch, channels, *grid.shape[1:-1]).to(input.dtype)


@function
def affine_grid(theta: Tensor, size: Sequence[int], align_corners: bool | None = None) -> Tensor:
    """The grid for `grid_sample` that matrices [N, 2, 3] or [N, 3, 4] map the pixels of an output of `size` to."""
    aligns, size = _aligns(align_corners), as_sizes([size])
    dims = len(size) - 2
    if not theta.dtype.is_floating_point:
        raise ValueError(f"Expected theta to have floating point type, but got {theta.dtype}")
    if dims not in (2, 3):
        raise NotImplementedError(f"only 4D and 5D sizes are supported, but got {list(size)}")
    if theta.ndim != 3 or theta.shape[1:] != (dims, dims + 1):
        raise ValueError(
            f"Expected matrices of shape [N, {dims}, {dims + 1}] for {list(size)}, got {list(theta.shape)}"
        )
    if min(size) <= 0:
        raise ValueError(f"Expected non-zero, positive output size. Got {list(size)}")
    if theta.shape[0] != size[0]:
        raise RuntimeError(f"expected a matrix for each of {size[0]} samples, but got {theta.shape[0]}")
    columns = theta.to(computed_dtype(theta.dtype)).reshape(size[0], *[1] * dims, dims, dims + 1).unbind(-1)
    grid = columns[dims]
    for axis, length in enumerate(reversed(size[2:])):
        steps = arange(1 - length, length, 2, dtype=grid.dtype, device=grid.device)
        grid = grid + columns[axis] * (steps / max(length - aligns, 1)).view(length, *[1] * (axis + 1))
    return packed(grid, theta.dtype)
