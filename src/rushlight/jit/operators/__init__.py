"""The operator table: all that an archive's code can call, besides its own functions."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

from rushlight.jit.operators import aten, catalogue, history, values
from rushlight.jit.operators.history import Dialect


def _torch(name: str, dialect: Dialect) -> Callable[..., Any] | None:
    on_tensors, on_values = history.adapted(name, aten.find(name), dialect), values.OPERATORS.get(name)
    if on_tensors is None or on_values is None:
        return on_tensors or on_values

    def overloaded(first: Any, *args: Any, **kwargs: Any) -> Any:
        is_plain = values.is_plain(first, *args[:1])
        return (on_values if is_plain else on_tensors)(first, *args, **kwargs)

    return overloaded


def find(path: str, dialect: Dialect) -> Callable[..., Any] | None:
    """What a dotted name such as `torch.add` or `ops.prim.dtype` calls, or None."""
    for prefix in ("torch.", "ops.aten."):
        if path.startswith(prefix):
            return _torch(path.removeprefix(prefix), dialect)
    if path.startswith("ops.rushlight."):
        return catalogue.find(path.removeprefix("ops.rushlight."))
    return values.BUILT_IN.get(path)
