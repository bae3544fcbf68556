"""What a module's Python holds, which a traced graph takes for granted."""

from __future__ import annotations

import contextlib
import copy
from collections.abc import Iterator
from typing import Any

from rushlight import Tensor
from rushlight.nn import Module

_PLAIN = (int, float, bool, str, type(None))
_CONTAINERS = (list, dict, set)


def _summary(value: Any, depth: int) -> Any:
    if isinstance(value, _PLAIN):
        return type(value), value if value == value else "nan"
    if isinstance(value, (dict, list, tuple, set)) and (depth or not value):
        items = value.items() if isinstance(value, dict) else enumerate(value)
        return tuple([(key, _summary(each, depth - 1)) for key, each in items])
    if depth and not isinstance(value, (Tensor, Module)) and not callable(value) and hasattr(value, "__dict__"):
        return _summary(vars(value), 1)  # such as a configuration
    return id(value)


def fingerprint(module: Module) -> tuple[Any, ...]:
    """It changes with any module's mode, settings, hooks and submodules, and when a tensor is replaced."""
    return tuple(
        [_summary(value, 2) for each in module.modules() for value in vars(each).values() if value is not None]
    )


@contextlib.contextmanager
def restoring(module: Module) -> Iterator[None]:
    """Leave the modules' attributes as they were, and the lists, dicts and sets among them."""
    tables = [vars(each) for each in module.modules()]
    held = [*tables, *(value for table in tables for value in table.values() if isinstance(value, _CONTAINERS))]
    copies = list(map(copy.copy, held))
    try:
        yield
    finally:
        for own, earlier in zip(held, copies):
            own.clear()
            (own.extend if isinstance(own, list) else own.update)(earlier)
