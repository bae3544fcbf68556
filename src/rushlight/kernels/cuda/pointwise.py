"""The generated kernel that applies a formula to every element. Neighbouring threads take neighbouring elements."""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import Any

from rushlight.codegen import Arguments, Index, Span, when
from rushlight.codegen.gpu import gpu_kernel, grid_thread
from rushlight.kernels.cuda.iteration import Axes, axes_words, blocks_for, by_alignment, widest_lanes
from rushlight.kernels.formulas import Described, Formula
from rushlight.kernels.operands import POSITION, Port, Stream, adapted
from rushlight.runtime.cuda.launch import prepare
from rushlight.runtime.launch import Run
from rushlight.runtime.layouts import Layout, collapse, dense_strides

_WORTH_TWO_LAUNCHES = 1 << 16


@gpu_kernel
def elementwise(
    start: Index,
    stop: Index,
    arguments: Arguments,
    *,
    formula: Formula,
    streams: tuple[Stream, ...],
    rank: int,
    lanes: int,
) -> None:
    axes = Axes(arguments, rank, len(streams))
    ports, number = [Port(stream, arguments) for stream in streams], start + grid_thread() * lanes
    outputs, span = len(ports) - len(formula.types) - formula.takes_position, Span(0, lanes)
    with when(number < stop):
        places = list(zip(ports, axes.offsets(number), axes.strides[0]))
        results = formula([port.load(offset, stride, span) for port, offset, stride in places[outputs:]])
        for (port, offset, stride), result in zip(places[:outputs], results, strict=True):
            port.store(offset, stride, span, result)


def plan(formula: Formula, outputs: Sequence[Layout], operands: Sequence[Described]) -> Run:
    """The operands broadcast to the outputs' shape. The run takes the outputs' addresses, then the operands."""
    shape = outputs[0].shape
    strides = [each.strides_for(shape) if isinstance(each, Layout) else (0,) * len(shape) for each in operands]
    if formula.takes_position:
        strides.append(dense_strides(shape, range(len(shape))))
    return plan_strided(formula, outputs, operands, strides)


def plan_strided(
    formula: Formula, outputs: Sequence[Layout], operands: Sequence[Described], strides: Sequence[Sequence[int]]
) -> Run:
    """`strides` has an entry for each operand and for the position, if the formula takes it. They may be negative."""
    shape, size = outputs[0].shape, math.prod(outputs[0].shape)
    inner, *others = axes = collapse(
        shape, [*(each.strides_for(shape) for each in outputs), *strides], outputs[0].order()
    )
    wanted = zip([*outputs, *operands], [*(output.dtype.element for output in outputs), *formula.types])
    streams = [Stream.of(each, inner, number, type) for number, (each, type) in enumerate(wanted)]
    fixed: dict[str, Any] = {
        "formula": formula,
        "streams": (*streams, *[POSITION] * formula.takes_position),
        "rank": len(axes),
    }

    def between(start: int, stop: int, lanes: int) -> Run:
        blocks = blocks_for((stop - start) // lanes)
        run = prepare(elementwise, outputs[0].device, blocks, start, stop, *axes_words(axes), lanes=lanes, **fixed)
        return adapted(run, streams)

    def planner(lanes: int) -> Run:
        body, rest = between(0, size & -lanes, lanes), between(size & -lanes, size, 1)
        return (lambda *arguments: body(*arguments) or rest(*arguments)) if size % lanes else body

    lanes = widest_lanes(streams, others)
    has_ragged_rows = inner.size % lanes and (others or size < _WORTH_TWO_LAUNCHES)
    return by_alignment(planner, 1 if has_ragged_rows else lanes, streams)
