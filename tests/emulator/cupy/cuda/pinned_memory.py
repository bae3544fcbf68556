import ctypes

import emulated_gpus as gpus
from emulated_kernels import threads


class PinnedMemoryPointer:
    """Its bytes are overwritten when it is dropped, as their next user would do."""

    def __init__(self, size):
        self._memory = ctypes.create_string_buffer(b"\xff" * (size + 256))
        self.ptr = ctypes.addressof(self._memory) + -ctypes.addressof(self._memory) % 256
        with gpus.lock:
            threads().set_pinned(self.ptr, size)

    def __del__(self, set_pinned=threads().set_pinned, memset=ctypes.memset):
        set_pinned(self.ptr, 0)
        memset(self._memory, 0xFF, len(self._memory))


def alloc_pinned_memory(size):
    return PinnedMemoryPointer(size)
