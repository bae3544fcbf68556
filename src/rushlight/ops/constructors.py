"""`Tensor(...)`, and the older tensor types such as `FloatTensor` that each stand for one dtype."""

from __future__ import annotations

from typing import Any

from rushlight.core.tensor import Tensor, wrap
from rushlight.ops.base import attach, method
from rushlight.ops.creation import empty
from rushlight.ops.exchange import as_tensor, is_array, tensor
from rushlight.ops.formats import memory_format, strided
from rushlight.ops.views import aliased
from rushlight.runtime import devices, dtypes
from rushlight.runtime.layouts import Layout, Size

__all__ = [
    "BFloat16Tensor", "BoolTensor", "ByteTensor", "CharTensor", "DoubleTensor", "FloatTensor", "HalfTensor",
    "IntTensor", "LongTensor", "ShortTensor", "set_default_tensor_type", "typename",
]  # fmt: skip

OLD_NAMES = {
    dtypes.uint8: "Byte", dtypes.int8: "Char", dtypes.int16: "Short", dtypes.int32: "Int", dtypes.int64: "Long",
    dtypes.float16: "Half", dtypes.bfloat16: "BFloat16", dtypes.float32: "Float", dtypes.float64: "Double",
    dtypes.complex32: "ComplexHalf", dtypes.complex64: "ComplexFloat", dtypes.complex128: "ComplexDouble",
    dtypes.uint16: "UInt16", dtypes.uint32: "UInt32", dtypes.uint64: "UInt64",
}  # fmt: skip
OLD_NAMES = {dtype: OLD_NAMES.get(dtype, name.capitalize()) for name, dtype in dtypes.BY_NAME.items()}


def _construct(args: tuple[Any, ...], dtype: dtypes.dtype, device: devices.device, size: Any = None) -> Tensor:
    """Integers or a `Size` give an unset tensor; a sequence is copied; a tensor or a storage is shared."""
    if size is not None and args:
        raise TypeError("expected either data or size=, but got both")
    data: Any = args[0] if len(args) == 1 else Size(args or ((0,) if size is None else size))
    if isinstance(data, Tensor):
        if data.dtype is not dtype or data.device is not device:
            raise TypeError(f"expected a tensor of {dtype} on {device}, but got {data.dtype} on {data.device}")
        return aliased(data)
    if hasattr(data, "_storage"):
        if getattr(data, "dtype", dtype) is not dtype:
            raise RuntimeError(f"expected a storage of dtype {dtype}, but got one of {data.dtype}")
        storage = data._storage
        return wrap(storage, Layout((storage.nbytes // dtype.itemsize,), None, dtype, storage.device))
    if not hasattr(data, "__len__"):
        if not hasattr(data, "__index__"):
            raise TypeError(f"data must be a sequence or sizes (got {type(data).__name__})")
        data = Size([data])
    if isinstance(data, Size):
        return empty(data, dtype=dtype, device=device)
    return as_tensor(data, dtype, device) if is_array(data) else tensor(data, dtype=dtype, device=device)


def __new__(cls: type[Tensor], *args: Any, device: devices.DeviceLike = None, size: Any = None) -> Tensor:
    dtype = dtypes.get_default_dtype()
    if len(args) == 1 and isinstance(args[0], Tensor):
        dtype, device = args[0].dtype, device or args[0].device
    made = _construct(args, dtype, devices.resolve(device or "cpu"), size)
    return made if cls is Tensor else as_subclass(made, cls)


attach("__new__", staticmethod(__new__), __new__, "in_place")


@method
def new(input: Tensor, *args: Any, device: devices.DeviceLike = None, size: Any = None) -> Tensor:
    """`Tensor(...)` with this tensor's dtype and device."""
    return _construct(args, input.dtype, devices.resolve(device or input.device), size)


@method
def as_subclass(input: Tensor, cls: Any) -> Any:
    """The same memory and history as an instance of a subclass of `Tensor`."""
    if not (isinstance(cls, type) and issubclass(cls, Tensor)):
        raise TypeError(f"cls must be a subclass of Tensor, but got {cls!r}")
    view, made = aliased(input), object.__new__(cls)
    for slot in Tensor.__slots__:
        if not slot.startswith("__") and hasattr(view, slot):
            setattr(made, slot, getattr(view, slot))
    return made


class tensortype(type):
    """Calling one of these makes a plain `Tensor`, and `isinstance` tests the dtype."""

    dtype: dtypes.dtype
    layout, device_type, is_cuda, is_sparse = strided, "cpu", False, False

    def __call__(cls, *args: Any, device: devices.DeviceLike = None, size: Any = None) -> Tensor:
        found = devices.resolve(device or cls.device_type)
        if found.type != cls.device_type:
            raise RuntimeError(f"{cls.__name__} makes only {cls.device_type.upper()} tensors, but got device {device}")
        return _construct(args, cls.dtype, found, size)

    def __instancecheck__(cls, instance: Any) -> bool:
        is_tensor = isinstance(instance, Tensor)
        return (
            is_tensor
            and instance.dtype is cls.dtype
            and instance.device.type == cls.device_type
            and instance.layout is cls.layout
        )

    def __getattr__(cls, name: str) -> Any:
        if name.startswith("_") and name not in ("_indices", "_nnz", "_values"):
            raise AttributeError(f"type object {cls.__name__!r} has no attribute {name!r}")
        return getattr(Tensor, name)

    def __repr__(cls) -> str:
        return f"<class 'torch.{'cuda.' * cls.is_cuda}{cls.__name__}'>"


def tensor_type(dtype: dtypes.dtype, device_type: str = "cpu") -> Any:
    members = {"dtype": dtype, "device_type": device_type, "is_cuda": device_type == "cuda"}
    members["__doc__"] = f"{device_type.upper()} tensors of {dtype.name}."
    members["__module__"] = __name__ if device_type == "cpu" else f"rushlight.{device_type}"
    return tensortype(f"{OLD_NAMES[dtype]}Tensor", (), members)


BoolTensor, ByteTensor, CharTensor = map(tensor_type, (dtypes.bool, dtypes.uint8, dtypes.int8))
ShortTensor, IntTensor, LongTensor = map(tensor_type, (dtypes.int16, dtypes.int32, dtypes.int64))
HalfTensor, BFloat16Tensor = map(tensor_type, (dtypes.float16, dtypes.bfloat16))
FloatTensor, DoubleTensor = map(tensor_type, (dtypes.float32, dtypes.float64))


def _named(kind: Any) -> tuple[devices.device, dtypes.dtype]:
    """What a tensor type, or a name such as "torch.FloatTensor", stands for."""
    if kind is Tensor or kind == "torch.Tensor":
        return devices.cpu, dtypes.get_default_dtype()
    if isinstance(kind, tensortype):
        return devices.resolve(kind.device_type), kind.dtype
    if not isinstance(kind, str):
        raise TypeError(f"expected a dtype, a tensor type or its name, but got {kind!r}")
    package, *device, name = kind.split(".") if "." in kind else ("", kind)
    for dtype, old in OLD_NAMES.items():
        if package == "torch" and name == f"{old}Tensor" and len(device) < 2:
            return devices.resolve(device[0] if device else "cpu"), dtype
    raise ValueError(f"invalid type: {kind!r}")


@method
def _type_(
    input: Tensor, dtype: Any = None, non_blocking: bool = False, *, memory_format: memory_format | None = None
) -> Any:
    """This tensor converted to a dtype or tensor type. With no argument, its type's name: "torch.FloatTensor"."""
    if dtype is None:
        return f"torch.{'' if input.is_cpu else input.device.type + '.'}{OLD_NAMES[input.dtype]}Tensor"
    device, dtype = (input.device, dtype) if isinstance(dtype, dtypes.dtype) else _named(dtype)
    return input.to(device, dtype, memory_format=memory_format)


def set_default_tensor_type(t: Any, /) -> None:
    """`set_default_dtype`, given a tensor type or its name."""
    dtypes.set_default_dtype(_named(t)[1])


def typename(obj: Any, /) -> str:
    """A tensor's `type()`, or the qualified name of any other object's class."""
    if isinstance(obj, Tensor):
        return obj.type()
    named = obj if hasattr(obj, "__qualname__") else type(obj)
    module = getattr(named, "__module__", None)
    return named.__qualname__ if module in (None, "builtins") else f"{module}.{named.__qualname__}"
