"""The four formats of a checkpoint. `docs/model-files.md` describes them."""

from __future__ import annotations

import functools
import io
import json
import pickle
import struct
import tarfile
from collections.abc import Callable
from typing import IO, Any

from rushlight.core.tensor import Tensor
from rushlight.ops.storages import TypedStorage, UntypedStorage, is_storage
from rushlight.runtime import devices, dtypes
from rushlight.runtime.storage import Storage
from rushlight.serialization import names, pickling
from rushlight.serialization.container import Container, write_container
from rushlight.serialization.files import BadFileError, Source
from rushlight.serialization.rebuilding import MOST_DIMENSIONS, _rebuild_tensor, expect, typed, view_of
from rushlight.serialization.replacing import write_all
from rushlight.serialization.unpickling import InertUnpickler, RestrictedUnpickler

_MAGIC, _STREAM_VERSION = 0x1950A86A20F9469CFC6C, 1001
_PLATFORM = {
    "protocol_version": _STREAM_VERSION,
    "little_endian": True,
    "type_sizes": {"short": 2, "int": 4, "long": 4},
}
_MOST_HEADER = 100_000_000  # bytes, which is the safetensors format's own limit
_SAFETENSORS_TYPES = {
    "BOOL": dtypes.bool, "U8": dtypes.uint8, "U16": dtypes.uint16, "U32": dtypes.uint32, "U64": dtypes.uint64,
    "I8": dtypes.int8, "I16": dtypes.int16, "I32": dtypes.int32, "I64": dtypes.int64, "F16": dtypes.float16,
    "BF16": dtypes.bfloat16, "F32": dtypes.float32, "F64": dtypes.float64, "C64": dtypes.complex64,
    "F8_E4M3": dtypes.float8_e4m3fn, "F8_E5M2": dtypes.float8_e5m2, "F8_E4M3FNUZ": dtypes.float8_e4m3fnuz,
    "F8_E5M2FNUZ": dtypes.float8_e5m2fnuz,
}  # fmt: skip


def placed(map_location: Any, location: str, nbytes: int, read: Callable[[], Storage]) -> Storage:
    """A storage that was saved from `location`, where `map_location` wants it. One bound for `meta` is never read."""
    if callable(map_location):
        storage = read()
        moved = map_location(typed(storage, dtypes.uint8).untyped(), location)
        if moved is not None:
            if not is_storage(moved) or moved.nbytes() != nbytes:
                raise TypeError("map_location must return None, or a storage of the size that it was given")
            return moved._storage
        return placed(None, location, nbytes, lambda: storage)
    target = map_location.get(location, location) if isinstance(map_location, dict) else map_location or location
    try:
        device = devices.resolve(target)
    except RuntimeError as error:
        cure = "Pass map_location='cpu' to load them there"
        raise BadFileError(f"it has tensors for {target}, but {error}. {cure}") from None
    if device is devices.meta:
        return Storage.on(device, nbytes)
    return read() if device is devices.cpu else read().copy_on(device)


def _element_type(cls: Any) -> dtypes.dtype:
    if cls is not UntypedStorage and not any(cls is each for each in names.STORAGE_TYPES.values()):
        raise BadFileError("it is damaged: a storage's class is not one")
    return dtypes.uint8 if cls is UntypedStorage else cls.dtype


def _part(whole: TypedStorage, offset: Any, count: Any) -> TypedStorage:
    """Early files could hold a storage that is a range of another."""
    view_of(whole._storage, whole.dtype, offset, [count], None)
    return whole[offset : offset + count]


class _Surveyor(InertUnpickler):
    """Builds nothing but the classes of storages."""

    known = {name: value for name, value in names.OURS.items() if name.endswith("Storage")}


class Reader:
    """One reading of a checkpoint. `unpickler(stream)` makes the unpickler for the object that was saved."""

    def __init__(self, source: Source, map_location: Any, unpickler: Callable[[Any], Any]) -> None:
        self.source, self.map_location, self.unpickler = source, map_location, unpickler
        self.loaded: dict[Any, Any] = {}

    def unpickle(self, stream: Any, persistent_load: Callable[[Any], Any]) -> Any:
        unpickler = self.unpickler(stream)
        unpickler.persistent_load = persistent_load
        return unpickler.load()

    def plain(self) -> Any:
        """The next pickle, which describes the file."""
        return RestrictedUnpickler(self.source, encoding="utf-8").load()

    def storage(self, identity: Any, size: Callable[[str], int], read: Callable[[str, dtypes.dtype], Storage]) -> Any:
        """The storage with a persistent id, given how to find a record's size and contents from its key."""
        if expect(identity, tuple, "a storage's id")[0] != "storage":
            raise BadFileError("it is damaged: it refers to something that is not a storage")
        dtype, key = _element_type(identity[1]), expect(identity[2], str, "a storage's key")
        nbytes = expect(identity[4], int, "a storage's length") * dtype.itemsize
        if nbytes != size(key):
            raise BadFileError(f"it is damaged: the storage {key!r} has {size(key)} bytes, but should have {nbytes}")
        if key not in self.loaded:
            location = expect(identity[3], str, "a storage's device")
            self.loaded[key] = placed(self.map_location, location, nbytes, lambda: read(key, dtype))
        whole = typed(self.loaded[key], dtype)
        if len(identity) > 5 and identity[5] is not None:
            view, offset, count = identity[5]
            return self.loaded.setdefault(("view", view), _part(whole, offset, count))
        return whole.untyped() if identity[1] is UntypedStorage else whole

    def zip(self, container: Container, root: str = "data") -> Any:
        order = container.read("byteorder") if "byteorder" in container else b"little"
        if order not in (b"little", b"big"):
            raise BadFileError(f"it is damaged: its byte order is {order[:20]!r}")

        def read(key: str, dtype: dtypes.dtype) -> Storage:
            storage = container.storage(f"{root}/{key}")
            if order == b"big":
                typed(storage, dtypes.uint8).untyped().byteswap(getattr(dtype, "integers", dtype))
            return storage

        def storage(identity: Any) -> Any:
            return self.storage(identity, lambda key: container.size(f"{root}/{key}"), read)

        return self.unpickle(io.BytesIO(container.read(f"{root}.pkl")), storage)

    def skip_elements(self, dtype: dtypes.dtype) -> tuple[int, int]:
        """Pass a count and that many elements. Return where those are, and their size."""
        nbytes = struct.unpack("<q", self.source.take(8))[0] * dtype.itemsize
        position = self.source.stream.tell()
        self.source.require(position, nbytes)
        self.source.stream.seek(position + nbytes)
        return position, nbytes

    def stream(self) -> Any:
        source, stream, types = self.source, self.source.stream, {}
        header = _Surveyor(source).load()
        if type(header) is not int or header != _MAGIC:
            raise BadFileError("it is a pickle, but not one that save() wrote: if you trust it, use pickle.load")
        if self.plain() != _STREAM_VERSION:
            raise BadFileError("it is damaged: its version is unknown")
        self.plain()

        def note(identity: Any) -> Any:
            if expect(identity, tuple, "a storage's id")[0] == "module":  # a class, with its source text
                return identity[1]
            types[identity[2]] = _element_type(identity[1])
            return None

        # The storages follow the object, and only the object has their types. So it is first read for those alone.
        start, surveyor = stream.tell(), _Surveyor(source)
        surveyor.persistent_load = note
        surveyor.load()
        length = stream.tell() - start
        places = {key: self.skip_elements(types[key]) for key in expect(self.plain(), list, "the list of storages")}
        end = stream.tell()
        if missing := types.keys() - places.keys():
            raise BadFileError(f"the storage {missing.pop()!r} is missing")

        def read(key: str, dtype: dtypes.dtype) -> Storage:
            return source.storage(*places[key], dtype.itemsize)

        def storage(identity: Any) -> Any:
            return identity[1] if identity[0] == "module" else self.storage(identity, lambda key: places[key][1], read)

        stream.seek(start)
        loaded = self.unpickle(io.BytesIO(source.take(length)), storage)
        stream.seek(end)  # another checkpoint may follow
        return loaded

    def tar(self) -> Any:
        source, stream = self.source, self.source.stream
        with tarfile.open(fileobj=_Bounded(source), mode="r:") as archive:  # type: ignore[call-overload]
            members = {member.name: member for member in archive}
        for name in ("storages", "tensors", "pickle"):
            if name not in members:
                raise BadFileError(f"the record {name!r} is missing, so it is not a checkpoint but some other tar file")
        stream.seek(members["storages"].offset_data)
        for _ in range(self.plain()):
            key, location, cls = self.plain()
            dtype = _element_type(cls)
            position, nbytes = self.skip_elements(dtype)
            read = functools.partial(source.storage, position, nbytes, dtype.itemsize)
            self.loaded[key] = typed(placed(self.map_location, expect(location, str, "a device"), nbytes, read), dtype)
            stream.seek(position + nbytes)
        for key, root, offset, count in expect(self.plain(), list, "the list of views"):
            self.loaded[key] = _part(self.loaded[root], offset, count)
        stream.seek(members["tensors"].offset_data)
        for _ in range(self.plain()):
            key, storage_key, _ = self.plain()
            rank = struct.unpack("<I4x", source.take(8))[0]
            if rank > MOST_DIMENSIONS:
                raise BadFileError(f"a tensor has {rank} dimensions, past the limit of {MOST_DIMENSIONS}")
            *numbers, offset = struct.unpack(f"<{2 * rank + 1}q", source.take(16 * rank + 8))
            sizes, strides = (numbers[:rank], numbers[rank:]) if rank else ([0], [1])  # there were no 0-d tensors
            self.loaded[key] = _rebuild_tensor(self.loaded[storage_key], offset, sizes, strides)
        stream.seek(members["pickle"].offset_data)
        content = io.BytesIO(source.take(members["pickle"].size))
        return self.unpickle(content, lambda key: key[0] if isinstance(key, tuple) else self.loaded[int(key)])

    def safetensors(self) -> dict[str, Tensor]:
        source, tensors = self.source, {}
        (length,) = struct.unpack("<Q", source.take(8))
        if length > _MOST_HEADER:
            raise BadFileError(f"its header has {length} bytes, past the limit of {_MOST_HEADER}")
        header = json.loads(source.take(length))
        header.pop("__metadata__", None)
        start = position = source.stream.tell()
        for name, entry in sorted(header.items(), key=lambda item: item[1]["data_offsets"]):
            if entry["dtype"] not in _SAFETENSORS_TYPES:
                raise BadFileError(f"the tensor {name!r} has the dtype {entry['dtype']}, which rushlight lacks")
            dtype = _SAFETENSORS_TYPES[entry["dtype"]]
            nbytes = view_of(Storage.on(devices.meta, 1 << 63), dtype, 0, entry["shape"], None).nbytes
            if entry["data_offsets"] != [position - start, position - start + nbytes]:
                raise BadFileError(f"it is damaged: the offsets of {name!r} do not fit its shape and its neighbours")
            source.require(position, nbytes)
            read = functools.partial(source.storage, position, nbytes, dtype.itemsize)
            tensors[name] = view_of(placed(self.map_location, "cpu", nbytes, read), dtype, 0, entry["shape"], None)
            position += nbytes
        if position != source.end:
            raise BadFileError(f"it is damaged: {source.end - position} bytes follow its last tensor")
        return tensors


class _Bounded:
    """What `tarfile` reads through, since it asks for as many bytes as a header claims."""

    def __init__(self, source: Source) -> None:
        self.read, self.seek, self.tell = source.read, source.stream.seek, source.stream.tell


def write_zip(stream: IO[bytes], value: Any, module: Any, protocol: int, states_order: bool) -> None:
    content, storages = pickling.dumps(value, module, protocol, for_stream=False)
    data = {f"data/{key}": storage for storage, (key, _) in storages.items()}
    order = {"byteorder": b"little"} if states_order else {}
    write_container(stream, {"data.pkl": content, **order, **data, "version": b"3\n"})


def write_stream(stream: IO[bytes], value: Any, module: Any, protocol: int) -> None:
    content, storages = pickling.dumps(value, module, protocol, for_stream=True)
    keys = [key for key, _ in storages.values()]
    before = b"".join(pickle.dumps(each, protocol) for each in (_MAGIC, _STREAM_VERSION, _PLATFORM))
    write_all(stream, before + content + pickle.dumps(keys, protocol))
    for storage, (_, dtype) in storages.items():
        write_all(stream, struct.pack("<q", storage.nbytes // dtype.itemsize))
        write_all(stream, storage.contents())
