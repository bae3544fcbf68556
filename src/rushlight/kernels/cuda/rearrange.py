"""Copies that may run backward through memory, or keep only one side of a diagonal."""

from __future__ import annotations

from collections.abc import Sequence

from rushlight.codegen import int64
from rushlight.kernels.cuda import copy, pointwise
from rushlight.kernels.formulas import Formula, unchanged, within_band
from rushlight.kernels.operands import as_bits
from rushlight.runtime.launch import Run
from rushlight.runtime.layouts import Layout


def plan_copy(target: Layout, source_strides: Sequence[int]) -> Run:
    """The run takes the addresses of the first element to write and of the first to read."""
    if min(source_strides, default=0) >= 0:
        return copy.plan(target, target.viewed(target.shape, source_strides))
    bits = as_bits(target)
    return pointwise.plan_strided(Formula(unchanged, (bits.dtype.element,)), [bits], [bits], [source_strides])


def plan_band(target: Layout, source: Layout) -> Run:
    """Zero all but some diagonals. The run takes the two addresses, then the lowest and highest diagonal to keep."""
    target, source, outer = as_bits(target), as_bits(source), (0,) * (target.ndim - 2)
    formula, none = Formula(within_band, (target.dtype.element, int64, int64)), (*outer, 0, 0)
    return pointwise.plan_strided(formula, [target], [source, int, int], [source.strides, none, none, (*outer, -1, 1)])
