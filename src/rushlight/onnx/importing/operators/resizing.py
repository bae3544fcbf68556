"""Resizing and sampling."""

from __future__ import annotations

import functools
import math
from typing import Any

import numpy as np

import rushlight
from rushlight import Tensor
from rushlight.nn import functional as F
from rushlight.onnx.importing.rules import Numbers, chosen, rule

_ROUNDINGS = {
    "round_prefer_floor": lambda places: np.ceil(places - 0.5),
    "round_prefer_ceil": lambda places: np.floor(places + 0.5),
    "floor": np.floor,
    "ceil": np.ceil,
}


def _places(size: int, count: int, scale: float, transformation: str, start: float, end: float) -> np.ndarray:
    """Where in the input each of `count` outputs lies."""
    steps, exact = np.arange(count, dtype=np.float64), scale * size
    centred = (steps + 0.5) / scale - 0.5
    share = steps / (count - 1) if count > 1 else steps + 0.5
    formulas = {
        "half_pixel": centred,
        "half_pixel_symmetric": centred + size / 2 * (1 - count / exact),
        "pytorch_half_pixel": centred if count > 1 else steps,
        "tf_half_pixel_for_nn": centred + 0.5,
        "asymmetric": steps / scale,
        "align_corners": share * (size - 1) if count > 1 else steps,
        "tf_crop_and_resize": (start + share * (end - start)) * (size - 1),
    }
    return chosen(formulas, transformation, "coordinate_transformation_mode")


def _cubic(distances: np.ndarray, a: float) -> np.ndarray:
    near = ((a + 2) * distances - (a + 3)) * distances**2 + 1
    return np.where(
        distances <= 1, near, np.where(distances < 2, a * (((distances - 5) * distances + 8) * distances - 4), 0)
    )


def _blended(
    x: Tensor, axis: int, places: np.ndarray, cubic: float | None, widening: float, only_inside: int
) -> Tensor:
    reach = math.ceil((1 if cubic is None else 2) * widening)
    taps = np.floor(places).astype(np.int64) + np.arange(1 - reach, reach + 1)[:, None]
    distances = abs(taps - places) / widening
    weights = (1 - distances).clip(0) if cubic is None else _cubic(distances, cubic)
    inside = taps.clip(0, int(x.shape[axis]) - 1)
    weights = weights * (taps == inside) if only_inside else weights
    shares = x.new_tensor(weights / weights.sum(0)).view(*taps.shape, *[1] * (x.ndim - 1 - axis))
    return functools.reduce(
        rushlight.add, [x.index_select(axis, each) * share for each, share in zip(rushlight.tensor(inside), shares)]
    )


def _interpolated(x: Tensor, counts: list[Any], mode: str, transformation: str, rounding: str) -> Tensor | None:
    """`interpolate`, for the modes that it shares with ONNX."""
    if mode == "nearest":
        is_shared = (transformation, rounding) == ("asymmetric", "floor")
        return F.interpolate(x, counts) if is_shared and all(a % b == 0 for a, b in zip(counts, x.shape[2:])) else None
    if mode != "linear" or transformation not in ("half_pixel", "align_corners"):
        return None
    name = ("linear", "bilinear", "trilinear")[x.ndim - 3]
    return F.interpolate(x, counts, mode=name, align_corners=transformation == "align_corners")


@rule("Resize")
def resize(
    x: Tensor, roi: Numbers = None, scales: Numbers = None, sizes: Numbers = None, *, mode: str, opset: int,
    coordinate_transformation_mode: str = "asymmetric", nearest_mode: str = "floor", cubic_coeff_a: float = -0.75,
    exclude_outside: int = 0, extrapolation_value: float = 0, antialias: int = 0, axes: Any = None,
    keep_aspect_ratio_policy: str = "stretch",
) -> Tensor:  # fmt: skip
    transformation, axes = coordinate_transformation_mode, [range(x.ndim)[each] for each in axes or range(x.ndim)]
    roi, scales = (None, roi) if opset < 11 else (roi, scales)
    starts, ends = (roi[: len(axes)], roi[len(axes) :]) if roi else ([0] * len(axes), [1] * len(axes))
    olds = [x.shape[axis] for axis in axes]
    if not sizes:
        if len(scales or ()) != len(axes):
            raise ValueError(f"needs a scale or a size for each of {len(axes)} axes")
        sizes = [
            old * int(scale) if scale == int(scale) else int(np.float32(old * scale))
            for old, scale in zip(olds, scales)
        ]
    elif fit := chosen({"stretch": None, "not_larger": min, "not_smaller": max}, keep_aspect_ratio_policy, "policy"):
        scales = [fit(new / old for new, old in zip(sizes, olds))] * len(axes)
        sizes = [int(old * scales[0] + 0.5) for old in olds]
    counts = [dict(zip(axes, sizes, strict=True)).get(axis, size) for axis, size in enumerate(x.shape)]
    is_exact = not scales or all(scale == int(scale) for scale in scales)
    is_plain = (
        is_exact and not antialias and x.is_floating_point() and 3 <= x.ndim <= 5 and counts[:2] == list(x.shape[:2])
    )
    if is_plain and (result := _interpolated(x, counts[2:], mode, transformation, nearest_mode)) is not None:
        return result
    cubic = chosen({"nearest": None, "linear": None, "cubic": cubic_coeff_a}, mode, "mode")
    result = x if x.is_floating_point() or mode == "nearest" else x.double()
    is_outside = np.zeros([1] * x.ndim, bool)
    for axis, old, new, scale, start, end in zip(axes, olds, sizes, scales or [None] * len(axes), starts, ends):
        if not roi and (new == old if scale is None else scale == 1) and transformation != "tf_half_pixel_for_nn":
            continue
        old, new = int(old), int(new)  # the weights are worked out for these sizes
        places = _places(old, new, scale := scale or new / old, transformation, start, end)
        if transformation == "tf_crop_and_resize":
            is_outside = is_outside | ((places < 0) | (places > old - 1)).reshape(-1, *[1] * (x.ndim - 1 - axis))
        if mode == "nearest":
            rounded = chosen(_ROUNDINGS, "ceil" if opset < 11 and scale < 1 else nearest_mode, "nearest_mode")(
                places.round(9)
            )
            result = result.index_select(axis, rushlight.tensor(rounded.clip(0, old - 1).astype(np.int64)))
        elif not np.array_equal(places, np.arange(old)):
            result = _blended(result, axis, places, cubic, max(1 / scale, 1) if antialias else 1, exclude_outside)
    if is_outside.any():
        result = result.masked_fill(rushlight.tensor(is_outside), extrapolation_value)
    if result.dtype != x.dtype:
        result = result.round().clamp(rushlight.iinfo(x.dtype).min, rushlight.iinfo(x.dtype).max)
    return result.to(x.dtype)


@rule("Upsample")
def upsample(
    x: Tensor, scales: Numbers = None, *, mode: str, height_scale: float = 1, width_scale: float = 1
) -> Tensor:
    return resize(x, scales or [1, 1, height_scale, width_scale], mode=mode.removeprefix("bi"), opset=10)


@rule("GridSample")
def grid_sample(x: Tensor, grid: Tensor, *, mode: str, padding_mode: str, align_corners: int) -> Tensor:
    name = {"linear": "bilinear", "cubic": "bicubic"}.get(mode, mode)
    return F.grid_sample(x.to(grid.dtype), grid, name, padding_mode, bool(align_corners)).to(x.dtype)


@rule("AffineGrid")
def affine_grid(theta: Tensor, size: Numbers, *, align_corners: int) -> Tensor:
    return F.affine_grid(theta, size, bool(align_corners))
