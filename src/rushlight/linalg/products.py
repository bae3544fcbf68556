"""Products, and matrices made from vectors."""

from __future__ import annotations

from collections.abc import Sequence

from rushlight.core.tensor import Tensor
from rushlight.ops.base import function
from rushlight.ops.products import multiply_chain, sum_of_products
from rushlight.ops.slicing import cat
from rushlight.runtime import dtypes

__all__ = ["cross", "diagonal", "multi_dot", "vander", "vecdot"]


@function
def cross(input: Tensor, other: Tensor, *, dim: int = -1) -> Tensor:
    """The cross product of the 3-vectors along `dim`."""
    return input.cross(other, dim)


@function
def diagonal(A: Tensor, *, offset: int = 0, dim1: int = -2, dim2: int = -1) -> Tensor:
    """A view of a diagonal of each matrix."""
    return A.diagonal(offset, dim1, dim2)


@function
def vecdot(x: Tensor, y: Tensor, *, dim: int = -1) -> Tensor:
    """The dot product of the vectors along `dim`, of which those of `x` are conjugated."""
    if x.dtype is not y.dtype or x.dtype.kind < dtypes.FLOATING:
        raise RuntimeError(f"expected one floating-point or complex dtype, but got {x.dtype} and {y.dtype}")
    return sum_of_products(x.conj(), y, [dim])


@function
def multi_dot(tensors: Sequence[Tensor]) -> Tensor:
    """The product of two or more matrices, in the cheapest order. The first and the last may be vectors."""
    if len(tensors) < 2:
        raise RuntimeError(f"expected at least 2 tensors, but got {len(tensors)}")
    first, *middle, last = tensors
    chain = [first.unsqueeze(0) if first.ndim == 1 else first, *middle, last.unsqueeze(1) if last.ndim == 1 else last]
    return multiply_chain(chain).reshape(first.shape[:-1] + last.shape[1:])


@function
def vander(x: Tensor, *, N: int | None = None) -> Tensor:
    """The powers 0 to `N - 1` of each element, as rows. By default the matrix is square."""
    x = x if x.ndim else x.unsqueeze(0)
    count = x.shape[-1] if N is None else N
    if count < 2 or x.dtype is dtypes.bool:
        raise RuntimeError(f"expected numbers and an N greater than 1, but got {x.dtype} and N={count}")
    powers = x.unsqueeze(-1).expand(*x.shape, count - 1).cumprod(-1)
    return cat([powers.new_ones(*x.shape, 1), powers], -1)
