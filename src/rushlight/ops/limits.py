"""The numerical limits of each dtype."""

from __future__ import annotations

import math
from typing import Any

from rushlight.runtime import dtypes

__all__ = ["finfo", "iinfo"]

# These formats have no infinity, and use the top exponent for numbers.
_LARGEST = {dtypes.float8_e4m3fn: 448.0, dtypes.float8_e4m3fnuz: 240.0, dtypes.float8_e5m2fnuz: 57344.0}


class _Limits:
    dtype: str
    _shown: tuple[str, ...]

    def __repr__(self) -> str:
        numbers = ", ".join(f"{name}={getattr(self, name):g}" for name in self._shown)
        return f"{type(self).__name__}({numbers}, dtype={self.dtype})"

    def __eq__(self, other: object) -> bool:
        return isinstance(other, _Limits) and self.dtype == other.dtype

    def __hash__(self) -> int:
        return hash(self.dtype)


class finfo(_Limits):
    """The `bits`, `eps`, `max`, `min`, `tiny` and `resolution` of a floating-point or complex dtype."""

    _shown = ("resolution", "min", "max", "eps", "smallest_normal", "tiny")

    def __init__(self, type: Any = None) -> None:
        dtype = dtypes.resolve(type).to_real()
        if not dtype.is_floating_point:
            raise TypeError(f"finfo() requires a floating point input type. Use iinfo to handle {dtype}")
        element = dtype.element
        self.dtype, self.bits, self.eps = dtype.name, element.bits, 2.0**-element.mantissa_bits
        self.max = _LARGEST.get(dtype) or (2 - self.eps) * 2.0**element.exponent_bias
        self.min = -self.max
        self.tiny = self.smallest_normal = 2.0 ** (1 - element.exponent_bias)
        self.resolution = 10.0 ** -int(element.mantissa_bits * math.log10(2))


class iinfo(_Limits):
    """The `bits`, `max` and `min` of an integer dtype."""

    _shown = ("min", "max")

    def __init__(self, type: Any) -> None:
        dtype = dtypes.resolve(type)
        if dtype.kind != dtypes.INTEGER:
            raise TypeError(f"iinfo() requires an integer input type, but got {dtype}")
        self.dtype, self.bits = dtype.name, dtype.element.bits
        self.min, self.max = int(dtype.element.lowest), int(dtype.element.highest)
