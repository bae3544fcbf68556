"""How a generated kernel reaches its operands, and the arithmetic of cutting work, on any device."""

from __future__ import annotations

import numbers
from collections.abc import Sequence
from typing import Any, Literal, NamedTuple

from rushlight.codegen import (
    Arguments,
    Complex,
    Operand,
    Pointer,
    Span,
    Type,
    Value,
    int64,
    lane_numbers,
    uint64,
)
from rushlight.kernels.formulas import Described
from rushlight.runtime import dtypes
from rushlight.runtime.launch import Run
from rushlight.runtime.layouts import Axis, Layout

_BITS = {1: dtypes.int8, 2: dtypes.int16, 4: dtypes.int32, 8: dtypes.int64, 16: dtypes.complex128}


def as_bits(layout: Layout) -> Layout:
    """Where only bits move, all dtypes of one size can share a kernel."""
    return Layout(layout.shape, layout.strides, _BITS[layout.dtype.itemsize], layout.device)


def ceiling(size: int, block: int) -> int:
    """How many blocks cover a size."""
    return -(-size // block)


def even_block(size: int, most: int, multiple: int = 1) -> int:
    """The length of the fewest near-equal blocks, of about `most` at the longest, that cover a size."""
    return max(1, ceiling(ceiling(size, max(1, ceiling(size, max(1, most)))), multiple)) * multiple


def divide(number: Value, size: Value) -> tuple[Value, Value]:
    """`divmod` for a number that is not negative."""
    quotient, remainder = divmod(number.to(uint64), size.to(uint64))
    return quotient.to(int64), remainder.to(int64)


class Stream(NamedTuple):
    """How a kernel is compiled to reach one operand along its innermost loop."""

    type: Type
    access: Literal["contiguous", "broadcast", "strided", "integer", "real", "complex", "position", "absent"]

    @staticmethod
    def of(operand: Described, axis: Axis, number: int, wanted: Type = int64) -> Stream:
        """The stream for operand `number`. A Python number travels in the form that suits the `wanted` type."""
        if isinstance(operand, Layout):
            stride = axis.strides[number]
            access = "contiguous" if stride == 1 or axis.size == 1 else "strided" if stride else "broadcast"
            return Stream(operand.dtype.element, access)  # type: ignore[arg-type]
        if operand is None:
            return Stream(wanted, "absent")
        if issubclass(operand, numbers.Integral) and wanted.is_integer:
            return Stream(wanted, "integer")
        is_complex = issubclass(operand, numbers.Complex) and not issubclass(operand, numbers.Real)
        return Stream(wanted, "complex" if is_complex else "real")


POSITION = Stream(int64, "position")


def adapted(run: Run, streams: Sequence[Stream]) -> Run:
    """Pass the numbers that do not fit one signed word: a complex one as two, and a large uint64 by its bits."""
    if not any(each.access == "complex" or each == Stream(uint64, "integer") for each in streams):
        return run

    def words(argument: Any, stream: Stream) -> tuple[Any, ...]:
        if stream.access == "complex":
            return argument.real, argument.imag
        return (int(argument) - (1 << 64) if stream.access == "integer" and argument >= 1 << 63 else argument,)

    return lambda *arguments: run(*(word for pair in zip(arguments, streams) for word in words(*pair)))


class Port:
    """One operand inside a kernel: takes its arguments, then loads or stores it a span at a time."""

    def __init__(self, stream: Stream, arguments: Arguments) -> None:
        self.access = stream.access
        self.number: Value | None = None
        if self.access == "integer":
            self.number = arguments.index().to(stream.type)
        elif self.access == "real":
            self.number = arguments.real().to(stream.type)
        elif self.access == "complex":
            self.number = Complex(arguments.real(), arguments.real()).to(stream.type)
        elif self.access != "position":
            self.address = arguments.index()
            self.pointer = Pointer.at(self.address, stream.type)

    def load(self, offset: Operand, stride: Operand, span: Span) -> Any:
        if self.access == "absent":
            return None
        if self.number is not None:
            return self.number.splat(span.lanes)
        if self.access == "position":
            return span.positions * stride + offset
        if self.access == "contiguous":
            return (self.pointer + offset)[span]
        if self.access == "broadcast":
            return self.pointer[offset].splat(span.lanes)
        first = self.pointer + (offset + span.start * stride)
        if span.mask is None:
            return first.load_every(stride, span.lanes)
        return first.gather(lane_numbers(span.lanes) * stride, span.mask)

    def store(self, offset: Operand, stride: Operand, span: Span, value: Value) -> None:
        if self.access == "contiguous":
            (self.pointer + offset)[span] = value
        elif span.mask is None:
            (self.pointer + (offset + span.start * stride)).store_every(stride, value, span.lanes)
        else:
            (self.pointer + (offset + span.start * stride)).scatter(lane_numbers(span.lanes) * stride, value, span.mask)
