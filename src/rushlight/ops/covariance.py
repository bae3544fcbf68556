"""Covariance and correlation matrices. Rows are variables and columns are observations."""

from __future__ import annotations

import warnings
from typing import Any

from rushlight.core.tensor import Tensor
from rushlight.ops.base import operator
from rushlight.ops.strides import view_as_complex, view_as_real
from rushlight.runtime import dtypes

__all__ = ["corrcoef", "cov"]


def _check_weights(name: str, weights: Tensor | None, kind: int, observations: int) -> None:
    if weights is None:
        return
    if weights.ndim > 1 or weights.numel() != observations or weights.dtype.kind != kind:
        wanted = "integer" if kind == dtypes.INTEGER else "floating point"
        raise RuntimeError(
            f"expected {name} to be {observations} {wanted} weights, but got {weights.dtype} {list(weights.shape)}"
        )
    if not weights.is_meta and (weights < 0).any():
        raise RuntimeError(f"{name} cannot be negative")


@operator
def cov(
    input: Tensor, *, correction: int = 1, fweights: Tensor | None = None, aweights: Tensor | None = None
) -> Tensor:
    """The covariance of each pair of rows. `fweights` repeats observations, and `aweights` gives their importance."""
    if input.ndim > 2 or input.dtype is dtypes.bool:
        raise RuntimeError(f"expected numbers in two or fewer dimensions, but got {input.dtype} {list(input.shape)}")
    rows = input if input.ndim == 2 else input.reshape(1, -1)
    _check_weights("fweights", fweights, dtypes.INTEGER, rows.shape[1])
    _check_weights("aweights", aweights, dtypes.FLOATING, rows.shape[1])
    weights = fweights if aweights is None else aweights if fweights is None else fweights * aweights
    total: Any = rows.shape[1] if weights is None else weights.sum()
    if weights is not None and not weights.is_meta and total == 0:
        raise RuntimeError("weights sum to zero, can't be normalized")
    centred = rows - (rows if weights is None else rows * weights).sum(1, keepdim=True) / total
    freedom = total - (correction if aweights is None else correction * (aweights * weights).sum() / total)
    if not input.is_meta and freedom <= 0:
        warnings.warn("cov(): degrees of freedom is <= 0", stacklevel=3)
        freedom = 0
    return (centred @ (centred if weights is None else centred * weights).t().conj() / freedom).squeeze()


@operator
def corrcoef(input: Tensor) -> Tensor:
    """Pearson's correlation of each pair of rows."""
    matrix = cov(input)
    if not matrix.ndim:
        return matrix / matrix
    spreads = matrix.diagonal().real.sqrt()
    result = matrix / spreads.unsqueeze(1) / spreads
    return view_as_complex(view_as_real(result).clamp(-1, 1)) if result.is_complex() else result.clamp(-1, 1)
