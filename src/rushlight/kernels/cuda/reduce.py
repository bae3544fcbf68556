"""The generated kernel that applies a formula to every element and folds the results over some dimensions.

A team of threads shares each result. Neighbouring threads lie along whichever dimension is innermost in memory,
reduced or kept. Where results are too few to fill a GPU, the reduction is cut into parts, which a second launch folds.
"""

from __future__ import annotations

import functools
import math
from collections.abc import Sequence
from typing import Any

from rushlight.codegen import Arguments, Field, Record, Span, Variable, at_most, constant, halves, loop, when
from rushlight.codegen.gpu import THREADS, block, gpu_kernel, thread
from rushlight.kernels.cuda.iteration import BUSY_BLOCKS, Axes, axes_words, by_alignment, power_of_two, widest_lanes
from rushlight.kernels.cuda.teams import across_team, lanes_of
from rushlight.kernels.folding import folding_parts, strides_and_order
from rushlight.kernels.formulas import Described, Fold, Formula, State
from rushlight.kernels.operands import POSITION, Port, Stream, adapted, ceiling, divide, even_block
from rushlight.runtime import dtypes
from rushlight.runtime.cuda.launch import prepare
from rushlight.runtime.launch import Run
from rushlight.runtime.layouts import Axis, Layout, collapse

_LEAST_STEPS = 4  # that a thread takes, to repay its share of the merging
_MOST_KEPT_LANES = 4  # since each has a state of its own


class Work(Record):
    """Kept and reduced positions are each numbered innermost first. A block takes some of each."""

    kept: Field
    reduced: Field
    count: Field
    team: Field
    teams: Field
    kept_blocks: Field
    part_length: Field


@gpu_kernel
def reduce(
    work: Work,
    arguments: Arguments,
    *,
    formula: Formula,
    fold: Fold,
    initial: tuple[Any, ...],
    streams: tuple[Stream, ...],
    ranks: tuple[int, ...],
    along_kept: bool,
    partial: bool,
    lanes: int,
) -> None:
    kept_axes, reduced_axes = (Axes(arguments, rank, len(streams)) for rank in ranks)
    ports = [Port(stream, arguments) for stream in streams]
    outputs = len(ports) - len(formula.types) - formula.takes_position
    kept_lanes, reduced_lanes = (lanes, 1) if along_kept else (1, lanes)
    part, first = divide(block(), work.kept_blocks)
    member, own = divide(thread(), work.teams) if along_kept else divide(thread(), work.team)[::-1]
    kept, start = (first * work.teams + own) * kept_lanes, part * work.part_length
    states, starts = [Variable(constant(number, type, lanes)) for number, type in initial], kept_axes.offsets(kept)
    with when(kept < work.kept):
        stop = at_most(start + work.part_length, work.reduced)
        for number in loop(start + member * reduced_lanes, stop, work.team * reduced_lanes):
            offsets = [a + b for a, b in zip(starts, reduced_axes.offsets(number))]
            places = list(zip(ports, offsets, (kept_axes if along_kept else reduced_axes).strides[0]))[outputs:]
            elements = formula([port.load(offset, stride, Span(0, lanes)) for port, offset, stride in places])
            elements = [each.to(type).splat(lanes) for each, (_, type) in zip(elements, initial)]
            for state, merged in zip(states, fold.merge([state.value for state in states], elements)):
                state.value = merged
    folded: State = [state.value for state in states]
    while folded[0].lanes > kept_lanes:
        folded = fold.merge(*zip(*map(halves, folded)))
    for lane, mine in enumerate(zip(*map(lanes_of, folded))):
        whole = across_team(fold.merge, mine, work.team, work.teams if along_kept else 1)
        with when((kept < work.kept) & (member == 0)):
            results = whole if partial else fold.finish(whole, work.count)
            for port, offset, stride, result in zip(ports[:outputs], starts, kept_axes.strides[0], results):
                port.pointer[offset + lane * stride + part * work.kept] = result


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


def _cut(kept: int, reduced: int, along_kept: bool, lanes: int, may_split: bool) -> tuple[int, int]:
    """The size of a team and the length of a part."""
    kept, steps = (kept // lanes, reduced) if along_kept else (kept, reduced // lanes)
    team = power_of_two(steps // _LEAST_STEPS)
    if along_kept:  # a warp stays on neighbouring results, and teams grow only as far as it takes to fill the GPU
        team = min(team, THREADS // power_of_two(kept, 32), power_of_two(BUSY_BLOCKS * THREADS // kept))
    else:  # and here on neighbouring elements, if there are that many
        team = max(team, power_of_two(steps, 32))
    parts = min(BUSY_BLOCKS // ceiling(kept, THREADS // team), steps // (team * 4 * _LEAST_STEPS)) if may_split else 1
    return team, even_block(reduced, ceiling(reduced, max(parts, 1)), 8)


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
    device, kept, reduced = outputs[0].device, outputs[0].numel, math.prod(shape[dim] for dim in dims)
    along_kept = next((dim not in dims for dim in reversed(order) if shape[dim] > 1), True)
    types = [dtypes.BY_NAME[type.name] for _, type in initial]

    def walk(written: Sequence[Layout]) -> tuple[list[list[Axis]], list[Stream]]:
        strides = [*(each.strides_for(shape) for each in written), *read]
        loops = [
            collapse(shape, strides, [dim for dim in order if dim not in dims]),
            collapse(shape, strides, [dim for dim in order if dim in dims and reduced]),
        ]
        inner = loops[not along_kept][0]
        # Results are stored one by one, so they put no condition on the lanes.
        streams = [Stream(each.dtype.element, "broadcast") for each in written]
        for each, type in zip(operands, formula.types):
            streams.append(Stream.of(each, inner, len(streams), type))
        return loops, streams

    def planner(lanes: int) -> Run:
        team, part_length = _cut(kept, reduced, along_kept, lanes, may_split)
        parts = max(1, ceiling(reduced, part_length))
        written = outputs if parts == 1 else [outputs[0].like(dtype) for dtype in types]
        loops, streams = walk(written)
        teams = THREADS // team
        work = Work(
            kept=kept,
            reduced=reduced,
            count=count,
            team=team,
            teams=teams,
            kept_blocks=ceiling(kept, teams * (lanes if along_kept else 1)),
            part_length=part_length,
        )
        fixed: dict[str, Any] = {
            "formula": formula,
            "fold": fold,
            "initial": initial,
            "streams": (*streams, *[POSITION] * formula.takes_position),
            "ranks": tuple(map(len, loops)),
            "along_kept": along_kept,
            "partial": parts > 1,
            "lanes": lanes,
        }
        words = [word for each in loops for word in axes_words(each)]
        first = adapted(prepare(reduce, device, work.kept_blocks * parts, work, *words, **fixed), streams)
        if parts == 1:
            return first
        rest = functools.partial(_plan, fold=fold, initial=initial, outputs=outputs, count=count)
        return folding_parts(first, len(outputs), written, parts, rest)

    loops, streams = walk(outputs)
    inner, *others = loops[not along_kept] + loops[along_kept]
    lanes = min(widest_lanes(streams, others), _MOST_KEPT_LANES if along_kept else THREADS)
    return by_alignment(planner, 1 if inner.size % lanes else lanes, streams)
