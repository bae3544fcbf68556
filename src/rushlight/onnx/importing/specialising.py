"""Running a graph with less Python when its inputs have layouts that it has met before.

The first call works out once all that follows from shapes and constants. A later one that needs no gradient notes
the kernels of the remaining steps, and from then on such calls only launch those.
"""

from __future__ import annotations

import contextlib
import copy
from collections.abc import Iterator
from typing import Any

from rushlight import Tensor
from rushlight.core.modes import intercepted, is_intercepted_here, thread
from rushlight.graph.recorder import Recorder
from rushlight.graph.tracer import view_of
from rushlight.onnx.importing.graphs import Graph, Step
from rushlight.onnx.importing.launches import Launches, noting
from rushlight.onnx.importing.rules import RULES
from rushlight.onnx.importing.values import Known, constant
from rushlight.runtime import devices, plans

_MOST_VERSIONS = 64
_MOST_FOLDED_BYTES = 1 << 20  # in one version
_settings: dict[None, object] = {}  # has a new object whenever a setting that planners read has changed


class _Version:
    """A graph for inputs of one layout each."""

    def __init__(self, graph: Graph) -> None:
        self.graph, self.is_noted = graph, False
        self.launches: Launches | None = None

    def run(self, given: dict[str, Any], tensors: list[Tensor]) -> list[Any]:
        if intercepted or (thread.records_gradients and any(each.requires_grad for each in tensors)):
            return self.graph.outputs_for(given)
        if not self.is_noted:
            self.is_noted = True
            results, self.launches = noting(lambda: self.graph.outputs_for(given), tensors)
            return results
        # Where a kernel finds bad data, the steps run again to say which it was.
        return (self.launches and self.launches(tensors)) or self.graph.outputs_for(given)


class Specialised:
    """A graph, and its versions for the layouts that it has met most recently."""

    def __init__(self, graph: Graph) -> None:
        self.graph, self.versions = graph, dict[Any, _Version]()
        self.stored = [place for each in graph.nested() for place in each.stored.values()]

    def __getstate__(self) -> dict[str, Any]:
        return {**vars(self), "versions": {}}

    def run(self, given: dict[str, Any]) -> list[Any]:
        tensors = [*given.values(), *(getattr(*place) for place in self.stored)]
        if _is_transformed() or not all(isinstance(each, Tensor) and view_of(each) for each in given.values()):
            return self.graph.outputs_for(given)
        settings = _settings.get(None) or plans.remember(_settings, None, object())
        key = (settings, devices.get_default_device(), *given, *[each._layout for each in tensors])
        version = self.versions.pop(key, None)
        if version is None:
            results, graph = _fold(self.graph, given)
        self.versions[key] = version or _Version(graph)
        for oldest in list(self.versions)[:-_MOST_VERSIONS]:
            self.versions.pop(oldest, None)
        return results if version is None else version.run(given, tensors)


def _is_transformed() -> bool:
    """Whether a trace, autocast or `vmap` must see every step. `compile` does as well with fewer."""
    return is_intercepted_here() or not isinstance(thread.recorder, (Recorder, type(None)))


@contextlib.contextmanager
def _at_once() -> Iterator[None]:
    """Outside `compile`'s recording, which reading a value would cut."""
    recorder, thread.recorder = thread.recorder, None
    try:
        yield
    finally:
        thread.recorder = recorder


def _fold(graph: Graph, given: dict[str, Any]) -> tuple[list[Any], Graph]:
    """The outputs, and the graph without the steps that would give the same for any inputs of these layouts."""
    values, room, kept = graph.start(given), _MOST_FOLDED_BYTES, list[Step]()
    fixed = {name: value for name, value in graph.constants.items() if name not in given}
    has_read = False  # after which shapes may depend on the data
    for step, releases in zip(graph.steps, graph.releases):
        is_of_shape = step.operator in ("Shape", "Size") and not has_read
        folds = is_of_shape or (step.operator in RULES and not step.subgraphs and fixed.keys() >= set(step.reads))
        earlier, thread.has_read_data = thread.has_read_data, False
        with _at_once() if folds else contextlib.nullcontext():
            step.run(values)
            has_read |= thread.has_read_data
            results = {name: values[name] for name in step.outputs if name}
            size = sum(map(_bytes_of, results.values())) if folds else 0
            if folds and not thread.has_read_data and size <= room:
                fixed |= {name: _as_constant(each) for name, each in results.items()}
                values |= {name: fixed[name] for name in results}
                room -= size
            else:
                kept.append(step)
        thread.has_read_data = earlier or has_read
        for name in releases:
            del values[name]
    folded, needed = copy.copy(graph), {*graph.outputs, *(name for step in kept for name in step.reads)}
    folded.steps, folded.constants = kept, {name: value for name, value in fixed.items() if name in needed}
    return folded.planned().finish(values), folded


def _as_constant(value: Any) -> Any:
    return constant(value) if type(value) is Tensor and not value.is_meta else value


def _bytes_of(value: Any) -> Any:
    """Infinite for a sequence or an absent value, which are not folded."""
    return value._storage.nbytes if type(value) is Tensor else 0 if type(value) is Known else float("inf")
