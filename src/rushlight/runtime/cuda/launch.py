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
        self.status: Status | None = None


_thread = _Thread()


@functools.cache
def _function(gpu: driver.Gpu, symbol: str, code: bytes) -> int:
    gpu.stream()
    return gpu.cupy.cuda.driver.moduleGetFunction(gpu.cupy.cuda.driver.moduleLoadData(code), symbol)


class Status:
    """A word of host memory that kernels on any GPU can report into."""

    def __init__(self, gpu: driver.Gpu) -> None:
        self._memory = gpu.cupy.cuda.alloc_pinned_memory(8)
        self.address, self._word = self._memory.ptr, ctypes.c_int64.from_address(self._memory.ptr)
        self._word.value = 0

    def after(self, stream: Any) -> int:
        """Wait for a stream, and take what was reported."""
        stream.synchronize()
        status, self._word.value = self._word.value, 0
        return status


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
        owner = driver.current.capture or _thread
        owner.status = owner.status or Status(gpu)
        run(*arguments, owner.status.address)
        return owner.status.after(gpu.stream()) if owner is _thread else 0

    return run_and_wait if entry.signature.endswith("s") else run
