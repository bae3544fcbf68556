"""What a pooling operator tells the kernels of any device about its windows, and the arithmetic of those."""

from __future__ import annotations

import math
from collections.abc import Callable, Sequence
from typing import NamedTuple

from rushlight.codegen import Pointer, Value, Variable, at_least, at_most, select, truncating_divide, when
from rushlight.kernels.operands import divide
from rushlight.runtime.layouts import Layout


class Window(NamedTuple):
    """How `size` inputs become `outputs` outputs.

    An `adaptive` window stretches so that the outputs cover the input evenly, and has no other settings.
    """

    size: int
    outputs: int
    taps: int = 1
    stride: int = 1
    padding: int = 0
    dilation: int = 1
    adaptive: bool = False


class WindowAxis:
    """A `Window` as a kernel reads it."""

    def __init__(self, fields: Pointer, adaptive: bool) -> None:
        self.size, self.outputs, self.taps, self.stride, self.padding, self.dilation = (fields[n] for n in range(6))
        self.adaptive = adaptive

    def extent(self, output: Value) -> tuple[Value, Value]:
        """Where an output's window starts and stops, padding included."""
        if self.adaptive:
            stop = divide((output + 1) * self.size + self.outputs - 1, self.outputs)[0]
            return divide(output * self.size, self.outputs)[0], stop
        start = output * self.stride - self.padding
        return start, start + (self.taps - 1) * self.dilation + 1

    def inside(self, output: Value) -> tuple[Value, Value, Value]:
        """The start, stop and step of a window's positions in the input."""
        start, stop = self.extent(output)
        first = Variable(at_least(start, 0))
        with when((start < 0) & (self.dilation > 1)):
            first.value = start % self.dilation
        return first.value, at_most(stop, self.size), self.dilation

    def holding(self, input: Value, by_stride: Callable[[Value], Sequence[Value]]) -> tuple[Value, Value]:
        """The range of the outputs whose `extent` holds an input. `by_stride` is `divmod` by the stride."""
        if self.adaptive:
            stop = divide((input + 1) * self.outputs + self.size - 1, self.size)[0]
            return divide(input * self.outputs, self.size)[0], stop
        padded = input + self.padding
        first = by_stride(at_least(padded - (self.taps - 1) * self.dilation, 0) + self.stride - 1)[0]
        return first, at_most(by_stride(padded)[0] + 1, self.outputs)

    def count(self, output: Value, counts_padding: Value) -> Value:
        (start, stop), margin = self.extent(output), self.padding * counts_padding
        return at_most(stop, self.size + margin) - at_least(start, -margin)


def beats(value: Value, best: Value) -> Value:
    """Whether a value replaces an earlier one: the first of equal maxima wins, and the last NaN."""
    return (value > best) | (value != value)


def average(total: Value, divisor: Value) -> Value:
    if total.type.is_float:
        return total / divisor
    negates = divisor == -1  # the lowest integer over -1 would trap
    return select(negates, -total, truncating_divide(total, select(negates, 1, divisor)))


def outer_and_inner(layout: Layout, dims: int) -> tuple[int, int]:
    """The sizes around the pooled dimensions, in memory. The second is a channels-last tensor's channels."""
    return (math.prod(layout.shape[:-dims]), 1) if layout.contiguous else layout.shape[:2]  # type: ignore[return-value]
