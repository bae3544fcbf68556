"""A plan's operands as CuPy arrays, for the routines that CuPy provides."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

from rushlight.runtime.cuda import driver
from rushlight.runtime.layouts import Layout


def viewer(layout: Layout) -> Callable[[int], Any]:
    """A function from an address to an array of this layout. It does not keep the memory alive.

    CuPy works on the current GPU: call the GPU's `stream` first.
    """
    gpu, dtype = driver.gpu(layout.device.index), layout.dtype
    memory, strides = gpu.cupy.cuda.memory, tuple(stride * dtype.itemsize for stride in layout.strides)

    def view(address: int) -> Any:
        if driver.current.capture is not None:  # CuPy's routines may wait, and keep memory that a graph would outlive
            raise RuntimeError("this operator cannot be captured in a CUDA graph")
        start = memory.MemoryPointer(memory.UnownedMemory(address, layout.nbytes, None, gpu.index), 0)
        return gpu.cupy.ndarray(tuple(layout.shape), dtype.name, start, strides)

    return view
