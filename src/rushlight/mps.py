"""What a program asks before it uses an Apple GPU. The answers are those for any GPU."""

from __future__ import annotations

from rushlight.cuda import device_count, empty_cache, is_available, manual_seed

__all__ = ["device_count", "empty_cache", "is_available", "manual_seed"]
