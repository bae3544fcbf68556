"""Weights packed for vectors that run across filters: panels whose rows go over (channel, tap)."""

from __future__ import annotations

from collections.abc import Hashable
from typing import Any, NamedTuple

from rushlight.codegen import (
    Field,
    Index,
    Pointer,
    Record,
    Span,
    Type,
    at_most,
    branches,
    int64,
    kernel,
    loop,
    spans,
    subroutine,
    task,
    vector_lanes,
)
from rushlight.kernels.cpu.convolution.geometry import Problem, grid
from rushlight.kernels.cpu.convolution.lanes import rows_to_lanes
from rushlight.kernels.cpu.iteration import GRAIN, ceiling, divide, even_block
from rushlight.kernels.cpu.tiles import LINE_BYTES, panel_width
from rushlight.runtime.launch import Run, prepare
from rushlight.runtime.storage import Storage


class Packing(NamedTuple):
    """How to make a form of the weight. `pack` takes the form's address and the weight's."""

    pack: Run
    nbytes: int
    form: Hashable

    def packed(self, weight: int) -> Storage:
        storage = Storage(self.nbytes)
        self.pack(storage.address, weight)
        return storage

    def then(self, run: Run) -> Run:
        """Make a run that reads the form take the weight itself."""

        def chained(out: int, source: int, weight: int, *rest: Any) -> int | None:
            storage = self.packed(weight)
            return run(out, source, storage.address, *rest)

        return chained


class Method(NamedTuple):
    """Runs of (out, source, weight, bias, epilogue). If there is a `packing`, `prepared` takes its form instead."""

    plain: Run
    prepared: Run
    packing: Packing | None = None


class Panels(Record):
    """A task of `pack` does one block of channels of one panel."""

    channels: Field
    filters: Field
    taps: Field
    filter_stride: Field
    channel_stride: Field
    width: Field
    count: Field
    places: Field
    block: Field
    blocks: Field

    @staticmethod
    def of(problem: Problem) -> Panels:
        width = even_block(problem.filters, panel_width(problem.element), problem.lanes)
        panels = Panels(channels=problem.channels, filters=problem.filters, taps=problem.taps, width=width)
        panels.filter_stride, panels.channel_stride = problem.weight_strides
        panels.count = ceiling(problem.filters, width)
        panels.block = even_block(problem.channels, 2 * GRAIN // (width * problem.taps))
        panels.blocks = ceiling(problem.channels, panels.block)
        panels.places = grid((panels.block * problem.taps, width))
        return panels

    def offset(self, group: Any, filter: Any, channel: Any) -> Any:
        """Of a channel's rows, in the panel that starts with this filter."""
        return ((group * self.count * self.width + filter) * self.channels + channel * self.width) * self.taps


@subroutine
def pack_block(
    panels: Panels,
    packed: Pointer,
    weight: Pointer,
    group: Index,
    filter: Index,
    first: Index,
    channels: Index,
    *,
    element: Type,
) -> None:
    """Pack up to a block of channels, of the panel that starts with this filter."""
    lanes, taps, places = vector_lanes(element), panels.taps, Pointer.at(panels.places, int64)
    filters, stride = at_most(panels.width, panels.filters - filter), panels.filter_stride
    weight += group * panels.filters * panels.channels * taps + filter * stride + first * panels.channel_stride
    for by_filters in branches(panels.channel_stride == taps):
        if by_filters:
            rows_to_lanes(packed, places, weight, stride, filters, channels * taps, element=element)
            continue
        for channel in loop(channels):
            rows, source = packed + channel * taps * panels.width, weight + channel * panels.channel_stride
            for offset in loop(0, filters * taps, LINE_BYTES // element.size):
                (source + (4 * panels.channel_stride + offset)).prefetch(2)
            for pointwise in branches(taps == 1):
                if pointwise:
                    for span in spans(filters, lanes):
                        rows[Span(span.start, lanes)] = source[span]
                else:
                    rows_to_lanes(rows, places, source, stride, filters, taps, element=element)


@kernel
def pack(panels: Panels, packed: Pointer, weight: Pointer, *, element: Type) -> None:
    rest, block = divide(task(), panels.blocks)
    group, panel = divide(rest, panels.count)
    filter, first = panel * panels.width, block * panels.block
    channels, rows = at_most(panels.block, panels.channels - first), packed + panels.offset(group, filter, first)
    pack_block(panels, rows, weight, group, filter, first, channels, element=element)


def packing_of(problem: Problem) -> Packing:
    panels, element = Panels.of(problem), problem.element
    run = prepare(pack, problem.groups * panels.count * panels.blocks, panels.table(), element=element)
    form = "panels", problem.groups, problem.channels, problem.filters, problem.taps, problem.transposed
    return Packing(run, panels.offset(problem.groups, 0, 0) * element.size, form)
