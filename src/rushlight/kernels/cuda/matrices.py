"""What the factorisations share: teams of threads for small matrices, and handing large ones to a library."""

from __future__ import annotations

import math
from collections.abc import Iterator
from contextlib import contextmanager

from rushlight.codegen import Field, Operand, Pointer, Record, Value, int64, loop, when
from rushlight.codegen.gpu import THREADS, WARP, barrier, grid_thread
from rushlight.kernels.cuda import pointwise
from rushlight.kernels.cuda.iteration import blocks_for, power_of_two
from rushlight.kernels.formulas import Formula, within_band
from rushlight.runtime.launch import Run
from rushlight.runtime.layouts import Layout


class Teams(Record):
    """Each of `count` items has a rectangle of threads within one block, of these powers of two in width and area."""

    count: Field
    width_bits: Field
    area_bits: Field


def teams_for(count: int, rows: int, columns: int) -> tuple[int, Teams]:
    """The blocks and the teams for matrices of this shape."""
    width = power_of_two(columns, WARP)
    area = width * power_of_two(rows, THREADS // width)
    return blocks_for(count * area), Teams(
        count=count, width_bits=width.bit_length() - 1, area_bits=area.bit_length() - 1
    )


class Team:
    """The threads that work on one item, in place."""

    def __init__(self, teams: Teams) -> None:
        self._width_bits, self._area = teams.width_bits, teams.count.like(1) << teams.area_bits
        self.item, self._member = grid_thread() >> teams.area_bits, grid_thread() & self._area - 1
        self.exists, self.leads = self.item < teams.count, self._member == 0

    @contextmanager
    def phase(self, is_needed: Value | None = None) -> Iterator[None]:
        """Work whose writes the next phase sees. Every thread of the block must get here, needed or not."""
        with when(self.exists if is_needed is None else self.exists & is_needed):
            yield
        barrier()

    def each(self, start: Operand, stop: Operand) -> Iterator[Value]:
        """This thread's share of a range."""
        return loop(self._member + start, stop, self._area)

    def cells(self, top: Operand, bottom: Operand, left: Operand, right: Operand) -> Iterator[tuple[Value, Value]]:
        """This thread's share of a rectangle's rows and columns."""
        width = self._area.like(1) << self._width_bits
        for row in loop((self._member >> self._width_bits) + top, bottom, self._area >> self._width_bits):
            for column in loop((self._member & width - 1) + left, right, width):
                yield row, column

    def swap(self, first: Pointer, second: Pointer, start: Operand, stop: Operand, stride: Operand = 1) -> None:
        for position in self.each(start, stop):
            offset = position * stride
            first[offset], second[offset] = second[offset], first[offset]

    def write(self, cell: Pointer, value: Value) -> None:
        with when(self.exists & self.leads):
            cell[0] = value


def count_of(matrices: Layout) -> int:
    return math.prod(matrices.shape[:-2])


def column_major(like: Layout, columns: int | None = None) -> Layout:
    shape = (*like.shape[:-1], like.shape[-1] if columns is None else columns)
    return like.new(shape, None, [*range(like.ndim - 2), like.ndim - 1, like.ndim - 2])


def transposed(like: Layout) -> Layout:
    return like.viewed(*((*each[:-2], each[-1], each[-2]) for each in (like.shape, like.strides)))


def items(count: int, *operands: tuple[int, Layout | None], group: int = 1) -> Iterator[list[int]]:
    """The addresses of each `group` of items in packed batches. An absent batch gives nulls."""
    for item in range(0, count, group):
        yield [start + each.nbytes // count * item if each else 0 for start, each in operands]


def plan_band(target: Layout, source: Layout | type, lowest: int, highest: int) -> Run:
    """Copy some diagonals, numbered upward from the main one, and clear the others."""
    strides = source.strides if isinstance(source, Layout) else (0,) * target.ndim
    formula, still = Formula(within_band, (target.dtype.element, int64, int64)), (0,) * target.ndim
    run = pointwise.plan_strided(formula, [target], [source, int, int], [strides, still, still, (*still[2:], -1, 1)])
    return lambda target, source: run(target, source, lowest, highest)
