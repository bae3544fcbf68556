"""The kernels that a function ran, as a list that runs them again without any of the function's Python."""

from __future__ import annotations

import weakref
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

from rushlight.core.modes import intercepting, thread
from rushlight.core.primitive import Primitive
from rushlight.core.reuse import run_reusing
from rushlight.core.tensor import Tensor, allocate, wrap
from rushlight.core.views import View, Views
from rushlight.runtime.launch import Preparable
from rushlight.runtime.layouts import Layout
from rushlight.runtime.storage import Storage


class _Place(NamedTuple):
    """A view that starts `shift` bytes after the tensor in a slot."""

    slot: int
    shift: int
    layout: Layout

    def tensor(self, slots: list[Any]) -> Tensor:
        return wrap(slots[self.slot]._storage, self.layout, slots[self.slot]._offset + self.shift)


class _Launch(NamedTuple):
    run: Any
    made: list[tuple[int, Layout]]  # slots to fill with new tensors
    arguments: list[Any]  # with None for each address
    addressed: list[tuple[int, int, int]]  # each address's position among those, slot and shift
    reused: _Place | None
    spent: list[int]  # slots that are not used again


class Launches:
    """Called with tensors of the layouts that were noted, it gives the results, or None if a kernel finds bad data."""

    def __init__(self, launches: list[_Launch], constants: list[Tensor | None], results: list[_Place]) -> None:
        self.launches, self.constants, self.results = launches, constants, results

    def __call__(self, tensors: Sequence[Tensor]) -> list[Tensor] | None:
        slots: list[Any] = [*tensors, *self.constants]
        addresses = [0 if each is None else each._storage.address + each._offset for each in slots]
        for run, made, arguments, addressed, reused, spent in self.launches:
            for slot, layout in made:
                slots[slot] = tensor = allocate(layout)
                addresses[slot] = tensor._storage.address
            given = arguments.copy()
            for position, slot, shift in addressed:
                given[position] = addresses[slot] + shift
            if run(*given) if reused is None else run_reusing(run, reused.tensor(slots), given):
                return None
            for slot in spent:
                slots[slot] = None
        return [each.tensor(slots) for each in self.results]


class _Notes:
    """Follows storages and not tensors, so that views need no replaying, however they were made."""

    def __init__(self, tensors: Sequence[Tensor]) -> None:
        self.given = len(tensors)
        self.launches: list[_Launch] = []
        self.constants: list[Tensor | None] = []  # for the slots after the given ones; None where a launch fills it
        # For each storage: its slot, the offset of the tensor in that slot, and its count of writes.
        self.seen = weakref.WeakKeyDictionary[Storage, tuple[int, int, int]](
            {each._storage: (slot, each._offset, each._storage.writes) for slot, each in enumerate(tensors)}
        )
        self.is_whole = len(self.seen) == len(tensors)  # or else it is unclear which one a view was taken from

    def _add(self, tensor: Tensor, constant: Tensor | None) -> int:
        self.seen[tensor._storage] = self.given + len(self.constants), tensor._offset, 0
        self.constants.append(constant)
        return self.seen[tensor._storage][0]

    def place_of(self, tensor: Tensor) -> _Place:
        """What no kernel has made or written was made from Python numbers, and so is a constant."""
        if tensor._storage not in self.seen:
            self._add(tensor, tensor)
        slot, offset, writes = self.seen[tensor._storage]
        self.is_whole &= writes == tensor._storage.writes
        return _Place(slot, tensor._offset - offset, tensor._layout)

    def note(self, primitive: Primitive, operands: Sequence[Any], attributes: dict[str, Any]) -> Any:
        result = primitive(*operands, **attributes)
        if isinstance(primitive, (View, Views)) or not self.is_whole:
            return result
        plan = primitive.planned(operands, attributes) if "out" not in attributes else None
        if plan is None or not primitive.is_recorded:
            self.is_whole = False
            return result
        results = result if isinstance(result, tuple) else (result,)
        made = [(self._add(each, None), each._layout) for each in results if each is not None]
        arguments = [*results, *operands]
        places = {at: self.place_of(each) for at, each in enumerate(arguments) if isinstance(each, Tensor)}
        numbers = [None if at in places else each for at, each in enumerate(arguments)]
        addressed = [(at, place.slot, place.shift) for at, place in places.items()]
        reused = places[plan.run.position] if isinstance(plan.run, Preparable) else None
        self.launches.append(_Launch(plan.run, made, numbers, addressed, reused, []))
        return result


def noting(function: Callable[[], list[Any]], tensors: Sequence[Tensor]) -> tuple[list[Any], Launches | None]:
    """A function's results, and its launches unless it did more than compute new tensors from these.

    It must need no gradient, and depend on nothing that changes but these tensors.
    """
    notes, earlier, thread.has_read_data = _Notes(tensors), thread.has_read_data, False
    with intercepting("primitive", notes.note):
        results = function()
    has_read, thread.has_read_data = thread.has_read_data, thread.has_read_data or earlier
    if has_read or not all(isinstance(each, Tensor) for each in results):
        return results, None
    places = [notes.place_of(each) for each in results]
    for each in tensors:  # to see whether it was written
        notes.place_of(each)
    made = {slot for launch in notes.launches for slot, _ in launch.made}
    if not notes.is_whole or not made.issuperset(each.slot for each in places):
        return results, None
    last_uses = {slot: launch for launch in notes.launches for _, slot, _ in launch.addressed}
    for slot in made.difference(each.slot for each in places):
        last_uses[slot].spent.append(slot)
    return results, Launches(notes.launches, notes.constants, places)
