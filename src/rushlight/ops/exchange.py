"""Data in and out: Python numbers and lists, and NumPy arrays. NumPy is imported only when it is needed."""

from __future__ import annotations

import struct
from typing import Any

from rushlight.core.tensor import Tensor, wrap
from rushlight.ops.base import attach, finish_factory, function, method
from rushlight.ops.conversion import clone
from rushlight.ops.creation import make
from rushlight.runtime import devices, dtypes
from rushlight.runtime.layouts import Layout
from rushlight.runtime.storage import Storage

__all__ = ["as_tensor", "from_numpy", "tensor"]

_STRUCT_CODES = {
    dtypes.bool: "?", dtypes.int8: "b", dtypes.uint8: "B", dtypes.int16: "h", dtypes.uint16: "H", dtypes.int32: "i",
    dtypes.uint32: "I", dtypes.int64: "q", dtypes.uint64: "Q", dtypes.float32: "f", dtypes.float64: "d",
}  # fmt: skip


@method
def item(input: Tensor) -> Any:
    """The only element, as a Python number."""
    if input._layout.numel != 1:
        raise RuntimeError(f"a Tensor with {input._layout.numel} elements cannot be converted to Scalar")
    if input.is_meta:
        raise RuntimeError("a meta tensor has no value")
    dtype = input._layout.dtype
    if dtype.is_complex:
        widened = input.detach().cdouble()
        return complex(*struct.unpack_from("dd", widened._storage.memory(), widened._offset))
    if dtype not in _STRUCT_CODES:
        return item(input.detach().float())
    return struct.unpack_from(_STRUCT_CODES[dtype], input._storage.memory(), input._offset)[0]


class _Exported:
    """What NumPy reads a tensor's memory through, and keeps alive for as long as it does."""

    def __init__(self, source: Tensor, typestr: str) -> None:
        layout, self.storage = source._layout, source._storage
        self.__array_interface__ = {
            "version": 3,
            "shape": layout.shape,
            "strides": tuple(stride * layout.dtype.itemsize for stride in layout.strides),
            "typestr": typestr,
            "data": (self.storage.address + source._offset, self.storage.readonly),
        }


def borrowed_array(input: Tensor) -> Any:
    """An array over a CPU tensor's memory, for a reader that keeps no reference to it and writes nothing."""
    import numpy as np

    if not input.is_cpu:
        raise TypeError(f"can't convert {input.device} device type tensor to numpy: it has no data on the host")
    if input.dtype.name not in np.sctypeDict or input.dtype is dtypes.bfloat16:
        raise TypeError(f"NumPy has no dtype for {input.dtype}: convert the tensor first")
    return np.asarray(_Exported(input, np.dtype(input.dtype.name).str))


@method
def numpy(input: Tensor, *, force: bool = False) -> Any:
    """A NumPy array that shares this tensor's memory. `force` allows a tensor that requires a gradient."""
    if input.requires_grad and not force:
        raise RuntimeError("Can't call numpy() on Tensor that requires grad. Use tensor.detach().numpy() instead.")
    array = borrowed_array(input)
    input._storage.exposed = True
    return array


@method
def tolist(input: Tensor) -> Any:
    """The elements as nested lists of Python numbers."""
    input = input.detach()
    return borrowed_array(input.to(dtypes.BY_NAME[input.dtype.element.computed.name])).tolist()


@function
def from_numpy(ndarray: Any) -> Tensor:
    """A tensor that shares an array's memory."""
    import numpy as np

    if not isinstance(ndarray, np.ndarray):
        raise TypeError(f"expected np.ndarray (got {type(ndarray).__name__})")
    if ndarray.dtype.name not in dtypes.BY_NAME:
        raise TypeError(f"can't convert np.ndarray of type {ndarray.dtype}: only numbers and booleans are supported")
    if not ndarray.dtype.isnative or any(stride < 0 or stride % ndarray.itemsize for stride in ndarray.strides):
        raise ValueError("the array has a negative or uneven stride, or a foreign byte order: copy it first")
    strides = tuple(stride // ndarray.itemsize for stride in ndarray.strides)
    layout = Layout(ndarray.shape, strides, dtypes.BY_NAME[ndarray.dtype.name], devices.cpu)
    address, readonly = ndarray.__array_interface__["data"]
    return wrap(Storage.borrowing(address, layout.nbytes, ndarray, readonly), layout)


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
    if type(data) in (bool, int, float, complex):
        made = make((), data, None, dtypes.of_number(type(data)), dtype=dtype, device=device)
    elif isinstance(data, Tensor):
        made = clone(data.detach()).to(device, dtype)
    else:
        import numpy as np

        source = from_numpy(np.array(data))
        python_floats = isinstance(data, (list, tuple)) and source.dtype.kind >= dtypes.FLOATING
        natural = dtypes.of_number(complex if source.is_complex() else float) if python_floats else source.dtype
        made = source.to(devices.resolve(device), dtypes.resolve(dtype, natural), copy=True)
    return finish_factory(made, None, requires_grad, pin_memory)


@function
def as_tensor(data: Any, dtype: dtypes.dtype | None = None, device: devices.DeviceLike = None) -> Tensor:
    """`tensor`, but sharing memory and history with a tensor or an array where it can."""
    if type(data).__name__ == "ndarray":
        data = from_numpy(data)
    return data.to(device, dtype) if isinstance(data, Tensor) else tensor(data, dtype=dtype, device=device)


def __bool__(input: Tensor) -> bool:
    if input._layout.numel != 1:
        raise RuntimeError(f"Boolean value of Tensor with {input._layout.numel} values is ambiguous")
    return bool(item(input))


def __int__(input: Tensor) -> int:
    return int(item(input))


def __float__(input: Tensor) -> float:
    return float(item(input))


def __index__(input: Tensor) -> int:
    if input._layout.numel != 1 or input.dtype.kind > dtypes.INTEGER:
        raise TypeError("only integer tensors of a single element can be converted to an index")
    return int(item(input))


def __array__(input: Tensor, dtype: Any = None, copy: bool | None = None) -> Any:
    return numpy(input).__array__(dtype, copy=copy)


for _each in (__bool__, __int__, __float__, __index__, __array__):
    attach(_each.__name__, _each)
