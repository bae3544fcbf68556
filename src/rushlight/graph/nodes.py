"""The recorded form: steps in program order, which read and write views of buffers.

A view is a layout and an offset, not a step, so a write through one is a write to its buffer. Steps keep their order
wherever one writes what the other touches, and so an earlier read keeps the earlier value.
"""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple, TypeAlias

from rushlight.core.primitive import Primitive
from rushlight.graph.origins import Origin
from rushlight.runtime.layouts import Layout


class Buffer:
    """The memory of a result, whose `layout` it keeps, or of an input.

    `slot` is its place among the recording's storages if Python can see it. Otherwise it exists only during the run.
    """

    def __init__(self, layout: Layout | None, slot: int | None = None) -> None:
        self.layout: Any = layout
        self.slot = slot

    @property
    def is_input(self) -> bool:
        return self.layout is None


class Number(NamedTuple):
    """A value that each run supplies, at this position among its arguments: a scalar, a seed, a size or an offset."""

    kind: type
    position: int


class Access(NamedTuple):
    """A view that starts `offset + shift` bytes into a buffer. `in_row` says that each row stays within one of its."""

    buffer: Buffer
    layout: Layout
    offset: Number | None = None
    shift: int = 0
    in_row: bool = False

    @property
    def at_start(self) -> bool:
        return self.offset is None and not self.shift

    @property
    def is_whole(self) -> bool:
        """Whether it reaches each byte of a result's buffer exactly once."""
        own = self.buffer.layout
        return own is not None and self.at_start and self.layout.dense and self.layout.nbytes == own.nbytes


Operand: TypeAlias = Access | Number | None


def described(operands: Sequence[Operand]) -> list[Any]:
    """What a planner is told of operands."""
    return [each and (each.layout if isinstance(each, Access) else each.kind) for each in operands]


class Step:
    """Something to run. It writes its `outputs`, which hold new values unless it works `in_place`."""

    outputs: Sequence[Access | None]
    operands: Sequence[Operand]
    origins: Sequence[Origin]
    in_place = False

    def reads(self) -> Iterator[Access]:
        return (each for each in self.operands if isinstance(each, Access))

    def writes(self) -> Iterator[Access]:
        return (each for each in self.outputs if each is not None)

    def accesses(self) -> Iterator[Access]:
        yield from self.writes()
        yield from self.reads()


class Node(Step):
    """One call of a primitive, kept whole."""

    def __init__(
        self,
        primitive: Primitive,
        outputs: Sequence[Access | None],
        operands: Sequence[Operand],
        attributes: dict[str, Any],
        origin: Origin,
        in_place: bool,
    ) -> None:
        self.primitive, self.outputs, self.operands, self.attributes = primitive, outputs, operands, attributes
        self.origins, self.in_place = [origin], in_place


def users(steps: Sequence[Step]) -> dict[Buffer, list[int]]:
    """The positions of the steps that touch each buffer, rising."""
    found: dict[Buffer, list[int]] = {}
    for position, step in enumerate(steps):
        for buffer in dict.fromkeys(each.buffer for each in step.accesses()):
            found.setdefault(buffer, []).append(position)
    return found


class Overwrites:
    """Where buffers are written in place, which limits how far their readers can move."""

    def __init__(self, steps: Sequence[Step]) -> None:
        self.positions: dict[Buffer, list[int]] = {}
        for position, step in enumerate(steps):
            for each in step.writes() if step.in_place else ():
                self.positions.setdefault(each.buffer, []).append(position)

    def allow_move(self, step: Step, start: int, end: int) -> bool:
        """Whether the step at `start` can run as part of the later one at `end`."""
        touched = (position for each in step.accesses() for position in self.positions.get(each.buffer, ()))
        return not step.in_place and not any(start < position <= end for position in touched)
