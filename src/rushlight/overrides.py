"""For functions written in Python that let their arguments' classes override them, as operators do."""

from __future__ import annotations

from collections.abc import Callable, Iterable
from typing import Any

from rushlight.core.tensor import Tensor
from rushlight.ops.subclasses import ask, overriding

__all__ = [
    "handle_torch_function", "has_torch_function", "has_torch_function_unary", "has_torch_function_variadic",
    "is_tensor_like",
]  # fmt: skip


def has_torch_function(relevant_args: Iterable[Any]) -> bool:
    """Whether any of these has a `__torch_function__` to be asked."""
    return bool(overriding(relevant_args))


def has_torch_function_variadic(*args: Any) -> bool:
    """`has_torch_function` of the arguments."""
    return bool(overriding(args))


has_torch_function_unary = has_torch_function_variadic


def handle_torch_function(
    public_api: Callable[..., Any], relevant_args: Iterable[Any], *args: Any, **kwargs: Any
) -> Any:
    """Hand the call `public_api(*args, **kwargs)` to the classes of `relevant_args`."""
    return ask(overriding(relevant_args), public_api, args, kwargs)


def is_tensor_like(inp: Any) -> bool:
    """Whether this is a tensor, or has a `__torch_function__`."""
    return isinstance(inp, Tensor) or hasattr(type(inp), "__torch_function__")
