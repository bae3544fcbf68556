"""Hyperbolic functions and their inverses."""

from __future__ import annotations

import math

from rushlight.codegen.maths.elementary import copysign, patched, sqrt
from rushlight.codegen.maths.exponential import LOG_2, exp, log1p, moderate_expm1
from rushlight.codegen.values import Value, at_most, fma, select

# Above this, 1 is lost beside a square.
_HUGE = 2.0**28


def sinh(x: Value) -> Value:
    """The hyperbolic sine."""
    grown = moderate_expm1(abs(x))
    return copysign(patched(0.5 * (grown + grown / (grown + 1)), abs(x) > 80, lambda: exp(abs(x), -1)), x)


def cosh(x: Value) -> Value:
    """The hyperbolic cosine."""
    half = exp(abs(x), -1)
    return half + 0.25 / half


def tanh(x: Value) -> Value:
    """The hyperbolic tangent."""
    grown = moderate_expm1(2 * at_most(abs(x), 20))
    return copysign(grown / (grown + 2), x)


def asinh(x: Value) -> Value:
    """The inverse of `sinh`."""
    size = abs(x)
    huge = size > _HUGE
    value = log1p(select(huge, size - 1, fma(size, size / (1 + sqrt(fma(size, size, 1))), size)))
    return copysign(select(huge, value + LOG_2, value), x)


def acosh(x: Value) -> Value:
    """The inverse of `cosh`."""
    huge, excess = x > _HUGE, x - 1
    value = log1p(select(huge, excess, excess + sqrt(fma(excess, excess, 2 * excess))))
    return select(huge, value + LOG_2, select(x < 1, math.nan, value))


def atanh(x: Value) -> Value:
    """The inverse of `tanh`."""
    size = abs(x)
    return copysign(0.5 * log1p(select(size > 1, math.nan, 2 * size / (1 - size))), x)
