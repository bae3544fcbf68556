"""The generated kernel that takes each row through several formulas and folds before it starts on the next."""

from __future__ import annotations

import math
from collections.abc import Sequence

from rushlight.codegen import (
    Arguments,
    Index,
    Indices,
    Span,
    Value,
    Variable,
    at_most,
    constant,
    halves,
    kernel,
    loop,
    scratch,
    spans,
    task,
    uint8,
)
from rushlight.codegen.parameters import Table
from rushlight.kernels.cpu.iteration import (
    GRAIN,
    Axes,
    Port,
    adapted,
    ceiling,
    even_block,
    lanes_for,
    runs,
    table_of,
)
from rushlight.kernels.cpu.pointwise import apply
from rushlight.kernels.formulas import Fold, Formula, Stage, State
from rushlight.kernels.stages import Code, describe_stages
from rushlight.runtime.launch import Run, prepare
from rushlight.runtime.layouts import collapse, memory_order

MOST_SCRATCH_BYTES = math.inf


def _fold_row(formula: Formula, fold: Fold, places: Sequence[tuple[Port, Value, Value]], length: Value) -> None:
    outputs = len(places) - len(formula.types) - formula.takes_position
    initial, lanes = fold.initial(formula.folded_type), lanes_for(formula.types)
    states = [Variable(constant(number, type, lanes)) for number, type in initial]
    for span in spans(length, lanes):
        elements = formula([port.load(offset, stride, span) for port, offset, stride in places[outputs:]])
        elements = [span.keep(each.to(type), number) for each, (number, type) in zip(elements, initial)]
        for state, merged in zip(states, fold.merge([state.value for state in states], elements)):
            state.value = merged
    folded: State = [state.value for state in states]
    while folded[0].lanes > 1:
        folded = fold.merge(*zip(*map(halves, folded)))
    for (port, offset, stride), result in zip(places[:outputs], fold.finish(folded, length)):
        port.store(offset, stride, Span(0, 1), result)


@kernel
def staged(
    outer: Index, inner: Indices, rows: Index, block: Index, arguments: Arguments, *, stages: tuple[Code, ...]
) -> None:
    """`outer` walks the ports from row to row. `inner` has each port's stride in a row, then each stage's length."""
    ports = [Port(stream, arguments) for stage in stages for stream in stage.streams]
    private = [each for stage in stages for each in stage.private]
    for port, is_private in zip(ports, private):
        if is_private:  # its argument is an offset
            port.pointer = (scratch(uint8) + port.address).cast(port.pointer.type)
    axes = Axes(outer, len(ports))
    for starts, count in runs(axes, task() * block, at_most((task() + 1) * block, rows)):
        for row in loop(count):
            steps, first = axes.strides(0), 0
            for number, (formula, fold, streams, _, single) in enumerate(stages):
                own = range(first, first := first + len(streams))
                offsets = [0 if private[each] else starts[each] + row * steps[each] for each in own]
                strides, length = [inner[each] for each in own], inner[len(ports) + number]
                if fold is None:
                    apply(formula, streams, ports[own.start : first], offsets, strides, None if single else length)
                else:
                    _fold_row(formula, fold, list(zip(ports[own.start : first], offsets, strides)), length)  # type: ignore[arg-type]


def plan(stages: Sequence[Stage], scratch_bytes: int) -> Run:
    """The run takes each stage's outputs and operands. For a private one it takes the offset in the scratch."""
    outer = stages[0].layouts[0].shape[:-1]  # type: ignore[union-attr]
    codes, passed, strides, lengths = describe_stages(stages)
    across, rows = [each[:-1] for each in strides], math.prod(outer)
    axes = table_of(collapse(outer, across, memory_order(outer, across)))
    block, inner = even_block(rows, 2 * GRAIN // sum(lengths)), Table([*(each[-1] for each in strides), *lengths])
    run = prepare(staged, ceiling(rows, block), axes, inner, rows, block, scratch=scratch_bytes, stages=codes)
    return adapted(run, passed)
