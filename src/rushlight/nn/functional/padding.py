"""Padding."""

from __future__ import annotations

from rushlight.ops.padding import pad

__all__ = ["pad"]
