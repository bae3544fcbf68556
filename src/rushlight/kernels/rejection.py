"""Samplers that draw until a proposal is accepted, and the derivatives of their samples. All work in float64.

Each loop goes on only while a comparison holds, so that a NaN ends it.
"""

from __future__ import annotations

import math
from collections.abc import Callable, Iterator

from rushlight.codegen import (
    Value,
    Variable,
    at_least,
    at_most,
    boolean,
    branches,
    constant,
    fold,
    int64,
    loop,
    maximum,
    repeat_while,
    select,
    when,
)
from rushlight.codegen.maths import atan, ceil, exp, floor, hypot, log, log1p, sqrt, tan
from rushlight.codegen.maths.gamma import digamma, lgamma
from rushlight.kernels.variates import Source

_LEAST_MEAN_TO_REJECT = 10  # counting events one by one is quicker below it


def _attempts() -> Iterator[Variable]:
    """A loop that repeats while its body leaves the variable true."""
    rejected = Variable(constant(True, boolean))
    for _ in repeat_while(lambda: rejected.value):
        yield rejected


def gamma(source: Source, shape: Value) -> Value:
    """Marsaglia and Tsang's method (2000). A shape under 1 is raised by 1, and the sample shrunk to match."""
    result = Variable(shape.like(0))
    with when(shape != 0):
        shrink = Variable(shape.like(1))
        with when(shape < 1):
            shrink.value = exp(log1p(-source.uniform()) / shape)
        centre = select(shape < 1, shape + 1, shape) - 1 / 3
        for rejected in _attempts():
            normal = source.normal()
            root = 1 + normal / sqrt(9 * centre)
            rejected.value = root <= 0
            with when(~rejected.value):
                cube, square, height = root * root * root, normal * normal, 1 - source.uniform()
                result.value = shrink.value * centre * cube
                with when(height >= 1 - 0.0331 * square * square):
                    rejected.value = log(height) >= square / 2 + centre * (1 - cube + log(cube))
    return result.value


def _transformed_rejection(
    source: Source,
    centre: Value,
    tail: Value,
    width: Value,
    squeeze: Value,
    scale: Value,
    most: Value,
    log_mass: Callable[[Value], Value],
) -> Value:
    """Hörmann's method (1993) for a count in [0, most]. `tail` and `width` shape the hat, of height `scale`."""
    result = Variable(centre)
    for rejected in _attempts():
        offset, height = source.uniform() - 0.5, source.uniform()
        margin = 0.5 - abs(offset)
        result.value = count = floor((2 * tail / margin + width) * offset + centre)
        rejected.value = (count < 0) | (count > most)
        with when(~rejected.value & ((margin < 0.07) | (height > squeeze))):
            rejected.value = log(height * scale / (tail / (margin * margin) + width)) > log_mass(count)
    return result.value


def poisson(source: Source, rate: Value) -> Value:
    result = Variable(rate)
    with when((rate > 0) & (rate < math.inf)):
        for large in branches(rate >= _LEAST_MEAN_TO_REJECT):
            if large:
                width = 0.931 + 2.53 * sqrt(rate)
                result.value = _transformed_rejection(
                    source,
                    rate + 0.43,
                    0.02483 * width - 0.059,
                    width,
                    0.9277 - 3.6224 / (width - 2),
                    1.1239 + 1.1328 / (width - 3.4),
                    rate.like(math.inf),
                    lambda count: count * log(rate) - rate - lgamma(count + 1),
                )
            else:
                product, result.value, least = Variable(rate.like(1)), -1, exp(-rate)
                for going_on in _attempts():
                    product.value *= source.uniform()
                    result.value += 1
                    going_on.value = product.value > least
    return result.value


def _many_successes(source: Source, trials: Value, chance: Value) -> Value:
    spread, mode = sqrt(trials * chance * (1 - chance)), floor((trials + 1) * chance)
    width = 1.15 + 2.53 * spread

    def log_mass(count: Value) -> Value:
        return count * log(chance / (1 - chance)) - lgamma(count + 1) - lgamma(trials - count + 1)

    return _transformed_rejection(
        source,
        trials * chance + 0.5,
        0.0248 * width + 0.01 * chance - 0.0873,
        width,
        0.92 - 4.2 / width,
        (2.83 + 5.1 / width) * spread,
        trials,
        lambda count: log_mass(count) - log_mass(mode),
    )


def binomial(source: Source, trials: Value, chance: Value) -> Value:
    """Counts the rarer outcome."""
    rarer = select(chance > 0.5, 1 - chance, chance)
    count = Variable(select((trials <= 0) | (rarer <= 0), 0, trials * rarer))
    with when((trials > 0) & (rarer > 0)):
        for many in branches(trials * rarer >= _LEAST_MEAN_TO_REJECT):
            if many:
                count.value = _many_successes(source, trials, rarer)
            else:
                used, count.value = Variable(trials.like(0)), -1
                for going_on in _attempts():
                    used.value += ceil(log(source.uniform()) / log1p(-rarer))
                    count.value += 1
                    going_on.value = used.value <= trials
    return select((chance > 0.5) & (trials > 0), trials - count.value, count.value)


def von_mises(source: Source, centre: Value, concentration: Value) -> Value:
    """Best and Fisher's method (1979), with the envelope's constants arranged so that they never cancel."""
    concentration = at_least(concentration, 1e-100)
    excess = (1 + 1 / (hypot(concentration.like(1), 2 * concentration) + 2 * concentration)) / (2 * concentration)
    angle = Variable(centre)
    for rejected in _attempts():
        # The proposal is a wrapped Cauchy variate, and this is the tangent of half of it.
        tangent = sqrt(excess / (excess + 2)) * tan(math.pi * (source.uniform() - 0.5))
        angle.value = 2 * atan(tangent)
        gap = concentration * (excess + 2 * tangent * tangent / (1 + tangent * tangent))
        rejected.value = source.uniform() > gap * exp(1 - gap)
    turns = (centre + angle.value) / (2 * math.pi)
    return (turns - floor(turns + 0.5)) * (2 * math.pi)


def _nested(level: Callable[[Value, Value, Value], Value], parameter: Value, depth: Value) -> tuple[Value, Value]:
    """Evaluate `level(1, parameter, level(2, parameter, ...))`, and the slope of its logarithm in the parameter."""
    step = 1e-5 * at_most(parameter, sqrt(parameter))
    below, above = Variable(parameter.like(1)), Variable(parameter.like(1))
    depth = select(depth < 5000, depth, 5000)
    deepest = fold(maximum, depth).to(int64)
    for done in loop(deepest):
        number = (deepest - done).to(parameter.type).splat(parameter.lanes)
        for side, shifted in ((below, parameter - step), (above, parameter + step)):
            side.value = select(number <= depth, level(number, shifted, side.value), 1)
    middle = (below.value + above.value) / 2
    return middle, (above.value - below.value) / (2 * step * middle)


def gamma_slope(shape: Value, x: Value) -> Value:
    """How a gamma sample moves with the shape at a fixed quantile: minus the slope of the CDF over the density."""
    lower, large = x < shape + 1, shape > 1e4

    def level(number: Value, shape: Value, deeper: Value) -> Value:
        """The CDF's series, or the continued fraction of its complement."""
        quotient = select(lower, x * deeper, number * (shape - number)) / select(lower, shape + number, deeper)
        return select(lower, 1, x + 2 * number - 1 - shape) + quotient

    depth = select(lower, 12 + 7 * sqrt(shape), 8 + 32 / x + 3 * sqrt(shape))
    value, slope = _nested(level, shape, select(large, 0, depth))
    score = log(x) - digamma(select(lower, shape + 1, shape))
    exact = select(lower, -x / shape * value * (score + slope), x / value * (score - slope))
    excess = x / shape - 1
    asymptotic = select(excess == 0, 1, (1 + excess) * log1p(excess) / excess) * (1 + 1 / (6 * shape))
    return select(x == 0, 0, select(large, asymptotic, exact))


def dirichlet_slope(x: Value, shape: Value, total: Value) -> Value:
    """The same for a beta sample of shapes `shape` and `total - shape`, divided by `1 - x`."""
    other, lower = total - shape, x < (shape + 1) / (total + 2)
    near = select(lower, x, 1 - x)

    def level(number: Value, shape: Value, deeper: Value) -> Value:
        """Two terms of the continued fraction of the nearer tail."""
        first, second = select(lower, shape, other), select(lower, other, shape)
        even = 1 + number * (second - number) * near / ((first + 2 * number - 1) * (first + 2 * number) * deeper)
        odd = (first + number - 1) * (first + second + number - 1) * near
        return 1 - odd / ((first + 2 * number - 2) * (first + 2 * number - 1) * even)

    value, slope = _nested(level, shape, 20 + 2 * sqrt(total))
    score = log(x) - digamma(select(lower, shape + 1, shape)) + digamma(total) - slope
    return select((x == 0) | (other == 0), 0, x * score / (value * select(lower, -shape, other)))
