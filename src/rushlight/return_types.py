"""The classes of named results, such as `max` with its `values` and `indices`."""

from __future__ import annotations

import importlib

from rushlight.ops.return_types import NamedResult, defined


def __getattr__(name: str) -> type[NamedResult]:
    if name.startswith("linalg_"):  # that package is imported on first use
        importlib.import_module("rushlight.linalg")
    if name not in defined:
        raise AttributeError(f"module 'rushlight.return_types' has no attribute {name!r}")
    return defined[name]


def __dir__() -> list[str]:
    return sorted(defined)
