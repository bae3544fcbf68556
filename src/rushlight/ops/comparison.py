"""Elementwise comparisons and tests."""

from __future__ import annotations

import math
from collections.abc import Callable, Sequence

from rushlight.codegen import Value, maths
from rushlight.core.tensor import Tensor
from rushlight.kernels.formulas import Described
from rushlight.ops.base import ALL, ORDERED, Pointwise, alias, operator
from rushlight.ops.base.elementwise import Parametric, Rounding
from rushlight.ops.base.signatures import Unary, binary, unary
from rushlight.ops.syntax import attach_binary
from rushlight.runtime import dtypes

__all__ = [
    "allclose", "eq", "equal", "ge", "greater", "greater_equal", "gt", "isclose", "isfinite", "isinf", "isnan",
    "isneginf", "isposinf", "isreal", "le", "less", "less_equal", "lt", "ne", "not_equal",
]  # fmt: skip

_eq = Rounding("eq", lambda x, y: x == y, promotes="bool")
_ne = Rounding("ne", lambda x, y: x != y, promotes="bool")
_lt = Rounding("lt", lambda x, y: x < y, promotes="bool", accepts=ORDERED)
_le = Rounding("le", lambda x, y: x <= y, promotes="bool", accepts=ORDERED)
_gt = Rounding("gt", lambda x, y: x > y, promotes="bool", accepts=ORDERED)
_ge = Rounding("ge", lambda x, y: x >= y, promotes="bool", accepts=ORDERED)

eq, ne, lt, le, gt, ge = (
    binary(primitive, f"`input {symbol} other`.", numbers="other")
    for primitive, symbol in ((_eq, "=="), (_ne, "!="), (_lt, "<"), (_le, "<="), (_gt, ">"), (_ge, ">="))
)
not_equal, less, less_equal = alias(ne, "not_equal"), alias(lt, "less"), alias(le, "less_equal")
greater, greater_equal = alias(gt, "greater"), alias(ge, "greater_equal")

for _function, _primitive in ((eq, _eq), (ne, _ne), (lt, _lt), (le, _le), (gt, _gt), (ge, _ge)):
    attach_binary(_primitive.name, _function, _primitive, reflects=False)


def _equals(x: Value, infinity: float) -> Value:
    return x == infinity if x.type.is_float else x != x


def _is_infinite(x: Value) -> Value:
    if x.type.is_complex:
        return maths.isinf(x.real) | maths.isinf(x.imag)
    return _equals(abs(x), math.inf)


def _is_finite(x: Value) -> Value:
    return ~_is_infinite(x) & (x == x)


def _test(name: str, formula: Callable[[Value], Value], meaning: str, accepts: frozenset[int] = ALL) -> Unary:
    primitive = Pointwise(name, formula, promotes="bool", accepts=accepts)
    return unary(primitive, f"Whether each element is {meaning}.", writes=False)


isnan = _test("isnan", lambda x: x != x, "NaN")
isinf = _test("isinf", _is_infinite, "infinite")
isfinite = _test("isfinite", _is_finite, "neither infinite nor NaN")
isposinf = _test("isposinf", lambda x: _equals(x, math.inf), "positive infinity", ORDERED)
isneginf = _test("isneginf", lambda x: _equals(x, -math.inf), "negative infinity", ORDERED)
isreal = _test("isreal", lambda x: x.imag == 0, "without an imaginary part")


def _is_close(x: Value, y: Value, rtol: Value, atol: Value, *, equal_nan: bool) -> Value:
    error = abs(x - y)
    close = (x == y) | (maths.isfinite(error) & (error <= atol.real + rtol.real * abs(y)))
    return close | ((x != x) & (y != y)) if equal_nan else close


class _Closeness(Parametric):
    def computed_dtype(self, operands: Sequence[Described]) -> dtypes.dtype:
        dtype = super().computed_dtype(operands)
        return dtypes.float64 if dtype.kind < dtypes.FLOATING else dtype


_isclose = _Closeness("isclose", 2, _is_close, promotes="bool")


@operator
def isclose(input: Tensor, other: Tensor, rtol: float = 1e-05, atol: float = 1e-08, equal_nan: bool = False) -> Tensor:
    """Whether `abs(input - other) <= atol + rtol * abs(other)`, element by element."""
    if input.dtype is not other.dtype:
        raise RuntimeError(f"{input.dtype} did not match {other.dtype}")
    if rtol < 0 or atol < 0:
        raise RuntimeError(f"rtol and atol must be greater than or equal to zero, but got {rtol} and {atol}")
    return _isclose(input, other, rtol, atol, equal_nan=bool(equal_nan))


@operator
def allclose(input: Tensor, other: Tensor, rtol: float = 1e-05, atol: float = 1e-08, equal_nan: bool = False) -> bool:
    """Whether `isclose` holds everywhere."""
    return bool(isclose(input, other, rtol, atol, equal_nan).all())


@operator
def equal(input: Tensor, other: Tensor) -> bool:
    """Whether two tensors have the same shape and elements."""
    return input.shape == other.shape and bool(_eq(input, other).all())
