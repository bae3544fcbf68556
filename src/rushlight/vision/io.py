"""Image files to and from tensors of shape (channels, height, width)."""

from __future__ import annotations

import enum
import io
import os
from pathlib import Path
from typing import Any

import numpy as np

import rushlight
from rushlight import Tensor
from rushlight.vision.images import pillow
from rushlight.vision.transforms.functional import pil_to_tensor, to_pil_image


class ImageReadMode(enum.Enum):
    """The channels to decode an image into."""

    UNCHANGED = 0
    GRAY = 1
    GRAY_ALPHA = 2
    RGB = 3
    RGB_ALPHA = 4
    RGBA = 4


_PILLOW_MODES = (None, "L", "LA", "RGB", "RGBA")


def read_file(path: str | os.PathLike[str]) -> Tensor:
    """A file's bytes."""
    return rushlight.from_numpy(np.fromfile(path, np.uint8))


def write_file(filename: str | os.PathLike[str], data: Tensor) -> None:
    """Write a tensor's bytes as a file."""
    Path(filename).write_bytes(data.numpy().tobytes())


def decode_image(
    input: Tensor | str | os.PathLike[str],
    mode: ImageReadMode | str = ImageReadMode.UNCHANGED,
    apply_exif_orientation: bool = False,
) -> Tensor:
    """The pixels of an image, given its path or its file's bytes. An animation gives its first frame."""
    wanted = _PILLOW_MODES[(ImageReadMode[mode.upper()] if isinstance(mode, str) else mode).value]
    with pillow().open(io.BytesIO(input.numpy().tobytes()) if isinstance(input, Tensor) else input) as opened:
        picture = pillow("ImageOps").exif_transpose(opened) if apply_exif_orientation else opened
        if picture.mode == "I;16" and wanted not in (None, "L"):  # Pillow would clip it to 8 bits
            raise ValueError("decode_image(): a 16-bit grey image can only be read as UNCHANGED or GRAY")
        if wanted is None:
            wanted = "L" if picture.mode == "1" else "RGB" if opened.format == "GIF" else None
        return pil_to_tensor(picture.convert(wanted) if wanted and picture.mode != "I;16" else picture)


def read_image(
    path: str | os.PathLike[str],
    mode: ImageReadMode | str = ImageReadMode.UNCHANGED,
    apply_exif_orientation: bool = False,
) -> Tensor:
    """The pixels of an image file."""
    return decode_image(path, mode, apply_exif_orientation)


def _encoded(input: Tensor, format: str, **options: Any) -> Tensor:
    if input.dtype != rushlight.uint8:
        raise RuntimeError(f"a {format} file is written from a uint8 tensor, not from {input.dtype}")
    to_pil_image(input).save(content := io.BytesIO(), format, **options)
    return rushlight.frombuffer(bytearray(content.getvalue()), dtype=rushlight.uint8)


def encode_png(input: Tensor, compression_level: int = 6) -> Tensor:
    """The bytes of a PNG file of a uint8 image."""
    return _encoded(input, "PNG", compress_level=compression_level)


def encode_jpeg(input: Tensor, quality: int = 75) -> Tensor:
    """The bytes of a JPEG file of a uint8 image."""
    return _encoded(input, "JPEG", quality=quality)


def write_png(input: Tensor, filename: str | os.PathLike[str], compression_level: int = 6) -> None:
    """Save a uint8 image as a PNG file."""
    write_file(filename, encode_png(input, compression_level))


def write_jpeg(input: Tensor, filename: str | os.PathLike[str], quality: int = 75) -> None:
    """Save a uint8 image as a JPEG file."""
    write_file(filename, encode_jpeg(input, quality))
