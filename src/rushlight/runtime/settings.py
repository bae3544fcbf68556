"""Switches that allow a library to trade exactness for speed. Only a GPU's libraries ever make that trade."""

from __future__ import annotations

from typing import Any

from rushlight.runtime import plans
from rushlight.runtime.cuda import driver

__all__ = [
    "are_deterministic_algorithms_enabled", "get_deterministic_debug_mode", "get_float32_matmul_precision",
    "is_deterministic_algorithms_warn_only_enabled", "set_deterministic_debug_mode", "set_float32_matmul_precision",
    "get_num_interop_threads", "set_flush_denormal", "set_num_interop_threads", "use_deterministic_algorithms",
]  # fmt: skip

_DEBUG_MODES = ("default", "warn", "error")
_PRECISIONS = ("highest", "high", "medium")
_settings: dict[str, Any] = {"deterministic": False, "warn_only": False, "interop_threads": 1}


class Switches:
    """What `backends.cuda` and `backends.cudnn` set. A change of precision discards every plan.

    The others only choose a kernel, and are read by each run, since programs change them around single calls.
    """

    matmul_precision = "highest"
    float16_partial_sums = bfloat16_partial_sums = cudnn_allow_tf32 = True
    fused_attention, cudnn_enabled, cudnn_benchmark, cudnn_deterministic = True, True, False, False

    def __setattr__(self, name: str, value: Any) -> None:
        is_changed = getattr(self, name) != value
        super().__setattr__(name, value)
        if is_changed and name.endswith(("precision", "sums", "tf32")) and driver.is_initialised():
            plans.clear()


switches = Switches()


def use_deterministic_algorithms(mode: bool, *, warn_only: bool = False) -> None:
    """Ask for the same bits on every run. Every kernel gives them, so this only overrules `cudnn.benchmark`."""
    if not isinstance(mode, bool):
        raise TypeError(f"use_deterministic_algorithms expects a bool, but got {type(mode).__name__}")
    _settings.update(deterministic=mode, warn_only=warn_only)


def are_deterministic_algorithms_enabled() -> bool:
    """The mode last given to `use_deterministic_algorithms`."""
    return _settings["deterministic"]


def is_deterministic_algorithms_warn_only_enabled() -> bool:
    """The `warn_only` last given to `use_deterministic_algorithms`."""
    return _settings["warn_only"]


def set_deterministic_debug_mode(debug_mode: int | str) -> None:
    """`use_deterministic_algorithms` by level: "default" (0), "warn" (1) or "error" (2)."""
    if debug_mode not in (*_DEBUG_MODES, 0, 1, 2):
        raise RuntimeError(f"set_deterministic_debug_mode expects one of {_DEBUG_MODES}, but got {debug_mode!r}")
    use_deterministic_algorithms(debug_mode not in ("default", 0), warn_only=debug_mode in ("warn", 1))


def get_deterministic_debug_mode() -> int:
    """The level, from 0 to 2, that `set_deterministic_debug_mode` would set."""
    return _settings["deterministic"] * (1 if _settings["warn_only"] else 2)


def set_float32_matmul_precision(precision: str) -> None:
    """With "high" or "medium", a GPU multiplies float32 matrices in TF32, which has 10 bits of fraction."""
    if precision not in _PRECISIONS:
        raise ValueError(f"set_float32_matmul_precision expects one of {_PRECISIONS}, but got {precision!r}")
    switches.matmul_precision = precision


def get_float32_matmul_precision() -> str:
    """The value last given to `set_float32_matmul_precision`."""
    return switches.matmul_precision


def set_flush_denormal(mode: bool) -> bool:
    """False, which says that subnormal numbers cannot be flushed to zero: they are always kept."""
    return False


def set_num_interop_threads(count: int, /) -> None:
    """Set the size of the pool for running operators side by side. None is needed: each runs on its caller's thread."""
    if count <= 0:
        raise RuntimeError(f"set_num_interop_threads expects a positive integer, but got {count}")
    _settings["interop_threads"] = count


def get_num_interop_threads() -> int:
    """The value last given to `set_num_interop_threads`."""
    return _settings["interop_threads"]
