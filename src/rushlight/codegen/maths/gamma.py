"""The gamma function's family. Each works in float64, whatever it is given."""

from __future__ import annotations

import math

from rushlight.codegen.control import loop, repeat_while
from rushlight.codegen.maths import coefficients
from rushlight.codegen.maths.elementary import copysign, floor, isfinite, patched, polynomial, rint, sqrt
from rushlight.codegen.maths.error import erfc
from rushlight.codegen.maths.exponential import exp, log, pow
from rushlight.codegen.maths.trigonometric import sincospi
from rushlight.codegen.types import float64
from rushlight.codegen.values import Value, Variable, at_least, at_most, fma, select
from rushlight.codegen.vectors import any_lane

# B(2), B(4), ..., by their index.
_BERNOULLI = dict(
    zip(
        range(2, 22, 2),
        (1 / 6, -1 / 30, 1 / 42, -1 / 30, 5 / 66, -691 / 2730, 7 / 6, -3617 / 510, 43867 / 798, -174611 / 330),
    )
)
_EPSILON = 2.0**-53


def _stirling_rest(x: Value) -> Value:
    """lgamma(x) - (x - 1/2) log(x) + x - log(2 pi) / 2, from 8 upward."""
    inverse = 1 / x
    return inverse * polynomial(inverse * inverse, [number / (n * (n - 1)) for n, number in _BERNOULLI.items()])


def _lgamma_unreflected(x: Value) -> Value:
    """From -1/2 upward."""
    whole = rint(x)
    rest, large = x - whole, x >= 8
    factors = select(whole == 0, abs(x * (1 + x)), select(whole == 1, x, 1))
    for step in range(2, 8):
        factors = select(whole > step, factors * (rest + step), factors)
    logarithm = log(select(large, x, factors))
    near = fma(rest, coefficients.LGAMMA(rest), select(whole < 2, -logarithm, logarithm))
    return select(large, fma(x - 0.5, logarithm - 1, _stirling_rest(x) + (0.5 * math.log(2 * math.pi) - 0.5)), near)


def lgamma(given: Value) -> Value:
    x = given.to(float64)
    reflects = x < -0.5
    value = _lgamma_unreflected(select(reflects, -x, x))
    value = patched(value, reflects, lambda: -log(abs(x * sincospi(x)[0]) / math.pi) - value)
    return select(abs(x) == math.inf, math.inf, value).to(given.type)


def digamma(given: Value) -> Value:
    x = given.to(float64)
    start = select(x < 0, 1 - x, x)
    # The sum of 1 / (start + step), as one fraction.
    above, below = start.like(0), start.like(1)
    for step in range(9, -1, -1):
        above, below = fma(above, start + step, below), below * (start + step)
    small = start < 10
    shifted = select(small, start + 10, start)
    inverse = 1 / shifted
    series = polynomial(inverse * inverse, [number / n for n, number in _BERNOULLI.items()])
    value = log(shifted) - inverse * fma(inverse, series, 0.5) - select(small, above / below, 0)

    def reflected() -> Value:
        sine, cosine = sincospi(x)
        return select(floor(x) == x, math.nan, value - math.pi * cosine / sine)

    return select(x == 0, copysign(math.inf, -x), patched(value, x < 0, reflected)).to(given.type)


def trigamma(given: Value) -> Value:
    x = given.to(float64)
    start = select(x < 0, 1 - x, x)
    # The sum of 1 / (start + step)^2, as one fraction.
    above, below = start.like(0), start.like(1)
    for step in range(9, -1, -1):
        square = (start + step) * (start + step)
        above, below = fma(above, square, below), below * square
    small = start < 10
    inverse = 1 / select(small, start + 10, start)
    series = polynomial(inverse * inverse, list(_BERNOULLI.values()))
    value = fma(inverse * inverse, fma(inverse, series, 0.5), inverse) + select(small, above / below, 0)

    def reflected() -> Value:
        sine = sincospi(x)[0]
        return select(floor(x) == x, math.inf, math.pi**2 / (sine * sine) - value)

    return patched(value, x < 0, reflected).to(given.type)


def _zeta_of_positive(power: Value, start: Value) -> Value:
    """Twelve terms, and the Euler-Maclaurin formula for the rest."""
    total, term = Variable(start.like(0)), Variable(start.like(0))
    for step in loop(13):
        total.value += term.value
        term.value = pow(start + step.to(float64), -power)
    last = start + 12
    rest, rising = last / (power - 1) + 0.5, power / last
    for n, number in _BERNOULLI.items():
        rest = fma(rising, number / math.factorial(n), rest)
        rising = rising * ((power + (n - 1)) / last) * ((power + n) / last)
    return total.value + select(term.value == 0, 0, term.value * rest)


def zeta(given_power: Value, given_start: Value) -> Value:
    """Hurwitz's: the sum of (start + k)^-power over k from 0."""
    power, start = given_power.to(float64), given_start.to(float64)
    fraction = start - floor(start)
    value = _zeta_of_positive(power, select(start > 0, start, fraction))

    def with_negative_terms() -> Value:
        sign = select(rint(power * 0.5) == power * 0.5, power.like(1), -1)
        total = Variable(value)
        for side in loop(2):  # those terms are the difference of two more series
            series = _zeta_of_positive(power, select(side == 0, 1 - fraction, 1 - start))
            total.value += select(side == 0, sign, -sign) * series
        return select(floor(start) == start, math.inf, select(floor(power) == power, total.value, math.nan))

    value = patched(value, start <= 0, with_negative_terms)
    return select(power == 1, math.inf, select(power < 1, math.nan, value)).to(given_power.type)


def _log_deficit(a: Value, x: Value) -> Value:
    """r - 1 - log(r) for r = x / a, without cancellation near 1."""
    excess, ratio = (x - a) / a, (x - a) / (x + a)
    series = polynomial(ratio * ratio, [2 / (2 * term + 3) for term in range(14)])
    return select(abs(ratio) < 0.25, ratio * (excess - ratio * ratio * series), excess - log(x / a))


def _lower_series(a: Value, x: Value, wanted: Value) -> Value:
    divisor, term, total, active = Variable(a), Variable(1 / a), Variable(1 / a), Variable(wanted)
    for _ in repeat_while(lambda: any_lane(active.value)):
        divisor.value += 1
        term.value = select(active.value, term.value * x / divisor.value, 0)
        total.value += term.value
        active.value = active.value & (term.value > total.value * _EPSILON)
    return total.value


def _upper_fraction(a: Value, x: Value, wanted: Value) -> Value:
    """Legendre's continued fraction, by Lentz's method."""
    first = x + 1 - a
    count, active = Variable(a.like(0)), Variable(wanted)
    forward, backward, total = Variable(a.like(1e300)), Variable(1 / first), Variable(1 / first)
    for _ in repeat_while(lambda: any_lane(active.value)):
        count.value += 1
        above, below = count.value * (a - count.value), fma(count.value, 2, first)
        backward.value, forward.value = 1 / fma(above, backward.value, below), below + above / forward.value
        change = backward.value * forward.value
        total.value = select(active.value, total.value * change, total.value)
        active.value = active.value & (abs(change - 1) > 4 * _EPSILON)
    return total.value


def incomplete_gamma(given_a: Value, given_x: Value) -> tuple[Value, Value]:
    """The lower and upper regularised incomplete gamma functions."""
    a, x = given_a.to(float64), given_x.to(float64)
    ordinary, huge = (a > 0) & (x > 0) & isfinite(a) & isfinite(x), a > 1e5
    below, deficit = x < select(huge, a, a + 1), _log_deficit(a, x)
    # x^a exp(-x) / gamma(a)
    level = select(a < 10, fma(a, log(x), -x) - _lgamma_unreflected(a), fma(-a, deficit, -_stirling_rest(a)))
    weight = exp(level) * select(a < 10, 1, sqrt(a / (2 * math.pi)))
    iterates = ordinary & ~huge & (weight > 0)
    sums = select(below, _lower_series(a, x, iterates & below), _upper_fraction(a, x, iterates & ~below))

    def uniform() -> Value:
        """Temme's expansion, for where the iterations would be too many."""
        eta = at_least(at_most(copysign(sqrt(2 * deficit), x - a), 1), -1)
        first = polynomial(eta, [-1 / 3, 1 / 12, -2 / 135, 1 / 864, 1 / 2835, -139 / 777600, 1 / 25515])
        second = polynomial(eta, [-1 / 540, -1 / 288, 1 / 378, -77 / 77760])
        correction = exp(-a * deficit) / sqrt(2 * math.pi * a) * (first + second / a)
        return 0.5 * erfc(sqrt(a * deficit)) + select(below, -correction, correction)

    tail = patched(select(iterates, weight * sums, 0), ordinary & huge, uniform)
    below = select(ordinary, below, x < a)
    tail = select(~(a >= 0) | ~(x >= 0) | (~ordinary & (a == x)), math.nan, tail)
    return select(below, tail, 1 - tail).to(given_a.type), select(below, 1 - tail, tail).to(given_a.type)
