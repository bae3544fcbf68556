"""A plan's operands as NumPy arrays, for the routines that NumPy provides."""

from __future__ import annotations

import ctypes
from collections.abc import Callable
from typing import Any

import numpy as np

from rushlight.runtime.layouts import Layout


def viewer(layout: Layout) -> Callable[[int], Any]:
    """A function from an address to an array of this layout. It does not keep the memory alive."""
    dtype = np.dtype(layout.dtype.name)
    if not layout.numel:
        return lambda address: np.empty(layout.shape, dtype)
    memory, strides = ctypes.c_char * layout.nbytes, [stride * dtype.itemsize for stride in layout.strides]
    return lambda address: np.ndarray(layout.shape, dtype, memory.from_address(address), 0, strides)  # type: ignore[arg-type]
