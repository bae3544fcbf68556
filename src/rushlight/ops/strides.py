"""Views given directly by their strides, and views as another dtype."""

from __future__ import annotations

from collections.abc import Sequence

from rushlight.core.nodes import Gradients
from rushlight.core.primitive import Call
from rushlight.core.tensor import Tensor
from rushlight.core.views import View, become
from rushlight.ops.base import as_sizes, attach, attribute, function, operator
from rushlight.ops.ranges import arange
from rushlight.runtime.layouts import Layout

__all__ = ["as_strided", "as_strided_", "imag", "real", "view_as_complex", "view_as_real"]


def _may_overlap(layout: Layout) -> bool:
    reach = 0
    for stride, size in sorted(zip(layout.strides, layout.shape)):
        if size > 1 and stride <= reach:
            return True
        reach += (size - 1) * stride
    return False


def _add_at(memory: Tensor, layout: Layout, start: int, values: Tensor) -> None:
    """Add `values` to the part of `memory`, so far zero, that a view of this layout and byte offset covers."""
    if not _may_overlap(layout):
        memory._restrided(layout, start).copy_(values)
        return
    flat = memory._restrided(layout.new([layout.nbytes // layout.dtype.itemsize]), start)
    places = arange(flat.numel(), device=flat.device).as_strided(layout.shape, layout.strides)
    flat.index_put_((places,), values, accumulate=True)


class Restride(View):
    """Any layout, `start` bytes from the source's first element. Every other view is a special case of it."""

    name = "as_strided"

    def infer(self, source: Layout, *, layout: Layout) -> tuple[Layout, int]:
        return layout, 1

    def gradient(self, call: Call, grad: Tensor, *, layout: Layout) -> Gradients:
        source, start = call.layouts[0], call.operands[1]
        if not source.numel or not layout.numel:
            return (grad.new_zeros(source.shape, dtype=source.dtype),)
        unit = source.dtype.itemsize
        before = -(min(start, 0) // unit) * unit
        memory = grad.new_zeros(-(-(before + max(source.nbytes, start + layout.nbytes)) // unit), dtype=source.dtype)
        _add_at(memory, layout, before + start, grad)
        if _may_overlap(source):  # elements that share memory share its gradient
            shares = memory.new_zeros(memory.shape)
            _add_at(shares, source, before, shares.new_ones(()).expand(source.shape))
            return (memory._restrided(source, before) / shares._restrided(source, before),)
        return (memory._restrided(source, before),)


restride = Restride()


def _restrided(input: Tensor, layout: Layout, shift: int = 0) -> Tensor:
    """A view with exactly this layout, `shift` bytes further on. The caller keeps it within the storage."""
    return restride(input, shift, layout=layout)


attach("_restrided", _restrided)


@operator
def as_strided(input: Tensor, size: Sequence[int], stride: Sequence[int], storage_offset: int | None = None) -> Tensor:
    """A view of the input's storage with the given shape, strides and offset."""
    layout = input._layout.viewed(as_sizes([size]), as_sizes([stride]))
    offset = input._offset if storage_offset is None else as_sizes([storage_offset])[0] * layout.dtype.itemsize
    if offset < 0 or (layout.numel and offset + layout.nbytes > input._storage.nbytes):
        raise RuntimeError(
            f"sizes {list(layout.shape)}, strides {list(layout.strides)} and storage offset "
            f"{offset // layout.dtype.itemsize} are out of bounds for a storage of {input._storage.nbytes} bytes"
        )
    return restride(input, offset - input._offset, layout=layout)


@operator
def as_strided_(input: Tensor, size: Sequence[int], stride: Sequence[int], storage_offset: int | None = None) -> Tensor:
    """Give this tensor the layout of `as_strided`."""
    return become(input, as_strided(input, size, stride, storage_offset))


@function
def view_as_real(input: Tensor) -> Tensor:
    """A complex tensor's memory as real numbers, with a last dimension of length 2."""
    own = input._layout
    if not own.dtype.is_complex:
        raise RuntimeError(f"only complex tensors are supported, but got {own.dtype}")
    strides = (*(2 * stride for stride in own.strides), 1)
    return restride(input, layout=Layout((*own.shape, 2), strides, own.dtype.to_real(), own.device))


@function
def view_as_complex(input: Tensor) -> Tensor:
    """A real tensor whose last dimension holds adjacent pairs, as complex numbers."""
    own = input._layout
    if own.dtype.to_complex().to_real() is not own.dtype:
        raise RuntimeError(f"only half, float and double tensors are supported, but got {own.dtype}")
    outer = [stride for size, stride in zip(own.shape, own.strides[:-1]) if size != 1]
    if own.shape[-1:] != (2,) or own.strides[-1] != 1 or any(each % 2 for each in (*outer, input.storage_offset())):
        raise RuntimeError(
            "needs a last dimension of size 2 and stride 1, with even strides and offset otherwise, but got shape "
            f"{list(own.shape)} and strides {list(own.strides)}"
        )
    strides = tuple(stride // 2 for stride in own.strides[:-1])
    return restride(input, layout=Layout(own.shape[:-1], strides, own.dtype.to_complex(), own.device))


@function
def real(input: Tensor) -> Tensor:
    """A view of the real parts."""
    return view_as_real(input).select(-1, 0) if input.dtype.is_complex else input


@function
def imag(input: Tensor) -> Tensor:
    """A view of a complex tensor's imaginary parts."""
    return view_as_real(input).select(-1, 1)


attribute(real.__wrapped__)
attribute(imag.__wrapped__)
