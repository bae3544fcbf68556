"""Switches of cuDNN, which computes a GPU's convolutions and its 16-bit attention.

Without `enabled`, rushlight's own kernels do, and its convolution is far slower. `allow_tf32` lets float32 convolutions
round their operands to TF32, which has 10 bits of fraction. `benchmark` times several engines on each new convolution,
so the bits may differ from one process to the next; `deterministic` overrules it. Each engine itself is deterministic.
"""

from __future__ import annotations

import sys
from collections.abc import Iterator
from contextlib import contextmanager
from types import ModuleType
from typing import Any

from rushlight.runtime.settings import switches

enabled, benchmark, deterministic, allow_tf32 = True, False, False, True
_SWITCHES = "enabled", "benchmark", "deterministic", "allow_tf32"


class _Module(ModuleType):
    def __setattr__(self, name: str, value: Any) -> None:
        super().__setattr__(name, value)
        if name in _SWITCHES:
            setattr(switches, f"cudnn_{name}", bool(value))


_module = sys.modules[__name__]
_module.__class__ = _Module


def is_available() -> bool:
    """Whether cuDNN is installed."""
    return version() is not None


def version() -> int | None:
    """cuDNN's version, as in 91900 for 9.19.0, or None if it is not installed."""
    from rushlight.runtime.cuda import cudnn

    return cudnn.version()


@contextmanager
def flags(
    enabled: bool = False, benchmark: bool = False, *, deterministic: bool = False, allow_tf32: bool = True
) -> Iterator[None]:
    """Set the switches for a block."""

    def set_all(*values: bool) -> None:
        for name, value in zip(_SWITCHES, values):
            setattr(_module, name, value)

    before = [getattr(_module, name) for name in _SWITCHES]
    set_all(enabled, benchmark, deterministic, allow_tf32)
    try:
        yield
    finally:
        set_all(*before)
