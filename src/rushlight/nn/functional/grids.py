"""Sampling images and volumes at the points of a grid, whose coordinates run from -1 to 1."""

from __future__ import annotations

import math
import warnings
from collections.abc import Sequence

from rushlight.core.tensor import Tensor
from rushlight.ops.base import as_sizes, function
from rushlight.ops.grid_taps import WEIGHTS, Sampling, grid_taps
from rushlight.ops.packing import computed_dtype, packed
from rushlight.ops.ranges import arange
from rushlight.ops.taps import gather_taps

__all__ = ["affine_grid", "grid_sample"]


def _aligns(align_corners: bool | None) -> bool:
    if align_corners is None:
        warnings.warn("align_corners defaults to False; early versions of PyTorch behaved as with True", stacklevel=4)
    return bool(align_corners)


def _check_sampling(input: Tensor, grid: Tensor, mode: str, padding_mode: str) -> None:
    if mode not in WEIGHTS:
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
    taps = arange(len(WEIGHTS[mode]) ** len(sizes), device=input.device)[:, None]
    sampling = Sampling(mode, padding_mode, aligns, (0,) * len(sizes))
    weights, indices = grid_taps(taps, *coordinates, sizes=tuple(reversed(sizes)), sampling=sampling)
    sampled = gather_taps(packed(input, dtype).view(batch, channels, volume, 1), weights, indices)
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
