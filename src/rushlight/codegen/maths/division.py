"""Quotients and remainders, exact for floats and free of traps for integers."""

from __future__ import annotations

import math

from rushlight.codegen.control import repeat_while
from rushlight.codegen.maths.elementary import copysign, floor, frexp, isfinite, scale, trunc
from rushlight.codegen.tracing import target
from rushlight.codegen.types import float32, float64
from rushlight.codegen.values import Value, Variable, at_least, fma, select, truncating_divide
from rushlight.codegen.vectors import any_lane


def trunc_divide(x: Value, y: Value) -> Value:
    """Integers: the lowest value over -1 wraps, and a divisor of zero counts as one."""
    if x.type.is_float:
        return trunc(x / y)
    negates = (y == -1) if x.type.kind == "signed" else (y != y)
    divisor = select((y == 0) | negates, 1, y)
    if x.type.size < 8:  # no target divides integer vectors, and a float twice as wide is exact
        wide = float64 if x.type.size == 4 else float32
        quotient = (x.to(wide) / divisor.to(wide)).to(x.type)
    else:
        quotient = truncating_divide(x, divisor)
    return select(negates, -x, quotient)


def _take_multiples(rest: Value, divisor: Value) -> Value:
    """The remainder, if the quotient is a whole float. The quotient may round up, and the result is still exact."""
    rest = fma(-trunc(rest / divisor), divisor, rest)
    return select(rest < 0, rest + divisor, rest)


def fmod(x: Value, y: Value) -> Value:
    """The remainder with the sign of `x`."""
    if not x.type.is_float:
        return x - trunc_divide(x, y) * y
    defined = isfinite(x) & (abs(y) > 0)
    rest, divisor = Variable(select(defined, abs(x), 0)), select(defined, abs(y), 1)
    # Long division: many bits at a time with a fused multiply-add, and otherwise one.
    step = x.type.mantissa_bits - 2 if target().fuses_multiply_add else 0
    for _ in repeat_while(lambda: any_lane(rest.value >= divisor * 2.0**step)):
        current, exponent = rest.value, frexp(rest.value)[1] - step
        multiple = scale(frexp(divisor)[0], exponent.to(x.type), exponent)
        multiple = at_least(select(multiple > current, multiple * 0.5, multiple), divisor)
        reduced = _take_multiples(current, multiple) if step else current - multiple
        rest.value = select(current >= multiple, reduced, current)
    last = select(rest.value >= divisor, _take_multiples(rest.value, divisor), rest.value) if step else rest.value
    return select(defined, copysign(last, x), math.nan)


def _crosses(rest: Value, y: Value) -> Value:
    return (rest != 0) & ((rest < 0) != (y < 0))


def remainder(x: Value, y: Value) -> Value:
    """The remainder with the sign of `y`."""
    rest = fmod(x, y)
    return select(_crosses(rest, y), rest + y, rest)


def floor_divide(x: Value, y: Value) -> Value:
    """The quotient that goes with `remainder`, as in Python: `floor(x / y)` can be one too large."""
    if not x.type.is_float:
        quotient = trunc_divide(x, y)
        return quotient - _crosses(x - quotient * y, y).to(x.type)
    rest = fmod(x, y)
    quotient = (x - rest) / y - _crosses(rest, y).to(x.type)
    whole = floor(quotient)
    whole = select(quotient - whole > 0.5, whole + 1, whole)
    return select(y == 0, x / y, select(quotient == 0, copysign(0, x / y), whole))


def gcd(x: Value, y: Value) -> Value:
    """The greatest common divisor of two integers."""
    larger, smaller = Variable(abs(x)), Variable(abs(y))
    for _ in repeat_while(lambda: any_lane(smaller.value != 0)):
        a, b = larger.value, smaller.value
        larger.value, smaller.value = select(b == 0, a, b), select(b == 0, 0, fmod(a, b))
    return larger.value
