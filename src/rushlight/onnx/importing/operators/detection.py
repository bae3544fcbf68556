"""Operators of object detectors."""

from __future__ import annotations

import itertools
import math

import numpy as np

import rushlight
from rushlight import Tensor
from rushlight.onnx.importing.rules import Number, Numbers, chosen, rule
from rushlight.vision.ops import box_convert, nms


@rule("NonMaxSuppression")
def suppress(
    boxes: Tensor,
    scores: Tensor,
    most: Number = None,
    overlap: Number = None,
    least: Number = None,
    *,
    center_point_box: int,
) -> Tensor:
    first, second = (box_convert(boxes, "cxcywh", "xyxy") if center_point_box else boxes).split(2, -1)
    corners, chosen_rows = rushlight.cat([first.minimum(second), first.maximum(second)], -1), []
    for item, kind in itertools.product(range(scores.shape[0]), range(scores.shape[1])):
        good = (scores[item, kind] > (-math.inf if least is None else least)).nonzero()[:, 0]
        kept = good[nms(corners[item, good], scores[item, kind, good], overlap or 0)][: most or 0]
        chosen_rows += [[item, kind, box] for box in kept.tolist()]
    return rushlight.tensor(chosen_rows, dtype=rushlight.int64).view(len(chosen_rows), 3)


def _taps(start: float, length: float, bins: int, samples: int, size: int) -> tuple[Tensor, Tensor]:
    """The two pixels around each sample along one side of a region, and their weights, as (bins, 2 * samples)."""
    samples = samples or math.ceil(length / bins)
    places = start + (np.arange(bins * samples) + 0.5) * length / max(bins * samples, 1)
    inside = places.clip(0, size - 1)
    low = np.floor(inside)
    weights = np.stack([1 - (inside - low), inside - low], -1) * ((places >= -1) & (places <= size))[:, None]
    pixels = np.stack([low, (low + 1).clip(0, size - 1)], -1).astype(np.int64)
    return rushlight.tensor(pixels.reshape(bins, 2 * samples)), rushlight.tensor(weights.reshape(bins, 2 * samples))


@rule("RoiAlign")
def align_regions(
    x: Tensor, rois: Tensor, items: Numbers, *, mode: str, output_height: int, output_width: int, sampling_ratio: int,
    spatial_scale: float, coordinate_transformation_mode: str = "output_half_pixel",
) -> Tensor:  # fmt: skip
    shift = chosen({"half_pixel": 0.5, "output_half_pixel": 0}, coordinate_transformation_mode, "the transformation")
    regions = [x.new_zeros(0, x.shape[1], output_height, output_width)]
    for item, (left, top, right, bottom) in zip(items, (rois * spatial_scale - shift).tolist(), strict=True):
        height, width = (max(side, 0 if shift else 1) for side in (bottom - top, right - left))
        rows, row_weights = _taps(top, height, output_height, sampling_ratio, x.shape[2])
        columns, column_weights = _taps(left, width, output_width, sampling_ratio, x.shape[3])
        weights = (row_weights[:, None, :, None] * column_weights[:, None, :]).to(x.dtype)
        terms = (x[item][:, rows[:, None, :, None], columns[:, None, :]] * weights).flatten(3)
        takes_largest = chosen({"avg": False, "max": True}, mode, "mode") and terms.shape[3]
        regions.append((terms.amax(3) if takes_largest else terms.sum(3) / max(terms.shape[3] / 4, 1))[None])
    return rushlight.cat(regions)
