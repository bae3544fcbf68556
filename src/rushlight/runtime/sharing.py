"""Storages in memory that other processes can map."""

from __future__ import annotations

import ctypes
import mmap
import os
import threading
import warnings
import weakref
from typing import Any

from rushlight.runtime import devices
from rushlight.runtime.storage import Storage

# Python's own `mmap` would hold a second descriptor for each storage, and a process often has only 1,024.
_libc = ctypes.CDLL(None, use_errno=True)
_libc.mmap.argtypes = [ctypes.c_ssize_t] * 2 + [ctypes.c_int] * 3 + [ctypes.c_ssize_t]
_libc.mmap.restype, _libc.munmap.argtypes = ctypes.c_ssize_t, [ctypes.c_ssize_t] * 2

# So that memory which arrives twice, or comes back, is one storage, whose tensors are known to overlap.
_known: weakref.WeakValueDictionary[tuple[int, ...], Storage] = weakref.WeakValueDictionary()
_lock = threading.RLock()  # several queues' threads may send one storage
os.register_at_fork(before=_lock.acquire, after_in_parent=_lock.release, after_in_child=_lock._at_fork_reinit)  # type: ignore[attr-defined]


class NamelessFile:
    """A file that lives for as long as any process holds it, so that even a killed one leaves nothing behind."""

    def __init__(self, descriptor: int | None = None) -> None:
        self.descriptor = _create() if descriptor is None else descriptor
        weakref.finalize(self, os.close, self.descriptor).atexit = False

    def __reduce__(self) -> tuple[Any, ...]:
        from multiprocessing.reduction import DupFd

        return _received_file, (DupFd(self.descriptor),)


def _create() -> int:
    if hasattr(os, "memfd_create"):  # which the size of /dev/shm does not limit
        return os.memfd_create("rushlight")
    import tempfile

    with tempfile.TemporaryFile() as file:
        return os.dup(file.fileno())


def _received_file(handle: Any) -> NamelessFile:
    try:
        descriptor = handle.detach()
    except (ConnectionError, EOFError, FileNotFoundError) as error:
        raise RuntimeError("cannot receive a shared tensor: its sender must keep running until it arrives") from error
    os.set_inheritable(descriptor, False)
    return NamelessFile(descriptor)


def over_mapping(mapping: Any, nbytes: int, owner: Any) -> Storage:
    """A storage over a writable `mmap`, which `owner` keeps open."""
    return Storage.borrowing(ctypes.addressof(ctypes.c_char.from_buffer(mapping)), nbytes, owner)


def _identity(file: NamelessFile, nbytes: int) -> tuple[int, ...]:
    status = os.fstat(file.descriptor)
    return status.st_dev, status.st_ino, nbytes


def _over_file(file: NamelessFile, nbytes: int) -> Storage:
    with _lock:
        if (storage := _known.get(_identity(file, nbytes))) is None:
            size = max(1, nbytes)
            address = _libc.mmap(0, size, mmap.PROT_READ | mmap.PROT_WRITE, mmap.MAP_SHARED, file.descriptor, 0)
            if address == -1:
                raise OSError(ctypes.get_errno(), os.strerror(ctypes.get_errno()))
            weakref.finalize(file, _libc.munmap, address, size).atexit = False
            storage = _known[_identity(file, nbytes)] = Storage.borrowing(address, nbytes, file)
            storage.arena = file
            send_by_sharing()
        return storage


def _send(storage: Storage) -> Any:
    if storage.device is not devices.cpu:
        if storage.device is not devices.meta:
            warnings.warn("a tensor on a GPU reaches another process as a copy, not as shared memory", stacklevel=1)
        return storage.__reduce__()
    if storage.filename is not None:
        return _over_file, (NamelessFile(os.open(storage.filename, os.O_RDWR)), storage.nbytes)
    if threading.current_thread() is not threading.main_thread():
        storage.expose()  # this keeps the old block, which a kernel on another thread may be reading
    share(storage)
    return _over_file, (storage.arena, storage.capacity)


def send_by_sharing() -> None:
    """From now on, a storage that `multiprocessing` sends is shared with the receiver."""
    from multiprocessing.reduction import ForkingPickler

    ForkingPickler.register(Storage, _send)


def share(storage: Storage) -> None:
    """Move a storage's bytes to shared memory. Every view follows."""
    with _lock:
        if storage.arena is not None or storage.filename is not None or storage.device is not devices.cpu:
            return
        try:
            file, size = NamelessFile(), max(1, storage.capacity)
            if hasattr(os, "posix_fallocate"):  # so that a lack of memory is an error here, and no signal later
                os.posix_fallocate(file.descriptor, 0, size)
            os.ftruncate(file.descriptor, size)
            shared = _over_file(file, storage.capacity)
        except OSError as error:
            raise RuntimeError(f"cannot share {storage.capacity} bytes between processes: {error.strerror}") from error
        storage.move_to(shared)
        storage.expose()
        _known[_identity(file, storage.capacity)] = storage
