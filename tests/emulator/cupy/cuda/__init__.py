import contextlib

from cupy.cuda import driver, memory, nvtx, runtime
from cupy.cuda.memory import MemoryPool
from cupy.cuda.pinned_memory import alloc_pinned_memory
from cupy.cuda.stream import Event, Stream, get_current_stream, get_elapsed_time


@contextlib.contextmanager
def using_allocator(allocator=None):
    outer, memory.chosen.allocator = memory.chosen.allocator, allocator
    try:
        yield
    finally:
        memory.chosen.allocator = outer
