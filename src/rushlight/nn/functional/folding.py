"""Images as columns of their patches, and back."""

from __future__ import annotations

import math

from rushlight.core.tensor import Tensor
from rushlight.ops.base import Sizes, expand_setting, function, repeatable
from rushlight.ops.padding import pad
from rushlight.ops.rearranging import packed
from rushlight.ops.windows import Window, overlap_add, slide

__all__ = ["fold", "unfold"]


def _patches(kernel_size: Sizes, dilation: Sizes, padding: Sizes, stride: Sizes) -> tuple[tuple[Window, ...], int, int]:
    """The windows over the last two dimensions, and the padding of each."""
    named = {"kernel_size": kernel_size, "stride": stride, "dilation": dilation, "padding": padding}
    *settings, margins = (expand_setting(name, given, 2) for name, given in named.items())
    if min(map(min, settings)) < 1 or min(margins) < 0:
        raise RuntimeError(f"padding must not be negative and the other settings must be positive, but got {named}")
    return tuple(Window(dim, *each) for dim, each in zip((2, 3), zip(*settings))), margins[0], margins[1]


def _batched(input: Tensor, ndim: int) -> Tensor:
    if input.ndim not in (ndim - 1, ndim) or 0 in input.shape[1 - ndim :]:
        raise RuntimeError(
            f"expected a {ndim - 1}D or {ndim}D input, whose batch alone may be empty, but got {list(input.shape)}"
        )
    return input if input.ndim == ndim else input.unsqueeze(0)


@function
@repeatable
def unfold(input: Tensor, kernel_size: Sizes, dilation: Sizes = 1, padding: Sizes = 0, stride: Sizes = 1) -> Tensor:
    """The patches of images (N, C, H, W) as columns: (N, C * patch area, number of patches)."""
    (windows, rows, columns), images = _patches(kernel_size, dilation, padding, stride), _batched(input, 4)
    padded = pad(images, (columns, columns, rows, rows)) if rows or columns else images
    patches = slide(padded, windows=windows).permute(0, 1, 4, 5, 2, 3)
    return packed(patches, (*input.shape[:-3], math.prod(patches.shape[1:4]), math.prod(patches.shape[4:])))


@function
def fold(
    input: Tensor, output_size: Sizes, kernel_size: Sizes, dilation: Sizes = 1, padding: Sizes = 0, stride: Sizes = 1
) -> Tensor:
    """Images of `output_size` from columns of patches as `unfold` gives them. Where patches overlap, they add."""
    (windows, rows, columns), stacked = _patches(kernel_size, dilation, padding, stride), _batched(input, 3)
    height, width = expand_setting("output_size", output_size, 2)
    padded, patch = (height + 2 * rows, width + 2 * columns), [each.size for each in windows]
    counts = [each.fitting(length) for each, length in zip(windows, padded)]
    channels, left_over = divmod(stacked.shape[1], math.prod(patch))
    if left_over or min(counts) < 1 or stacked.shape[2] != math.prod(counts):
        raise RuntimeError(
            f"an output of size {[height, width]} has {counts[0]} x {counts[1]} patches of size {patch}, which an "
            f"input of shape {list(input.shape)} does not match"
        )
    patches = stacked.reshape(len(stacked), channels, *patch, *counts).permute(0, 1, 4, 5, 2, 3)
    images = overlap_add(patches, layout=input._layout.new((len(stacked), channels, *padded)), windows=windows)
    images = pad(images, (-columns, -columns, -rows, -rows)) if rows or columns else images
    return images if input.ndim == 3 else images.squeeze(0)
