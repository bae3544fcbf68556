"""Reading a tensor of one element as a Python number."""

from __future__ import annotations

import ctypes
import numbers
from collections.abc import Callable
from typing import Any

from rushlight.core.modes import thread
from rushlight.core.tensor import Tensor
from rushlight.ops.base import attach, method
from rushlight.runtime import devices, dtypes

__all__ = ["is_nonzero"]


READERS: dict[dtypes.dtype, Callable[[int], Any]] = {
    dtypes.BY_NAME[name]: getattr(ctypes, f"c_{spelling or name}").from_address
    for name, spelling in {
        "bool": "", "int8": "", "int16": "", "int32": "", "int64": "", "uint8": "", "uint16": "", "uint32": "",
        "uint64": "", "float32": "float", "float64": "double",
    }.items()
}  # fmt: skip


@method
def item(input: Tensor) -> Any:
    """The only element, as a Python number."""
    layout = input._layout
    if layout.numel != 1:
        raise RuntimeError(f"a Tensor with {layout.numel} elements cannot be converted to Scalar")
    if layout.device is not devices.cpu:
        if layout.device is devices.meta:
            raise RuntimeError("a meta tensor has no value")
        return item(input.detach().cpu())
    thread.has_read_data = True
    if layout.dtype in READERS:
        return READERS[layout.dtype](input._storage.address + input._offset).value
    if layout.dtype.is_complex:
        return complex(item(input.detach().real), item(input.detach().imag))
    return item(input.detach().float())


def is_nonzero(input: Tensor) -> bool:
    """Whether the only element is not zero."""
    if input._layout.numel != 1:
        amount = "more than one value" if input._layout.numel else "no values"
        raise RuntimeError(f"Boolean value of Tensor with {amount} is ambiguous")
    return bool(item(input))


def __contains__(input: Tensor, element: Any) -> bool:
    if not isinstance(element, (Tensor, numbers.Number)):
        raise RuntimeError(f"Tensor.__contains__ only supports Tensor or scalar, but got {type(element).__name__}")
    return item((input == element).any())


def _number(input: Tensor) -> Any:
    if input._layout.numel != 1:
        raise ValueError("only one element tensors can be converted to Python scalars")
    return item(input)


def _real_number(input: Tensor) -> Any:
    number = _number(input)
    if number.imag:
        raise RuntimeError(f"value {number} cannot be converted to a real number")
    return number.real


def __int__(input: Tensor) -> int:
    return int(_real_number(input))


def __float__(input: Tensor) -> float:
    return float(_real_number(input))


def __complex__(input: Tensor) -> complex:
    return complex(_number(input))


def __index__(input: Tensor) -> int:
    if input._layout.numel != 1 or input.dtype.kind > dtypes.INTEGER:
        raise TypeError("only integer tensors of a single element can be converted to an index")
    return int(item(input))


attach("__bool__", is_nonzero)
for _each in (is_nonzero, __contains__, __int__, __float__, __complex__, __index__):
    attach(_each.__name__, _each)
