"""Showing a batch of images as one."""

from __future__ import annotations

import os
from collections.abc import Sequence
from typing import IO, Any

import rushlight
from rushlight import Tensor
from rushlight.vision.transforms.functional import to_pil_image


def _stretched(images: Tensor, value_range: tuple[float, float] | None) -> Tensor:
    low, high = value_range or (images.min().item(), images.max().item())
    return (images.clamp(low, high) - low) / max(high - low, 1e-5)


@rushlight.no_grad()
def make_grid(
    tensor: Tensor | Sequence[Tensor],
    nrow: int = 8,
    padding: int = 2,
    normalize: bool = False,
    value_range: tuple[float, float] | None = None,
    scale_each: bool = False,
    pad_value: float = 0.0,
) -> Tensor:
    """Lay images of shape (batch, channels, height, width) out `nrow` to a row. Grey ones become RGB.

    `normalize` maps `value_range` to [0, 1]. By default that is the batch's range, or with `scale_each` each image's.
    """
    images = tensor if isinstance(tensor, Tensor) else rushlight.stack(list(tensor))
    if not 2 <= images.ndim <= 4 or not images.numel() or nrow < 1:
        raise ValueError(f"make_grid(): cannot lay out a tensor of shape {list(images.shape)} with {nrow} to a row")
    images = images[(None,) * (4 - images.ndim)]
    if images.shape[1] == 1:
        images = images.repeat(1, 3, 1, 1)
    if normalize:
        images = rushlight.cat(
            [_stretched(each, value_range) for each in (images.split(1) if scale_each else [images])]
        )
    count, channels, height, width = images.shape
    if count == 1:
        return images[0]
    columns = min(nrow, count)
    rows, down, across = -(-count // columns), height + padding, width + padding
    grid = images.new_full((channels, rows * down + padding, columns * across + padding), pad_value)
    for index, image in enumerate(images):
        top, left = index // columns * down + padding, index % columns * across + padding
        grid[:, top : top + height, left : left + width] = image
    return grid


@rushlight.no_grad()
def save_image(
    tensor: Tensor | Sequence[Tensor], fp: str | os.PathLike[str] | IO[bytes], format: str | None = None, **kwargs: Any
) -> None:
    """Save an image with values in [0, 1], or the `make_grid` of a batch, which takes the other arguments."""
    grid = make_grid(tensor, **kwargs)
    if not grid.is_floating_point() and grid.dtype != rushlight.bool and grid.max() > 1:
        raise TypeError(f"save_image(): values must lie in [0, 1], but these are {grid.dtype}: divide them by 255")
    to_pil_image((grid.float() * 255 + 0.5).clamp_(0, 255).to("cpu", rushlight.uint8)).save(fp, format)
