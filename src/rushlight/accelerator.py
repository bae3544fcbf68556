"""What a program asks before it uses whichever accelerator there is. There is none."""

from __future__ import annotations

from typing import Any, NoReturn

from rushlight.cuda import device_count, empty_cache, is_available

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
