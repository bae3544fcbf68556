"""Kernels, in one package per device. Each module plans a family: given layouts, it returns a function to run."""

from __future__ import annotations

import importlib
from typing import Any

from rushlight.runtime import devices


class Kernels:
    """One device's kernel modules as attributes, each imported when a primitive first asks for it."""

    def __init__(self, device: devices.device) -> None:
        self._device = device

    def __getattr__(self, family: str) -> Any:
        return importlib.import_module(f"{__name__}.{self._device.type}.{family}")
