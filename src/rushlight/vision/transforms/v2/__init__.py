"""The transforms under their newer names. Each takes one image or one batch: there are no boxes, masks or videos."""

from __future__ import annotations

from typing import Any

import rushlight
from rushlight.vision.transforms import crops as _crops
from rushlight.vision.transforms.base import Transform as _Transform
from rushlight.vision.transforms.colours import *
from rushlight.vision.transforms.composition import *
from rushlight.vision.transforms.conversions import *
from rushlight.vision.transforms.crops import *
from rushlight.vision.transforms.functional import InterpolationMode
from rushlight.vision.transforms.v2 import functional
from rushlight.vision.transforms.warps import *


class Resize(_crops.Resize):  # type: ignore[no-redef]
    """Resizes as `functional.resize` does."""

    def forward(self, img: Any) -> Any:
        return functional.resize(img, self.size, self.interpolation, self.max_size, self.antialias)


class RandomResizedCrop(_crops.RandomResizedCrop):  # type: ignore[no-redef]
    """Crops a random share of the area with a random aspect, and resizes that as `functional.resize` does."""

    def forward(self, img: Any) -> Any:
        place = self.get_params(img, self.scale, self.ratio)
        return functional.resized_crop(img, *place, self.size, self.interpolation, self.antialias)


class ToImage(_Transform):
    """A tensor with channels first, unscaled, from a Pillow image, a (height, width, channels) array or a tensor."""

    def forward(self, inpt: Any) -> rushlight.Tensor:
        return functional.to_image(inpt)


class ToDtype(_Transform):
    """Changes a tensor's dtype. With `scale`, white stays white."""

    def __init__(self, dtype: rushlight.dtype, scale: bool = False) -> None:
        super().__init__()
        self.dtype, self.scale = dtype, scale

    def forward(self, inpt: rushlight.Tensor) -> rushlight.Tensor:
        return functional.to_dtype(inpt, self.dtype, self.scale)
