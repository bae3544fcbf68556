"""MXNet's three file formats. Every size is checked against the file's before memory is taken for it.

A `.params` file is little-endian: u64 0x112, u64 0, u64 count, the arrays, u64 count of names, and each name as a u64
length and UTF-8. An array is a u32 version, i32 storage type, i32 rank, an i64 for each size, i32 device type and id,
i32 dtype, and row-major data. Version 1 has no storage type; before it, an array began with its rank and u32 sizes.
"""

from __future__ import annotations

import math
import os
import struct
import tokenize
import zipfile
import zlib
from collections.abc import Mapping, Sequence
from typing import IO, Any, NamedTuple

from rushlight.core.tensor import Tensor
from rushlight.ops.creation import empty
from rushlight.ops.exchange import borrowed_array
from rushlight.ops.storages import untyped_storage
from rushlight.runtime import dtypes
from rushlight.serialization.replacing import write_all

_PARAMS = struct.pack("<Q", 0x112)
_VERSION_1, _VERSION_2, _VERSION_3 = 0xF993FAC8, 0xF993FAC9, 0xF993FACA  # only the last has 0-d and empty arrays
_DTYPES = [
    dtypes.float32, dtypes.float64, dtypes.float16, dtypes.uint8, dtypes.int32, dtypes.int8, dtypes.int64, dtypes.bool,
    dtypes.int16, dtypes.uint16, dtypes.uint32, dtypes.uint64, dtypes.bfloat16,
]  # fmt: skip
_MOST_DIMENSIONS = 64
_PIECE = 1 << 24  # a zip member passes through a buffer of this size
_MOST_EXPANSION = 1032  # of deflated data


class _Array(NamedTuple):
    shape: tuple[int, ...]
    dtype: dtypes.dtype

    @property
    def nbytes(self) -> int:
        if min(self.shape, default=0) < 0 or math.prod(filter(None, self.shape)) >= 1 << 60:
            raise ValueError(f"it is damaged: an array has the shape {list(self.shape)}")
        return math.prod(self.shape) * self.dtype.itemsize


class _Reader:
    """A stream that has `left` more bytes."""

    def __init__(self, stream: IO[bytes], left: int) -> None:
        self.stream, self.left = stream, left

    def claim(self, count: int) -> int:
        if count > self.left:
            raise ValueError(f"it is cut short or damaged: {count} more bytes are needed, but {self.left} are left")
        self.left -= count
        return count

    def read(self, count: int = 0, /) -> bytes:
        content = self.stream.read(self.claim(count))
        if len(content) != count:
            raise ValueError("it is cut short")
        return content

    def numbers(self, format: str) -> tuple[int, ...]:
        return struct.unpack(f"<{format}", self.read(struct.calcsize(f"<{format}")))

    def finish(self) -> None:
        if self.left:
            raise ValueError(f"it is damaged: {self.left} bytes follow the end of its contents")


def _read_data(stream: Any, array: _Array) -> Tensor:
    result = empty(array.shape, dtype=array.dtype, device="cpu")
    memory = result._storage.memory()[: array.nbytes]
    while memory:
        if not (count := stream.readinto(memory[:_PIECE])):
            raise ValueError("it is cut short")
        memory = memory[count:]
    return result.view(dtypes.uint8) != 0 if array.dtype is dtypes.bool else result


def _write_data(stream: IO[bytes], tensor: Tensor) -> None:
    tensor = tensor.detach().cpu().contiguous()
    write_all(stream, tensor._storage.contents()[tensor._offset :][: tensor.nbytes])


def _params_header(reader: _Reader) -> _Array:
    (version,) = reader.numbers("I")
    if version in (_VERSION_2, _VERSION_3) and (storage := reader.numbers("i")[0]):
        raise ValueError("it holds a sparse array: save it dense" if storage in (1, 2) else "it is damaged")
    is_versioned = version in (_VERSION_1, _VERSION_2, _VERSION_3)
    (rank,) = reader.numbers("i") if is_versioned else (version,)
    if rank == (-1 if version == _VERSION_3 else 0):
        raise ValueError("it holds an array that was never given a shape")
    if not 0 <= rank <= _MOST_DIMENSIONS:
        raise ValueError(f"it is damaged: an array has {rank} dimensions")
    shape, (_, _, code) = reader.numbers(f"{rank}{'q' if is_versioned else 'I'}"), reader.numbers("iii")
    if not 0 <= code < len(_DTYPES):
        raise ValueError(f"it is damaged: {code} is not the number of a dtype")
    return _Array(shape, _DTYPES[code])


def _named(names: Sequence[str], tensors: Sequence[Tensor]) -> dict[str, Tensor]:
    if len(set(names)) != len(names):
        raise ValueError("two of its arrays have the same name")
    return dict(zip(names, tensors))


def _read_params(reader: _Reader) -> Any:
    stream, arrays = reader.stream, []
    for _ in range(reader.numbers("QQQ")[2]):
        array = _params_header(reader)
        arrays.append((stream.tell(), array))
        stream.seek(reader.claim(array.nbytes), os.SEEK_CUR)
    (count,) = reader.numbers("Q")
    if count not in (0, len(arrays)):
        raise ValueError(f"it is damaged: {len(arrays)} arrays have {count} names")
    names = [reader.read(reader.numbers("Q")[0]).decode() for _ in range(count)]
    reader.finish()
    tensors = []
    for start, array in arrays:
        stream.seek(start)
        tensors.append(_read_data(stream, array))
    return _named(names, tensors) if names else tensors[0] if len(tensors) == 1 else tensors


def write_params(stream: IO[bytes], tensors: Sequence[Tensor], names: Sequence[str]) -> None:
    stream.write(_PARAMS + struct.pack("<QQ", 0, len(tensors)))
    for tensor in tensors:
        if tensor.dtype not in _DTYPES:
            raise TypeError(f"MXNet's format cannot hold {tensor.dtype}")
        fields = (_VERSION_3, 0, tensor.ndim, *tensor.shape, 1, 0, _DTYPES.index(tensor.dtype))
        stream.write(struct.pack(f"<Iii{tensor.ndim}qiii", *fields))
        _write_data(stream, tensor)
    stream.write(struct.pack("<Q", len(names)))
    for name in map(str.encode, names):
        stream.write(struct.pack("<Q", len(name)) + name)


def _read_npy(reader: _Reader) -> Tensor:
    from numpy.lib import format

    parsers = {(1, 0): format.read_array_header_1_0, (2, 0): format.read_array_header_2_0}
    if (version := format.read_magic(reader)) not in parsers:
        raise ValueError(f"version {version} of the .npy format holds no plain numbers")
    try:
        shape, by_columns, dtype = parsers[version](reader)
    except (SyntaxError, TypeError, RecursionError, tokenize.TokenError) as error:
        raise ValueError("it is damaged: an array's header is not valid") from error
    if dtype.name not in dtypes.BY_NAME or len(shape) > _MOST_DIMENSIONS:
        raise ValueError(f"it holds an array of {dtype} in {len(shape)} dimensions, which a tensor cannot")
    array = _Array(shape[::-1] if by_columns else shape, dtypes.BY_NAME[dtype.name])
    reader.claim(array.nbytes)
    reader.finish()
    result = _read_data(reader.stream, array)
    if not dtype.isnative:
        untyped_storage(result).byteswap(array.dtype)
    return result.permute(*reversed(range(len(shape)))) if by_columns and shape else result


def write_npy(stream: IO[bytes], tensor: Tensor) -> None:
    from numpy.lib import format

    if tensor.dtype is dtypes.bfloat16:
        raise TypeError("NumPy's formats cannot hold bfloat16: give save() a list or a dict, for MXNet's own")
    descriptor = borrowed_array(empty((), dtype=tensor.dtype, device="cpu")).dtype.str
    format.write_array_header_1_0(stream, {"descr": descriptor, "fortran_order": False, "shape": tuple(tensor.shape)})
    _write_data(stream, tensor)


def _read_npz(stream: IO[bytes], size: int) -> dict[str, Tensor]:
    try:
        with zipfile.ZipFile(stream) as archive:
            members, tensors = archive.infolist(), []
            for member in members:
                if not member.filename.endswith(".npy"):
                    raise ValueError(f"its member {member.filename!r} is not a .npy array")
                if member.compress_type not in (zipfile.ZIP_STORED, zipfile.ZIP_DEFLATED) or member.flag_bits & 1:
                    raise ValueError(f"its member {member.filename!r} is encrypted, or compressed as NumPy never does")
                if member.header_offset < 0 or member.file_size > size * (
                    _MOST_EXPANSION if member.compress_type else 1
                ):
                    raise ValueError(f"it is damaged: its member {member.filename!r} cannot fit in it")
                with archive.open(member) as content:
                    tensors.append(_read_npy(_Reader(content, member.file_size)))
    except (zipfile.BadZipFile, zlib.error, EOFError, NotImplementedError) as error:
        raise ValueError(f"it is cut short or damaged: {error}") from error
    return _named([member.filename.removesuffix(".npy") for member in members], tensors)


def write_npz(stream: IO[bytes], tensors: Mapping[str, Tensor]) -> None:
    with zipfile.ZipFile(stream, "w") as archive:
        for name, tensor in tensors.items():
            with archive.open(f"{name}.npy", "w", force_zip64=True) as member:
                write_npy(member, tensor)


def read(stream: IO[bytes]) -> Any:
    """What a file of any of the formats holds, from the stream's position on."""
    start, beginning = stream.tell(), stream.read(len(_PARAMS))
    size = stream.seek(0, os.SEEK_END) - start
    stream.seek(start)
    if beginning.startswith(b"PK"):
        return _read_npz(stream, size)
    if beginning.startswith(b"\x93NUMPY"):
        return _read_npy(_Reader(stream, size))
    if not _PARAMS.startswith(beginning):
        raise ValueError(f"it is not a .params, .npy or .npz file, since it starts with {beginning!r}")
    return _read_params(_Reader(stream, size))
