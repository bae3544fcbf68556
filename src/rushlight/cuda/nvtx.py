"""Marks on the timeline of NVIDIA's profilers."""

from __future__ import annotations

import contextlib
import threading
from collections.abc import Iterator
from typing import Any

from rushlight.cuda.devices import gpu_of

__all__ = ["mark", "range", "range_pop", "range_push"]


class _Thread(threading.local):
    depth = 0


_open = _Thread()


def mark(msg: str) -> None:
    """Name this moment."""
    gpu_of().cupy.cuda.nvtx.Mark(msg)


def range_push(msg: str) -> int:
    """Start a named span inside any that is open, and return its depth."""
    gpu_of().cupy.cuda.nvtx.RangePush(msg)
    _open.depth += 1
    return _open.depth - 1


def range_pop() -> int:
    """End the innermost span, and return its depth."""
    gpu_of().cupy.cuda.nvtx.RangePop()
    _open.depth -= 1
    return _open.depth


@contextlib.contextmanager
def range(msg: str, *args: Any, **kwargs: Any) -> Iterator[None]:
    """A span around a block or a function, named `msg.format(*args, **kwargs)`."""
    range_push(msg.format(*args, **kwargs))
    try:
        yield
    finally:
        range_pop()
