"""Ways to split and join that are written in terms of `split` and `cat`."""

from __future__ import annotations

from collections.abc import Sequence

from rushlight.core.tensor import Tensor
from rushlight.ops.base import Sizes, as_sizes, function, operator, wrap_dim
from rushlight.ops.shapes import atleast_1d, atleast_2d, atleast_3d
from rushlight.ops.slicing import cat, split
from rushlight.runtime import dtypes

__all__ = [
    "column_stack", "dsplit", "dstack", "hsplit", "hstack", "row_stack", "split_with_sizes", "tensor_split",
    "unsafe_chunk", "unsafe_split", "unsafe_split_with_sizes", "vsplit", "vstack",
]  # fmt: skip


@operator
def split_with_sizes(input: Tensor, split_sizes: Sequence[int], dim: int = 0) -> tuple[Tensor, ...]:
    """Views of consecutive pieces of the given lengths along a dimension."""
    return split(input, list(split_sizes), dim)


@operator
def tensor_split(
    input: Tensor,
    indices_or_sections: Tensor | Sizes | None = None,
    dim: int = 0,
    *,
    sections: int | None = None,
    indices: Sequence[int] | None = None,
) -> tuple[Tensor, ...]:
    """Views along a dimension: of a number of pieces that differ in length by at most 1, or cut at given indices."""
    given = [each for each in (indices_or_sections, sections, indices) if each is not None]
    if len(given) != 1:
        raise TypeError("expected either a number of sections or a list of indices")
    (cuts,) = given
    if not input.ndim:
        raise RuntimeError("expected at least a 1-dimensional tensor, but got a tensor with 0 dims")
    if isinstance(cuts, Tensor):
        if cuts.dtype is not dtypes.int64 or cuts.ndim > 1:
            raise RuntimeError(f"the cuts must be a 0-d or 1-d tensor of int64, but got {cuts.ndim}-d {cuts.dtype}")
        cuts = cuts.tolist()
    dim, points = wrap_dim(dim, input.ndim), as_sizes([cuts])
    if not isinstance(cuts, (tuple, list, range)):
        if points[0] < 1:
            raise RuntimeError(f"number of sections must be larger than 0, got {cuts}")
        length, longer = divmod(input.shape[dim], points[0])
        points = tuple(number * length + min(number, longer) for number in range(1, points[0]))
    return tuple(input[(slice(None),) * dim + (slice(*ends),)] for ends in zip((0, *points), (*points, None)))


def _split_evenly(input: Tensor, cuts: Sizes, dim: int, least_ndim: int) -> tuple[Tensor, ...]:
    if input.ndim < least_ndim:
        raise RuntimeError(f"requires a tensor with at least {least_ndim} dimensions, but got {input.ndim}")
    if isinstance(cuts, int) and (not cuts or input.shape[dim] % cuts):
        raise RuntimeError(f"the size {input.shape[dim]} of dimension {dim} is not divisible by {cuts}")
    return tensor_split(input, cuts, dim)


@operator
def hsplit(input: Tensor, indices_or_sections: Sizes) -> tuple[Tensor, ...]:
    """`tensor_split` along dimension 1, or a vector's only one. Sections must be equal."""
    return _split_evenly(input, indices_or_sections, int(input.ndim > 1), 1)


@operator
def vsplit(input: Tensor, indices_or_sections: Sizes) -> tuple[Tensor, ...]:
    """`tensor_split` along dimension 0. Sections must be equal."""
    return _split_evenly(input, indices_or_sections, 0, 2)


@operator
def dsplit(input: Tensor, indices_or_sections: Sizes) -> tuple[Tensor, ...]:
    """`tensor_split` along dimension 2. Sections must be equal."""
    return _split_evenly(input, indices_or_sections, 2, 3)


def _some(tensors: Sequence[Tensor]) -> Sequence[Tensor]:
    if not isinstance(tensors, (tuple, list)):
        raise TypeError(f"argument 'tensors' must be a tuple or list of Tensors, not {type(tensors).__name__}")
    if not tensors:
        raise RuntimeError("expects a non-empty list of Tensors")
    return tensors


@function
def hstack(tensors: Sequence[Tensor]) -> Tensor:
    """`cat` along dimension 1, or end to end for vectors."""
    pieces = atleast_1d(_some(tensors))
    return cat(pieces, int(pieces[0].ndim > 1))


@function
def vstack(tensors: Sequence[Tensor]) -> Tensor:
    """`cat` along dimension 0, with vectors as rows."""
    return cat(atleast_2d(_some(tensors)))


row_stack = vstack


@function
def dstack(tensors: Sequence[Tensor]) -> Tensor:
    """`cat` along dimension 2, after `atleast_3d`."""
    return cat(atleast_3d(_some(tensors)), 2)


@function
def column_stack(tensors: Sequence[Tensor]) -> Tensor:
    """`cat` along dimension 1, with vectors as columns."""
    return cat([each.unsqueeze(1) if each.ndim == 1 else each for each in atleast_1d(_some(tensors))], 1)


@operator
def unsafe_chunk(input: Tensor, chunks: int, dim: int = 0) -> tuple[Tensor, ...]:
    """`chunk`, whose pieces are always safe to write to."""
    return input.chunk(chunks, dim)


@operator
def unsafe_split(input: Tensor, split_size: int, dim: int = 0) -> tuple[Tensor, ...]:
    """`split`, whose pieces are always safe to write to."""
    return input.split(split_size, dim)


@operator
def unsafe_split_with_sizes(input: Tensor, split_sizes: Sequence[int], dim: int = 0) -> tuple[Tensor, ...]:
    """`split_with_sizes`, whose pieces are always safe to write to."""
    return input.split_with_sizes(split_sizes, dim)
