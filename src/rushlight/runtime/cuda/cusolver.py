"""cuSOLVER, called directly: CuPy's `linalg` drops the statuses of a batch, and compiles kernels to move the data."""

from __future__ import annotations

import contextlib
import ctypes
from collections.abc import Iterator
from typing import Any

from rushlight.runtime import dtypes
from rushlight.runtime.cuda import cublas, driver
from rushlight.runtime.cuda.libraries import Handles, Library, result
from rushlight.runtime.layouts import Layout
from rushlight.runtime.storage import Storage

CUSOLVER_EIG_MODE_NOVECTOR, CUSOLVER_EIG_MODE_VECTOR = 0, 1
CUDA_C_32F, CUDA_C_64F = 4, 5
DATA_TYPES = {**cublas.DATA_TYPES, dtypes.complex64: CUDA_C_32F, dtypes.complex128: CUDA_C_64F}

# The parameters of each routine, and of the function that sizes its workspace.
_ROUTINES = {
    "getrf": ("piipippp", "piipip"),
    "potrf": ("piipipip", "piipip"),
    "geqrf": ("piipippip", "piipip"),
    "orgqr": ("piiipippip", "piiipipp"),
    "gesvd": ("pbbiipippipipipp", "piip"),
    "gesvdjBatched": ("piiipippipipippi", "piiipippipippi"),
    "syevd": ("piiipippip", "piiipipp"),
    "syevjBatched": ("piiipippippi", "piiipipppi"),
}
_FAILURES = {2: "out of memory", 3: "invalid value", 6: "execution failed", 7: "internal error", 9: "not supported"}


def _symbol(name: str, dtype: dtypes.dtype) -> str:
    return (
        f"Dn{cublas.LETTERS[dtype]}{name.replace('org', 'ung').replace('syev', 'heev') if dtype.is_complex else name}"
    )


library = Library(
    "cusolver",
    {
        "DnCreate": "p",
        "DnSetStream": "pp",
        "DnXgeev": "ppiiliplipiplipli" + "pzpzp",
        "DnXgeev_bufferSize": "ppiiliplipiplipli" + "pp",
        **{f"Dn{verb}{kind}": "p" for verb in ("Create", "Destroy") for kind in ("Params", "GesvdjInfo", "SyevjInfo")},
        **{
            _symbol(name, dtype) + suffix: letters
            for name, prototypes in _ROUTINES.items()
            for suffix, letters in zip(("", "_bufferSize"), prototypes)
            for dtype in cublas.LETTERS
        },
    },
    lambda status: _FAILURES.get(status, f"status {status}"),
)
_handles = Handles(lambda: result(ctypes.c_void_p, library.DnCreate))


def handle(gpu: driver.Gpu) -> int:
    """This thread's handle, on the GPU's current stream."""
    if driver.current.capture is not None:
        raise RuntimeError("this factorisation cannot be captured in a CUDA graph, since cuSOLVER may wait for the GPU")
    stream, found = gpu.stream(), _handles.get(gpu.index)
    library.DnSetStream(found, stream.ptr)
    return found


@contextlib.contextmanager
def settings(kind: str) -> Iterator[int]:
    """The default "Params", "GesvdjInfo" or "SyevjInfo"."""
    made = result(ctypes.c_void_p, getattr(library, f"DnCreate{kind}"))
    try:
        yield made
    finally:
        getattr(library, f"DnDestroy{kind}")(made)


class Routine:
    """A routine, by its name for real numbers, for matrices no larger than those `like` these. It adds the handle."""

    def __init__(self, name: str, like: Layout) -> None:
        if like.shape[-2] * like.shape[-1] >= 2**31:
            raise RuntimeError(f"cuSOLVER's {name} takes matrices of under 2**31 elements, not {list(like.shape[-2:])}")
        self._like, self._gpu, symbol = like, driver.gpu(like.device.index), _symbol(name, like.dtype)
        self._call, self._size = getattr(library, symbol), getattr(library, f"{symbol}_bufferSize")

    def workspace(self, *arguments: Any, after: tuple[int, ...] = ()) -> tuple[Storage, int]:
        """Memory, and its length in elements. The arguments are those that come before and `after` that length."""
        length = ctypes.c_int()
        self._size(handle(self._gpu), *arguments, ctypes.byref(length), *after)
        return Storage.on(self._like.device, max(length.value, 1) * self._like.dtype.itemsize), length.value

    def __call__(self, *arguments: Any) -> None:
        self._call(handle(self._gpu), *arguments)
