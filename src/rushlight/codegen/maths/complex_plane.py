"""The elementary functions of complex values. Branch cuts are C's, and the sign of a zero picks the side."""

from __future__ import annotations

import math

from rushlight.codegen.maths import elementary, exponential, hyperbolic
from rushlight.codegen.maths.elementary import copysign, isfinite, isinf, largest, signbit
from rushlight.codegen.maths.exponential import LOG_2
from rushlight.codegen.maths.pairs import exact_product, exact_sum
from rushlight.codegen.maths.trigonometric import atan2, sincos
from rushlight.codegen.values import Complex, Value, at_least, at_most, fma, hypot, select


def _times_i(z: Value) -> Value:
    return Complex(-z.imag, z.real)


def _over_i(z: Value) -> Value:
    return Complex(z.imag, -z.real)


def _product(size: Value, wave: Value) -> Value:
    """`size * wave`, where a zero of either wins over an infinity or a NaN in the other."""
    product = size * wave
    return select(product == product, product, select(wave == 0, wave, select(size == 0, size, product)))


def _wave(z: Value) -> tuple[Value, Value]:
    """The sine and cosine of the imaginary part. An infinite real part is infinite whatever the angle."""
    sine, cosine = sincos(z.imag)
    return sine, select(isinf(z.real) & ~isfinite(z.imag), 1, cosine)


def exp(z: Value) -> Value:
    size, (sine, cosine) = exponential.exp(z.real), _wave(z)
    return Complex(_product(size, cosine), _product(size, sine))


def exp2(z: Value) -> Value:
    size, (sine, cosine) = exponential.exp2(z.real), _wave(z * LOG_2)
    return Complex(_product(size, cosine), _product(size, sine))


def expm1(z: Value) -> Value:
    size, (sine, cosine) = exponential.exp(z.real), sincos(z.imag)
    # cos(y) - 1, without cancellation.
    shortfall = select(cosine > 0, -sine * sine / (1 + cosine), cosine - 1)
    return Complex(fma(exponential.expm1(z.real), cosine, shortfall), _product(size, sine))


def sigmoid(z: Value) -> Value:
    return 1 / (1 + exp(-z))


def _log_size(z: Value) -> Value:
    large, small = at_least(abs(z.real), abs(z.imag)), at_most(abs(z.imag), abs(z.real))
    # Near the unit circle the logarithm hangs on the last digits of x^2 + y^2 - 1.
    first, second = exact_product(large, large), exact_product(small, small)
    below = exact_sum(first.high, large.like(-1))
    excess = (below.high + second.high) + (below.low + (first.low + second.low))
    huge = large > largest(large) / 2
    far = exponential.log(abs(select(huge, z * 0.5, z))) + select(huge, large.like(LOG_2), 0)
    return select((large > 0.5) & (large < 2), 0.5 * exponential.log1p(excess), far)


def log(z: Value) -> Value:
    return Complex(_log_size(z), atan2(z.imag, z.real))


def log2(z: Value) -> Value:
    return log(z) / LOG_2


def log10(z: Value) -> Value:
    return log(z) / math.log(10)


def log1p(z: Value) -> Value:
    x, y = z.parts
    near = 0.5 * exponential.log1p(fma(x, x + 2, y * y))
    return Complex(select((abs(x) < 0.5) & (abs(y) < 0.5), near, exponential.log(hypot(x + 1, y))), atan2(y, x + 1))


def sqrt(z: Value) -> Value:
    x, y = z.parts
    large = at_least(abs(x), abs(y))
    factor = select(large > 1, 0.5, x.like(2.0**16))  # keeps the sum from overflow, and its halves from underflow
    scaled = z * (factor * factor)
    major = select(isinf(y), math.inf, elementary.sqrt(0.5 * (abs(scaled.real) + abs(scaled))) / factor)
    minor = select(major == 0, 0, abs(y) / (2 * major))
    major_first = ~(x < 0) | isinf(y)
    minor = select(isinf(y), math.inf, minor)
    return Complex(select(major_first, major, minor), copysign(select(major_first, minor, major), y))


def pow(base: Value, exponent: Value) -> Value:
    return select(exponent == 0, 1, select((base == 0) & (exponent.real > 0), 0, exp(exponent * log(base))))


def sinh(z: Value) -> Value:
    sine, cosine = _wave(z)
    return Complex(_product(hyperbolic.sinh(z.real), cosine), _product(hyperbolic.cosh(z.real), sine))


def cosh(z: Value) -> Value:
    sine, cosine = _wave(z)
    return Complex(_product(hyperbolic.cosh(z.real), cosine), _product(hyperbolic.sinh(z.real), sine))


def tanh(z: Value) -> Value:
    x, y = z.parts
    (sine, cosine), odd = sincos(y), hyperbolic.sinh(x)
    divisor = fma(odd, odd, cosine * cosine)
    near = Complex(
        select(x == 0, x, odd * elementary.sqrt(fma(odd, odd, 1)) / divisor), select(y == 0, y, sine * cosine / divisor)
    )
    far = Complex(copysign(1, x), _product(exponential.exp(-2 * abs(x)), 4 * sine * cosine))
    return select(abs(x) > 20, far, near)


def sin(z: Value) -> Value:
    return _over_i(sinh(_times_i(z)))


def cos(z: Value) -> Value:
    return cosh(_times_i(z))


def tan(z: Value) -> Value:
    return _over_i(tanh(_times_i(z)))


def _inverse_sine_parts(z: Value) -> tuple[Value, Value, Value]:
    """The real parts of asin(z) and acos(z), and the imaginary part of asin(z), by Kahan's formulas."""
    x, y = z.parts
    left, right = sqrt(Complex(1 - x, -y)), sqrt(Complex(1 + x, y))
    huge = (abs(x) > 2.0**28) | (abs(y) > 2.0**28)
    far = copysign(exponential.log(abs(z * 0.5)) + 2 * LOG_2, y)
    near = hyperbolic.asinh(left.real * right.imag - left.imag * right.real)
    sine = atan2(x, select(huge | (x == 0), select(x == 0, 1, abs(y)), left.real * right.real - left.imag * right.imag))
    cosine = atan2(select(huge, abs(y), left.real), select(huge, x, right.real)) * select(huge, x.like(1), 2)
    return sine, select(x == 0, math.pi / 2, cosine), select(huge, far, near)


def asin(z: Value) -> Value:
    real, _, imag = _inverse_sine_parts(z)
    return Complex(real, imag)


def acos(z: Value) -> Value:
    _, real, imag = _inverse_sine_parts(z)
    return Complex(real, -imag)


def asinh(z: Value) -> Value:
    return _over_i(asin(_times_i(z)))


def acosh(z: Value) -> Value:
    angle = acos(z)
    return Complex(abs(angle.imag), copysign(angle.real, z.imag))


def atanh(z: Value) -> Value:
    x, y = abs(z.real), z.imag
    gap = hypot(1 - x, y)
    near_pole = 0.5 * (exponential.log(hypot(1 + x, y)) - exponential.log(gap))
    real = select(gap < 0.25, near_pole, 0.25 * exponential.log1p(4 * (x / gap) / gap))
    imag = 0.5 * atan2(2 * y, fma(1 - x, 1 + x, -y * y))
    real = select(isinf(gap) | (x == 0), 0, real)
    imag = select((gap > 2.0**60) & (y == y), copysign(math.pi / 2, y), imag)
    return Complex(select(signbit(z.real), -real, real), imag)


def atan(z: Value) -> Value:
    return _over_i(atanh(_times_i(z)))
