"""Medians, modes and quantiles."""

from __future__ import annotations

import math
from typing import Any

from rushlight.core.tensor import Tensor
from rushlight.ops.base import operator, wrap_dim
from rushlight.ops.ranges import arange
from rushlight.ops.return_types import NamedResult, return_type
from rushlight.ops.scans import delayed
from rushlight.ops.sorting import axis_of, ordering, picked
from rushlight.runtime import dtypes

__all__ = ["median", "mode", "nanmedian", "nanquantile", "quantile"]

_Median, _NanMedian, _Mode = (return_type(name, "values", "indices") for name in ("median", "nanmedian", "mode"))
_ROUNDINGS = {"linear": "floor", "midpoint": "floor", "lower": "floor", "higher": "ceil", "nearest": "round"}


def _filled_axis(input: Tensor, dim: int) -> tuple[int, int]:
    dim, length = axis_of(input, dim)
    if not length:
        raise IndexError(f"expected reduction dim {dim} to have non-zero size")
    return dim, length


def _middle(input: Tensor, dim: int, keepdim: bool, skips_nan: bool) -> tuple[Tensor, Tensor]:
    dim, length = _filled_axis(input, dim)
    if skips_nan and input.is_floating_point():
        ranks = ((input == input).sum(dim, keepdim=True) - 1).clamp(min=0) // 2
        return picked(input, dim, ordering(input, dim, length - 1).gather(dim, ranks), keepdim)
    indices = ordering(input, dim, (length - 1) // 2, last=True)
    if input.is_floating_point():
        largest, first = input.detach().max(dim, keepdim=True)
        indices = indices.where(largest == largest, first)
    return picked(input, dim, indices, keepdim)


def _middle_of_all(input: Tensor, skips_nan: bool) -> Tensor:
    if not input.numel():
        return input.sum(dtype=input.dtype) + (math.nan if input.is_floating_point() else input.dtype.element.lowest)
    value = _middle(input.detach().reshape(-1), 0, False, skips_nan)[0]
    if not input.requires_grad:
        return value
    # The same value again, as the largest of its equals, which then share the gradient.
    return input.where((input == value) | ((input != input) & (value != value)), -math.inf).amax()


@operator
def median(input: Tensor, dim: int | None = None, keepdim: bool = False) -> Any:
    """The middle element (the lower of two), or NaN if there is one. Along `dim`, the `values` and their `indices`."""
    return _middle_of_all(input, False) if dim is None else _Median(_middle(input, dim, keepdim, False))


@operator
def nanmedian(input: Tensor, dim: int | None = None, keepdim: bool = False) -> Any:
    """`median` of the elements that are not NaN."""
    return _middle_of_all(input, True) if dim is None else _NanMedian(_middle(input, dim, keepdim, True))


@operator
def mode(input: Tensor, dim: int = -1, keepdim: bool = False) -> NamedResult:
    """The most frequent `values` along a dimension (the smallest of such), and the last `indices` that hold them."""
    dim, length = _filled_axis(input, dim)
    values, order = input.detach().sort(dim)
    if input.ndim:
        positions = arange(length, device=input.device).view(-1, *[1] * (input.ndim - 1 - dim))
        run_starts = (positions * (values != delayed(values, dim, False, 0))).cummax(dim)[0]
        order = order.gather(dim, (positions - run_starts).argmax(dim, keepdim=True))
    return _Mode(picked(input, dim, order, keepdim))


def _fractions(input: Tensor, q: Tensor | float) -> Tensor:
    if not input.numel():
        raise RuntimeError("input tensor must be non-empty")
    if input.dtype not in (dtypes.float32, dtypes.float64):
        raise RuntimeError(f"input tensor must be either float or double dtype, but got {input.dtype}")
    fractions = q if isinstance(q, Tensor) else input.new_full((), q)
    if fractions.ndim > 1 or fractions.dtype is not input.dtype:
        raise RuntimeError(f"q must be a number, or a scalar or vector of the input's dtype {input.dtype}")
    if not fractions.is_meta and not ((fractions >= 0) & (fractions <= 1)).all():
        raise RuntimeError(f"q must be in the range [0, 1], but got {fractions.tolist()}")
    return fractions


def _quantile(input: Tensor, q: Tensor | float, dim: int | None, keepdim: bool, rule: str, skips_nan: bool) -> Tensor:
    if rule not in _ROUNDINGS:
        raise RuntimeError(f"interpolation must be one of {', '.join(_ROUNDINGS)}, but got {rule!r}")
    fractions, dims = _fractions(input, q), range(input.ndim) if dim is None else [wrap_dim(dim, input.ndim)]
    shape = [1 if each in dims else size for each, size in enumerate(input.shape) if keepdim or each not in dims]
    rows = (input.reshape(-1) if dim is None or not input.ndim else input.movedim(dim, -1)).sort()[0]
    last = rows.shape[-1] - 1
    steps = fractions.reshape(-1).to(dtypes.float64 if last >= 1 << 24 else input.dtype)
    if skips_nan:
        ranks = steps * ((rows == rows).sum(-1, keepdim=True) - 1).clamp(min=0)
    else:
        ranks = (steps * last).where(rows[..., -1:] == rows[..., -1:], last)  # a NaN has been sorted to the end
    below = getattr(ranks.detach(), _ROUNDINGS[rule])()
    result = rows.gather(-1, below.long())
    if rule in ("linear", "midpoint"):
        weight = (ranks - below).to(input.dtype) if rule == "linear" else 0.5
        result = result.lerp(rows.gather(-1, ranks.detach().ceil().long()), weight)
    return result.movedim(-1, 0).reshape([*fractions.shape, *shape]).contiguous()


@operator
def quantile(
    input: Tensor, q: Tensor | float, dim: int | None = None, keepdim: bool = False, *, interpolation: str = "linear"
) -> Tensor:
    """The values that fractions `q` of the elements lie below. A vector `q` adds a first dimension.

    Between two elements, `interpolation` is "linear", "midpoint", "lower", "higher" or "nearest".
    """
    return _quantile(input, q, dim, keepdim, interpolation, False)


@operator
def nanquantile(
    input: Tensor, q: Tensor | float, dim: int | None = None, keepdim: bool = False, *, interpolation: str = "linear"
) -> Tensor:
    """`quantile` of the elements that are not NaN."""
    return _quantile(input, q, dim, keepdim, interpolation, True)
