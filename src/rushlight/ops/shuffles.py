"""Moving elements between an image's channels and its pixels."""

from __future__ import annotations

from collections.abc import Sequence

from rushlight.core.tensor import Tensor
from rushlight.ops.base import function
from rushlight.ops.rearranging import packed

__all__ = ["channel_shuffle", "pixel_shuffle", "pixel_unshuffle"]


def _merged(input: Tensor, parts: Tensor, channel_parts: int, shape: Sequence[int]) -> Tensor:
    """`parts` (batch, parts of the channel, parts of the pixel) copied into `shape`, in the input's memory format."""
    if not input._layout.prefers_channels_last or input.ndim != 4:
        return packed(parts, shape)
    moved = parts.permute(0, *range(1 + channel_parts, parts.ndim), *range(1, 1 + channel_parts))
    result = packed(moved, (shape[0], *shape[2:], shape[1])).movedim(-1, 1)
    result._base = None  # nothing else can reach the copy
    return result


def _check_image(input: Tensor, factor: int) -> None:
    if input.ndim < 3 or factor < 1:
        raise RuntimeError(f"needs at least 3 dimensions and a positive factor, but got {input.ndim} and {factor}")


@function
def pixel_shuffle(input: Tensor, upscale_factor: int) -> Tensor:
    """(*, C r², H, W) to (*, C, H r, W r): each group of r² channels becomes blocks of r by r pixels."""
    _check_image(input, factor := upscale_factor)
    *batch, channels, height, width = input.shape
    if channels % factor**2:
        raise RuntimeError(f"the {channels} channels must be divisible by the square of upscale_factor {factor}")
    channels //= factor**2
    parts = input.reshape(input.shape[:-3].numel(), channels, factor, factor, height, width).permute(0, 1, 4, 2, 5, 3)
    return _merged(input, parts, 1, (*batch, channels, height * factor, width * factor))


@function
def pixel_unshuffle(input: Tensor, downscale_factor: int) -> Tensor:
    """(*, C, H r, W r) to (*, C r², H, W): the inverse of `pixel_shuffle`."""
    _check_image(input, factor := downscale_factor)
    *batch, channels, height, width = input.shape
    if height % factor or width % factor:
        raise RuntimeError(f"height {height} and width {width} must be divisible by downscale_factor {factor}")
    height, width = height // factor, width // factor
    parts = input.reshape(input.shape[:-3].numel(), channels, height, factor, width, factor).permute(0, 1, 3, 5, 2, 4)
    return _merged(input, parts, 3, (*batch, channels * factor**2, height, width))


@function
def channel_shuffle(input: Tensor, groups: int) -> Tensor:
    """Cut the channels of (N, C, *) into `groups`, and deal them out one from each group in turn."""
    if input.ndim < 3 or groups < 1 or input.shape[1] % groups:
        raise RuntimeError(
            f"needs at least 3 dimensions and a positive number of groups that divides the channels, but got shape "
            f"{list(input.shape)} and {groups} groups"
        )
    return _merged(input, input.unflatten(1, (groups, input.shape[1] // groups)).transpose(1, 2), 2, input.shape)
