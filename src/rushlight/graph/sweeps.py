"""Running a stretch of the backward pass as the program that it came to before, without its Python.

A built-in gradient is a function of layouts, attributes and numbers. So nodes that have the same plans, edges and
numbers, over tensors that lie and alias alike, would record the same calls. Only that much is looked at. Whatever else
could matter (a hook, a custom function, a value read on the way) leaves the stretch to the engine.
"""

from __future__ import annotations

import weakref
from collections.abc import Sequence
from typing import Any, NamedTuple

from rushlight.core.modes import is_intercepted_here, thread
from rushlight.core.nodes import Edge
from rushlight.core.saved import Saved
from rushlight.core.tensor import Tensor, wrap
from rushlight.graph.program import Program
from rushlight.graph.recorder import Recorder, Tape
from rushlight.runtime import plans
from rushlight.runtime.layouts import Layout
from rushlight.runtime.storage import Storage

# A tape gives up looking when new stretches have cost it this much more than known ones have saved.
_PATIENCE, _COST_OF_LEARNING = 256, 4
# Python may share the objects of smaller numbers, and seeds are followed by identity.
_LEAST_SEED = 1 << 9


class Survey:
    """The `key` of a stretch, and what a run of it is given: its `storages` and `seeds`, in order of appearance.

    `exits` has each edge that leaves the stretch.
    """

    def __init__(self) -> None:
        self.key: list[Any] = []
        self.storages: dict[Storage, int] = {}
        self.seeds: list[int] = []
        self.exits: list[Edge] = []

    def take(self, nodes: Sequence[Any], pending: dict[Any, Any]) -> bool:
        """False if the engine has to run the nodes, if only to raise an error."""
        key, exits, storages, tensors = self.key, self.exits, self.storages, []
        places, outside = {node: place for place, node in enumerate(nodes)}, dict[Edge, int]()
        for node in nodes:
            if node._hooks is not None or node._kept is None:
                return False
            key.append(node._plan)
            for edge in node._edges:
                if edge is None:
                    key.append(None)
                elif edge[0] in places:
                    key += places[edge[0]], edge[1]
                elif edge[0]._hooks is None:
                    key += outside.setdefault(edge, ~len(outside)), edge[0]._layouts[edge[1]]
                    exits.append(edge)
                else:
                    return False
            for position, each in enumerate(node._kept):
                if each is None:
                    continue
                if each.__class__ is Saved:
                    if each.tensor._counter.version != each.version:
                        return False
                    tensors.append(each.tensor)
                elif position in node._positions:
                    return False
                elif position in node._primitive.seeds and each >= _LEAST_SEED:
                    key.append(...)
                    self.seeds.append(each)
                else:
                    key.append(each or repr(each))  # the two zeros are equal
        for node, gradients in pending.items():
            if node in places:
                key += places[node], *[each is None for each in gradients]
                tensors += [each for each in gradients if each is not None]
        for tensor in tensors:
            if tensor._layout.__class__ is not Layout or tensor._storage.__class__ is not Storage:
                return False
            key += tensor._layout, tensor._offset, storages.setdefault(tensor._storage, len(storages))
        return True


class Sweep(NamedTuple):
    """A program, and where its slots and arguments come from."""

    program: Program
    slots: int
    inputs: list[tuple[int, int]]  # a slot, and a place among the survey's storages
    made: list[tuple[int, int, Any]]  # a slot, its bytes and its device
    arguments: list[Any]
    seeds: list[tuple[int, int]]  # an argument, and a place among the survey's seeds
    results: list[tuple[int, Layout, int] | None]  # for each exit: a place among the storages and then the made

    def run(self, survey: Survey) -> list[Tensor | None]:
        known, arguments = list[Any](survey.storages), self.arguments.copy()
        slots: list[Any] = [None] * self.slots
        for slot, place in self.inputs:
            slots[slot] = known[place]
        for slot, nbytes, device in self.made:
            storage = slots[slot] = object.__new__(Storage)
            storage.nbytes, storage.device = nbytes, device
            known.append(storage)
        for position, place in self.seeds:
            arguments[position] = survey.seeds[place]
        results = [each and wrap(known[each[0]], each[1], each[2]) for each in self.results]
        # The program lets go of each saved tensor after its last use.
        known.clear()
        survey.storages.clear()
        self.program.run(slots, arguments)
        return results


def _sweep_of(recorder: Recorder, survey: Survey, gradients: Sequence[Any]) -> Sweep | None:
    """What is in the recorder, if it leads from the survey's storages to the gradients and does nothing else."""
    if recorder.log or recorder.entry.parent is None or len({*map(id, survey.seeds)}) < len(survey.seeds):
        return None
    places, inputs, made = survey.storages.copy(), [], []
    for slot, each in enumerate(recorder.storages):
        if each.__class__ is not weakref.ref:
            if each not in survey.storages or each.recorder is not None:
                return None
            inputs.append((slot, places[each]))
        elif (storage := each()) is not None:
            places[storage] = len(places)
            made.append((slot, storage.nbytes, storage.device))
    given = [each for each in gradients if each is not None]
    if any(each._layout.__class__ is not Layout or each._storage not in places for each in given):
        return None
    if not {each._storage for each in given} >= places.keys() - survey.storages.keys():
        return None
    seeds = {id(each): place for place, each in enumerate(survey.seeds)}
    passed = [(position, seeds[id(each)]) for position, each in enumerate(recorder.arguments) if id(each) in seeds]
    results = [None if each is None else (places[each._storage], each._layout, each._offset) for each in gradients]
    return Sweep(None, len(recorder.storages), inputs, made, recorder.arguments.copy(), passed, results)  # type: ignore[arg-type]


class BackwardTape(Tape):
    """The tape of the nodes that a compiled function makes, whether or not its own calls are recorded."""

    def __init__(self, insists: bool) -> None:
        super().__init__(insists)
        self.sweeps: dict[Any, Sweep | None] = {}
        self.debt = 0

    def sweep(self, walk: Any, first: Any) -> bool:
        """Do what a backward pass would do from this node until it leaves the tape, or return False."""
        if self.debt > _PATIENCE or is_intercepted_here():
            return False
        nodes, survey = walk.stretch_from(first), Survey()
        if not nodes or not survey.take(nodes, walk.pending):
            return False
        key = tuple(survey.key)
        sweep = self.sweeps.get(key, ...)
        if sweep is None:
            return False
        if sweep is ...:
            self.debt += _COST_OF_LEARNING
            gradients = self._learn(walk, nodes, survey, key)
        else:
            self.debt -= self.debt > 0
            walk.pass_over(nodes)
            gradients = sweep.run(survey)
        walk.leave_stretch(survey.exits, gradients)
        return True

    def _learn(self, walk: Any, nodes: Sequence[Any], survey: Survey, key: Any) -> list[Tensor | None]:
        recorder, sweep = Recorder(self, fullgraph=False, is_sealed=True), None
        log = recorder.log = []
        earlier, thread.has_read_data = thread.has_read_data, False
        try:
            gradients = walk.run_apart(nodes, survey.exits)
            if not thread.has_read_data and all(node._primitive.has_pure_gradient for node in nodes):
                sweep = _sweep_of(recorder, survey, gradients)
            survey.storages.clear()
        finally:
            thread.has_read_data |= earlier
            recorder.stop()
        plans.note(self.sweeps, key, sweep and sweep._replace(program=log[0][0]))
        return gradients
