"""The bytes behind tensors."""

from __future__ import annotations

import ctypes
from collections.abc import Callable
from typing import Any

from rushlight.runtime import devices
from rushlight.runtime.allocator import bin_for
from rushlight.runtime.cuda import driver, transfers


def _keep(address: int) -> None:
    """Memory that is not the pool's is freed by its owner."""


# Each is told of a storage whose memory is about to change, or to be handed out, other than by a recorded write.
watchers: list[Callable[[Storage], None]] = []


class Storage:
    """A run of bytes on a device, shared by a tensor and its views.

    `writes` counts every write made through a tensor. Once `exposed`, the memory can also change unseen (through
    NumPy, DLPack or a raw pointer), so nothing may be cached from it on the strength of that count. `version` is the
    count that autograd checks, which writes through `Tensor.data` leave alone.
    """

    # Defaults live on the class, so that making a storage sets as little as it can.
    address = 0
    arena: Any = None  # the shared memory that this is, if any
    derived: dict[Any, Any]  # from the contents, as they were when `writes` was `derived_at`
    derived_at = -1
    device = devices.cpu
    exposed = False
    filename: str | None = None  # the file that writes reach, if any
    lent = False  # to others, as opposed to borrowed from them
    level: Any = None  # the call of `vmap` that this holds one example for
    owner: Any = None
    pinned: Any = None  # the page-locked block that this is, if any
    readonly = False
    recorder: Any = None  # that has yet to write to it
    release: Callable[[int], None] = staticmethod(_keep)
    reserved = 0
    version = 0
    writes = 0

    def __init__(self, nbytes: int) -> None:
        pool = bin_for(nbytes)
        self.nbytes = nbytes
        self.address = pool.take()
        self.release = pool.give

    def __del__(self) -> None:
        self.release(self.address)

    def __reduce__(self) -> tuple[Any, ...]:
        # The default would copy the address, and two storages would then free one block.
        if self.device is devices.meta:
            return Storage.on, (self.device, self.nbytes)
        if self.device is not devices.cpu:
            return Storage.copy_on, (self.copy_on(devices.cpu), self.device)
        return Storage.holding, (self.memory().tobytes(),)

    def __deepcopy__(self, memo: Any) -> Storage:
        return self.copy_on(self.device)

    def copy_on(self, device: devices.DeviceLike) -> Storage:
        """The same bytes in new memory."""
        copy = Storage.on(devices.resolve(device), self.nbytes)
        self._copy_into(copy, self.nbytes)
        return copy

    def _copy_into(self, other: Storage, nbytes: int) -> None:
        if self.device is other.device is devices.cpu:
            ctypes.memmove(other.address, self.address, nbytes)
        elif devices.meta not in (self.device, other.device):
            transfers.copy(other.device.index, self.device.index, nbytes, other.address, self.address)

    @staticmethod
    def on(device: devices.device, nbytes: int) -> Storage:
        """Uninitialised bytes on a device. The meta device has a size but no memory."""
        if device is devices.cpu:
            return Storage(nbytes)
        storage = Storage.__new__(Storage)
        storage.nbytes, storage.device = nbytes, device
        if device.type == "meta":
            storage.device = devices.meta  # an unpickled device is equal to it, but another object
        else:
            gpu = driver.gpu(device.index)
            storage.address, storage.release = gpu.take(nbytes), gpu.give
        return storage

    @staticmethod
    def page_locked(nbytes: int) -> Storage:
        """Uninitialised host memory that a GPU can copy to and from by itself."""
        if not driver.count():
            raise RuntimeError(f"page-locked memory needs an accelerator, and none is available: {driver.missing()}")
        gpu, storage = driver.gpu(), Storage.__new__(Storage)
        gpu.stream()
        storage.pinned = gpu.cupy.cuda.alloc_pinned_memory(max(nbytes, 1))
        storage.address, storage.nbytes = storage.pinned.ptr, nbytes
        return storage

    @staticmethod
    def holding(content: bytes) -> Storage:
        storage = Storage(len(content))
        ctypes.memmove(storage.address, content, len(content))
        return storage

    @staticmethod
    def borrowing(
        address: int, nbytes: int, owner: Any, readonly: bool = False, device: devices.device = devices.cpu
    ) -> Storage:
        """Memory that stays valid for as long as `owner` lives."""
        storage = Storage.__new__(Storage)
        storage.address, storage.nbytes, storage.owner = address, nbytes, owner
        storage.exposed, storage.readonly, storage.device = True, readonly, device
        return storage

    def settle(self) -> None:
        """Run whatever was recorded to read or write this memory later."""
        for watcher in tuple(watchers):
            watcher(self)

    def expose(self) -> None:
        """Note that from now on the memory may change unseen."""
        self.settle()
        self.exposed = self.lent = True

    def memory(self) -> memoryview:
        """The bytes, valid while this storage lives and keeps its size."""
        if self.device is not devices.cpu:
            raise NotImplementedError(f"cannot read the data of a tensor on the {self.device} device from the host")
        self.settle()
        return memoryview((ctypes.c_char * self.nbytes).from_address(self.address)).cast("B")

    def contents(self) -> memoryview:
        """`memory` for reading only, and so also of a GPU."""
        if self.device.index is None:
            return self.memory()
        copy = (ctypes.c_char * self.nbytes)()
        transfers.copy(None, self.device.index, self.nbytes, ctypes.addressof(copy), self.address)
        return memoryview(copy).cast("B")

    @property
    def capacity(self) -> int:
        """The bytes that tensors may reach, which a storage keeps even after it has shrunk."""
        return max(self.nbytes, self.reserved)

    def resize(self, nbytes: int) -> None:
        """Change the size, keeping the contents. Every view follows."""
        if self.owner is not None:
            raise RuntimeError("cannot resize a storage whose memory is shared with another library or process")
        if nbytes > self.capacity:
            self.move_to(Storage.on(self.device, nbytes))
        self.reserved, self.nbytes = self.capacity, nbytes

    def move_to(self, other: Storage) -> None:
        """Copy the contents into the memory of a storage that is at least as large, and swap memory with it."""
        self.settle()
        self._copy_into(other, self.capacity)
        for name in ("address", "arena", "owner", "pinned", "readonly", "release"):
            mine = getattr(self, name)
            setattr(self, name, getattr(other, name))
            setattr(other, name, mine)
        if self.exposed:
            # An array or a raw pointer may still point at the old block.
            vars(self).setdefault("outgrown", []).append(other)
        self.writes += 1
