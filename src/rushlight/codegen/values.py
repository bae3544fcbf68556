"""Real and complex scalars and vectors. Operators keep their meaning: nothing is reassociated or assumed finite."""

from __future__ import annotations

import math
from collections.abc import Callable
from typing import Any, TypeAlias

from rushlight.codegen.tracing import emitter
from rushlight.codegen.types import Type, boolean, complex64, complex128, float32, int32, int64

Operand: TypeAlias = "Value | float"


def _instruction(on_floats: str | None, on_integers: str | None, swapped: bool = False) -> Callable[..., Value]:
    def method(self: Value, other: Operand) -> Value:
        left, right = unify(other, self) if swapped else unify(self, other)
        name = on_floats if left.type.is_float else on_integers
        if name is None:
            raise TypeError(f"{on_floats or on_integers} does not apply to {left.type} values")
        if left.type == boolean and name == "add":
            name = "or_"
        if left.type.kind != "signed" and name == "ashr":
            name = "lshr"
        return Value(getattr(emitter().builder, name)(left.ir, right.ir), left.type, left.lanes)

    return method


def _comparison(symbol: str) -> Callable[..., Value]:
    def method(self: Value, other: Operand) -> Value:
        left, right = unify(self, other)
        builder = emitter().builder
        if left.type.is_float:
            compare = builder.fcmp_unordered if symbol == "!=" else builder.fcmp_ordered
        else:
            compare = builder.icmp_signed if left.type.kind == "signed" else builder.icmp_unsigned
        return Value(compare(symbol, left.ir, right.ir), boolean, left.lanes)

    return method


class Value:
    """A scalar (`lanes == 1`) or a vector that exists when the kernel runs.

    Python numbers take the type of the value they meet and scalars spread over vectors, but two types never mix:
    convert with `to`. Integers wrap. A vector of booleans is a mask.
    """

    __slots__ = ("ir", "lanes", "type")

    def __init__(self, ir: Any, type: Type, lanes: int = 1) -> None:
        self.ir, self.type, self.lanes = ir, type, lanes

    def __repr__(self) -> str:
        return f"<{self.type} x {self.lanes}>"

    def __bool__(self) -> bool:
        raise TypeError("a kernel value is not known while compiling: use select(), when(), & or | in place of if")

    __add__, __radd__ = _instruction("fadd", "add"), _instruction("fadd", "add", True)
    __sub__, __rsub__ = _instruction("fsub", "sub"), _instruction("fsub", "sub", True)
    __mul__, __rmul__ = _instruction("fmul", "mul"), _instruction("fmul", "mul", True)
    __truediv__, __rtruediv__ = _instruction("fdiv", None), _instruction("fdiv", None, True)
    __and__, __rand__ = _instruction(None, "and_"), _instruction(None, "and_", True)
    __or__, __ror__ = _instruction(None, "or_"), _instruction(None, "or_", True)
    __xor__, __rxor__ = _instruction(None, "xor"), _instruction(None, "xor", True)
    # A shift by the type's width or more is undefined: callers keep the count in range.
    __lshift__, __rlshift__ = _instruction(None, "shl"), _instruction(None, "shl", True)
    __rshift__, __rrshift__ = _instruction(None, "ashr"), _instruction(None, "ashr", True)
    __lt__, __le__, __gt__, __ge__ = _comparison("<"), _comparison("<="), _comparison(">"), _comparison(">=")
    __eq__: Callable[..., Value] = _comparison("==")  # type: ignore[assignment]
    __ne__: Callable[..., Value] = _comparison("!=")  # type: ignore[assignment]

    def __neg__(self) -> Value:
        return Value(emitter().builder.fneg(self.ir), self.type, self.lanes) if self.type.is_float else 0 - self

    def __invert__(self) -> Value:
        return self ^ -1

    def __abs__(self) -> Value:
        if self.type.is_float:
            return intrinsic("fabs", self)
        return select(self < 0, -self, self) if self.type.kind == "signed" else self

    def __divmod__(self, other: Operand) -> tuple[Value, Value]:
        """Floor division of integers. The divisor must not be zero, nor -1 under the lowest value."""
        quotient = truncating_divide(self, other)
        remainder = self - quotient * other
        if self.type.kind != "signed":
            return quotient, remainder
        rounded_up = (remainder != 0) & ((remainder ^ other) < 0)
        return quotient - rounded_up.to(self.type), select(rounded_up, remainder + other, remainder)

    def __floordiv__(self, other: Operand) -> Value:
        return divmod(self, other)[0]

    def __mod__(self, other: Operand) -> Value:
        return divmod(self, other)[1]

    @property
    def real(self) -> Value:
        """The real part."""
        return self

    @property
    def imag(self) -> Value:
        """The imaginary part, which is zero for a real value."""
        return self.like(0)

    def conjugate(self) -> Value:
        """The complex conjugate."""
        return self

    @property
    def parts(self) -> tuple[Value, ...]:
        """The real values that make up this one."""
        return (self,)

    def from_parts(self, *parts: Value) -> Value:
        """A value of this kind made of `parts`."""
        return parts[0]

    def like(self, number: complex) -> Value:
        """A constant with this value's type and lanes."""
        return constant(number, self.type, self.lanes)

    def splat(self, lanes: int) -> Value:
        """This scalar in every lane."""
        if lanes == self.lanes:
            return self
        if self.lanes != 1:
            raise TypeError(f"a vector of {self.lanes} lanes cannot meet one of {lanes}")
        into = emitter()
        empty = into.zero(into.type(self.type, lanes))
        first = into.builder.insert_element(empty, self.ir, into.constant(0, int32))
        return Value(into.builder.shuffle_vector(first, empty, into.zero(into.type(int32, lanes))), self.type, lanes)

    def view(self, type: Type) -> Value:
        """The same bits as another type of the same width."""
        return Value(emitter().builder.bitcast(self.ir, emitter().type(type, self.lanes)), type, self.lanes)

    def to(self, type: Type) -> Value:
        """Convert as C does. A narrow float type gives float32: it rounds only when stored."""
        source, type = self.type, type.computed
        if source == type:
            return self
        if type.is_complex:
            return Complex(self.to(type.component), 0)
        if type == boolean:
            return self != 0
        if source.is_float and type.is_float:
            return self.converted("fpext" if type.size > source.size else "fptrunc", type)
        if type.is_float:
            return self.converted("sitofp" if source.kind == "signed" else "uitofp", type)
        if source.is_float:
            # Passing through a wider signed integer makes negative values wrap into unsigned types.
            whole = self.converted("fptosi", int32 if type.size < 4 or type == int32 else int64).to(type)
            return select(self >= 2.0**63, self.converted("fptoui", type), whole) if type.highest >= 2**63 else whole
        if source != boolean and source.size >= type.size:
            return self.converted("trunc", type)
        return self.converted("sext" if source.kind == "signed" else "zext", type)

    def converted(self, instruction: str, type: Type) -> Value:
        """The result of one of LLVM's conversion instructions. `to` chooses the right one."""
        into = emitter()
        return Value(getattr(into.builder, instruction)(self.ir, into.type(type, self.lanes)), type, self.lanes)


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


def constant(number: complex, type: Type, lanes: int = 1) -> Value:
    """A number of the given type, in every lane."""
    type = type.computed
    if type.is_complex:
        return Complex(constant(number.real, type.component, lanes), number.imag)
    if isinstance(number, complex) or (isinstance(number, float) and not type.is_float):
        raise TypeError(f"{number!r} cannot meet a value of type {type}: convert the value with to()")
    return Value(emitter().constant(number, type, lanes), type, lanes)


def index(number: Operand) -> Value:
    """A size or an offset as a value. They are all 64 bits wide."""
    return number if isinstance(number, Value) else constant(number, int64)


def unify(*operands: Operand, lanes: int = 1) -> list[Value]:
    """The operands as values of one type and one lane count. Python integers alone are indices."""
    values = [operand for operand in operands if isinstance(operand, Value)]
    type = next((value.type for value in values if value.type.is_complex), values[0].type if values else int64)
    for value in values:
        if value.type != type and value.type != type.component:
            raise TypeError(f"values of types {type} and {value.type} cannot mix: convert one with to()")
        lanes = max(lanes, value.lanes)
    return [each.to(type).splat(lanes) if isinstance(each, Value) else constant(each, type, lanes) for each in operands]


def mangled(type: Type, lanes: int) -> str:
    """How the name of an LLVM intrinsic spells a type."""
    scalar = "i1" if type == boolean else f"{'f' if type.is_float else 'i'}{type.bits}"
    return scalar if lanes == 1 else f"v{lanes}{scalar}"


def intrinsic(name: str, *operands: Operand) -> Value:
    """An LLVM intrinsic whose operands and result share one type."""
    values = unify(*operands)
    first = values[0]
    result = emitter().call(f"llvm.{name}.{mangled(first.type, first.lanes)}", first.ir.type, [v.ir for v in values])
    return Value(result, first.type, first.lanes)


def select(condition: Value, if_true: Operand, if_false: Operand) -> Value:
    """Choose lane by lane. Both sides are computed."""
    chosen, other = unify(if_true, if_false, lanes=condition.lanes)
    builder = emitter().builder
    pairs = zip(chosen.parts, other.parts)
    return chosen.from_parts(*(Value(builder.select(condition.ir, a.ir, b.ir), a.type, a.lanes) for a, b in pairs))


def truncating_divide(dividend: Operand, divisor: Operand) -> Value:
    """Integer division toward zero. The divisor must not be zero, nor -1 under the lowest value."""
    left, right = unify(dividend, divisor)
    if not left.type.is_integer:
        raise TypeError(f"integer division does not apply to {left.type} values")
    builder = emitter().builder
    return Value(
        (builder.sdiv if left.type.kind == "signed" else builder.udiv)(left.ir, right.ir), left.type, left.lanes
    )


def fma(left: Operand, right: Operand, addend: Operand) -> Value:
    """`left * right + addend`, rounded once where the target can (`target().fuses_multiply_add`)."""
    a, b, c = unify(left, right, addend)
    return intrinsic(emitter().multiply_add, a, b, c) if a.type.is_float else a * b + c


def maximum(left: Operand, right: Operand) -> Value:
    """The larger operand, or NaN if either is."""
    a, b = unify(left, right)
    return select((a > b) | (a != a) if a.type.is_float else a > b, a, b)


def minimum(left: Operand, right: Operand) -> Value:
    """The smaller operand, or NaN if either is."""
    a, b = unify(left, right)
    return select((a < b) | (a != a) if a.type.is_float else a < b, a, b)


def at_least(value: Operand, bound: Operand) -> Value:
    """`maximum` in one instruction: it keeps a NaN in `value`, but not one in `bound`."""
    a, b = unify(value, bound)
    return select(b > a, b, a)


def at_most(value: Operand, bound: Operand) -> Value:
    """`minimum` in one instruction: it keeps a NaN in `value`, but not one in `bound`."""
    a, b = unify(value, bound)
    return select(b < a, b, a)


def hypot(x: Value, y: Value) -> Value:
    """The root of the sum of two squares, without overflow on the way."""
    x, y = unify(abs(x), abs(y))
    large, reach = at_least(x, y), 2.0 ** (x.type.exponent_bias // 3)
    # Powers of two bring the squares into range, and change no digit.
    factor = select(large > reach, reach**-2, select(large < 1 / reach, x.like(16 * reach**2), 1))
    a, b = x * factor, y * factor
    return select((x == math.inf) | (y == math.inf), math.inf, intrinsic("sqrt", fma(a, a, b * b)) / factor)


class Variable:
    """A value that loops and branches can change: read and assign `.value`."""

    def __init__(self, initial: Operand) -> None:
        self._model = index(initial)
        self._slots = [emitter().reserve(part.ir.type) for part in self._model.parts]
        self.value = self._model

    @property
    def value(self) -> Value:
        """What it holds now. Assign to change it."""
        builder, pairs = emitter().builder, zip(self._slots, self._model.parts)
        return self._model.from_parts(*(Value(builder.load(s, typ=p.ir.type), p.type, p.lanes) for s, p in pairs))

    @value.setter
    def value(self, new: Operand) -> None:
        value = unify(self._model, new)[1]
        if (value.type, value.lanes) != (self._model.type, self._model.lanes):
            raise TypeError(f"a variable that holds {self._model} cannot take {value}")
        for slot, part in zip(self._slots, value.parts):
            emitter().builder.store(part.ir, slot)
