"""Running several loops on one row before going on to the next, so that what passes between them stays in the cache.

This joins what `fusion` cannot: a reduction along the last dimension with the loops that use it, and slices and
concatenations along that dimension.
"""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import Any

from rushlight.graph.loops import Loop
from rushlight.graph.nodes import Access, Buffer, Step, described, users
from rushlight.kernels import Kernels
from rushlight.kernels.formulas import Stage
from rushlight.runtime.launch import Run
from rushlight.runtime.layouts import Layout, Shape

_SHORTEST, _LONGEST = 8, 1 << 15
_MOST_STAGES, _MOST_ARGUMENTS, _FURTHEST = 16, 128, 16


def suits_rows(shape: Shape) -> bool:
    return bool(shape) and _SHORTEST <= shape[-1] <= _LONGEST and math.prod(shape) > 0


def _by_rows(layout: Layout, shape: Shape, outer: Shape) -> Layout:
    """A loop's operand with the dimensions `outer` and then a row. A loop over `outer` alone has rows of one."""
    strides = layout.strides_for(shape)
    return layout.viewed((*shape, 1), (*strides, 0)) if shape == outer else layout.viewed(shape, strides)


def _conflict(first: Step, second: Step) -> bool:
    written, other = ({each.buffer for each in step.writes()} for step in (first, second))
    return any(each.buffer in written for each in second.accesses()) or any(
        each.buffer in other for each in first.reads()
    )


class Rows(Step):
    """Loops that share their `outer` dimensions. The `private` buffers exist only a row at a time."""

    def __init__(self, first: Loop) -> None:
        self.stages, self.outer, self.private = [first], first.shape[:-1], list[Buffer]()

    @property
    def outputs(self) -> list[Access]:  # type: ignore[override]
        return [each for stage in self.stages for each in stage.outputs if each.buffer not in self.private]

    @property
    def operands(self) -> list[Access]:  # type: ignore[override]
        return [each for stage in self.stages for each in stage.reads() if each.buffer not in self.private]

    @property
    def origins(self) -> list[Any]:  # type: ignore[override]
        return [origin for stage in self.stages for origin in stage.origins]

    @property
    def in_place(self) -> bool:  # type: ignore[override]
        return any(stage.in_place for stage in self.stages)

    def fits(self, loop: Loop) -> bool:
        """Whether the loop can be a stage, whatever the others do."""
        if loop.fold is not None:
            is_shaped = loop.shape[:-1] == self.outer and loop.dims == (len(self.outer),)
        else:
            is_shaped = self.outer in (loop.shape, loop.shape[:-1])
        if not is_shaped or len(loop.shape) < len(self.outer):
            return False
        rows = [_by_rows(each.layout, loop.shape, self.outer) for each in loop.accesses()]
        return all(each.shape[-1] <= _LONGEST and each.strides[-1] <= 2 for each in rows)

    def _row_bytes(self, buffer: Buffer) -> int | None:
        """The length of the buffer's rows, if each is packed and belongs to one position among the outer ones."""
        own, count = buffer.layout, len(self.outer)
        if own is None or own.shape[:count] != self.outer:
            return None
        row = own.viewed(own.shape[count:], own.strides[count:])
        return row.nbytes if row.contiguous and row.numel <= _LONGEST else None

    def _is_local(self, access: Access, loop: Loop) -> bool:
        """Whether each row of a view lies in the same row of its buffer."""
        own, room = access.buffer.layout, self._row_bytes(access.buffer)
        if room is None or own.dtype is not access.layout.dtype:
            return False
        rows = _by_rows(access.layout, loop.shape, self.outer)
        if tuple(rows.strides[:-1]) != tuple(own.strides_for(own.shape)[: len(self.outer)]):
            return False
        reach = ((rows.shape[-1] - 1) * rows.strides[-1] + 1) * own.dtype.itemsize
        return access.in_row and own.shape != self.outer if access.offset is not None else access.shift + reach <= room

    def take(self, loop: Loop) -> bool:
        """Add a loop that shares data with the stages, if no row then needs another."""
        stages = [*self.stages, loop]
        uses = [(each, stage) for stage in stages for each in stage.accesses()]
        if len(stages) > _MOST_STAGES or sum(len(s.operands) + len(s.outputs) for s in stages) > _MOST_ARGUMENTS:
            return False
        earlier = {each.buffer for stage in self.stages for each in stage.accesses()}
        shared = earlier & {each.buffer for each in loop.accesses()}
        written = shared & {each.buffer for stage in stages for each in stage.writes()}
        if (
            not shared
            or not self.fits(loop)
            or not all(self._is_local(*use) for use in uses if use[0].buffer in written)
        ):
            return False
        self.stages.append(loop)
        return True

    def hide(self, touching: dict[Buffer, list[int]]) -> None:
        room = self._kernels().MOST_SCRATCH_BYTES
        for buffer in dict.fromkeys(each.buffer for each in self.outputs):
            uses = [(each, stage) for stage in self.stages for each in stage.accesses() if each.buffer is buffer]
            if buffer.slot is None and len(touching[buffer]) == 1 and all(self._is_local(*use) for use in uses):
                room -= self._scratch_bytes(buffer)
                self.private += [buffer] * (room >= 0)

    def _kernels(self) -> Any:
        return Kernels(self.stages[0].outputs[0].layout.device).row_stages

    def _scratch_bytes(self, buffer: Buffer) -> int:
        return -(-(self._row_bytes(buffer) or 0) // 64) * 64

    def arguments(self) -> list[Any]:
        return [each for stage in self.stages for each in (*stage.outputs, *stage.operands)]

    def lower(self) -> tuple[Run, dict[Buffer, int]]:
        """The run, and where each private buffer's row starts in a thread's scratch."""
        starts, room = {}, 0
        for buffer in self.private:
            starts[buffer], room = room, room + self._scratch_bytes(buffer)
        stages = []
        for loop in self.stages:
            everything = [*loop.outputs, *loop.operands]
            layouts = [
                _by_rows(each, loop.shape, self.outer) if isinstance(each, Layout) else each
                for each in described(everything)
            ]
            private = tuple(isinstance(each, Access) and each.buffer in starts for each in everything)
            stages.append(Stage(loop.formula, loop.fold, layouts, private))
        return self._kernels().plan(stages, room), starts


def _gather(first: Loop, rest: list[Step]) -> list[Step]:
    """Grow a group from the front of `rest`, which is reversed. Other steps go before it, or back to wait."""
    group, before, waiting = Rows(first), list[Step](), list[Step]()
    if not suits_rows(first.shape) or not group.fits(first):
        return [first]
    skipped = 0
    while rest and skipped < _FURTHEST:
        step, skipped = rest.pop(), skipped + 1
        # Only loops change places, so that errors and writes to inputs keep their order.
        moves = isinstance(step, Loop) and not any(each.buffer.is_input for each in step.writes())
        if not moves or any(_conflict(step, other) for other in waiting):
            waiting.append(step)
        elif isinstance(step, Loop) and group.take(step):
            skipped = 0
        else:
            (waiting if _conflict(step, group) else before).append(step)
    rest += reversed(waiting)
    if len(group.stages) == 1:
        rest += reversed(before)
        return [first]
    return [*_grouped(before), group]


def _grouped(steps: Sequence[Step]) -> list[Step]:
    rest, fused = list(reversed(steps)), list[Step]()
    while rest:
        step = rest.pop()
        fused += _gather(step, rest) if isinstance(step, Loop) else [step]
    return fused


def fuse_rows(steps: Sequence[Step]) -> list[Step]:
    fused = _grouped(steps)
    touching = users(fused)
    for step in fused:
        if isinstance(step, Rows):
            step.hide(touching)
    return fused
