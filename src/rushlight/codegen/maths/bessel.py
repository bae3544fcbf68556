"""Bessel functions of orders 0 and 1, and Airy's. Each works in float64, whatever it is given.

Near zero they are power series. Further out they are an exponential or a wave, times a polynomial in 1 / x.
"""

from __future__ import annotations

import math

from rushlight.codegen.maths import coefficients
from rushlight.codegen.maths.elementary import polynomial, sqrt
from rushlight.codegen.maths.exponential import LOG_2, exp, log
from rushlight.codegen.maths.trigonometric import sincos
from rushlight.codegen.types import float64
from rushlight.codegen.values import Value, at_most, fma, select

_EULER = 0.5772156649015329


def _series(order: int, terms: int) -> list[float]:
    return [1 / (math.factorial(k) * math.factorial(k + order)) for k in range(terms)]


def _harmonic(count: int) -> float:
    return math.fsum(1 / k for k in range(1, count + 1))


def _regular(x: Value, order: int, sign: int, terms: int) -> Value:
    """The series of I for the sign 1, and of J for -1."""
    value = polynomial(x * x * (sign / 4), _series(order, terms))
    return value * x * 0.5 if order else value


def _logarithmic(x: Value, order: int, sign: int, terms: int) -> Value:
    """What the series of K (sign 1) and Y (sign -1) have besides a pole."""
    weighted = [term * (_harmonic(k) + _harmonic(k + order)) / 2 for k, term in enumerate(_series(order, terms))]
    value = polynomial(x * x * (sign / 4), weighted)
    return fma(log(x) + (_EULER - LOG_2), _regular(x, order, sign, terms), -(value * x * 0.5 if order else value))


def _waves(x: Value, order: int) -> tuple[Value, Value]:
    """J and Y from 5 upward."""
    fits = (coefficients.J1_P, coefficients.J1_Q) if order else (coefficients.J0_P, coefficients.J0_Q)
    (p, q), (sine, cosine) = (fit(1 / x) for fit in fits), sincos(x)
    real, imag = (sine - cosine, -(sine + cosine)) if order else (sine + cosine, sine - cosine)
    size = sqrt(x) * math.sqrt(math.pi)
    return (p * real - q * imag) / size, (p * imag + q * real) / size


def bessel_j(given: Value, order: int) -> Value:
    x = abs(given.to(float64))
    value = select(x < 5, _regular(x, order, -1, 20), _waves(x, order)[0]).to(given.type)
    return select(given < 0, -value, value) if order else value


def bessel_y(given: Value, order: int) -> Value:
    x = given.to(float64)
    near = _logarithmic(x, order, -1, 20)
    value = select(x < 5, (near - 1 / x if order else near) * (2 / math.pi), _waves(x, order)[1])
    return select(x == 0, -math.inf, value).to(given.type)


def bessel_i(given: Value, order: int, scaled: bool = False) -> Value:
    """If `scaled`, times exp(-|x|)."""
    x = abs(given.to(float64))
    near = _regular(x, order, 1, 29)
    far = (coefficients.I1_LARGE if order else coefficients.I0_LARGE)(1 / x) / sqrt(x)
    if scaled:
        value = select(x < 12, near * exp(-x), far)
    else:  # in two halves, since exp(x) overflows before the result does
        half = exp(x * 0.5)
        value = select(x < 12, near, far * half * half)
    return (select(given < 0, -value, value) if order else value).to(given.type)


def bessel_k(given: Value, order: int, scaled: bool = False) -> Value:
    """If `scaled`, times exp(x)."""
    x = given.to(float64)
    near = 1 / x + _logarithmic(x, 1, 1, 12) if order else -_logarithmic(x, 0, 1, 12)
    far = (coefficients.K1_LARGE if order else coefficients.K0_LARGE)(1 / x) / sqrt(x)
    value = select(x < 1.5, near * exp(x), far) if scaled else select(x < 1.5, near, far * exp(-x))
    return select(x == 0, math.inf, value).to(given.type)


def airy_ai(given: Value) -> Value:
    x = given.to(float64)
    even, odd = [3 ** (-2 / 3) / math.gamma(2 / 3)], [-(3 ** (-1 / 3)) / math.gamma(1 / 3)]
    for k in range(3, 39, 3):
        even.append(even[-1] / (k * (k - 1)))
        odd.append(odd[-1] / (k * (k + 1)))
    near = fma(x, polynomial(x * x * x, odd), polynomial(x * x * x, even))
    root = sqrt(abs(x))
    phase = abs(x) * root * 2 / 3
    inverse, (sine, cosine) = at_most(1 / phase, 1), sincos(phase)
    wave = (coefficients.AIRY_P(inverse) * (cosine + sine) + coefficients.AIRY_Q(inverse) * (sine - cosine)) / 2**0.5
    far = select(x < 0, wave, coefficients.AIRY_DECAY(inverse) * exp(-phase)) / sqrt(root)
    return select(abs(x) < 2, near, select(x == math.inf, math.nan, far)).to(given.type)
