import ctypes

import emulated_gpus as gpus
from emulated_kernels import threads

memcpyDefault = 4
hostAllocPortable = 1

_host_memory = {}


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


def hostAlloc(size, flags):
    memory = ctypes.create_string_buffer(b"\xff" * (size + 256))
    address = ctypes.addressof(memory) + -ctypes.addressof(memory) % 256
    _host_memory[address], gpus.pinned[address] = memory, size
    with gpus.lock:
        threads().set_pinned(address, size)
    return address


def _copy(dst, src, size):
    gpus.memory_at(dst, size)[:] = gpus.memory_at(src, size)


def memcpyAsync(dst, src, size, kind, stream):
    assert kind == memcpyDefault
    assert {gpus.device_of(dst), gpus.device_of(src)} - {None} == {gpus.current.device}
    gpus.queue(stream).add(_copy, dst, src, size)


def memcpyPeerAsync(dst, dstDevice, src, srcDevice, size, stream):
    assert (gpus.device_of(dst), gpus.device_of(src)) == (dstDevice, srcDevice)
    gpus.queue(stream).add(_copy, dst, src, size)
