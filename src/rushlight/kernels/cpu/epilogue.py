"""Elementwise work done on a heavy kernel's result, block by block, while each block is still in the cache.

The heavy kernel takes the address of an epilogue: a subroutine's cell and then its arguments. So neither has to be
compiled again for the other.
"""

from __future__ import annotations

import struct
import sys
from collections.abc import Callable, Sequence
from typing import Any

from rushlight.codegen import (
    Arguments,
    Index,
    Indices,
    Operand,
    Table,
    Value,
    Variable,
    at_most,
    index,
    kernel,
    loop,
    repeat_while,
    select,
    subroutine,
    task,
    when,
)
from rushlight.codegen.system import call_cell
from rushlight.kernels.cpu.iteration import GRAIN, POSITION, Axis, Port, Stream, ceiling, divide
from rushlight.kernels.cpu.pointwise import apply
from rushlight.kernels.cpu.tiles import LINE_BYTES
from rushlight.kernels.formulas import Described, Formula, period_of
from rushlight.runtime.launch import Run, prepare
from rushlight.runtime.layouts import Layout

_MOST_PREFETCHED = 512


def finish(epilogue: Indices, offset: Operand, stride: Operand, rows: Operand, length: Operand) -> None:
    """Say that `rows` runs of `length` elements, `stride` apart from `offset` into the result, are final.

    A kernel says so exactly once for each element, and does not touch it again. A null epilogue does nothing.
    """
    with when(epilogue.address != 0):
        call_cell(epilogue[0], epilogue + 1, offset, stride, rows, length)


@subroutine
def _runs(
    words: Indices,
    offset: Index,
    stride: Index,
    rows: Index,
    length: Index,
    *,
    formula: Formula,
    streams: tuple[Stream, ...],
    periodic: tuple[bool, ...],
) -> None:
    arguments = Arguments(words)
    repeats, count = arguments.index(), arguments.index()
    ports = [Port(stream, arguments) for stream in streams]
    by_column = any(each and stream.access == "contiguous" for each, stream in zip(periodic, streams))

    def piece(start: Value, channel: Operand, length: Value) -> None:
        starts = [
            channel if own else 0 if each.access == "broadcast" else start for each, own in zip(streams, periodic)
        ]
        apply(formula, streams, ports, starts, [1] * len(ports), length)

    walked = [port for port, own in zip(ports, periodic) if port.access == "contiguous" and not own]
    for row in loop(rows):
        start = Variable(offset + row * stride)
        # Runs are too short for the processor to foresee the next. One result and its source are in the cache already.
        for port in walked if len(walked) > 2 else ():
            for ahead in loop(0, at_most(length, _MOST_PREFETCHED), LINE_BYTES // port.pointer.type.size):
                (port.pointer + (start.value + stride + ahead)).prefetch(2)
        if not any(periodic):
            piece(start.value, 0, length)
            continue
        end = start.value + length
        plane, rest = (start.value, index(0)) if by_column else divide(start.value, repeats)
        channel, within = Variable(divide(plane, count)[1]), Variable(rest)
        for _ in repeat_while(lambda: start.value < end):  # noqa: B023
            taken = at_most(end - start.value, count - channel.value if by_column else repeats - within.value)
            piece(start.value, channel.value, taken)
            start.value, within.value = start.value + taken, 0
            channel.value = 0 if by_column else select(channel.value + 1 < count, channel.value + 1, 0)


@kernel
def _everywhere(size: Index, epilogue: Indices) -> None:
    finish(epilogue, task() * GRAIN, 0, 1, at_most(GRAIN, size - task() * GRAIN))


def afterwards(run: Run, out: Layout) -> Run:
    """Give a run that cannot finish its own blocks a last argument, the epilogue, which then makes a second pass."""
    second = prepare(_everywhere, ceiling(out.numel, GRAIN), out.numel)
    return lambda *arguments: run(*arguments[:-1]) or second(arguments[-1])


def plan(formula: Formula, outputs: Sequence[Layout], operands: Sequence[Described]) -> Callable[..., Table]:
    """A function from the outputs' addresses and the operands to an epilogue.

    An operand has one element, or the result's layout, or else the one `period_of` that all such operands share.
    """
    everything, result = [*outputs, *operands], outputs[0]
    periods: list[Any] = [period_of(each, result) if isinstance(each, Layout) else (1, 1) for each in everything]
    periodic = [1 < count < result.numel for _, count in periods]
    period = next((each for each, own in zip(periods, periodic) if own), (1, 1))
    axis = Axis(2, tuple(int(repeats == 1 < count) for repeats, count in periods))
    wanted = [*(output.dtype.element for output in outputs), *formula.types]
    streams = [Stream.of(each, axis, number, type) for number, (each, type) in enumerate(zip(everything, wanted))]
    position = formula.takes_position
    fixed = {"streams": (*streams, *[POSITION] * position), "periodic": (*periodic, *[False] * position)}
    header = [_runs.start(formula=formula, **fixed).cell, *period]
    reals = [number for number, stream in enumerate(streams) if stream.access == "real"]

    def bind(*arguments: Any) -> Table:
        words = [each or 0 for each in arguments]
        for number in reals:
            words[number] = int.from_bytes(struct.pack("d", arguments[number]), sys.byteorder)
        return Table([*header, *(word - (word >> 63 > 0 and 1 << 64) for word in words)])

    return bind
