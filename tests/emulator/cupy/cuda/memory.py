import threading

import emulated_gpus as gpus

from cupy.cuda.stream import get_current_stream


class OutOfMemoryError(MemoryError):
    pass


class PooledMemory:
    """It ceases to exist when its stream gets to where it was dropped, as from there on the pool may reuse it.

    A test of what depends on addresses coming back sets `idle` to a dict, and they do.
    """

    idle = None

    def __init__(self, size):
        queue, self.size, self.device_id = (
            gpus.queue(get_current_stream().ptr),
            -(-size // 512) * 512,
            gpus.current.device,
        )
        self._work, self._idle = queue.work, None if self.idle is None else self.idle.setdefault((queue, size), [])
        self.ptr = self._idle.pop() if self._idle else gpus.allocate(size)
        gpus.used[self.device_id] += self.size

    def __del__(self, used=gpus.used, free=gpus.free):
        used[self.device_id] -= self.size
        if self._idle is None:
            self._work.append(lambda address=self.ptr: free(address))
        else:
            self._idle.append(self.ptr)
            self._idle.sort()


class MemoryPointer:
    def __init__(self, mem, offset):
        self.mem, self.ptr, self.device_id = mem, mem.ptr + offset, mem.device_id


class MemoryPool:
    """Any but the default one keeps what it has given out, as a graph that has the addresses counts on."""

    def __init__(self, allocator=None):
        self._kept = []

    def malloc(self, size):
        if gpus.used[gpus.current.device] + size > gpus.CAPACITY:
            raise OutOfMemoryError(size)
        memory = PooledMemory(size)
        if self is not default_pool:
            self._kept.append(memory)
        return MemoryPointer(memory, 0)

    def used_bytes(self):
        return gpus.used[gpus.current.device]

    def total_bytes(self):
        return self.used_bytes()

    def free_all_blocks(self, stream=None):
        gpus.finish(gpus.current.device)


default_pool = MemoryPool()


class _Chosen(threading.local):
    allocator = None


chosen = _Chosen()
