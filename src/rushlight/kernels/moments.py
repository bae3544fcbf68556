"""The arithmetic that the normalisation kernels share.

Moments are sums in float64 of the differences from one of the elements, so a single pass finds a variance that a
large mean does not cancel. Statistics and parameters have the type in which the elements are computed.
"""

from __future__ import annotations

from rushlight.codegen import Pointer, Value, at_least, float64, select
from rushlight.codegen.maths import sqrt
from rushlight.kernels.formulas import Fold

TWO_SUMS = Fold(lambda type: [(0, float64)] * 2, lambda a, b: [a[0] + b[0], a[1] + b[1]])


def powers(value: Value, origin: Value) -> list[Value]:
    difference = (value - origin).to(float64)
    return [difference, difference * difference]


def mean_and_variance(total: Value, squares: Value, origin: Value, count: Value) -> tuple[Value, Value]:
    share = 1 / count.to(float64)
    offset = total * share
    return origin.to(float64) + offset, at_least(squares * share - offset * offset, 0)


def inverse_deviation(variance: Value, epsilon: Value) -> Value:
    return 1 / sqrt(variance.to(float64) + epsilon.to(float64))


def parameter(values: Pointer, channel: Value, default: float) -> Value:
    """An absent parameter has the address zero, so that it needs no kernel of its own."""
    present = values.address != 0
    return select(present, values.gather(channel, present), default)
