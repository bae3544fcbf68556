"""Exponentials, logarithms and powers."""

from __future__ import annotations

import math
from collections.abc import Callable

from rushlight.codegen.maths import coefficients
from rushlight.codegen.maths.elementary import (
    copysign,
    isfinite,
    isinf,
    nearest_multiple,
    patched,
    power_of_two,
    rint,
    scale,
    signbit,
    smallest_normal,
)
from rushlight.codegen.maths.pairs import Pair, exact_product, exact_sum, ordered_sum
from rushlight.codegen.types import float32, int32
from rushlight.codegen.values import Value, at_least, at_most, fma, select

LOG_2 = math.log(2)


def _log_2_parts(like: Value) -> tuple[float, float]:
    """The first is short enough that its product with any exponent is exact."""
    if like.type == float32:
        return 0.693145751953125, 1.4286068203094173e-06
    return 0.6931471803691238, 1.9082149292705877e-10


def _exponent_limit(x: Value) -> float:
    """Beyond this power of two, either way, everything is zero or infinite."""
    return x.type.exponent_bias + x.type.mantissa_bits + 0.25


def _reduce(x: Value) -> tuple[Value, Value, Value]:
    """`rest` and n, as a float and as an integer, such that x = n log(2) + rest."""
    whole, exponent = nearest_multiple(x, 1 / LOG_2)
    high, low = _log_2_parts(x)
    return fma(whole, -low, fma(whole, -high, x)), whole, exponent


def exp(x: Value, doublings: int = 0) -> Value:
    """e^x, times 2^doublings before it can overflow."""
    limit = _exponent_limit(x) * LOG_2
    # Arithmetic that underflows is very slow on some processors, and masked scores make it common.
    vanishes = x < -limit
    rest, whole, exponent = _reduce(select(vanishes, 0, at_most(x, limit)))
    value = fma(fma(coefficients.EXP(rest), rest, 1), rest, 1)
    if doublings:
        whole, exponent = whole + doublings, exponent + doublings
    return select(vanishes, 0, scale(value, whole, exponent))


def exp2(x: Value) -> Value:
    """`2 ** x`."""
    limit = _exponent_limit(x)
    vanishes = x < -limit
    x = select(vanishes, 0, at_most(x, limit))
    whole, exponent = nearest_multiple(x, 1)
    return select(vanishes, 0, scale(fma(coefficients.EXP2(x - whole), x - whole, 1), whole, exponent))


def moderate_expm1(x: Value) -> Value:
    """`expm1` where e^x is far from overflow and underflow."""
    rest, _, exponent = _reduce(x)
    power = power_of_two(exponent, x)
    return fma(fma(rest * rest, coefficients.EXPM1(rest), rest), power, power - 1)


def expm1(x: Value) -> Value:
    """`exp(x) - 1`, accurate near zero."""
    return patched(copysign(moderate_expm1(at_least(x, -40)), x), x > 80, lambda: exp(x))


def sigmoid(x: Value) -> Value:
    """`1 / (1 + exp(-x))`."""
    return 1 / (1 + exp(-x))


def exp_of_pair(x: Pair) -> Value:
    """Nearly always correctly rounded, so that whole powers come out whole."""
    limit = _exponent_limit(x.high) * LOG_2
    clamped = at_least(at_most(x.high, limit), -limit)
    whole, exponent = nearest_multiple(clamped, 1 / LOG_2)
    high, low = _log_2_parts(whole)
    rest, error = exact_sum(fma(whole, -high, clamped), fma(whole, -low, select(clamped == x.high, x.low, 0)))
    leading, carry = ordered_sum(1, rest)
    value = leading + (carry + fma(rest * rest, coefficients.EXP_PRECISE(rest), fma(error, rest, error)))
    return scale(value, whole, exponent)


def _split_normal(x: Value) -> tuple[Value, Value]:
    """`excess` and `whole` such that a positive x is (1 + excess) 2^whole, with 1 + excess within sqrt(2) of 1."""
    type, mantissa, bits = x.type, x.type.mantissa_bits, x.view(x.type.signed)
    exponent = bits - x.like(math.sqrt(0.5)).view(type.signed) >> mantissa
    return (bits - (exponent << mantissa)).view(type) - 1, exponent.to(int32).to(type)


def _split(x: Value) -> tuple[Value, Value]:
    """`_split_normal` for subnormal numbers too."""
    subnormal, mantissa = x < smallest_normal(x), x.type.mantissa_bits
    excess, whole = _split_normal(select(subnormal, x * 2.0**mantissa, x))
    return excess, select(subnormal, whole - mantissa, whole)


def _log_shortfall(excess: Value, addend: Value | float) -> Value:
    """log(1 + excess) - excess + addend, from log(1 + f) = 2 atanh(f / (f + 2))."""
    ratio = excess / (excess + 2)
    square = ratio * ratio
    return fma(ratio, fma(square + square, coefficients.ATANH(square), -excess), addend)


def _with_log_limits(x: Value, value: Value) -> Value:
    return select((x > 0) & (x < math.inf), value, select(x == 0, -math.inf, select(x < 0, math.nan, x)))


def _logarithm(x: Value, combine: Callable[[Value, Value], Value]) -> Value:
    """`combine(excess, whole)`. Numbers that are not positive and normal take a slower path."""
    unusual = ~((x >= smallest_normal(x)) & (x < math.inf))
    return patched(combine(*_split_normal(x)), unusual, lambda: _with_log_limits(x, combine(*_split(x))))


def log(x: Value) -> Value:
    """The natural logarithm."""
    high, low = _log_2_parts(x)
    return _logarithm(x, lambda excess, whole: fma(whole, high, excess + _log_shortfall(excess, whole * low)))


def log1p(x: Value) -> Value:
    """`log(1 + x)`, accurate near zero."""
    total = 1 + x
    (excess, whole), (high, low) = _split_normal(total), _log_2_parts(x)
    lost = (x - (total - 1)) / total
    value = fma(whole, high, excess + _log_shortfall(excess, fma(whole, low, lost)))
    return copysign(_with_log_limits(total, value), x)


def _scaled_log1p(excess: Value, factor: Pair) -> Value:
    return fma(excess, factor.high, fma(_log_shortfall(excess, 0), factor.high, excess * factor.low))


def log2(x: Value) -> Value:
    """The logarithm to base 2."""
    factor = Pair.constant(1.4426950408889634, 2.0355273740931033e-17, x)
    return _logarithm(x, lambda excess, whole: whole + _scaled_log1p(excess, factor))


def log10(x: Value) -> Value:
    """The logarithm to base 10."""
    factor = Pair.constant(0.4342944819032518, 1.098319650216765e-17, x)
    high, low = 0.301025390625, 4.605038981195214e-06  # log10(2), with a first part whose products are exact
    return _logarithm(x, lambda excess, whole: fma(whole, high, fma(whole, low, _scaled_log1p(excess, factor))))


def log_as_pair(x: Value) -> Pair:
    """The logarithm of a positive finite number, with a dozen bits to spare."""
    excess, whole = _split(x)
    divisor = ordered_sum(2, excess)
    inverse = 1 / divisor.high
    leading = excess * inverse
    back = exact_product(leading, divisor.high)
    ratio = Pair(leading, fma(-leading, divisor.low, excess - back.high - back.low) * inverse)
    square, third = ratio.times(ratio), Pair.constant(1 / 3, 1.850371707708594e-17, x)
    series = ordered_sum(third.high, fma(square.high, coefficients.ATANH_PRECISE(square.high), third.low))
    half = ratio.plus_smaller(square.times(ratio).times(series))
    high, low = _log_2_parts(x)
    return ordered_sum(*Pair(whole * high, whole * low).plus_smaller(Pair(half.high * 2, half.low * 2)))


def pow(base: Value, exponent: Value) -> Value:
    """With the special cases of IEEE 754."""
    size, logarithm = abs(base), log_as_pair(abs(base))
    # Any larger exponent gives the same result, and this one cannot overflow the product.
    bounded = at_least(at_most(exponent, 2.0**70), -(2.0**70))
    product = exact_product(logarithm.high, bounded)
    value = exp_of_pair(Pair(product.high, fma(logarithm.low, bounded, product.low)))

    def unusual() -> Value:
        whole = rint(exponent) == exponent
        extreme = select((size == 0) == (exponent < 0), base.like(math.inf), 0)
        result = select((size == 0) | isinf(base), extreme, select((base < 0) & ~whole, math.nan, value))
        result = select(signbit(base) & whole & (rint(exponent * 0.5) != exponent * 0.5), -result, result)
        result = select((base != base) | (exponent != exponent), math.nan, result)
        return select((base == 1) | (exponent == 0), 1, result)

    return patched(value, ~((base > 0) & isfinite(base) & isfinite(exponent)), unusual)


def logaddexp(x: Value, y: Value) -> Value:
    """The logarithm of the sum of two exponentials, without overflow on the way."""
    # Equal infinities have no difference.
    return select(x > y, x, y) + log1p(exp(select(x == y, 0, -abs(x - y))))
