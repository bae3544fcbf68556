"""Weighted sums of picked elements, which is what resampling an image comes to.

A source is [tables, channels, size, inner] and a result [tables, channels, outputs, inner]. Indices and weights are
[tables, taps, outputs]. All are contiguous, and an index out of range picks zero.
"""

from __future__ import annotations

import math
from collections.abc import Iterator
from typing import Any

from rushlight.codegen import (
    Address,
    Field,
    Pointer,
    Record,
    Span,
    Type,
    Value,
    Variable,
    at_most,
    branches,
    constant,
    fma,
    int64,
    kernel,
    loop,
    select,
    spans,
    task,
    vector_lanes,
    when,
)
from rushlight.kernels.cpu.iteration import GRAIN, ceiling, divide, even_block
from rushlight.runtime.launch import Run, prepare
from rushlight.runtime.layouts import Layout


class Taps(Record):
    """A task takes a block of one table's channels and a block of its outputs."""

    channels: Field
    size: Field
    inner: Field
    taps: Field
    outputs: Field
    channel_block: Field
    channel_blocks: Field
    output_block: Field
    output_blocks: Field


class _Share:
    """This task's outputs, and where its table starts."""

    def __init__(self, taps: Taps, indices: Pointer) -> None:
        rest, block = divide(task(), taps.output_blocks)
        self.table, self.channel_block = divide(rest, taps.channel_blocks)
        self.taps, self.indices, self.first = taps, indices, block * taps.output_block
        self.count, self.size = at_most(taps.output_block, taps.outputs - self.first), taps.size
        self.start = self.table * taps.taps * taps.outputs + self.first

    def planes(self) -> Iterator[tuple[Value, Value]]:
        """Where each channel starts in the source, and where its share starts in the result."""
        taps, first = self.taps, self.channel_block * self.taps.channel_block
        for channel in loop(first, at_most(first + taps.channel_block, taps.channels)):
            plane = self.table * taps.channels + channel
            yield plane * self.size * taps.inner, (plane * taps.outputs + self.first) * taps.inner

    def rows(self, step: int = 1) -> Iterator[Value]:
        """Where each tap's share starts in the indices and the weights."""
        outputs = self.taps.outputs
        return loop(self.start, self.start + self.taps.taps * outputs, step * outputs)

    def index(self, row: Value, place: Value | Span) -> tuple[Value, Value]:
        """An entry of the indices, and whether it is in range."""
        index, unsigned = (self.indices + row)[place], self.indices.type.unsigned
        return index.to(int64), index.view(unsigned) < self.size.to(unsigned)


@kernel
def gather_elements(
    taps: Taps, result: Pointer, source: Pointer, weights: Pointer, indices: Address, *, element: Type, index_type: Type
) -> None:
    """Where `inner` is 1, vectors run along the outputs."""
    share = _Share(taps, indices.cast(index_type))
    for read, written in share.planes():
        for span in spans(share.count, vector_lanes(element)):
            total = Variable(constant(-0.0, element, span.lanes))
            for row in share.rows():
                index, holds = share.index(row, span)
                picked = (source + read).gather(index, holds & span.exists)
                total.value = fma(picked, (weights + row)[span], total.value)
            (result + written)[span] = total.value


@kernel
def gather_rows(
    taps: Taps,
    result: Pointer,
    source: Pointer,
    weights: Pointer,
    indices: Address,
    *,
    element: Type,
    index_type: Type,
    group: int,
) -> None:
    """Vectors run along `inner`. Each pass over an output row adds a `group` of taps, which divides their count."""
    share, inner, outputs = _Share(taps, indices.cast(index_type)), taps.inner, taps.outputs
    for read, written in share.planes():
        for output in loop(share.count):
            target = result + written + output * inner
            for row in share.rows(group):
                picks = []
                for tap in range(group):
                    (index, holds), weight = (
                        share.index(row + tap * outputs, output),
                        weights[row + tap * outputs + output],
                    )
                    picks.append((holds, source + read + select(holds, index, 0) * inner, weight))
                for first in branches(row == share.start):
                    for span in spans(inner, vector_lanes(element)):
                        total = constant(-0.0, element) if first else target[span]
                        for holds, picked, weight in picks:
                            total = fma(select(holds, picked[span], 0), weight, total)
                        target[span] = total


@kernel
def scatter_taps(
    taps: Taps,
    result: Pointer,
    grad: Pointer,
    weights: Pointer,
    indices: Address,
    *,
    element: Type,
    index_type: Type,
    wide: bool,
) -> None:
    """The transpose of gathering. A task has all the outputs of its channels, and `inner` is 1 unless `wide`."""
    share, lanes, inner = _Share(taps, indices.cast(index_type)), vector_lanes(element), taps.inner if wide else 1
    for written, read in share.planes():
        for span in spans(share.size * inner, lanes):
            (result + written)[span] = 0
        for row in share.rows():
            for output in loop(share.count):
                (index, holds), weight = share.index(row, output), weights[row + output]
                target, source = result + written + index * inner, grad + read + output * inner
                with when(holds):
                    for span in spans(inner, lanes if wide else 1):
                        target[span] = fma(source[span], weight, target[span])


@kernel
def weigh_taps(
    taps: Taps, result: Pointer, source: Pointer, grad: Pointer, indices: Address, *, element: Type, index_type: Type
) -> None:
    """The weights' gradient, where `inner` is 1. A task has all the channels of its outputs."""
    share = _Share(taps, indices.cast(index_type))
    for row in share.rows():
        for span in spans(share.count, vector_lanes(element)):
            (index, holds), total = share.index(row, span), Variable(constant(0, element, span.lanes))
            for read, written in share.planes():
                picked = (source + read).gather(index, holds & span.exists)
                total.value = fma(picked, (grad + written)[span], total.value)
            (result + row)[span] = total.value


def plan(action: str, source: Layout, indices: Layout) -> Run:
    """`action` is "gather", "scatter" or "weigh"."""
    (tables, channels, size, inner), (_, count, outputs) = source.shape, indices.shape
    # A block of a table should stay in the cache from channel to channel.
    output_block = even_block(outputs, outputs if action == "scatter" else 1024 if inner == 1 else GRAIN // inner)
    channel_block = even_block(channels, channels if action == "weigh" else GRAIN // (output_block * inner))
    taps = Taps(
        channels=channels,
        size=size,
        inner=inner,
        taps=count if outputs else 0,
        outputs=outputs,
        channel_block=channel_block,
        channel_blocks=max(1, ceiling(channels, channel_block)),
        output_block=output_block,
        output_blocks=max(1, ceiling(outputs, output_block)),
    )
    tasks = tables * taps.channel_blocks * taps.output_blocks
    types: dict[str, Any] = {"element": source.dtype.element, "index_type": indices.dtype.element}
    if action == "weigh":
        return prepare(weigh_taps, tasks, taps.table(), **types)
    if action == "scatter":
        return prepare(scatter_taps, tasks, taps.table(), **types, wide=inner > 1)
    if inner == 1:
        return prepare(gather_elements, tasks, taps.table(), **types)
    return prepare(gather_rows, tasks, taps.table(), **types, group=math.gcd(count, 4))
