"""Giving each thread of a team what the threads before it have found."""

from __future__ import annotations

from collections.abc import Callable, Sequence

from rushlight.codegen import Operand, Value, Variable, at_most, index, loop, repeat_while, select
from rushlight.codegen.gpu import THREADS, WARP, barrier, from_lane, shared_array, thread
from rushlight.kernels.formulas import State


class Held:
    """A state that loops and branches can change."""

    def __init__(self, state: State) -> None:
        self._variables = [Variable(each) for each in state]

    def get(self) -> State:
        return [each.value for each in self._variables]

    def set(self, state: State, condition: Value | None = None) -> None:
        for variable, new in zip(self._variables, state):
            variable.value = new if condition is None else select(condition, new, variable.value)


def along_team(
    merge: Callable[[State, State], State], neutral: State, states: Sequence[State], size: Operand
) -> tuple[list[State], State]:
    """Merge into a thread's running `states` the last ones of the team's earlier threads. The total comes second.

    A team is `size` neighbours, a power of two, and the whole block must get here. Each step merges one half's total
    into every state of the other half, as Sklansky's adder does, so rounding never makes a rising sum step backward.
    """
    held, reach, group = [Held(each) for each in states], Variable(1), at_most(index(size), WARP)
    for _ in repeat_while(lambda: reach.value < group):
        earlier = [from_lane(each, (thread() & -reach.value) - 1 & WARP - 1) for each in held[-1].get()]
        for state in held:
            state.set(merge(earlier, state.get()), thread() & reach.value != 0)
        reach.value *= 2
    cells = [shared_array(each.type, THREADS) for each in neutral]
    for cell, each in zip(cells, held[-1].get()):
        cell[thread()] = each
    barrier()
    before, total, first = Held(neutral), Held(neutral), thread() & -size
    for last in loop(first + group - 1, first + size, group):
        total.set(merge(total.get(), [cell[last] for cell in cells]))
        before.set(total.get(), last < thread())
    barrier()
    return [merge(before.get(), each.get()) for each in held], total.get()


def sums_before(counts: State) -> tuple[State, State]:
    """The sums of some integers over the block's earlier threads, and over all of them."""
    zeros = [each.like(0) for each in counts]
    (sums,), totals = along_team(lambda first, second: [a + b for a, b in zip(first, second)], zeros, [counts], THREADS)
    return [each - own for each, own in zip(sums, counts)], totals
