"""What a function has been seen to call, as a tree in which each path is one recording.

Following the tree takes one look-up a call, and ends at the programs made for that recording. So there is no guard to
go stale: a function that does something else arrives somewhere else.
"""

from __future__ import annotations

from typing import Any

from rushlight.core.primitive import Plan, Primitive
from rushlight.graph.nodes import Access, Buffer, Node, Number, Operand
from rushlight.graph.origins import Origin

# How a tensor's offset appears in a key. Its value is an argument of the program.
AT_START, IN_ROW, ANYWHERE = range(3)


class Entry:
    """A call, after those of its ancestors.

    `places` has the targets of a write and then the operands: for a tensor its slot, layout and kind of offset, and
    for anything else its type.
    """

    __slots__ = ("attributes", "next", "origin", "parent", "places", "plan", "primitive", "programs", "targets")
    attributes: dict[str, Any]
    origin: Origin
    places: list[Any]
    plan: Plan
    primitive: Primitive
    targets: int

    def __init__(self, parent: Entry | None = None) -> None:
        self.parent = parent
        self.next: dict[Any, Entry] = {}
        self.programs: dict[tuple[bool, ...], Any] = {}  # by which slots Python still holds

    def nodes(self, held: tuple[bool, ...]) -> list[Node]:
        """The recording that ends here."""
        entries, entry = [], self
        while entry.parent is not None:
            entries.append(entry)
            entry = entry.parent
        buffers: list[Buffer] = []
        nodes, position = [], 0
        for entry in reversed(entries):
            operands: list[Operand] = []
            for position, place in enumerate(entry.places, position):  # noqa: B020
                if isinstance(place, tuple):
                    slot, layout, reach = place
                    if slot == len(buffers):
                        buffers.append(Buffer(None, slot))
                    offset = None if reach == AT_START else Number(int, position)
                    operands.append(Access(buffers[slot], layout, offset, 0, reach == IN_ROW))
                else:
                    operands.append(None if place is type(None) else Number(place, position))
            position += bool(entry.places)
            outputs: list[Any] = operands[: entry.targets]
            for layout in () if outputs else entry.plan.outputs:
                if layout is not None:
                    buffers.append(Buffer(layout, len(buffers) if held[len(buffers)] else None))
                outputs.append(layout and Access(buffers[-1], layout))
            in_place = entry.targets > 0
            nodes.append(
                Node(entry.primitive, outputs, operands[entry.targets :], entry.attributes, entry.origin, in_place)
            )
        return nodes
