"""Recording primitives in place of running them, until a value is needed.

Results get storages without memory. Asking such a storage for its address runs the recording, so nothing can see a
value too early, whichever way it looks and from whichever thread.
"""

from __future__ import annotations

import os
import sys
import threading
import weakref
from collections.abc import Sequence
from typing import Any

from rushlight.core.modes import intercepted, thread
from rushlight.core.primitive import Primitive, describe, has_history
from rushlight.core.tensor import Tensor, wrap
from rushlight.graph.attention import STEPS, Spotter
from rushlight.graph.gpu_program import GpuProgram
from rushlight.graph.origins import Origin, locate
from rushlight.graph.program import Program
from rushlight.graph.tapes import ANYWHERE, AT_START, IN_ROW, Entry
from rushlight.runtime import devices, plans
from rushlight.runtime.storage import Storage, watchers

# Operands and results in one recording, which bounds the memory that it holds and the time to plan it.
_LONGEST = 1 << 13


class Pending(Storage):
    """A storage that a recording has yet to write."""

    slot: int
    row_bytes = 0

    @property
    def address(self) -> int:  # type: ignore[override]
        recorder = self.recorder
        if recorder is not None:
            recorder.cut()
        return self.address

    def __del__(self) -> None:
        """It has no memory yet."""


class Lost(Storage):
    """A result of a recording that failed."""

    @property
    def address(self) -> int:  # type: ignore[override]
        raise RuntimeError("this tensor has no value: the compiled code that was to compute it raised an error")

    def __del__(self) -> None:
        self.release(vars(self).get("address", 0))


def _is_visible(storage: Storage) -> bool:
    """Whether other code can change exposed memory. It cannot if that is an array which nothing else refers to."""
    array, unshared = storage.owner, object()
    while not storage.lent and type(array).__name__ == "ndarray":
        # One reference is its holder's. How many a variable and a call add depends on the version of Python.
        if sys.getrefcount(array) > sys.getrefcount(unshared) + 1 or weakref.getweakrefcount(array):
            break
        if array.base is None:
            return not array.flags.owndata
        array = array.base
    return True


class Tape:
    """The recordings of one function for one kind of input, or of its backward pass.

    Recording has a cost, so a tape stops once it has seen that its programs do not repay that, unless it `insists`.
    """

    def __init__(self, insists: bool = False, backward: Tape | None = None) -> None:
        self.root, self.insists, self.pays, self.backward = Entry(), insists, True, backward
        self.declined: set[int] = set()

    def start(self, fullgraph: bool = False) -> Recorder | None:
        return Recorder(self, fullgraph) if self.pays else None


class Recorder:
    """Takes this thread's primitives from when it is made until `stop`.

    While it `is_sealed`, none of the user's code runs, so memory that other libraries can see needs no cut.
    """

    def __init__(self, tape: Tape, fullgraph: bool, is_sealed: bool = False) -> None:
        self.is_sealed = is_sealed
        self.tape, self.fullgraph, self.lock = tape, fullgraph, threading.RLock()
        self.log: list[tuple[Program, str, Origin]] | None = None  # each program, and why and where it was run
        self.gain = self.planned = 0
        self.spotter = Spotter(tape.declined)
        self._begin()
        thread.recorder = self
        intercepted.append(self)
        watchers.append(self._release)

    def _begin(self) -> None:
        self.entry = self.tape.root
        self.storages: list[Any] = []  # by slot: an input, or a weak reference to a result
        self.inputs: dict[Storage, int] = {}
        self.arguments: list[Any] = []

    def stop(self) -> None:
        try:
            self.flush("")
        finally:
            thread.recorder = None
            intercepted.remove(self)
            watchers.remove(self._release)
        self.tape.pays = self.gain > 0 or self.tape.insists

    def call(self, primitive: Primitive, operands: Sequence[Any], attributes: dict[str, Any]) -> Any:
        """A primitive's results, which have no values yet; None if it has to run at once."""
        with self._settled(operands) if len(watchers) > 1 else self.lock:
            entry, is_visible = self._follow(primitive, (), operands, attributes)
            if entry is None:
                return None
            results: list[Any] = []
            for layout in entry.plan.outputs:
                if layout is None:
                    results.append(None)
                    continue
                storage = object.__new__(Pending)
                storage.recorder, storage.slot, storage.nbytes = self, len(self.storages), layout.nbytes
                if layout.bin is None:
                    storage.device = layout.device
                storage.row_bytes = layout.shape[-1] * layout.dtype.itemsize if layout.ndim else 0
                self.storages.append(weakref.ref(storage))
                results.append(wrap(storage, layout))
        if thread.records_gradients and has_history(operands):
            primitive.record(entry.plan, operands, attributes, results)
        if primitive in STEPS and self.tape.backward is not None and not is_visible:
            self.spotter.follow(primitive, operands, attributes, results[0])
        self._check_limits(is_visible)
        return tuple(results) if entry.plan.output is None else results[0]

    def write(
        self, primitive: Primitive, targets: Sequence[Tensor], operands: Sequence[Any], attributes: dict[str, Any]
    ) -> bool:
        """Record a write, or return False if it has to run at once."""
        with self._settled(operands, targets):
            entry, is_visible = self._follow(primitive, targets, operands, attributes)
            if entry is None:
                return False
            for target in targets:
                storage: Any = target._storage
                if storage.recorder is None:
                    storage.recorder, storage.slot, storage.__class__ = self, self.inputs[storage], Pending
        if primitive in STEPS and self.spotter.scores:
            self.spotter.follow(primitive, operands, attributes, targets[0], writes=1)
        self._check_limits(is_visible)
        return True

    def _settled(self, operands: Sequence[Any], targets: Sequence[Tensor] = ()) -> Any:
        """This recorder's lock. Other threads' recordings run first, since waiting for them under it could deadlock."""
        for each in operands:
            other = each._storage.recorder if isinstance(each, Tensor) else None
            if other is not None and other is not self:
                other.flush("another thread needs a value")
        for watcher in tuple(watchers):
            for target in targets if watcher != self._release else ():
                watcher(target._storage)
        return self.lock

    def _follow(
        self, primitive: Primitive, targets: Sequence[Tensor], operands: Sequence[Any], attributes: dict[str, Any]
    ) -> tuple[Entry | None, bool]:
        """Move on to the call's entry. Also say whether it touches memory that other code can change."""
        if not primitive.is_recorded:
            if any(isinstance(each, Tensor) and each._storage.recorder is self for each in operands):
                self.flush(f"{primitive.name} cannot be recorded")
            return None, False
        places: list[Any] = []
        fresh: dict[Storage, int] = {}
        arguments, is_visible = [], False
        for each in (*targets, *operands) if targets else operands:
            if not isinstance(each, Tensor):
                places.append(each.__class__)
                arguments.append(each)
                continue
            storage: Any = each._storage
            layout, offset, reach = each._layout, each._offset, AT_START
            slot = storage.slot if storage.recorder is self else self.inputs.get(storage)
            if slot is None:
                if storage.__class__ is Lost:
                    storage.address  # noqa: B018
                slot = fresh.setdefault(storage, len(self.storages) + len(fresh))
                is_visible = is_visible or (storage.exposed and _is_visible(storage))
            if offset:
                last = (layout.shape[-1] - 1) * layout.strides[-1] if layout.ndim else 0
                end = offset + (last + 1) * layout.dtype.itemsize
                reach = IN_ROW if storage.recorder is self and end <= storage.row_bytes else ANYWHERE
            places.append((slot, layout, reach))
            arguments.append(offset)
        key = (primitive, len(targets), *places, *attributes.items())
        entry = self.entry.next.get(key)
        if entry is None:
            plan = primitive.outline(describe(operands), attributes, targets[0]._layout if targets else None)
            if plan.device is devices.meta or any(operands[each].device is not plan.device for each in plan.tensors):
                return None, False
            if self.entry.parent is not None and self.entry.plan.device is not plan.device:
                if plan.device is devices.cpu:  # a GPU's program goes on around a little work on the host
                    return None, False
                self.flush("the device changes")
                return self._follow(primitive, targets, operands, attributes)
            entry = plans.remember(self.entry.next, key, Entry(self.entry))
            entry.primitive, entry.attributes, entry.places, entry.targets = primitive, attributes, places, len(targets)
            entry.plan, entry.origin = plan, locate(primitive.name)
        self.entry = entry
        self.arguments += arguments
        if fresh:
            self.inputs.update(fresh)
            self.storages += fresh
        return entry, is_visible

    def _check_limits(self, is_visible: bool) -> None:
        if is_visible and not self.is_sealed:
            self.flush("it uses memory that NumPy or another library can change")
        elif len(self.arguments) + len(self.storages) > _LONGEST:
            self.flush("the recording is at its longest")

    def _release(self, storage: Storage) -> None:
        if storage.recorder is self or storage in self.inputs:
            self.flush("a tensor's memory is handed out or changed")

    def cut(self) -> None:
        if self.fullgraph and thread.recorder is self:
            origin, self.tape.insists = locate("an operator"), True  # so that the next call fails too
            raise RuntimeError(f"compile(fullgraph=True): {origin.operator} needs a tensor's value at {origin.place}")
        self.flush("a value is needed")

    def settle(self) -> None:
        """Make the backward graph final, since it is about to be walked or to have its tensors stored."""
        with self.lock:
            self.gain += self.spotter.settle()

    def flush(self, reason: str) -> None:
        """Run what has been recorded, and start again."""
        with self.lock:
            self.settle()
            entry, arguments = self.entry, self.arguments
            if entry.parent is None:
                return
            storages = [each() if each.__class__ is weakref.ref else each for each in self.storages]
            pending = [each for each in storages if each is not None and each.recorder is self]
            written = {each for each in pending if each in self.inputs}
            self._begin()
            # Explaining a failure runs operators, and a collection may run any code.
            outer, thread.recorder, outcome = thread.recorder, None, Lost
            try:
                held = tuple([each is not None for each in storages])
                program = entry.programs.get(held)
                if program is None:
                    kind = Program if entry.plan.device is devices.cpu else GpuProgram
                    program = plans.remember(entry.programs, held, kind(entry.nodes(held)))
                    self.planned += 1
                self.gain += program.gain
                if self.log is not None:
                    self.log.append((program, reason, locate("")))
                program.run(storages, arguments)
                outcome = Storage  # type: ignore[assignment]
            finally:
                thread.recorder = outer
                for each in pending:
                    each.__class__, each.recorder = Storage if each in written else outcome, None


def _renew_locks() -> None:
    """A forked child has none of the threads that may have held them."""
    for each in intercepted:
        if isinstance(each, Recorder):
            each.lock = threading.RLock()


os.register_at_fork(after_in_child=_renew_locks)
