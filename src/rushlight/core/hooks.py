"""The handle that removes a hook."""

from __future__ import annotations

import itertools
from typing import Any, Self

_numbers = itertools.count()


class RemovableHandle:
    """Removes the entry under `id` from a dictionary of hooks, and from any `extra_dict` kept beside it."""

    def __init__(self, hooks_dict: dict[int, Any], *, extra_dict: Any = None) -> None:
        self.id = next(_numbers)
        extras = [] if extra_dict is None else [extra_dict] if isinstance(extra_dict, dict) else extra_dict
        self._tables = [hooks_dict, *extras]

    def remove(self) -> None:
        """Remove the hook. This is safe at any time, also from inside the hook."""
        for table in self._tables:
            table.pop(self.id, None)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        self.remove()


def register(hooks: dict[int, Any], hook: Any) -> RemovableHandle:
    handle = RemovableHandle(hooks)
    hooks[handle.id] = hook
    return handle
