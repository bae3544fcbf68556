"""Stands in for the part of CuPy that rushlight uses, over emulated GPUs."""

import emulated_kernels

from cupy import cuda
from cupy._core import ndarray as ndarray
from rushlight.codegen import nvptx

nvptx.ptx = emulated_kernels.host_code
_pool = cuda.memory.MemoryPool()


def get_default_memory_pool():
    return _pool
