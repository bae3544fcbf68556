"""What guides PyTorch's TorchScript compiler. Scripted code runs here as Python, which needs no such guidance."""

from __future__ import annotations

import builtins
import types
import typing
from collections.abc import Callable
from typing import Any, TypeVar

Marked = TypeVar("Marked")


def is_scripting() -> bool:
    """False: code runs as Python."""
    return False


def export(fn: Any) -> Any:
    """Mark a method to be saved beside `forward`."""
    fn._is_exported = True
    return fn


def unused(fn: Marked) -> Marked:
    """The function or class itself."""
    return fn


def ignore(drop: Any = False, **options: Any) -> Any:
    """The function itself, whether this is applied bare or called first."""
    return unused if builtins.isinstance(drop, bool) else drop


interface = script_if_tracing = _script_if_tracing = _overload = _overload_method = unused
script_method = export


def annotate(the_type: Any, the_value: Marked) -> Marked:
    """The value itself."""
    return the_value


def isinstance(obj: Any, target_type: Any) -> bool:
    """`isinstance` for types such as `List[Tensor]` and `Optional[int]`, which also looks at what a container holds."""
    origin, inner = typing.get_origin(target_type), typing.get_args(target_type)
    if type(target_type) is tuple or origin in (typing.Union, types.UnionType):
        return any(isinstance(obj, each) for each in inner or target_type)
    if not builtins.isinstance(obj, origin or target_type):
        return False
    if origin is tuple:
        return len(obj) == len(inner) and all(map(isinstance, obj, inner))
    entries = obj.items() if origin is dict else zip(obj) if origin is list else ()
    return all(all(map(isinstance, entry, inner)) for entry in entries)


def Attribute(value: Marked, type: Any) -> Marked:
    """The value itself."""
    return value


def fork(func: Callable[..., Any], /, *args: Any, **kwargs: Any) -> Callable[[], Any]:
    """Call the function now. `wait` gives its result."""
    result = func(*args, **kwargs)
    return lambda: result


def wait(future: Callable[[], Any]) -> Any:
    """The result of a `fork`."""
    return future()
