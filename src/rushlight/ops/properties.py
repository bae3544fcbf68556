"""What a tensor's layout says about it."""

from __future__ import annotations

from operator import index
from typing import overload

from rushlight.core.tensor import Tensor
from rushlight.ops import formats
from rushlight.ops.base import attach, attribute
from rushlight.ops.formats import channels_last, contiguous_format, format_order, memory_format
from rushlight.runtime import devices
from rushlight.runtime.layouts import Size

__all__ = [
    "get_device", "is_complex", "is_floating_point", "is_inference", "is_same_size", "is_signed", "is_tensor", "numel",
]  # fmt: skip

# These read no data and are called all the time, so they are attached without an operator's wrapper.


def _out_of_range(input: Tensor, dim: int | None) -> IndexError:
    return IndexError(f"Dimension out of range: got {dim}, but the tensor has {input.ndim} dimensions")


@overload
def size(input: Tensor, dim: None = None) -> Size: ...
@overload
def size(input: Tensor, dim: int) -> int: ...
def size(input: Tensor, dim: int | None = None) -> Size | int:
    """The shape, or the length of one dimension."""
    try:
        return input._layout.size if dim is None else input._layout.shape[index(dim)]
    except IndexError:
        raise _out_of_range(input, dim) from None


@overload
def stride(input: Tensor, dim: None = None) -> tuple[int, ...]: ...
@overload
def stride(input: Tensor, dim: int) -> int: ...
def stride(input: Tensor, dim: int | None = None) -> tuple[int, ...] | int:
    """How many elements apart in memory neighbours are: along every dimension, or along one."""
    try:
        return input._layout.strides if dim is None else input._layout.strides[index(dim)]
    except IndexError:
        raise _out_of_range(input, dim) from None


def dim(input: Tensor) -> int:
    """The number of dimensions."""
    return input._layout.ndim


def numel(input: Tensor) -> int:
    """The number of elements."""
    return input._layout.numel


def element_size(input: Tensor) -> int:
    """The bytes in one element."""
    return input._layout.dtype.itemsize


def storage_offset(input: Tensor) -> int:
    """How many elements into its storage this tensor starts."""
    return input._offset // input._layout.dtype.itemsize


def is_contiguous(input: Tensor, memory_format: memory_format = contiguous_format) -> bool:
    """Whether the elements are packed in the given format."""
    layout = input._layout
    if memory_format is contiguous_format or memory_format is formats.preserve_format:
        return layout.contiguous
    fits = layout.ndim == (4 if memory_format is channels_last else 5)
    return fits and layout.follows(format_order(memory_format, layout.ndim))


def is_floating_point(input: Tensor) -> bool:
    """Whether the dtype is a real floating-point one."""
    return input._layout.dtype.is_floating_point


def is_complex(input: Tensor) -> bool:
    """Whether the dtype is complex."""
    return input._layout.dtype.is_complex


def is_signed(input: Tensor) -> bool:
    """Whether the dtype has negative values."""
    return input._layout.dtype.is_signed


def is_same_size(input: Tensor, other: Tensor) -> bool:
    """Whether the shapes are equal."""
    return input.shape == other.shape


def dim_order(input: Tensor, *, ambiguity_check: bool | list[memory_format] = False) -> tuple[int, ...]:
    """The dimensions, outermost in memory first.

    With `ambiguity_check`, raise if another order fits too, or if several of the listed memory formats do.
    """
    if ambiguity_check is True:
        is_ambiguous = input.ndim > 1 and (1 in input.shape or len(set(input.stride())) < input.ndim)
    else:
        is_ambiguous = sum(input.is_contiguous(each) for each in ambiguity_check or ()) > 1
    if is_ambiguous:
        raise RuntimeError(f"dim_order(): shape {list(input.shape)} and strides {input.stride()} fit several orders")
    return tuple(range(input.ndim) if input._layout.contiguous else input._layout.order())


def get_device(input: Tensor) -> int:
    """The index of the tensor's accelerator, or -1 if it is on none."""
    return -1 if input.device.index is None else input.device.index


def __len__(input: Tensor) -> int:
    if not input._layout.ndim:
        raise TypeError("len() of a 0-d tensor")
    return input._layout.shape[0]


for _each in (size, stride, dim, numel, element_size, storage_offset, is_contiguous, is_floating_point, is_complex):
    attach(_each.__name__, _each)
for _other in (is_signed, is_same_size, dim_order, get_device, __len__):
    attach(_other.__name__, _other)
attach("ndimension", dim)
attach("nelement", numel)
attach("itemsize", property(element_size), element_size, "property")


def is_tensor(obj: object, /) -> bool:
    """Whether the object is a tensor."""
    return isinstance(obj, Tensor)


@attribute
def layout(input: Tensor) -> formats.layout:
    """How the elements are stored."""
    return formats.strided


@attribute
def nbytes(input: Tensor) -> int:
    """The bytes that the elements would take if packed."""
    return input._layout.numel * input._layout.dtype.itemsize


@attribute
def is_cpu(input: Tensor) -> bool:
    """Whether the tensor is on the CPU."""
    return input._layout.device is devices.cpu


@attribute
def is_meta(input: Tensor) -> bool:
    """Whether the tensor is on the meta device, where it has a shape but no data."""
    return input._layout.device is devices.meta


def _attach_device_test(type: str) -> None:
    def test(input: Tensor) -> bool:
        return input._layout.device.type == type

    test.__name__, test.__doc__ = f"is_{type}", f"Whether the tensor is on a {type} device."
    attribute(test)


for _type in ("cuda", "ipu", "mps", "mtia", "vulkan", "xla", "xpu"):
    _attach_device_test(_type)


def _is_special(input: Tensor) -> bool:
    """False for an ordinary strided tensor."""
    return False


for _kind in ("mkldnn", "nested", "quantized", "sparse", "sparse_csr"):
    attach(f"is_{_kind}", property(_is_special), _is_special, "property")


is_inference = Tensor.is_inference
