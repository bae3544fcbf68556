"""cuBLAS, called directly: CuPy's wrappers refuse to run while a CUDA graph is captured, and cannot set a workspace."""

from __future__ import annotations

import ctypes
from typing import Any

from rushlight.runtime import dtypes
from rushlight.runtime.cuda import driver
from rushlight.runtime.cuda.libraries import Handles, Library, result

CUBLAS_OP_N, CUBLAS_OP_T = 0, 1
CUBLAS_DEFAULT_MATH, CUBLAS_MATH_DISALLOW_REDUCED_PRECISION_REDUCTION = 0, 16
CUBLAS_COMPUTE_32F, CUBLAS_COMPUTE_64F, CUBLAS_COMPUTE_32F_FAST_TF32 = 68, 70, 77
CUBLAS_GEMM_DEFAULT = -1
CUBLAS_FILL_MODE_LOWER, CUBLAS_FILL_MODE_UPPER = 0, 1
CUBLAS_DIAG_NON_UNIT, CUBLAS_DIAG_UNIT = 0, 1
CUBLAS_SIDE_RIGHT = 1
CUDA_R_32F, CUDA_R_64F, CUDA_R_16F, CUDA_R_16BF = 0, 1, 2, 14

DATA_TYPES = {
    dtypes.float32: CUDA_R_32F,
    dtypes.float64: CUDA_R_64F,
    dtypes.float16: CUDA_R_16F,
    dtypes.bfloat16: CUDA_R_16BF,
}
LETTERS = {dtypes.float32: "S", dtypes.float64: "D", dtypes.complex64: "C", dtypes.complex128: "Z"}
WORKSPACE_BYTES = 32 << 20  # as NVIDIA recommends for Hopper


def explain(status: int) -> str:
    return library.function("GetStatusName", "i", ctypes.c_char_p)(status).decode()


library: Library = Library(
    "cublas",
    {
        "Create_v2": "p",
        "SetStream_v2": "pp",
        "SetWorkspace_v2": "ppz",
        "SetMathMode": "pi",
        "GemmEx": "piiiiippiipiippiiii",
        "GemmStridedBatchedEx": "piiiiippiilpiilppiiliii",
        **{f"{letter}trsm_v2": "piiiiiippipi" for letter in LETTERS.values()},
    },
    explain,
)


class Handle:
    """It has a workspace of the stream that it is on: with cuBLAS's own, the bits would depend on other streams."""

    def __init__(self) -> None:
        self.address = result(ctypes.c_void_p, library.Create_v2)
        self.stream: Any = None
        self.workspace: Any = None
        self.capture: Any = None
        self.mode = CUBLAS_DEFAULT_MATH

    def move_to(self, gpu: driver.Gpu, stream: Any) -> None:
        self.stream, self.capture, self.workspace = None, driver.current.capture, None
        self.workspace = gpu._allocate(WORKSPACE_BYTES)
        if self.capture is not None:
            self.capture.keep(self.workspace)
        library.SetStream_v2(self.address, stream.ptr)
        library.SetWorkspace_v2(self.address, self.workspace.ptr, WORKSPACE_BYTES)
        self.stream = stream


_handles = Handles(Handle)


def handle(gpu: driver.Gpu, mode: int | None = None) -> Handle:
    """This thread's handle, on the GPU's current stream, and in this math mode if one is given."""
    stream, found = gpu.stream(), _handles.get(gpu.index)
    if found.stream is not stream or found.capture is not driver.current.capture:
        found.move_to(gpu, stream)
    if mode is not None and found.mode != mode:
        library.SetMathMode(found.address, mode)
        found.mode = mode
    return found


def lend_handle(gpu: driver.Gpu) -> int:
    """The address of `handle`, for a caller who may change its stream or its mode."""
    found = handle(gpu, CUBLAS_DEFAULT_MATH)
    found.stream, found.mode = None, -1
    return found.address
