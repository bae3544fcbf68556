"""The element types of the kernel language."""

from __future__ import annotations

from typing import Literal, NamedTuple


class Type(NamedTuple):
    """An element type. Floats under 32 bits exist only in memory: they load as float32 and round when stored."""

    name: str
    kind: Literal["bool", "signed", "unsigned", "float", "complex"]
    size: int
    mantissa_bits: int = 0
    exponent_bias: int = 0

    def __repr__(self) -> str:
        return self.name

    @property
    def bits(self) -> int:
        """The size in bits."""
        return 8 * self.size

    @property
    def is_float(self) -> bool:
        """Whether it is a real floating-point type."""
        return self.kind == "float"

    @property
    def is_complex(self) -> bool:
        """Whether it is a complex type."""
        return self.kind == "complex"

    @property
    def is_integer(self) -> bool:
        """Whether it is a signed or unsigned integer type."""
        return self.kind in ("signed", "unsigned")

    @property
    def is_narrow(self) -> bool:
        """Whether it is a float of under 32 bits."""
        return self.is_float and self.size < 4

    @property
    def computed(self) -> Type:
        """The type that values have once loaded."""
        return float32 if self.is_narrow else complex64 if self == complex32 else self

    @property
    def component(self) -> Type:
        """The type of a complex number's parts; any other type is its own."""
        return {4: float16, 8: float32, 16: float64}[self.size] if self.is_complex else self

    @property
    def signed(self) -> Type:
        """The signed integer of the same width."""
        return {1: int8, 2: int16, 4: int32, 8: int64}[self.size]

    @property
    def unsigned(self) -> Type:
        """The unsigned integer of the same width."""
        return {1: uint8, 2: uint16, 4: uint32, 8: uint64}[self.size]

    @property
    def lowest(self) -> float:
        """The value that no other is below."""
        return -float("inf") if self.is_float else -(1 << self.bits - 1) if self.kind == "signed" else 0

    @property
    def highest(self) -> float:
        """The value that no other is above."""
        return float("inf") if self.is_float else 1 if self == boolean else (1 << self.bits) - 1 + self.lowest


boolean = Type("bool", "bool", 1)
int8 = Type("int8", "signed", 1)
int16 = Type("int16", "signed", 2)
int32 = Type("int32", "signed", 4)
int64 = Type("int64", "signed", 8)
uint8 = Type("uint8", "unsigned", 1)
uint16 = Type("uint16", "unsigned", 2)
uint32 = Type("uint32", "unsigned", 4)
uint64 = Type("uint64", "unsigned", 8)
float8_e4m3fn = Type("float8_e4m3fn", "float", 1, 3, 7)
float8_e4m3fnuz = Type("float8_e4m3fnuz", "float", 1, 3, 8)
float8_e5m2 = Type("float8_e5m2", "float", 1, 2, 15)
float8_e5m2fnuz = Type("float8_e5m2fnuz", "float", 1, 2, 16)
float16 = Type("float16", "float", 2, 10, 15)
bfloat16 = Type("bfloat16", "float", 2, 7, 127)
float32 = Type("float32", "float", 4, 23, 127)
float64 = Type("float64", "float", 8, 52, 1023)
complex32 = Type("complex32", "complex", 4)
complex64 = Type("complex64", "complex", 8)
complex128 = Type("complex128", "complex", 16)
