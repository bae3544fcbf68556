"""What a program asks before it uses whichever accelerator there is. There is none."""

from __future__ import annotations

import importlib
from types import ModuleType
from typing import Any, NoReturn

from rushlight.cuda import device_count, empty_cache, is_available
from rushlight.runtime import devices

__all__ = [
    "current_accelerator", "current_device_index", "device_count", "empty_cache", "is_available", "set_device_index",
    "synchronize",
]  # fmt: skip


def current_accelerator(check_available: bool = False) -> None:
    """None: everything runs on the CPU."""


def current_device_index(*args: Any, **kwargs: Any) -> NoReturn:
    """Raise, as there is no accelerator."""
    raise RuntimeError("no accelerator is available: rushlight has the cpu and meta devices")


set_device_index = synchronize = current_device_index


def get_device_module(device: devices.DeviceLike = None) -> ModuleType:
    """The module of a type of device, such as `rushlight.cuda`. The default is the CPU's."""
    kind = "cpu" if device is None else devices.device(device).type
    if kind not in ("cpu", "cuda", "mps", "xpu"):
        raise RuntimeError(f"get_device_module(): the device {kind!r} has no module")
    return importlib.import_module(f"rushlight.{kind}")
