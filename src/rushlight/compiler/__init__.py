"""What code can ask about how it is being run."""

from __future__ import annotations


def is_compiling() -> bool:
    """False: operators run as they are called."""
    return False


is_exporting = is_dynamo_compiling = is_compiling
