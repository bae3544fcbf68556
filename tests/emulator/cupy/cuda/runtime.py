import types

import emulated_gpus as gpus

from cupy.cuda.stream import events

memcpyDefault = 4


class CUDARuntimeError(RuntimeError):
    pass


def getDeviceCount():
    return gpus.COUNT


def getDevice():
    return gpus.current.device


def setDevice(device):
    assert 0 <= device < gpus.COUNT
    gpus.current.device = device


def deviceSynchronize():
    gpus.finish(gpus.current.device)


def memGetInfo():
    return gpus.CAPACITY - gpus.used[gpus.current.device], gpus.CAPACITY


def runtimeGetVersion():
    return 13000


def getDeviceProperties(device):
    return {
        "name": b"Emulated GPU", "major": 9, "minor": 0, "totalGlobalMem": gpus.CAPACITY, "multiProcessorCount": 1,
        "maxThreadsPerMultiProcessor": 256, "regsPerMultiprocessor": 65536, "sharedMemPerBlock": 49152,
        "sharedMemPerMultiprocessor": 49152, "warpSize": 32, "l2CacheSize": 0, "integrated": 0,
    }  # fmt: skip


def pointerGetAttributes(ptr):
    return types.SimpleNamespace(device=gpus.device_of(ptr))


def streamSynchronize(stream):
    gpus.queue(stream).wait()


def streamWaitEvent(stream, event, flags=0):
    events[event]._hold_up(gpus.queue(stream))


def ipcGetEventHandle(event):
    return event.to_bytes(64)


def _copy(dst, src, size):
    gpus.memory_at(dst, size)[:] = gpus.memory_at(src, size)


def memcpyAsync(dst, src, size, kind, stream):
    assert kind == memcpyDefault
    assert {gpus.device_of(dst), gpus.device_of(src)} - {None} == {gpus.current.device}
    gpus.queue(stream).add(_copy, dst, src, size)


def memcpyPeerAsync(dst, dstDevice, src, srcDevice, size, stream):
    assert (gpus.device_of(dst), gpus.device_of(src)) == (dstDevice, srcDevice)
    gpus.queue(stream).add(_copy, dst, src, size)
