"""Methods that reach a tensor's memory directly, or point a tensor at other memory."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from operator import index
from typing import Any

from rushlight.core.modes import is_grad_enabled
from rushlight.core.saved import note_write
from rushlight.core.tensor import Tensor, wrap
from rushlight.ops.base import Sizes, as_sizes, method, operator
from rushlight.ops.base.arguments import pinned
from rushlight.ops.creation import shape_from
from rushlight.ops.exchange import tensor
from rushlight.ops.formats import contiguous_format, format_order, memory_format, preserve_format
from rushlight.ops.storages import TypedStorage, UntypedStorage
from rushlight.runtime import sharing
from rushlight.runtime.layouts import Layout
from rushlight.runtime.storage import Storage

__all__ = ["resize_as_"]


@method
def data_ptr(input: Tensor) -> int:
    """The address of the first element, or 0 if there is none."""
    input._storage.expose()
    return input._storage.address + input._offset if input._layout.numel else 0


def _point_at(input: Tensor, storage: Storage, layout: Layout, offset: int) -> Tensor:
    """The storage grows to hold the layout."""
    if offset < 0:
        raise RuntimeError(f"the storage offset must not be negative, but got {offset // layout.dtype.itemsize}")
    if storage.device is not layout.device:
        raise RuntimeError(f"cannot set a tensor on {layout.device} to a storage on {storage.device}")
    if layout.numel and offset + layout.nbytes > storage.nbytes:
        storage.resize(offset + layout.nbytes)
    note_write(input)
    input.data = wrap(storage, layout, offset)
    return input


def _resized(input: Tensor, layout: Layout, keeps_strides: bool) -> Tensor:
    if input.requires_grad:
        raise RuntimeError("cannot resize variables that require grad")
    if keeps_strides and layout.shape == input._layout.shape:
        return input
    return _point_at(input, input._storage, layout, input._offset)


@method
def resize_(
    input: Tensor, *sizes: Sizes, size: Sizes | None = None, memory_format: memory_format | None = None
) -> Tensor:
    """Read the same storage as a packed tensor of another shape. If that takes more, the new part is not set."""
    shape = shape_from(sizes, size)
    order = format_order(memory_format or contiguous_format, len(shape))
    return _resized(input, input._layout.new(shape, None, order), memory_format is None)


@operator
def resize_as_(input: Tensor, the_template: Tensor, *, memory_format: memory_format | None = None) -> Tensor:
    """`resize_` to the shape of another tensor."""
    if memory_format is preserve_format:
        return _resized(input, input._layout.new(the_template.shape, None, the_template._layout.order()), False)
    return resize_(input, the_template.shape, memory_format=memory_format)


@method
def set_(
    input: Tensor,
    source: Tensor | TypedStorage | UntypedStorage | None = None,
    storage_offset: int = 0,
    size: Sequence[int] | None = None,
    stride: Sequence[int] | None = None,
) -> Tensor:
    """Make this tensor a view of a tensor or a storage: all of it, or the given part. With no source, make it empty."""
    own = input._layout
    source = input.new_empty(0) if source is None else source
    if not isinstance(source, (Tensor, TypedStorage, UntypedStorage)):
        raise TypeError(f"source must be a Tensor or a storage, but got {type(source).__name__}")
    if (is_grad_enabled() and (input.requires_grad or getattr(source, "requires_grad", False))) or not input.is_leaf:
        raise RuntimeError("set_ has no derivative: call it on a leaf, under no_grad if either tensor requires grad")
    if getattr(source, "dtype", own.dtype) is not own.dtype:
        raise RuntimeError(f"cannot set a tensor of {own.dtype} to a source of {source.dtype}")  # type: ignore[union-attr]
    offset = index(storage_offset) * own.dtype.itemsize + (source._offset if isinstance(source, Tensor) else 0)
    if size is not None:
        layout = own.viewed(as_sizes([size]), as_sizes([stride])) if stride else own.new(as_sizes([size]))
    elif storage_offset or stride:
        raise TypeError("storage_offset and stride need a size")
    elif isinstance(source, Tensor):
        layout = own.viewed(source.shape, source.stride())
    else:
        layout = own.new([source.nbytes() // own.dtype.itemsize])
    return _point_at(input, source._storage, layout, offset)


@method
def is_set_to(input: Tensor, tensor: Tensor) -> bool:
    """Whether both tensors are the same view of the same storage."""
    mine, theirs = ((each._storage, each._offset, each.shape, each.stride()) for each in (input, tensor))
    return mine == theirs


@method
def share_memory_(input: Tensor) -> Tensor:
    """Move the storage to memory that child processes share."""
    sharing.share(input._storage)
    return input


@method
def is_shared(input: Tensor) -> bool:
    """Whether other processes can share the storage."""
    return input._storage.arena is not None or input._storage.filename is not None


@method
def is_pinned(input: Tensor) -> bool:
    """Whether the memory is page-locked."""
    return input._storage.pinned is not None


@method
def pin_memory(input: Tensor) -> Tensor:
    """This tensor in page-locked memory, from which a `non_blocking` copy to a GPU returns at once."""
    return pinned(input)


@method
def record_stream(input: Tensor, stream: Any) -> None:
    """Say that a stream other than the one it was made on uses this tensor, so that its memory outlasts that work."""
    if input.device != stream.device:
        raise RuntimeError(f"a tensor on {input.device} cannot be recorded on a stream of {stream.device}")
    if input._storage.address in stream._gpu.blocks:
        stream._gpu.also_used_on.setdefault(input._storage.address, set()).add(stream._stream)


def _replace_each(input: Tensor, function: Callable[..., Any], *others: Tensor) -> Tensor:
    if any(each.requires_grad for each in (input, *others)):
        raise RuntimeError("cannot be called on a tensor that requires grad: detach() it first")
    if input.is_meta:
        return input
    if not input.is_cpu:
        raise TypeError("it is only implemented on CPU tensors")
    columns = [each.expand(input.shape).reshape(-1).tolist() for each in (input, *others)]
    return input.copy_(tensor(list(map(function, *columns)), dtype=input.dtype, device="cpu").view(input.shape))


@method
def apply_(input: Tensor, callable: Callable[..., Any]) -> Tensor:
    """Replace each element `x` by `callable(x)`, at the speed of Python."""
    return _replace_each(input, callable)


@method
def map_(input: Tensor, other: Tensor, callable: Callable[..., Any]) -> Tensor:
    """Replace each element `x` by `callable(x, y)`, with `y` from `other`, at the speed of Python."""
    return _replace_each(input, callable, other)


@method
def map2_(input: Tensor, x: Tensor, y: Tensor, callable: Callable[..., Any]) -> Tensor:
    """`map_` with two other tensors."""
    return _replace_each(input, callable, x, y)
