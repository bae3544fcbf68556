"""The arithmetic that the normalisation kernels share.

Moments are sums in float64 of the differences from one of the elements, so a single pass finds a variance that a
large mean does not cancel. Statistics and parameters have the type in which the elements are computed.
"""

from __future__ import annotations

from rushlight.codegen import (
    Index,
    Pointer,
    Type,
    Value,
    Variable,
    at_least,
    constant,
    float64,
    kernel,
    loop,
    spans,
    vector_lanes,
)
from rushlight.codegen.maths import sqrt


def powers(value: Value, origin: Value) -> list[Value]:
    difference = (value - origin).to(float64)
    return [difference, difference * difference]


def mean_and_variance(total: Value, squares: Value, origin: Value, count: Value) -> tuple[Value, Value]:
    share = 1 / count.to(float64)
    offset = total * share
    return origin.to(float64) + offset, at_least(squares * share - offset * offset, 0)


def inverse_deviation(variance: Value, epsilon: Value) -> Value:
    return 1 / sqrt(variance.to(float64) + epsilon.to(float64))


@kernel
def add_parts(parts: Index, size: Index, first: Pointer, second: Pointer, sums: Pointer, *, element: Type) -> None:
    """Add up sums of shape [parts, 2, size]: the gradients of a weight and a bias."""
    for span in spans(size, vector_lanes(element)):
        totals = [Variable(constant(0, float64, span.lanes)) for _ in range(2)]
        for part in loop(parts):
            for number, total in enumerate(totals):
                total.value += (sums + (2 * part + number) * size)[span].to(float64)
        first[span], second[span] = totals[0].value, totals[1].value
