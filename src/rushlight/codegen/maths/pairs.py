"""Twice the precision, as an unevaluated sum of two floats."""

from __future__ import annotations

import struct
from typing import NamedTuple

from rushlight.codegen.tracing import target
from rushlight.codegen.types import float32
from rushlight.codegen.values import Operand, Value, fma, unify


class Pair(NamedTuple):
    """The number `high + low`, where `low` is far the smaller."""

    high: Value
    low: Value

    @staticmethod
    def constant(high: float, low: float, like: Value) -> Pair:
        """A constant given as two float64 numbers."""
        rounded = struct.unpack("f", struct.pack("f", high))[0] if like.type == float32 else high
        return Pair(like.like(rounded), like.like(high - rounded + low))

    def times(self, other: Pair) -> Pair:
        high, low = exact_product(self.high, other.high)
        return Pair(high, fma(self.high, other.low, fma(self.low, other.high, low)))

    def plus_smaller(self, other: Pair) -> Pair:
        high, low = ordered_sum(self.high, other.high)
        return Pair(high, low + (self.low + other.low))

    def rounded(self) -> Value:
        return self.high + self.low


def ordered_sum(larger: Operand, smaller: Value) -> Pair:
    """The exact sum, if the first operand is zero or has no lower exponent than the second."""
    total = larger + smaller
    return Pair(total, smaller - (total - larger))


def exact_sum(left: Value, right: Value) -> Pair:
    total = left + right
    taken = total - left
    return Pair(total, (left - (total - taken)) + (right - taken))


def _halves(x: Value) -> Pair:
    """Two parts, each short enough that products of them are exact."""
    dropped = x.type.mantissa_bits // 2 + 1
    high = (x.view(x.type.signed) + (1 << dropped - 1) & -(1 << dropped)).view(x.type)
    return Pair(high, x - high)


def exact_product(left: Operand, right: Operand) -> Pair:
    left, right = unify(left, right)
    product = left * right
    if target().fuses_multiply_add:
        return Pair(product, fma(left, right, -product))
    a, b = _halves(left), _halves(right)
    return Pair(product, a.high * b.high - product + a.high * b.low + a.low * b.high + a.low * b.low)
