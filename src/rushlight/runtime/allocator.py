"""Pooled host memory, aligned to 64 bytes. Reusing a block spares the page faults of a fresh one."""

from __future__ import annotations

import contextlib
import ctypes
import functools
import gc
import mmap
import os
import threading
from collections.abc import Callable

LARGE = 1 << 17
HUGE_PAGE = 1 << 21
_SMALL_IDLE_BYTES = 64 << 20
PHYSICAL_BYTES = os.sysconf("SC_PHYS_PAGES") * mmap.PAGESIZE

_libc = ctypes.CDLL(None)
_libc.aligned_alloc.argtypes, _libc.aligned_alloc.restype = [ctypes.c_size_t, ctypes.c_size_t], ctypes.c_void_p
_libc.free.argtypes, _libc.free.restype = [ctypes.c_void_p], None


class OutOfMemoryError(RuntimeError):
    """A device could not provide the memory that was asked for."""


def size_class(nbytes: int) -> int:
    """Round up to one of four sizes per doubling."""
    step = max(64, 1 << max(0, (nbytes - 1).bit_length() - 3))
    return max(64, -(-nbytes // step) * step)


class SmallBin:
    """Idle blocks of one size from the C heap. Taking and returning are single list operations, so need no lock."""

    misses = 0

    def __init__(self, size: int) -> None:
        self.size, self.idle = size, list[int]()
        self.give: Callable[[int], None] = self.idle.append

    def take(self) -> int:
        try:
            return self.idle.pop()
        except IndexError:
            SmallBin.misses += 1
            if SmallBin.misses % 256 == 0 and _small_idle_bytes() > _SMALL_IDLE_BYTES:
                _empty_small_bins()
            return _insist(lambda: _libc.aligned_alloc(64, self.size), self.size)


class LargeBin:
    """Idle mappings of one size. The most recently used is taken first, since it may still be in the cache."""

    def __init__(self, size: int) -> None:
        self.size, self.idle = size, list[int]()

    def take(self) -> int:
        heap = _heap
        with heap.lock:
            heap.peak = max(heap.peak, heap.live + self.size)
            if self.idle:
                address = self.idle.pop()
                del heap.idle[address]
                heap.idle_bytes -= self.size
            else:
                # Blocks of other sizes make way, so that the pool stays near what the program has needed at once.
                heap.trim(heap.peak + heap.peak // 2 + (32 << 20) - heap.live - self.size)
                address = _insist(lambda: heap.map(self.size), self.size)
            heap.live += self.size
            return address

    def give(self, address: int) -> None:
        heap = _heap
        with heap.lock:
            heap.live -= self.size
            heap.idle_bytes += self.size
            heap.idle[address] = self
            self.idle.append(address)
            if heap.idle_bytes > heap.most_idle_bytes:
                heap.trim(heap.most_idle_bytes)


class _Heap:
    """The mappings behind all large bins."""

    def __init__(self) -> None:
        self.lock = threading.RLock()  # reentrant, because a collection can free a tensor in the middle of any call
        self.mappings: dict[int, mmap.mmap] = {}
        self.idle: dict[int, LargeBin] = {}  # oldest first
        self.live = self.peak = self.idle_bytes = 0
        self.most_idle_bytes = PHYSICAL_BYTES // 8

    def map(self, size: int) -> int | None:
        alignment = HUGE_PAGE if size >= HUGE_PAGE else mmap.PAGESIZE
        try:
            mapping = mmap.mmap(-1, size + alignment - mmap.PAGESIZE, mmap.MAP_PRIVATE)
        except (OSError, OverflowError):
            return None
        start = ctypes.addressof(ctypes.c_char.from_buffer(mapping))
        if alignment == HUGE_PAGE and hasattr(mmap, "MADV_HUGEPAGE"):
            with contextlib.suppress(OSError):  # only advice, which some kernels are built without
                mapping.madvise(mmap.MADV_HUGEPAGE, -start % alignment, size)
        self.mappings[start + -start % alignment] = mapping
        return start + -start % alignment

    def trim(self, allowed: int) -> None:
        for address in list(self.idle):
            if self.idle_bytes <= allowed:
                break
            if (owner := self.idle.pop(address, None)) is not None:
                owner.idle.remove(address)
                self.idle_bytes -= owner.size
                self.mappings.pop(address).close()


_heap = _Heap()
_bins: dict[int, SmallBin | LargeBin] = {}
os.register_at_fork(
    before=_heap.lock.acquire,
    after_in_parent=_heap.lock.release,
    after_in_child=_heap.lock._at_fork_reinit,  # type: ignore[attr-defined]
)


@functools.lru_cache(maxsize=4096)
def bin_for(nbytes: int) -> SmallBin | LargeBin:
    size = size_class(nbytes)
    return _bins.setdefault(size, (LargeBin if size >= LARGE else SmallBin)(size))


def _small_bins() -> list[SmallBin]:
    return [each for each in list(_bins.values()) if isinstance(each, SmallBin)]


def _small_idle_bytes() -> int:
    return sum(each.size * len(each.idle) for each in _small_bins())


def _empty_small_bins() -> None:
    for each in _small_bins():
        with contextlib.suppress(IndexError):
            while True:
                _libc.free(each.idle.pop())


def _insist(request: Callable[[], int | None], size: int) -> int:
    """Hand back everything that is idle before giving up."""
    if address := request():
        return address
    gc.collect()
    empty_cache()
    if address := request():
        return address
    raise OutOfMemoryError(f"not enough memory: tried to allocate {size} bytes")


def idle_bytes() -> int:
    """The memory that the pool holds for reuse."""
    return _heap.idle_bytes + _small_idle_bytes()


def empty_cache() -> None:
    """Return the pool's idle memory to the operating system."""
    _empty_small_bins()
    with _heap.lock:
        _heap.trim(0)
        _heap.peak = _heap.live
