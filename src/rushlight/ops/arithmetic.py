"""Elementwise arithmetic."""

from __future__ import annotations

from typing import Any

from rushlight.codegen import maths
from rushlight.core.tensor import Tensor
from rushlight.ops.base import NUMERIC, Number, Pointwise, alias, in_place, operator
from rushlight.ops.base.syntax import attach_binary, attach_unary

__all__ = ["abs", "add", "conj", "div", "divide", "exp", "log", "mul", "multiply", "neg", "sqrt", "sub", "subtract"]


def conjugate(value: Any) -> Any:
    """The conjugate of a tensor or a number, for derivatives. A real one is returned as it is."""
    if isinstance(value, Tensor):
        return _conjugate(value) if value._layout.dtype.is_complex else value
    return value.conjugate() if isinstance(value, complex) else value


_conjugate = Pointwise("conj", lambda x: x.conjugate(), lambda grad: conjugate(grad))
_add = Pointwise("add", lambda x, y: x + y, lambda grad: grad, lambda grad: grad)
_add_scaled = Pointwise(
    "add", lambda x, y, alpha: x + alpha * y, lambda grad: grad, lambda grad, alpha: grad * conjugate(alpha)
)
_sub = Pointwise("sub", lambda x, y: x - y, lambda grad: grad, lambda grad: -grad, accepts=NUMERIC)
_mul = Pointwise("mul", lambda x, y: x * y, lambda grad, y: grad * conjugate(y), lambda grad, x: grad * conjugate(x))
_div = Pointwise(
    "div",
    lambda x, y: x / y,
    lambda grad, y: grad / conjugate(y),
    lambda grad, x, y: -grad * conjugate(x / y / y),
    promotes="float",
)
_neg = Pointwise("neg", lambda x: -x, lambda grad: -grad, accepts=NUMERIC)
_abs = Pointwise(
    "abs",
    lambda x: x.__abs__(),
    lambda grad, x: grad * ((x > 0).int() - (x < 0).int()),
    accepts=NUMERIC,
    promotes="real",
)
_exp = Pointwise("exp", maths.exp, lambda grad, result: grad * conjugate(result), promotes="float")
_log = Pointwise("log", maths.log, lambda grad, x: grad / conjugate(x), promotes="float")
_sqrt = Pointwise("sqrt", maths.sqrt, lambda grad, result: grad / conjugate(2 * result), promotes="float")


@operator
def add(input: Tensor | Number, other: Tensor | Number, *, alpha: Number = 1, out: Tensor | None = None) -> Tensor:
    """`input + alpha * other`."""
    return _add(input, other, out=out) if alpha == 1 else _add_scaled(input, other, alpha, out=out)


@operator
def sub(input: Tensor | Number, other: Tensor | Number, *, alpha: Number = 1, out: Tensor | None = None) -> Tensor:
    """`input - alpha * other`."""
    return _sub(input, other, out=out) if alpha == 1 else _add_scaled(input, other, -alpha, out=out)


@operator
def mul(input: Tensor | Number, other: Tensor | Number, *, out: Tensor | None = None) -> Tensor:
    """`input * other`."""
    return _mul(input, other, out=out)


@operator
def div(input: Tensor | Number, other: Tensor | Number, *, out: Tensor | None = None) -> Tensor:
    """`input / other`."""
    return _div(input, other, out=out)


@operator
def neg(input: Tensor, *, out: Tensor | None = None) -> Tensor:
    """`-input`."""
    return _neg(input, out=out)


@operator
def abs(input: Tensor, *, out: Tensor | None = None) -> Tensor:
    """The magnitude of each element."""
    return _abs(input, out=out)


@operator
def conj(input: Tensor) -> Tensor:
    """The complex conjugate of each element. A real tensor is returned as it is."""
    return conjugate(input)


@operator
def exp(input: Tensor, *, out: Tensor | None = None) -> Tensor:
    """e to the power of each element."""
    return _exp(input, out=out)


@operator
def log(input: Tensor, *, out: Tensor | None = None) -> Tensor:
    """The natural logarithm of each element."""
    return _log(input, out=out)


@operator
def sqrt(input: Tensor, *, out: Tensor | None = None) -> Tensor:
    """The square root of each element."""
    return _sqrt(input, out=out)


add_, sub_, mul_, div_, neg_, abs_, exp_, log_, sqrt_ = map(in_place, (add, sub, mul, div, neg, abs, exp, log, sqrt))
subtract, multiply, divide = alias(sub, "subtract"), alias(mul, "multiply"), alias(div, "divide")

attach_binary("add", add, _add, add_)
attach_binary("sub", sub, _sub, sub_)
attach_binary("mul", mul, _mul, mul_)
attach_binary("truediv", div, _div, div_)
attach_unary("neg", neg)
attach_unary("abs", abs)
