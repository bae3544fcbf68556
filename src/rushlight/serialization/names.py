"""The globals that files may name, and the names that rushlight's objects get in files."""

from __future__ import annotations

import _codecs
import collections
import contextlib
import importlib
from collections.abc import Iterable, Iterator
from typing import Any

import rushlight
from rushlight.nn.parameter import Parameter
from rushlight.ops import formats, quantization
from rushlight.ops.constructors import OLD_NAMES
from rushlight.runtime import dtypes
from rushlight.serialization import rebuilding

_TYPED = [name for name in OLD_NAMES.values() if hasattr(rushlight, f"{name}Storage")]
_CONSTANTS = (dtypes.dtype, formats.memory_format, quantization.qscheme)
_NAMESPACES = ("", ".nn", ".nn.functional", ".nn.modules.linear", ".optim", ".optim.lr_scheduler", ".return_types")

STORAGE_TYPES = {
    each.dtype: each
    for each in (getattr(rushlight, f"{name}Storage") for name in (*_TYPED, "QUInt8", "QInt8", "QInt32"))
}
TENSOR_TYPES = {
    f"{name}Tensor": getattr(rushlight, f"{name}Tensor") for name in _TYPED if hasattr(rushlight, f"{name}Tensor")
}


def _get_thnn_function_backend() -> None:
    """Modules from before PyTorch 1.3 hold the result of this, and never use it."""


# What `save` writes for each object comes first, and other spellings after it.
OURS: dict[str, Any] = {
    **{f"torch._utils.{each.__name__}": each for each in rebuilding.CONSTRUCTORS},
    **{f"torch.{each.name}": each for each in vars(rushlight).values() if isinstance(each, _CONSTANTS)},
    **{f"torch.{each.__name__}": each for each in (*STORAGE_TYPES.values(), *TENSOR_TYPES.values())},
    "torch.Size": rushlight.Size,
    "torch.Tensor": rushlight.Tensor,
    "torch.device": rushlight.device,
    "torch._tensor._rebuild_from_type_v2": rebuilding._rebuild_from_type_v2,
    "torch.nn.parameter.Parameter": Parameter,
    "torch.serialization._get_layout": rebuilding._get_layout,
    "torch.storage.UntypedStorage": rushlight.UntypedStorage,
    **{f"torch.cuda.{each.__name__}": each for each in (*STORAGE_TYPES.values(), *TENSOR_TYPES.values())},
    "torch.nn.backends.thnn._get_thnn_function_backend": _get_thnn_function_backend,
}
PLAIN_TYPES = (bytearray, bytes, complex, frozenset, set, collections.Counter, collections.OrderedDict)
STANDARD = {**OURS, **{f"{each.__module__}.{each.__name__}": each for each in (*PLAIN_TYPES, _codecs.encode)}}
_WRITTEN = {id(value): name for name, value in reversed(OURS.items())}

_added: dict[str, Any] = {}


def _is_ours(value: Any) -> bool:
    return str(getattr(value, "__module__", "")).startswith("rushlight.")


def written_name(value: Any) -> str | None:
    """PyTorch's name for one of rushlight's constants, classes or functions. It is the same in every release."""
    if id(value) in _WRITTEN or not callable(value) or not _is_ours(value):
        return _WRITTEN.get(id(value))
    name = getattr(value, "__name__", "")
    homes = (each for each in _NAMESPACES if vars(importlib.import_module(f"rushlight{each}")).get(name) is value)
    return next((f"torch{home}.{name}" for home in homes), None)


def our_module(module: str) -> str:
    """The module that stands for one of PyTorch's or torchvision's."""
    package, dot, rest = module.partition(".")
    return {"torch": "rushlight", "torchvision": "rushlight.vision"}.get(package, package) + dot + rest


def added_global(module: str, name: str) -> Any:
    """What the user has allowed under this name, or None."""
    if our_module(module) == module:
        return _added.get(f"{module}.{name}")
    ours = (each for each in _added.values() if _is_ours(each) and getattr(each, "__name__", None) == name)
    return _added.get(f"{module}.{name}") or next(ours, None)


def _named(safe_globals: Iterable[Any]) -> dict[str, Any]:
    pairs = (
        each if isinstance(each, tuple) else (each, f"{each.__module__}.{each.__qualname__}") for each in safe_globals
    )
    return {name: value for value, name in pairs}


def add_safe_globals(safe_globals: Iterable[Any]) -> None:
    """Let `load` call these functions and build these classes. An item may be a pair of one and its name in files."""
    _added.update(_named(safe_globals))


def get_safe_globals() -> list[Any]:
    """What `add_safe_globals` has added."""
    usual = (f"{getattr(each, '__module__', '')}.{getattr(each, '__qualname__', '')}" for each in _added.values())
    return [value if name == own else (value, name) for (name, value), own in zip(_added.items(), usual)]


def clear_safe_globals() -> None:
    """Forget what `add_safe_globals` has added."""
    _added.clear()


@contextlib.contextmanager
def safe_globals(safe_globals: Iterable[Any]) -> Iterator[None]:
    """`add_safe_globals` for the length of a block."""
    fresh = {name: value for name, value in _named(safe_globals).items() if name not in _added}
    _added.update(fresh)
    try:
        yield
    finally:
        for name in fresh:
            _added.pop(name, None)
