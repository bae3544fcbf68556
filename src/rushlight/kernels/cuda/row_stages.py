"""The generated kernel in which a team of threads takes a row through several formulas and folds."""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import Any

from rushlight.codegen import Arguments, Index, Span, Value, Variable, constant, loop, select, uint8, when
from rushlight.codegen.gpu import THREADS, barrier, block, gpu_kernel, shared_array, thread
from rushlight.kernels.cuda.iteration import Axes, axes_words, power_of_two
from rushlight.kernels.cuda.teams import across_team
from rushlight.kernels.formulas import Stage
from rushlight.kernels.operands import Port, adapted, ceiling, divide
from rushlight.kernels.stages import Code, describe_stages
from rushlight.runtime.cuda.launch import prepare
from rushlight.runtime.launch import Run
from rushlight.runtime.layouts import collapse, memory_order

MOST_SCRATCH_BYTES = 1 << 15  # of shared memory, which leaves room for the teams' merging
_STEPS = 4  # that a thread takes along the longest row, if a team can be that large


def _run_stage(
    code: Code, places: Sequence[tuple[Port, Value, Value]], member: Value, team: Value, length: Value
) -> None:
    formula, fold = code.formula, code.fold
    outputs = len(places) - len(formula.types) - formula.takes_position
    initial = fold.initial(formula.folded_type) if fold else ()
    states = [Variable(constant(number, type)) for number, type in initial]
    for position in loop(member, length, team):
        span = Span(position, 1)
        results = formula([port.load(offset, stride, span) for port, offset, stride in places[outputs:]])
        if fold is None:
            for (port, offset, stride), result in zip(places[:outputs], results, strict=True):
                port.store(offset, stride, span, result)
        else:
            elements = [each.to(type) for each, (_, type) in zip(results, initial)]
            for state, merged in zip(states, fold.merge([state.value for state in states], elements)):
                state.value = merged
    if fold is not None:
        whole = across_team(fold.merge, [state.value for state in states], team)
        with when((member == 0) & (length > 0)):
            for (port, offset, _), result in zip(places[:outputs], fold.finish(whole, length)):
                port.pointer[offset] = result


@gpu_kernel
def staged(
    rows: Index,
    team: Index,
    teams: Index,
    room: Index,
    arguments: Arguments,
    *,
    stages: tuple[Code, ...],
    rank: int,
    shared: int,
) -> None:
    """After the outer loops come each port's stride in a row, each stage's length, and the ports."""
    streams = [stream for stage in stages for stream in stage.streams]
    axes = Axes(arguments, rank, len(streams))
    strides, lengths = [arguments.index() for _ in streams], [arguments.index() for _ in stages]
    ports, (own, member) = [Port(stream, arguments) for stream in streams], divide(thread(), team)
    row, scratch = block() * teams + own, shared_array(uint8, max(shared, 1)) + own * room
    offsets = axes.offsets(row)
    for number, is_private in enumerate(each for stage in stages for each in stage.private):
        if is_private:  # its argument is an offset
            port = ports[number]
            port.pointer, offsets[number] = (scratch + port.address).cast(port.pointer.type), row.like(0)
    places: Any = zip(ports, offsets, strides)
    for stage, length in zip(stages, lengths):
        _run_stage(stage, [next(places) for _ in stage.streams], member, team, select(row < rows, length, 0))
        barrier()


def plan(stages: Sequence[Stage], scratch_bytes: int) -> Run:
    """The run takes each stage's outputs and operands. For a private one it takes the offset in the scratch."""
    first: Any = stages[0].layouts[0]
    codes, passed, strides, lengths = describe_stages(stages)
    outer, across = first.shape[:-1], [each[:-1] for each in strides]
    axes, rows = collapse(outer, across, memory_order(outer, across)), math.prod(outer)
    team = power_of_two(max(ceiling(max(lengths), _STEPS), ceiling(THREADS * scratch_bytes, MOST_SCRATCH_BYTES)))
    teams = THREADS // team
    shared = scratch_bytes and power_of_two(max(teams * scratch_bytes, 1 << 13), MOST_SCRATCH_BYTES)
    words = rows, team, teams, scratch_bytes, *axes_words(axes), *(each[-1] for each in strides), *lengths
    run = prepare(staged, first.device, ceiling(rows, teams), *words, stages=codes, rank=len(axes), shared=shared)
    return adapted(run, passed)
