"""Choosing between elements: by a mask, or by which is larger."""

from __future__ import annotations

import math
import warnings
from collections.abc import Callable, Sequence
from typing import Any

from rushlight.codegen import Value, select
from rushlight.codegen import values as kernel_values
from rushlight.core.tensor import Tensor
from rushlight.ops.base import ORDERED, Number, Pointwise, alias, function, in_place, method, operator, repeatable
from rushlight.ops.base.elementwise import Rounding, unimplemented
from rushlight.ops.base.pointwise import common_dtype
from rushlight.ops.base.signatures import binary
from rushlight.ops.conversion import check_fits
from rushlight.runtime import dtypes
from rushlight.runtime.layouts import Layout

__all__ = [
    "clamp", "clamp_", "clamp_max", "clamp_max_", "clamp_min", "clamp_min_", "clip", "clip_", "fmax", "fmin",
    "heaviside", "masked_fill", "maximum", "minimum", "where",
]  # fmt: skip


def _check_number(value: Any, dtype: dtypes.dtype) -> None:
    """`check_fits`, which here also refuses a finite number that a 16-bit float would make infinite."""
    check_fits(value, dtype)
    if dtype.is_floating_point and dtype.itemsize == 2 and isinstance(value, (int, float)):
        element = dtype.element
        if (2 - 2.0**-element.mantissa_bits) * 2.0**element.exponent_bias < abs(value) < math.inf:
            raise RuntimeError(f"value {value} cannot be converted to type {dtype} without overflow")


def _may_overflow(value: Any) -> bool:
    """A quick test that spares most calls the work of promotion."""
    return isinstance(value, (int, float)) and 127 < abs(value) < math.inf


def _promoted(*operands: Any) -> dtypes.dtype:
    return common_dtype(
        [each._layout if isinstance(each, Tensor) else type(each) for each in operands if each is not None]
    )


_where: Pointwise = Pointwise(
    "where",
    lambda condition, x, y: select(condition, x, y),
    None,
    lambda grad, condition: _where(condition, grad, 0),
    lambda grad, condition: _where(condition, 0, grad),
    conditions=1,
)


@function
@repeatable
def where(condition: Tensor, input: Any = None, other: Any = None, *, out: Tensor | None = None) -> Any:
    """`input` where the condition holds, and `other` elsewhere. With neither, the indices where it holds."""
    if input is None and other is None:
        return condition.nonzero(as_tuple=True)
    if input is None or other is None:
        raise TypeError("expected both input and other, or neither")
    if condition.dtype is not dtypes.bool:
        if condition.dtype is not dtypes.uint8:
            raise RuntimeError(f"expected condition to be a boolean tensor, but got one of dtype {condition.dtype}")
        warnings.warn("a uint8 condition is deprecated: use a boolean one", stacklevel=3)
    for choice in (input, other):
        if _may_overflow(choice):
            check_fits(choice, _promoted(input, other))
    return _where(condition, input, other, out=out)


@method
def _where_(input: Tensor, condition: Tensor, other: Tensor | Number) -> Tensor:
    """This tensor where the condition holds, and `other` elsewhere."""
    return where(condition, input, other)


class _MaskedFill(Pointwise):
    def computed_dtype(self, operands: Sequence[Any]) -> dtypes.dtype:
        return operands[1].dtype

    def infer(self, *operands: Any, **attributes: Any) -> Layout:
        mask, _, value = operands
        if mask.dtype is not dtypes.bool:
            raise RuntimeError(f"only boolean masks are supported, but got a mask of dtype {mask.dtype}")
        if not isinstance(value, Layout):
            dtypes.of_number(value or type(None))
        elif value.ndim:
            raise RuntimeError(f"only a 0-dimensional value tensor is supported, but got {value.ndim} dimension(s)")
        result = super().infer(*operands)
        return result.new(result.shape, result.dtype)


_masked_fill = _MaskedFill(
    "masked_fill",
    lambda mask, x, value: select(mask, value, x),
    None,
    lambda grad, mask: _where(mask, 0, grad),
    lambda grad, mask: _where(mask, grad, 0),
    conditions=1,
)


@operator
@repeatable
def masked_fill(input: Tensor, mask: Tensor, value: Tensor | Number, *, out: Tensor | None = None) -> Tensor:
    """`input` with `value` wherever the mask is true."""
    if not isinstance(mask, Tensor):
        raise TypeError(f"the mask must be a Tensor, not {type(mask).__name__}")
    _check_number(value.item() if isinstance(value, Tensor) and value.dtype.is_complex else value, input.dtype)
    return _masked_fill(mask, input, value, out=out)


# The gradient that goes to `x` when the larger of x and y is taken. A tie shares it.
_share: Pointwise = Pointwise(
    "maximum_backward",
    lambda upstream, x, y: select(x < y, 0, select(x == y, upstream * 0.5, upstream)),
    lambda grad, x, y: _share(grad, x, y),
)
_maximum = Pointwise(
    "maximum",
    lambda x, y: kernel_values.maximum(x, y),
    lambda grad, x, y: _share(grad, x, y),
    lambda grad, x, y: _share(grad, y, x),
    accepts=ORDERED,
)
_minimum = Pointwise(
    "minimum",
    lambda x, y: kernel_values.minimum(x, y),
    lambda grad, x, y: _share(grad, y, x),
    lambda grad, x, y: _share(grad, x, y),
    accepts=ORDERED,
)


def _preferring_numbers(name: str, prefers: Callable[[Any, Any], Any]) -> Pointwise:
    def keeps_first(x: Any, y: Any) -> Any:
        return prefers(x, y) | (y != y)

    return Pointwise(
        name,
        lambda x, y: select(keeps_first(x, y), x, y),
        lambda grad, x, y: _where(keeps_first(x, y), grad, 0),
        lambda grad, x, y: _where(keeps_first(x, y), 0, grad),
        accepts=ORDERED,
    )


maximum = binary(_maximum, "The larger of each pair of elements, or NaN if either is.", writes=False)
minimum = binary(_minimum, "The smaller of each pair of elements, or NaN if either is.", writes=False)
fmax = binary(_preferring_numbers("fmax", lambda x, y: x >= y), "`maximum` that prefers a number to NaN.", writes=False)
fmin = binary(_preferring_numbers("fmin", lambda x, y: x <= y), "`minimum` that prefers a number to NaN.", writes=False)


def _bounded(x: Value, low: Value | None, high: Value | None) -> Value:
    x = x if low is None else kernel_values.maximum(low, x)
    return x if high is None else kernel_values.minimum(high, x)


def _passed_inside(upstream: Value, x: Value, low: Value | None, high: Value | None) -> Value:
    upstream = upstream if low is None else select(x >= low, upstream, 0)
    return upstream if high is None else select(x <= high, upstream, 0)


_inside: Pointwise = Rounding("clamp_backward", _passed_inside, lambda grad, x, low, high: _inside(grad, x, low, high))
_clamp = Pointwise(
    "clamp",
    _bounded,
    lambda grad, x, low, high: _inside(grad, x, low, high),
    lambda grad, x, low, high: _where(x < low if high is None else (x < low) & (low < high), grad, 0),
    lambda grad, x, low, high: _where(x > high if low is None else (x > high) | (high < low), grad, 0),
    accepts=ORDERED,
)


@operator
@repeatable
def clamp(
    input: Tensor, min: Tensor | float | None = None, max: Tensor | float | None = None, *, out: Tensor | None = None
) -> Tensor:
    """Each element, moved into [min, max]. Where `min` is above `max`, the result is `max`."""
    if not isinstance(input, Tensor):
        raise TypeError("expected a tensor first")
    if min is None and max is None:
        raise RuntimeError("At least one of 'min' or 'max' must not be None")
    for bound in (min, max):
        if _may_overflow(bound):
            _check_number(bound, _promoted(input, min, max))
    return _clamp(input, min, max, out=out)


@operator
def clamp_min(input: Tensor, min: Tensor | float, *, out: Tensor | None = None) -> Tensor:
    """`clamp` from below."""
    return clamp.__wrapped__(input, min, None, out=out)


@operator
def clamp_max(input: Tensor, max: Tensor | float, *, out: Tensor | None = None) -> Tensor:
    """`clamp` from above."""
    return clamp.__wrapped__(input, None, max, out=out)


_heaviside = Pointwise(
    "heaviside",
    lambda x, value: select(x == 0, value, (x > 0).to(x.type)),
    unimplemented,
    unimplemented,
    accepts=ORDERED,
)


@operator
def heaviside(input: Tensor, values: Tensor, *, out: Tensor | None = None) -> Tensor:
    """0 below zero, 1 above it, and `values` at zero."""
    if input.dtype is not values.dtype:
        raise RuntimeError(f"input and values must have the same dtype, but got {input.dtype} and {values.dtype}")
    return _heaviside(input, values, out=out)


in_place(masked_fill)
in_place(heaviside)
clamp_, clamp_min_, clamp_max_ = in_place(clamp), in_place(clamp_min), in_place(clamp_max)
clip, clip_ = alias(clamp, "clip"), clamp_
