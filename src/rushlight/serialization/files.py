"""Opening a model file, telling its format, and reading its bytes."""

from __future__ import annotations

import contextlib
import errno
import functools
import io
import mmap
import os
import pickle
import zlib
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from typing import IO, Any, TypeAlias

from rushlight.runtime import sharing
from rushlight.runtime.allocator import OutOfMemoryError
from rushlight.runtime.pool import get_num_threads
from rushlight.runtime.storage import Storage
from rushlight.serialization import checksums

FileLike: TypeAlias = str | os.PathLike[str] | IO[bytes]

PIECE = 1 << 21  # bytes read or written at once: few enough to be in the cache still when they are summed
_MOST_READERS = 8  # threads
_IMPOSTORS = {
    (b"version https://git-lfs",): "a Git LFS pointer, not the model itself: fetch it with `git lfs pull`",
    (b"<!doctype", b"<html", b"<head", b"<body", b"<?xml", b"<!--"): "an HTML page, not a model: download it again",
    (b"\x1f\x8b", b"bzh", b"\xfd7zxz", b"(\xb5/\xfd", b"7z\xbc\xaf", b"rar!"): "a compressed file: unpack it first",
    (b"\x93numpy",): "a NumPy array: read it with numpy.load",
}  # fmt: skip


class BadFileError(RuntimeError, pickle.UnpicklingError):
    """A model file is damaged, is not one at all, or asks for something that is not allowed."""


def format_of(head: bytes) -> str | None:
    """Which of zip, tar, safetensors and stream a file is, going by its first 512 bytes."""
    if head.startswith(b"PK"):
        return "zip"
    if head[257:262] == b"ustar":
        return "tar"
    if head[8:9] == b"{" and head[5:8] == bytes(3):
        return "safetensors"
    return "stream" if head.startswith((b"\x80", b"L1195")) else None


def impostor(head: bytes) -> str | None:
    """What a file is and what to do about it, if it is of a kind that often lies where a model should."""
    text = head.removeprefix(b"\xef\xbb\xbf").lstrip().lower()
    return next((what for starts, what in _IMPOSTORS.items() if text.startswith(starts)), None)


def started(helpers: ThreadPoolExecutor, work: Callable[[], int], nbytes: int) -> Callable[[], int]:
    """Start work on another thread if it is long. The result is what waits for it, or else does it."""
    if nbytes >= PIECE:
        with contextlib.suppress(RuntimeError):  # no thread starts while Python exits, as in a save from `atexit`
            return helpers.submit(work).result
    return work


class Source:
    """A seekable stream, from its present position on. No memory is taken for bytes that it does not have."""

    def __init__(self, stream: Any, helpers: ThreadPoolExecutor, mapped: bool) -> None:
        self.stream, self.helpers, self.start = stream, helpers, stream.tell()
        stream.seek(0, os.SEEK_END)
        self.end = stream.tell()
        self.mapped: Storage | None = None
        if mapped and self.end:
            mapping = mmap.mmap(stream.fileno(), 0, access=mmap.ACCESS_COPY)
            self.mapped = sharing.over_mapping(mapping, self.end, mapping)
        stream.seek(self.start)
        self.readline = stream.readline

    def read(self, count: int) -> bytes:
        return self.stream.read(min(count, self.end))

    def require(self, position: int, nbytes: int) -> None:
        if min(position, nbytes) < 0 or position + nbytes > self.end:
            raise BadFileError(
                f"it is cut short or damaged: it needs {nbytes} bytes at {position} but ends at {self.end}"
            )

    def take(self, nbytes: int) -> bytes:
        """Exactly this many bytes."""
        self.require(self.stream.tell(), nbytes)
        return self.stream.read(nbytes)

    def storage(self, position: int, nbytes: int, alignment: int, crc: int = 0, name: str = "") -> Storage:
        """Bytes of the file: mapped if that was asked for and they are aligned, or else read. A CRC of 0 is none."""
        self.require(position, nbytes)
        if self.mapped is not None and nbytes and position % alignment == 0:
            return Storage.borrowing(self.mapped.address + position, nbytes, self.mapped)
        storage, total = Storage(nbytes), 0
        if type(self.stream) is io.BufferedReader and type(self.stream.raw) is io.FileIO and nbytes > PIECE:
            memory = storage.memory()

            def read(start: int) -> int:
                piece = memory[start : min(start + PIECE, storage.nbytes)]  # naming the storage keeps it alive
                if os.preadv(self.stream.fileno(), [piece], position + start) != len(piece):
                    raise BadFileError("it was cut short while it was being read")
                return zlib.crc32(piece) if crc else 0

            starts = range(0, nbytes, PIECE)
            for start, result in [
                (each, started(self.helpers, functools.partial(read, each), PIECE)) for each in starts
            ]:
                total = checksums.joined(total, result(), min(PIECE, nbytes - start))
        else:
            self.stream.seek(position)
            for piece in filled(self.stream, storage.memory()):
                total = zlib.crc32(piece, total) if crc else 0
        if total != crc:
            raise BadFileError(f"it is damaged: the record {name!r} does not match its checksum")
        return storage

    def format(self) -> str:
        """As `format_of`, but a file of no known format is refused."""
        head = self.read(512)
        self.stream.seek(self.start)
        if found := format_of(head):
            return found
        if not head:
            raise BadFileError("it is empty")
        if head.startswith(b"\x08"):  # the tag of ONNX's first field
            raise BadFileError("it is not a checkpoint or an archive, but may be an ONNX model: open it with onnx.load")
        raise BadFileError(f"it is {impostor(head) or f'not a model file, since it starts with {head[:24]!r}'}")


def filled(stream: Any, memory: memoryview) -> Iterator[memoryview]:
    """Fill memory from a stream, giving each piece as it arrives."""
    while memory:
        if hasattr(stream, "readinto"):
            count = stream.readinto(memory[:PIECE])
        else:
            piece = stream.read(min(len(memory), PIECE))
            memory[: (count := len(piece))] = piece
        if not count:
            raise BadFileError("it is cut short")
        yield memory[:count]
        memory = memory[count:]


def is_path(file: Any) -> bool:
    return isinstance(file, (str, bytes, os.PathLike))


@contextlib.contextmanager
def reading(operation: str, file: Any, mapped: bool = False, trusted: bool = False) -> Iterator[Source]:
    """Open a file. What goes wrong with its contents comes out as a `BadFileError` that names it."""
    if mapped and not is_path(file):
        raise ValueError(f"{operation}(): mmap=True needs a file's path, but got {type(file).__name__}")
    with (
        open(file, "rb") if is_path(file) else contextlib.nullcontext(file) as stream,
        ThreadPoolExecutor(min(get_num_threads(), _MOST_READERS)) as helpers,
    ):
        if not hasattr(stream, "seek") or not getattr(stream, "seekable", lambda: True)():
            raise TypeError(f"{operation}(): expected a path or a seekable binary file, but got {type(file).__name__}")
        if isinstance(stream.read(0), str):
            raise TypeError(f"{operation}(): the file is open as text: open it with mode 'rb'")
        name = getattr(stream, "name", None) or f"the {type(stream).__name__}"
        source = Source(stream, helpers, mapped)
        try:
            yield source
        except (MemoryError, OutOfMemoryError):
            raise
        except Exception as error:
            is_the_systems = isinstance(error, OSError) and error.errno not in (None, errno.EINVAL)
            if is_the_systems or (trusted and isinstance(error, (ImportError, AttributeError))):
                error.add_note(f"while {operation}() was reading {name}")
                raise
            known = isinstance(error, BadFileError)
            cause = error if known else f"it is cut short or damaged ({type(error).__name__}: {error})"
            raise BadFileError(f"{operation}(): cannot read {name}: {cause}") from error
