"""The handle that every `register_*_hook` method returns."""

from __future__ import annotations

from rushlight.core.hooks import RemovableHandle

__all__ = ["RemovableHandle"]
