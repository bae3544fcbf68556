"""Running a program on a GPU, as CUDA graphs where it can be.

A graph holds its addresses and scalars. In a steady loop the pool hands out the same addresses again, so a stretch of
launches is captured the second time that it meets the same ones. A step that can fail runs by itself, between
stretches, so that its error stops what follows.
"""

from __future__ import annotations

import contextlib
import itertools
from collections.abc import Iterable, Sequence
from typing import Any

from rushlight.core.modes import thread
from rushlight.graph.nodes import Node
from rushlight.graph.program import Launch, Program, failure
from rushlight.runtime.cuda import driver
from rushlight.runtime.cuda.graphs import Graph
from rushlight.runtime.storage import Storage

_FEWEST_LAUNCHES = 3  # that repay looking a graph up
_MOST_KEYS = 8


def _can_fail(launch: Launch) -> bool:
    return isinstance(launch.step, Node) and launch.step.primitive.can_fail


def _run_directly(launches: Iterable[Launch], addresses: Sequence[int], arguments: Sequence[Any]) -> None:
    for each in launches:
        given = [
            arguments[at] if slot is None else addresses[slot] + arguments[at] + shift
            for slot, at, shift in each.recipes
        ]
        if status := each.run(*given):
            raise failure(each.step, status, given)


class _Stretch:
    def __init__(self, gpu: driver.Gpu, launches: list[Launch]) -> None:
        self.gpu, self.launches = gpu, launches
        self.suits_graphs = len(launches) >= _FEWEST_LAUNCHES and not _can_fail(launches[0])
        recipes = [recipe for each in launches for recipe in each.recipes]
        self.slots = list({slot for slot, _, _ in recipes if slot is not None})
        self.positions = list({at for _, at, _ in recipes})
        self.graphs: dict[Any, Graph | None] = {}  # the least recently used first

    def run(self, addresses: Sequence[int], arguments: Sequence[Any]) -> None:
        graph = None
        if self.suits_graphs and driver.current.capture is None:
            # Text tells -0.0 from 0.0. A graph has temporaries of its own, so two streams must not share one.
            numbers = repr([arguments[at] for at in self.positions])
            key = self.gpu.stream().ptr, numbers, *[addresses[slot] for slot in self.slots]
            if key in self.graphs:
                graph = self.graphs.pop(key) or self._capture(addresses, arguments)
            elif len(self.graphs) >= _MOST_KEYS:
                del self.graphs[next(iter(self.graphs))]
            self.graphs[key] = graph
        if graph is None:
            _run_directly(self.launches, addresses, arguments)
        else:
            graph.replay()

    def _capture(self, addresses: Sequence[int], arguments: Sequence[Any]) -> Graph | None:
        """None, and no further try, if a step needs the host. Nothing has run then."""
        graph, outer, self.suits_graphs = Graph(self.gpu), self.gpu.stream(), False
        self.gpu.cupy.cuda.Stream(non_blocking=True).use()  # the default stream cannot be captured
        with contextlib.suppress(RuntimeError), contextlib.ExitStack() as leaving:
            leaving.callback(outer.use)
            graph.begin()
            leaving.callback(graph.end)
            _run_directly(self.launches, addresses, arguments)
            leaving.close()
            self.suits_graphs = graph.status is None
        return graph if self.suits_graphs else None


class GpuProgram(Program):
    def __init__(self, nodes: Sequence[Node]) -> None:
        super().__init__(nodes)
        self.gain, self.gpu = 1, driver.gpu(self.device.index)  # a GPU works while Python records
        self.made = [buffer for each in self.launches for buffer in each.made]
        self.stretches = [_Stretch(self.gpu, list(each)) for _, each in itertools.groupby(self.launches, _can_fail)]

    def run(self, storages: list[Any], arguments: list[Any]) -> None:
        arena = Storage.on(self.device, self.arena_bytes)
        addresses = [0] * (len(storages) + 1) + [arena.address]
        for slot in self.inputs:
            addresses[slot] = vars(storages[slot])["address"]  # type: ignore[index]
        for buffer in self.made:
            fields = vars(storages[buffer.slot])
            addresses[buffer.slot] = fields["address"] = self.gpu.take(buffer.layout.nbytes)
            fields["release"] = self.gpu.give
        arguments += 0, None
        if thread.profiler is not None:
            return _run_directly(thread.profiler._time_launches(self.launches, storages), addresses, arguments)
        for each in self.stretches:
            each.run(addresses, arguments)
