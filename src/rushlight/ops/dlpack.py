"""Sharing memory with other libraries through DLPack.

NumPy makes and consumes the capsules, so their deleters are compiled code that is safe on any thread and during
shutdown. It lacks some dtypes and knows no GPU, but it reads no element: so memory crosses it as plain bits on the
host, and the capsule's dtype and device are set here.
"""

from __future__ import annotations

import ctypes
from typing import Any

from rushlight.core.tensor import Tensor, wrap
from rushlight.ops.base import attach, function
from rushlight.ops.exchange import from_array, frombuffer, is_array, over_gpu_memory, tensor, unread_array
from rushlight.ops.storages import TypedStorage, UntypedStorage
from rushlight.runtime import devices, dtypes
from rushlight.runtime.cuda import driver
from rushlight.runtime.layouts import Layout

__all__ = ["asarray", "from_dlpack", "to_dlpack"]

_HOST, _CUDA, _VERSION, _READ_ONLY = 1, 2, (1, 0), 1
_DEFAULT_STREAM = 1  # as DLPack and CUDA both spell it where 0 would be ambiguous
_KIND_CODES = {"signed": 0, "unsigned": 1, "float": 2, "complex": 5, "bool": 6}
_OWN_CODES = {"bfloat16": 4, "float8_e4m3fn": 10, "float8_e4m3fnuz": 11, "float8_e5m2": 12, "float8_e5m2fnuz": 13}
_CODES = {each: _OWN_CODES.get(name, _KIND_CODES[each.element.kind]) for name, each in dtypes.BY_NAME.items()}
_DTYPES = {(code, each.element.bits, 1): each for each, code in _CODES.items()}
_CARRIERS = {1: dtypes.uint8, 2: dtypes.uint16, 4: dtypes.uint32, 8: dtypes.uint64, 16: dtypes.complex128}


class _Description(ctypes.Structure):
    """The start of a DLTensor."""

    _fields_ = (
        ("data", ctypes.c_void_p), ("device_type", ctypes.c_int32), ("device_id", ctypes.c_int32),
        ("ndim", ctypes.c_int32), ("code", ctypes.c_uint8), ("bits", ctypes.c_uint8), ("lanes", ctypes.c_uint16),
    )  # fmt: skip


class _Versioned(ctypes.Structure):
    """The start of a DLManagedTensorVersioned."""

    _fields_ = (
        ("major", ctypes.c_uint32), ("minor", ctypes.c_uint32), ("context", ctypes.c_void_p),
        ("deleter", ctypes.c_void_p), ("flags", ctypes.c_uint64), ("description", _Description),
    )  # fmt: skip


def _opened(capsule: Any) -> tuple[_Description, bool]:
    """What a capsule describes, and whether that is read-only."""
    is_valid, pointer = (
        ctypes.PYFUNCTYPE(result, ctypes.py_object, ctypes.c_char_p)((name, ctypes.pythonapi))
        for result, name in ((ctypes.c_int, "PyCapsule_IsValid"), (ctypes.c_void_p, "PyCapsule_GetPointer"))
    )
    if is_valid(capsule, b"dltensor"):
        return _Description.from_address(pointer(capsule, b"dltensor")), False
    if not is_valid(capsule, b"dltensor_versioned"):
        raise RuntimeError("expected an object with __dlpack__, or a DLPack capsule that has not been consumed yet")
    managed = _Versioned.from_address(pointer(capsule, b"dltensor_versioned"))
    if managed.major != _VERSION[0]:
        raise BufferError(f"DLPack version {managed.major} is not supported")
    return managed.description, bool(managed.flags & _READ_ONLY)


def _as_dtype(input: Tensor, dtype: dtypes.dtype) -> Tensor:
    own = input._layout
    return wrap(input._storage, Layout(own.shape, own.strides, dtype, own.device), input._offset)


def __dlpack_device__(input: Tensor) -> tuple[int, int]:
    if input.is_meta:
        raise ValueError(f"DLPack has no {input.device} device")
    return (_HOST, 0) if input.is_cpu else (_CUDA, input.get_device())


def __dlpack__(
    input: Tensor,
    *,
    stream: Any = None,
    max_version: tuple[int, int] | None = None,
    dl_device: tuple[int, int] | None = None,
    copy: bool | None = None,
) -> Any:
    if input.requires_grad:
        raise BufferError("Can't export tensors that require gradient, use tensor.detach()")
    if input.is_meta or (input.is_cpu and stream not in (None, -1)) or stream == 0:
        raise BufferError(f"a tensor on {input.device} cannot be exported with {stream=}")
    if dl_device is not None and tuple(dl_device) != __dlpack_device__(input):
        if copy is False or dl_device[0] not in (_HOST, _CUDA):
            raise BufferError(f"a tensor on {input.device} cannot be exported to the device {dl_device} with {copy=}")
        input, copy = input.to("cpu" if dl_device[0] == _HOST else dl_device[1]), None
    if input.is_cuda:
        input, copy = input.clone() if copy else input, None
        if stream != -1:
            driver.gpu(input.get_device()).hand_over(stream or _DEFAULT_STREAM)
    input._storage.expose()
    bits = unread_array(_as_dtype(input, _CARRIERS[input.dtype.itemsize]))
    capsule = bits.__dlpack__(max_version=max_version, copy=copy)
    description = _opened(capsule)[0]
    description.code, (description.device_type, description.device_id) = _CODES[input.dtype], __dlpack_device__(input)
    return capsule


attach("__dlpack__", __dlpack__)
attach("__dlpack_device__", __dlpack_device__)


def to_dlpack(tensor: Tensor) -> Any:
    """A DLPack capsule that shares a tensor's memory. It can be consumed once."""
    return __dlpack__(tensor.detach(), stream=-1)


class _Offer:
    """Hands NumPy a capsule that has already been made."""

    def __init__(self, capsule: Any) -> None:
        self.capsule = capsule

    def __dlpack__(self, **request: Any) -> Any:
        return self.capsule


def _consumed(capsule: Any, may_copy: bool) -> Tensor:
    import numpy as np

    description, readonly = _opened(capsule)
    dtype = _DTYPES.get(kind := (description.code, description.bits, description.lanes))
    if dtype is None:
        raise BufferError(f"no dtype has the DLPack type code, bits and lanes {kind}")
    place = description.device_type, description.device_id
    device = devices.resolve(place[1]) if place[0] == _CUDA else devices.cpu
    description.code = _CODES[_CARRIERS[dtype.itemsize]]
    if place[0] == _CUDA:
        description.device_type, description.device_id = _HOST, 0
    try:
        bits = np.from_dlpack(_Offer(capsule))
    finally:
        description.code, (description.device_type, description.device_id) = kind[0], place
    if device is not devices.cpu:
        made = over_gpu_memory(bits.__array_interface__, bits, dtype, device)
    elif min(bits.strides, default=0) < 0 and not may_copy:
        raise BufferError("memory with a negative stride cannot be shared: pass copy=True")
    else:
        made = _as_dtype(from_array(bits), dtype)
    made._storage.readonly &= readonly  # NumPy assumes the worst of a capsule that is too old to say
    return made


@function
def from_dlpack(ext_tensor: Any, *, device: devices.DeviceLike = None, copy: bool | None = None) -> Tensor:
    """A tensor that shares the memory of an object with `__dlpack__`, or of a DLPack capsule."""
    capsule = ext_tensor
    if hasattr(ext_tensor, "__dlpack__"):
        kind, index = ext_tensor.__dlpack_device__() if hasattr(ext_tensor, "__dlpack_device__") else (_HOST, 0)
        request = {"stream": driver.gpu(index).stream().ptr or _DEFAULT_STREAM} if kind == _CUDA else {}
        try:
            capsule = ext_tensor.__dlpack__(max_version=_VERSION, **request)
        except TypeError:  # the protocol's way to detect a producer from before version 1
            capsule = ext_tensor.__dlpack__(**request)
    return _copied_if(copy, _consumed(capsule, bool(copy)), device, None)


def _copied_if(copy: bool | None, shared: Tensor, device: devices.DeviceLike, dtype: dtypes.dtype | None) -> Tensor:
    made = shared.to(device, dtype, copy=bool(copy))
    if copy is False and made is not shared:
        raise ValueError(f"can't alias {shared.dtype} on {shared.device} as {made.dtype} on {made.device}")
    return made


def _is_buffer(data: Any) -> bool:
    try:
        memoryview(data).release()
    except TypeError:
        return False
    return True


@function
def asarray(
    obj: Any,
    *,
    dtype: dtypes.dtype | None = None,
    device: devices.DeviceLike = None,
    copy: bool | None = None,
    requires_grad: bool | None = None,
) -> Tensor:
    """A tensor of a tensor, storage, array, DLPack object, buffer, number or sequence, sharing memory where it can.

    `copy=True` always copies, and `copy=False` refuses to. A plain buffer's bytes are read as `dtype`.
    """
    shared = None
    if isinstance(obj, Tensor):
        shared = obj.detach() if requires_grad is False and obj.requires_grad else obj
    elif isinstance(obj, (UntypedStorage, TypedStorage)):
        shared = obj._vector()
    elif is_array(obj):
        shared = from_array(obj, may_copy=copy is not False)
    elif hasattr(obj, "__dlpack__") or type(obj).__name__ == "PyCapsule":
        shared = from_dlpack(obj)
    elif _is_buffer(obj):
        shared = frombuffer(obj, dtype=dtypes.resolve(dtype))
    elif copy is False:
        raise ValueError(f"can't alias a {type(obj).__name__} as a tensor")
    made = tensor(obj, dtype=dtype, device=device) if shared is None else _copied_if(copy, shared, device, dtype)
    return made.requires_grad_() if requires_grad else made
