"""`save` and `load`."""

from __future__ import annotations

import functools
import pickle
import warnings
from collections.abc import Callable
from typing import Any

import rushlight
from rushlight.runtime import devices
from rushlight.serialization import formats, names
from rushlight.serialization.container import Container
from rushlight.serialization.files import BadFileError, FileLike, Source, reading
from rushlight.serialization.replacing import writing
from rushlight.serialization.unpickling import InertUnpickler, Renaming, RestrictedUnpickler, Unpickler

DEFAULT_PROTOCOL = 2


def save(
    obj: object,
    f: FileLike,
    pickle_module: Any = pickle,
    pickle_protocol: int = DEFAULT_PROTOCOL,
    _use_new_zipfile_serialization: bool = True,
    _disable_byteorder_record: bool = False,
) -> None:
    """Write an object to a path or a binary file, in PyTorch's format. Tensors that share memory still do when loaded.

    A path is replaced atomically: if the save fails or the process dies, the previous file is whole. A view brings all
    of its storage along, so `clone` a small slice of a large tensor first.
    """
    with writing("save", f) as stream:
        if _use_new_zipfile_serialization:
            formats.write_zip(stream, obj, pickle_module, pickle_protocol, not _disable_byteorder_record)
        else:
            formats.write_stream(stream, obj, pickle_module, pickle_protocol)


def is_archive(container: Container) -> bool:
    """Whether a zip file is from `jit.save`."""
    return "model.json" in container or "constants.pkl" in container


def read(
    source: Source, map_location: Any, unpickler: Callable[[Any], Any], archive: Callable[[Container], Any]
) -> Any:
    """What a checkpoint holds, or `archive(container)` if the file turns out to be an archive."""
    reader, format = formats.Reader(source, map_location, unpickler), source.format()
    if format != "zip":
        return getattr(reader, format)()
    container = Container(source)
    return archive(container) if is_archive(container) else reader.zip(container)


def check_location(operation: str, map_location: Any) -> None:
    if map_location is not None and not callable(map_location) and not isinstance(map_location, dict):
        if not isinstance(map_location, (str, devices.device)):
            raise TypeError(f"{operation}(): map_location cannot be of type {type(map_location).__name__}")
        devices.resolve(map_location)


def default_restore_location(storage: Any, location: str) -> Any:
    """A storage on the named device. It serves a `map_location` function."""
    return storage.to(device=location)


def _refuse_archive(container: Container) -> None:
    raise BadFileError("it is a TorchScript archive, not a checkpoint: open it with jit.load")


def load(
    f: FileLike,
    map_location: Any = None,
    pickle_module: Any = None,
    *,
    weights_only: bool | None = None,
    mmap: bool | None = None,
    **pickle_load_args: Any,
) -> Any:
    """Read what `save` or any release of PyTorch wrote, or a safetensors file, from a path or a seekable binary file.

    - `map_location` is a device, a dict from saved devices' names to others, or `function(storage, name)`.
    - Only tensors, plain containers and what `add_safe_globals` allows are built. With `weights_only=False`, or with a
      `pickle_module`, the file can run any code.
    - `mmap=True` maps the tensors instead of reading and checking them. Writes to them never reach the file.

    A file that is damaged or not allowed raises `BadFileError`, which names it and the cause.
    """
    if weights_only and pickle_module is not None:
        raise RuntimeError("load(): weights_only=True cannot be kept to with a pickle_module")
    check_location("load", map_location)
    trusted = pickle_module is not None or (weights_only is not None and not weights_only)
    cls: Any = Unpickler if trusted else RestrictedUnpickler
    if pickle_module not in (None, pickle):
        cls = type("Unpickler", (Renaming, pickle_module.Unpickler), {})
    unpickler = functools.partial(cls, **{"encoding": "utf-8", **pickle_load_args})
    if unknown := pickle_module is None and pickle_load_args.keys() - {"encoding", "errors", "fix_imports", "buffers"}:
        raise TypeError(f"load() got an unexpected keyword argument {min(unknown)!r}")

    def archive(container: Container) -> Any:
        warnings.warn("load() was given a TorchScript archive, and opens it as jit.load does", stacklevel=4)
        return rushlight.jit.loading.loader_for(container, map_location).load()

    with reading("load", f, bool(mmap), trusted) as source:
        return read(source, map_location, unpickler, archive if trusted else _refuse_archive)


def get_unsafe_globals_in_checkpoint(f: FileLike) -> list[str]:
    """The globals that a checkpoint names and `load` would refuse. None of them is imported."""
    made: list[InertUnpickler] = []

    def unpickler(stream: Any) -> InertUnpickler:
        made.append(InertUnpickler(stream))
        return made[-1]

    with reading("get_unsafe_globals_in_checkpoint", f) as source:
        read(source, "meta", unpickler, _refuse_archive)
    return [name for each in made for name in each.unknown if names.added_global(*name.rsplit(".", 1)) is None]
