"""The `reduction` argument of the losses, and the two older arguments that it replaced."""

from __future__ import annotations

import warnings

from rushlight.core.tensor import Tensor


def resolve_reduction(size_average: bool | None, reduce: bool | None, reduction: str) -> str:
    """One of "none", "mean" and "sum". The older arguments decide if either is given."""
    if size_average is not None or reduce is not None:
        return legacy_get_string(size_average, reduce)
    if reduction not in ("none", "mean", "sum"):
        raise ValueError(f"{reduction} is not a valid value for reduction: expected 'none', 'mean' or 'sum'")
    return reduction


def legacy_get_string(size_average: bool | None, reduce: bool | None, emit_warning: bool = True) -> str:
    """The reduction that the older arguments stand for. None counts as True."""
    averages, reduces = (each is None or each for each in (size_average, reduce))
    reduction = "none" if not reduces else "mean" if averages else "sum"
    if emit_warning:
        warnings.warn(f"size_average and reduce are deprecated: pass reduction={reduction!r}", stacklevel=3)
    return reduction


def reduced(losses: Tensor, reduction: str) -> Tensor:
    """Reduce elementwise losses as a resolved `reduction` says."""
    return losses if reduction == "none" else losses.mean() if reduction == "mean" else losses.sum()
