"""A recurrent cell over time: at each step, the hidden state's product and then one pass of gate arithmetic.

A weight that fits a core's cache is packed once, and each task takes some sequences through all the steps with no
waiting. A larger one is shared out among the threads by the matmul kernel, a step at a time.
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
    kernel,
    loop,
    select,
    spans,
    task,
    vector_lanes,
    when,
)
from rushlight.kernels.cpu import matmul
from rushlight.kernels.cpu.iteration import GRAIN, ceiling, even_block
from rushlight.kernels.cpu.packing import pack_panels
from rushlight.kernels.cpu.tiles import TILE_ROWS, Rows, multiply, panel_width
from rushlight.runtime.launch import Preparable, Run, prepare, prepare_brief
from rushlight.runtime.layouts import Layout
from rushlight.runtime.pool import get_num_threads
from rushlight.runtime.storage import Storage

_SMALL_WEIGHT_BYTES = 512 << 10


class Sequences(Record):
    """Tensors are [time, batch, size] or [time, batch, gates * size]. A task takes a block of the batch."""

    count: Field
    batch: Field
    size: Field
    reverse: Field
    block: Field


def _either(condition: Value, first: Pointer, second: Pointer) -> Pointer:
    return Pointer.at(select(condition, first.address, second.address), first.type)


class _Step:
    """This task's share of one step. `row` is its first sequence, and `now` and `before` count rows of all times."""

    def __init__(self, work: Sequences, number: Value, gates: int, element: Type) -> None:
        self.size, self.width, self.gates, self.element = work.size, gates * work.size, gates, element
        self.row = task() * work.block
        self.rows = at_most(work.block, work.batch - self.row)
        self.now = select(work.reverse != 0, work.count - 1 - number, number) * work.batch + self.row
        self.before = self.now + select(work.reverse != 0, work.batch, -work.batch)

    def __iter__(self) -> Iterator[tuple[Span, list[Span]]]:
        """Each vector's place among this step's states, and its places among the gates."""
        for row in loop(self.rows):
            for span in spans(self.size, vector_lanes(self.element)):
                first = row * self.width + span.start
                yield span.at(row * self.size + span.start), [span.at(first + n * self.size) for n in range(self.gates)]


@kernel
def pack(
    depth: Index,
    columns: Index,
    depth_stride: Index,
    column_stride: Index,
    panels: Pointer,
    weight: Pointer,
    *,
    element: Type,
) -> None:
    pack_panels(panels, weight, (depth_stride, column_stride), depth, columns)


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
            targets, sources = Rows(product, step.width), Rows(old_hidden, step.size)
            multiply(targets, sources, panels, step.rows, step.width, step.size, initial=Rows(bias), height=height)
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
    """Steps are counted from the end. Without `panels`, the caller follows each with its product."""
    for number in loop(first, last):
        step = _Step(work, work.count - 1 - number, gates, element)
        own, now, wide = step.row * step.size, step.now * step.size, step.now * step.width
        for_next_carry = _either(number == 0, for_last, for_carry) + own
        for place, shares in step:
            upstream = (for_output + now)[place] + select(number == 0, 0, (for_hidden + own)[place])
            saved = [(each + wide)[share] for each in (fed, recurrent) for share in shares]
            (for_carry + own)[place], *found = cell(upstream, for_next_carry[place], (carries + now)[place], *saved)
            places = [(each + wide, share) for each in (for_fed, for_recurrent) for share in shares]
            for (target, share), value in zip(places, found):
                target[share] = value
        with when(panels.address != 0):
            sources = Rows(_either(for_recurrent.address == 0, for_fed, for_recurrent) + wide, step.width)
            multiply(
                Rows(for_hidden + own, step.size), sources, panels, step.rows, step.size, step.width, height=height
            )


class _Plan:
    """What both directions share. `right` is the weight as the right operand of a step's product."""

    def __init__(self, chosen: Any, fed: Layout, right: Layout, bias: Layout | None, cell: Any, reverse: bool) -> None:
        (self.count, batch, width), (depth, columns), element = fed.shape, right.shape, fed.dtype.element
        size, work = min(depth, columns), self.count * batch * right.numel
        self.is_whole = right.nbytes <= _SMALL_WEIGHT_BYTES and self.count > 1
        if self.is_whole:
            block = even_block(batch, min(48, ceiling(batch, get_num_threads() if work > 1 << 18 else 1)))
            self.panel_bytes = ceiling(columns, panel_width(element)) * panel_width(element) * depth * element.size
            self.pack = prepare_brief(pack, depth, columns, *right.strides, element=element)
        else:
            block = even_block(batch, GRAIN // (2 * width))
            self.product = matmul.plan(fed.new((batch, columns)), fed.new((batch, depth)), right, bias)
        table = Sequences(count=self.count, batch=batch, size=size, reverse=reverse, block=block).table()
        fixed = {"element": element, "cell": cell, "gates": width // size, "height": 1 if block == 1 else TILE_ROWS}
        self.steps = prepare(chosen, ceiling(batch, block), table, **fixed)
        self.times = range(self.count)[:: -1 if reverse else 1]
        self.state_bytes, self.gate_bytes = batch * size * element.size, batch * width * element.size

    def run_whole(self, weight: int, arguments: Sequence[Any]) -> None:
        panels = Storage(self.panel_bytes)
        self.pack(panels.address, weight)
        self.steps(0, self.count, panels.address, *arguments)

    def product_by(self, weight: int) -> tuple[Run, int, Storage | None]:
        """A step's product, the address of its right operand, and the memory that must outlive it."""
        if not isinstance(self.product, Preparable) or self.count == 1:
            return self.product, weight, None
        panels = self.product.prepare(weight)
        return self.product.prepared, panels.address, panels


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
        if planned.is_whole:
            return planned.run_whole(weight, arguments)
        product, right, _panels = planned.product_by(weight)
        for number, time in enumerate(planned.times):
            product(recurrent + (0 if hiddens is None else time * planned.gate_bytes), hidden, right, bias)
            planned.steps(number, number + 1, None, *arguments)
            hidden = output + time * planned.state_bytes

    return run


def plan_backward(fed: Layout, weight: Layout, cell: Callable[..., Any], reverse: bool) -> Run:
    """The run takes the tensors of `backward`, and then the weight."""
    planned = _Plan(backward, fed, weight.new(weight.shape), None, cell, reverse)

    def run(*everything: Any) -> None:
        *arguments, weight = everything
        if planned.is_whole:
            return planned.run_whole(weight, arguments)
        for_fed, for_hidden, _, for_recurrent = arguments[:4]
        product, right, _panels = planned.product_by(weight)
        for number, time in enumerate(reversed(planned.times)):
            planned.steps(number, number + 1, None, *arguments)
            product(for_hidden, (for_recurrent or for_fed) + time * planned.gate_bytes, right, None)

    return run
