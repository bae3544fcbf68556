"""The error function, the normal distribution and their inverses."""

from __future__ import annotations

import math

from rushlight.codegen.maths import coefficients
from rushlight.codegen.maths.elementary import copysign, nearest_multiple, patched, sqrt
from rushlight.codegen.maths.exponential import LOG_2, exp, log, log1p
from rushlight.codegen.maths.pairs import exact_product
from rushlight.codegen.types import float32, float64
from rushlight.codegen.values import Value, at_most, fma, select

_ROOT_HALF = math.sqrt(0.5)


def _moderate_exp2(x: Value, fit: coefficients.Fit) -> Value:
    """2^x where that is a normal number. A NaN may be lost."""
    whole, exponent = nearest_multiple(x, 1)
    value = fma(fit(x - whole), x - whole, 1)
    return (value.view(x.type.signed) + (exponent << x.type.mantissa_bits)).view(x.type)


def erf(x: Value) -> Value:
    """The error function."""
    tail = _moderate_exp2(coefficients.ERF_LARGE(at_most(abs(x), 6)), coefficients.EXP2)
    return select(abs(x) > 1, copysign(1 - tail, x), fma(x, coefficients.ERF_SMALL(x * x), x))


def _exp_of_square(x: Value, factor: float) -> Value:
    """exp(factor x^2) for a factor that is a power of two. Rounding the square would cost many digits."""
    x = at_most(abs(x), 64)
    square, lost = exact_product(x * factor, x)
    return exp(square) * (1 + lost)


def _erfcx_of_positive(x: Value) -> Value:
    bounded = at_most(x, 2.0**60)
    return 0.5 * coefficients.ERFCX((bounded - 3) / (bounded + 3)) / (x + 0.5)


def erfc(x: Value) -> Value:
    """`1 - erf(x)`, accurate where that is small."""
    tail = _erfcx_of_positive(abs(x)) * _exp_of_square(x, -1)
    return select(abs(x) < 0.5, 1 - x - x * coefficients.ERF_SMALL(x * x), select(x < 0, 2 - tail, tail))


def erfcx(x: Value) -> Value:
    """exp(x^2) erfc(x)."""
    value = _erfcx_of_positive(abs(x))
    return select(x == 0, 1, patched(value, x < 0, lambda: 2 * _exp_of_square(x, 1) - value))


def ndtr(x: Value) -> Value:
    """The standard normal distribution function."""
    tail = 0.5 * _erfcx_of_positive(abs(x) * _ROOT_HALF) * _exp_of_square(x, -0.5)
    return select(x == 0, 0.5, select(x < 0, tail, 1 - tail))


def log_ndtr(x: Value) -> Value:
    """The logarithm of the normal distribution function."""
    scaled = 0.5 * _erfcx_of_positive(abs(x) * _ROOT_HALF)
    return select(x < 0, fma(-0.5 * x, x, log(scaled)), log1p(-scaled * _exp_of_square(x, -0.5)))


def _erfinv_ratio(depth: Value) -> Value:
    """erfinv(x) / x, given -log(1 - x^2)."""

    def tail() -> Value:
        wide = depth.to(float64)
        level = log(wide)
        factor = select(level < 3.5, coefficients.ERFINV_TAIL(level), coefficients.ERFINV_FAR(level))
        return select(depth == math.inf, depth, (factor * sqrt(wide)).to(depth.type))

    return patched(coefficients.ERFINV_CENTRE(depth), depth > 6.25, tail)


def erfinv(x: Value) -> Value:
    """The inverse of `erf`."""
    return x * _erfinv_ratio(-log((1 - x) * (1 + x)))


def ndtri(probability: Value) -> Value:
    """The inverse of `ndtr`."""
    return (2 * probability - 1) * _erfinv_ratio(-log(4 * probability * (1 - probability))) * math.sqrt(2)


def gelu(x: Value) -> Value:
    """x ndtr(x). In float32 the error is small beside x, though not beside a result that has all but vanished."""
    if x.type != float32:
        return x * ndtr(x)
    size = abs(x)
    tail = select(size < 6, _moderate_exp2(fma(coefficients.NORMAL_TAIL(size), size, -1), coefficients.EXP2_ROUGH), 0)
    return x * select(x < 0, tail, 1 - tail)


def gelu_slope(x: Value) -> Value:
    """The derivative of `gelu`."""
    if x.type != float32:
        return fma(x / math.sqrt(2 * math.pi), exp(-0.5 * x * x), ndtr(x))
    size = at_most(abs(x), 6)
    bell = select(size < 6, _moderate_exp2(size * size * (-0.5 / LOG_2), coefficients.EXP2_ROUGH), 0)
    left = bell * fma(coefficients.GELU_SLOPE(size), size, 0.5)
    return select(x < 0, left, 1 - left)
