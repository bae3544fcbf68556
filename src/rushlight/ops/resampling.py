"""Resizing one dimension at a time, by a table of the inputs and weights that make each output."""

from __future__ import annotations

import math
from typing import Any, NamedTuple

from rushlight.codegen import Type, Value, at_least, at_most, float64, select
from rushlight.codegen.maths import floor, sin
from rushlight.core.tensor import Tensor
from rushlight.ops.base import Pointwise
from rushlight.ops.packing import packed
from rushlight.ops.ranges import arange
from rushlight.ops.taps import gather_taps, index_dtype
from rushlight.runtime import dtypes

_RADIUS = {"linear": 1, "cubic": 2, "lanczos": 3}
_MOST_WEIGHT, _MOST_FRACTION_BITS = 2**15 - 0.5, 22


class Filter(NamedTuple):
    """`kind` is "nearest", "nearest-exact", "linear", "cubic" or "lanczos". `antialias` widens it for shrinking."""

    kind: str
    align_corners: bool
    antialias: bool


def _response(distance: Value, kind: str, sharpness: float) -> Value:
    distance = abs(distance)
    if kind == "linear":
        return at_least(1 - distance, 0)
    if kind == "cubic":
        near = ((sharpness + 2) * distance - (sharpness + 3)) * distance * distance + 1
        inside = select(distance < 1, near, (((distance - 5) * distance + 8) * distance - 4) * sharpness)
    else:
        angle = distance * math.pi
        inside = select(distance == 0, 1, 3 * sin(angle) * sin(angle / 3) / (angle * angle))
    return select(distance < _RADIUS[kind], inside, 0)


def _tap(output: Value, tap: Value, scale: Value, size: Value, filter: Filter, type: Type) -> tuple[Value, Value]:
    """The index and weight of one of an output's taps. Positions round in the image's `type`, as PyTorch's do."""
    output, scale, last = output.to(type), scale.to(type), size - 1
    centre = scale * (output + 0.5)
    if filter.kind.startswith("nearest"):
        position = scale * output if filter.kind == "nearest" else centre
        return at_most(floor(position).to(float64), last), last.like(1)
    if filter.antialias:
        stretch = at_least(scale, 1)
        reach = stretch * _RADIUS[filter.kind]
        index = at_least(floor(centre - reach + 0.5), 0).to(float64) + tap
        inside = (index < floor(centre + reach + 0.5).to(float64)) & (index <= last)
        weight = _response((index - centre.to(float64) + 0.5) / stretch.to(float64), filter.kind, -0.5)
        return select(inside, index, -1), select(inside, weight, 0)
    position = (scale * output if filter.align_corners else centre - 0.5).to(float64)
    position = at_least(position, 0) if filter.kind == "linear" else position
    base, offset = at_most(floor(position), last), tap + (1 - _RADIUS[filter.kind])
    weight = _response(at_most(position - base, 1) - offset, filter.kind, -0.75)
    return at_most(at_least(base + offset, 0), last), weight


_entries = Pointwise(
    "resampling_table",
    lambda output, tap, scale, size, *, filter, type, part: _tap(output, tap, scale, size, filter, type)[part],
)


def _in_fixed_point(weights: Tensor, indices: Tensor, filter: Filter) -> Tensor:
    """Weights rounded to 16 bits with one scale for all, which is how PyTorch weighs bytes."""
    if not filter.antialias:  # taps past the edge fall on one pixel, whose weight is rounded as a whole
        same = indices.unsqueeze(2) == indices.unsqueeze(1)
        weights = (same * weights.unsqueeze(1)).sum(2) * (same.movedim(3, 1).tril(-1).sum(3) == 0).mT
    unit = (_MOST_WEIGHT / weights.amax()).log2().floor().clamp(max=_MOST_FRACTION_BITS).exp2()
    return weights.sign() * (weights.abs() * unit + 0.5).floor() / unit


def resample(input: Tensor, dim: int, outputs: int, scale: float, filter: Filter, as_bytes: bool = False) -> Tensor:
    """Resize a dimension of a contiguous float32 or float64 tensor. `scale` is the step between outputs, in inputs.

    `as_bytes` takes float64, in which its sums are exact, and gives whole numbers from 0 to 255.
    """
    shape, options = input._layout.shape, dict[str, Any](dtype=dtypes.float64, device=input.device)
    radius = _RADIUS.get(filter.kind, 0)
    taps = min(2 * math.ceil(radius * max(scale, 1)) + 1, shape[dim]) if filter.antialias else 2 * radius or 1
    operands = (arange(outputs, **options), arange(taps, **options).view(1, taps, 1), float(scale), float(shape[dim]))
    indices, weights = (_entries(*operands, filter=filter, type=input.dtype.element, part=part) for part in (0, 1))
    if filter.antialias:
        weights = weights / weights.sum(1, keepdim=True)
    if as_bytes:
        weights = _in_fixed_point(weights, indices, filter)
    source = input.view(1, math.prod(shape[:dim]), shape[dim], math.prod(shape[dim + 1 :]))
    result = gather_taps(source, packed(weights, input.dtype), packed(indices, index_dtype(shape[dim])))
    result = (result + 0.5).floor().clamp(0, 255) if as_bytes else result
    return result.view(*shape[:dim], outputs, *shape[dim + 1 :])
