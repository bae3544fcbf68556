"""Calling NVIDIA's libraries through ctypes."""

from __future__ import annotations

import collections
import ctypes
import functools
import importlib
import threading
from collections.abc import Callable
from pathlib import Path
from typing import Any

TYPES: dict[str, Any] = {
    "p": ctypes.c_void_p,
    "b": ctypes.c_byte,
    "i": ctypes.c_int,
    "l": ctypes.c_int64,
    "z": ctypes.c_size_t,
}


class LibraryError(RuntimeError):
    """A library's function has returned a status other than success."""

    def __init__(self, message: str, status: int = 0) -> None:
        super().__init__(message)
        self.status = status


def load(name: str) -> Any:
    """The shared library, found as CuPy finds it. Only recent versions of that search know cuDNN's wheel."""
    if name == "cudnn":
        for folder in importlib.import_module("nvidia.cudnn").__path__:
            for path in Path(folder, "lib").glob("libcudnn.so.9"):
                # cuDNN compiles attention with NVRTC, whose wheel for CUDA 13.0 cannot find its own other half.
                for builtins in Path(folder).parent.glob("cu13/lib/libnvrtc-builtins.so.*"):
                    ctypes.CDLL(str(builtins))
                return ctypes.CDLL(str(path))
        raise ImportError('cuDNN 9 was not found: install rushlight with its "cuda" extra')
    from cuda import pathfinder

    return ctypes.CDLL(pathfinder.load_nvidia_dynamic_lib(name).abs_path)


class Library:
    """A library's functions as attributes, without its prefix. Each raises unless its status is zero.

    A prototype has a letter of `TYPES` for each parameter. `explain` puts a status into words.
    """

    def __init__(self, name: str, prototypes: dict[str, str], explain: Callable[[int], str]) -> None:
        self.name, self.prototypes, self._explain = name, prototypes, explain

    @functools.cached_property
    def _loaded(self) -> Any:
        return load(self.name)

    def function(self, name: str, letters: str, returns: Any = ctypes.c_int) -> Any:
        found = self._loaded[self.name + name]
        found.argtypes, found.restype = [TYPES[letter] for letter in letters], returns
        return found

    def __getattr__(self, name: str) -> Callable[..., None]:
        if name not in self.prototypes:
            raise AttributeError(name)
        function = self.function(name, self.prototypes[name])

        def call(*arguments: Any) -> None:
            if status := function(*arguments):
                raise LibraryError(f"{self.name}{name} failed: {self._explain(status)}", status)

        setattr(self, name, call)
        return call


def result(type: Any, function: Callable[..., None], *leading: Any) -> Any:
    """What a function writes through its last parameter."""
    cell = type()
    function(*leading, ctypes.byref(cell))
    return cell.value


# Scaling factors are read from the host, as doubles for float64 and otherwise as floats.
_FACTORS = (ctypes.c_float * 2)(0, 1), (ctypes.c_double * 2)(0, 1)


def factor(number: int, is_double: bool) -> int:
    """The address of a scaling factor of zero or one."""
    return ctypes.addressof(_FACTORS[is_double]) + number * (8 if is_double else 4)


class Handles:
    """A library's handle for each GPU and thread. One whose thread has ended passes to the next, as they are costly."""

    def __init__(self, create: Callable[[], Any]) -> None:
        self._create, self._thread = create, threading.local()
        self._idle: dict[int, list[Any]] = collections.defaultdict(list)

    def get(self, index: int) -> Any:
        """The GPU must be the current one."""
        held: dict[Any, _Loan] = self._thread.__dict__
        if index not in held:
            idle = self._idle[index]
            try:
                held[index] = _Loan(idle.pop(), idle)
            except IndexError:
                held[index] = _Loan(self._create(), idle)
        return held[index].handle


class _Loan:
    def __init__(self, handle: Any, idle: list[Any]) -> None:
        self.handle, self._idle = handle, idle

    def __del__(self) -> None:
        self._idle.append(self.handle)
