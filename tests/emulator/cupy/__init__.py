"""Stands in for the part of CuPy that rushlight uses, over emulated GPUs."""

import emulated_kernels
import emulated_libraries

from cupy import cuda
from rushlight.codegen import nvptx
from rushlight.runtime.cuda import libraries

nvptx.ptx = emulated_kernels.host_code
libraries.load = emulated_libraries.Loaded


def get_default_memory_pool():
    return cuda.memory.default_pool


class ndarray:
    """SciPy looks for this class in any CuPy that has been imported."""
