"""Devices, and each thread's default one."""

from __future__ import annotations

import functools
import re
import threading
from typing import Any, TypeAlias

from rushlight.runtime.cuda import driver

_TYPES = ("cpu", "cuda", "hip", "hpu", "ipu", "lazy", "meta", "mps", "mtia", "privateuseone", "vulkan", "xla", "xpu")


class device:
    """Where a tensor lives: `device("cpu")`, `device("cuda:1")` or `device("cuda", 1)`.

    As a context manager it sets the default device of this thread's factory functions.
    """

    __slots__ = ("index", "type")
    type: str
    index: int | None

    def __init__(self, type: str | int | device, index: int | None = None) -> None:
        if isinstance(type, device):
            type = str(type)
        elif isinstance(type, int):
            type = f"cuda:{type}"
        elif not isinstance(type, str):
            raise TypeError(f"device() expects a string, an index or a device, but got {type.__class__.__name__}")
        parts = re.fullmatch(r"([a-z]+)(?::(0|[1-9]\d*))?", type)
        if parts is None or parts[1] not in _TYPES:
            raise RuntimeError(f"invalid device string {type!r}: expected one of {', '.join(_TYPES)}, then any :index")
        if index is not None and (parts[2] or index < 0):
            raise RuntimeError(f"device index {index} is negative, or {type!r} already has one")
        self.type, self.index = parts[1], int(parts[2]) if parts[2] else index

    def __str__(self) -> str:
        return self.type if self.index is None else f"{self.type}:{self.index}"

    def __repr__(self) -> str:
        return f"device(type={self.type!r}" + (")" if self.index is None else f", index={self.index})")

    def __eq__(self, other: object) -> bool:
        return isinstance(other, device) and (self.type, self.index) == (other.type, other.index)

    def __hash__(self) -> int:
        return hash((self.type, self.index))

    def __reduce__(self) -> tuple[Any, ...]:
        return device, (str(self),)

    def __enter__(self) -> device:
        _defaults.stack.append(self)
        return self

    def __exit__(self, *exception: object) -> None:
        _defaults.stack.pop()


DeviceLike: TypeAlias = device | str | int | None
cpu, meta = device("cpu"), device("meta")
_AVAILABLE = {"cpu": cpu, "meta": meta}
_gpus: dict[int, device] = {}
_parsed = functools.lru_cache(64)(device)


class _Defaults(threading.local):
    def __init__(self) -> None:
        self.stack = [cpu]


_defaults = _Defaults()


def resolve(given: DeviceLike) -> device:
    """The one object that stands for a usable device, so that `is` compares devices. None is the default device."""
    if given is None:
        given = _defaults.stack[-1]
    if given is cpu:
        return cpu
    name: Any = given.type if isinstance(given, device) else given
    if name in _AVAILABLE:
        return _AVAILABLE[name]
    asked = given if isinstance(given, device) else _parsed(given)
    if asked.type == "cuda":
        return _gpus.get(index := driver.gpu(asked.index).index) or _gpus.setdefault(index, device("cuda", index))
    if asked.type not in _AVAILABLE:
        raise RuntimeError(f"the {asked} device is not available: rushlight has the cpu, cuda and meta devices")
    return _AVAILABLE[asked.type]


def get_default_device() -> device:
    """The device that factory functions use when given none."""
    return _defaults.stack[-1]


def set_default_device(device: DeviceLike) -> None:
    """Set this thread's default device. None restores the CPU."""
    _defaults.stack[0] = cpu if device is None else resolve(device)
