"""Floats under 32 bits, converted with integer arithmetic so that no target needs a helper from a C runtime."""

from __future__ import annotations

from rushlight.codegen.tracing import target
from rushlight.codegen.types import Type, bfloat16, float16, float32, int32, uint32
from rushlight.codegen.values import Value, at_most, select

# Format names say what is missing: "fn" has no infinity, and "fnuz" also spends negative zero on its one NaN.


def decode(stored: Value, format: Type) -> Value:
    """The float32 that the unsigned integer `stored` encodes."""
    if format == float16 and target().converts_float16:
        return stored.view(float16).converted("fpext", float32)
    bits = stored.to(uint32).view(int32)
    if format == bfloat16:
        return (bits << 16).view(float32)
    sign_bit, mantissa = 1 << format.bits - 1, format.mantissa_bits
    magnitude = bits & sign_bit - 1
    normal = ((magnitude << 23 - mantissa) + (127 - format.exponent_bias << 23)).view(float32)
    subnormal = magnitude.to(float32) * 2.0 ** (1 - format.exponent_bias - mantissa)
    value = select(magnitude < 1 << mantissa, subnormal, normal)
    if format.name.endswith("fnuz"):
        value = select(bits == sign_bit, float("nan"), value)
    elif format.name.endswith("fn"):
        value = select(magnitude == sign_bit - 1, float("nan"), value)
    else:
        infinity = sign_bit - (1 << mantissa)
        value = select(magnitude > infinity, float("nan"), select(magnitude == infinity, float("inf"), value))
    return select(bits >= sign_bit, -value, value)


def encode(value: Value, format: Type) -> Value:
    """The unsigned integer that encodes the float32 `value`, rounded to nearest even."""
    if format == float16 and target().converts_float16:
        return value.converted("fptrunc", float16).view(format.unsigned)
    sign_bit, mantissa = 1 << format.bits - 1, format.mantissa_bits
    dropped, is_nan = 23 - mantissa, value != value
    bits = abs(value).view(int32)
    rebiased = bits - (127 - format.exponent_bias << 23)
    magnitude = (rebiased + ((1 << dropped - 1) - 1) + (bits >> dropped & 1)) >> dropped
    if format != bfloat16:
        # Adding a power of two whose last place is the format's smallest step makes the hardware round.
        anchor = value.like(2.0 ** (24 - format.exponent_bias - mantissa))
        subnormal = (abs(value) + anchor).view(int32) - anchor.view(int32)
        magnitude = select(abs(value) < 2.0 ** (1 - format.exponent_bias), subnormal, magnitude)
    sign = value.view(int32) >> 31 & sign_bit
    if format.name.endswith("fnuz"):
        code = select(is_nan | (magnitude >= sign_bit), sign_bit, select(magnitude == 0, 0, magnitude | sign))
    else:
        largest = sign_bit - 2 if format.name.endswith("fn") else sign_bit - (1 << mantissa)
        code = select(is_nan, sign_bit - 1, at_most(magnitude, largest)) | sign
    return code.to(format.unsigned)
