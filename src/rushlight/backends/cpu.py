"""Switches and facts of the CPU back end."""

from __future__ import annotations

from rushlight.codegen.targets import host_target
from rushlight.kernels import settings
from rushlight.runtime import plans
from rushlight.runtime.allocator import empty_cache

__all__ = ["empty_cache", "get_cpu_capability", "is_winograd_enabled", "set_winograd_enabled"]


def get_cpu_capability() -> str:
    """The instruction set that kernels are compiled for: "AVX512", "AVX2" or "DEFAULT"."""
    name = host_target().name
    return name.upper() if name.startswith("avx") else "DEFAULT"


def is_winograd_enabled() -> bool:
    """Whether float32 convolutions may use Winograd's algorithm."""
    return settings.winograd


def set_winograd_enabled(enabled: bool) -> None:
    """Allow or forbid Winograd's algorithm, whose rounding error follows the largest of the nearby inputs."""
    settings.winograd = bool(enabled)
    plans.clear()
