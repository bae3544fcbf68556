"""Exponentials and logarithms."""

from __future__ import annotations

import math

from rushlight.codegen.maths.elementary import polynomial
from rushlight.codegen.types import float32
from rushlight.codegen.values import Value, at_least, at_most, fma, select

# log(2) in two parts. The first is short enough that its product with any exponent is exact.
_LOG_2_HIGH, _LOG_2_LOW = 0.693145751953125, 1.4286068203094173e-06


def exp(x: Value) -> Value:
    type, single = x.type, x.type == float32
    limit = 104.0 if single else 746.0
    # Arithmetic that underflows is very slow on some processors, and masked scores make it common.
    vanishes = x < -limit
    x = select(vanishes, 0, at_most(x, limit))
    rounder = x.like(1.5 * 2.0**type.mantissa_bits)
    shifted = fma(x, 1 / math.log(2), rounder)
    whole, exponent = shifted - rounder, shifted.view(type.signed) - rounder.view(type.signed)
    rest = fma(whole, -_LOG_2_LOW, fma(whole, -_LOG_2_HIGH, x))
    value = polynomial(rest, [1 / math.factorial(power) for power in range(8 if single else 14)])
    # Scaling in two steps reaches subnormal results and infinity.
    for part in (exponent >> 1, exponent - (exponent >> 1)):
        value = value * (part + type.exponent_bias << type.mantissa_bits).view(type)
    return select(vanishes, 0, value)


def log(x: Value) -> Value:
    type, mantissa = x.type, x.type.mantissa_bits
    subnormal = x < 2.0 ** (1 - type.exponent_bias)
    bits = select(subnormal, x * 2.0**mantissa, x).view(type.signed)
    exponent = bits - x.like(math.sqrt(0.5)).view(type.signed) >> mantissa
    excess = (bits - (exponent << mantissa)).view(type) - 1
    whole = exponent.to(type) - select(subnormal, x.like(mantissa), 0)
    ratio = excess / (excess + 2)
    series = polynomial(ratio * ratio, [2 / (2 * term + 3) for term in range(4 if type == float32 else 10)])
    value = fma(whole, _LOG_2_HIGH, excess + fma(ratio, ratio * ratio * series - excess, whole * _LOG_2_LOW))
    return select((x > 0) & (x < math.inf), value, select(x == 0, -math.inf, select(x < 0, math.nan, at_least(x, 0))))
