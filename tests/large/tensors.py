"""Tensors of more than 2**32 elements that take next to no memory, and the places at which results are read.

Each has the whole range of addresses, over which one small file is mapped again and again. Only the parts that a case
writes or reads have pages of their own.
"""

import ctypes
import math
import mmap
import os

import numpy as np

import rushlight
from rushlight.runtime import allocator

# A smaller limit, such as 26 bits, rehearses every case quickly.
BITS = int(os.environ.get("LARGE_BITS", 32))
LIMIT = 1 << BITS
LENGTH = LIMIT + 12_345
PLACES = [0, LIMIT // 2 - 1, LIMIT // 2, LIMIT - 1, LIMIT, LENGTH - 1]

_BLOCK = 3 * allocator.HUGE_PAGE  # so that an offset that is wrong by a power of two finds another value
_FIXED, _COLLAPSE, _WRITABLE = 0x10, 25, mmap.PROT_READ | mmap.PROT_WRITE
_libc = ctypes.CDLL(None, use_errno=True)
_libc.mmap.argtypes = [ctypes.c_ssize_t] * 2 + [ctypes.c_int] * 3 + [ctypes.c_ssize_t]
_libc.madvise.argtypes = [ctypes.c_ssize_t] * 2 + [ctypes.c_int]
_libc.mmap.restype, _libc.munmap.argtypes = ctypes.c_ssize_t, [ctypes.c_ssize_t] * 2


def _map(address, size, protection, flags, file=-1, offset=0):
    address = _libc.mmap(address, size, protection, flags, file, offset)
    if address == -1:
        raise OSError(ctypes.get_errno(), "mmap failed")
    return address


def _tiled(content, size, protection, own):
    """The address of `size` bytes that repeat `content`. The pages of the `own` ranges are private and writable."""
    start, step = _map(0, size + allocator.HUGE_PAGE, 0, mmap.MAP_PRIVATE | mmap.MAP_ANONYMOUS), len(content)
    start += -start % allocator.HUGE_PAGE
    pages = {page for first, stop in own for page in range(first - first % mmap.PAGESIZE, stop, mmap.PAGESIZE)}
    with open(os.memfd_create("pattern"), "wb", buffering=0) as file:
        file.write(content)
        for offset in range(0, size, step):
            flags = mmap.MAP_SHARED | mmap.MAP_POPULATE | _FIXED
            _map(start + offset, min(step, size - offset), protection, flags, file.fileno())
            if not offset:  # only advice: huge pages make the other mappings far cheaper
                _libc.madvise(start, min(step, size), _COLLAPSE)
        for page in sorted(pages):
            _map(start + page, mmap.PAGESIZE, _WRITABLE, mmap.MAP_PRIVATE | _FIXED, file.fileno(), page % step)
    return start


def _byte_ranges(nbytes, count, parts, leading=1):
    """Where the `parts` of an axis of `count` lie, if the axes before it have `leading` elements."""
    row = nbytes // (leading * count)
    return [((n * count + part.start) * row, (n * count + part.stop) * row) for n in range(leading) for part in parts]


def windows(length=LENGTH, reach=2048):
    """Slices at the start, across 2**31 and 2**32, and at the end."""
    return [slice(middle - reach, middle + reach) for middle in (reach, LIMIT // 2, LIMIT, length - reach)]


def period(row_bytes):
    """How many rows to repeat."""
    return _BLOCK // math.gcd(row_bytes, allocator.HUGE_PAGE)


def repeating(pattern, shape, dim=0, writable=()):
    """A contiguous tensor that repeats an array. A write to any but the `writable` slices along `dim` is fatal."""
    size = math.prod(shape) * pattern.itemsize
    own = _byte_ranges(size, shape[dim], writable, math.prod(shape[:dim]))
    memory = (ctypes.c_char * size).from_address(_tiled(pattern.tobytes(), size, mmap.PROT_READ, own))
    return rushlight.from_numpy(np.frombuffer(memory, pattern.dtype).reshape(shape))


def noise(shape, dtype="float16", low=-2, high=2, seed=0, writable=()):
    """Uniform values that depend on the position."""
    pattern = np.random.default_rng(seed).uniform(low, high, period(np.dtype(dtype).itemsize))
    return repeating(pattern.astype(dtype), shape, writable=writable)


def blank(shape, dtype, dim=0, writable=()):
    return repeating(np.zeros(period(np.dtype(dtype).itemsize), dtype), shape, dim, writable)


class _HollowBin:
    def __init__(self, size, own):
        self.size, self.own, self.idle = size, own, []

    def take(self):
        return _tiled(b"\x7b" * period(1), self.size, _WRITABLE, self.own)  # not zeros, which would hide a missed write

    def give(self, address):
        _libc.munmap(address, self.size)


def keep_only(parts, count=LENGTH, leading=(), least=0.75):
    """From now on, a large result keeps only these slices of its axis of `count`. All the rest overwrites itself.

    That axis comes first, or after as many elements as one of `leading`. Kernels still write to every address, so an
    offset that wraps spoils the first slice and leaves the last unwritten. Call this before making the operands,
    since a layout remembers where its memory comes from. Large means `least` times 2**32 bytes: a reduction's partial
    results, whose layout is its own, stay under the default.
    """
    size_class, large_bin = allocator.size_class, allocator.LargeBin

    def is_hollow(nbytes):
        return nbytes >= least * LIMIT and nbytes % count == 0

    def make_bin(nbytes):
        fitting = [each for each in {1, *leading} if nbytes % (each * count) == 0]
        own = [span for each in fitting for span in _byte_ranges(nbytes, count, parts, each)]
        return _HollowBin(nbytes, own) if is_hollow(nbytes) else large_bin(nbytes)

    allocator.size_class = lambda nbytes: nbytes if is_hollow(nbytes) else size_class(nbytes)
    allocator.LargeBin = make_bin
