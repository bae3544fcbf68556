"""Launching kernels on a GPU's current stream."""

from __future__ import annotations

import ctypes
import functools
import struct
import threading
from typing import Any

from rushlight.codegen import Record
from rushlight.codegen.gpu import THREADS, GpuKernel
from rushlight.runtime import devices
from rushlight.runtime.cuda import driver
from rushlight.runtime.launch import Run, nothing

_MOST_WORDS = 512  # a kernel's parameters have 4 KB
_MOST_BLOCKS = 2**31 - 1


class _Thread(threading.local):
    """The driver copies a launch's words before it returns, so a thread needs one buffer."""

    def __init__(self) -> None:
        # The first word is the list of parameters: there is one, the rest of the words.
        self.words = (ctypes.c_int64 * (1 + _MOST_WORDS))()
        self.address = ctypes.addressof(self.words)
        self.words[0] = self.address + 8


_thread = _Thread()
_idle_statuses: list[ctypes.c_int64] = []


@functools.cache
def _function(gpu: driver.Gpu, symbol: str, code: bytes) -> int:
    gpu.stream()
    return gpu.cupy.cuda.driver.moduleGetFunction(gpu.cupy.cuda.driver.moduleLoadData(code), symbol)


def status_word(gpu: driver.Gpu) -> ctypes.c_int64:
    """A zero in host memory that every GPU can write to."""
    try:
        return _idle_statuses.pop()
    except IndexError:
        word = ctypes.c_int64.from_address(gpu.runtime.hostAlloc(8, gpu.runtime.hostAllocPortable))
        word.value = 0
        return word


def _word(argument: Any, letter: str) -> Any:
    """None counts as zero, and an integer that is too large raises what it does on the CPU."""
    if argument is None:
        return 0
    if letter != "f" and not -(2**63) <= argument < 2**63:
        raise OverflowError("Python int too large to convert to C long")
    return float(argument) if letter == "f" else int(argument)


def prepare(kernel: GpuKernel, device: devices.device, blocks: int, /, *leading: Any, **fixed: Any) -> Run:
    """Compile a kernel and bind its number of blocks and leading arguments. The result takes the rest.

    A launch returns at once, unless the kernel can report a status: then it waits, so that the error is its call's.
    """
    if not blocks:
        return nothing
    gpu, (symbol, entry) = driver.gpu(device.index), kernel.entry(**fixed)
    if len(entry.signature) > _MOST_WORDS or blocks > _MOST_BLOCKS:
        raise RuntimeError(f"a GPU kernel takes at most {_MOST_WORDS} arguments and {_MOST_BLOCKS} blocks")
    bound = [word for each in leading for word in (each.values() if isinstance(each, Record) else [each])]
    pack = struct.Struct(entry.signature.translate(str.maketrans("isf", "qqd"))).pack_into
    launch = functools.partial(
        gpu.cupy.cuda.driver.launchKernel, _function(gpu, symbol, entry.code), blocks, 1, 1, THREADS, 1, 1, 0
    )

    def run(*arguments: Any) -> None:
        try:
            pack(_thread.words, 8, *bound, *arguments)
        except struct.error:
            given = zip([*bound, *arguments], entry.signature, strict=True)
            pack(_thread.words, 8, *[_word(*pair) for pair in given])
        launch(gpu.stream().ptr, _thread.address, 0)

    def run_and_wait(*arguments: Any) -> int:
        if driver.current.capture is not None:
            run(*arguments, ctypes.addressof(driver.current.capture.status))
            return 0
        word = status_word(gpu)
        run(*arguments, ctypes.addressof(word))
        gpu.stream().synchronize()
        status, word.value = word.value, 0
        _idle_statuses.append(word)
        return status

    return run_and_wait if entry.signature.endswith("s") else run
