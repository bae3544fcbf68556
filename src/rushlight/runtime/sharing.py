"""Storages in memory that other processes can map."""

from __future__ import annotations

import ctypes
import os
import weakref
from typing import Any

from rushlight.runtime import devices
from rushlight.runtime.storage import Storage


def over_mapping(mapping: Any, nbytes: int, owner: Any) -> Storage:
    """A storage over a writable `mmap`, which `owner` keeps open."""
    return Storage.borrowing(ctypes.addressof(ctypes.c_char.from_buffer(mapping)), nbytes, owner)


def _received(arena: Any, nbytes: int) -> Storage:
    weakref.finalize(arena, os.close, arena.fd)
    return _over_arena(arena, nbytes)


def _over_arena(arena: Any, nbytes: int) -> Storage:
    from multiprocessing.reduction import ForkingPickler

    ForkingPickler.register(Storage, _send)
    storage = over_mapping(arena.buffer, nbytes, arena)
    storage.arena = arena
    return storage


def _send(storage: Storage) -> Any:
    """Between processes, shared memory travels as its file descriptor."""
    return storage.__reduce__() if storage.arena is None else (_received, (storage.arena, storage.nbytes))


def share(storage: Storage) -> None:
    """Move a storage's bytes to shared memory. Every view follows."""
    from multiprocessing.heap import Arena

    if storage.arena is None and storage.filename is None and storage.device is devices.cpu:
        shared = _over_arena(Arena(max(1, storage.capacity)), storage.capacity)
        storage.move_to(shared)
        storage.expose()
