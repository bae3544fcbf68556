"""Transforms that resize, pad, crop, flip or erase. A size is (height, width), or one number for a square."""

from __future__ import annotations

import math
import numbers
from collections.abc import Sequence
from typing import Any

import rushlight
from rushlight import Tensor
from rushlight.vision.images import Image
from rushlight.vision.transforms import functional as F
from rushlight.vision.transforms.base import Chance, Transform, as_range, integer, uniform
from rushlight.vision.transforms.functional.base import Fill, Interpolation, InterpolationMode, Size, as_pair

__all__ = [
    "CenterCrop", "FiveCrop", "Pad", "RandomCrop", "RandomErasing", "RandomHorizontalFlip", "RandomResizedCrop",
    "RandomSizedCrop", "RandomVerticalFlip", "Resize", "Scale", "TenCrop",
]  # fmt: skip

_ATTEMPTS = 10


class Resize(Transform):
    """Resizes to (height, width), or so that the shorter edge is `size` and the longer at most `max_size`."""

    def __init__(
        self,
        size: Size | None,
        interpolation: Interpolation = InterpolationMode.BILINEAR,
        max_size: int | None = None,
        antialias: bool | None = True,
    ) -> None:
        super().__init__()
        self.size, self.interpolation = size, InterpolationMode(interpolation)
        self.max_size, self.antialias = max_size, antialias

    def forward(self, img: Image) -> Image:
        return F.resize(img, self.size, self.interpolation, self.max_size, self.antialias)


class Pad(Transform):
    """Pads as `functional.pad` does."""

    def __init__(self, padding: Size, fill: Fill = 0, padding_mode: str = "constant") -> None:
        super().__init__()
        self.padding, self.fill, self.padding_mode = padding, fill, padding_mode

    def forward(self, img: Image) -> Image:
        return F.pad(img, self.padding, self.fill, self.padding_mode)


class _Crop(Transform):
    def __init__(self, size: Size) -> None:
        super().__init__()
        self.size = tuple(int(each) for each in as_pair(size, "size"))


class CenterCrop(_Crop):
    """The middle of the image, padded with zeros if it is too small."""

    def forward(self, img: Image) -> Image:
        return F.center_crop(img, self.size)


class FiveCrop(_Crop):
    """The four corners and the middle, as a tuple."""

    def forward(self, img: Image) -> tuple[Image, ...]:
        return F.five_crop(img, self.size)


class TenCrop(_Crop):
    """The four corners and the middle, of the image and of its mirror image."""

    def __init__(self, size: Size, vertical_flip: bool = False) -> None:
        super().__init__(size)
        self.vertical_flip = vertical_flip

    def forward(self, img: Image) -> tuple[Image, ...]:
        return F.ten_crop(img, self.size, self.vertical_flip)


class RandomCrop(_Crop):
    """A crop at a random place, after `padding`. `pad_if_needed` also pads an image that is too small."""

    def __init__(
        self,
        size: Size,
        padding: Size | None = None,
        pad_if_needed: bool = False,
        fill: Fill = 0,
        padding_mode: str = "constant",
    ) -> None:
        super().__init__(size)
        self.padding, self.pad_if_needed, self.fill, self.padding_mode = padding, pad_if_needed, fill, padding_mode

    @staticmethod
    def get_params(img: Image, output_size: Sequence[int]) -> tuple[int, int, int, int]:
        """A random (top, left, height, width)."""
        (_, rows, columns), (height, width) = F.get_dimensions(img), output_size
        if height > rows or width > columns:
            raise ValueError(f"RandomCrop: the crop {(height, width)} is larger than the image {(rows, columns)}")
        if (height, width) == (rows, columns):
            return 0, 0, height, width
        return integer(0, rows - height), integer(0, columns - width), height, width

    def forward(self, img: Image) -> Image:
        if self.padding is not None:
            img = F.pad(img, self.padding, self.fill, self.padding_mode)
        if self.pad_if_needed:
            lacking = [max(want - have, 0) for want, have in zip(self.size[::-1], F.get_image_size(img))]
            img = F.pad(img, lacking, self.fill, self.padding_mode)
        return F.crop(img, *self.get_params(img, self.size))


def _random_sides(area: int, scale: Sequence[float], ratio: Sequence[float]) -> tuple[int, int]:
    """Two sides whose product is a random share of `area`, and whose ratio's logarithm is uniform."""
    share = area * uniform(*scale)
    aspect = math.exp(uniform(*map(math.log, ratio)))
    return round(math.sqrt(share * aspect)), round(math.sqrt(share / aspect))


class RandomResizedCrop(_Crop):
    """A crop with a random share of the area (`scale`) and a random width over height (`ratio`), resized to `size`."""

    def __init__(
        self,
        size: Size,
        scale: Sequence[float] = (0.08, 1.0),
        ratio: Sequence[float] = (3 / 4, 4 / 3),
        interpolation: Interpolation = InterpolationMode.BILINEAR,
        antialias: bool | None = True,
    ) -> None:
        super().__init__(size)
        self.scale, self.ratio = as_range(scale, "scale"), as_range(ratio, "ratio")
        self.interpolation, self.antialias = InterpolationMode(interpolation), antialias

    @staticmethod
    def get_params(img: Image, scale: Sequence[float], ratio: Sequence[float]) -> tuple[int, int, int, int]:
        """A random (top, left, height, width). If ten tries miss the image, the largest middle of an allowed ratio."""
        _, rows, columns = F.get_dimensions(img)
        for _ in range(_ATTEMPTS):
            width, height = _random_sides(rows * columns, scale, ratio)
            if 0 < height <= rows and 0 < width <= columns:
                return integer(0, rows - height), integer(0, columns - width), height, width
        height, width = min(rows, round(columns / min(ratio))), min(columns, round(rows * max(ratio)))
        return (rows - height) // 2, (columns - width) // 2, height, width

    def forward(self, img: Image) -> Image:
        place = self.get_params(img, self.scale, self.ratio)
        return F.resized_crop(img, *place, self.size, self.interpolation, self.antialias)


class RandomHorizontalFlip(Chance):
    """With probability `p`, swaps left and right."""

    def _change(self, image: Image) -> Image:
        return F.hflip(image)


class RandomVerticalFlip(Chance):
    """With probability `p`, swaps top and bottom."""

    def _change(self, image: Image) -> Image:
        return F.vflip(image)


class RandomErasing(Chance):
    """With probability `p`, overwrites a rectangle of a tensor: with a `value`, one for each channel, or "random"."""

    def __init__(
        self,
        p: float = 0.5,
        scale: Sequence[float] = (0.02, 0.33),
        ratio: Sequence[float] = (0.3, 3.3),
        value: Any = 0,
        inplace: bool = False,
    ) -> None:
        super().__init__(p)
        if not isinstance(value, (numbers.Real, tuple, list)) and value != "random":
            raise ValueError(f"RandomErasing: value must be a number, one for each channel, or 'random', not {value!r}")
        self.scale, self.ratio = as_range(scale, "scale"), as_range(ratio, "ratio")
        self.value, self.inplace = value, inplace

    def _change(self, image: Tensor) -> Tensor:
        channels, rows, columns = F.get_dimensions(image)
        for _ in range(_ATTEMPTS):
            height, width = _random_sides(rows * columns, self.scale, self.ratio)
            if height < rows and width < columns:
                is_noise = self.value == "random"
                patch = rushlight.randn(channels, height, width) if is_noise else rushlight.tensor(self.value)
                top, left = integer(0, rows - height), integer(0, columns - width)
                return F.erase(
                    image, top, left, height, width, patch if is_noise else patch.view(-1, 1, 1), self.inplace
                )
        return image


# Their names before 2018.
Scale, RandomSizedCrop = Resize, RandomResizedCrop
