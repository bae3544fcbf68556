"""The order that sorting gives on any device: the two zeros are equal, and NaN is above infinity."""

from __future__ import annotations

from rushlight.codegen import Type, Value, select, uint32, uint64


def key_type(element: Type) -> Type:
    return uint64 if element.size == 8 else uint32


def key_of(x: Value, flip: Value) -> Value:
    """An unsigned integer that orders as `x` does if `flip` is zero, and the other way if it is all ones."""
    type = key_type(x.type)
    if x.type.is_float:
        bits = (x + 0.0).view(type.signed)
        bits = select(x != x, -1, bits ^ ((bits >> (type.bits - 1)) | type.signed.lowest))
    else:
        bits = x.to(type.signed) - x.type.lowest
    return (bits ^ flip.to(type.signed)).view(type)


def key_bits(element: Type) -> range:
    """The bits of the keys that are enough to order such elements."""
    return range(23 - element.mantissa_bits, 32) if element.is_narrow else range(element.bits)


def precedes(x: Value, y: Value) -> Value:
    return (x < y) | ((y != y) & (x == x))
