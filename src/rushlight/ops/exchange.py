"""Data in and out: lists, NumPy arrays and buffers. NumPy is imported only when it is needed."""

from __future__ import annotations

import functools
from operator import index
from typing import Any

from rushlight.core.modes import thread
from rushlight.core.tensor import Tensor, wrap
from rushlight.ops.base import attach, finish_factory, function, method
from rushlight.ops.scalars import READERS
from rushlight.ops.sequences import from_numpy_dtype, from_sequences
from rushlight.runtime import devices, dtypes
from rushlight.runtime.cuda import driver
from rushlight.runtime.layouts import Layout
from rushlight.runtime.storage import Storage

__all__ = ["as_tensor", "from_numpy", "frombuffer", "tensor"]


class _Exported:
    """What NumPy reads a tensor's memory through, and keeps alive for as long as it does."""

    def __init__(self, source: Tensor) -> None:
        layout, self.storage = source._layout, source._storage
        self.__array_interface__ = {
            "version": 3,
            "shape": layout.shape,
            "strides": tuple([stride * layout.dtype.itemsize for stride in layout.strides]),
            "typestr": _typestr(layout.dtype),
            "data": (self.storage.address + source._offset, self.storage.readonly),
        }


@functools.cache
def _typestr(dtype: dtypes.dtype) -> str:
    import numpy as np

    if dtype.element.computed != dtype.element and dtype is not dtypes.float16:
        raise TypeError(f"NumPy has no dtype for {dtype}: convert the tensor first")
    return np.dtype(dtype.name).str


def borrowed_array(input: Tensor) -> Any:
    """An array over a CPU tensor's memory, for a reader that keeps no reference to it and writes nothing."""
    if input._layout.device is not devices.cpu:
        raise TypeError(f"can't convert {input.device} device type tensor to numpy. Use Tensor.cpu() to copy it first")
    return unread_array(input)


def unread_array(input: Tensor) -> Any:
    """An array that describes the memory of any device. Only the CPU's may be read through it."""
    import numpy as np

    thread.has_read_data = True
    return np.asarray(_Exported(input))


def __cuda_array_interface__(input: Tensor) -> dict[str, Any]:
    """What CuPy, Numba and others share a GPU tensor's memory by."""
    if not input.is_cuda:
        raise AttributeError(f"a tensor on {input.device} has no __cuda_array_interface__")
    if input.requires_grad:
        raise RuntimeError("Can't get __cuda_array_interface__ on a tensor that requires grad: detach() it first")
    stream = driver.gpu(input.get_device()).stream().ptr or 1  # the protocol's name for the default stream
    return {**_Exported(input).__array_interface__, "data": (input.data_ptr(), False), "stream": stream}


def over_gpu_memory(interface: dict[str, Any], owner: Any, dtype: dtypes.dtype, device: devices.device) -> Tensor:
    """A tensor over what an array interface describes."""
    (address, readonly), strides = interface["data"], interface.get("strides")
    if address % dtype.itemsize or any(each < 0 or each % dtype.itemsize for each in strides or ()):
        raise ValueError("the array has a negative or uneven stride, or is not aligned: copy it first")
    layout = Layout(
        tuple(interface["shape"]), strides and tuple(each // dtype.itemsize for each in strides), dtype, device
    )
    return wrap(Storage.borrowing(address, layout.nbytes, owner, readonly, device), layout)


def _from_cuda_array(array: Any) -> Tensor:
    import numpy as np

    interface, gpu = array.__cuda_array_interface__, driver.gpu()
    if interface.get("mask") is not None:
        raise ValueError("an array with a mask cannot become a tensor")
    if address := interface["data"][0]:
        gpu = driver.gpu(gpu.runtime.pointerGetAttributes(address).device)
    if interface.get("stream") not in (None, gpu.stream().ptr or 1):
        gpu.runtime.streamSynchronize(interface["stream"])
    dtype = from_numpy_dtype(np.dtype(interface["typestr"]))
    return over_gpu_memory(interface, array, dtype, devices.resolve(gpu.index))


@method
def numpy(input: Tensor, *, force: bool = False) -> Any:
    """A NumPy array that shares this tensor's memory. `force` allows a tensor with history, or on a GPU."""
    if input.requires_grad and not force:
        raise RuntimeError("Can't call numpy() on Tensor that requires grad. Use tensor.detach().numpy() instead.")
    if force and input.is_cuda:
        input = input.detach().cpu()
    array = borrowed_array(input)
    input._storage.expose()
    return array


@method
def tolist(input: Tensor) -> Any:
    """The elements as nested lists of Python numbers."""
    if input.is_meta and input.numel():
        raise NotImplementedError("Cannot copy out of meta tensor; no data!")
    if input.dtype not in READERS or input.is_cuda:
        input = input.detach().to(devices.cpu, dtypes.BY_NAME[input.dtype.element.computed.name])
    return borrowed_array(input).tolist()


def is_array(data: Any) -> bool:
    """Whether this is a NumPy array or scalar. Asking does not import NumPy."""
    return hasattr(data, "__array_interface__") and hasattr(data, "strides")


def _can_share(array: Any) -> bool:
    return array.dtype.isnative and not any(stride < 0 or stride % array.itemsize for stride in array.strides)


@function
def from_numpy(ndarray: Any) -> Tensor:
    """A tensor that shares an array's memory."""
    import numpy as np

    if not isinstance(ndarray, np.ndarray):
        raise TypeError(f"expected np.ndarray (got {type(ndarray).__name__})")
    dtype = from_numpy_dtype(ndarray.dtype)
    if not _can_share(ndarray):
        raise ValueError("the array has a negative or uneven stride, or a foreign byte order: copy it first")
    layout = Layout(ndarray.shape, tuple([each // dtype.itemsize for each in ndarray.strides]), dtype, devices.cpu)
    address, readonly = ndarray.__array_interface__["data"]
    return wrap(Storage.borrowing(address, layout.nbytes, ndarray, readonly), layout)


def from_array(data: Any, may_copy: bool = True) -> Tensor:
    """A tensor of a NumPy array or scalar, which shares its memory if it can."""
    import numpy as np

    from_numpy_dtype(data.dtype)
    array = np.asarray(data)
    if may_copy and not _can_share(array):
        array = array.astype(array.dtype.newbyteorder("="), order="C")
    return from_numpy(array)


@function
def frombuffer(
    buffer: Any, *, dtype: dtypes.dtype, count: int = -1, offset: int = 0, requires_grad: bool = False
) -> Tensor:
    """A vector that shares `count` elements of a Python buffer's memory, starting `offset` bytes into it."""
    import numpy as np

    dtype, count, offset = dtypes.resolve(dtype), index(count), index(offset)
    try:
        memory = np.frombuffer(buffer, np.uint8)
    except TypeError:
        raise ValueError(f"{type(buffer).__name__} does not implement Python's buffer protocol") from None
    available = len(memory) - offset
    wanted = available if count < 0 else count * dtype.itemsize
    if offset < 0 or not 0 < wanted <= available or wanted % dtype.itemsize:
        elements = f"{count} elements" if count >= 0 else "a whole number of elements"
        raise ValueError(f"a buffer of {len(memory)} bytes does not hold {elements} of {dtype} from offset {offset}")
    storage = from_numpy(memory[offset : offset + wanted])._storage
    made = wrap(storage, Layout((wanted // dtype.itemsize,), None, dtype, devices.cpu))
    return finish_factory(made, None, requires_grad)


@function
def tensor(
    data: Any,
    *,
    dtype: dtypes.dtype | None = None,
    device: devices.DeviceLike = None,
    requires_grad: bool = False,
    pin_memory: bool = False,
) -> Tensor:
    """A new tensor holding a copy of `data`: a number, nested sequences of them, an array or a tensor."""
    if isinstance(data, Tensor):
        made = data.detach().to(device, dtype, copy=True)
    elif data.__class__ is not list and hasattr(data, "__cuda_array_interface__"):
        made = _from_cuda_array(data).to(device, dtype, copy=True)
    elif data.__class__ is not list and is_array(data):
        made = from_array(data).to(devices.resolve(device), dtype, copy=True)
    else:
        made, device = from_sequences(data, dtype and dtypes.resolve(dtype)), devices.resolve(device)
        made = made if device is devices.cpu else made.to(device)
    return finish_factory(made, None, requires_grad, pin_memory)


@function
def as_tensor(data: Any, dtype: dtypes.dtype | None = None, device: devices.DeviceLike = None) -> Tensor:
    """`tensor`, but sharing memory and history with a tensor or an array where it can."""
    if isinstance(data, Tensor):
        return data.to(device, dtype)
    if hasattr(data, "__cuda_array_interface__"):
        return _from_cuda_array(data).to(device, dtype)
    if is_array(data) and data.flags.writeable:
        return from_array(data).to(devices.resolve(device), dtype)
    return tensor(data, dtype=dtype, device=device)


@method
def new_tensor(
    input: Tensor,
    data: Any,
    *,
    dtype: dtypes.dtype | None = None,
    device: devices.DeviceLike = None,
    requires_grad: bool = False,
    pin_memory: bool = False,
) -> Tensor:
    """`tensor` with this tensor's dtype and device."""
    device = input.device if device is None else device
    return tensor(data, dtype=dtype or input.dtype, device=device, requires_grad=requires_grad, pin_memory=pin_memory)


def __array__(input: Tensor, dtype: Any = None, copy: bool | None = None) -> Any:
    return numpy(input).__array__(dtype, copy=copy)


def __array_wrap__(input: Tensor, array: Any, context: Any = None, return_scalar: bool = False) -> Tensor:
    """NumPy's functions of a tensor give a tensor. Booleans become uint8, as in PyTorch."""
    return from_array(array.astype("uint8") if array.dtype == bool else array)


attach("__cuda_array_interface__", property(__cuda_array_interface__), __cuda_array_interface__, "property")
attach("__array__", __array__)
attach("__array_wrap__", __array_wrap__)
