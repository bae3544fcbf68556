"""Copies that keep the dtype."""

from __future__ import annotations

from rushlight.codegen import Value
from rushlight.kernels.cpu import pointwise
from rushlight.kernels.formulas import Formula
from rushlight.runtime import dtypes
from rushlight.runtime.launch import Run
from rushlight.runtime.layouts import Layout

_BITS = {1: dtypes.int8, 2: dtypes.int16, 4: dtypes.int32, 8: dtypes.int64, 16: dtypes.complex128}


def _same(value: Value) -> Value:
    return value


def plan(target: Layout, source: Layout) -> Run:
    """Only the bits move, so all dtypes of one size share a kernel."""
    bits = _BITS[target.dtype.itemsize]
    target, source = (Layout(each.shape, each.strides, bits, each.device) for each in (target, source))
    return pointwise.plan(Formula(_same, (bits.element,)), [target], [source])
