"""Whichever accelerator there is, for programs that do not name it. Here that can only be an NVIDIA GPU."""

from __future__ import annotations

import importlib
from types import ModuleType

from rushlight import cuda
from rushlight.cuda import (
    Stream,
    device_count,
    empty_cache,
    is_available,
    max_memory_allocated,
    max_memory_reserved,
    memory_allocated,
    memory_reserved,
    memory_stats,
    reset_peak_memory_stats,
    set_stream,
)
from rushlight.runtime import devices
from rushlight.runtime.cuda import driver

__all__ = [
    "current_accelerator", "current_device_index", "current_stream", "device_count", "device_index", "empty_cache",
    "is_available", "max_memory_allocated", "max_memory_reserved", "memory_allocated", "memory_reserved",
    "memory_stats", "reset_peak_memory_stats", "set_device_index", "set_stream", "synchronize",
]  # fmt: skip

device_index = cuda.device


def _require() -> None:
    if not is_available():
        raise RuntimeError(f"no accelerator is available: {driver.missing()}")


def current_accelerator(check_available: bool = False) -> devices.device | None:
    """The type of the accelerator, or None. Whether it is available is always checked."""
    return devices.device("cuda") if is_available() else None


def current_device_index() -> int:
    """The number of the current one."""
    _require()
    return cuda.current_device()


def set_device_index(device: devices.DeviceLike, /) -> None:
    """Choose the current one."""
    _require()
    cuda.set_device(device)


def current_stream(device: devices.DeviceLike = None, /) -> Stream:
    """The stream that this thread's operators go to."""
    _require()
    return cuda.current_stream(device)


def synchronize(device: devices.DeviceLike = None, /) -> None:
    """Wait for all of its work."""
    _require()
    cuda.synchronize(device)


def get_device_module(device: devices.DeviceLike = None) -> ModuleType:
    """The module of a type of device, such as `rushlight.cuda`. The default is the accelerator's, or the CPU's."""
    kind = devices.device((current_accelerator() or "cpu") if device is None else device).type
    if kind not in ("cpu", "cuda", "mps", "xpu"):
        raise RuntimeError(f"get_device_module(): the device {kind!r} has no module")
    return importlib.import_module(f"rushlight.{kind}")
