"""Walking the lines along one dimension of contiguous tensors: what softmax, its losses and layer norm share.

Vectors run along a line if its dimension is innermost. Otherwise they run across neighbouring lines, and `across` is
the number of them side by side: several, where there is room, so that each step uses more of the memory it lands in.
"""

from __future__ import annotations

import math
from collections.abc import Callable, Iterator, Sequence

from rushlight.codegen import (
    Field,
    Pointer,
    Record,
    Span,
    Table,
    Type,
    Value,
    Variable,
    at_least,
    at_most,
    constant,
    float64,
    fold,
    lane_sum,
    loop,
    spans,
    task,
    vector_lanes,
)
from rushlight.kernels.cpu.iteration import GRAIN, ceiling, divide, even_block


class Lines(Record):
    """The shape [outer, length, inner], cut into units of `width` neighbouring lines. A task takes a block of units."""

    length: Field
    inner: Field
    width: Field
    strips: Field
    units: Field
    block: Field


def cut(shape: Sequence[int], dim: int, most_tasks: int = 4096) -> tuple[int, Table, int]:
    """The task count, the `Lines`, and the value of `across`."""
    outer, length, inner = math.prod(shape[:dim]), math.prod(shape[dim : dim + 1]), math.prod(shape[dim + 1 :])
    width = 1 if inner == 1 else even_block(inner, GRAIN // max(length, 1), 64)
    strips = ceiling(inner, width)
    units = outer * strips
    block = even_block(units, max(GRAIN // max(length * min(width, inner), 1), ceiling(units, most_tasks)))
    lines = Lines(length=length, inner=inner, width=width, strips=strips, units=units, block=block)
    return max(1, ceiling(units, block)), lines.table(), 0 if inner == 1 else 4 if inner >= 256 else 1


class Line:
    """One line, or a vector of neighbouring ones. `own` is its place in a tensor that has an element for each line."""

    def __init__(self, lines: Lines, start: Value, own: Span, type: Type, across: int) -> None:
        self.length, self.stride = lines.length, lines.inner
        self.start, self.own, self.type, self.across = start, own, type, across
        self.lanes = own.lanes if across else vector_lanes(type)

    def __iter__(self) -> Iterator[tuple[Span, Span]]:
        """Each vector's place in the tensor, and its place along the line."""
        for along in spans(self.length, 1 if self.across else self.lanes):
            if self.across:
                yield self.own.at(self.start + along.start * self.stride), along
            else:
                yield along.at(self.start + along.start), along

    def sums(
        self, count: int, terms: Callable[[Span, Span], Sequence[Value]], fetches: Sequence[Pointer] = ()
    ) -> list[Value]:
        """The sums of `count` terms over the line, in float64 so that no length makes them stall.

        Memory would idle meanwhile, so the next line of each tensor in `fetches` is sent for.
        """
        totals = [Variable(constant(0, float64, self.lanes)) for _ in range(count)]
        for span, along in self:
            for pointer in fetches:
                for ahead in range(0, self.lanes, 64 // pointer.type.size):
                    (pointer + span.start + (self.lanes if self.across else self.length) + ahead).prefetch(2)
            for total, term in zip(totals, terms(span, along), strict=True):
                total.value += span.keep(term).to(float64)
        return [total.value if self.across else lane_sum(total.value) for total in totals]

    def largest(self, source: Pointer) -> Value:
        """The largest element that is not NaN."""
        best = Variable(constant(-math.inf, self.type, self.lanes))
        for span, _ in self:
            best.value = at_least(best.value, span.keep(source[span], -math.inf))
        return best.value if self.across else fold(at_least, best.value)

    def picked(self, source: Pointer, positions: Value, mask: Value) -> Value:
        """The element at a position of each line, or zero where `mask` is false."""
        return source.gather(self.own.at(self.start).positions + positions * self.stride, mask)


def each_line(lines: Lines, element: Type, across: int) -> Iterator[Line]:
    """This task's lines."""
    first, type = task() * lines.block, element.computed
    for unit in loop(first, at_most(first + lines.block, lines.units)):
        if not across:
            yield Line(lines, unit * lines.length, Span(unit, 1), type, across)
            continue
        outer, strip = divide(unit, lines.strips)
        for columns in spans(at_most(lines.width, lines.inner - strip * lines.width), across * vector_lanes(type)):
            column = strip * lines.width + columns.start
            own = columns.at(outer * lines.inner + column)
            yield Line(lines, outer * lines.length * lines.inner + column, own, type, across)
