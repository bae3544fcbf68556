"""`load`: opening an archive of either layout."""

from __future__ import annotations

from collections.abc import MutableMapping
from typing import Any

from rushlight.jit.descriptions import DescriptionLoader
from rushlight.jit.loaders import Loader
from rushlight.serialization import checkpoints
from rushlight.serialization.container import Container
from rushlight.serialization.files import BadFileError, FileLike, reading


def loader_for(container: Container, map_location: Any, runs: bool = True) -> Loader:
    return (DescriptionLoader if "model.json" in container else Loader)(container, map_location, runs)


def load(f: FileLike, map_location: Any = None, _extra_files: MutableMapping[str, Any] | None = None) -> Any:
    """The module in a TorchScript archive from any release of PyTorch since 1.0, or from `jit.save`.

    Its code is interpreted, and can reach only tensor operators and the module itself. `map_location` is as for
    `rushlight.load`. Each key of `_extra_files` is given the bytes of the extra file of that name, if there is one.
    """
    checkpoints.check_location("jit.load", map_location)
    with reading("jit.load", f) as source:
        if source.format() != "zip":
            raise BadFileError("it is a checkpoint, not an archive: open it with load()")
        container = Container(source)
        for name in _extra_files or ():
            if _extra_files is not None and f"extra/{name}" in container:
                _extra_files[name] = container.read(f"extra/{name}")
        return loader_for(container, map_location).load()
