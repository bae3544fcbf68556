"""Reductions and softmaxes that see only the elements where a boolean `mask`, broadcast to the input, is True."""

from __future__ import annotations

import math

from rushlight import ops
from rushlight.core.tensor import Tensor
from rushlight.ops.base import Dims
from rushlight.runtime import dtypes

__all__ = ["amax", "amin", "log_softmax", "mean", "prod", "softmax", "std", "sum", "var"]


def _filled(input: Tensor, mask: Tensor | None, dtype: dtypes.dtype | None, hidden: float) -> Tensor:
    """The input with `hidden` wherever the mask is False, so that not even a NaN there is seen."""
    input = input.to(dtype or input.dtype)
    return input if mask is None else input.masked_fill(~mask.bool().expand(input.shape), hidden)


def _count(input: Tensor, mask: Tensor | None, dim: Dims | None, keepdim: bool) -> Tensor:
    chosen = input.new_ones((), dtype=dtypes.bool) if mask is None else mask.bool()
    return chosen.expand(input.shape).sum(dim, keepdim)


def _limits(dtype: dtypes.dtype) -> tuple[float, float]:
    return (-math.inf, math.inf) if dtype.is_floating_point else (ops.iinfo(dtype).min, ops.iinfo(dtype).max)


def sum(
    input: Tensor, dim: Dims | None = None, *, keepdim: bool = False, dtype: dtypes.dtype | None = None,
    mask: Tensor | None = None,
) -> Tensor:  # fmt: skip
    """The sum of the chosen elements: 0 of none."""
    return _filled(input, mask, None, 0).sum(dim, keepdim, dtype=dtype)


def prod(
    input: Tensor, dim: int | None = None, *, keepdim: bool = False, dtype: dtypes.dtype | None = None,
    mask: Tensor | None = None,
) -> Tensor:  # fmt: skip
    """The product of the chosen elements: 1 of none."""
    factors = _filled(input, mask, None, 1)
    if dim is None:
        return factors.prod(dtype=dtype).view([1] * input.ndim * keepdim)
    return factors.prod(dim, keepdim, dtype=dtype)


def amax(
    input: Tensor, dim: Dims | None = None, *, keepdim: bool = False, dtype: dtypes.dtype | None = None,
    mask: Tensor | None = None,
) -> Tensor:  # fmt: skip
    """The largest of the chosen elements: of none, the lowest value of the dtype."""
    return _filled(input, mask, dtype, _limits(dtype or input.dtype)[0]).amax(() if dim is None else dim, keepdim)


def amin(
    input: Tensor, dim: Dims | None = None, *, keepdim: bool = False, dtype: dtypes.dtype | None = None,
    mask: Tensor | None = None,
) -> Tensor:  # fmt: skip
    """The smallest of the chosen elements: of none, the highest value of the dtype."""
    return _filled(input, mask, dtype, _limits(dtype or input.dtype)[1]).amin(() if dim is None else dim, keepdim)


def mean(
    input: Tensor, dim: Dims | None = None, *, keepdim: bool = False, dtype: dtypes.dtype | None = None,
    mask: Tensor | None = None,
) -> Tensor:  # fmt: skip
    """The mean of the chosen elements: NaN of none."""
    return sum(input, dim, keepdim=keepdim, dtype=dtype, mask=mask) / _count(input, mask, dim, keepdim)


def var(
    input: Tensor, dim: Dims | None = None, unbiased: bool | None = None, *, correction: float | None = None,
    keepdim: bool = False, dtype: dtypes.dtype | None = None, mask: Tensor | None = None,
) -> Tensor:  # fmt: skip
    """The variance of the chosen elements, divided by their number less `correction` (by default 1)."""
    if unbiased is not None and correction is not None:
        raise ValueError("masked.var: give unbiased or correction, not both")
    lost = int(unbiased is not False) if correction is None else correction
    deviations = _filled(input - mean(input, dim, keepdim=True, dtype=dtype, mask=mask), mask, dtype, 0)
    squares = deviations.abs().square().sum(dim, keepdim)
    return (squares / (_count(input, mask, dim, keepdim) - lost).clamp(min=0)).to(squares.dtype)


def std(
    input: Tensor, dim: Dims | None = None, unbiased: bool | None = None, *, correction: float | None = None,
    keepdim: bool = False, dtype: dtypes.dtype | None = None, mask: Tensor | None = None,
) -> Tensor:  # fmt: skip
    """The square root of `var`."""
    return var(input, dim, unbiased, correction=correction, keepdim=keepdim, dtype=dtype, mask=mask).sqrt()


def softmax(input: Tensor, dim: int, *, dtype: dtypes.dtype | None = None, mask: Tensor | None = None) -> Tensor:
    """The softmax of the chosen elements, and 0 for the others."""
    return _filled(input, mask, dtype, -math.inf).softmax(dim)


def log_softmax(input: Tensor, dim: int, *, dtype: dtypes.dtype | None = None, mask: Tensor | None = None) -> Tensor:
    """The logarithm of `softmax`."""
    return _filled(input, mask, dtype, -math.inf).log_softmax(dim)
