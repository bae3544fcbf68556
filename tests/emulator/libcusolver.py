"""cuSOLVER's dense routines as its manual describes them, computed by SciPy's LAPACK, which has the same formats.

Whatever a routine may destroy becomes NaN. `sweeps_suffice` can be cleared to make Jacobi's method fail.
"""

import collections
import ctypes
import functools
import itertools
from types import SimpleNamespace

import emulated_gpus as gpus
import numpy as np
from emulated_libraries import write
from scipy.linalg import lapack

TYPE_CODES = {0: "f", 1: "d", 4: "F", 5: "D"}
LETTERS = {"S": "f", "D": "d", "C": "F", "Z": "D"}

handles, settings, _numbers = [None], {}, itertools.count(1)
calls = collections.deque(maxlen=1000)
sweeps_suffice = True


def cusolverDnCreate(handle):
    with gpus.lock:
        handles.append(SimpleNamespace(device=gpus.current.device, stream=0))
        write(handle, ctypes.c_void_p, len(handles) - 1)


def _state_of(handle):
    assert handles[handle].device == gpus.current.device, "the handle is of another GPU than the current one"
    return handles[handle]


def cusolverDnSetStream(handle, streamId):
    gpus.queue(streamId)
    _state_of(handle).stream = streamId


def _create(kind, info):
    settings[number := next(_numbers)] = kind
    write(info, ctypes.c_void_p, number)


def _destroy(kind, info):
    assert settings.pop(info) == kind


for _kind in ("Params", "GesvdjInfo", "SyevjInfo"):
    globals()[f"cusolverDnCreate{_kind}"] = functools.partial(_create, _kind)
    globals()[f"cusolverDnDestroy{_kind}"] = functools.partial(_destroy, _kind)


def _matrices(address, dtype, rows, columns=1, leading=None, count=1):
    leading = rows if leading is None else leading
    assert min(rows, columns, count) > 0 and leading >= rows and gpus.device_of(address) == gpus.current.device
    return address, (count, rows, columns), (leading * columns, 1, leading), dtype


def _launch(handle, name, work, length, needed, dtype, info, function, *operands):
    """Queue a function of one matrix of each operand, which returns its `info`, for every matrix."""
    assert length >= needed, "the workspace is too small"
    count = operands[0][1][0]
    operands = *operands, _matrices(info, "i", 1, count=count)
    calls.append(name)

    def run():
        gpus.memory_at(work, length * np.dtype(dtype).itemsize)[:] = 255
        for *arrays, status in zip(*(gpus.array_at(*each) for each in operands)):
            status[...] = function(*arrays)

    gpus.queue(_state_of(handle).stream).add(run)


def _lapack(name, array):
    return lapack.get_lapack_funcs(name, [array])


def getrf_bufferSize(dtype, handle, m, n, A, lda, Lwork):
    write(Lwork, ctypes.c_int, m + n)


def getrf(dtype, handle, m, n, A, lda, Workspace, devIpiv, devInfo):
    def factor(a, pivots):
        a[...], chosen, info = _lapack("getrf", a)(a)
        pivots[:, 0] = chosen + 1
        return info

    operands = _matrices(A, dtype, m, n, lda), _matrices(devIpiv, "i", min(m, n))
    _launch(handle, "getrf", Workspace, m + n, m + n, dtype, devInfo, factor, *operands)


def potrf_bufferSize(dtype, handle, uplo, n, A, lda, Lwork):
    write(Lwork, ctypes.c_int, n)


def potrf(dtype, handle, uplo, n, A, lda, Workspace, Lwork, devInfo):
    def factor(a):
        a[...], info = _lapack("potrf", a)(a, lower=uplo == 0)
        (a if uplo == 0 else a.T)[np.triu_indices(n, 1)] = np.nan
        return info

    assert uplo in (0, 1)
    _launch(handle, "potrf", Workspace, Lwork, n, dtype, devInfo, factor, _matrices(A, dtype, n, n, lda))


geqrf_bufferSize = getrf_bufferSize


def geqrf(dtype, handle, m, n, A, lda, TAU, Workspace, Lwork, devInfo):
    def factor(a, tau):
        a[...], tau[:, 0], _, info = _lapack("geqrf", a)(a)
        return info

    operands = _matrices(A, dtype, m, n, lda), _matrices(TAU, dtype, min(m, n))
    _launch(handle, "geqrf", Workspace, Lwork, m + n, dtype, devInfo, factor, *operands)


def orgqr_bufferSize(dtype, handle, m, n, k, A, lda, tau, lwork):
    write(lwork, ctypes.c_int, m + n + k)


def orgqr(dtype, handle, m, n, k, A, lda, tau, work, lwork, info):
    def multiply(a, factors):
        a[...], _, status = _lapack("orgqr", a)(a, factors[:, 0])
        return status

    assert m >= n >= k
    operands = _matrices(A, dtype, m, n, lda), _matrices(tau, dtype, k)
    _launch(handle, "orgqr", work, lwork, m + n + k, dtype, info, multiply, *operands)


def gesvd_bufferSize(dtype, handle, m, n, lwork):
    write(lwork, ctypes.c_int, m + n)


def gesvd(dtype, handle, jobu, jobvt, m, n, A, lda, S, U, ldu, VT, ldvt, work, lwork, rwork, info):
    def factor(a, s, *vectors):
        assert np.isfinite(a).all(), "this might never end"
        u, s[:, 0], vh = np.linalg.svd(a, chr(jobu) == "A")
        a[...] = np.nan
        for target, found in zip(vectors, (u, vh)):
            target[...] = found
        return 0

    assert m >= n and jobu == jobvt and chr(jobu) in "ASN" and ldu >= m and ldvt >= n
    operands = [_matrices(A, dtype, m, n, lda), _matrices(S, dtype.lower(), n)]
    if chr(jobu) != "N":
        operands += _matrices(U, dtype, m, m if chr(jobu) == "A" else n, ldu), _matrices(VT, dtype, n, n, ldvt)
    _launch(handle, "gesvd", work, lwork, m + n, dtype, info, factor, *operands)


def gesvdjBatched_bufferSize(dtype, handle, jobz, m, n, A, lda, S, U, ldu, V, ldv, lwork, params, batchSize):
    write(lwork, ctypes.c_int, batchSize + m)


def gesvdjBatched(dtype, handle, jobz, m, n, A, lda, S, U, ldu, V, ldv, work, lwork, info, params, batchSize):
    def factor(a, s, u, v):
        u[...], s[:, 0], vh = np.linalg.svd(a if sweeps_suffice else a + 1)
        a[...], v[...] = np.nan, vh.conj().T
        if not jobz:
            u[...] = v[...] = np.nan
        return 0 if sweeps_suffice else min(m, n) + 1

    assert max(m, n) <= 32 and jobz in (0, 1) and settings[params] == "GesvdjInfo"
    operands = (A, dtype, m, n, lda), (S, dtype.lower(), min(m, n)), (U, dtype, m, m, ldu), (V, dtype, n, n, ldv)
    operands = [_matrices(*each, count=batchSize) for each in operands]
    _launch(handle, "gesvdjBatched", work, lwork, batchSize + m, dtype, info, factor, *operands)


def _eigh(jobz, uplo, converges, a, w):
    w[:, 0], vectors, info = _lapack("heevd" if np.iscomplexobj(a) else "syevd", a)(a + (not converges), lower=not uplo)
    a[...] = vectors if jobz else np.nan
    return info if converges else len(a) + 1


def syevd_bufferSize(dtype, handle, jobz, uplo, n, A, lda, W, lwork):
    write(lwork, ctypes.c_int, n + jobz)


def syevd(dtype, handle, jobz, uplo, n, A, lda, W, work, lwork, info):
    assert {jobz, uplo} <= {0, 1}
    operands = _matrices(A, dtype, n, n, lda), _matrices(W, dtype.lower(), n)
    _launch(handle, "syevd", work, lwork, n + jobz, dtype, info, functools.partial(_eigh, jobz, uplo, True), *operands)


def syevjBatched_bufferSize(dtype, handle, jobz, uplo, n, A, lda, W, lwork, params, batchSize):
    write(lwork, ctypes.c_int, batchSize + n)


def syevjBatched(dtype, handle, jobz, uplo, n, A, lda, W, work, lwork, info, params, batchSize):
    assert {jobz, uplo} <= {0, 1} and settings[params] == "SyevjInfo"
    operands = _matrices(A, dtype, n, n, lda, batchSize), _matrices(W, dtype.lower(), n, count=batchSize)
    factor = functools.partial(_eigh, jobz, uplo, sweeps_suffice)
    _launch(handle, "syevjBatched", work, lwork, batchSize + n, dtype, info, factor, *operands)


for _name in ("getrf", "potrf", "geqrf", "orgqr", "gesvd", "gesvdjBatched", "syevd", "syevjBatched"):
    for (_letter, _dtype), _suffix in itertools.product(LETTERS.items(), ("", "_bufferSize")):
        _own = _name.replace("org", "ung").replace("syev", "heev") if _letter in "CZ" else _name
        globals()[f"cusolverDn{_letter}{_own}{_suffix}"] = functools.partial(globals()[_name + _suffix], _dtype)


def cusolverDnXgeev_bufferSize(
    handle, params, jobvl, jobvr, n, dataTypeA, A, lda, dataTypeW, W, dataTypeVL, VL, ldvl, dataTypeVR, VR, ldvr,
    computeType, workspaceInBytesOnDevice, workspaceInBytesOnHost,
):  # fmt: skip
    write(workspaceInBytesOnDevice, ctypes.c_size_t, 8 * n)
    write(workspaceInBytesOnHost, ctypes.c_size_t, 16 * n)


def cusolverDnXgeev(
    handle, params, jobvl, jobvr, n, dataTypeA, A, lda, dataTypeW, W, dataTypeVL, VL, ldvl, dataTypeVR, VR, ldvr,
    computeType, bufferOnDevice, workspaceInBytesOnDevice, bufferOnHost, workspaceInBytesOnHost, info,
):  # fmt: skip
    def factor(a, w, v):
        assert np.isfinite(a).all(), "this might never end"
        gpus.memory_at(bufferOnHost, 16 * n)[:] = 255
        *parts, _, vectors, status = _lapack("geev", a)(a, compute_vl=False)
        w[:, 0] = parts[0] if len(parts) == 1 else parts[0] + 1j * parts[1]
        a[...], v[...] = np.nan, vectors if jobvr else np.nan
        return status

    dtype = TYPE_CODES[dataTypeA]
    assert settings[params] == "Params" and not jobvl and ldvl >= 1, "left eigenvectors are not supported"
    assert dataTypeA == dataTypeVL == dataTypeVR == computeType and TYPE_CODES[dataTypeW] == dtype.upper()
    assert gpus.device_of(bufferOnHost) is None and workspaceInBytesOnHost >= 16 * n
    operands = _matrices(A, dtype, n, n, lda), _matrices(W, dtype.upper(), n), _matrices(VR, dtype, n, n, ldvr)
    _launch(handle, "geev", bufferOnDevice, workspaceInBytesOnDevice, 8 * n, "B", info, factor, *operands)
