"""cuBLASLt, for the one thing that cuBLAS lacks: adding a bias as the product is stored."""

from __future__ import annotations

import ctypes
import threading
from typing import Any

from rushlight.runtime.cuda import cublas, driver
from rushlight.runtime.cuda.libraries import Library, LibraryError, factor

CUBLASLT_MATMUL_DESC_TRANSA, CUBLASLT_MATMUL_DESC_TRANSB = 3, 4
CUBLASLT_MATMUL_DESC_EPILOGUE, CUBLASLT_MATMUL_DESC_BIAS_POINTER, CUBLASLT_EPILOGUE_BIAS = 7, 8, 4
CUBLASLT_MATMUL_PREF_MAX_WORKSPACE_BYTES, CUBLASLT_MATMUL_PREF_REDUCTION_SCHEME_MASK = 1, 3
CUBLASLT_MATMUL_PREF_MIN_ALIGNMENT_A_BYTES, CUBLASLT_MATMUL_PREF_MIN_ALIGNMENT_D_BYTES = 5, 8  # B and C lie between
CUBLASLT_REDUCTION_SCHEME_COMPUTE_TYPE, CUBLASLT_REDUCTION_SCHEME_MASK = 2, 7
ALIGNMENT = 16

library = Library(
    "cublasLt",
    {
        "MatmulDescCreate": "pii",
        "MatmulDescSetAttribute": "pipz",
        "MatmulDescDestroy": "p",
        "MatrixLayoutCreate": "pizzl",
        "MatrixLayoutDestroy": "p",
        "MatmulPreferenceCreate": "p",
        "MatmulPreferenceSetAttribute": "pipz",
        "MatmulPreferenceDestroy": "p",
        "MatmulAlgoGetHeuristic": "pppppppipp",
        "Matmul": "ppppppppppppppzp",
    },
    cublas.explain,
)


class _Object:
    """One of the library's descriptors, which ctypes passes as its address."""

    _as_parameter_: Any = None

    def __init__(self, kind: str, *arguments: int) -> None:
        self._kind, self._destroy, made = kind, getattr(library, f"{kind}Destroy"), ctypes.c_void_p()
        getattr(library, f"{kind}Create")(ctypes.byref(made), *arguments)
        self._as_parameter_ = made

    def __del__(self) -> None:
        if self._as_parameter_:
            self._destroy(self._as_parameter_)

    def set(self, attribute: int, value: Any) -> None:
        getattr(library, f"{self._kind}SetAttribute")(self, attribute, ctypes.byref(value), ctypes.sizeof(value))


class BiasedProduct:
    """`op(A) @ op(B)` plus a bias in each column. A matrix's form is its operation and leading dimension."""

    def __init__(self, gpu: driver.Gpu, sizes: tuple[int, int, int], forms: Any, type: int, compute: int) -> None:
        (m, n, k), self.gpu, self.lock = sizes, gpu, threading.Lock()
        self.layouts = [
            _Object("MatrixLayout", type, *(shape[::-1] if operation else shape), pitch)
            for shape, (operation, pitch) in zip([(m, k), (k, n), (m, n)], forms, strict=True)
        ]
        self.description = _Object("MatmulDesc", compute, cublas.CUDA_R_32F)
        self.description.set(CUBLASLT_MATMUL_DESC_TRANSA, ctypes.c_int32(forms[0][0]))
        self.description.set(CUBLASLT_MATMUL_DESC_TRANSB, ctypes.c_int32(forms[1][0]))
        self.description.set(CUBLASLT_MATMUL_DESC_EPILOGUE, ctypes.c_uint32(CUBLASLT_EPILOGUE_BIAS))
        self.choice = (ctypes.c_uint64 * 12)()  # a `cublasLtMatmulHeuristicResult_t`, which begins with the algorithm

    def choose(self, may_round: bool) -> bool:
        """Whether there is an algorithm for any addresses that have the `ALIGNMENT`."""
        wishes, count, (a, b, c) = _Object("MatmulPreference"), ctypes.c_int(), self.layouts
        schemes = CUBLASLT_REDUCTION_SCHEME_MASK if may_round else CUBLASLT_REDUCTION_SCHEME_COMPUTE_TYPE
        wishes.set(CUBLASLT_MATMUL_PREF_REDUCTION_SCHEME_MASK, ctypes.c_uint32(schemes))
        wishes.set(CUBLASLT_MATMUL_PREF_MAX_WORKSPACE_BYTES, ctypes.c_uint64(cublas.WORKSPACE_BYTES))
        for each in range(CUBLASLT_MATMUL_PREF_MIN_ALIGNMENT_A_BYTES, CUBLASLT_MATMUL_PREF_MIN_ALIGNMENT_D_BYTES + 1):
            wishes.set(each, ctypes.c_uint32(ALIGNMENT))
        self.description.set(CUBLASLT_MATMUL_DESC_BIAS_POINTER, ctypes.c_void_p(ALIGNMENT))  # read for its alignment
        handle = cublas.handle(self.gpu).address  # which serves both libraries
        try:
            library.MatmulAlgoGetHeuristic(
                handle, self.description, a, b, c, c, wishes, 1, self.choice, ctypes.byref(count)
            )
        except LibraryError:
            return False
        return count.value > 0

    def __call__(self, first: int, second: int, out: int, bias: int) -> None:
        handle, (a, b, c) = cublas.handle(self.gpu), self.layouts
        operands = factor(1, False), first, a, second, b, factor(0, False), out, c, out, c
        where = handle.workspace.ptr, cublas.WORKSPACE_BYTES, handle.stream.ptr
        with self.lock:
            self.description.set(CUBLASLT_MATMUL_DESC_BIAS_POINTER, ctypes.c_void_p(bias))
            library.Matmul(handle.address, self.description, *operands, self.choice, *where)
