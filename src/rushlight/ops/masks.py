"""Finding the elements that are not zero, and reading and writing through masks."""

from __future__ import annotations

from typing import Any

from rushlight.core.primitive import Primitive
from rushlight.core.tensor import Tensor
from rushlight.kernels import Kernels
from rushlight.ops.base import in_place, operator
from rushlight.runtime import devices, dtypes
from rushlight.runtime.launch import Run
from rushlight.runtime.layouts import Layout, broadcast_shapes

__all__ = ["argwhere", "masked_scatter", "masked_select", "nonzero", "nonzero_static"]

_MOST_BLOCKS = 256


class Count(Primitive):
    """How many elements of a contiguous mask are true: up to the end of each of its blocks, and in all."""

    def infer(self, mask: Layout) -> tuple[Layout, Layout]:
        return mask.new((_MOST_BLOCKS,), dtypes.int64), mask.new((), dtypes.int64)

    def lower(self, kernels: Kernels, outputs: Any, mask: Layout) -> Run:
        return kernels.compact.plan_count(outputs[0], mask)


class Locate(Primitive):
    """The coordinates of a mask's first `count` true elements, given its blocks' counts."""

    def infer(self, mask: Layout, ends: Layout, *, count: int) -> Layout:
        return mask.new((count, mask.ndim), dtypes.int64, order=(1, 0))

    def lower(self, kernels: Kernels, outputs: Any, mask: Layout, ends: Layout, *, count: int) -> Run:
        return kernels.compact.plan_locate(outputs[0], mask, ends)


_count, _locate = Count("nonzero"), Locate("nonzero")


def coordinates(input: Tensor, most: int | None = None) -> Tensor:
    if input._layout.device is devices.meta:
        raise NotImplementedError("the result's shape depends on data, and a meta tensor has none")
    mask = input if input._layout.dtype is dtypes.bool else input != 0
    mask = mask if mask._layout.contiguous else mask.contiguous()
    ends, total = _count(mask)
    return _locate(mask, ends, count=total.item() if most is None else min(total.item(), most))


@operator
def nonzero(input: Tensor, *, as_tuple: bool = False) -> Any:
    """The coordinates of the elements that are not zero, a row each; or, `as_tuple`, a vector per dimension."""
    return coordinates(input if input.ndim else input.view(1)).unbind(1) if as_tuple else coordinates(input)


@operator
def argwhere(input: Tensor) -> Tensor:
    """The coordinates of the elements that are not zero, a row for each."""
    return coordinates(input)


@operator
def nonzero_static(input: Tensor, *, size: int, fill_value: int = -1) -> Tensor:
    """`nonzero`, cut or padded with `fill_value` to `size` rows."""
    result = input.new_full((size, input.ndim), fill_value, dtype=dtypes.int64)
    if not input.is_meta:
        found = coordinates(input, size)
        result[: found.shape[0]] = found
    return result


def _broadcast(input: Tensor, mask: Tensor) -> tuple[Tensor, Tensor]:
    """The tensor at the shape that both broadcast to, and the flat positions that the mask picks there."""
    if mask.dtype is not dtypes.bool:
        raise RuntimeError(f"expected a boolean mask, but got {mask.dtype}")
    shape = broadcast_shapes(input.shape, mask.shape)
    return input.expand(shape), coordinates(mask.expand(shape).reshape(-1)).view(-1)


@operator
def masked_select(input: Tensor, mask: Tensor) -> Tensor:
    """A vector of the elements where `mask` is true. The two broadcast."""
    input, positions = _broadcast(input, mask)
    return input.reshape(-1).index_select(0, positions)


@operator
def masked_scatter(input: Tensor, mask: Tensor, source: Tensor) -> Tensor:
    """A copy in which the elements of `source`, in order, replace those where `mask` is true."""
    if source.dtype is not input.dtype:
        raise RuntimeError(f"expected the source to have the tensor's dtype {input.dtype}, but got {source.dtype}")
    if input.is_meta:
        return input.new_empty(broadcast_shapes(input.shape, mask.shape))
    input, positions = _broadcast(input, mask)
    if source.numel() < positions.numel():
        raise RuntimeError(f"the mask picks {positions.numel()} elements, but the source has only {source.numel()}")
    return input.reshape(-1).index_copy(0, positions, source.reshape(-1)[: positions.numel()]).view(input.shape)


masked_scatter_ = in_place(masked_scatter)
