"""Capturing launches once, to replay them without Python."""

from __future__ import annotations

from typing import Any

from rushlight.cuda.devices import gpu_of, launch_recorded, synchronize
from rushlight.cuda.streams import Stream, StreamContext
from rushlight.runtime.cuda import driver
from rushlight.runtime.cuda.graphs import Graph


def is_current_stream_capturing() -> bool:
    """Whether this thread's launches are going into a graph."""
    return driver.current.capture is not None


def graph_pool_handle() -> Any:
    """Memory for several graphs to share. They must then be replayed in the order that they were captured in."""
    return gpu_of().cupy.cuda.MemoryPool()


class CUDAGraph:
    """Work that is replayed on the same memory: copy new inputs into the tensors that it was captured with.

    What needs a value on the host, or draws random numbers, raises while it is being captured.
    """

    def __init__(self) -> None:
        self._graph: Graph | None = None

    def capture_begin(self, pool: Any = None) -> None:
        """Start to capture the current stream, which must not be the default one."""
        if self._graph is not None:
            raise RuntimeError("capture_begin(): this graph already has a capture: reset() it, or make another")
        launch_recorded()
        graph = Graph(gpu_of(), pool)
        graph.begin()
        self._graph = graph

    def capture_end(self) -> None:
        """Stop capturing."""
        launch_recorded()
        self._captured("capture_end").end()

    def replay(self) -> None:
        """Run the captured work on the current stream."""
        launch_recorded()
        graph = self._captured("replay")
        graph.gpu.replays += 1
        if graph.replay():
            raise RuntimeError("replay(): an operator in the graph met bad data, such as an index out of range")

    def pool(self) -> Any:
        """This graph's memory, for another to share."""
        return self._captured("pool").pool

    def reset(self) -> None:
        """Forget the capture."""
        self._graph = None

    def _captured(self, action: str) -> Graph:
        if self._graph is None:
            raise RuntimeError(f"{action}(): this graph has no capture")
        return self._graph


class graph:
    """Capture a block into a `CUDAGraph`, on the given stream or on one of its own."""

    def __init__(self, cuda_graph: CUDAGraph, pool: Any = None, stream: Stream | None = None) -> None:
        self._graph, self._pool, self._stream = cuda_graph, pool, StreamContext(stream or Stream())

    def __enter__(self) -> None:
        synchronize()
        self._stream.__enter__()
        try:
            self._graph.capture_begin(self._pool)
        except BaseException:
            self._stream.__exit__()
            raise

    def __exit__(self, *exception: object) -> None:
        try:
            self._graph.capture_end()
        finally:
            self._stream.__exit__()
