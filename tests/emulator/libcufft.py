"""cuFFT as its manual describes it, computed by NumPy. What the manual leaves undefined is an error or is NaN."""

import ctypes
import itertools
from types import SimpleNamespace

import emulated_gpus as gpus
import numpy as np
from emulated_libraries import read, write

KINDS = {0x29: "FF", 0x2A: "fF", 0x2C: "Ff", 0x69: "DD", 0x6A: "dD", 0x6C: "Dd"}
WORK_BYTES = 96

plans, _numbers = {}, itertools.count(1)


def cufftCreate(handle):
    plans[number := next(_numbers)] = SimpleNamespace(device=gpus.current.device, stream=0, allocates=True, work=None)
    write(handle, ctypes.c_int, number)


def cufftDestroy(plan):
    del plans[plan]


def _state_of(plan):
    assert plans[plan].device == gpus.current.device, "the plan is of another GPU than the current one"
    return plans[plan]


def cufftSetAutoAllocation(plan, autoAllocate):
    _state_of(plan).allocates = autoAllocate


def cufftMakePlanMany64(plan, rank, n, inembed, istride, idist, onembed, ostride, odist, type, batch, workSize):
    state = _state_of(plan)
    assert not inembed and not onembed, "only the basic layout is emulated"
    state.lengths, state.batch, state.kind = read(n, ctypes.c_int64, rank), batch, KINDS[type]
    assert 1 <= rank <= 3 and min(batch, *state.lengths) >= 1
    write(workSize, ctypes.c_size_t, WORK_BYTES)


def cufftSetStream(plan, stream):
    gpus.queue(stream)
    _state_of(plan).stream = stream


def cufftSetWorkArea(plan, workArea):
    _state_of(plan).work = workArea


def _packed(address, shape, letter):
    assert gpus.device_of(address) == gpus.current.device
    assert address % np.dtype(letter.upper()).itemsize == 0, "even real data must be aligned as complex numbers are"
    strides = [int(np.prod(shape[axis + 1 :])) for axis in range(len(shape))]
    return lambda: gpus.array_at(address, shape, strides, letter)


def cufftXtExec(plan, input, output, direction):
    state = _state_of(plan)
    assert direction in (-1, 1) and input != output and (state.allocates or state.work)
    (given, made), lengths, work = state.kind, state.lengths, state.work
    whole, half = (state.batch, *lengths), (state.batch, *lengths[:-1], lengths[-1] // 2 + 1)
    source = _packed(input, half if made.islower() else whole, given)
    target, axes = _packed(output, half if given.islower() else whole, made), range(1, len(whole))

    def run():
        gpus.memory_at(work, WORK_BYTES)[:] = 255
        values = source().astype("d" if given.islower() else "D")
        if given.islower():
            target()[...] = np.fft.rfftn(values, axes=axes)
        elif made.islower():
            assert len(lengths) == 1, "the symmetry of more dimensions is not checked"
            assert not values[:, [0, -1][: 2 - lengths[0] % 2]].imag.any(), "the spectrum is not Hermitian"
            target()[...], source()[...] = np.fft.irfft(values, lengths[0], norm="forward"), np.nan
        else:
            inverse = direction == 1
            target()[...] = (
                np.fft.ifftn(values, axes=axes, norm="forward") if inverse else np.fft.fftn(values, axes=axes)
            )

    gpus.queue(state.stream).add(run)
