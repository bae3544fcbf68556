"""The zip file around checkpoints and archives: records in one top folder, each aligned so that it can be mapped."""

from __future__ import annotations

import functools
import struct
import zipfile
import zlib
from collections.abc import Mapping
from concurrent.futures import ThreadPoolExecutor
from typing import IO

from rushlight.runtime.storage import Storage
from rushlight.serialization.files import BadFileError, Source, filled, started
from rushlight.serialization.replacing import write_all

_ALIGNMENT = 64
_MOST_EXPANSION, _FREE_EXPANSION = 100, 4 << 20  # of compressed records: a factor, and bytes on top
_ROOTS = ("model.json", "data.pkl")
_LOCAL = struct.Struct("<4s5H3I2H")
_WIDE_FROM = _TOO_LARGE = 0xFFFFFFFF  # in a 32-bit field: the value is in the zip64 field
_VERSION, _FLAGS, _FIRST_DAY = 45, 0x0808, 0x21  # zip64; UTF-8 names, and sizes after the data; 1 January 1980

_sums_records = True


def get_crc32_options() -> bool:
    """Whether `save` writes checksums."""
    return _sums_records


def set_crc32_options(compute_crc32: bool) -> None:
    """Set whether `save` writes checksums. `load` cannot notice damage to a file that has none."""
    global _sums_records
    _sums_records = compute_crc32


class Container:
    """The records of a zip file, by their names within the top folder."""

    def __init__(self, source: Source) -> None:
        try:
            self.source, self.zip = source, zipfile.ZipFile(source.stream)
        except zipfile.BadZipFile as error:
            raise BadFileError("it is cut short or damaged: the zip directory at its end cannot be read") from error
        for entry in self.zip.infolist():  # as some of Windows's tools write them
            entry.filename = entry.filename.replace("\\", "/")
        entries = [entry for entry in self.zip.infolist() if not entry.filename.endswith("/")]
        roots = [entry.filename for entry in entries if entry.filename.rpartition("/")[2] in _ROOTS]
        if not roots:
            raise BadFileError(f"the record data.pkl or model.json is missing: it holds {self.zip.namelist()[:4]}")
        folder = "".join(min(roots, key=lambda name: name.count("/")).rpartition("/")[:2])
        self.entries = {each.filename[len(folder) :]: each for each in entries if each.filename.startswith(folder)}
        if len({entry.filename for entry in entries}) < len(entries):
            raise BadFileError("it is damaged: two records have the same name")
        if sum(entry.compress_size for entry in entries) > source.end:
            raise BadFileError("it is damaged: its records claim more bytes than it has")
        if sum(entry.file_size for entry in entries) > _MOST_EXPANSION * source.end + _FREE_EXPANSION:
            raise BadFileError(f"its records would expand past the limit of {_MOST_EXPANSION} times its size")

    def __contains__(self, name: str) -> bool:
        return name in self.entries

    def size(self, name: str) -> int:
        if name not in self.entries:
            raise BadFileError(f"the record {name!r} is missing")
        return self.entries[name].file_size

    def storage(self, name: str, alignment: int = 16) -> Storage:
        nbytes, entry, source = self.size(name), self.entries[name], self.source
        if entry.flag_bits & 1 or entry.compress_type not in (zipfile.ZIP_STORED, zipfile.ZIP_DEFLATED):
            raise BadFileError(f"the record {name!r} is encrypted, or compressed with a method other than deflate")
        if entry.compress_type:
            storage = Storage(nbytes)
            with self.zip.open(entry) as stream:
                for _ in filled(stream, storage.memory()):
                    pass
            return storage
        source.require(entry.header_offset, _LOCAL.size)
        source.stream.seek(entry.header_offset)
        signature, *_, name_length, extra_length = _LOCAL.unpack(source.take(_LOCAL.size))
        if signature != b"PK\3\4" or nbytes != entry.compress_size:
            raise BadFileError(f"it is damaged: the record {name!r} is not where the directory says")
        position = entry.header_offset + _LOCAL.size + name_length + extra_length
        return source.storage(position, nbytes, alignment, entry.CRC, name)

    def read(self, name: str) -> bytes:
        """A record, which is checked even if the file is mapped."""
        mapped, self.source.mapped = self.source.mapped, None
        storage = self.storage(name)
        self.source.mapped = mapped
        return storage.memory().tobytes()


def _directory_entry(name: bytes, crc: int, size: int, position: int) -> bytes:
    wide = [value for value in (size, size, position) if value >= _WIDE_FROM]
    extra = struct.pack(f"<2H{len(wide)}Q", 1, 8 * len(wide), *wide) if wide else b""
    size, position = (each if each < _WIDE_FROM else _TOO_LARGE for each in (size, position))
    fields = _VERSION, _VERSION, _FLAGS, 0, 0, _FIRST_DAY, crc, size, size, len(name), len(extra), 0, 0, 0, 0, position
    return struct.pack("<4s6H3I5H2I", b"PK\1\2", *fields) + name + extra


def _directory_end(count: int, size: int, position: int) -> bytes:
    wide = struct.pack("<4sQ2H2I4Q", b"PK\6\6", 44, _VERSION, _VERSION, 0, 0, count, count, size, position)
    narrow = (min(count, 0xFFFF), min(count, 0xFFFF), min(size, _TOO_LARGE), min(position, _TOO_LARGE))
    locator = struct.pack("<4sIQI", b"PK\6\7", 0, position + size, 1)
    return wide + locator + struct.pack("<4s4H2IH", b"PK\5\6", 0, 0, *narrow, 0)


def write_container(stream: IO[bytes], records: Mapping[str, bytes | Storage], always_sums: bool = False) -> None:
    """Write records without seeking. `zipfile` would sum and write them in turn, where this does both at once."""
    position, directory = 0, bytearray()
    with ThreadPoolExecutor(1) as helper:
        for key, record in records.items():
            name, content = f"archive/{key}".encode(), record.contents() if isinstance(record, Storage) else record
            is_wide, sums = len(content) >= _WIDE_FROM, _sums_records or always_sums
            extra = struct.pack("<2H2Q", 1, 16, 0, 0) if is_wide else b""
            padding = -(position + _LOCAL.size + len(name) + len(extra) + 4) % _ALIGNMENT
            extra += struct.pack("<2sH", b"FB", padding) + b"Z" * padding
            header = _LOCAL.pack(b"PK\3\4", _VERSION, _FLAGS, 0, 0, _FIRST_DAY, 0, 0, 0, len(name), len(extra))
            checksum = started(helper, functools.partial(zlib.crc32, content), len(content)) if sums else lambda: 0
            write_all(stream, header + name + extra)
            write_all(stream, content)
            crc = checksum()
            footer = struct.pack("<4sI2Q" if is_wide else "<4s3I", b"PK\7\x08", crc, len(content), len(content))
            write_all(stream, footer)
            directory += _directory_entry(name, crc, len(content), position)
            position += sum(map(len, (header, name, extra, content, footer)))
    write_all(stream, bytes(directory) + _directory_end(len(records), len(directory), position))
