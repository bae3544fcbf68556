"""Reaching Pillow, which is imported only when an image file or object needs it."""

from __future__ import annotations

import importlib
import os
import sys
from typing import IO, Any, TypeAlias

Picture: TypeAlias = Any  # a Pillow image
Image: TypeAlias = Any  # a Pillow image, or a tensor of shape (..., channels, height, width)


def needed(module: str, requirement: str) -> Any:
    """An optional module, or an error that says what to install."""
    try:
        return importlib.import_module(module)
    except ModuleNotFoundError as error:
        raise ModuleNotFoundError(f"this needs {module}: pip install '{requirement}'", name=error.name) from error


def pillow(module: str = "Image") -> Any:
    return sys.modules.get(f"PIL.{module}") or needed(f"PIL.{module}", "rushlight[vision]")


def is_picture(value: object) -> bool:
    return "PIL.Image" in sys.modules and isinstance(value, pillow().Image)


def pil_loader(path: str | os.PathLike[str] | IO[bytes]) -> Picture:
    """The image in a file, in RGB."""
    with pillow().open(path) as picture:
        try:
            return picture.convert("RGB")
        except OSError as error:
            raise OSError(f"cannot read the image {path}: {error}") from error


def get_image_backend() -> str:
    """The library that reads image files, which is always "PIL"."""
    return "PIL"


def set_image_backend(backend: str) -> None:
    """Choose the library that reads image files. Only "PIL" is supported."""
    if backend != "PIL":
        raise ValueError(f"set_image_backend(): only 'PIL' is supported, not {backend!r}")
