"""NVIDIA's library of collectives, which `distributed`'s "nccl" backend uses."""

from __future__ import annotations

import importlib
from typing import Any

from rushlight.runtime.cuda import driver

__all__ = ["version"]


def library() -> Any:
    """CuPy's binding, or None without a GPU or without NCCL."""
    binding = driver.count() and importlib.import_module("cupy.cuda.nccl")
    return binding if binding and binding.available else None


def version() -> tuple[int, int, int]:
    """NCCL's major, minor and patch numbers."""
    if library() is None:
        raise RuntimeError('NCCL is not available: it needs a GPU, and rushlight\'s "cuda" extra')
    major, rest = divmod(library().get_version(), 10000)
    return major, *divmod(rest, 100)
