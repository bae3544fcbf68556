"""rushlight's public operators by name, less those that reach files, pointers or other libraries."""

from __future__ import annotations

import functools
import importlib
from collections.abc import Callable
from typing import Any

import rushlight
from rushlight.core.methods import TensorMethods
from rushlight.ops.base.definition import members

NAMESPACES = ("", "Tensor", "nn.functional", "linalg", "fft", "special", "signal.windows", "sparse", "geometric")
_CLOSED_MODULES = {
    f"rushlight.ops.{name}" for name in ("constructors", "custom", "dlpack", "exchange", "memory", "storages")
}
_OPEN_NAMES = {"as_tensor", "item", "new_tensor", "resize_", "resize_as_", "tensor", "tolist"}  # in those modules
_CONSTANTS = (rushlight.dtype, rushlight.layout, rushlight.memory_format)


def _constant(name: str) -> Any:
    found = vars(rushlight).get(name)
    if not isinstance(found, _CONSTANTS):
        raise ValueError(f"{name!r} is not a dtype, a layout or a memory format")
    return found


_EXTRA: dict[str, Callable[..., Any]] = {"constant": _constant, "slice": slice}


def _entry(namespace: str, name: str) -> tuple[Any, Any]:
    """An operator and its definition, or Nones."""
    if namespace == "Tensor":
        member = members.get(name)
        is_public = name in ("__getitem__", "__setitem__") or not name.startswith("_")
        usable = member is not None and member.kind != "property" and is_public
        found, definition = (vars(TensorMethods)[name], member.definition) if usable and member else (None, None)
    else:
        found = getattr(importlib.import_module(f"rushlight.{namespace}".rstrip(".")), name, None)
        definition = getattr(found, "__wrapped__", None) if hasattr(found, "is_operator") else None
    if definition is None or (definition.__module__ in _CLOSED_MODULES and name not in _OPEN_NAMES):
        return None, None
    return found, definition


def operator(namespace: str, name: str) -> Any:
    """The operator of this name in one of `NAMESPACES`, or None."""
    return _entry(namespace, name)[0]


def find(path: str) -> Callable[..., Any] | None:
    """The operator at a path such as `add`, `Tensor.view` or `nn.functional.gelu`."""
    namespace, _, name = path.rpartition(".")
    return _EXTRA.get(path) or (operator(namespace, name) if namespace in NAMESPACES else None)


@functools.cache
def path_of(public: Any) -> str | None:
    """Where `find` has this operator."""
    name = public.__name__
    for namespace in NAMESPACES:
        found, definition = _entry(namespace, name)
        # A method may be a short path in front of the operator.
        if found is public or (found and definition is getattr(public, "__wrapped__", None)):
            return f"{namespace}.{name}".lstrip(".")
        if found and namespace == "Tensor" and definition.__name__ == "_subscript":
            return f"Tensor.{name}"
    return None
