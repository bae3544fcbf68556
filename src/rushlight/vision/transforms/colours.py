"""Transforms of colour and sharpness."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any, TypeAlias

import rushlight
from rushlight.vision.images import Image
from rushlight.vision.transforms import functional as F
from rushlight.vision.transforms.base import Chance, Transform, as_range, uniform
from rushlight.vision.transforms.functional.base import Size, as_pair

__all__ = ["ColorJitter", "GaussianBlur", "Grayscale", "RandomGrayscale", "RandomInvert", "RandomSolarize"]

Range: TypeAlias = float | Sequence[float]


def _factors(value: Range, name: str) -> tuple[float, float] | None:
    least, most = as_range(value, name, middle=1)
    if least < 0 and isinstance(value, Sequence):
        raise ValueError(f"ColorJitter: {name} must not be negative, but is {value}")
    return None if least == most == 1 else (max(least, 0), most)


class ColorJitter(Transform):
    """Changes brightness, contrast, saturation and hue by random amounts, in a random order.

    Each is a range (least, most), or the furthest to go from no change: a factor of 1, or a turn of 0 for the hue.
    """

    def __init__(self, brightness: Range = 0, contrast: Range = 0, saturation: Range = 0, hue: Range = 0) -> None:
        super().__init__()
        self.brightness, self.contrast = _factors(brightness, "brightness"), _factors(contrast, "contrast")
        self.saturation, turns = _factors(saturation, "saturation"), as_range(hue, "hue")
        if max(map(abs, turns)) > 0.5:
            raise ValueError(f"ColorJitter: hue must lie in [-0.5, 0.5], but is {hue}")
        self.hue = turns if any(turns) else None

    @staticmethod
    def get_params(brightness: Any, contrast: Any, saturation: Any, hue: Any) -> tuple[Any, ...]:
        """A random order of the four changes, then each one's amount, or None where its range is None."""
        order = rushlight.randperm(4, device="cpu")
        return order, *(None if each is None else uniform(*each) for each in (brightness, contrast, saturation, hue))

    def forward(self, img: Image) -> Image:
        order, *amounts = self.get_params(self.brightness, self.contrast, self.saturation, self.hue)
        changes: list[Any] = [F.adjust_brightness, F.adjust_contrast, F.adjust_saturation, F.adjust_hue]
        for index in order.tolist():
            if amounts[index] is not None:
                img = changes[index](img, amounts[index])
        return img


class Grayscale(Transform):
    """The image in greys, in 1 channel or in 3 equal ones."""

    def __init__(self, num_output_channels: int = 1) -> None:
        super().__init__()
        self.num_output_channels = num_output_channels

    def forward(self, img: Image) -> Image:
        return F.rgb_to_grayscale(img, self.num_output_channels)


class RandomGrayscale(Chance):
    """With probability `p`, the image in greys, with as many channels as before."""

    def __init__(self, p: float = 0.1) -> None:
        super().__init__(p)

    def _change(self, image: Image) -> Image:
        return F.rgb_to_grayscale(image, F.get_image_num_channels(image))


class RandomInvert(Chance):
    """With probability `p`, the negative."""

    def _change(self, image: Image) -> Image:
        return F.invert(image)


class RandomSolarize(Chance):
    """With probability `p`, inverts the values from `threshold` up."""

    def __init__(self, threshold: float, p: float = 0.5) -> None:
        super().__init__(p)
        self.threshold = threshold

    def _change(self, image: Image) -> Image:
        return F.solarize(image, self.threshold)


class GaussianBlur(Transform):
    """Blurs with a deviation that is fixed, or drawn from the range `sigma`."""

    def __init__(self, kernel_size: Size, sigma: Range = (0.1, 2.0)) -> None:
        super().__init__()
        self.kernel_size, self.sigma = as_pair(kernel_size, "kernel_size"), as_range(as_pair(sigma, "sigma"), "sigma")

    @staticmethod
    def get_params(sigma_min: float, sigma_max: float) -> float:
        """A random deviation."""
        return uniform(sigma_min, sigma_max)

    def forward(self, img: Image) -> Image:
        return F.gaussian_blur(img, self.kernel_size, self.get_params(*self.sigma))
