"""Tensor element types and the rules that promote them."""

from __future__ import annotations

import builtins
import numbers
from collections.abc import Iterable
from typing import Any

from rushlight.codegen import types
from rushlight.runtime import plans

# Kinds, in the order of promotion.
BOOLEAN, INTEGER, FLOATING, COMPLEX = range(4)
_KINDS = {"bool": BOOLEAN, "signed": INTEGER, "unsigned": INTEGER, "float": FLOATING, "complex": COMPLEX}

BY_NAME: dict[str, dtype] = {}


class dtype:
    """The type of a tensor's elements. Each is a singleton."""

    def __init__(self, element: types.Type) -> None:
        self.element, self.name, self.itemsize = element, element.name, element.size
        self.kind = _KINDS[element.kind]
        self.is_floating_point, self.is_complex = element.is_float, element.is_complex
        self.is_signed = element.kind not in ("bool", "unsigned")
        BY_NAME[self.name] = self

    def __repr__(self) -> str:
        # Programs parse and store this spelling, so it is PyTorch's.
        return f"torch.{self.name}"

    def __reduce__(self) -> str:
        return self.name

    def to_real(self) -> dtype:
        """The dtype of a complex dtype's parts; any other is returned as it is."""
        return BY_NAME[self.element.component.name]

    def to_complex(self) -> dtype:
        """The complex dtype whose parts hold this one."""
        if self.kind < FLOATING:
            raise RuntimeError(f"{self} has no complex counterpart")
        return self if self.is_complex else {float16: complex32, float64: complex128}.get(self, complex64)


bool = dtype(types.boolean)
uint8, uint16, uint32, uint64 = map(dtype, (types.uint8, types.uint16, types.uint32, types.uint64))
int8, int16, int32, int64 = map(dtype, (types.int8, types.int16, types.int32, types.int64))
float8_e4m3fn, float8_e4m3fnuz = dtype(types.float8_e4m3fn), dtype(types.float8_e4m3fnuz)
float8_e5m2, float8_e5m2fnuz = dtype(types.float8_e5m2), dtype(types.float8_e5m2fnuz)
float16, bfloat16, float32, float64 = map(dtype, (types.float16, types.bfloat16, types.float32, types.float64))
complex32, complex64, complex128 = map(dtype, (types.complex32, types.complex64, types.complex128))

_PYTHON_TYPES = {builtins.bool: bool, int: int64, float: float64, complex: complex128}
_default = float32


def get_default_dtype() -> dtype:
    """The dtype that Python floats become."""
    return _default


def set_default_dtype(d: dtype, /) -> None:
    """Set the dtype that Python floats become."""
    global _default
    if d not in (float16, bfloat16, float32, float64):
        raise TypeError(f"set_default_dtype: only floating-point types can be the default, but got {d}")
    _default = d
    plans.clear()


def resolve(given: Any, default: dtype | None = None) -> dtype:
    """A `dtype=` argument: a dtype, one of Python's number types, or None for the default."""
    if isinstance(given, dtype):
        return given
    if given is None:
        return default or _default
    if isinstance(given, type) and given in _PYTHON_TYPES:
        return _PYTHON_TYPES[given]
    raise TypeError(f"dtype must be a rushlight dtype, but got {given!r}")


def of_number(number_type: type) -> dtype:
    """The dtype that a Python or NumPy number becomes on its own."""
    if number_type.__name__ == "bool":
        return bool
    if issubclass(number_type, numbers.Integral):
        return int64
    if issubclass(number_type, numbers.Real):
        return _default
    if issubclass(number_type, numbers.Complex):
        return _default.to_complex()
    raise TypeError(f"expected a Tensor or a number, but got {number_type.__name__}")


def promote_types(type1: dtype, type2: dtype) -> dtype:
    """The smallest dtype, of the higher of the two kinds, that holds both."""
    if type1 is type2:
        return type1
    low, high = sorted((type1, type2), key=lambda each: (each.kind, each.itemsize))
    is_float8 = any(each.is_floating_point and each.itemsize == 1 for each in (low, high))
    if is_float8 or (not high.is_floating_point and {low, high} & {uint16, uint32, uint64}):
        raise RuntimeError(f"promotion is not supported between {type1} and {type2}: convert one with to()")
    if high.is_complex and low.is_floating_point:
        return promote_types(high.to_real(), low).to_complex()
    if low.kind == high.kind and low.itemsize == high.itemsize:
        return float32 if low.is_floating_point else int16
    return high


def promote(dimensioned: Iterable[dtype], zero_dimensional: Iterable[dtype], scalars: Iterable[dtype]) -> dtype:
    """PyTorch's rule: each group decides the result only if its kind is higher than that of those before it."""
    result = None
    for group in (scalars, zero_dimensional, dimensioned):
        stronger = None
        for member in group:
            stronger = member if stronger is None else promote_types(stronger, member)
        if stronger is None:
            continue
        if result is None or stronger.kind >= result.kind:
            result = stronger
        elif stronger.is_floating_point:
            result = stronger.to_complex()
    if result is None:
        raise TypeError("expected at least one Tensor or number")
    return result


def can_cast(from_: dtype, to: dtype) -> builtins.bool:
    """Whether a result may be written into a tensor of dtype `to`: it may not fall to a lower kind."""
    return from_.kind <= to.kind
