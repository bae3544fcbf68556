"""Finding the GPUs, and each one's memory and current stream."""

from __future__ import annotations

import collections
import contextlib
import functools
import gc
import os
import threading
from typing import Any

from rushlight.runtime.allocator import OutOfMemoryError

gpus: dict[int, Gpu] = {}  # those that have been used
_is_forked = False


class _Thread(threading.local):
    index = 0  # of the GPU that "cuda" means
    unawaited: Any = None  # a pinned storage that copies need not wait for
    capture: Any = None  # the CUDA graph that this thread's launches go into


current = _Thread()


@functools.cache
def _search() -> tuple[int, str]:
    """How many GPUs there are, and what is missing if there is none."""
    try:
        import cupy
    except ImportError:
        return 0, 'CuPy is not installed: install rushlight with its "cuda" extra'
    try:
        return cupy.cuda.runtime.getDeviceCount(), "the driver finds no GPU"
    except cupy.cuda.runtime.CUDARuntimeError as error:
        return 0, f"no NVIDIA GPU and driver can be used ({error})"


def count() -> int:
    return _search()[0]


def missing() -> str:
    return _search()[1]


def runtime_version() -> str | None:
    if not count():
        return None
    import cupy

    major, minor = divmod(cupy.cuda.runtime.runtimeGetVersion() // 10, 100)
    return f"{major}.{minor}"


def is_initialised() -> bool:
    return bool(gpus)


def gpu(index: int | None = None) -> Gpu:
    """The GPU of this number, or this thread's current one."""
    index = current.index if index is None else index
    if index not in gpus:
        if _is_forked:
            raise RuntimeError("Cannot re-initialize CUDA in forked subprocess: use the 'spawn' start method")
        if not count():
            raise RuntimeError(f"the cuda device is not available: {missing()}")
        if not 0 <= index < count():
            raise RuntimeError(f"invalid device ordinal: there is no cuda:{index} among {count()} GPUs")
        gpus.setdefault(index, Gpu(index))
    return gpus[index]


class Gpu:
    """One GPU. Its memory comes from CuPy's pool, which reuses a block only on the stream that it was taken on."""

    def __init__(self, index: int) -> None:
        import cupy

        self.index, self.cupy, self.runtime = index, cupy, cupy.cuda.runtime
        self.pool = cupy.get_default_memory_pool()
        self.blocks: dict[int, Any] = {}
        self.also_used_on: dict[int, set[Any]] = {}  # by address: streams other than the block's own
        self._held = collections.deque[tuple[Any, Any]]()
        self.allocated = self.peak = self.peak_reserved = 0
        self.replays = 0  # of users' CUDA graphs, whose writes no storage counts
        self._set_device, self._current_stream = self.runtime.setDevice, cupy.cuda.get_current_stream

    def stream(self) -> Any:
        """Make this the GPU that calls of CUDA go to, and return this thread's current stream on it."""
        self._set_device(self.index)
        return self._current_stream(self.index)

    def take(self, nbytes: int) -> int:
        """Uninitialised memory, aligned to at least 256 bytes."""
        if not nbytes:
            return 0
        self._set_device(self.index)
        if self._held and current.capture is None:
            self.let_go()
        block = self._allocate(nbytes)
        self.blocks[block.ptr] = block
        self.allocated += block.mem.size
        if self.allocated > self.peak:
            self.peak, self.peak_reserved = self.allocated, max(self.peak_reserved, self.pool.total_bytes())
        return block.ptr

    def give(self, address: int) -> None:
        if address:
            block = self.blocks.pop(address)
            self.allocated -= block.mem.size
            if address in self.also_used_on:
                # A collection can get here between any two calls of CUDA, so the current GPU must stay as it is.
                outer = self.runtime.getDevice()
                self._set_device(self.index)
                for stream in self.also_used_on.pop(address):
                    self.hold(block, stream)
                self._set_device(outer)

    def hand_over(self, handle: int) -> None:
        """Make another library's stream wait for the current one."""
        event = self.stream().record()
        self.runtime.streamWaitEvent(handle, event.ptr)

    def hold(self, memory: Any, stream: Any) -> None:
        """Keep something alive until a stream has done its work so far."""
        self._held.append((stream.record(), memory))

    def let_go(self) -> None:
        """Drop what need no longer be held."""
        with contextlib.suppress(IndexError):
            while (oldest := self._held.popleft())[0].done:
                pass
            self._held.appendleft(oldest)

    def empty_cache(self) -> None:
        self._set_device(self.index)
        self.runtime.deviceSynchronize()
        self.let_go()
        self.pool.free_all_blocks()

    def _allocate(self, nbytes: int, is_retry: bool = False) -> Any:
        try:
            return (current.capture or self).pool.malloc(nbytes)
        except self.cupy.cuda.memory.OutOfMemoryError:
            if is_retry:
                free, total = self.runtime.memGetInfo()
                raise OutOfMemoryError(
                    f"CUDA out of memory. Tried to allocate {nbytes} bytes. GPU {self.index} has {total} bytes, of "
                    f"which {free} are free and {self.allocated} are in tensors"
                ) from None
        gc.collect()
        if current.capture is None:
            self.empty_cache()
        return self._allocate(nbytes, is_retry=True)


def _disown() -> None:
    """A CUDA context does not survive `fork`, so a child must neither use the parent's nor free what is in it."""
    global _is_forked
    _is_forked = _is_forked or bool(gpus)
    for each in gpus.values():
        each._set_device, each.blocks = gpu, _Kept(each.blocks)  # so that a plan made earlier raises too
        each.also_used_on.clear()
    gpus.clear()


class _Kept(dict[int, Any]):
    def pop(self, address: int) -> Any:  # type: ignore[override]
        return self[address]


os.register_at_fork(after_in_child=_disown)
