"""Reading through a tensor of indices."""

from __future__ import annotations

import math
from collections.abc import Sequence

from rushlight.core.tensor import Tensor
from rushlight.ops.addressing import check_index, elementwise_along, gather_at, slices_along
from rushlight.ops.base import Sizes, as_sizes, function, operator, repeatable, wrap_dim
from rushlight.ops.sparsity import sparse_module
from rushlight.runtime import dtypes
from rushlight.runtime.layouts import broadcast_shapes

__all__ = ["gather", "index_select", "take", "take_along_dim", "unravel_index"]


def at_least_vector(input: Tensor) -> Tensor:
    return input if input._layout.ndim else input.view(1)


def index_vector(index: Tensor) -> Tensor:
    check_index(index)
    if index._layout.ndim > 1:
        raise IndexError(f"the index is supposed to be a vector, but has shape {list(index.shape)}")
    return at_least_vector(index)


def check_ranks(input: Tensor, index: Tensor) -> None:
    if (input._layout.ndim or 1) != (index._layout.ndim or 1):
        raise RuntimeError(
            f"the index must have as many dimensions as the tensor, but they have {index.ndim} and {input.ndim}"
        )


@operator
@repeatable
def gather(input: Tensor, dim: int, index: Tensor, *, sparse_grad: bool = False) -> Tensor:
    """For each entry of `index`, the element at the same place but for that position along `dim`."""
    if sparse_grad and input.ndim and index.ndim:
        return sparse_module("shapes").gather_with_sparse_gradient(input, dim, index)
    ndim = input._layout.ndim
    dim = wrap_dim(dim, ndim)
    if not index._layout.numel:
        return input.reshape(-1)[:0].view(index.shape).clone()
    check_index(index)
    check_ranks(input, index)
    found = gather_at(at_least_vector(input), at_least_vector(index), **elementwise_along(dim, ndim or 1))
    return found if index._layout.ndim else found.view(())


@operator
@repeatable
def index_select(input: Tensor, dim: int, index: Tensor) -> Tensor:
    """The slices along `dim` that a vector of indices names."""
    ndim = input._layout.ndim
    dim, index = wrap_dim(dim, ndim), index_vector(index)
    if not ndim and index.numel() != 1:
        raise RuntimeError(f"the index into a scalar can have only 1 value, but has {index.numel()}")
    found = gather_at(at_least_vector(input), index, **slices_along(dim, ndim or 1))
    return found if ndim else found.view(())


def check_long(index: Tensor) -> None:
    if index.dtype is not dtypes.int64:
        raise RuntimeError(f"expected an index of dtype int64, but got {index.dtype}")


@operator
def take(input: Tensor, index: Tensor) -> Tensor:
    """The elements at the given positions of the flattened tensor, in the shape of `index`."""
    check_long(index)
    return gather_at(input.reshape(-1), index, **slices_along(0, 1, True))


@operator
@repeatable
def take_along_dim(input: Tensor, indices: Tensor, dim: int | None = None) -> Tensor:
    """`gather` in which the other dimensions broadcast. Without `dim`, both tensors are flattened."""
    check_long(indices)
    if dim is None:
        input, indices, dim = input.reshape(-1), indices.reshape(-1), 0
    if input.ndim != indices.ndim:
        raise RuntimeError(
            f"expected as many dimensions in indices as in input, but got {indices.ndim} and {input.ndim}"
        )
    if not input.ndim:
        return gather(input, dim, indices)
    dim = wrap_dim(dim, input.ndim)
    shape = broadcast_shapes(*[(*each.shape[:dim], 1, *each.shape[dim + 1 :]) for each in (input, indices)])
    input, indices = (each.expand(*shape[:dim], -1, *shape[dim + 1 :]) for each in (input, indices))
    return gather_at(input, indices, **{**elementwise_along(dim, input.ndim), "wraps": True})


@function
def unravel_index(indices: Tensor, shape: Sizes) -> tuple[Tensor, ...]:
    """The coordinates, a tensor for each dimension of `shape`, of positions in a flattened tensor. They wrap around."""
    sizes: Sequence[int] = as_sizes([shape])
    if indices.dtype.kind != dtypes.INTEGER:
        raise ValueError(f"expected 'indices' to have an integer dtype, but got {indices.dtype}")
    if min(sizes, default=0) < 0:
        raise ValueError(f"'shape' cannot have negative values, but got {tuple(sizes)}")
    return tuple(indices.long() // math.prod(sizes[dim + 1 :]) % size for dim, size in enumerate(sizes))
