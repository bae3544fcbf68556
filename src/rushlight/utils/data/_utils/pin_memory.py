"""Putting a batch in page-locked memory."""

from __future__ import annotations

import copy
from collections.abc import MutableMapping
from typing import Any


def pin_memory(data: Any) -> Any:
    """Pin whatever has a `pin_memory` method, in any nest of lists, tuples and mappings."""
    if hasattr(data, "pin_memory"):
        return data.pin_memory()
    if isinstance(data, MutableMapping):
        pinned = copy.copy(data)
        pinned.update({key: pin_memory(value) for key, value in data.items()})
        return pinned
    if isinstance(data, tuple) and hasattr(data, "_fields"):
        return type(data)(*map(pin_memory, data))
    return [pin_memory(each) for each in data] if isinstance(data, (list, tuple)) else data
