"""What code can ask about TorchScript."""

from __future__ import annotations


def is_scripting() -> bool:
    """False: code runs as Python."""
    return False


def is_tracing() -> bool:
    """False: no trace is being recorded."""
    return False
