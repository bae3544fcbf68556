"""Random rotations, affine maps and changes of perspective. A range is (least, most), or `x` for (-x, x)."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

from rushlight.vision.images import Image
from rushlight.vision.transforms import functional as F
from rushlight.vision.transforms.base import Chance, Transform, as_range, integer, uniform
from rushlight.vision.transforms.functional.base import Fill, Interpolation, InterpolationMode

__all__ = ["RandomAffine", "RandomPerspective", "RandomRotation"]


class RandomRotation(Transform):
    """Turns anticlockwise by an angle in the range `degrees`."""

    def __init__(
        self,
        degrees: float | Sequence[float],
        interpolation: Interpolation = InterpolationMode.NEAREST,
        expand: bool = False,
        center: Sequence[float] | None = None,
        fill: Fill = 0,
    ) -> None:
        super().__init__()
        self.degrees, self.interpolation = as_range(degrees, "degrees"), InterpolationMode(interpolation)
        self.expand, self.center, self.fill = expand, center, fill

    @staticmethod
    def get_params(degrees: Sequence[float]) -> float:
        """A random angle."""
        return uniform(*degrees)

    def forward(self, img: Image) -> Image:
        return F.rotate(img, self.get_params(self.degrees), self.interpolation, self.expand, self.center, self.fill)


class RandomAffine(Transform):
    """Shears, scales, turns and moves.

    `translate` is the largest move as shares of the width and height. `shear` is a range of degrees along x, or four
    numbers for the ranges along x and y.
    """

    def __init__(
        self,
        degrees: float | Sequence[float],
        translate: Sequence[float] | None = None,
        scale: Sequence[float] | None = None,
        shear: float | Sequence[float] | None = None,
        interpolation: Interpolation = InterpolationMode.NEAREST,
        fill: Fill = 0,
        center: Sequence[float] | None = None,
    ) -> None:
        super().__init__()
        if translate is not None and (len(translate) != 2 or not all(0 <= each <= 1 for each in translate)):
            raise ValueError(f"RandomAffine: translate must be two shares in [0, 1], not {translate}")
        if scale is not None and as_range(scale, "scale")[0] <= 0:
            raise ValueError(f"RandomAffine: scale must be a range of positive factors, not {scale}")
        if isinstance(shear, Sequence) and len(shear) == 4:
            shear = as_range(shear[:2], "shear") + as_range(shear[2:], "shear")
        elif shear is not None:
            shear = as_range(shear, "shear")
        self.degrees, self.translate, self.scale, self.shear = as_range(degrees, "degrees"), translate, scale, shear
        self.interpolation, self.fill, self.center = InterpolationMode(interpolation), fill, center

    @staticmethod
    def get_params(
        degrees: Sequence[float],
        translate: Sequence[float] | None,
        scale_ranges: Sequence[float] | None,
        shears: Sequence[float] | None,
        img_size: Sequence[int],
    ) -> tuple[Any, Any, Any, Any]:
        """A random angle, move, scale and pair of shears, for an image of (width, height)."""
        angle = uniform(*degrees)
        move = tuple(round(uniform(-share * side, share * side)) for share, side in zip(translate or (), img_size))
        scale = uniform(*scale_ranges) if scale_ranges else 1.0
        shear = [uniform(*shears[start : start + 2]) if shears and shears[start:] else 0.0 for start in (0, 2)]
        return angle, move or (0, 0), scale, tuple(shear)

    def forward(self, img: Image) -> Image:
        chosen = self.get_params(self.degrees, self.translate, self.scale, self.shear, F.get_image_size(img))
        return F.affine(img, *chosen, self.interpolation, self.fill, self.center)


class RandomPerspective(Chance):
    """With probability `p`, moves each corner inwards by up to `distortion_scale` of the way to the middle."""

    def __init__(
        self,
        distortion_scale: float = 0.5,
        p: float = 0.5,
        interpolation: Interpolation = InterpolationMode.BILINEAR,
        fill: Fill = 0,
    ) -> None:
        super().__init__(p)
        self.distortion_scale, self.interpolation, self.fill = distortion_scale, InterpolationMode(interpolation), fill

    @staticmethod
    def get_params(width: int, height: int, distortion_scale: float) -> tuple[list[list[int]], list[list[int]]]:
        """The corners (x, y), clockwise from the top left, and random places for them."""
        corners = [[0, 0], [width - 1, 0], [width - 1, height - 1], [0, height - 1]]
        reaches = [int(distortion_scale * (side // 2)) for side in (width, height)]
        return corners, [
            [integer(at - reach, at) if at else integer(0, reach) for at, reach in zip(corner, reaches)]
            for corner in corners
        ]

    def _change(self, image: Image) -> Image:
        width, height = F.get_image_size(image)
        return F.perspective(
            image, *self.get_params(width, height, self.distortion_scale), self.interpolation, self.fill
        )
