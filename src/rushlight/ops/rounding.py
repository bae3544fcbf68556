"""Rounding, and the parts of a floating-point number."""

from __future__ import annotations

import math
from collections.abc import Callable
from typing import Any

from rushlight.codegen import Complex, Type, Value, at_least, at_most, formats, maths, select
from rushlight.core.tensor import Tensor
from rushlight.kernels.formulas import Described
from rushlight.ops.base import FLOATS, ORDERED, REAL, Pointwise, alias, in_place, operator
from rushlight.ops.base.elementwise import Parametric, conjugate, flat
from rushlight.ops.base.pointwise import broadcast_layout
from rushlight.ops.base.signatures import Binary, binary, unary
from rushlight.ops.return_types import NamedResult, return_type
from rushlight.runtime import dtypes
from rushlight.runtime.layouts import Layout

__all__ = [
    "ceil", "ceil_", "copysign", "fix", "fix_", "floor", "floor_", "frac", "frac_", "frexp", "ldexp", "ldexp_",
    "nan_to_num", "nan_to_num_", "nextafter", "round", "round_", "signbit", "trunc", "trunc_",
]  # fmt: skip


def _to_whole(name: str, function: Callable[[Value], Value]) -> Pointwise:
    return Pointwise(name, lambda x: function(x) if x.type.is_float else x, flat, accepts=REAL)


floor = unary(_to_whole("floor", maths.floor), "Round each element down.")
ceil = unary(_to_whole("ceil", maths.ceil), "Round each element up.")
trunc = unary(_to_whole("trunc", maths.trunc), "Round each element toward zero.")
frac = unary(
    Pointwise("frac", lambda x: x - maths.trunc(x), lambda grad: grad, accepts=FLOATS), "`input - trunc(input)`."
)
_round = _to_whole("round", maths.rint)
_round_fraction = Parametric("round", 1, lambda x, power: maths.rint(x * power) / power, flat, accepts=FLOATS)
_round_tens = Parametric("round", 1, lambda x, power: maths.rint(x / power) * power, flat, accepts=FLOATS)


@operator
def round(input: Tensor, *, decimals: int = 0, out: Tensor | None = None) -> Tensor:
    """Round each element to the nearest number with so many decimals; at a tie, to the even one."""
    if not decimals:
        return _round(input, out=out)
    power = 10.0 ** abs(decimals) if abs(decimals) < 309 else math.inf
    return (_round_fraction if decimals > 0 else _round_tens)(input, power, out=out)


signbit = unary(
    Pointwise("signbit", lambda x: maths.signbit(x) if x.type.is_float else x < 0, accepts=ORDERED, promotes="bool"),
    "Whether each element is negative, or negative zero.",
    writes=False,
)
copysign = binary(
    Pointwise(
        "copysign",
        lambda x, y: maths.copysign(x, y),
        lambda grad, x, result: grad * (result / x).masked_fill(x == 0, 0),
        flat,
        accepts=FLOATS,
        promotes="float",
    ),
    "The magnitude of `input` with the sign of `other`.",
    numbers="other",
)


def _next_after(x: Value, toward: Value, *, stored: Type) -> Value:
    if not stored.is_narrow:
        return maths.nextafter(x, toward)
    bits = formats.encode(x, stored)
    moved = formats.decode(select(x == 0, 1, select((x < toward) == (x > 0), bits + 1, bits - 1)), stored)
    moved = select(x == 0, maths.copysign(moved, toward), moved)
    return select(maths.isnan(x) | maths.isnan(toward), math.nan, select(x == toward, toward, moved))


_nextafter = Pointwise("nextafter", _next_after, lambda grad, x, toward: grad * (x != toward), flat, accepts=FLOATS)


@operator
def nextafter(input: Tensor, other: Tensor, *, out: Tensor | None = None) -> Tensor:
    """The floating-point number next to `input`, in the direction of `other`."""
    return _nextafter(input, other, stored=_nextafter.computed_dtype([input._layout, other._layout]).element, out=out)


def _times_power_of_two(x: Value, y: Value) -> Value:
    if x.type.is_complex:
        return x.from_parts(*(_times_power_of_two(part, y.real) for part in x.parts)) * _turn(y.imag)
    whole = maths.trunc(at_least(at_most(select(y == y, y, 0), 4096), -4096))
    # The fraction is applied at half size, where it cannot overflow early.
    fraction, exponent = maths.frexp(x)
    scaled = maths.ldexp(fraction * maths.exp2(select(abs(y) < 4096, y - whole, 0)), exponent + whole.to(exponent.type))
    return select(maths.isfinite(y), scaled, x * maths.exp2(y))


def _turn(exponent: Value) -> Value:
    """2 to an imaginary power."""
    sine, cosine = maths.sincos(exponent * math.log(2))
    return Complex(cosine, sine)


ldexp: Binary = binary(
    Pointwise(
        "ldexp",
        _times_power_of_two,
        lambda grad, y: ldexp(grad, conjugate(y)),
        lambda grad, result: grad * conjugate(result) * math.log(2),
        promotes="float",
    ),
    "`input * 2 ** other`.",
)


class _Exponent(Pointwise):
    def infer(self, *operands: Described, **attributes: Any) -> Layout:
        return broadcast_layout(operands, dtypes.int32)


_mantissa = Pointwise("frexp", lambda x: maths.frexp(x)[0], lambda grad, x: ldexp(grad, -_exponent(x)), accepts=FLOATS)
_exponent: Pointwise = _Exponent("frexp", lambda x: maths.frexp(x)[1])


_Parts = return_type("frexp", "mantissa", "exponent")


@operator
def frexp(input: Tensor) -> NamedResult:
    """A mantissa of magnitude in [0.5, 1) and an int32 exponent, such that `input == mantissa * 2 ** exponent`."""
    return _Parts((_mantissa(input), _exponent(input)))


def _replace_extremes(x: Value, nan: Value, high: Value, low: Value) -> Value:
    def replaced(part: Value) -> Value:
        return select(part != part, nan.real, select(maths.isinf(part), select(part > 0, high.real, low.real), part))

    return x.from_parts(*map(replaced, x.parts))


_nan_to_num = Parametric("nan_to_num", 1, _replace_extremes, lambda grad, x: grad * x.isfinite())


@operator
def nan_to_num(
    input: Tensor,
    nan: float | None = 0.0,
    posinf: float | None = None,
    neginf: float | None = None,
    *,
    out: Tensor | None = None,
) -> Tensor:
    """Replace NaN and the infinities; by default with zero and the extreme finite numbers."""
    if input.dtype.kind < dtypes.FLOATING:
        return _same(input, out=out)
    element = input.dtype.element.component
    largest = (2 - 2.0**-element.mantissa_bits) * 2.0**element.exponent_bias
    high, low = largest if posinf is None else posinf, -largest if neginf is None else neginf
    return _nan_to_num(input, nan or 0.0, high, low, out=out)


_same = Pointwise("nan_to_num", lambda x: x)

in_place(nextafter)
fix, round_, nan_to_num_ = alias(trunc, "fix"), in_place(round), in_place(nan_to_num)
floor_, ceil_, trunc_, fix_, frac_, ldexp_ = (
    Tensor.floor_, Tensor.ceil_, Tensor.trunc_, Tensor.trunc_, Tensor.frac_, Tensor.ldexp_,
)  # fmt: skip
