"""Evenly spaced values."""

from __future__ import annotations

import math
import warnings
from collections.abc import Callable
from operator import index
from typing import Any, Unpack

from rushlight.codegen import Value, float64, select
from rushlight.core.primitive import Primitive
from rushlight.core.tensor import Tensor
from rushlight.kernels import Kernels
from rushlight.kernels.formulas import Formula
from rushlight.ops.base import function, repeatable
from rushlight.ops.creation import Options, make
from rushlight.ops.sequences import PYTHON_TYPES
from rushlight.runtime import dtypes
from rushlight.runtime.launch import Run
from rushlight.runtime.layouts import Layout

__all__ = ["arange", "linspace", "logspace", "range"]


def _step_from(start: Value, step: Value, *, position: Value) -> Value:
    return start + step * position.to(start.type)


def _step_from_nearer_end(start: Value, end: Value, step: Value, last: Value, *, position: Value) -> Value:
    """Counting from both ends makes each of them exact."""
    ahead = position.to(float64)
    behind = last.real - ahead
    return select(ahead <= behind, start + step * ahead, end - step * behind)


class Tabulate(Primitive):
    """A formula of some numbers and the position, computed in a `wide` dtype and rounded once to the `layout`'s."""

    differentiable_results = 0

    def __init__(self, name: str, formula: Callable[..., Value]) -> None:
        super().__init__(name)
        self.formula = formula

    def infer(self, *numbers: type, layout: Layout, wide: dtypes.dtype) -> Layout:
        return layout

    def lower(self, kernels: Kernels, outputs: Any, *numbers: type, layout: Layout, wide: dtypes.dtype) -> Run:
        return kernels.pointwise.plan(Formula(self.formula, (wide.element,) * len(numbers)), outputs, numbers)


_progression, _between = Tabulate("arange", _step_from), Tabulate("linspace", _step_from_nearer_end)


def _number(value: Any) -> Any:
    if value.__class__ is int or value.__class__ is float:
        return value
    if isinstance(value, Tensor):
        return value.item()
    return PYTHON_TYPES[dtypes.of_number(type(value)).kind](value)


def _tabulated(formula: Tabulate, wide: dtypes.dtype, like: Tensor, *numbers: Any) -> Tensor:
    return formula(*numbers, layout=like._layout, wide=wide).requires_grad_(like.requires_grad)


def _delivered(result: Tensor, out: Tensor | None) -> Tensor:
    return result if out is None else (out if out.numel() == len(result) else out.resize_(len(result))).copy_(result)


def _check_bounds(start: Any, end: Any, step: Any) -> None:
    if not step or not all(map(math.isfinite, (start, end))) or not (end - start) * step >= 0:
        raise RuntimeError(f"cannot count from {start} to {end} in steps of {step}")
    if (end - start) / step >= 1 << 63:
        raise RuntimeError(f"counting from {start} to {end} in steps of {step} overflows 64 bits")


@function
@repeatable
def arange(
    start: Any = 0, end: Any = None, step: Any = 1, *, out: Tensor | None = None, **options: Unpack[Options]
) -> Tensor:
    """The values from `start` up to but not including `end`, `step` apart."""
    start, end, step = map(_number, (0, start, step) if end is None else (start, end, step))
    _check_bounds(start, end, step)
    whole = isinstance(start, int) and isinstance(end, int) and isinstance(step, int)
    dtype = dtypes.resolve(options.get("dtype"), out.dtype if out is not None else dtypes.int64 if whole else None)
    if dtype is dtypes.bool or dtype.is_complex:
        raise NotImplementedError(f"not implemented for {dtype}")
    length = -((start - end) // step) if whole else math.ceil((end - start) / step)
    if dtype.kind == dtypes.INTEGER and not whole:  # PyTorch rounds the bounds first
        if dtype is dtypes.int64 and not int(step):
            raise ValueError(f"step must be nonzero as an integer, but got {step}")
        start, step, whole = int(start), int(step), True
        length = max(0, -((start - int(end)) // step)) if dtype is dtypes.int64 else length
    result = make([length], None, out, dtype, **options)
    return _delivered(_tabulated(_progression, dtypes.int64 if whole else dtypes.float64, result, start, step), out)


@function
def range(start: Any, end: Any, step: Any = 1, *, out: Tensor | None = None, **options: Unpack[Options]) -> Tensor:
    """The values from `start` up to and including `end`, `step` apart. Deprecated in favour of `arange`."""
    warnings.warn("range is deprecated because it includes its end, unlike Python's: use arange", stacklevel=3)
    start, end, step = map(_number, (start, end, step))
    _check_bounds(start, end, step)
    result = make([int((end - start) / step) + 1], None, out, **options)
    return _delivered(_tabulated(_progression, dtypes.float64, result, start, step), out)


def _spaced(start: Any, end: Any, steps: int, out: Tensor | None, options: Options) -> tuple[Tensor, Any, Any]:
    """The unset result of `linspace` or `logspace`, and its ends as numbers."""
    if any(isinstance(each, Tensor) and each.ndim for each in (start, end)):
        raise RuntimeError("only supports 0-dimensional start and end tensors")
    if index(steps) < 0:
        raise RuntimeError(f"number of steps must be non-negative, but got {steps}")
    start, end = _number(start), _number(end)
    is_complex = isinstance(start, complex) or isinstance(end, complex)
    result = make([index(steps)], None, out, dtypes.of_number(complex if is_complex else float), **options)
    if is_complex and not result.is_complex():
        raise RuntimeError(f"complex ends need a complex dtype, but got {result.dtype}")
    return result, start, end


def _fill_between(result: Tensor, start: Any, end: Any) -> Tensor:
    wide, last = dtypes.complex128 if result.is_complex() else dtypes.float64, len(result) - 1
    return _tabulated(_between, wide, result, start * 1.0, end * 1.0, (end - start) / last if last > 0 else 0.0, last)


@function
def linspace(start: Any, end: Any, steps: int, *, out: Tensor | None = None, **options: Unpack[Options]) -> Tensor:
    """`steps` evenly spaced values from `start` to `end`, both included."""
    result, start, end = _spaced(start, end, steps, out, options)
    if result.dtype.kind < dtypes.FLOATING:
        start, end = int(start), int(end)
    return _delivered(_fill_between(result, start, end), out)


@function
def logspace(
    start: Any, end: Any, steps: int, base: float = 10.0, *, out: Tensor | None = None, **options: Unpack[Options]
) -> Tensor:
    """`base` to the power of each of `linspace(start, end, steps)`."""
    result, start, end = _spaced(start, end, steps, out, options)
    if result.dtype.kind < dtypes.FLOATING and steps > 1:
        start, end = int(start), int(end)
    exponents = result.new_empty(steps, dtype=dtypes.complex128 if result.is_complex() else dtypes.float64)
    result.data.copy_(base ** _fill_between(exponents, start, end))
    return _delivered(result, out)
