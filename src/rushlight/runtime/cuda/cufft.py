"""cuFFT, called directly: CuPy's plans own a work area, which transforms on two streams would share."""

from __future__ import annotations

import ctypes
import functools
import threading
import weakref

from rushlight.runtime import devices, dtypes
from rushlight.runtime.cuda import driver
from rushlight.runtime.cuda.libraries import Library, result
from rushlight.runtime.storage import Storage

CUFFT_FORWARD, CUFFT_INVERSE = -1, 1
CUFFT_C2C, CUFFT_R2C, CUFFT_C2R, CUFFT_Z2Z, CUFFT_D2Z, CUFFT_Z2D = 0x29, 0x2A, 0x2C, 0x69, 0x6A, 0x6C
MOST_DIMENSIONS = 3

_KINDS = {
    (dtypes.complex64, dtypes.complex64): CUFFT_C2C,
    (dtypes.float32, dtypes.complex64): CUFFT_R2C,
    (dtypes.complex64, dtypes.float32): CUFFT_C2R,
    (dtypes.complex128, dtypes.complex128): CUFFT_Z2Z,
    (dtypes.float64, dtypes.complex128): CUFFT_D2Z,
    (dtypes.complex128, dtypes.float64): CUFFT_Z2D,
}
_FAILURES = {2: "out of memory", 5: "internal error", 8: "invalid size", 16: "not supported"}

library = Library(
    "cufft",
    {
        "Create": "p",
        "Destroy": "i",
        "SetAutoAllocation": "ii",
        "MakePlanMany64": "iippllpllilp",
        "SetStream": "ip",
        "SetWorkArea": "ip",
        "XtExec": "ippi",
    },
    lambda status: _FAILURES.get(status, f"status {status}"),
)


class Transform:
    """Unscaled transforms of `count` packed signals. One to a real result overwrites its source.

    Both addresses must be aligned as complex numbers are.
    """

    def __init__(
        self, device: devices.device, source: dtypes.dtype, target: dtypes.dtype, lengths: tuple[int, ...], count: int
    ) -> None:
        if driver.current.capture is not None:
            raise RuntimeError("a Fourier transform must have run once before it is captured in a CUDA graph")
        self._device, self._gpu, self._lock = device, driver.gpu(device.index), threading.Lock()
        self._gpu.stream()
        self._handle = result(ctypes.c_int, library.Create)
        weakref.finalize(self, library.Destroy, self._handle).atexit = False
        library.SetAutoAllocation(self._handle, 0)
        shape, packed = (len(lengths), (ctypes.c_int64 * len(lengths))(*lengths)), (None, 1, 1)
        self._work_bytes = result(
            ctypes.c_size_t, library.MakePlanMany64, self._handle, *shape, *packed * 2, _KINDS[source, target], count
        )

    def __call__(self, target: int, source: int, inverse: bool) -> None:
        if driver.current.capture is not None:
            driver.current.capture.keep(self)
        work = Storage.on(self._device, max(self._work_bytes, 1))
        with self._lock:
            library.SetStream(self._handle, self._gpu.stream().ptr)
            library.SetWorkArea(self._handle, work.address)
            library.XtExec(self._handle, source, target, CUFFT_INVERSE if inverse else CUFFT_FORWARD)


# Each holds tables in the GPU's memory, so fewer are kept than of our own plans.
transform = functools.lru_cache(1024)(Transform)
