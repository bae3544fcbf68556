"""What the image functions share: sizes, fills, interpolation modes, and computing integer images in floats."""

from __future__ import annotations

import enum
import numbers
from collections.abc import Callable, Sequence
from typing import Any, TypeAlias

import rushlight
from rushlight import Tensor
from rushlight.vision.images import Image, Picture, is_picture

Fill: TypeAlias = float | Sequence[float] | None
Size: TypeAlias = int | Sequence[int]

_PILLOW_FILTERS = ("nearest", "lanczos", "bilinear", "bicubic", "box", "hamming")  # in the order of Pillow's numbers


class InterpolationMode(enum.Enum):
    """How values between pixels are found. BOX and HAMMING are for Pillow images only."""

    NEAREST = "nearest"
    NEAREST_EXACT = "nearest-exact"
    BILINEAR = "bilinear"
    BICUBIC = "bicubic"
    BOX = "box"
    HAMMING = "hamming"
    LANCZOS = "lanczos"

    @classmethod
    def _missing_(cls, value: object) -> Any:
        """Pillow's constants name the modes too."""
        return cls(_PILLOW_FILTERS[value]) if isinstance(value, int) and 0 <= value < len(_PILLOW_FILTERS) else None


Interpolation: TypeAlias = InterpolationMode | int | str


def pillow_filter(interpolation: Interpolation) -> int:
    return _PILLOW_FILTERS.index(InterpolationMode(interpolation).value.removesuffix("-exact"))


def is_tensor(image: Image) -> bool:
    """True for a tensor and False for a Pillow image. Anything else is refused."""
    if isinstance(image, Tensor) and image.ndim >= 2:
        return True
    if is_picture(image):
        return False
    found = f"a tensor of shape {list(image.shape)}" if isinstance(image, Tensor) else type(image).__name__
    raise TypeError(f"an image must be a PIL image or a tensor of shape (..., height, width), not {found}")


def get_dimensions(img: Image) -> list[int]:
    """[channels, height, width]."""
    return [1, *img.shape][-3:] if is_tensor(img) else [len(img.getbands()), img.height, img.width]


def get_image_size(img: Image) -> list[int]:
    """[width, height]."""
    return get_dimensions(img)[:0:-1]


def get_image_num_channels(img: Image) -> int:
    """The number of channels."""
    return get_dimensions(img)[0]


def as_pair(value: Any, name: str) -> tuple[Any, Any]:
    """Two numbers, from one or two."""
    values = [value] if isinstance(value, numbers.Number) else list(value)
    if len(values) not in (1, 2):
        raise ValueError(f"{name} must be one number or two, not {value}")
    return values[0], values[-1]


def channel_fills(fill: Fill, channels: int) -> list[Any]:
    if isinstance(fill, str):
        raise TypeError(f"a tensor's fill must be numbers, not {fill!r}")
    fills = list(fill) if isinstance(fill, Sequence) else [fill or 0]
    if len(fills) not in (1, channels):
        raise ValueError(f"fill must be one number, or one for each of the image's {channels} channels, not {fill}")
    return fills * (channels // len(fills))


def pillow_fill(fill: Fill, picture: Picture) -> Any:
    if isinstance(fill, str):  # a colour's name
        return fill
    fills = [each if picture.mode == "F" else int(each) for each in channel_fills(fill, len(picture.getbands()))]
    return fills[0] if len(fills) == 1 else tuple(fills)


def brightest(dtype: rushlight.dtype) -> int:
    """The value of white."""
    return 1 if dtype.is_floating_point or dtype == rushlight.bool else rushlight.iinfo(dtype).max


def as_batch(image: Tensor) -> Tensor:
    return image.reshape(image.shape[:-3].numel(), *get_dimensions(image))


def in_floats(compute: Callable[[Tensor], Tensor], image: Tensor) -> Tensor:
    """Apply a function of float batches to an image of any rank and dtype. Integers are rounded and kept in range."""
    dtype, batch = image.dtype, as_batch(image)
    wide = rushlight.float64 if dtype.itemsize > (4 if dtype.is_floating_point else 2) else rushlight.float32
    result = compute(batch.to(wide))
    if not dtype.is_floating_point:
        result = result.round_().clamp_(rushlight.iinfo(dtype).min if dtype.is_signed else 0, brightest(dtype))
    return result.to(dtype).reshape(*image.shape[:-2], *result.shape[2:])
