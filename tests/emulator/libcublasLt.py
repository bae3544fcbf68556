"""cuBLASLt's product with a bias, computed by NumPy. Its heuristics find nothing for a result of three rows."""

import ctypes
import itertools

import emulated_gpus as gpus
import libcublas
import numpy as np
from emulated_libraries import read, write

objects, _numbers = {}, itertools.count(1)
DESCRIPTION_BYTES, PREFERENCE_BYTES = {3: 4, 4: 4, 7: 4, 8: 8}, {1: 8, 3: 4, 5: 4, 6: 4, 7: 4, 8: 4}


def _create(address, value):
    objects[number := next(_numbers)] = value
    write(address, ctypes.c_void_p, number)


def _destroy(number, table=objects):
    del table[number]


cublasLtMatmulDescDestroy = cublasLtMatrixLayoutDestroy = cublasLtMatmulPreferenceDestroy = _destroy


def cublasLtMatmulDescCreate(matmulDesc, computeType, scaleType):
    assert scaleType == (computeType == 70)
    _create(matmulDesc, {"compute": computeType, 3: 0, 4: 0, 7: 1, 8: 0})


def cublasLtMatrixLayoutCreate(matLayout, type, rows, cols, ld):
    assert ld >= rows
    _create(matLayout, (type, rows, cols, ld))


def cublasLtMatmulPreferenceCreate(pref):
    _create(pref, {1: 0, 3: 7} | dict.fromkeys(range(5, 9), 256))


def cublasLtMatmulDescSetAttribute(matmulDesc, attr, buf, sizeInBytes):
    assert DESCRIPTION_BYTES[attr] == sizeInBytes
    objects[matmulDesc][attr] = int.from_bytes(ctypes.string_at(buf, sizeInBytes), "little")


def cublasLtMatmulPreferenceSetAttribute(pref, attr, buf, sizeInBytes):
    assert PREFERENCE_BYTES[attr] == sizeInBytes
    objects[pref][attr] = int.from_bytes(ctypes.string_at(buf, sizeInBytes), "little")


def cublasLtMatmulAlgoGetHeuristic(
    lightHandle, operationDesc, Adesc, Bdesc, Cdesc, Ddesc, preference, requestedAlgoCount, heuristicResultsArray,
    returnAlgoCount,
):  # fmt: skip
    """The algorithm is what it will need: the workspace, and the alignments of A, B, C, D and the bias."""
    libcublas.state_of(lightHandle)
    bias = objects[operationDesc][8]
    needs = [*(objects[preference][each] for each in (1, 5, 6, 7, 8)), min(bias & -bias or 256, 256)]
    (ctypes.c_uint64 * 12).from_address(heuristicResultsArray)[:] = [*needs, *[0] * 6]
    write(returnAlgoCount, ctypes.c_int, min(requestedAlgoCount, objects[Ddesc][1] != 3))


def cublasLtMatmul(
    lightHandle, computeDesc, alpha, A, Adesc, B, Bdesc, beta, C, Cdesc, D, Ddesc, algo, workspace,
    workspaceSizeInBytes, stream,
):  # fmt: skip
    libcublas.state_of(lightHandle)
    description, (room, *alignments) = dict(objects[computeDesc]), read(algo, ctypes.c_uint64, 6)
    assert not any(address % each for address, each in zip((A, B, C, D, description[8]), alignments))
    assert room <= workspaceSizeInBytes and workspace % 256 == 0 and description[7] == 4 and Cdesc == Ddesc
    assert [read(each, ctypes.c_float) for each in (alpha, beta)] == [1, 0]
    layouts = [objects[each] for each in (Adesc, Bdesc, Ddesc)]
    (first, second, result), (type, rows, *_) = (
        [libcublas.matrices(address, type, 0, *rest, 0, 1) for address, (type, *rest) in zip((A, B, D), layouts)],
        layouts[2],
    )
    assert layouts[0][0] == layouts[1][0] and (layouts[0][0], type) in libcublas.COMBINATIONS[description["compute"]]

    def run():
        gpus.memory_at(workspace, workspaceSizeInBytes)
        a, b = (each[0].T if description[flag] else each[0] for each, flag in ((first(), 3), (second(), 4)))
        a, b = (
            (libcublas.as_tf32(each) if description["compute"] == 77 else each).astype(np.float64) for each in (a, b)
        )
        assert result().shape == (1, len(a), b.shape[1])
        result()[0] = a @ b + gpus.array_at(description[8], (rows, 1), (1, 0), libcublas.DTYPES[type]).astype(
            np.float64
        )

    gpus.queue(stream).add(run)
