"""Functions that are an instruction or a few."""

from __future__ import annotations

import math
from collections.abc import Sequence

from rushlight.codegen.values import Operand, Value, fma, intrinsic, maximum, minimum, select


def polynomial(x: Value, coefficients: Sequence[float]) -> Value:
    """Horner's rule, with the constant term first."""
    total = x.like(coefficients[-1])
    for coefficient in reversed(coefficients[:-1]):
        total = fma(total, x, coefficient)
    return total


def sqrt(x: Value) -> Value:
    return intrinsic("sqrt", x)


def copysign(magnitude: Operand, sign: Operand) -> Value:
    return intrinsic("copysign", magnitude, sign)


def hypot(x: Value, y: Value) -> Value:
    large, small = maximum(abs(x), abs(y)), minimum(abs(x), abs(y))
    ratio = select(large == 0, 0, small / large)
    return select((abs(x) == math.inf) | (abs(y) == math.inf), math.inf, large * sqrt(fma(ratio, ratio, 1)))
