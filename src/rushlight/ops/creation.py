"""Tensors of one value, or of none yet."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any, TypedDict, Unpack

from rushlight.core.tensor import Tensor, allocate
from rushlight.ops import formats
from rushlight.ops.base import Number, Sizes, as_sizes, finish_factory, function, method, repeatable
from rushlight.ops.conversion import filled
from rushlight.ops.sparsity import sparse_module
from rushlight.runtime import devices, dtypes
from rushlight.runtime.layouts import Layout, dense_strides

__all__ = [
    "empty", "empty_like", "empty_permuted", "empty_strided", "full", "full_like", "ones", "ones_like", "scalar_tensor",
    "zeros", "zeros_like",
]  # fmt: skip


class Options(TypedDict, total=False):
    """The keywords that every factory function takes."""

    dtype: dtypes.dtype | type | None
    device: devices.DeviceLike
    layout: formats.layout | None
    requires_grad: bool
    pin_memory: bool | None
    memory_format: formats.memory_format | None


def make(
    shape: Sequence[int] | None,
    value: Any = None,
    like: Tensor | None = None,
    default: dtypes.dtype | None = None,
    strides: Sequence[int] | None = None,
    /,
    *,
    dtype: Any = None,
    device: devices.DeviceLike = None,
    layout: formats.layout | None = None,
    requires_grad: bool = False,
    pin_memory: bool | None = False,
    memory_format: formats.memory_format | None = None,
) -> Tensor:
    """A tensor filled with `value`, or left unset if that is None.

    What the options leave open comes from `like`, then from the `default` dtype. With no `shape`, so does the shape.
    """
    dtype = dtypes.resolve(dtype, default if like is None else like._layout.dtype)
    device = like._layout.device if like is not None and device is None else devices.resolve(device)
    if shape is None:
        made = formats.formatted(like._layout, memory_format, dtype, device)  # type: ignore[union-attr]
    else:
        made = Layout(tuple(shape), None if strides is None else tuple(strides), dtype, device)
        if memory_format is not None:
            made = made.new(made.shape, dtype, formats.format_order(memory_format, made.ndim))
    if layout is not None and layout is not formats.strided and not value:
        empty = sparse_module("construction").nothing_stored(made.shape, layout, dtype, device)
        return finish_factory(empty, layout, requires_grad, pin_memory)
    result = allocate(made) if value is None else filled(made, value)
    return (
        finish_factory(result, layout, requires_grad, pin_memory) if layout or requires_grad or pin_memory else result
    )


def _made_into(out: Tensor | None, shape: Sequence[int], value: Any, default: Any, options: Options) -> Tensor:
    """`make`, for a factory whose `out` gives the dtype and device."""
    result = make(shape, value, out, default, **options)
    if out is None:
        return result
    if result.dtype is not out.dtype:
        raise RuntimeError(f"dtype {result.dtype} does not match the dtype {out.dtype} of out")
    return out.resize_(shape).copy_(result).requires_grad_(result.requires_grad)


def shape_from(sizes: Sequence[Any], size: Sizes | None) -> tuple[int, ...]:
    """A factory's shape, given by position or as `size=`."""
    if bool(sizes) == (size is not None):
        raise TypeError("expected the size once: as integers, as a sequence, or as size=")
    return as_sizes(sizes or [size])


def _number(value: Tensor | Number) -> Number:
    return value.item() if isinstance(value, Tensor) else value


@function
def empty(*sizes: Sizes, size: Sizes | None = None, out: Tensor | None = None, **options: Unpack[Options]) -> Tensor:
    """A tensor whose elements are not set."""
    return _made_into(out, shape_from(sizes, size), None, None, options)


@function
def empty_strided(size: Sequence[int], stride: Sequence[int], **options: Unpack[Options]) -> Tensor:
    """A tensor with the given strides, whose elements are not set."""
    return make(as_sizes([size]), None, None, None, as_sizes([stride]), **options)


@function
@repeatable
def zeros(*sizes: Sizes, size: Sizes | None = None, out: Tensor | None = None, **options: Unpack[Options]) -> Tensor:
    """A tensor of zeros."""
    return _made_into(out, shape_from(sizes, size), 0, None, options)


@function
@repeatable
def ones(*sizes: Sizes, size: Sizes | None = None, out: Tensor | None = None, **options: Unpack[Options]) -> Tensor:
    """A tensor of ones."""
    return _made_into(out, shape_from(sizes, size), 1, None, options)


@function
@repeatable
def full(
    size: Sequence[int], fill_value: Tensor | Number, *, out: Tensor | None = None, **options: Unpack[Options]
) -> Tensor:
    """A tensor of one value, whose type gives the default dtype."""
    value = _number(fill_value)
    return _made_into(out, as_sizes([size]), value, dtypes.of_number(type(value)), options)


@function
def scalar_tensor(s: Tensor | Number, **options: Unpack[Options]) -> Tensor:
    """A 0-d tensor of a number, by default of the default dtype."""
    return make((), _number(s), **options)


@function
def empty_like(input: Tensor, **options: Unpack[Options]) -> Tensor:
    """`empty` with the input's shape, dtype, device and memory order."""
    return make(None, None, input, **options)


@function
@repeatable
def zeros_like(input: Tensor, **options: Unpack[Options]) -> Tensor:
    """`zeros` with the input's shape, dtype, device and memory order."""
    return make(None, 0, input, **options)


@function
@repeatable
def ones_like(input: Tensor, **options: Unpack[Options]) -> Tensor:
    """`ones` with the input's shape, dtype, device and memory order."""
    return make(None, 1, input, **options)


@function
@repeatable
def full_like(input: Tensor, fill_value: Tensor | Number, **options: Unpack[Options]) -> Tensor:
    """`full` with the input's shape, dtype, device and memory order."""
    return make(None, _number(fill_value), input, **options)


@method
def new_empty(input: Tensor, *sizes: Sizes, size: Sizes | None = None, **options: Unpack[Options]) -> Tensor:
    """`empty` with this tensor's dtype and device."""
    return make(shape_from(sizes, size), None, input, **options)


@method
def new_empty_strided(input: Tensor, size: Sequence[int], stride: Sequence[int], **options: Unpack[Options]) -> Tensor:
    """`empty_strided` with this tensor's dtype and device."""
    return make(as_sizes([size]), None, input, None, as_sizes([stride]), **options)


@method
@repeatable
def new_zeros(input: Tensor, *sizes: Sizes, size: Sizes | None = None, **options: Unpack[Options]) -> Tensor:
    """`zeros` with this tensor's dtype and device."""
    return make(shape_from(sizes, size), 0, input, **options)


@method
@repeatable
def new_ones(input: Tensor, *sizes: Sizes, size: Sizes | None = None, **options: Unpack[Options]) -> Tensor:
    """`ones` with this tensor's dtype and device."""
    return make(shape_from(sizes, size), 1, input, **options)


@method
@repeatable
def new_full(input: Tensor, size: Sequence[int], fill_value: Tensor | Number, **options: Unpack[Options]) -> Tensor:
    """`full` with this tensor's dtype and device."""
    return make(as_sizes([size]), _number(fill_value), input, **options)


@function
def empty_permuted(size: Sequence[int], physical_layout: Sequence[int], **options: Unpack[Options]) -> Tensor:
    """`empty`, with the dimensions in memory in the given order, outermost first."""
    size, order = as_sizes([size]), as_sizes([physical_layout])
    if sorted(order) != list(range(len(size))):
        raise RuntimeError(f"the layout must name each of the {len(size)} dimensions once, but got {list(order)}")
    return empty_strided(size, dense_strides(size, order), **options)
