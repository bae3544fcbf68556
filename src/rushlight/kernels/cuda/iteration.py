"""Finding a thread's elements in several strided operands: what the generated kernels share."""

from __future__ import annotations

import functools
from collections.abc import Callable, Sequence
from typing import Any

from rushlight.codegen import Arguments, Value, int64, uint64
from rushlight.codegen.gpu import THREADS, high_product
from rushlight.kernels.operands import Stream, ceiling
from rushlight.runtime.launch import Run
from rushlight.runtime.layouts import Axis

VECTOR_BYTES = 16
# Enough blocks to fill the largest GPUs. Work is cut by this and not by the GPU at hand, so that all give equal bits.
BUSY_BLOCKS = 1024


def blocks_for(threads: int) -> int:
    return ceiling(threads, THREADS)


def power_of_two(least: int, most: int = THREADS) -> int:
    """The first power of two from `least` upward, but no more than `most`."""
    return min(most, 1 << max(least - 1, 0).bit_length())


def divisor_words(size: int) -> list[int]:
    """The arguments of a `Divisor`."""
    shift = max(size - 1, 0).bit_length()
    multiplier = (((1 << shift) - size) << 64) // max(size, 1) + 1
    return [size, (multiplier + 2**63) % 2**64 - 2**63, shift]


class Divisor:
    """Division by a size, as Granlund and Montgomery's multiplication, since a GPU has no instruction for it."""

    def __init__(self, arguments: Arguments) -> None:
        self.size, self._multiplier, self._shift = (arguments.index() for _ in range(3))

    def divide(self, number: Value) -> tuple[Value, Value]:
        """`divmod` for a number that is not negative."""
        bits = number.to(uint64)
        quotient = (high_product(bits, self._multiplier.to(uint64)) + bits >> self._shift.to(uint64)).to(int64)
        return quotient, number - quotient * self.size


def axes_words(axes: Sequence[Axis]) -> list[int]:
    """The arguments of an `Axes`."""
    sizes = [word for axis in axes[:-1] for word in divisor_words(axis.size)]
    return [*sizes, *(stride for axis in axes for stride in axis.strides)]


class Axes:
    """Nested loops, innermost first, as a kernel reads them. Their number is fixed when it is compiled."""

    def __init__(self, arguments: Arguments, rank: int, operands: int) -> None:
        self.sizes = [Divisor(arguments) for _ in range(rank - 1)]
        self.strides = [[arguments.index() for _ in range(operands)] for _ in range(rank)]

    def offsets(self, number: Value) -> list[Value]:
        """Each operand's offset at the `number`th step."""
        coordinates = []
        for size in self.sizes:
            number, coordinate = size.divide(number)
            coordinates.append(coordinate)
        steps = zip([*coordinates, number], self.strides)
        terms = [[coordinate * stride for stride in strides] for coordinate, strides in steps]
        return [functools.reduce(Value.__add__, each) for each in zip(*terms)]


def widest_lanes(streams: Sequence[Stream], others: Sequence[Axis]) -> int:
    """How many neighbours of the innermost loop a thread may move at once, given the `others` loops' strides."""
    moved = [number for number, stream in enumerate(streams) if stream.access == "contiguous"]
    if not moved or any(stream.access == "strided" for stream in streams):
        return 1
    lanes = min(8, VECTOR_BYTES // max(streams[number].type.size for number in moved))
    return 1 if any(axis.strides[number] % lanes for axis in others for number in moved) else lanes


def by_alignment(planner: Callable[[int], Run], lanes: int, streams: Sequence[Stream]) -> Run:
    """A run that moves vectors if the addresses allow it. `planner` takes the lanes; the streams are the arguments'."""
    wide, narrow = planner(lanes), functools.cache(lambda: planner(1))
    masks = [(number, lanes * each.type.size - 1) for number, each in enumerate(streams) if each.access == "contiguous"]

    def run(*arguments: Any) -> int | None:
        for number, mask in masks:
            if arguments[number] & mask:
                return narrow()(*arguments)
        return wide(*arguments)

    return wide if lanes == 1 else run
