"""Exchanging tensors through files and DLPack."""

from __future__ import annotations

import contextlib
import os
from collections.abc import Mapping, Sequence
from typing import IO, Any, TypeAlias

from rushlight.core.tensor import Tensor
from rushlight.npx import files
from rushlight.npx.base import operator
from rushlight.ops.dlpack import from_dlpack as _from_dlpack
from rushlight.ops.dlpack import to_dlpack
from rushlight.serialization.replacing import writing

__all__ = ["from_dlpack", "load", "save", "savez", "to_dlpack_for_read", "to_dlpack_for_write"]

File: TypeAlias = str | os.PathLike[str] | IO[bytes]


def _check_contents(tensors: Any, names: Any = ()) -> None:
    if not all(isinstance(each, Tensor) for each in tensors) or not all(isinstance(each, str) for each in names):
        raise TypeError("expected a tensor, a list of tensors, or a dict from strings to tensors")


@operator
def save(file: File, arr: Tensor | Sequence[Tensor] | Mapping[str, Tensor]) -> None:
    """Write a tensor in NumPy's `.npy` format, or a list or dict of them in MXNet's `.params` format.

    The file gets exactly the name that is given.
    """
    if isinstance(arr, Tensor):
        with writing("npx.save", file) as stream:
            return files.write_npy(stream, arr)
    names, tensors = (list(arr), list(arr.values())) if isinstance(arr, Mapping) else ([], list(arr))
    _check_contents(tensors, names)
    with writing("npx.save", file) as stream:
        files.write_params(stream, tensors, names)


def savez(file: File, /, *args: Tensor, **kwds: Tensor) -> None:
    """Write tensors in NumPy's `.npz` format, under their keywords or as "arr_0", "arr_1" and so on."""
    named = {f"arr_{number}": each for number, each in enumerate(args)} | kwds
    if len(named) != len(args) + len(kwds):
        raise ValueError("npx.savez(): a keyword has the name that a positional tensor gets")
    _check_contents(named.values())
    with writing("npx.savez", file) as stream:
        files.write_npz(stream, named)


@operator
def load(file: File) -> Any:
    """The tensors of a `.params`, `.npy` or `.npz` file: a dict if they have names, or else a list or the only one.

    The contents decide the format, and none of them is run. A damaged file raises `ValueError`.
    """
    with open(file, "rb") if isinstance(file, (str, os.PathLike)) else contextlib.nullcontext(file) as stream:
        try:
            return files.read(stream)
        except ValueError as error:
            raise ValueError(f"cannot read {getattr(stream, 'name', 'the file')}: {error}") from error


@operator
def to_dlpack_for_read(data: Tensor) -> Any:
    """A DLPack capsule that shares the tensor's memory."""
    return to_dlpack(data.detach())


@operator
def to_dlpack_for_write(data: Tensor) -> Any:
    """`to_dlpack_for_read`, for memory that may be written."""
    if data._storage.readonly:
        raise ValueError("the tensor shares read-only memory: clone() it first")
    return to_dlpack(data.detach())


@operator
def from_dlpack(dlpack: Any) -> Tensor:
    """A tensor that shares the memory of a DLPack capsule, or of an object with `__dlpack__`."""
    return _from_dlpack(dlpack)
