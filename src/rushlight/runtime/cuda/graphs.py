"""CUDA graphs."""

from __future__ import annotations

import contextlib
from typing import Any

from rushlight.runtime.cuda import driver
from rushlight.runtime.cuda.launch import Status


class Graph:
    """The launches between `begin` and `end`, which do not run until they are replayed.

    What they allocate comes from a pool that lives with the graph, so nothing else is ever given those addresses.
    """

    def __init__(self, gpu: driver.Gpu, pool: Any = None) -> None:
        self.gpu, self.pool = gpu, pool or gpu.cupy.cuda.MemoryPool()
        self.status: Status | None = None  # made when a kernel that can report is captured
        self._graph: Any = None
        self._kept: list[Any] = []

    def keep(self, memory: Any) -> None:
        """Keep memory from elsewhere alive, which the captured work uses."""
        self._kept.append(memory)

    def begin(self) -> None:
        self._stream = self.gpu.stream()
        self._stream.begin_capture()
        self._ending = contextlib.ExitStack()
        self._ending.enter_context(self.gpu.cupy.cuda.using_allocator(self.pool.malloc))
        driver.current.capture = self

    def end(self) -> None:
        driver.current.capture = None
        self.gpu.stream()
        with self._ending:
            self._graph = self._stream.end_capture()

    def replay(self) -> int:
        """Launch on the current stream. As with one kernel, this waits only if there is a status to learn."""
        if self._graph is None:
            raise RuntimeError("a CUDA graph cannot be replayed before its capture has ended without error")
        stream = self.gpu.stream()
        self._graph.launch(stream)
        return 0 if self.status is None else self.status.after(stream)
