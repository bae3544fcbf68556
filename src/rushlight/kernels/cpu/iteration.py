"""Walking several strided operands together: what the generated kernels share."""

from __future__ import annotations

import math
from collections.abc import Collection, Iterable, Iterator, Sequence

from rushlight.codegen import (
    Field,
    Operand,
    Pointer,
    Record,
    Table,
    Type,
    Value,
    Variable,
    at_most,
    int64,
    loop,
    task,
    vector_lanes,
    when,
)
from rushlight.kernels.operands import POSITION as POSITION
from rushlight.kernels.operands import Port as Port
from rushlight.kernels.operands import Stream as Stream
from rushlight.kernels.operands import adapted as adapted
from rushlight.kernels.operands import ceiling as ceiling
from rushlight.kernels.operands import divide as divide
from rushlight.kernels.operands import even_block as even_block
from rushlight.runtime.layouts import Axis as Axis
from rushlight.runtime.layouts import collapse as collapse

# Elements per task: enough to repay waking a thread, and few enough to balance.
GRAIN = 1 << 14


def table_of(axes: Sequence[Axis]) -> Table:
    return Table([len(axes), *(number for axis in axes for number in (axis.size, *axis.strides))])


class Axes:
    """A kernel's reading of `table_of`."""

    def __init__(self, address: Value, operands: int) -> None:
        self.table, self.operands = Pointer.at(address, int64), operands

    def size(self, axis: Operand) -> Value:
        return self.table[1 + axis * (self.operands + 1)]

    def strides(self, axis: Operand) -> list[Value]:
        return [self.table[2 + axis * (self.operands + 1) + operand] for operand in range(self.operands)]

    def offsets(self, number: Value, first_axis: int) -> list[Value]:
        """Each operand's offset at the `number`th step of the loops from `first_axis` outward."""
        rest, totals = Variable(number), [Variable(0) for _ in range(self.operands)]
        for axis in loop(first_axis, self.table[0]):
            coordinate, size = Variable(rest.value), self.size(axis)
            rest.value = 0
            with when(coordinate.value >= size):  # most steps need no division, which is slow
                rest.value, coordinate.value = divide(coordinate.value, size)
            for total, stride in zip(totals, self.strides(axis)):
                total.value += coordinate.value * stride
        return [total.value for total in totals]


def runs(axes: Axes, start: Value, stop: Value) -> Iterator[tuple[list[Value], Value]]:
    """The offsets and length of each run of the innermost loop among the positions from `start` to `stop`."""
    size, strides = axes.size(0), axes.strides(0)
    first_row, first_column = divide(start, size)
    row, column = Variable(first_row), Variable(first_column)
    for row_start in loop(start - first_column, stop, size):
        offsets = [offset + column.value * stride for offset, stride in zip(axes.offsets(row.value, 1), strides)]
        yield offsets, at_most(size, stop - row_start) - column.value
        row.value, column.value = row.value + 1, 0


def lanes_for(types: Iterable[Type]) -> int:
    """As many lanes as fill a register with the widest of the types."""
    return min(map(vector_lanes, types))


class Tiling(Record):
    """Loops cut into tasks. A task takes a block of the inner loop, of the middle loop, and of all the outer ones."""

    axes: Field
    outer: Field
    inner_block: Field
    middle_block: Field
    outer_block: Field
    inner_blocks: Field
    middle_blocks: Field


def tile(axes: Sequence[Axis], whole: Collection[int] = (), grain: int = GRAIN) -> tuple[int, Table]:
    """The task count and the `Tiling`. No task boundary crosses an axis whose number is in `whole`."""
    inner, middle, *outer = [*axes, Axis(1, (0,) * len(axes[0].strides))]
    held = math.prod(axes[number].size for number in whole if number > 1)
    outer = [axis for _, axis in sorted(enumerate(outer, 2), key=lambda pair: pair[0] not in whole)]
    outer_size = math.prod(axis.size for axis in outer)
    least_rows = held * (middle.size if 1 in whole else 1)
    # An operand that lies along the middle loop is read in narrow tiles, whose cache lines last from row to row.
    crosses = not whole and any(along > 1 and across == 1 for along, across in zip(inner.strides, middle.strides))
    longest = 128 if crosses else max(grain // least_rows, 128)
    inner_block = inner.size if 0 in whole else min(inner.size, even_block(inner.size, longest, 64))
    middle_block = middle.size if 1 in whole else even_block(middle.size, grain // (inner_block * held))
    outer_block = held * even_block(outer_size // held, grain // (inner_block * middle_block * held))
    tiling = Tiling(
        axes=table_of([inner, middle, *outer]),
        outer=outer_size,
        inner_block=inner_block,
        middle_block=middle_block,
        outer_block=outer_block,
        inner_blocks=ceiling(inner.size, inner_block),
        middle_blocks=ceiling(middle.size, middle_block),
    )
    return tiling.inner_blocks * tiling.middle_blocks * ceiling(outer_size, outer_block), tiling.table()


def rows(tiling: Tiling, operands: int) -> Iterator[tuple[list[Value], list[Value], Value]]:
    """Each run of the inner loop in this task: the operands' offsets and strides, and the run's length."""
    axes = Axes(tiling.axes, operands)
    rest, inner = divide(task(), tiling.inner_blocks)
    outer, middle = divide(rest, tiling.middle_blocks)
    inner, middle, outer = inner * tiling.inner_block, middle * tiling.middle_block, outer * tiling.outer_block
    length, last_row = at_most(tiling.inner_block, axes.size(0) - inner), axes.size(1)
    along, across = axes.strides(0), axes.strides(1)
    for number in loop(outer, at_most(outer + tiling.outer_block, tiling.outer)):
        starts = [offset + inner * stride for offset, stride in zip(axes.offsets(number, 2), along)]
        for row in loop(middle, at_most(middle + tiling.middle_block, last_row)):
            yield [start + row * stride for start, stride in zip(starts, across)], along, length
