"""Dropping steps whose results nothing uses."""

from __future__ import annotations

from collections.abc import Sequence

from rushlight.graph.nodes import Buffer, Node, Step


def drop_dead(steps: Sequence[Step]) -> list[Step]:
    """A step that may raise stays, since its error is a result too."""
    needed: set[Buffer] = set()
    kept = []
    for step in reversed(steps):
        may_raise = isinstance(step, Node) and step.primitive.can_fail
        if may_raise or any(each.buffer.slot is not None or each.buffer in needed for each in step.writes()):
            needed.update(each.buffer for each in (step.accesses() if step.in_place else step.reads()))
            kept.append(step)
    return kept[::-1]
