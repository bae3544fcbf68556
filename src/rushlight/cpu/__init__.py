"""The questions that programs put to any device's module, answered for the CPU."""

from __future__ import annotations

from typing import Any

from rushlight.cpu import amp

__all__ = ["amp", "current_device", "device_count", "is_available", "is_initialized", "set_device", "synchronize"]


def is_available() -> bool:
    """True."""
    return True


def device_count() -> int:
    """One, whatever the number of cores."""
    return 1


def current_device() -> str:
    """The name "cpu"."""
    return "cpu"


def synchronize(device: Any = None) -> None:
    """Wait for the operators that are under way. On the CPU, each has finished when it returns."""


def set_device(device: Any) -> None:
    """Choose among the CPU devices, of which there is one."""


is_initialized = is_available
