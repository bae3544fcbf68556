"""Affine and perspective maps.

Each is a 3x3 matrix that takes a place in the result to the place it is read from. Places are measured from the
image's top left corner, so the first pixel's centre is (0.5, 0.5).
"""

from __future__ import annotations

import math
from collections.abc import Sequence

import numpy as np

import rushlight
from rushlight import Tensor
from rushlight.nn import functional as F
from rushlight.vision.images import Image, pillow
from rushlight.vision.transforms.functional.base import (
    Fill,
    Interpolation,
    InterpolationMode,
    channel_fills,
    get_image_size,
    in_floats,
    is_tensor,
    pillow_fill,
    pillow_filter,
)

__all__ = ["affine", "perspective", "rotate"]


def _shift(across: float, down: float) -> np.ndarray:
    return np.array([[1, 0, across], [0, 1, down], [0, 0, 1]], float)


def _turn(degrees: float) -> np.ndarray:
    """Rounded, so that a right angle is exact."""
    cos, sin = (round(part(math.radians(degrees)), 15) for part in (math.cos, math.sin))
    return np.array([[cos, -sin, 0], [sin, cos, 0], [0, 0, 1]])


def _about(center: Sequence[float] | None, image: Image, matrix: np.ndarray) -> np.ndarray:
    across, down = [each / 2 for each in get_image_size(image)] if center is None else center
    return _shift(across, down) @ matrix @ _shift(-across, -down)


def _warp(image: Image, matrix: np.ndarray, size: Sequence[int], interpolation: Interpolation, fill: Fill) -> Image:
    mode = InterpolationMode(interpolation).value
    if mode not in ("nearest", "bilinear", "bicubic"):
        raise ValueError(f"a warp's interpolation must be nearest, bilinear or bicubic, not {mode}")
    if not is_tensor(image):
        kind, count = ("PERSPECTIVE", 8) if matrix[2, :2].any() else ("AFFINE", 6)
        coefficients, colour = matrix.ravel()[:count].tolist(), pillow_fill(fill, image)
        return image.transform(size, pillow().Transform[kind], coefficients, pillow_filter(mode), fillcolor=colour)
    width, height = get_image_size(image)
    onto_grid = np.array([[2 / width, 0, -1], [0, 2 / height, -1], [0, 0, 1]]) @ matrix

    def sampled(batch: Tensor) -> Tensor:
        per_column, per_row, origin = batch.new_tensor(onto_grid.T)
        columns, rows = (rushlight.arange(0.5, each, dtype=batch.dtype, device=batch.device) for each in size)
        places = columns[:, None] * per_column + (rows[:, None, None] * per_row + origin)
        grid = (places[..., :2] / places[..., 2:]).expand(len(batch), -1, -1, -1)
        result = F.grid_sample(batch, grid, mode, align_corners=False)
        if fill is None:
            return result
        coverage = F.grid_sample(rushlight.ones_like(batch[:1, :1]), grid[:1], mode, align_corners=False)
        colour = batch.new_tensor(channel_fills(fill, batch.shape[1]))[:, None, None]
        return result * coverage + colour * (1 - coverage)

    return in_floats(sampled, image)


def rotate(
    img: Image,
    angle: float,
    interpolation: Interpolation = InterpolationMode.NEAREST,
    expand: bool = False,
    center: Sequence[float] | None = None,
    fill: Fill = None,
) -> Image:
    """Turn anticlockwise by `angle` degrees about `center` (x, y). `expand` makes room for the corners."""
    if not is_tensor(img):
        return img.rotate(angle, pillow_filter(interpolation), expand, center, fillcolor=pillow_fill(fill, img))
    matrix, (width, height) = _about(center, img, _turn(angle)), get_image_size(img)
    size = [width, height]
    if expand:
        corners = (matrix @ [[0, width, 0, width], [0, 0, height, height], [1] * 4])[:2].round(6)
        size = [math.ceil(each.max()) - math.floor(each.min()) for each in corners]
        if angle % 180 == 90:  # an odd difference between the sides would otherwise add a border of half a pixel
            size = [height, width]
        matrix = matrix @ _shift((width - size[0]) / 2, (height - size[1]) / 2)
    return _warp(img, matrix, size, interpolation, fill)


def affine(
    img: Image,
    angle: float,
    translate: Sequence[float],
    scale: float,
    shear: float | Sequence[float],
    interpolation: Interpolation = InterpolationMode.NEAREST,
    fill: Fill = None,
    center: Sequence[float] | None = None,
) -> Image:
    """Shear along x and then y, scale, and turn clockwise, all about `center` (x, y); then move. Angles are degrees."""
    shears = list(shear) if isinstance(shear, Sequence) else [shear, 0]
    if scale <= 0 or len(translate) != 2 or len(shears) not in (1, 2):
        raise ValueError(f"affine(): needs a positive scale, 2 shifts and 1 or 2 shears, not {scale, translate, shear}")
    across, down = math.tan(math.radians(shears[0])), math.tan(math.radians(shears[-1]))
    unsheared = np.array([[1 + across * down, across, 0], [down, 1, 0], [0, 0, scale]]) / scale
    matrix = _about(center, img, unsheared @ _turn(-angle)) @ _shift(-translate[0], -translate[1])
    return _warp(img, matrix, get_image_size(img), interpolation, fill)


def perspective(
    img: Image,
    startpoints: Sequence[Sequence[float]],
    endpoints: Sequence[Sequence[float]],
    interpolation: Interpolation = InterpolationMode.BILINEAR,
    fill: Fill = None,
) -> Image:
    """Move four points (x, y) to four others, keeping lines straight."""
    if len(startpoints) != 4 or len(endpoints) != 4:
        raise ValueError(f"perspective(): needs 4 and 4 points, but got {len(startpoints)} and {len(endpoints)}")
    equations = [
        row
        for (u, v), (x, y) in zip(startpoints, endpoints)
        for row in ([x, y, 1, 0, 0, 0, -u * x, -u * y], [0, 0, 0, x, y, 1, -v * x, -v * y])
    ]
    solution = np.linalg.lstsq(np.array(equations, float), np.ravel(startpoints).astype(float))[0]
    return _warp(img, np.append(solution, 1).reshape(3, 3), get_image_size(img), interpolation, fill)
