"""The image functions under their newer names."""

# ruff: noqa: F403, F405
from __future__ import annotations

from typing import Any

import numpy as np

import rushlight
from rushlight import Tensor
from rushlight.vision.transforms.functional import *
from rushlight.vision.transforms.functional.conversions import channels_first

horizontal_flip, vertical_flip, get_num_channels = hflip, vflip, get_image_num_channels


def get_size(inpt: Any) -> list[int]:
    """[height, width]."""
    return get_dimensions(inpt)[1:]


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
