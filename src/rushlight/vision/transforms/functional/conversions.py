"""Between Pillow images, arrays and tensors, and between ranges of values."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import numpy as np

import rushlight
from rushlight import Tensor
from rushlight.vision.images import Picture, is_picture, pillow
from rushlight.vision.transforms.functional.base import brightest

__all__ = ["convert_image_dtype", "normalize", "pil_to_tensor", "to_pil_image", "to_tensor"]

# The modes that can hold each kind of pixel, the default first.
_MODES = {
    (1, "uint8"): ("L", "P"),
    (1, "int16"): ("I;16",),
    (1, "uint16"): ("I;16",),
    (1, "int32"): ("I",),
    (1, "float32"): ("F",),
    (2, "uint8"): ("LA",),
    (3, "uint8"): ("RGB", "YCbCr", "HSV"),
    (4, "uint8"): ("RGBA", "CMYK", "RGBX"),
}


def channels_first(pixels: np.ndarray) -> Tensor:
    """A tensor over an array of shape (height, width) or (height, width, channels)."""
    if pixels.ndim not in (2, 3):
        raise ValueError(f"an image's array must have 2 or 3 dimensions, but its shape is {pixels.shape}")
    native = pixels.astype(pixels.dtype.newbyteorder("="), copy=False)
    return rushlight.as_tensor(native[None] if pixels.ndim == 2 else native.transpose(2, 0, 1))


def pil_to_tensor(pic: Picture) -> Tensor:
    """A copy of a Pillow image's pixels, unscaled, of shape (channels, height, width)."""
    if not is_picture(pic):
        raise TypeError(f"pil_to_tensor(): needs a PIL image, not {type(pic).__name__}")
    pixels = np.array(pic)
    return channels_first(pixels.view(np.uint8) != 0 if pic.mode == "1" else pixels)  # Pillow's True is the byte 255


def to_tensor(pic: Picture | np.ndarray) -> Tensor:
    """A Pillow image or a (height, width, channels) array, with channels first. Bytes are scaled to [0, 1]."""
    if not isinstance(pic, np.ndarray):
        if not is_picture(pic):
            raise TypeError(f"to_tensor(): needs a PIL image or a NumPy array, not {type(pic).__name__}")
        pic = np.array(pic.convert("L") if pic.mode == "1" else pic)
    image = channels_first(pic).contiguous()
    return image / 255 if image.dtype == rushlight.uint8 else image


def to_pil_image(pic: Tensor | np.ndarray, mode: str | None = None) -> Picture:
    """A Pillow image, from a tensor with channels first or an array with them last. Floats run from 0 to 1."""
    if not isinstance(pic, (Tensor, np.ndarray)):
        raise TypeError(f"to_pil_image(): needs a tensor or a NumPy array, not {type(pic).__name__}")
    if pic.ndim not in (2, 3):
        raise ValueError(f"to_pil_image(): needs 2 or 3 dimensions, but the shape is {list(pic.shape)}")
    if isinstance(pic, Tensor):
        image = pic.detach().to("cpu", rushlight.float32 if pic.dtype == rushlight.bfloat16 else pic.dtype, copy=True)
        pic = (image.permute(1, 2, 0) if image.ndim == 3 else image).numpy()
    pixels = np.atleast_3d(pic)
    if pixels.dtype.kind == "f" and mode != "F":
        pixels = (pixels * 255).clip(0, 255).astype(np.uint8)
    height, width, channels = pixels.shape
    if channels > 4:
        raise ValueError(f"to_pil_image(): an image has at most 4 channels, but this has {channels}")
    if not (modes := _MODES.get((channels, pixels.dtype.name))):
        raise TypeError(f"to_pil_image(): Pillow has no mode for {channels} channels of {pixels.dtype}")
    if mode not in (None, *modes):
        raise ValueError(
            f"to_pil_image(): {channels} channels of {pixels.dtype} can be {' or '.join(modes)}, not {mode}"
        )
    return pillow().frombytes(mode or modes[0], (width, height), pixels.tobytes())


def convert_image_dtype(image: Tensor, dtype: rushlight.dtype = rushlight.float32) -> Tensor:
    """Change the dtype, and scale the values so that white stays white: 1 in floats, the largest value in integers."""
    if not isinstance(image, Tensor):
        raise TypeError(f"convert_image_dtype(): needs a tensor, not {type(image).__name__}")
    old, new = brightest(image.dtype), brightest(dtype)
    if dtype.is_floating_point or image.dtype == dtype:
        return (image if old == new else image.to(rushlight.promote_types(dtype, rushlight.float32)) / old).to(dtype)
    if not image.is_floating_point():
        levels = image.long()
        return (levels // ((old + 1) // (new + 1)) if old > new else levels * ((new + 1) // (old + 1))).to(dtype)
    if image.dtype.itemsize < 4 or new >= 1 << 15:
        if max(image.dtype.itemsize, 4) <= dtype.itemsize:
            raise RuntimeError(f"convert_image_dtype(): {image.dtype} cannot hold the largest value of {dtype}")
        image = image.double()  # or white would round up to `new + 1`, and wrap
    return (image * (new + 0.999)).to(dtype)


def normalize(tensor: Tensor, mean: Sequence[float] | Any, std: Sequence[float] | Any, inplace: bool = False) -> Tensor:
    """`(tensor - mean) / std`, with one mean and deviation, or one for each channel."""
    if not isinstance(tensor, Tensor) or not tensor.is_floating_point():
        found = tensor.dtype if isinstance(tensor, Tensor) else type(tensor).__name__
        raise TypeError(f"normalize(): needs a float tensor, not {found}. Put ToTensor() before it")
    if tensor.ndim < 3:
        raise ValueError(f"normalize(): needs the shape (..., channels, height, width), not {list(tensor.shape)}")
    if 0 in (std if isinstance(std, (tuple, list)) else rushlight.as_tensor(std).flatten().tolist()):
        raise ValueError(f"normalize(): std holds a zero: {std}")
    shift, scale = (_for_channels(each, tensor) for each in (mean, std))
    return (tensor.sub_(shift) if inplace else tensor - shift).div_(scale)


def _for_channels(values: Any, image: Tensor) -> Any:
    if isinstance(values, (tuple, list)) and len(values) == 1 and isinstance(values[0], float):
        return values[0]
    values = rushlight.as_tensor(values, dtype=image.dtype, device=image.device)
    if values.ndim == 1 and len(values) not in (1, image.shape[-3]):
        raise RuntimeError(f"normalize(): got {len(values)} values for an image of {image.shape[-3]} channels")
    return values.view(-1, 1, 1) if values.ndim == 1 else values
