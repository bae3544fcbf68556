"""Combining what the threads of a team have found."""

from __future__ import annotations

from collections.abc import Callable

from rushlight.codegen import Operand, Value, Variable, index, pick, repeat_while, select, when
from rushlight.codegen.gpu import THREADS, WARP, barrier, from_lane, shared_array, thread
from rushlight.kernels.formulas import State


def across_team(merge: Callable[[State, State], State], state: State, size: Operand, spacing: Operand = 1) -> State:
    """Merge the scalars of `size` threads that are `spacing` apart, as a fixed tree. Each of them gets the result.

    Both are powers of two whose product is at most a block, and are the same in every thread of the block, all of
    which must get here.
    """
    merged, reach, stop = [Variable(each) for each in state], Variable(spacing), index(size) * spacing
    cells = [shared_array(each.type, THREADS, f"team{number}") for number, each in enumerate(state)]
    for _ in repeat_while(lambda: reach.value < stop):
        own, partner = [each.value for each in merged], thread() ^ reach.value
        theirs = [Variable(from_lane(each, partner & WARP - 1)) for each in own]
        with when(reach.value >= WARP):
            for cell, each in zip(cells, own):
                cell[thread()] = each
            barrier()
            for cell, other in zip(cells, theirs):
                other.value = cell[partner]
            barrier()
        # Both partners merge in one order, and so agree to the last bit.
        pairs, is_first = [(mine, other.value) for mine, other in zip(own, theirs)], thread() < partner
        results = merge([select(is_first, a, b) for a, b in pairs], [select(is_first, b, a) for a, b in pairs])
        for variable, result in zip(merged, results):
            variable.value = result
        reach.value *= 2
    return [each.value for each in merged]


def team_sums(values: State, size: Operand, spacing: Operand = 1) -> State:
    return across_team(lambda first, second: [a + b for a, b in zip(first, second)], values, size, spacing)


def lanes_of(vector: Value) -> list[Value]:
    return [pick(vector, [lane]) for lane in range(vector.lanes)]
