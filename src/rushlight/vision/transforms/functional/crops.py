"""Resizing, padding, cropping and flipping."""

from __future__ import annotations

import functools
from collections.abc import Iterable
from typing import Any

import numpy as np

import rushlight
from rushlight import Tensor
from rushlight.nn import functional as F
from rushlight.vision.images import Image, pillow
from rushlight.vision.transforms.functional.base import (
    Fill,
    Interpolation,
    InterpolationMode,
    Size,
    as_pair,
    channel_fills,
    get_dimensions,
    in_floats,
    is_tensor,
    pillow_fill,
    pillow_filter,
)

__all__ = ["center_crop", "crop", "erase", "five_crop", "hflip", "pad", "resize", "resized_crop", "ten_crop", "vflip"]


def resized_size(image: Image, size: Size | None, max_size: int | None) -> tuple[int, int]:
    """The height and width that `resize` gives."""
    _, height, width = get_dimensions(image)
    sizes: list[Any] = list(size) if isinstance(size, Iterable) else [size]
    if len(sizes) == 2 and max_size is None:
        return int(sizes[0]), int(sizes[1])
    if len(sizes) != 1 or (size is None and max_size is None):
        raise ValueError(f"resize(): needs (height, width), or a shorter edge and maybe max_size, but got {size}")
    edge, short, long = sizes[0], min(height, width), max(height, width)
    if edge is not None and max_size is not None and max_size <= edge:
        raise ValueError(f"resize(): max_size must exceed the shorter edge of {edge}, but is {max_size}")
    if edge is not None:
        short, long = edge, int(edge * long / short)
    if max_size is not None and (edge is None or long > max_size):
        short, long = int(max_size * short / long), max_size
    return (long, short) if width <= height else (short, long)


def resize(
    img: Image,
    size: Size | None,
    interpolation: Interpolation = InterpolationMode.BILINEAR,
    max_size: int | None = None,
    antialias: bool | None = True,
) -> Image:
    """Resize to (height, width), or so that the shorter edge is `size` and the longer at most `max_size`.

    Pillow images are always antialiased.
    """
    height, width = resized_size(img, size, max_size)
    if [height, width] == get_dimensions(img)[1:]:
        return img
    if not is_tensor(img):
        return img.resize((width, height), pillow_filter(interpolation))
    mode = InterpolationMode(interpolation).value
    smooths = bool(antialias) and not mode.startswith("nearest")
    return in_floats(functools.partial(F.interpolate, size=(height, width), mode=mode, antialias=smooths), img)


def _sources(size: int, before: int, after: int, mode: Any) -> np.ndarray:
    """The place that each padded row or column is read from."""
    places = np.arange(size)[max(-before, 0) : size - max(-after, 0)]
    return np.pad(places, (max(before, 0), max(after, 0)), mode)


def pad(img: Image, padding: Size, fill: Fill = 0, padding_mode: str = "constant") -> Image:
    """Pad by one width, by (across, down), or by (left, top, right, bottom). A negative width crops.

    The modes are "constant", "edge", "reflect" (about the last pixel) and "symmetric" (which repeats it).
    """
    widths = list(padding) if isinstance(padding, Iterable) else [padding]
    if len(widths) not in (1, 2, 4) or padding_mode not in ("constant", "edge", "reflect", "symmetric"):
        raise ValueError(f"pad(): needs 1, 2 or 4 widths and a known mode, but got {padding} and {padding_mode!r}")
    left, top, right, bottom = widths * (4 // len(widths))
    channels, height, width = get_dimensions(img)
    if padding_mode != "constant":
        rows, columns = _sources(height, top, bottom, padding_mode), _sources(width, left, right, padding_mode)
        if is_tensor(img):
            return img.index_select(-2, rushlight.tensor(rows)).index_select(-1, rushlight.tensor(columns))
        padded = img.crop((0, 0, len(columns), len(rows)))  # keeps the mode and the palette
        pixels = np.asarray(img)[rows][:, columns]
        padded.frombytes((np.packbits(pixels, 1) if img.mode == "1" else pixels).tobytes())
        return padded
    if not is_tensor(img):
        return pillow("ImageOps").expand(img, (left, top, right, bottom), pillow_fill(fill, img))
    fills = channel_fills(fill, channels)
    if len(set(fills)) == 1:
        return F.pad(img, (left, right, top, bottom), value=fills[0])
    return rushlight.stack([pad(plane, widths, each) for plane, each in zip(img.unbind(-3), fills)], -3)


def crop(img: Image, top: int, left: int, height: int, width: int) -> Image:
    """A rectangle of the image. What lies outside the image is zero."""
    if not is_tensor(img):
        return img.crop((left, top, left + width, top + height))
    beyond = [max(each, 0) for each in (-left, -top, left + width - img.shape[-1], top + height - img.shape[-2])]
    whole = pad(img, beyond) if any(beyond) else img
    return whole[..., max(top, 0) : max(top, 0) + height, max(left, 0) : max(left, 0) + width]


def center_crop(img: Image, output_size: Size) -> Image:
    """The middle of the image, padded with zeros if it is too small."""
    height, width = (int(each) for each in as_pair(output_size, "output_size"))
    spare = (have - want for have, want in zip(get_dimensions(img)[1:], (height, width)))
    top, left = (round(each / 2) if each >= 0 else -(-each // 2) for each in spare)
    return crop(img, top, left, height, width)


def resized_crop(
    img: Image,
    top: int,
    left: int,
    height: int,
    width: int,
    size: Size,
    interpolation: Interpolation = InterpolationMode.BILINEAR,
    antialias: bool | None = True,
) -> Image:
    """`crop`, then `resize`."""
    return resize(crop(img, top, left, height, width), size, interpolation, antialias=antialias)


def hflip(img: Image) -> Image:
    """Swap left and right."""
    return img.flip(-1) if is_tensor(img) else img.transpose(pillow().Transpose.FLIP_LEFT_RIGHT)


def vflip(img: Image) -> Image:
    """Swap top and bottom."""
    return img.flip(-2) if is_tensor(img) else img.transpose(pillow().Transpose.FLIP_TOP_BOTTOM)


def five_crop(img: Image, size: Size) -> tuple[Image, ...]:
    """The top left, top right, bottom left and bottom right corners, and the middle."""
    (height, width), (_, rows, columns) = as_pair(size, "size"), get_dimensions(img)
    if height > rows or width > columns:
        raise ValueError(f"five_crop(): the crop {(height, width)} is larger than the image {(rows, columns)}")
    corners = [crop(img, top, left, height, width) for top in (0, rows - height) for left in (0, columns - width)]
    return *corners, center_crop(img, size)


def ten_crop(img: Image, size: Size, vertical_flip: bool = False) -> tuple[Image, ...]:
    """`five_crop` of the image and of its mirror image."""
    return five_crop(img, size) + five_crop(vflip(img) if vertical_flip else hflip(img), size)


def erase(img: Tensor, i: int, j: int, h: int, w: int, v: Tensor | float, inplace: bool = False) -> Tensor:
    """Write `v` over the `h` rows from `i` and the `w` columns from `j`."""
    if not is_tensor(img):
        raise TypeError("erase(): needs a tensor, not a PIL image. Put ToTensor() before it")
    erased = img if inplace else img.clone()
    erased[..., i : i + h, j : j + w] = v
    return erased
