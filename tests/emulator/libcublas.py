"""cuBLAS as its manual describes it, computed by NumPy: column-major, and in the order of the handle's stream."""

import collections
import ctypes
import functools
import threading
from types import SimpleNamespace

import emulated_gpus as gpus
import ml_dtypes
import numpy as np
from emulated_libraries import read, write

DTYPES = {0: np.float32, 1: np.float64, 2: np.float16, 14: ml_dtypes.bfloat16}
# For each compute type: the types of A and B, and of C.
COMBINATIONS = {68: {(0, 0), (2, 2), (2, 0), (14, 14), (14, 0)}, 77: {(0, 0)}, 70: {(1, 1)}}

handles = [None]
calls = collections.deque(maxlen=1000)


def cublasCreate_v2(handle):
    with gpus.lock:
        handles.append(SimpleNamespace(device=gpus.current.device, stream=0, workspace=None, mode=0))
        write(handle, ctypes.c_void_p, len(handles) - 1)


def state_of(handle):
    assert handles[handle].device == gpus.current.device, "the handle is of another GPU than the current one"
    return handles[handle]


def cublasSetStream_v2(handle, streamId):
    gpus.queue(streamId)
    state_of(handle).stream, state_of(handle).workspace = streamId, None


def cublasSetWorkspace_v2(handle, workspace, workspaceSizeInBytes):
    assert workspace % 256 == 0
    state_of(handle).workspace = workspace, workspaceSizeInBytes


def cublasSetMathMode(handle, mode):
    assert mode in (0, 16)
    state_of(handle).mode = mode


def cublasGetStatusName(status):
    return {15: b"CUBLAS_STATUS_NOT_SUPPORTED"}[status]


def as_tf32(array):
    """Rounded to ten bits of fraction."""
    bits = np.ascontiguousarray(array, np.float32).view(np.uint32)
    return np.where(np.isfinite(array), ((bits + 0x1000) & 0xFFFFE000).view(np.float32), array)


def matrices(address, type, operation, rows, columns, leading, stride, count):
    """Checks the arguments now, and returns a function that gives op(X)."""
    assert operation in (0, 1) and stride >= 0
    assert leading >= max(1, columns if operation else rows), "a leading dimension is too small"
    assert gpus.device_of(address) == gpus.current.device
    strides = (stride, leading, 1) if operation else (stride, 1, leading)
    return lambda: gpus.array_at(address, (count, rows, columns), strides, DTYPES[type])


def cublasGemmStridedBatchedEx(
    handle, transa, transb, m, n, k, alpha, A, Atype, lda, strideA, B, Btype, ldb, strideB, beta, C, Ctype, ldc,
    strideC, batchCount, computeType, algo,
):  # fmt: skip
    state = state_of(handle)
    assert min(m, n, k, batchCount) >= 0 and algo == -1
    assert Atype == Btype and (Atype, Ctype) in COMBINATIONS[computeType], "CUBLAS_STATUS_NOT_SUPPORTED"
    are_apart = strideC >= ldc * (n - 1) + m or (strideC >= m and ldc >= strideC * (batchCount - 1) + m)
    assert batchCount == 1 or are_apart or (n == 1 and strideC >= m), "the results overlap"
    alpha, beta = (read(each, ctypes.c_double if computeType == 70 else ctypes.c_float) for each in (alpha, beta))
    first = matrices(A, Atype, transa, m, k, lda, strideA, batchCount)
    second = matrices(B, Btype, transb, k, n, ldb, strideB, batchCount)
    result, workspace = matrices(C, Ctype, 0, m, n, ldc, strideC, batchCount), state.workspace
    calls.append(
        SimpleNamespace(shape=(batchCount, m, n, k), handle=handle, mode=state.mode, thread=threading.get_ident())
    )

    def run():
        gpus.memory_at(*workspace)
        a, b, c = first(), second(), result()
        assert not (np.may_share_memory(c, a) or np.may_share_memory(c, b)), "the result overlaps an operand"
        a, b = ((as_tf32(each) if computeType == 77 else each).astype(np.float64) for each in (a, b))
        c[...] = alpha * (a @ b) + (beta * c.astype(np.float64) if beta else 0)

    gpus.queue(state.stream).add(run)


def cublasGemmEx(
    handle, transa, transb, m, n, k, alpha, A, Atype, lda, B, Btype, ldb, beta, C, Ctype, ldc, computeType, algo
):
    operands = A, Atype, lda, 0, B, Btype, ldb, 0, beta, C, Ctype, ldc, 0
    cublasGemmStridedBatchedEx(handle, transa, transb, m, n, k, alpha, *operands, 1, computeType, algo)


def _trsm(dtype, handle, side, uplo, trans, diag, m, n, alpha, A, lda, B, ldb):
    state, size, dtype = state_of(handle), n if side else m, np.dtype(dtype)
    assert {side, uplo, trans, diag} <= {0, 1} and lda >= max(1, size) and ldb >= max(1, m)
    assert gpus.device_of(A) == gpus.device_of(B) == gpus.current.device
    scale = gpus.memory_at(alpha, dtype.itemsize).view(dtype)[0]
    calls.append(SimpleNamespace(shape=(m, n), handle=handle, mode=state.mode, thread=threading.get_ident()))

    def run():
        from scipy.linalg import blas

        a, b = gpus.array_at(A, (size, size), (1, lda), dtype), gpus.array_at(B, (m, n), (1, ldb), dtype)
        b[...] = blas.get_blas_funcs("trsm", [a])(scale, a, b, side=side, lower=not uplo, trans_a=trans, diag=diag)

    gpus.queue(state.stream).add(run)


cublasStrsm_v2, cublasDtrsm_v2, cublasCtrsm_v2, cublasZtrsm_v2 = (functools.partial(_trsm, each) for each in "fdFD")
