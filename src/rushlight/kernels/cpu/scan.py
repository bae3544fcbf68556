"""The generated kernels that keep a fold's running state at every position along one dimension.

All tensors are contiguous and have one shape, seen as [outer, length, inner]. A fold's `merge` is given the earlier
state first, so it need not commute.
"""

from __future__ import annotations

import math
from collections.abc import Iterator, Sequence
from typing import Any

from rushlight.codegen import (
    Arguments,
    Field,
    Record,
    Span,
    Type,
    Value,
    Variable,
    at_most,
    constant,
    float64,
    kernel,
    local_array,
    loop,
    pick,
    shuffle,
    spans,
    task,
    vector_lanes,
)
from rushlight.kernels.cpu.iteration import GRAIN, ceiling, divide, even_block
from rushlight.kernels.formulas import Fold, Formula, State
from rushlight.runtime.launch import Run, prepare
from rushlight.runtime.layouts import Layout

_MOST_COLUMNS = 512


class Work(Record):
    outer: Field
    length: Field
    inner: Field
    outer_block: Field
    inner_block: Field
    inner_blocks: Field


def _steps(count: Value, reverse: bool) -> Iterator[Value]:
    for step in loop(count):
        yield count - 1 - step if reverse else step


def _across_lanes(fold: Fold, state: State, neutral: State, reverse: bool) -> State:
    """Merge into each lane those before it, doubling the reach at each step."""
    lanes = state[0].lanes
    for reach in (1 << power for power in range(lanes.bit_length() - 1)):
        sources = [lane + reach if reverse else lane - reach for lane in range(lanes)]
        order = [lane if 0 <= lane < lanes else lanes for lane in sources]
        state = fold.merge([shuffle(each, empty, order) for each, empty in zip(state, neutral)], state)
    return state


@kernel
def scan(
    work: Work,
    arguments: Arguments,
    *,
    formula: Formula,
    fold: Fold,
    initial: tuple[Any, ...],
    stored: tuple[Type, ...],
    innermost: bool,
    short: bool,
    reverse: bool,
) -> None:
    pointers = [arguments.pointer(type) for type in stored]
    outputs, operands = pointers[: -len(formula.types)], pointers[-len(formula.types) :]
    # Lanes along the scan regroup it, and float64 has no wider type to hide that: a sum could step backward.
    lanes = 1 if innermost and (short or formula.types[0].component == float64) else vector_lanes(float64)
    neutral = [constant(number, type, lanes) for number, type in initial]

    def read(start: Value, span: Span, position: Value) -> State:
        elements = formula([*[(operand + start)[span] for operand in operands], position])
        return [span.keep(each.to(empty.type), empty) for each, empty in zip(elements, neutral)]

    def write(start: Value, span: Span, state: State) -> None:
        for output, result in zip(outputs, fold.finish(state, work.length)):
            (output + start)[span] = result

    def along_row(start: Value) -> None:
        carried, length = [Variable(each) for each in neutral], work.length
        for step in _steps(divide(length + (lanes - 1), length.like(lanes))[0], reverse):
            span = Span(step * lanes, lanes, length - step * lanes if lanes > 1 else None)
            state = _across_lanes(fold, read(start, span, span.positions), neutral, reverse)
            state = fold.merge([each.value for each in carried], state)
            write(start, span, state)
            for each, merged in zip(carried, state):
                each.value = pick(merged, [0 if reverse else lanes - 1] * lanes)

    def down_columns(start: Value, width: Value) -> None:
        carried = [local_array(each.type, _MOST_COLUMNS) for each in neutral]
        for column in loop(0, width, lanes):
            for each, empty in zip(carried, neutral):
                each[Span(column, lanes)] = empty
        for step in _steps(work.length, reverse):
            row = start + step * work.inner
            for span in spans(width, lanes):
                whole = Span(span.start, lanes)
                state = fold.merge([each[whole] for each in carried], read(row, span, step.splat(lanes)))
                write(row, span, state)
                for each, merged in zip(carried, state):
                    each[whole] = merged

    first, column = divide(task(), work.inner_blocks)
    first, column = first * work.outer_block, column * work.inner_block
    for number in loop(first, at_most(first + work.outer_block, work.outer)):
        start = number * work.length * work.inner + column
        if innermost:
            along_row(start)
        else:
            down_columns(start, at_most(work.inner_block, work.inner - column))


def plan(
    formula: Formula, fold: Fold, outputs: Sequence[Layout], operands: Sequence[Layout], dim: int, reverse: bool
) -> Run:
    """A formula's `position` counts along `dim`."""
    shape = outputs[0].shape or (1,)
    outer, length, inner = math.prod(shape[:dim]), shape[dim], math.prod(shape[dim + 1 :])
    inner_block = even_block(inner, _MOST_COLUMNS, 64)
    work = Work(
        outer=outer,
        length=length,
        inner=inner,
        outer_block=even_block(outer, GRAIN // (length * min(inner, inner_block))),
        inner_block=inner_block,
        inner_blocks=ceiling(inner, inner_block),
    )
    return prepare(
        scan,
        work.inner_blocks * ceiling(outer, work.outer_block),
        work.table(),
        formula=formula,
        fold=fold,
        initial=tuple(fold.initial(formula.types[0])),
        stored=tuple(each.dtype.element for each in (*outputs, *operands)),
        innermost=inner == 1,
        short=inner == 1 and length < 16,
        reverse=reverse,
    )
