"""What a program asks before it uses an Intel GPU. The answers are those for any GPU."""

from __future__ import annotations

from rushlight.cuda import (
    device_count,
    empty_cache,
    is_available,
    is_current_stream_capturing,
    manual_seed,
    manual_seed_all,
)

__all__ = [
    "device_count",
    "empty_cache",
    "is_available",
    "is_current_stream_capturing",
    "manual_seed",
    "manual_seed_all",
]
