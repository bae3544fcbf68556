"""The storage classes, under PyTorch's module path."""

from __future__ import annotations

from rushlight.ops.storages import TypedStorage, UntypedStorage

__all__ = ["TypedStorage", "UntypedStorage"]
