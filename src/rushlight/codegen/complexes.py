"""Complex values: a pair of real ones, with the same operators."""

from __future__ import annotations

from rushlight.codegen.types import Type, boolean, complex64, complex128, float32
from rushlight.codegen.values import Operand, Value, select, unify


class Complex(Value):
    """A complex scalar or vector. Real operands stay real, so `2 * z` never multiplies an infinity by zero."""

    __slots__ = ("_imag", "_real")

    def __init__(self, real: Operand, imag: Operand) -> None:
        self._real, self._imag = unify(real, imag)
        super().__init__(None, complex64 if self._real.type == float32 else complex128, self._real.lanes)

    @property
    def real(self) -> Value:
        return self._real

    @property
    def imag(self) -> Value:
        return self._imag

    @property
    def parts(self) -> tuple[Value, ...]:
        return self._real, self._imag

    def from_parts(self, *parts: Value) -> Value:
        return Complex(*parts)

    def conjugate(self) -> Value:
        return Complex(self.real, -self.imag)

    def splat(self, lanes: int) -> Value:
        return Complex(self.real.splat(lanes), self.imag.splat(lanes))

    def to(self, type: Type) -> Value:
        if type.is_complex:
            return Complex(self.real.to(type.component), self.imag.to(type.component))
        return self != 0 if type == boolean else self.real.to(type)

    def __neg__(self) -> Value:
        return Complex(-self.real, -self.imag)

    def __abs__(self) -> Value:
        from rushlight.codegen.maths import hypot

        return hypot(self.real, self.imag)

    def __add__(self, other: Value | complex) -> Value:
        return Complex(self.real + other.real, self.imag + other.imag if _is_complex(other) else self.imag)

    def __sub__(self, other: Value | complex) -> Value:
        return self + -other

    def __rsub__(self, other: Value | complex) -> Value:
        return -self + other

    def __mul__(self, other: Value | complex) -> Value:
        a, b, c, d = self.real, self.imag, other.real, other.imag
        return Complex(a * c - b * d, a * d + b * c) if _is_complex(other) else Complex(a * c, b * c)

    def __truediv__(self, other: Value | complex) -> Value:
        if not _is_complex(other):
            return Complex(self.real / other.real, self.imag / other.real)
        a, b, c, d = unify(self.real, self.imag, other.real, other.imag)
        # Dividing through by the divisor's larger part keeps the squares from overflowing.
        upright = abs(c) >= abs(d)
        large, small = select(upright, c, d), select(upright, d, c)
        first, second = select(upright, a, b), select(upright, b, a)
        ratio = small / large
        scale = large + small * ratio
        imag = (second - first * ratio) / scale
        quotient = Complex((first + second * ratio) / scale, select(upright, imag, -imag))
        return select((c == 0) & (d == 0), Complex(a / abs(c), b / abs(d)), quotient)

    def __rtruediv__(self, other: Value | complex) -> Value:
        return (other.to(self.type) if isinstance(other, Value) else self.like(other)) / self

    def __eq__(self, other: Value | complex) -> Value:  # type: ignore[override]
        return (self.real == other.real) & (self.imag == other.imag)

    def __ne__(self, other: Value | complex) -> Value:  # type: ignore[override]
        return ~(self == other)

    __radd__, __rmul__ = __add__, __mul__


def _is_complex(operand: Value | complex) -> bool:
    return isinstance(operand, (Complex, complex))
