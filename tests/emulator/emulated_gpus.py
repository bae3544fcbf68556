"""The memory and the streams of two emulated GPUs.

Work waits in its stream until something needs it done, so a missing wait reads stale data here as it might on a GPU.
Fresh memory is full of ones, which reads as NaN or -1. An error in a kernel is raised by whatever waits for it.
"""

import collections
import ctypes
import functools
import mmap
import threading

import numpy as np
from emulated_kernels import threads

COUNT, CAPACITY = 2, 24 << 30
TAG, OFFSET_BITS = 1 << 62, 40
_FILLED_BYTES, _LONGEST_QUEUE = 1 << 28, 64

lock = threading.RLock()
used = [0] * COUNT
_allocations = {}
_numbers = collections.deque(range(256, 1 << 17))  # the oldest is reused first, so that a stale address finds nothing


class _Thread(threading.local):
    def __init__(self):
        self.device = 0


current = _Thread()


def allocate(size):
    """Uninitialised memory on the current GPU."""
    # 0x4000 is MAP_NORESERVE: only the pages that a test touches need exist.
    huge = size > _FILLED_BYTES and mmap.mmap(-1, size, mmap.MAP_SHARED | 0x4000)
    memory = np.frombuffer(huge, np.uint8) if huge else np.full(size, 255, np.uint8)
    with lock:
        number = _numbers.popleft()
        _allocations[number] = memory, current.device
        threads().set_allocation(number, memory.ctypes.data, size, current.device)
    return TAG | number << OFFSET_BITS


def free(address):
    number = (address ^ TAG) >> OFFSET_BITS
    threads().set_allocation(number, 0, 0, 0)
    del _allocations[number]
    _numbers.append(number)


def device_of(address):
    """The GPU that an address is on, or None for the host."""
    return _allocations[(address ^ TAG) >> OFFSET_BITS][1] if address & TAG else None


def memory_at(address, size):
    """Bytes of the host or of a GPU, as an array. Only work that a stream is running may look at a GPU's."""
    if not address & TAG:
        return np.frombuffer((ctypes.c_char * size).from_address(address), np.uint8)
    number, offset = divmod(address ^ TAG, 1 << OFFSET_BITS)
    assert number in _allocations, "access to memory that is not allocated"
    memory = _allocations[number][0][offset : offset + size]
    assert len(memory) == size, "access out of bounds"
    return memory


def array_at(address, shape, strides, dtype):
    """`memory_at` for an array on a GPU, with strides in elements."""
    dtype = np.dtype(dtype)
    if 0 in shape:
        return np.empty(shape, dtype)
    assert address & TAG, "a library was given host memory"
    assert address % dtype.alignment == 0, "misaligned address"
    size = (1 + sum((length - 1) * stride for length, stride in zip(shape, strides))) * dtype.itemsize
    return np.ndarray(shape, dtype, memory_at(address, size), 0, [stride * dtype.itemsize for stride in strides])


class Queue:
    """A stream's work. While `captured` is a list, work goes there instead."""

    def __init__(self, device):
        self.device, self.work, self.captured, self.finished = device, collections.deque(), None, 0
        queues.append(self)

    def add(self, function, *arguments):
        (self.work if self.captured is None else self.captured).append(functools.partial(function, *arguments))
        if len(self.work) > _LONGEST_QUEUE:
            self.run(self.finished + _LONGEST_QUEUE // 2)

    def mark(self):
        with lock:
            return self.finished + len(self.work)

    def run(self, until=None):
        """Do the work up to a mark, or all of it."""
        with lock, np.errstate(all="ignore"):
            while self.work and (until is None or self.finished < until):
                self.finished += 1
                self.work.popleft()()

    def wait(self):
        if self.captured is not None:
            raise RuntimeError("cudaErrorStreamCaptureUnsupported: operation not permitted when stream is capturing")
        self.run()


queues = []  # a handle is a place here. The first two are the default streams, whose handles are 0 and 1
_defaults = [Queue(device) for device in range(COUNT)]


def queue(stream):
    """The queue of a stream's handle, which must be of the current GPU."""
    found = queues[stream] if stream > 1 else _defaults[current.device]
    assert found.device == current.device, "the stream is of another GPU than the current one"
    return found


def new_stream():
    with lock:
        Queue(current.device)
        return len(queues) - 1


def finish(device=None):
    for each in list(queues):
        if device in (None, each.device):
            each.run()
