"""Functions that are an instruction or a few, and what the others are built with."""

from __future__ import annotations

import math
from collections.abc import Callable, Sequence
from typing import NamedTuple

from rushlight.codegen.control import when
from rushlight.codegen.tracing import emitter, target
from rushlight.codegen.types import float32, int32
from rushlight.codegen.values import Operand, Value, Variable, at_least, at_most, fma, intrinsic, select
from rushlight.codegen.vectors import any_lane


def polynomial(x: Value, coefficients: Sequence[float]) -> Value:
    """Horner's rule, with the constant term first."""
    total = x.like(coefficients[-1])
    for coefficient in reversed(coefficients[:-1]):
        total = fma(total, x, coefficient)
    return total


class Fit(NamedTuple):
    """A polynomial in `x - centre`, with coefficients for float32 and for float64."""

    single: tuple[float, ...]
    double: tuple[float, ...]
    centre: float

    def __call__(self, x: Value) -> Value:
        return polynomial(x - self.centre if self.centre else x, self.single if x.type == float32 else self.double)


def patched(usual: Value, condition: Value, unusual: Callable[[], Value]) -> Value:
    """`select(condition, unusual(), usual)`, which skips `unusual` when no lane wants it."""
    result = Variable(usual)
    with when(any_lane(condition)):
        result.value = select(condition, unusual(), usual)
    return result.value


def sqrt(x: Value) -> Value:
    """The square root, correctly rounded."""
    return intrinsic("sqrt", x)


def copysign(magnitude: Operand, sign: Operand) -> Value:
    """The first operand's magnitude with the second's sign."""
    return intrinsic("copysign", magnitude, sign)


def signbit(x: Value) -> Value:
    """Whether the sign bit is set, as it is in -0.0."""
    return x.view(x.type.signed) < 0


def flip_sign(x: Value, by: Value) -> Value:
    """`x`, negated where the top bit of `by` is set."""
    bits = x.type.signed
    return (x.view(bits) ^ (by.view(bits) & bits.lowest)).view(x.type)


def isnan(x: Value) -> Value:
    """Whether it is NaN."""
    return x != x


def isinf(x: Value) -> Value:
    """Whether it is infinite."""
    return abs(x) == math.inf


def isfinite(x: Value) -> Value:
    """Whether it is neither infinite nor NaN."""
    return abs(x) < math.inf


def largest(x: Value) -> float:
    """The largest finite number of this value's type."""
    return (2 - 2.0**-x.type.mantissa_bits) * 2.0**x.type.exponent_bias


def smallest_normal(x: Value) -> float:
    return 2.0 ** (1 - x.type.exponent_bias)


def _has_rounding_instruction() -> bool:
    return target().name != "baseline"


def rint(x: Value) -> Value:
    """The nearest whole number; the even one at a tie."""
    if _has_rounding_instruction():
        return intrinsic("roundeven", x)
    whole_above = 2.0**x.type.mantissa_bits
    return select(abs(x) < whole_above, copysign(abs(x) + whole_above - whole_above, x), x)


def floor(x: Value) -> Value:
    """The nearest whole number that is not greater."""
    if _has_rounding_instruction():
        return intrinsic("floor", x)
    nearest = rint(x)
    return select(nearest > x, nearest - 1, nearest)


def ceil(x: Value) -> Value:
    """The nearest whole number that is not less."""
    return intrinsic("ceil", x) if _has_rounding_instruction() else -floor(-x)


def trunc(x: Value) -> Value:
    """The nearest whole number toward zero."""
    return intrinsic("trunc", x) if _has_rounding_instruction() else copysign(floor(abs(x)), x)


def nearest_multiple(x: Value, inverse_step: float) -> tuple[Value, Value]:
    """`x * inverse_step` rounded to a whole number, as a float and as an integer. It must be far below 2^mantissa."""
    rounder = x.like(1.5 * 2.0**x.type.mantissa_bits)
    shifted = x + rounder if inverse_step == 1 else fma(x, inverse_step, rounder)
    return shifted - rounder, shifted.view(x.type.signed) - rounder.view(x.type.signed)


def power_of_two(exponent: Value, like: Value) -> Value:
    """For an integer exponent, as wide as `like`, whose power is a normal number."""
    return (exponent + like.type.exponent_bias << like.type.mantissa_bits).view(like.type)


def scale(value: Value, whole: Value, exponent: Value) -> Value:
    """`value * 2^exponent` for a value near 1, down to subnormal results and up to infinity.

    `whole` is the exponent as a float.
    """
    if target().name == "avx512" and value.lanes * value.type.size == 64:
        into, name = emitter(), f"llvm.x86.avx512.mask.scalef.{'ps' if value.type == float32 else 'pd'}.512"
        every_lane, usual_rounding = into.integer(value.lanes)(-1), into.constant(4, int32)
        scaled = into.call(name, value.ir.type, [value.ir, whole.ir, value.ir, every_lane, usual_rounding])
        return Value(scaled, value.type, value.lanes)
    return value * power_of_two(exponent >> 1, value) * power_of_two(exponent - (exponent >> 1), value)


def frexp(x: Value) -> tuple[Value, Value]:
    """A mantissa of magnitude in [0.5, 1) and an integer exponent. Zero, infinity and NaN give themselves and 0."""
    type, mantissa = x.type, x.type.mantissa_bits
    subnormal, ordinary = abs(x) < smallest_normal(x), isfinite(x) & (x != 0)
    bits = abs(select(subnormal, x * 2.0**mantissa, x)).view(type.signed)
    exponent = (bits >> mantissa) - (type.exponent_bias - 1)
    fraction = copysign((bits - (exponent << mantissa)).view(type), x)
    return select(ordinary, fraction, x), select(ordinary, select(subnormal, exponent - mantissa, exponent), 0)


def ldexp(x: Value, exponent: Value) -> Value:
    """`x * 2^exponent`, rounded once. The exponent is an integer as wide as `x`."""
    fraction, own = frexp(x)
    limit = 2 * x.type.exponent_bias - 8
    total = at_least(at_most(own + at_least(at_most(exponent, 2 * limit), -2 * limit), limit), -limit)
    return scale(fraction, total.to(x.type), total)


def nextafter(x: Value, toward: Value) -> Value:
    """The next float after the first operand, in the direction of the second."""
    bits = x.view(x.type.signed)
    moved = select((x < toward) == (x > 0), bits + 1, bits - 1).view(x.type)
    moved = select(x == 0, copysign(bits.like(1).view(x.type), toward), moved)
    return select(isnan(x) | isnan(toward), math.nan, select(x == toward, toward, moved))
