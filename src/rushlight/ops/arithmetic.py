"""Sums, products and signs."""

from __future__ import annotations

import builtins
import warnings
from collections.abc import Sequence
from typing import Any

from rushlight.codegen import Value, fma, select
from rushlight.core.tensor import Tensor
from rushlight.kernels.formulas import Described
from rushlight.ops.base import INEXACT, NUMERIC, ORDERED, Number, Pointwise, alias, function, in_place, operator
from rushlight.ops.base.definition import only_calls
from rushlight.ops.base.elementwise import Arithmetic, Parametric, conjugate, flat
from rushlight.ops.base.pointwise import common_dtype
from rushlight.ops.base.signatures import Unary, binary, unary
from rushlight.ops.syntax import attach_binary, attach_unary
from rushlight.runtime import dtypes
from rushlight.runtime.layouts import Layout

__all__ = [
    "abs", "abs_", "absolute", "add", "addcdiv", "addcmul", "lerp", "mul", "multiply", "neg", "neg_", "negative",
    "negative_", "positive", "result_type", "rsub", "sgn", "sign", "sub", "subtract",
]  # fmt: skip


class _Sum(Parametric, Arithmetic):
    def computed_dtype(self, operands: Sequence[Described]) -> dtypes.dtype:
        if self.name == "sub" and any(getattr(each, "dtype", None) is dtypes.bool for each in operands):
            raise RuntimeError("subtraction with a bool tensor is not supported: to invert a mask, use `~`")
        dtype = super().computed_dtype(operands)
        if len(operands) > 2 and common_dtype(operands[2:]).kind > max(dtype.kind, dtypes.INTEGER):
            raise RuntimeError("for integral input tensors, argument alpha must not be a floating point number")
        return dtype


def _plus_product(start: Value, left: Value, right: Value) -> Value:
    return fma(left, right, start) if start.type.is_float else start + left * right


_add = Arithmetic("add", lambda x, y: x + y, lambda grad: grad, lambda grad: grad)
_add_scaled = _Sum(
    "add",
    2,
    lambda x, y, alpha: _plus_product(x, alpha, y),
    lambda grad: grad,
    lambda grad, alpha: grad * conjugate(alpha),
)
_sub = _Sum("sub", 2, lambda x, y: x - y, lambda grad: grad, lambda grad: -grad)
_sub_scaled = _Sum(
    "sub",
    2,
    lambda x, y, alpha: _plus_product(x, -alpha, y),
    lambda grad: grad,
    lambda grad, alpha: grad * -conjugate(alpha),
)
_mul = Arithmetic("mul", lambda x, y: x * y, lambda grad, y: grad * conjugate(y), lambda grad, x: grad * conjugate(x))
scaled_product: Pointwise = Pointwise(
    "mul",
    lambda x, y, factor: x * (y * factor),
    lambda grad, y, factor: scaled_product(grad, conjugate(y), conjugate(factor)),
    lambda grad, x, factor: scaled_product(grad, conjugate(x), conjugate(factor)),
    lambda grad, x, y: scaled_product(grad, conjugate(x), conjugate(y)),
)
_addcmul = Parametric(
    "addcmul",
    3,
    lambda x, y, z, value: _plus_product(x, value * y, z),
    lambda grad: grad,
    lambda grad, z, value: scaled_product(grad, conjugate(z), conjugate(value)),
    lambda grad, y, value: scaled_product(grad, conjugate(y), conjugate(value)),
    accepts=NUMERIC,
)
_addcdiv = Parametric(
    "addcdiv",
    3,
    lambda x, y, z, value: x + value * y / z,
    lambda grad: grad,
    lambda grad, z, value: grad * conjugate(value / z),
    lambda grad, y, z, value: scaled_product(grad, conjugate(y / z / z), -conjugate(value)),
    accepts=INEXACT,
)


def _interpolate(start: Value, end: Value, weight: Value) -> Value:
    """Measuring from the nearer end makes both ends exact."""
    early = weight.__abs__() < 0.5
    return _plus_product(select(early, start, end), select(early, weight, weight - 1), end - start)


_lerp = Parametric(
    "lerp",
    2,
    _interpolate,
    lambda grad, weight: grad * conjugate(1 - weight),
    lambda grad, weight: grad * conjugate(weight),
    lambda grad, start, end: grad * conjugate(end - start),
    accepts=INEXACT,
)


def _direction(x: Value) -> Value:
    if x.type.is_complex:
        return select(x == 0, 0, x / builtins.abs(x))
    return select(x > 0, 1, select(x < 0, x.like(-1), 0))


def _sgn_derivative(grad: Tensor, x: Tensor, result: Tensor) -> Tensor:
    if not x.is_complex():
        return flat(grad)
    return ((grad - result * result * conjugate(grad)) / (2 * x.abs())).masked_fill(x == 0, 0)


def _legacy_order(name: str) -> None:
    warnings.warn(f"a factor before the tensors is deprecated: pass it last, as {name}=", stacklevel=4)


@operator
@only_calls(_add, 2)
def add(
    input: Tensor | Number,
    other: Tensor | Number,
    _tensor: Tensor | None = None,
    *,
    alpha: Number = 1,
    out: Tensor | None = None,
) -> Tensor:
    """`input + alpha * other`."""
    if _tensor is not None:
        _legacy_order("alpha")
        return _add_scaled(input, _tensor, _factor(other), out=out)
    return _add(input, other, out=out) if alpha == 1 else _add_scaled(input, other, _factor(alpha), out=out)


@operator
@only_calls(_sub, 2)
def sub(
    input: Tensor | Number,
    other: Tensor | Number,
    _tensor: Tensor | None = None,
    *,
    alpha: Number = 1,
    out: Tensor | None = None,
) -> Tensor:
    """`input - alpha * other`."""
    if _tensor is not None:
        _legacy_order("alpha")
        return _sub_scaled(input, _tensor, _factor(other), out=out)
    return _sub(input, other, out=out) if alpha == 1 else _sub_scaled(input, other, _factor(alpha), out=out)


@function
def rsub(input: Tensor, other: Tensor | Number, *, alpha: Number = 1) -> Tensor:
    """`other - alpha * input`."""
    if not isinstance(input, Tensor):
        raise TypeError("expected a tensor first")
    return sub(other, input, alpha=alpha)


def _factor(given: Any) -> Any:
    """A number, or a 0-d tensor that stands for one."""
    if isinstance(given, Tensor) and (given.ndim or given.requires_grad):
        raise TypeError("the factor must be a number, or a 0-d tensor that requires no gradient")
    return given


@operator
def addcmul(
    input: Tensor,
    tensor1: Any,
    tensor2: Tensor,
    _tensor: Tensor | None = None,
    *,
    value: Number = 1,
    out: Tensor | None = None,
) -> Tensor:
    """`input + value * tensor1 * tensor2`."""
    if _tensor is not None:
        _legacy_order("value")
        value, tensor1, tensor2 = tensor1, tensor2, _tensor
    return _addcmul(input, tensor1, tensor2, _factor(value), out=out)


@operator
def addcdiv(
    input: Tensor,
    tensor1: Any,
    tensor2: Tensor,
    _tensor: Tensor | None = None,
    *,
    value: Number = 1,
    out: Tensor | None = None,
) -> Tensor:
    """`input + value * tensor1 / tensor2`."""
    if _tensor is not None:
        _legacy_order("value")
        value, tensor1, tensor2 = tensor1, tensor2, _tensor
    if max(tensor1.dtype.kind, tensor2.dtype.kind) < dtypes.FLOATING:
        raise RuntimeError("integer division is not supported: convert tensor1 or tensor2 to a float")
    return _addcdiv(input, tensor1, tensor2, _factor(value), out=out)


@operator
def lerp(input: Tensor, end: Tensor, weight: Tensor | Number, *, out: Tensor | None = None) -> Tensor:
    """`input + weight * (end - input)`."""
    if end.dtype is not input.dtype:
        raise RuntimeError(f"expected dtype {input.dtype} for `end` but got dtype {end.dtype}")
    if isinstance(weight, Tensor) and weight.ndim and weight.dtype is not input.dtype:
        raise RuntimeError(f"expected dtype {input.dtype} for `weight` but got dtype {weight.dtype}")
    return _lerp(input, end, weight, out=out)


@operator
def positive(input: Tensor) -> Tensor:
    """`input` itself."""
    if input.dtype is dtypes.bool:
        raise RuntimeError("the `+` operator is not supported on a bool tensor")
    return input


@function
def result_type(tensor: Tensor | Number, other: Tensor | Number) -> dtypes.dtype:
    """The dtype of `tensor + other`."""
    operands: list[Layout | type] = [
        each._layout if isinstance(each, Tensor) else type(each) for each in (tensor, other)
    ]
    return common_dtype(operands)


mul = binary(_mul, "`input * other`.", numbers="either")
_neg = Pointwise("neg", lambda x: -x, lambda grad: -grad, accepts=NUMERIC)
neg = unary(_neg, "`-input`.")
abs = unary(
    Pointwise("abs", lambda x: x.__abs__(), lambda grad, x: grad * sgn(x), accepts=NUMERIC, promotes="real"),
    "The magnitude of each element.",
)
sign = unary(Pointwise("sign", _direction, flat, accepts=ORDERED), "-1, 0 or 1 by the sign of each element; 0 for NaN.")
sgn: Unary = unary(
    Pointwise("sgn", _direction, _sgn_derivative), "`sign`, extended to complex numbers as `x / abs(x)`."
)

for _each in (add, sub, addcmul, addcdiv, lerp):
    in_place(_each)
subtract, multiply = alias(sub, "subtract"), alias(mul, "multiply")
negative, absolute = alias(neg, "negative"), alias(abs, "absolute")
abs_, neg_, negative_ = Tensor.abs_, Tensor.neg_, Tensor.neg_

attach_binary("add", add, _add, Tensor.add_)
attach_binary("sub", sub, _sub, Tensor.sub_)
attach_binary("mul", mul, _mul, Tensor.mul_)
attach_unary("neg", neg)
attach_unary("pos", positive)
attach_unary("abs", abs)
