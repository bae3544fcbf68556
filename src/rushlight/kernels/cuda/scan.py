"""The generated kernel that keeps a fold's running state at every position along one dimension.

All tensors are contiguous and have one shape, seen as [outer, length, inner]. A team walks each line, or a single
thread where neighbouring lines are neighbours in memory. Lines too few to fill a GPU are cut into parts, whose totals
an earlier launch finds.
"""

from __future__ import annotations

import itertools
import math
from collections.abc import Sequence
from typing import Any

from rushlight.codegen import Arguments, Field, Record, Type, at_most, constant, loop, select, when
from rushlight.codegen.gpu import THREADS, WARP, gpu_kernel, grid_thread
from rushlight.kernels.cuda.iteration import BUSY_BLOCKS, blocks_for, power_of_two
from rushlight.kernels.cuda.prefixes import Held, along_team
from rushlight.kernels.formulas import Fold, Formula, State
from rushlight.kernels.operands import ceiling, divide, even_block
from rushlight.runtime.cuda.launch import prepare
from rushlight.runtime.launch import Run
from rushlight.runtime.layouts import Layout
from rushlight.runtime.storage import Storage

_STEP = 4  # elements that a thread takes at a time
_FEWEST_STEPS = 8  # in a part
_SLOT_BYTES = 16  # for each value of a part's total


class Work(Record):
    outer: Field
    length: Field
    inner: Field
    team: Field
    parts: Field
    part_length: Field


@gpu_kernel
def scan(
    work: Work,
    arguments: Arguments,
    *,
    formula: Formula,
    fold: Fold,
    initial: tuple[Any, ...],
    stored: tuple[Type, ...],
    in_teams: bool,
    reverse: bool,
    only_totals: bool,
) -> None:
    totals, pointers = arguments.pointer(stored[0]), [arguments.pointer(type) for type in stored]
    outputs, operands = pointers[: -len(formula.types)], pointers[-len(formula.types) :]
    neutral = [constant(number, type) for number, type in initial]
    rest, member = divide(grid_thread(), work.team)
    rest, column = divide(rest, work.inner)
    outer, part = divide(rest, work.parts)
    is_used, start = outer < work.outer, outer * work.length * work.inner + column

    def slots(part: Any) -> list[Any]:
        first = totals.address + ((outer * work.parts + part) * work.inner + column) * (len(neutral) * _SLOT_BYTES)
        return [totals.at(first + number * _SLOT_BYTES, each.type) for number, each in enumerate(neutral)]

    def read(exists: Any, position: Any) -> State:
        elements = formula([*(each.gather(start + position * work.inner, exists) for each in operands), position])
        return [select(exists, each.to(empty.type), empty) for each, empty in zip(elements, neutral)]

    earlier, carried = Held(neutral), Held(neutral)
    if not only_totals:
        for other in loop(select(is_used, part, 0)):
            earlier.set(fold.merge(earlier.get(), [each[0] for each in slots(other)]))
    stop = select(is_used, at_most((part + 1) * work.part_length, work.length), 0)
    for first in loop(0, work.part_length, work.team * _STEP):
        steps = [part * work.part_length + first + member * _STEP + number for number in range(_STEP)]
        places = [(step < stop, work.length - 1 - step if reverse else step) for step in steps]
        states = list(itertools.accumulate([read(*place) for place in places], fold.merge))
        states, total = along_team(fold.merge, neutral, states, work.team) if in_teams else (states, states[-1])
        for (exists, position), state in zip(() if only_totals else places, states):
            results = fold.finish(fold.merge(earlier.get(), fold.merge(carried.get(), state)), work.length)
            for output, result in zip(outputs, results):
                output.scatter(start + position * work.inner, result, exists)
        carried.set(fold.merge(carried.get(), total))
    if only_totals:
        with when(is_used & (member == 0)):
            for slot, each in zip(slots(part), carried.get()):
                slot[0] = each


def plan(
    formula: Formula, fold: Fold, outputs: Sequence[Layout], operands: Sequence[Layout], dim: int, reverse: bool
) -> Run:
    """A formula's `position` counts along `dim`."""
    shape, device, initial = outputs[0].shape or (1,), outputs[0].device, tuple(fold.initial(formula.types[0]))
    outer, length, inner = math.prod(shape[:dim]), shape[dim], math.prod(shape[dim + 1 :])
    team = power_of_two(ceiling(length, _STEP)) if inner < WARP // 4 else 1
    steps, threads = ceiling(length, team * _STEP), outer * inner * team
    # A thread merges the totals of all earlier parts, which must not outweigh its own part.
    parts = max(1, min(BUSY_BLOCKS * THREADS // threads, steps // _FEWEST_STEPS, 4 * math.isqrt(steps)))
    part_length = even_block(length, ceiling(length, parts), team * _STEP)
    parts = ceiling(length, part_length)
    work = Work(outer=outer, length=length, inner=inner, team=team, parts=parts, part_length=part_length)
    fixed: dict[str, Any] = {
        "formula": formula,
        "fold": fold,
        "initial": initial,
        "stored": tuple(each.dtype.element for each in (*outputs, *operands)),
        "in_teams": team > 1,
        "reverse": reverse,
    }
    if parts == 1:
        return prepare(scan, device, blocks_for(threads), work, 0, **fixed, only_totals=False)
    first, second = (
        prepare(scan, device, blocks_for(threads * parts), work, **fixed, only_totals=each) for each in (True, False)
    )

    def run(*arguments: int) -> int | None:
        totals = Storage.on(device, outer * parts * inner * len(initial) * _SLOT_BYTES)
        return first(totals.address, *arguments) or second(totals.address, *arguments)

    return run
