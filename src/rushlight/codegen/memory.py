"""Pointers. Nothing is promised to LLVM about aliasing, nor on a CPU about alignment, since views break both."""

from __future__ import annotations

from typing import Any

from rushlight.codegen import formats
from rushlight.codegen.control import Span, when
from rushlight.codegen.targets import GPU
from rushlight.codegen.tracing import emitter
from rushlight.codegen.types import Type, boolean, int32, int64, uint8
from rushlight.codegen.values import Complex, Operand, Value, Variable, constant, index, mangled
from rushlight.codegen.vectors import halves, pick, shuffle


class Pointer:
    """The address of an element. Offsets count elements.

    `pointer[offset]` is a scalar, `pointer[span]` a vector of neighbours, and `pointer[offsets]` a vector gathered
    from a vector of offsets. Each can be assigned to, and the value is converted to the pointer's type.
    """

    def __init__(self, ir: Any, type: Type) -> None:
        self.ir, self.type = ir, type

    @staticmethod
    def at(address: Value, type: Type) -> Pointer:
        """A pointer to values of `type` at an integer address."""
        return Pointer(emitter().pointer_at(address.ir), type)

    @property
    def address(self) -> Value:
        """The address, as an int64."""
        return Value(emitter().builder.ptrtoint(self.ir, emitter().type(int64)), int64)

    def cast(self, type: Type) -> Pointer:
        """The same address, read as values of another type."""
        return Pointer(self.ir, type)

    def __add__(self, offset: Operand) -> Pointer:
        if isinstance(offset, int) and offset == 0:
            return self
        return Pointer(self._element(index(offset)), self.type)

    def __sub__(self, offset: Operand) -> Pointer:
        return self + -offset

    def __getitem__(self, where: Operand | Span) -> Value:
        if isinstance(where, Span):
            return (self + where.start)._load(where.lanes, where.mask)
        return self.gather(where) if isinstance(where, Value) and where.lanes > 1 else (self + where)._load(1, None)

    def __setitem__(self, where: Operand | Span, value: Operand) -> None:
        if isinstance(where, Span):
            (self + where.start)._store(self._fitted(value, where.lanes), where.mask)
        elif isinstance(where, Value) and where.lanes > 1:
            self.scatter(where, value)
        else:
            (self + where)._store(self._fitted(value, 1), None)

    def gather(self, offsets: Value, mask: Value | None = None) -> Value:
        """The elements at `offsets`, with zeros where `mask` is false. Those lanes touch no memory."""
        if offsets.lanes == 1:
            return (self + offsets)._load(1, mask)
        if self.type.is_complex:
            parts = self.cast(self.type.component)
            return Complex(parts.gather(offsets * 2, mask), parts.gather(offsets * 2 + 1, mask))
        if mask is None and emitter().target == GPU:  # as formulas look up their tables
            lower, upper = halves(offsets)
            return shuffle(self.gather(lower), self.gather(upper), range(offsets.lanes))
        return self._decoded(self._masked("gather", self._element(offsets), offsets.lanes, mask))

    def scatter(self, offsets: Value, value: Operand, mask: Value | None = None) -> None:
        """Store lanes at `offsets` in rising lane order, except where `mask` is false."""
        value = self._fitted(value, offsets.lanes)
        if offsets.lanes == 1:
            (self + offsets)._store(value, mask)
        elif self.type.is_complex:
            for position, part in enumerate(value.parts):
                self.cast(self.type.component).scatter(offsets * 2 + position, part, mask)
        else:
            self._masked("scatter", self._element(offsets), offsets.lanes, mask, self._encoded(value))

    def load_every(self, stride: Operand, lanes: int) -> Value:
        """`lanes` elements, `stride` apart. Scalar loads beat the gather instruction, which is slow on many CPUs."""
        if self.type.is_complex:
            parts = self.cast(self.type.component)
            return Complex(parts.load_every(stride * 2, lanes), (parts + 1).load_every(stride * 2, lanes))
        if lanes == 1:
            return self[0]
        into = emitter()
        vector = into.zero(into.type(self._stored, lanes))
        for lane in range(lanes):
            loaded = into.load((self + stride * lane).ir, self._stored, 1)
            vector = into.builder.insert_element(vector, loaded, into.constant(lane, int32))
        return self._decoded(Value(vector, self._stored, lanes))

    def store_every(self, stride: Operand, value: Operand, lanes: int) -> None:
        """The inverse of `load_every`."""
        value = self._fitted(value, lanes)
        if self.type.is_complex:
            for position, part in enumerate(value.parts):
                (self.cast(self.type.component) + position).store_every(stride * 2, part, lanes)
            return
        stored = self._encoded(value)
        for lane in range(lanes):
            emitter().store(pick(stored, [lane]), (self + stride * lane).ir)

    def prefetch(self, level: int = 1) -> None:
        """Start loading this address's line into the cache of the given level. Any address is allowed."""
        into = emitter()
        read, locality, data = (into.constant(number, int32) for number in (0, 4 - level, 1))
        into.call("llvm.prefetch.p0", into.void, [self.ir, read, locality, data])

    @property
    def _stored(self) -> Type:
        return uint8 if self.type == boolean else self.type.unsigned if self.type.is_narrow else self.type

    def _element(self, offsets: Value) -> Any:
        if offsets.type != int64:
            raise TypeError(f"offsets are int64, not {offsets.type}")
        into = emitter()
        address = into.builder.gep(self.ir, [offsets.ir], source_etype=into.integer(self.type.bits))
        if offsets.lanes > 1:
            address.type = into.pointers(offsets.lanes)
        return address

    def _fitted(self, value: Operand, lanes: int) -> Value:
        return value.to(self.type).splat(lanes) if isinstance(value, Value) else constant(value, self.type, lanes)

    def _decoded(self, stored: Value) -> Value:
        return formats.decode(stored, self.type) if self.type.is_narrow else stored.to(self.type)

    def _encoded(self, value: Value) -> Value:
        return formats.encode(value, self.type) if self.type.is_narrow else value.to(self._stored)

    def _load(self, lanes: int, mask: Value | None) -> Value:
        if lanes == 1 and mask is not None:
            result = Variable(constant(0, self.type))
            with when(mask):
                result.value = self._load(1, None)
            return result.value
        if self.type.is_complex:
            both = self.cast(self.type.component)._load(2 * lanes, _doubled(mask))
            return Complex(pick(both, range(0, 2 * lanes, 2)), pick(both, range(1, 2 * lanes, 2)))
        if mask is not None:
            return self._decoded(self._masked("load", self.ir, lanes, mask))
        return self._decoded(Value(emitter().load(self.ir, self._stored, lanes), self._stored, lanes))

    def _store(self, value: Value, mask: Value | None) -> None:
        lanes = value.lanes
        if lanes == 1 and mask is not None:
            with when(mask):
                self._store(value, None)
        elif self.type.is_complex:
            both = shuffle(value.real, value.imag, [lane + side for lane in range(lanes) for side in (0, lanes)])
            self.cast(self.type.component)._store(both, _doubled(mask))
        elif mask is not None:
            self._masked("store", self.ir, lanes, mask, self._encoded(value))
        else:
            emitter().store(self._encoded(value), self.ir)

    def _masked(self, action: str, address: Any, lanes: int, mask: Value | None, value: Value | None = None) -> Value:
        into, vector = emitter(), emitter().type(self._stored, lanes)
        if into.target == GPU:
            raise TypeError("on a GPU, only scalars are masked or scattered")
        pointers = f"v{lanes}p0" if action in ("gather", "scatter") else "p0"
        name = f"llvm.masked.{action}.{mangled(self._stored, lanes)}.{pointers}"
        mask = constant(True, boolean, lanes) if mask is None else mask.splat(lanes)
        if value is None:
            return Value(into.call(name, vector, [address, mask.ir, into.zero(vector)]), self._stored, lanes)
        into.call(name, into.void, [value.ir, address, mask.ir])
        return value


def _doubled(mask: Value | None) -> Value | None:
    return None if mask is None else pick(mask, [lane // 2 for lane in range(2 * mask.lanes)])


def local_array(type: Type, size: int) -> Pointer:
    """A few kilobytes at most of uninitialised stack. Larger buffers come from `scratch`."""
    return Pointer(emitter().reserve(emitter().integer(type.bits), size), type)
