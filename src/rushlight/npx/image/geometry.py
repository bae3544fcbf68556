"""Flipping, cropping and resizing."""

from __future__ import annotations

import math
from collections.abc import Sequence

from rushlight.core.tensor import Tensor
from rushlight.npx.arguments import check_choice
from rushlight.npx.base import operator
from rushlight.npx.image.base import draw_between, image_shape
from rushlight.ops.base import Sizes, as_sizes
from rushlight.ops.limits import iinfo
from rushlight.ops.packing import packed
from rushlight.ops.ranges import arange
from rushlight.ops.resampling import Filter, resample
from rushlight.ops.taps import gather_taps, index_dtype
from rushlight.runtime import dtypes

__all__ = [
    "crop", "flip_left_right", "flip_top_bottom", "random_crop", "random_flip_left_right", "random_flip_top_bottom",
    "random_resized_crop", "resize",
]  # fmt: skip

_INTERPOLATIONS = {0: "nearest", 1: "linear", 2: "cubic", 3: "area", 4: "lanczos"}  # OpenCV's numbers
_LANCZOS_RADIUS = 4


def _flipped(data: Tensor, dim: int, p: float) -> Tensor:
    image_shape(data)
    if not 0 <= p <= 1:
        raise ValueError(f"p must be in [0, 1], but got {p}")
    return data.flip(dim) if p == 1 or draw_between(0, 1) < p else data.clone()


@operator
def flip_left_right(data: Tensor) -> Tensor:
    """The image with its columns reversed."""
    return _flipped(data, -2, 1)


@operator
def flip_top_bottom(data: Tensor) -> Tensor:
    """The image with its rows reversed."""
    return _flipped(data, -3, 1)


@operator
def random_flip_left_right(data: Tensor, p: float = 0.5) -> Tensor:
    """`flip_left_right` with probability `p`."""
    return _flipped(data, -2, p)


@operator
def random_flip_top_bottom(data: Tensor, p: float = 0.5) -> Tensor:
    """`flip_top_bottom` with probability `p`."""
    return _flipped(data, -3, p)


@operator
def crop(data: Tensor, x: int, y: int, width: int, height: int) -> Tensor:
    """A view of the rectangle whose top left pixel is in column `x` and row `y`."""
    rows, columns, _ = image_shape(data)
    if not (0 <= x < x + width <= columns and 0 <= y < y + height <= rows):
        raise ValueError(f"a {width}x{height} crop at ({x}, {y}) is empty or leaves the {columns}x{rows} image")
    return data.narrow(-3, y, height).narrow(-2, x, width)


def _resampled(data: Tensor, dim: int, outputs: int, kind: str) -> Tensor:
    shape, scale = data.shape, data.shape[dim] / outputs
    if kind not in ("area", "lanczos"):
        return resample(data, dim, outputs, scale, Filter(kind, align_corners=False, antialias=False))
    starts = arange(outputs, dtype=dtypes.float64, device=data.device) * scale
    if kind == "area":
        places = starts.floor() + arange(math.ceil(scale) + 1, device=data.device).unsqueeze(1)
        weights = ((places + 1).minimum(starts + scale) - places.maximum(starts)).clamp(min=0)
    else:
        centres = starts + (scale - 1) / 2
        places = centres.floor() + arange(1 - _LANCZOS_RADIUS, 1 + _LANCZOS_RADIUS, device=data.device).unsqueeze(1)
        weights = (places - centres).sinc() * ((places - centres) / _LANCZOS_RADIUS).sinc()
    source = data.view(1, math.prod(shape[:dim]), shape[dim], math.prod(shape[dim + 1 :]))
    indices = packed(places.clamp(0, shape[dim] - 1)[None], index_dtype(shape[dim]))
    result = gather_taps(source, packed((weights / weights.sum(0))[None], data.dtype), indices)
    return result.view(*shape[:dim], outputs, *shape[dim + 1 :])


@operator
def resize(data: Tensor, size: Sizes, keep_ratio: bool = False, interp: int = 1) -> Tensor:
    """The image at `size`: (width, height), or one number for both, or with `keep_ratio` for the shorter side.

    `interp` is 0 (nearest), 1 (bilinear), 2 (bicubic), 3 (by area) or 4 (Lanczos). Only 3 averages when it shrinks.
    """
    check_choice("interp", interp, _INTERPOLATIONS)
    own, sizes = image_shape(data)[:2], as_sizes([size])[::-1]
    if len(sizes) not in (1, 2) or min(*sizes, *own) < 1:
        raise ValueError(f"expected one or two positive sizes and an image with pixels, but got {size} and {list(own)}")
    if len(sizes) == 1:
        sizes = tuple(each * sizes[0] // min(own) for each in own) if keep_ratio else sizes * 2
    if sizes == own:
        return data.clone()
    result = packed(data, dtypes.promote_types(data.dtype, dtypes.float32))
    for dim, outputs in enumerate(sizes, data.ndim - 3):
        result = result if outputs == result.shape[dim] else _resampled(result, dim, outputs, _INTERPOLATIONS[interp])
    if data.dtype.kind == dtypes.INTEGER:
        result = result.round_().clamp_(iinfo(data.dtype).min, iinfo(data.dtype).max)
    return result.to(data.dtype)


def _placed(name: str, room: int, bounds: Sequence[float]) -> int:
    """A start from 0 to `room`, drawn from between two fractions of that range."""
    if len(bounds) != 2 or not 0 <= bounds[0] <= bounds[1] <= 1:
        raise ValueError(f"{name} must be two rising fractions, but got {bounds}")
    if bounds[0] == bounds[1]:
        return int(bounds[0] * room)
    return min(int(draw_between(bounds[0] * room, bounds[1] * room + 1)), room)


@operator
def random_crop(
    data: Tensor,
    xrange: Sequence[float] = (0, 1),
    yrange: Sequence[float] = (0, 1),
    width: int = 0,
    height: int = 0,
    interp: int = 1,
) -> Tensor:
    """A crop of this size, placed within these fractions of the room there is. A smaller image is enlarged to it."""
    rows, columns, _ = image_shape(data)
    if min(width, height) < 1:
        raise ValueError(f"width and height must be positive, but got {width} and {height}")
    across = max(1, min(width, columns, width * rows // height))
    down = max(1, min(height, rows, height * columns // width))
    part = crop(data, _placed("xrange", columns - across, xrange), _placed("yrange", rows - down, yrange), across, down)
    return resize(part, (width, height), interp=interp)


@operator
def random_resized_crop(
    data: Tensor,
    width: int,
    height: int,
    area: Sequence[float] = (0.08, 1),
    ratio: Sequence[float] = (3 / 4, 4 / 3),
    interp: int = 1,
    max_trial: int = 10,
) -> Tensor:
    """A crop with a random share of the area and ratio of width to height, resized. If none fits, the centre."""
    rows, columns, _ = image_shape(data)
    if len(area) != 2 or len(ratio) != 2 or min(*area, *ratio) <= 0:
        raise ValueError(f"area and ratio must each be two positive bounds, but got {area} and {ratio}")
    for _ in range(max_trial):
        pixels, aspect = rows * columns * draw_between(*area), math.exp(draw_between(*map(math.log, ratio)))
        across, down = round(math.sqrt(pixels * aspect)), round(math.sqrt(pixels / aspect))
        if 0 < across <= columns and 0 < down <= rows:
            x, y = _placed("x", columns - across, (0, 1)), _placed("y", rows - down, (0, 1))
            return resize(crop(data, x, y, across, down), (width, height), interp=interp)
    return random_crop(data, (0.5, 0.5), (0.5, 0.5), width, height, interp)
