"""The image functions under their newer names."""

# ruff: noqa: F403, F405
from __future__ import annotations

from typing import Any

import numpy as np

import rushlight
from rushlight import Tensor
from rushlight.nn.functional import interpolate
from rushlight.vision.images import Image
from rushlight.vision.transforms.functional import *
from rushlight.vision.transforms.functional import crops
from rushlight.vision.transforms.functional.base import Interpolation, Size, as_batch
from rushlight.vision.transforms.functional.conversions import channels_first

horizontal_flip, vertical_flip, get_num_channels = hflip, vflip, get_image_num_channels


def get_size(inpt: Any) -> list[int]:
    """[height, width]."""
    return get_dimensions(inpt)[1:]


def resize(  # type: ignore[no-redef]
    inpt: Image,
    size: Size | None,
    interpolation: Interpolation = InterpolationMode.BILINEAR,
    max_size: int | None = None,
    antialias: bool | None = True,
) -> Image:
    """The older `resize`, but a tensor of bytes is rounded after each dimension, as Pillow rounds."""
    mode = InterpolationMode(interpolation).value
    if not isinstance(inpt, Tensor) or inpt.dtype != rushlight.uint8 or mode.startswith("nearest"):
        return crops.resize(inpt, size, interpolation, max_size, antialias)
    sizes = crops.resized_size(inpt, size, max_size)
    return interpolate(as_batch(inpt), sizes, mode=mode, antialias=bool(antialias)).reshape(*inpt.shape[:-2], *sizes)


def resized_crop(  # type: ignore[no-redef]
    inpt: Image,
    top: int,
    left: int,
    height: int,
    width: int,
    size: Size,
    interpolation: Interpolation = InterpolationMode.BILINEAR,
    antialias: bool | None = True,
) -> Image:
    """`crop`, then `resize`."""
    return resize(crop(inpt, top, left, height, width), size, interpolation, antialias=antialias)


def grayscale_to_rgb(inpt: Image) -> Image:
    """Three equal channels for one. A tensor that has more is returned as it is."""
    if not isinstance(inpt, Tensor):
        return inpt.convert("RGB")
    return inpt.repeat_interleave(3, -3) if inpt.shape[-3] == 1 else inpt


def to_image(inpt: Any) -> Tensor:
    """A tensor with channels first, unscaled, from a Pillow image, a (height, width, channels) array or a tensor."""
    if isinstance(inpt, Tensor):
        return inpt[None] if inpt.ndim == 2 else inpt
    return channels_first(inpt).contiguous() if isinstance(inpt, np.ndarray) else pil_to_tensor(inpt)


def to_dtype(inpt: Tensor, dtype: rushlight.dtype = rushlight.float32, scale: bool = False) -> Tensor:
    """Change a tensor's dtype. With `scale`, white stays white."""
    if not isinstance(inpt, Tensor):
        raise TypeError(f"to_dtype(): needs a tensor, not {type(inpt).__name__}. Put ToImage() before it")
    return convert_image_dtype(inpt, dtype) if scale else inpt.to(dtype)
