"""Circular functions and their inverses."""

from __future__ import annotations

import functools
import math

from rushlight.codegen.control import when
from rushlight.codegen.maths import coefficients
from rushlight.codegen.maths.elementary import (
    copysign,
    flip_sign,
    isfinite,
    nearest_multiple,
    rint,
    signbit,
    sqrt,
)
from rushlight.codegen.maths.pairs import Pair, exact_product, ordered_sum
from rushlight.codegen.memory import local_array
from rushlight.codegen.tracing import target
from rushlight.codegen.types import float32, float64, int32, int64, uint64
from rushlight.codegen.values import Value, Variable, at_least, fma, select, unify
from rushlight.codegen.vectors import any_lane

_PI_BITS = 1400
_WORD = (1 << 32) - 1


@functools.cache
def _scaled_pi() -> int:
    """pi * 2^_PI_BITS by Machin's formula. The last dozen bits are noise."""

    def inverse_tangent(n: int) -> int:
        return sum((-1) ** k * ((1 << _PI_BITS) // ((2 * k + 1) * n ** (2 * k + 1))) for k in range(_PI_BITS // 4))

    return 16 * inverse_tangent(5) - 4 * inverse_tangent(239)


def _half_pi_parts(widths: list[int]) -> list[float]:
    """Numbers of the given bit lengths that add up to pi / 2."""
    rest, parts = _scaled_pi(), []
    for width in widths:
        dropped = abs(rest).bit_length() - width
        part = rest + (1 << dropped - 1) >> dropped
        parts.append(math.ldexp(part, dropped - _PI_BITS - 1))
        rest -= part << dropped
    return parts


def _half_pi(like: Value) -> Pair:
    return Pair.constant(math.pi / 2, 6.123233995736766e-17, like)


def _reduce_huge(x: Value) -> tuple[Value, Value]:
    """Payne and Hanek's reduction: multiply by just those bits of 2 / pi that decide the result modulo 4."""
    type, mantissa = x.type, x.type.mantissa_bits
    length, padding = (3 if type == float32 else 6), 64
    # Entry n holds 64 bits of 1 / (2 pi), from the one worth 2^(padding - 32 n - 1) downward.
    entries = (type.exponent_bias + 1 - mantissa + padding) // 32 + length
    digits = (1 << _PI_BITS + 32 * (entries + 1) - padding - 1) // _scaled_pi()
    table = local_array(uint64, entries)
    for number in range(entries):
        table[number] = digits >> 32 * (entries - 1 - number) & (1 << 64) - 1
    bits = abs(x).view(type.unsigned).to(uint64)
    skipped = at_least((bits >> mantissa).to(int64) - (type.exponent_bias + mantissa - padding), 0)
    shift = (32 - (skipped & 31)).to(uint64)
    window = [(table + word)[skipped >> 5] >> shift & _WORD for word in reversed(range(length))]
    whole = bits & (1 << mantissa) - 1 | 1 << mantissa
    turns = [bits.like(0)] * length  # the fraction of a turn, lowest word first
    for start in range(type.size // 4):
        carry, word = bits.like(0), whole >> 32 * start & _WORD
        for place in range(start, length):
            total = word * window[place - start] + turns[place] + carry
            turns[place], carry = total & _WORD, total >> 32
    quadrant = turns[-1] + (1 << 29) >> 30
    high = (turns[-1] - (quadrant << 30)).to(int32).to(float64) * 2.0**-30
    low = high.like(0)
    for place in range(1, length):
        high, lost = ordered_sum(high, turns[-1 - place].to(int64).to(float64) * 2.0 ** (-30 - 32 * place))
        low = low + lost
    rest = select(isfinite(x), Pair(high, low).times(_half_pi(high)).rounded().to(type), math.nan)
    quadrant = quadrant.to(type.signed)
    return flip_sign(rest, x), select(x < 0, -quadrant, quadrant)


def _reduce(x: Value) -> tuple[Value, Value]:
    """`rest` in about [-pi/4, pi/4] and an integer n such that x = n pi / 2 + rest. Only n modulo 4 is right."""
    precision = x.type.mantissa_bits + 1
    if target().fuses_multiply_add:
        reach, widths = precision - 8, [precision] * 3
    else:  # a product must be exact by itself
        reach = precision // 2 - 3
        widths = [precision - reach] * 3 + [precision]
    whole, count = nearest_multiple(x, 2 / math.pi)
    near = x
    for part in _half_pi_parts(widths):
        near = fma(whole, -part, near)
    rest, quadrant, huge = Variable(near), Variable(count), abs(x) > 2.0**reach
    with when(any_lane(huge)):
        far, far_count = _reduce_huge(x)
        rest.value, quadrant.value = select(huge, far, near), select(huge, far_count, count)
    return rest.value, quadrant.value


def _by_quadrant(rest: Value, quadrant: Value) -> tuple[Value, Value]:
    square, odd, top = rest * rest, quadrant & 1 != 0, rest.type.bits - 2
    sine, cosine = fma(rest * square, coefficients.SIN(square), rest), fma(square, coefficients.COS(square), 1)
    return flip_sign(select(odd, cosine, sine), quadrant << top), flip_sign(
        select(odd, sine, cosine), quadrant + 1 << top
    )


def sincos(x: Value) -> tuple[Value, Value]:
    """The sine and the cosine, which share their work."""
    sine, cosine = _by_quadrant(*_reduce(x))
    return select(x == 0, x, sine), cosine


def sincospi(x: Value) -> tuple[Value, Value]:
    """The sine and cosine of pi x, exactly zero where they should be."""
    x = x - 2 * rint(x * 0.5)
    whole, quadrant = nearest_multiple(x, 2)
    rest, (high, low) = fma(whole, -0.5, x) * 2, _half_pi(x)
    product = exact_product(rest, high)
    return _by_quadrant(product.high + fma(rest, low, product.low), quadrant)


def sin(x: Value) -> Value:
    """The sine of an angle in radians."""
    return sincos(x)[0]


def cos(x: Value) -> Value:
    """The cosine of an angle in radians."""
    return sincos(x)[1]


def tan(x: Value) -> Value:
    """The tangent of an angle in radians."""
    sine, cosine = sincos(x)
    return sine / cosine


def _folded_asin(x: Value) -> tuple[Value, Value]:
    """asin(|x|) if |x| <= 1/2, which the mask says, and otherwise acos(|x|) / 2."""
    small = abs(x) <= 0.5
    square = select(small, x * x, fma(abs(x), -0.5, 0.5))
    root = select(small, abs(x), sqrt(square))
    return fma(root * square, coefficients.ASIN(square), root), small


def asin(x: Value) -> Value:
    """The inverse of `sin`."""
    (angle, small), (high, low) = _folded_asin(x), _half_pi(x)
    return copysign(select(small, angle, fma(angle, -2, high) + low), x)


def acos(x: Value) -> Value:
    """The inverse of `cos`."""
    (angle, small), (high, low) = _folded_asin(x), _half_pi(x)
    near_ends = 2 * select(x < 0, high - (angle - low), angle)
    return select(small, high - (copysign(angle, x) - low), near_ends)


def _atan_up_to_one(ratio: Value) -> Value:
    square = ratio * ratio
    return fma(ratio * square, coefficients.ATAN(square), ratio)


def atan(x: Value) -> Value:
    """The inverse of `tan`."""
    steep, (high, low) = abs(x) > 1, _half_pi(x)
    angle = _atan_up_to_one(select(steep, 1 / abs(x), abs(x)))
    return copysign(select(steep, high - (angle - low), angle), x)


def atan2(y: Value, x: Value) -> Value:
    """The angle of the point `(x, y)`, from -pi to pi."""
    y, x = unify(y, x)
    steep, (high, low) = abs(y) > abs(x), _half_pi(x)
    ratio = select(steep, abs(x), abs(y)) / select(steep, abs(y), abs(x))
    # Two zeros or two infinities have no ratio.
    angle = _atan_up_to_one(select(abs(x) == abs(y), select(x == 0, x.like(0), 1), ratio))
    quarters = select(steep, 1, select(signbit(x), x.like(2), 0))
    return copysign(fma(quarters, high, fma(quarters, low, select(steep == signbit(x), angle, -angle))), y)
