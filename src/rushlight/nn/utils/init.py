"""Making a module without drawing its initial weights."""

from __future__ import annotations

from typing import Any

from rushlight.nn.modules.module import Module

__all__ = ["skip_init"]


def skip_init(module_cls: type[Module], *args: Any, device: Any = "cpu", **kwargs: Any) -> Any:
    """`module_cls(*args, **kwargs)` with its tensors left unset. The class must take a `device` argument."""
    return module_cls(*args, device="meta", **kwargs).to_empty(device=device)
