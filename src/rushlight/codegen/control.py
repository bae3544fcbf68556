"""Loops and branches that happen when the kernel runs. Python's own `for` and `if` happen while it compiles.

A value made inside a loop or branch cannot be used after it: carry it out in a `Variable`. Python's `break` and
`continue` have no meaning here.
"""

from __future__ import annotations

from collections.abc import Callable, Iterator
from contextlib import contextmanager

from rushlight.codegen.tracing import emitter
from rushlight.codegen.types import boolean, int32
from rushlight.codegen.values import Operand, Value, Variable, at_least, at_most, constant, index, select
from rushlight.codegen.vectors import any_lane, lane_numbers


def repeat_while(condition: Callable[[], Value]) -> Iterator[None]:
    """`for _ in repeat_while(lambda: ...)` is a while loop."""
    into = emitter()
    test, body, done = into.block(), into.block(), into.block()
    into.builder.branch(test)
    into.builder.position_at_end(test)
    into.builder.cbranch(condition().ir, body, done)
    into.builder.position_at_end(body)
    yield
    into.builder.branch(test)
    into.builder.position_at_end(done)


def loop(start: Operand, stop: Operand | None = None, step: Operand = 1) -> Iterator[Value]:
    """Like `range`, with a positive step."""
    if stop is None:
        start, stop = 0, start
    counter = Variable(start)
    for _ in repeat_while(lambda: counter.value < stop):
        current = counter.value
        yield current
        counter.value = current + step


def blocks(size: Operand, block: Operand) -> Iterator[tuple[Value, Value]]:
    """The start and length of each block of a range. The last may be short."""
    for start in loop(0, size, block):
        yield start, at_most(size - start, block)


def branches(condition: Value) -> Iterator[bool]:
    """`for taken in branches(condition)` compiles its body twice, as the two sides of an if."""
    into = emitter()
    sides, done = (into.block(), into.block()), into.block()
    into.builder.cbranch(condition.ir, *sides)
    for taken, side in zip((True, False), sides):
        into.builder.position_at_end(side)
        yield taken
        into.builder.branch(done)
    into.builder.position_at_end(done)


@contextmanager
def when(condition: Value) -> Iterator[None]:
    """Run the body only if the scalar `condition` holds."""
    for taken in branches(condition):
        if taken:
            yield


def leave(result: Operand = 0) -> None:
    """Return from the kernel or subroutine at once."""
    into = emitter()
    into.builder.ret(index(result).ir)
    into.builder.position_at_end(into.block())


def report(condition: Value, status: int = 1) -> None:
    """Make the launch return `status` if `condition` holds in any lane that is in use. The kernel goes on."""
    into = emitter()
    if into.active_lanes is not None and into.active_lanes.lanes == condition.lanes:
        condition = condition & into.active_lanes
    into.reports = True
    into.status.value = select(any_lane(condition), status, into.status.value)


class Span:
    """`lanes` consecutive positions from `start`, of which only the first `count` exist, if a count is given.

    `pointer[span]` loads them as a vector, with zeros past the count, and `pointer[span] = vector` stores them.
    """

    def __init__(self, start: Operand, lanes: int, count: Operand | None = None) -> None:
        self.start, self.lanes, self.count = index(start), lanes, count
        self.mask: Value | None = None
        if count is not None:
            self.mask = lane_numbers(lanes, int32) < at_least(at_most(count, lanes), 0).to(int32)

    def at(self, start: Operand) -> Span:
        """The same lanes somewhere else."""
        moved = Span(start, self.lanes)
        moved.count, moved.mask = self.count, self.mask
        return moved

    @property
    def positions(self) -> Value:
        """Each lane's offset."""
        return lane_numbers(self.lanes) + self.start

    @property
    def exists(self) -> Value:
        """The mask of the lanes that lie inside the range."""
        return constant(True, boolean, self.lanes) if self.mask is None else self.mask

    def keep(self, value: Value, otherwise: Operand = 0) -> Value:
        """`value` in the lanes that exist and `otherwise` in the rest."""
        return value if self.mask is None else select(self.mask, value, otherwise)


def spans(size: Operand, lanes: int) -> Iterator[Span]:
    """Cover `range(size)` with vectors. The remainder runs the same body under a mask, so the two cannot disagree."""
    whole = index(size) & -lanes
    for start in loop(0, whole, lanes):
        yield Span(start, lanes)
    if lanes > 1:
        with when(whole < size):
            into, rest = emitter(), Span(whole, lanes, size - whole)
            outer, into.active_lanes = into.active_lanes, rest.mask
            yield rest
            into.active_lanes = outer
