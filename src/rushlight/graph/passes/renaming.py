"""A loop that overwrites all of a result makes a new value, which can then be fused like any other."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any

from rushlight.graph.loops import Loop
from rushlight.graph.nodes import Access, Buffer, Step


def redirect(step: Step, read: Callable[[Access], Access], write: Callable[[Access], Access]) -> None:
    """Replace each view that a step reads, and then each that it writes."""

    def replaced(operands: Sequence[Any], change: Callable[[Access], Access]) -> list[Any]:
        return [change(each) if isinstance(each, Access) else each for each in operands]

    if isinstance(step, Loop):
        step.parts = [part._replace(operands=replaced(part.operands, read)) for part in step.parts]
        step.parts = [part._replace(outputs=replaced(part.outputs, write)) for part in step.parts]
        step.kept = replaced(step.kept, write)
    else:
        step.operands = replaced(step.operands, read)
        step.outputs = replaced(step.outputs, write)


def rename(steps: Sequence[Step]) -> list[Step]:
    latest: dict[Buffer, Buffer] = {}

    def current(access: Access) -> Access:
        return access._replace(buffer=latest.get(access.buffer, access.buffer))

    def fresh(access: Access) -> Access:
        old = latest.get(access.buffer, access.buffer)
        latest[access.buffer], old.slot = Buffer(old.layout, old.slot), None
        return current(access)

    for step in steps:
        renames = isinstance(step, Loop) and step.in_place and len(step.outputs) == 1 and step.outputs[0].is_whole
        redirect(step, current, fresh if renames else current)
        step.in_place = step.in_place and not renames
    return list(steps)
