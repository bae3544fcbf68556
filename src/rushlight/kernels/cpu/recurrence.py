"""A recurrent cell over time: at each step, the hidden state's product and then one pass of gate arithmetic.

The weight is packed once. If it fits a core's cache, or the batch is large, each task takes some sequences through all
the steps with no waiting. Otherwise the tasks share out the hidden units, a step at a time; both ways give the same
bits. Too few steps to repay packing use the matmul kernel.
"""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence
from typing import Any

from rushlight.codegen import (
    Field,
    Index,
    Pointer,
    Record,
    Span,
    Type,
    Value,
    at_most,
    blocks,
    index,
    kernel,
    loop,
    select,
    spans,
    task,
    vector_lanes,
    when,
)
from rushlight.kernels.cpu import matmul
from rushlight.kernels.cpu.iteration import GRAIN, ceiling, divide, even_block
from rushlight.kernels.cpu.packing import pack_panels
from rushlight.kernels.cpu.tiles import TILE_ROWS, Prefetcher, Rows, multiply, panel_width, shifted
from rushlight.runtime.launch import Run, prepare
from rushlight.runtime.layouts import Layout
from rushlight.runtime.pool import get_num_threads
from rushlight.runtime.storage import Storage

_SMALL_WEIGHT_BYTES, _LEAST_PACKED_STEPS, _MANY_ROWS = 512 << 10, 8, 12
_DEPTH_BYTES, _GROUP_BYTES = 2048, 256


class Sequences(Record):
    """Tensors are [time, batch, size] or [time, batch, gates * size]. A task takes a block of rows and one of units.

    The weight is packed in `segments`: one for each gate if the units are shared out and make its columns.
    """

    count: Field
    batch: Field
    size: Field
    reverse: Field
    row_block: Field
    unit_block: Field
    unit_blocks: Field
    segments: Field
    segment_room: Field
    depth: Field
    columns: Field
    depth_block: Field
    group: Field


def _either(condition: Value, first: Pointer, second: Pointer) -> Pointer:
    return Pointer.at(select(condition, first.address, second.address), first.type)


class _Step:
    """This task's share of one step. `row` is its first sequence; `before`, `now` and `after` are rows of all times."""

    def __init__(self, work: Sequences, number: Value, gates: int, element: Type) -> None:
        self.work, self.size, self.width, self.gates, self.element = work, work.size, gates * work.size, gates, element
        row, unit = divide(task(), work.unit_blocks)
        self.row, self.unit = row * work.row_block, unit * work.unit_block
        self.rows = at_most(work.row_block, work.batch - self.row)
        self.units = at_most(work.unit_block, work.size - self.unit)
        self.now = select(work.reverse != 0, work.count - 1 - number, number) * work.batch + self.row
        onward = select(work.reverse != 0, -work.batch, work.batch)
        self.before, self.after = self.now - onward, self.now + onward

    def __iter__(self) -> Iterator[tuple[Span, list[Span]]]:
        """Each vector's place among this step's states, and its places among the gates."""
        for row in loop(self.rows):
            for span in spans(self.units, vector_lanes(self.element)):
                unit = self.unit + span.start
                shares = [span.at(row * self.width + gate * self.size + unit) for gate in range(self.gates)]
                yield span.at(row * self.size + unit), shares

    def multiply(self, out: Rows, left: Rows, panels: Pointer, bias: Pointer, height: int) -> None:
        """This task's columns of a product by the weight, a group of panels at a time."""
        work, width, ahead = self.work, panel_width(self.element), Prefetcher()
        columns = select(work.unit_blocks > 1, self.units, work.columns)
        for segment in loop(work.segments):
            for start, depth in blocks(work.depth, work.depth_block):
                for column, count in blocks(columns, work.group):
                    place = segment * work.columns + self.unit + column
                    group = panels + (segment * work.segment_room + (self.unit + column) * work.depth + start * width)
                    with when(column + count < columns):
                        ahead.want(group + count * work.depth, depth * width, work.group // width, work.depth * width)
                    results = Rows(out.start + place, out.stride)
                    multiply(
                        *(results, Rows(left.start + start, left.stride), group, self.rows, count, depth),
                        initial=results.or_at_first(start == 0, Rows(shifted(bias, place))),
                        panel_stride=work.depth * width,
                        ahead=ahead,
                        height=height,
                    )


@kernel
def pack(
    work: Sequences, depth_stride: Index, column_stride: Index, panels: Pointer, weight: Pointer, *, element: Type
) -> None:
    segment, group = divide(task(), (work.columns + work.group - 1) // work.group)
    column, strides = group * work.group, (depth_stride, column_stride)
    source = weight + (segment * work.columns + column) * column_stride
    target = panels + (segment * work.segment_room + column * work.depth)
    pack_panels(target, source, strides, work.depth, at_most(work.group, work.columns - column))


@kernel
def forward(
    work: Sequences,
    first: Index,
    last: Index,
    panels: Pointer,
    output: Pointer,
    state: Pointer,
    hiddens: Pointer,
    carries: Pointer,
    recurrent: Pointer,
    fed: Pointer,
    hidden: Pointer,
    carry: Pointer,
    bias: Pointer,
    *,
    element: Type,
    cell: Callable[..., Any],
    gates: int,
    height: int,
) -> None:
    """Steps `first` to `last`. Without `panels` the product is already there, and without `hiddens` nothing is kept."""
    for number in loop(first, last):
        step, keeps = _Step(work, number, gates, element), hiddens.address != 0
        own, now = step.row * step.size, step.now * step.size
        old_hidden = _either(number == 0, hidden + own, output + step.before * step.size)
        old_carry = _either(number == 0, carry, state) + own
        given, product = fed + step.now * step.width, recurrent + select(keeps, step.now, step.row) * step.width
        with when(panels.address != 0):
            step.multiply(Rows(product, step.width), Rows(old_hidden, step.size), panels, bias, height)
        for place, shares in step:
            carried = old_carry[place]
            with when(keeps):
                (hiddens + now)[place], (carries + now)[place] = old_hidden[place], carried
            results = cell(carried, *(each[share] for each in (given, product) for share in shares))
            (output + now)[place], (state + own)[place] = results


@kernel
def backward(
    work: Sequences,
    first: Index,
    last: Index,
    panels: Pointer,
    for_fed: Pointer,
    for_hidden: Pointer,
    for_carry: Pointer,
    for_recurrent: Pointer,
    for_output: Pointer,
    for_last: Pointer,
    fed: Pointer,
    recurrent: Pointer,
    carries: Pointer,
    *,
    element: Type,
    cell: Callable[..., Any],
    gates: int,
    height: int,
) -> None:
    """Steps are counted from the end. Given `panels`, each starts with the last one's product, so one more is run."""
    for number in loop(first, last):
        step = _Step(work, work.count - 1 - number, gates, element)
        own, now, wide = step.row * step.size, step.now * step.size, step.now * step.width
        with when((panels.address != 0) & (number > 0)):
            sources = _either(for_recurrent.address == 0, for_fed, for_recurrent) + step.after * step.width
            no_bias = Pointer.at(index(0), element)
            step.multiply(Rows(for_hidden + own, step.size), Rows(sources, step.width), panels, no_bias, height)
        with when(number < work.count):
            for_next_carry = _either(number == 0, for_last, for_carry) + own
            for place, shares in step:
                upstream = (for_output + now)[place] + select(number == 0, 0, (for_hidden + own)[place])
                saved = [(each + wide)[share] for each in (fed, recurrent) for share in shares]
                (for_carry + own)[place], *found = cell(upstream, for_next_carry[place], (carries + now)[place], *saved)
                places = [(each + wide, share) for each in (for_fed, for_recurrent) for share in shares]
                for (target, share), value in zip(places, found):
                    target[share] = value


class _Plan:
    """What both directions share. `right` is the weight as the right operand of a step's product."""

    def __init__(self, chosen: Any, fed: Layout, right: Layout, bias: Layout | None, cell: Any, reverse: bool) -> None:
        (self.count, batch, width), (depth, columns), element = fed.shape, right.shape, fed.dtype.element
        size, panel, is_small = min(depth, columns), panel_width(element), right.nbytes <= _SMALL_WEIGHT_BYTES
        threads = get_num_threads() if self.count * batch * right.numel > 1 << 18 else 1
        self.packs = self.count >= (2 if is_small else _LEAST_PACKED_STEPS)
        work = Sequences(count=self.count, batch=batch, size=size, reverse=reverse, depth=depth, unit_block=size)
        if not self.packs:
            work.row_block = even_block(batch, GRAIN // (2 * width))
            self.product = matmul.plan(fed.new((batch, columns)), fed.new((batch, depth)), right, bias)
        elif is_small or batch >= _MANY_ROWS * threads:
            work.row_block = even_block(batch, min(96, ceiling(batch, threads)))
        else:
            work.row_block, work.unit_block = batch, even_block(size, ceiling(size, threads), panel)
        work.unit_blocks = ceiling(size, work.unit_block)
        work.segments = columns // size if work.unit_blocks > 1 else 1
        work.columns, work.depth_block = columns // work.segments, even_block(depth, _DEPTH_BYTES // element.size, 16)
        work.group = ceiling(work.columns if is_small else _GROUP_BYTES // element.size, panel) * panel
        work.segment_room = ceiling(work.columns, panel) * panel * depth
        self.is_whole, self.panel_bytes = work.unit_blocks == 1, work.segments * work.segment_room * element.size
        if self.packs:
            tasks = work.segments * ceiling(work.columns, work.group)
            self.pack = prepare(pack, tasks, work.table(), *right.strides, element=element)
        height, tasks = 1 if work.row_block == 1 else TILE_ROWS, ceiling(batch, work.row_block) * work.unit_blocks
        self.steps = prepare(
            chosen, tasks, work.table(), element=element, cell=cell, gates=width // size, height=height
        )
        self.times = range(self.count)[:: -1 if reverse else 1]
        self.state_bytes, self.gate_bytes = batch * size * element.size, batch * width * element.size

    def run_packed(self, weight: int, steps: int, arguments: Sequence[Any]) -> None:
        panels, stretch = Storage(self.panel_bytes), steps if self.is_whole else 1
        self.pack(panels.address, weight)
        for first in range(0, steps, stretch):
            self.steps(first, first + stretch, panels.address, *arguments)


def plan(fed: Layout, weight: Layout, bias: Layout | None, cell: Callable[..., Any], reverse: bool) -> Run:
    """All are contiguous. The run takes the tensors of `forward`, with the weight before the bias."""
    width, size = weight.shape
    planned = _Plan(forward, fed, weight.viewed((size, width), (1, size)), bias, cell, reverse)

    def run(output: int, state: int, hiddens: Any, carries: Any, recurrent: Any, *operands: Any) -> None:
        fed, hidden, carry, weight, bias = operands
        if hiddens is None:
            spare = Storage(planned.gate_bytes)
            recurrent = spare.address
        arguments = output, state, hiddens, carries, recurrent, fed, hidden, carry, bias
        if planned.packs:
            return planned.run_packed(weight, planned.count, arguments)
        for number, time in enumerate(planned.times):
            planned.product(recurrent + (0 if hiddens is None else time * planned.gate_bytes), hidden, weight, bias)
            planned.steps(number, number + 1, None, *arguments)
            hidden = output + time * planned.state_bytes

    return run


def plan_backward(fed: Layout, weight: Layout, cell: Callable[..., Any], reverse: bool) -> Run:
    """The run takes the tensors of `backward`, and then the weight."""
    planned = _Plan(backward, fed, weight.new(weight.shape), None, cell, reverse)

    def run(*everything: Any) -> None:
        *arguments, weight = everything
        if planned.packs:
            return planned.run_packed(weight, planned.count + 1, arguments)
        for_fed, for_hidden, _, for_recurrent = arguments[:4]
        for number, time in enumerate(reversed(planned.times)):
            planned.steps(number, number + 1, None, *arguments)
            planned.product(for_hidden, (for_recurrent or for_fed) + time * planned.gate_bytes, weight, None)

    return run
