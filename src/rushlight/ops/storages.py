"""The public faces of a tensor's memory: as bytes, and as a vector of one dtype."""

from __future__ import annotations

import mmap
import os
import sys
from collections.abc import Iterator
from operator import index
from typing import Any, Self

from rushlight.core.tensor import Tensor, wrap
from rushlight.ops.base import method
from rushlight.ops.constructors import OLD_NAMES
from rushlight.ops.exchange import frombuffer, tensor
from rushlight.runtime import devices, dtypes, sharing
from rushlight.runtime.layouts import Layout
from rushlight.runtime.storage import Storage

__all__ = [
    "BFloat16Storage", "BoolStorage", "ByteStorage", "CharStorage", "ComplexDoubleStorage", "ComplexFloatStorage",
    "DoubleStorage", "FloatStorage", "HalfStorage", "IntStorage", "LongStorage", "ShortStorage",
    "TypedStorage", "UntypedStorage", "from_file", "is_storage",
]  # fmt: skip


class _Elements:
    """What both kinds of storage do, through a vector over all the bytes."""

    _storage: Storage
    _dtype = dtypes.uint8
    is_sparse = False

    def _start(self, source: Any, device: devices.DeviceLike) -> None:
        """From a number of elements, or from a sequence of them."""
        place = devices.resolve(device or "cpu")
        if hasattr(source, "__len__"):
            self._storage = tensor(list(source), dtype=self._dtype, device=place)._storage
        else:
            self._storage = Storage.on(place, self._bytes_for(source))

    def _bytes_for(self, count: Any) -> int:
        return Layout((index(count),), None, self._dtype, devices.meta).nbytes

    def _over(self, storage: Storage) -> Self:
        made = object.__new__(type(self))
        made._storage, made._dtype = storage, self._dtype
        return made

    def _vector(self) -> Tensor:
        return wrap(self._storage, Layout((len(self),), None, self._dtype, self._storage.device))

    def __len__(self) -> Any:
        return self._storage.nbytes // self._dtype.itemsize

    def __iter__(self) -> Iterator[Any]:
        return iter(self.tolist())

    def __getitem__(self, where: Any) -> Any:
        if not isinstance(where, slice):
            return self._vector()[index(where)].item()
        (start, stop, step), whole, unit = where.indices(len(self)), self._storage, self._dtype.itemsize
        if step != 1:
            raise RuntimeError(f"a storage can be sliced only with a step of 1, but got {step}")
        nbytes = max(0, stop - start) * unit
        if whole.device is devices.meta:
            return self._over(Storage.on(whole.device, nbytes))
        return self._over(
            Storage.borrowing(self.data_ptr() + start * unit, nbytes, whole, whole.readonly, whole.device)
        )

    def __setitem__(self, where: Any, value: Any) -> None:
        self._vector()[where] = value

    def __repr__(self) -> str:
        shown = "..." if self.device is devices.meta else "\n".join(f" {each}" for each in self)
        dtype = f"dtype={self._dtype}, " if isinstance(self, TypedStorage) else ""
        return f"{shown}\n[torch.storage.{type(self).__name__}({dtype}device={self.device}) of size {len(self)}]"

    def __copy__(self) -> Self:
        return self.clone()

    @property
    def device(self) -> devices.device:
        """Where the bytes are."""
        return self._storage.device

    @property
    def is_cuda(self) -> bool:
        """Whether the bytes are on a GPU."""
        return self.device.type == "cuda"

    @property
    def filename(self) -> str | None:
        """The file that writes go to, if there is one."""
        return self._storage.filename

    @property
    def _cdata(self) -> Any:
        """Equal for storages that are the same memory."""
        return id(self._storage)

    def size(self) -> Any:
        """The number of elements."""
        return len(self)

    def nbytes(self) -> Any:
        """The number of bytes."""
        return self._storage.nbytes

    def element_size(self) -> Any:
        """The bytes in one element."""
        return self._dtype.itemsize

    def data_ptr(self) -> Any:
        """The address of the first byte."""
        return self._vector().data_ptr()

    def get_device(self) -> Any:
        """The accelerator's index, or -1 on the host."""
        return self._vector().get_device()

    def tolist(self) -> list[Any]:
        """The elements as Python numbers."""
        return self._vector().tolist()

    def untyped(self) -> UntypedStorage:
        """The same memory as bytes."""
        return untyped_storage(self._vector())

    def new(self) -> Self:
        """An empty storage of the same kind, on the same device."""
        return self._over(UntypedStorage(device=self.device)._storage)

    def clone(self) -> Self:
        """A copy in new memory."""
        return self._over(self._storage.__deepcopy__({}))

    def copy_(self, source: _Elements, non_blocking: Any = False) -> Self:
        """Overwrite the bytes with those of a storage of the same size."""
        if source.nbytes() != self.nbytes():
            raise RuntimeError(f"copy_(): sizes differ: {self.nbytes()} bytes and {source.nbytes()}")
        self.untyped()._vector().copy_(source.untyped()._vector(), non_blocking)
        return self

    def fill_(self, value: Any) -> Self:
        """Set every element."""
        self._vector().fill_(value)
        return self

    def resizable(self) -> Any:
        """Whether `resize_` is allowed: not for memory that belongs to a file or to another library."""
        return self._storage.owner is None

    def resize_(self, size: Any) -> Self:
        """Change the number of elements. Shrinking keeps the memory, since tensors may still use it."""
        self._storage.resize(self._bytes_for(size))
        return self

    def to(self, *, device: devices.DeviceLike, non_blocking: Any = False) -> Self:
        """This storage if it is on the device, and otherwise a copy there."""
        moved = self._vector().to(device, non_blocking=non_blocking)._storage
        return self if moved is self._storage else self._over(moved)

    def cpu(self) -> Self:
        """`to(device="cpu")`."""
        return self.to(device="cpu")

    def cuda(self, device: Any = None, non_blocking: Any = False) -> Self:
        """`to(device="cuda")`."""
        return self._over(self._vector().cuda(device, non_blocking)._storage)

    def pin_memory(self) -> Self:
        """The same bytes in page-locked memory."""
        return self._over(self._vector().pin_memory()._storage)

    def is_pinned(self) -> Any:
        """Whether the memory is page-locked."""
        return self._vector().is_pinned()

    def share_memory_(self) -> Self:
        """Move to memory that child processes share."""
        sharing.share(self._storage)
        return self

    def _new_shared(self, size: int, *, device: devices.DeviceLike = "cpu") -> Self:
        """`size` elements of this kind in shared memory, which libraries' loaders collate into."""
        return self._over(UntypedStorage(self._bytes_for(size), device=device)._storage).share_memory_()

    def is_shared(self) -> Any:
        """Whether other processes can share the memory."""
        return self._vector().is_shared()

    def type(self, dtype: Any = None, non_blocking: Any = False) -> Any:
        """The elements converted to a dtype or a storage type. With no argument, the name of this one's type."""
        if dtype is None:
            typed = isinstance(self, TypedStorage)
            return f"torch.{OLD_NAMES[self._dtype]}Storage" if typed else "torch.storage.UntypedStorage"
        dtype = next((each for each, name in OLD_NAMES.items() if dtype == f"torch.{name}Storage"), dtype)
        return storage(self._vector().to(dtypes.resolve(getattr(dtype, "dtype", dtype))))


def _attach_cast(name: str, dtype: dtypes.dtype) -> None:
    def cast(self: _Elements) -> TypedStorage:
        return storage(self._vector().to(dtype, copy=True))

    cast.__name__, cast.__doc__ = name, f"A copy with the elements converted to {dtype.name}."
    setattr(_Elements, name, cast)


for _dtype, _name in OLD_NAMES.items():
    _attach_cast(_name.lower().replace("complex", "complex_"), _dtype)


def _mapped(filename: Any, shared: bool, nbytes: int) -> Storage:
    """A file's first bytes. Writes reach the file only if it is `shared`, and then it is made or lengthened to fit."""
    try:
        descriptor = os.open(filename, os.O_RDWR | os.O_CREAT if shared else os.O_RDONLY, 0o600)
    except OSError as error:
        raise RuntimeError(f"from_file(): unable to open {filename}: {error.strerror}") from error
    with open(descriptor, "r+b" if shared else "rb") as file:
        available = os.fstat(descriptor).st_size
        if nbytes < 0 or (nbytes > available and not shared):
            raise RuntimeError(f"from_file(): cannot map {nbytes} bytes of {filename}, which has {available}")
        if nbytes > available:
            file.truncate(nbytes)
        if not nbytes:
            return Storage(0)
        mapping = mmap.mmap(descriptor, nbytes, access=mmap.ACCESS_WRITE if shared else mmap.ACCESS_COPY)
    made = sharing.over_mapping(mapping, nbytes, mapping)
    made.filename = os.fspath(filename) if shared else None
    return made


def _read(buffer: Any, byte_order: str | None, count: int, offset: int, dtype: dtypes.dtype) -> Storage:
    if byte_order not in ("native", "little", "big") and (byte_order is not None or dtype.itemsize > 1):
        raise ValueError(f"from_buffer(): byte_order must be 'native', 'little' or 'big', but got {byte_order!r}")
    if not count or offset == memoryview(buffer).nbytes:
        return Storage(0)
    made = untyped_storage(frombuffer(buffer, dtype=dtype, count=count, offset=offset).clone())
    if byte_order not in ("native", sys.byteorder):
        made.byteswap(dtype)
    return made._storage


class UntypedStorage(_Elements):
    """The bytes behind tensors. Made from a number of bytes, or from a sequence of them."""

    def __init__(self, source: Any = 0, /, *, device: devices.DeviceLike = None) -> None:
        self._start(source, device)

    @staticmethod
    def from_file(filename: Any, shared: bool = False, nbytes: int = 0) -> UntypedStorage:
        """A file's first `nbytes`, mapped into memory. Writes reach the file only if `shared`."""
        return _untyped(_mapped(filename, shared, nbytes))

    @staticmethod
    def from_buffer(
        buffer: Any, byte_order: str | None = None, count: int = -1, offset: int = 0, *, dtype: dtypes.dtype
    ) -> UntypedStorage:
        """A copy of `count` elements of a Python buffer, from `offset` bytes on, in this machine's byte order."""
        return _untyped(_read(buffer, byte_order, count, offset, dtype))

    def byteswap(self, dtype: dtypes.dtype) -> None:
        """Reverse the bytes of each number, taking the contents to be of this dtype."""
        numbers = self._vector().view(len(self) // dtype.to_real().itemsize, dtype.to_real().itemsize)
        numbers.copy_(numbers.flip(1))


class TypedStorage(_Elements):
    """A storage as elements of one dtype. Made from their number, from a sequence, or around an untyped storage."""

    def __init__(
        self,
        source: Any = 0,
        /,
        *,
        wrap_storage: UntypedStorage | None = None,
        dtype: dtypes.dtype | None = None,
        device: devices.DeviceLike = None,
        _internal: bool = False,
    ) -> None:
        self._dtype = dtypes.resolve(dtype)
        if wrap_storage is None:
            self._start(source, device)
        elif dtype is None or source or device is not None or not isinstance(wrap_storage, UntypedStorage):
            raise RuntimeError("TypedStorage(): wrap_storage takes an UntypedStorage, a dtype and nothing else")
        else:
            self._storage = wrap_storage._storage

    @property
    def dtype(self) -> dtypes.dtype:
        """The type of the elements."""
        return self._dtype

    @property
    def _untyped_storage(self) -> UntypedStorage:
        return self.untyped()


class storagetype(type):
    """Calling one of these makes a `TypedStorage` of its dtype, and `isinstance` tests that dtype."""

    dtype: dtypes.dtype

    def __call__(cls, *args: Any, **kwargs: Any) -> TypedStorage:
        return TypedStorage(*args, dtype=cls.dtype, **kwargs)

    def __instancecheck__(cls, instance: Any) -> bool:
        return isinstance(instance, TypedStorage) and instance.dtype is cls.dtype

    def __repr__(cls) -> str:
        return f"<class 'torch.{cls.__name__}'>"

    def from_file(cls, filename: Any, shared: bool = False, size: int = 0) -> TypedStorage:
        """A file's first `size` elements, mapped into memory. Writes reach the file only if `shared`."""
        return cls(wrap_storage=UntypedStorage.from_file(filename, shared, size * cls.dtype.itemsize))

    def from_buffer(cls, buffer: Any, byte_order: str | None = None, count: int = -1, offset: int = 0) -> TypedStorage:
        """A copy of `count` elements of a Python buffer, from `offset` bytes on."""
        return cls(wrap_storage=UntypedStorage.from_buffer(buffer, byte_order, count, offset, dtype=cls.dtype))

    _from_buffer = from_buffer


def storage_class(name: str, dtype: Any, module: str) -> storagetype:
    """The class `<name>Storage`, which `module` holds."""
    about = f"A `TypedStorage` of `{dtype}`."
    return storagetype(f"{name}Storage", (TypedStorage,), {"dtype": dtype, "__module__": module, "__doc__": about})


_TYPES: dict[dtypes.dtype, Any] = {dtype: storage_class(name, dtype, __name__) for dtype, name in OLD_NAMES.items()}
BoolStorage, ByteStorage, CharStorage = _TYPES[dtypes.bool], _TYPES[dtypes.uint8], _TYPES[dtypes.int8]
ShortStorage, IntStorage, LongStorage = _TYPES[dtypes.int16], _TYPES[dtypes.int32], _TYPES[dtypes.int64]
HalfStorage, BFloat16Storage = _TYPES[dtypes.float16], _TYPES[dtypes.bfloat16]
FloatStorage, DoubleStorage = _TYPES[dtypes.float32], _TYPES[dtypes.float64]
ComplexFloatStorage, ComplexDoubleStorage = _TYPES[dtypes.complex64], _TYPES[dtypes.complex128]


def _untyped(memory: Storage) -> UntypedStorage:
    made = object.__new__(UntypedStorage)
    made._storage = memory
    return made


def is_storage(obj: object, /) -> bool:
    """Whether the object is a storage."""
    return isinstance(obj, _Elements)


def from_file(filename: Any, shared: bool | None = None, size: int = 0, *, dtype: dtypes.dtype | None = None) -> Tensor:
    """A vector of a file's first `size` elements, mapped into memory. Writes reach the file only if `shared`."""
    return _TYPES[dtypes.resolve(dtype)].from_file(filename, bool(shared), size)._vector()


@method
def untyped_storage(input: Tensor) -> UntypedStorage:
    """All the bytes of the memory that this tensor is a view of."""
    return _untyped(input._storage)


@method
def storage(input: Tensor) -> TypedStorage:
    """All the memory that this tensor is a view of, as elements of its dtype."""
    return TypedStorage(wrap_storage=_untyped(input._storage), dtype=input.dtype)


@method
def storage_type(input: Tensor) -> Any:
    """The storage type of this tensor's dtype, such as `FloatStorage`."""
    return _TYPES[input.dtype]
