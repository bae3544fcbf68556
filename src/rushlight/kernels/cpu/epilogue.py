"""Elementwise work done on a heavy kernel's result, block by block, while each block is still in the cache.

The heavy kernel takes the address of an epilogue: a subroutine's entry and then its arguments. So neither has to be
compiled again for the other. The epilogue's tensors are laid out exactly as the result is.
"""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any

from rushlight.codegen import (
    Arguments,
    Index,
    Indices,
    Operand,
    Table,
    at_most,
    int64,
    kernel,
    loop,
    subroutine,
    task,
    when,
)
from rushlight.codegen.system import call_c
from rushlight.kernels.cpu.iteration import GRAIN, Axis, Port, Stream, ceiling
from rushlight.kernels.cpu.pointwise import apply
from rushlight.kernels.formulas import Described, Formula
from rushlight.runtime.launch import Run, prepare
from rushlight.runtime.layouts import Layout


def finish(epilogue: Indices, offset: Operand, stride: Operand, rows: Operand, length: Operand) -> None:
    """Say that `rows` runs of `length` elements, `stride` apart from `offset` into the result, are final.

    A kernel says so exactly once for each element, and does not touch it again. A null epilogue does nothing.
    """
    with when(epilogue.address != 0):
        call_c(epilogue[0], int64, epilogue + 1, offset, stride, rows, length)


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
) -> None:
    arguments = Arguments(words)
    ports = [Port(stream, arguments) for stream in streams]
    for row in loop(rows):
        starts: list[Operand] = [0 if stream.access == "broadcast" else offset + row * stride for stream in streams]
        apply(formula, streams, ports, starts, [1] * len(ports), length)


@kernel
def _everywhere(size: Index, epilogue: Indices) -> None:
    finish(epilogue, task() * GRAIN, 0, 1, at_most(GRAIN, size - task() * GRAIN))


def afterwards(run: Run, out: Layout) -> Run:
    """Give a run that cannot finish its own blocks a last argument, the epilogue, which then makes a second pass."""
    second = prepare(_everywhere, ceiling(out.numel, GRAIN), out.numel)
    return lambda *arguments: run(*arguments[:-1]) or second(arguments[-1])


def plan(formula: Formula, outputs: Sequence[Layout], operands: Sequence[Described]) -> Callable[..., Table]:
    """A function from the outputs' addresses and the operands to an epilogue.

    Each tensor has one element or the result's layout, and each number is a float.
    """
    everything = [*outputs, *operands]
    axis = Axis(2, tuple(int(isinstance(each, Layout) and each.numel > 1) for each in everything))
    wanted = [*(output.dtype.element for output in outputs), *formula.types]
    streams = tuple(Stream.of(each, axis, number, type) for number, (each, type) in enumerate(zip(everything, wanted)))
    entry = _runs.compile(formula=formula, streams=streams).address
    reals = [number for number, stream in enumerate(streams, 1) if stream.access == "real"]

    def bind(*arguments: Any) -> Table:
        table = Table([entry, *[0 if number in reals else each or 0 for number, each in enumerate(arguments, 1)]])
        for number in reals:
            memoryview(table.words).cast("B").cast("d")[number] = arguments[number - 1]
        return table

    return bind
