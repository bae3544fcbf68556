"""Copies of views, and copies of tensors in which a view has been replaced."""

from __future__ import annotations

from collections.abc import Sequence

from rushlight.core.tensor import Tensor
from rushlight.ops.base import operator, wrap_dim
from rushlight.ops.formats import contiguous_format

__all__ = ["as_strided_scatter", "diagonal_scatter", "narrow_copy", "select_scatter", "slice_scatter"]


def _overwrite(view: Tensor, src: Tensor) -> None:
    if view.shape != src.shape:
        raise RuntimeError(f"expected src to have the size {list(view.shape)} of its place, but got {list(src.shape)}")
    view.copy_(src)


@operator
def narrow_copy(input: Tensor, dim: int, start: int, length: int) -> Tensor:
    """A contiguous copy of `narrow`."""
    return input.narrow(dim, start, length).clone(memory_format=contiguous_format)


@operator
def select_scatter(input: Tensor, src: Tensor, dim: int, index: int) -> Tensor:
    """A copy with `src` at one position along a dimension."""
    result = input.clone()
    _overwrite(result.select(dim, index), src)
    return result


@operator
def slice_scatter(
    input: Tensor, src: Tensor, dim: int = 0, start: int | None = None, end: int | None = None, step: int = 1
) -> Tensor:
    """A copy with `src` at `start:end:step` along a dimension."""
    result = input.clone()
    _overwrite(result[(slice(None),) * wrap_dim(dim, input.ndim) + (slice(start, end, step),)], src)
    return result


@operator
def diagonal_scatter(input: Tensor, src: Tensor, offset: int = 0, dim1: int = 0, dim2: int = 1) -> Tensor:
    """A copy with `src` on a diagonal."""
    result = input.clone()
    _overwrite(result.diagonal(offset, dim1, dim2), src)
    return result


@operator
def as_strided_scatter(
    input: Tensor, src: Tensor, size: Sequence[int], stride: Sequence[int], storage_offset: int | None = None
) -> Tensor:
    """A copy of the input and its storage, with `src` at `as_strided(size, stride, storage_offset)`."""
    if input._layout.repeats:
        input = input.clone()
    memory = input.as_strided((input._storage.nbytes // input.itemsize,), (1,), 0).clone()
    result = memory.as_strided(input.shape, input.stride(), input.storage_offset())
    _overwrite(result.as_strided(size, stride, storage_offset), src)
    return result
