"""cuDNN is not used. Programs may set its switches, which concern only a GPU."""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import contextmanager

enabled, benchmark, deterministic, allow_tf32 = True, False, False, True


def is_available() -> bool:
    """False."""
    return False


def version() -> None:
    """None, as there is no cuDNN."""


@contextmanager
def flags(
    enabled: bool = False, benchmark: bool = False, *, deterministic: bool = False, allow_tf32: bool = True
) -> Iterator[None]:
    """Set the switches for a block."""
    given = {"enabled": enabled, "benchmark": benchmark, "deterministic": deterministic, "allow_tf32": allow_tf32}
    before = {name: globals()[name] for name in given}
    globals().update(given)
    try:
        yield
    finally:
        globals().update(before)
