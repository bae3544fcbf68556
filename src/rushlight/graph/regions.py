"""Calling a function with its primitives recorded."""

from __future__ import annotations

import functools
from collections.abc import Callable
from typing import Any

from rushlight.core.modes import thread
from rushlight.core.tensor import Tensor
from rushlight.core.trees import leaves
from rushlight.graph.recorder import Tape
from rushlight.graph.sweeps import BackwardTape
from rushlight.runtime import plans

# Calls in a row that may each need a new program, before the function gets rests from being recorded.
_PATIENCE, _LONGEST_REST = 8, 256
_DEEPEST = 4  # that arguments are searched for tensors, since a container may hold itself


class Region:
    """What is known of one compiled function. Running it eagerly is always right, so nothing here affects values."""

    def __init__(self, fullgraph: bool = False, insists: bool = False) -> None:
        self.fullgraph, self.insists = fullgraph, insists
        self.tapes: dict[Any, Tape] = {}
        self.misses = self.rest = 0
        self.log: list[Any] | None = None

    def run(self, function: Callable[..., Any], args: tuple[Any, ...], kwargs: dict[str, Any]) -> Any:
        if thread.is_compiling:  # it becomes part of its caller
            return function(*args, **kwargs)
        tape = None if thread.recorder else self._tape(args, kwargs)
        recorder = None if tape is None else tape.start(self.fullgraph)
        if recorder is not None:
            recorder.log = self.log
        thread.is_compiling, thread.backward_tape = True, tape and tape.backward
        try:
            return function(*args, **kwargs)
        finally:
            thread.is_compiling, thread.backward_tape = False, None
            if recorder is not None:
                recorder.stop()
                self.misses = self.misses + 1 if recorder.planned and not self.insists else 0
                self.rest = min(_LONGEST_REST, 1 << self.misses >> _PATIENCE)

    def _tape(self, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Tape | None:
        if self.rest:
            self.rest -= 1
            return None
        given = leaves((*args, *kwargs.values()) if kwargs else args, _DEEPEST)
        key = thread.records_gradients, *[each._layout for each in given if isinstance(each, Tensor)]
        return self.tapes.get(key) or plans.note(self.tapes, key, Tape(self.insists, BackwardTape(self.insists)))

    def wrap(self, function: Callable[..., Any]) -> Callable[..., Any]:
        @functools.wraps(function, updated=())
        def compiled(*args: Any, **kwargs: Any) -> Any:
            return self.run(function, args, kwargs)

        return compiled


def unrecorded(function: Callable[..., Any]) -> Callable[..., Any]:
    """A function that runs eagerly even inside a compiled one."""

    @functools.wraps(function, updated=())
    def eager(*args: Any, **kwargs: Any) -> Any:
        outer = thread.recorder, thread.is_compiling, thread.backward_tape
        if thread.recorder is not None:
            thread.recorder.flush("compiler.disable")
        thread.recorder, thread.is_compiling, thread.backward_tape = None, False, None
        try:
            return function(*args, **kwargs)
        finally:
            thread.recorder, thread.is_compiling, thread.backward_tape = outer

    return eager
