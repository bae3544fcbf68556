"""Finding the forward pre-hook that computes one of a module's tensors."""

from __future__ import annotations

from typing import Any, TypeVar

from rushlight.nn.modules.module import Module

Layer = TypeVar("Layer", bound=Module)


def find_hook(module: Module, kind: type, name: str, attribute: str = "name") -> int | None:
    """The number of the hook of this kind whose `attribute` holds the tensor's name."""
    hooks = module._forward_pre_hooks.items()
    return next((number for number, hook in hooks if isinstance(hook, kind) and getattr(hook, attribute) == name), None)


def take_hook(module: Module, kind: type, name: str, title: str) -> Any:
    """Remove that hook and return it."""
    number = find_hook(module, kind, name)
    if number is None:
        raise ValueError(f"{title} of '{name}' not found in {module._get_name()}")
    return module._forward_pre_hooks.pop(number)
