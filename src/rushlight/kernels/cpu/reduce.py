"""The generated kernel that applies a formula to every element and folds the results over some dimensions.

Vectors run along whichever dimension is innermost in memory, reduced or kept. A long reduction is cut into parts
by its shape alone, and a second launch folds the parts.
"""

from __future__ import annotations

import functools
import math
from collections.abc import Sequence
from typing import Any

from rushlight.codegen import (
    Arguments,
    Field,
    Record,
    Span,
    Value,
    Variable,
    at_most,
    constant,
    halves,
    kernel,
    loop,
    spans,
    task,
)
from rushlight.kernels.cpu.iteration import (
    GRAIN,
    POSITION,
    Axes,
    Port,
    Stream,
    adapted,
    ceiling,
    collapse,
    divide,
    even_block,
    lanes_for,
    runs,
    table_of,
)
from rushlight.kernels.folding import folding_parts, strides_and_order
from rushlight.kernels.formulas import Described, Fold, Formula, State
from rushlight.runtime import dtypes
from rushlight.runtime.launch import Run, prepare
from rushlight.runtime.layouts import Layout


class Work(Record):
    """Kept and reduced positions are each numbered innermost first, and a task takes a block of each."""

    kept_axes: Field
    reduced_axes: Field
    kept: Field
    reduced: Field
    kept_block: Field
    reduced_block: Field
    kept_blocks: Field
    count: Field


@kernel
def reduce(
    work: Work,
    arguments: Arguments,
    *,
    formula: Formula,
    fold: Fold,
    initial: tuple[Any, ...],
    streams: tuple[Stream, ...],
    along_kept: bool,
    partial: bool,
    vectors: int,
) -> None:
    ports = [Port(stream, arguments) for stream in streams]
    outputs = len(ports) - len(formula.types) - formula.takes_position
    kept_axes, reduced_axes = Axes(work.kept_axes, len(ports)), Axes(work.reduced_axes, len(ports))
    kept_strides, reduced_strides = kept_axes.strides(0), reduced_axes.strides(0)
    part, kept_start = divide(task(), work.kept_blocks)
    kept_start, reduced_start = kept_start * work.kept_block, part * work.reduced_block
    reduced_stop = at_most(reduced_start + work.reduced_block, work.reduced)
    lanes = vectors * lanes_for(formula.types)

    def fold_elements(starts: Sequence[Value], columns: Span) -> State:
        states = [Variable(constant(number, type, lanes)) for number, type in initial]

        def take(offsets: Sequence[Value], strides: Sequence[Value], span: Span) -> None:
            places = list(zip(ports, offsets, strides))[outputs:]
            elements = formula([port.load(offset, stride, span) for port, offset, stride in places])
            elements = [span.keep(each.to(type), number) for each, (number, type) in zip(elements, initial)]
            for state, merged in zip(states, fold.merge([state.value for state in states], elements)):
                state.value = merged

        for offsets, length in runs(reduced_axes, reduced_start, reduced_stop):
            offsets = [start + offset for start, offset in zip(starts, offsets)]
            if along_kept:
                for step in loop(length):
                    take([at + step * stride for at, stride in zip(offsets, reduced_strides)], kept_strides, columns)
            else:
                for span in spans(length, lanes):
                    take(offsets, reduced_strides, span)
        folded: State = [state.value for state in states]
        while folded[0].lanes > columns.lanes:
            folded = fold.merge(*zip(*map(halves, folded)))
        return folded

    for starts, length in runs(kept_axes, kept_start, at_most(kept_start + work.kept_block, work.kept)):
        for columns in spans(length, lanes if along_kept else 1):
            moved = [start + columns.start * stride for start, stride in zip(starts, kept_strides)]
            state = fold_elements(starts if along_kept else moved, columns)
            results = state if partial else fold.finish(state, work.count)
            for port, start, stride, result in zip(ports[:outputs], starts, kept_strides, results):
                port.store(start + part * work.kept, stride, columns, result)


def plan(
    formula: Formula,
    fold: Fold,
    outputs: Sequence[Layout],
    operands: Sequence[Described],
    shape: Sequence[int],
    dims: Sequence[int],
) -> Run:
    """Fold over `dims` of `shape`, to which the operands broadcast. The outputs are packed, with size 1 at `dims`.

    A formula's `position` counts row-major over the reduced dimensions alone.
    """
    initial = tuple(fold.initial(formula.folded_type))
    count = math.prod(shape[dim] for dim in dims)
    return _plan(formula, fold, initial, outputs, operands, shape, dims, count, may_split=True)


def _plan(
    formula: Formula,
    fold: Fold,
    initial: tuple[Any, ...],
    outputs: Sequence[Layout],
    operands: Sequence[Described],
    shape: Sequence[int],
    dims: Sequence[int],
    count: int,
    may_split: bool,
) -> Run:
    read, order = strides_and_order(formula, operands, shape, dims)
    kept_order, reduced_order = [dim for dim in order if dim not in dims], [dim for dim in order if dim in dims]
    kept, reduced = outputs[0].numel, math.prod(shape[dim] for dim in dims)

    innermost = next((dim for dim in reversed(order) if shape[dim] > 1), None)
    kept_run, reduced_run = (collapse(shape, read, each)[0].size for each in (kept_order, reduced_order))
    # A vector along a run of two or three elements would be mostly idle, so then the other direction wins.
    along_kept = kept_run >= 4 and (innermost not in dims or reduced_run < 4) or reduced_run == 1
    # Short parts keep the rows that are read together within what the prefetcher can follow.
    longest = max(32, GRAIN // kept, reduced // 64) if along_kept else max(2 * GRAIN, reduced * kept // 256)
    reduced_block = even_block(reduced, longest if may_split and reduced * kept > 2 * GRAIN else reduced, 32)
    parts = max(1, ceiling(reduced, reduced_block))
    kept_block = even_block(kept, max(2 * GRAIN // reduced_block, 64 if along_kept else 1), 64 if along_kept else 1)

    types = [dtypes.BY_NAME[type.name] for _, type in initial]
    written = outputs if parts == 1 else [outputs[0].like(dtype) for dtype in types]
    strides = [*(each.strides_for(shape) for each in written), *read]
    kept_axes = collapse(shape, strides, kept_order)
    reduced_axes = collapse(shape, strides, reduced_order if reduced else [])
    streams = [Stream.of(each, kept_axes[0], number) for number, each in enumerate(written)]
    for each, type in zip(operands, formula.types):
        streams.append(Stream.of(each, (kept_axes if along_kept else reduced_axes)[0], len(streams), type))
    work = Work(
        kept_axes=table_of(kept_axes),
        reduced_axes=table_of(reduced_axes),
        kept=kept,
        reduced=reduced,
        kept_block=kept_block,
        reduced_block=reduced_block,
        kept_blocks=ceiling(kept, kept_block),
        count=count,
    )
    # On a long run, two vectors at once hide the latency of each merge.
    is_light = len(initial) == 1 and all(each.access != "strided" for each in streams)
    vectors = 2 if is_light and (kept_run if along_kept else reduced_run) >= 256 else 1
    fixed: dict[str, Any] = {
        "formula": formula,
        "fold": fold,
        "initial": initial,
        "along_kept": along_kept,
        "partial": parts > 1,
        "vectors": vectors,
    }
    all_streams = (*streams, *[POSITION] * formula.takes_position)
    first = adapted(prepare(reduce, work.kept_blocks * parts, work.table(), streams=all_streams, **fixed), streams)
    if parts == 1:
        return first

    rest = functools.partial(_plan, fold=fold, initial=initial, outputs=outputs, count=count)
    return folding_parts(first, len(outputs), written, parts, rest)
