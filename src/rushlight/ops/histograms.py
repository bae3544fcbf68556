"""Counting elements into bins."""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import Any

from rushlight.core.tensor import Tensor
from rushlight.ops.addressing import scatter_at, slices_along
from rushlight.ops.base import function, operator
from rushlight.ops.ranges import linspace
from rushlight.ops.return_types import NamedResult, return_type
from rushlight.ops.searching import searchsorted
from rushlight.runtime import dtypes

__all__ = ["bincount", "histc", "histogram", "histogramdd"]

_Histogram, _Histograms = (return_type(name, "hist", "bin_edges") for name in ("histogram", "histogramdd"))


def _tally(bins: Tensor, count: int, weights: Tensor | None = None) -> Tensor:
    """Counts as int64, or sums of weights as float64, so that neither stalls."""
    total = bins.new_zeros(count, dtype=dtypes.int64 if weights is None else dtypes.float64)
    values = 1 if weights is None else weights.detach().double()
    return scatter_at(total, values, bins, combine="add", **slices_along(0, 1), out=total)


@operator
def bincount(input: Tensor, weights: Tensor | None = None, minlength: int = 0) -> Tensor:
    """How often each integer from zero up occurs in a vector, or the sum of the weights where it does."""
    if input.dtype.kind != dtypes.INTEGER:
        raise NotImplementedError(f"not implemented for {input.dtype}")
    if minlength < 0:
        raise RuntimeError(f"minlength should be >= 0, but got {minlength}")
    if input.shape == (0,):
        return input.new_zeros(minlength, dtype=dtypes.int64)
    lowest, highest = (each.item() for each in input.aminmax()) if input.ndim == 1 else (-1, -1)
    if lowest < 0:
        raise RuntimeError("only 1-d non-negative integral inputs are supported")
    if weights is not None and weights.shape != input.shape:
        raise RuntimeError(f"weights should have the input's shape {list(input.shape)}, but got {list(weights.shape)}")
    total = _tally(input, max(highest + 1, minlength), weights)
    return total.float() if weights is not None and weights.dtype is dtypes.float32 else total


def _check(input: Tensor, bins: int) -> None:
    if not input.is_floating_point():
        raise NotImplementedError(f"not implemented for {input.dtype}")
    if bins < 1:
        raise RuntimeError(f"bins must be > 0, but got {bins}")


def _limits(values: Tensor, given: Sequence[float] | None, margin: float) -> tuple[float, float]:
    """The outer edges: as given, or else the values' own, moved apart by `margin` if they coincide."""
    low, high = given or ([each.item() for each in values.aminmax()] if values.numel() else (0, 1))
    if not (math.isfinite(low) and math.isfinite(high)):
        raise RuntimeError(f"range of [{low}, {high}] is not finite")
    if low > high:
        raise RuntimeError(f"max must be larger than min, but the range is [{low}, {high}]")
    return (low, high) if low < high else (low - margin, high + margin)


@operator
def histc(input: Tensor, bins: int = 100, min: float = 0, max: float = 0) -> Tensor:
    """The counts in `bins` equal bins from `min` to `max`, or over the data's range if those are equal."""
    _check(input, bins)
    values = input.detach().reshape(-1).to(dtypes.promote_types(input.dtype, dtypes.float32))
    low, high = _limits(values, None if min == max and values.numel() else (min, max), 1)
    places = ((values - low) * bins / (high - low)).clamp(max=bins - 1).where((values >= low) & (values <= high), bins)
    return _tally(places.long(), bins + 1)[:bins].to(input.dtype)


def _edges(values: Tensor, bins: Tensor | int, limits: Sequence[float] | None) -> Tensor:
    if not isinstance(bins, Tensor):
        _check(values, bins)
        return linspace(*_limits(values, limits, 0.5), bins + 1, dtype=values.dtype, device=values.device)
    if limits is not None:
        raise TypeError("range cannot be given together with the edges of the bins")
    if bins.ndim != 1 or bins.dtype is not values.dtype:
        raise RuntimeError(f"edges must be a vector of dtype {values.dtype}, but got {bins.dtype} {list(bins.shape)}")
    _check(values, len(bins) - 1)
    return bins.detach().clone()


@function
def histogramdd(
    input: Tensor,
    bins: int | Sequence[int] | Sequence[Tensor],
    range: Sequence[float] | None = None,
    weight: Tensor | None = None,
    density: bool = False,
) -> NamedResult:
    """The `hist` of points whose coordinates lie along the last dimension, and each coordinate's `bin_edges`.

    `bins` gives counts of equal bins over `range` (a low and a high for each coordinate), or the edges themselves.
    A bin holds its left edge, and the last holds its right edge too.
    """
    if input.ndim < 2:
        raise RuntimeError(f"input tensor should have at least 2 dimensions, but got {input.ndim}")
    columns = input.detach().flatten(0, -2).unbind(1)
    listed: Sequence[Any] = bins if isinstance(bins, Sequence) else [bins] * len(columns)
    if len(listed) != len(columns) or (range is not None and len(range) != 2 * len(columns)):
        raise RuntimeError(f"expected bins, and two limits if any, for each of the {len(columns)} coordinates")
    if weight is not None and (weight.dtype, weight.shape) != (input.dtype, input.shape[:-1]):
        raise RuntimeError(f"weight must have dtype {input.dtype} and shape {list(input.shape[:-1])}")
    edges, places = [], input.new_zeros(input.shape[:-1].numel(), dtype=dtypes.int64)
    for number, (values, each) in enumerate(zip(columns, listed)):
        edges.append(_edges(values, each, range and range[2 * number : 2 * number + 2]))
        # Each coordinate has a spare bin at either end, for what lies outside.
        found = searchsorted(edges[-1], values, right=True).where(values != edges[-1][-1], len(edges[-1]) - 1)
        places = places * (len(edges[-1]) + 1) + found
    shape = [len(each) + 1 for each in edges]
    total = _tally(places, math.prod(shape), None if weight is None else weight.reshape(-1))
    total = total.view(shape)[(slice(1, -1),) * len(shape)]
    if density:
        total = total.double() / total.sum()
        for number, each in enumerate(edges, 1):
            total = total / (each[1:] - each[:-1]).view(-1, *[1] * (len(edges) - number))
    return _Histograms((total.to(input.dtype).contiguous(), tuple(edges)))


@operator
def histogram(
    input: Tensor,
    bins: int | Tensor = 100,
    *,
    range: Sequence[float] | None = None,
    weight: Tensor | None = None,
    density: bool = False,
) -> NamedResult:
    """The `hist` of all the elements and its `bin_edges`: `histogramdd` with one coordinate."""
    weight = None if weight is None else weight.reshape(-1)
    counts, edges = histogramdd(input.reshape(-1, 1), [bins], range, weight, density)  # type: ignore[arg-type]
    return _Histogram((counts, edges[0]))
