"""Writing a file so that it replaces the old one whole or not at all."""

from __future__ import annotations

import contextlib
import os
import stat
from collections.abc import Iterator
from typing import IO, Any

from rushlight.serialization.files import PIECE, is_path


def _open_unnamed(folder: int) -> int | None:
    """A file that vanishes if the process dies, where the system and the file system have such files."""
    if hasattr(os, "O_TMPFILE") and os.path.isdir("/proc/self/fd"):
        with contextlib.suppress(OSError):
            return os.open(".", os.O_TMPFILE | os.O_WRONLY, 0o666, dir_fd=folder)
    return None


@contextlib.contextmanager
def _replacing(folder: int, name: str, mode: int | None) -> Iterator[IO[bytes]]:
    temporary, unnamed = f".{name[:40]}.{os.urandom(8).hex()}.partial", _open_unnamed(folder)
    try:
        flags = os.O_WRONLY | os.O_CREAT | os.O_EXCL
        with open(os.open(temporary, flags, 0o666, dir_fd=folder) if unnamed is None else unnamed, "wb") as stream:
            if mode is not None and mode != os.fstat(stream.fileno()).st_mode:
                os.fchmod(stream.fileno(), stat.S_IMODE(mode))
            yield stream
            stream.flush()
            os.fsync(stream.fileno())
            if unnamed is not None:
                os.link(f"/proc/self/fd/{unnamed}", temporary, dst_dir_fd=folder)
        os.replace(temporary, name, src_dir_fd=folder, dst_dir_fd=folder)
    except BaseException:
        with contextlib.suppress(OSError):
            os.unlink(temporary, dir_fd=folder)
        raise
    with contextlib.suppress(OSError):  # some network file systems cannot flush a folder
        os.fsync(folder)


@contextlib.contextmanager
def writing(operation: str, file: Any) -> Iterator[IO[bytes]]:
    """A stream to write to. A path gets the new contents only once they are whole and on the disk."""
    if not is_path(file):
        if not hasattr(file, "write"):
            raise TypeError(f"{operation}(): expected a path or a binary file, but got {type(file).__name__}")
        yield file
        getattr(file, "flush", lambda: None)()
        return
    mode = os.stat(file).st_mode if os.path.exists(file) else None
    if mode is not None and not (stat.S_ISREG(mode) and os.access(file, os.W_OK)):
        with open(file, "wb") as stream:  # a pipe or a device; a folder or a read-only file raises
            yield stream
        return
    parent, name = os.path.split(os.path.realpath(os.fsdecode(file)))
    if not os.path.isdir(parent):
        raise RuntimeError(f"{operation}(): Parent directory {parent} does not exist.")
    folder = os.open(parent, os.O_RDONLY)
    try:
        with _replacing(folder, name, mode) as stream:
            yield stream
    except OSError as error:
        error.filename = os.fspath(file)
        raise
    finally:
        os.close(folder)


def write_all(stream: IO[bytes], content: bytes | memoryview) -> None:
    """Write in pieces, so that a stream that copies what it is given holds little, and an unbuffered one takes all."""
    memory = memoryview(content)
    while memory:
        count = stream.write(memory[:PIECE])
        memory = memory[PIECE if count is None else count :]
