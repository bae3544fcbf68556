"""Differences and integrals of sampled functions."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

from rushlight.core.tensor import Tensor
from rushlight.ops.base import Dims, as_sizes, function, operator, wrap_dim, wrap_dims
from rushlight.ops.slicing import cat
from rushlight.runtime import dtypes

__all__ = ["cumulative_trapezoid", "diff", "gradient", "trapezoid", "trapz"]


def _between(input: Tensor, dim: int, start: int | None, stop: int | None) -> Tensor:
    return input[(*[slice(None)] * dim, slice(start, stop))]


def _steps(input: Tensor, dim: int) -> Tensor:
    later, earlier = _between(input, dim, 1, None), _between(input, dim, None, -1)
    return later != earlier if input.dtype is dtypes.bool else later - earlier


def _along(vector: Tensor, dim: int, ndim: int) -> Tensor:
    return vector.view(len(vector), *[1] * (ndim - 1 - dim))


@operator
def diff(
    input: Tensor, n: int = 1, dim: int = -1, prepend: Tensor | None = None, append: Tensor | None = None
) -> Tensor:
    """Each element less the one before it along a dimension, `n` times over, after joining on the two ends."""
    if not input.ndim or n < 0:
        raise RuntimeError(
            f"expected at least one dimension and an order that is not negative, got {input.ndim} and {n}"
        )
    dim, pieces = wrap_dim(dim, input.ndim), [each for each in (prepend, input, append) if each is not None]
    if not n:
        return input.clone()
    result = cat(pieces, dim) if len(pieces) > 1 else input
    for _ in range(min(n, result.shape[dim] + 1)):
        result = _steps(result, dim)
    return result


def _slope(input: Tensor, dim: int, spacing: Any, edge_order: int) -> Tensor:
    """The slope of the parabola through each three neighbours, from their divided differences."""
    length = input.shape[dim]
    first_gap: Tensor | float
    last_gap: Tensor | float
    if length <= edge_order:
        raise RuntimeError(f"expected each dimension size to be at least edge_order+1, but dim {dim} has {length}")
    if isinstance(spacing, Tensor) and spacing.ndim:
        if spacing.shape != (length,):
            raise RuntimeError(f"expected coordinates of shape [{length}] for dim {dim}, but got {list(spacing.shape)}")
        gaps = _along(_steps(spacing, 0), dim, input.ndim)
        slopes, before, after = _steps(input, dim) / gaps, gaps[:-1], gaps[1:]
        bends = _steps(slopes, dim) / (before + after)
        first_gap, last_gap = gaps[:1], gaps[-1:]
        inner = _between(slopes, dim, None, -1) + bends * before
    else:
        slopes, first_gap, last_gap = _steps(input, dim) / spacing, 0.5, 0.5
        bends = _steps(slopes, dim) if edge_order == 2 else slopes
        inner = (_between(input, dim, 2, None) - _between(input, dim, None, -2)) / (2 * spacing)
    first, last = _between(slopes, dim, None, 1), _between(slopes, dim, -1, None)
    if edge_order == 2:
        first, last = (
            first - _between(bends, dim, None, 1) * first_gap,
            last + _between(bends, dim, -1, None) * last_gap,
        )
    return cat([first, inner, last], dim)


@function
def gradient(input: Tensor, *, spacing: Any = 1, dim: Dims = None, edge_order: int = 1) -> tuple[Tensor, ...]:
    """The estimated derivative along each dimension, accurate to second order inside and `edge_order` at the ends.

    `spacing` is the distance between samples, or a list with a distance or a vector of coordinates for each dimension.
    """
    if input.dtype in (dtypes.uint8, dtypes.bool):
        raise RuntimeError(f"{input.dtype} input is not supported")
    if edge_order not in (1, 2):
        raise RuntimeError(f"only edge_order=1 and edge_order=2 are supported, but got {edge_order}")
    wrap_dims(dim, input.ndim)
    dims = range(input.ndim) if dim is None else [wrap_dim(each, input.ndim) for each in as_sizes([dim])]
    spacings = spacing if isinstance(spacing, Sequence) else [1 if spacing is None else spacing] * len(dims)
    if len(spacings) != len(dims):
        raise RuntimeError(f"expected spacing to be a scalar or a list of length {len(dims)}, but got {len(spacings)}")
    return tuple(_slope(input, each, gap, edge_order) for each, gap in zip(dims, spacings))


def _areas(y: Tensor, x: Tensor | None, dx: float | None, dim: int) -> tuple[Tensor, int]:
    """The area of each trapezoid, and the dimension that they lie along, counted from the end."""
    if x is not None and dx is not None:
        raise TypeError("give either x or dx, not both")
    if not y.ndim:
        raise IndexError(f"Dimension specified as {dim} but tensor has no dimensions")
    if y.dtype is dtypes.bool or (x is not None and x.dtype is dtypes.bool) or isinstance(dx, (bool, complex)):
        raise RuntimeError("bool inputs, and a dx that is not a real number, are not supported")
    dim, widths = wrap_dim(dim, y.ndim), 1 if dx is None else dx
    sums = _between(y, dim, None, -1) + _between(y, dim, 1, None)
    if x is None:
        return sums * (widths / 2), dim - y.ndim
    if x.ndim == 1:
        if len(x) != y.shape[dim]:
            raise RuntimeError(f"there must be one x for each of the {y.shape[dim]} samples, but got {len(x)}")
        x = _along(x, dim, y.ndim)
    x = x[(None,) * (y.ndim - x.ndim)]
    return sums * _steps(x, dim + x.ndim - y.ndim) / 2, dim - y.ndim


@function
def trapezoid(y: Tensor, x: Tensor | None = None, *, dx: float | None = None, dim: int = -1) -> Tensor:
    """The integral along a dimension by the trapezoid rule, of samples taken at `x` or `dx` apart (1 unless told)."""
    areas, dim = _areas(y, x, dx, dim)
    return areas.sum(dim)


@function
def cumulative_trapezoid(y: Tensor, x: Tensor | None = None, *, dx: float | None = None, dim: int = -1) -> Tensor:
    """`trapezoid` up to each sample after the first."""
    areas, dim = _areas(y, x, dx, dim)
    return areas.cumsum(dim)


trapz = trapezoid
