"""Elementwise comparisons and selection."""

from __future__ import annotations

from rushlight.codegen import select
from rushlight.core.tensor import Tensor
from rushlight.ops.base import INTEGRAL, ORDERED, Number, Pointwise, function, operator
from rushlight.ops.base.syntax import attach_binary, attach_unary

__all__ = ["bitwise_and", "bitwise_not", "bitwise_or", "eq", "ge", "gt", "le", "lt", "ne", "where"]

_eq = Pointwise("eq", lambda x, y: x == y, promotes="bool")
_ne = Pointwise("ne", lambda x, y: x != y, promotes="bool")
_lt = Pointwise("lt", lambda x, y: x < y, promotes="bool", accepts=ORDERED)
_le = Pointwise("le", lambda x, y: x <= y, promotes="bool", accepts=ORDERED)
_gt = Pointwise("gt", lambda x, y: x > y, promotes="bool", accepts=ORDERED)
_ge = Pointwise("ge", lambda x, y: x >= y, promotes="bool", accepts=ORDERED)
_and = Pointwise("bitwise_and", lambda x, y: x & y, accepts=INTEGRAL)
_or = Pointwise("bitwise_or", lambda x, y: x | y, accepts=INTEGRAL)
_not = Pointwise("bitwise_not", lambda x: ~x, accepts=INTEGRAL)
_where = Pointwise(
    "where",
    lambda condition, x, y: select(condition, x, y),
    None,
    lambda grad, condition: where(condition, grad, 0),
    lambda grad, condition: where(condition, 0, grad),
    conditions=1,
)


@operator
def eq(input: Tensor, other: Tensor | Number, *, out: Tensor | None = None) -> Tensor:
    """`input == other`."""
    return _eq(input, other, out=out)


@operator
def ne(input: Tensor, other: Tensor | Number, *, out: Tensor | None = None) -> Tensor:
    """`input != other`."""
    return _ne(input, other, out=out)


@operator
def lt(input: Tensor, other: Tensor | Number, *, out: Tensor | None = None) -> Tensor:
    """`input < other`."""
    return _lt(input, other, out=out)


@operator
def le(input: Tensor, other: Tensor | Number, *, out: Tensor | None = None) -> Tensor:
    """`input <= other`."""
    return _le(input, other, out=out)


@operator
def gt(input: Tensor, other: Tensor | Number, *, out: Tensor | None = None) -> Tensor:
    """`input > other`."""
    return _gt(input, other, out=out)


@operator
def ge(input: Tensor, other: Tensor | Number, *, out: Tensor | None = None) -> Tensor:
    """`input >= other`."""
    return _ge(input, other, out=out)


@operator
def bitwise_and(input: Tensor, other: Tensor | Number, *, out: Tensor | None = None) -> Tensor:
    """`input & other`."""
    return _and(input, other, out=out)


@operator
def bitwise_or(input: Tensor, other: Tensor | Number, *, out: Tensor | None = None) -> Tensor:
    """`input | other`."""
    return _or(input, other, out=out)


@operator
def bitwise_not(input: Tensor, *, out: Tensor | None = None) -> Tensor:
    """`~input`."""
    return _not(input, out=out)


@function
def where(condition: Tensor, input: Tensor | Number, other: Tensor | Number, *, out: Tensor | None = None) -> Tensor:
    """`input` where the condition holds, and `other` elsewhere."""
    return _where(condition, input, other, out=out)


for _function, _primitive in ((eq, _eq), (ne, _ne), (lt, _lt), (le, _le), (gt, _gt), (ge, _ge)):
    attach_binary(_primitive.name, _function, _primitive, reflects=False)
attach_binary("and", bitwise_and, _and)
attach_binary("or", bitwise_or, _or)
attach_unary("invert", bitwise_not)
