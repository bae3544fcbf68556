"""Norms and condition numbers."""

from __future__ import annotations

import math

from rushlight.core.tensor import Tensor
from rushlight.linalg.solvers import inv_ex
from rushlight.ops.base import Dims, as_sizes, function, restore_dims, wrap_dims
from rushlight.ops.matrices.common import check_matrices
from rushlight.ops.matrices.spectral import singular_values
from rushlight.ops.norms import vector_norm
from rushlight.runtime import dtypes

__all__ = ["cond", "matrix_norm", "norm", "vector_norm"]


def _check_order(order: float | str) -> None:
    if order not in ("fro", "nuc", 1, -1, 2, -2, math.inf, -math.inf):
        raise RuntimeError(f"the order must be 'fro', 'nuc', or 1, 2 or infinity of either sign, but got {order!r}")


@function
def matrix_norm(
    input: Tensor,
    ord: float | str = "fro",
    dim: Dims = (-2, -1),
    keepdim: bool = False,
    *,
    dtype: dtypes.dtype | None = None,
) -> Tensor:
    """A norm of the matrices whose rows and columns are `dim`.

    The orders are "fro", "nuc" (the sum of the singular values), 2 (the largest of them), 1 (the largest sum of
    magnitudes in a column) and infinity (in a row). A negative order takes the smallest.
    """
    check_matrices(input, factorable=False)
    _check_order(ord)
    if len(dims := wrap_dims(dim, input.ndim)) != 2 or len(as_sizes([dim])) != 2:
        raise RuntimeError(f"dim must be two dimensions, but got {dim}")
    if ord == "fro":
        return vector_norm(input, 2, dims, keepdim, dtype=dtype)
    matrices = input.movedim(as_sizes([dim]), (-2, -1))
    if ord in ("nuc", 2, -2):
        sizes = singular_values(matrices.to(dtype))
    else:
        sizes = vector_norm(matrices, 1, -2 if ord in (1, -1) else -1, dtype=dtype)
    if isinstance(ord, str) or (ord > 0 and not sizes.shape[-1]):
        result = sizes.sum(-1)
    else:
        result = sizes.amax(-1) if ord > 0 else sizes.amin(-1)
    return restore_dims(result, dims, input.ndim) if keepdim else result


@function
def norm(
    input: Tensor,
    ord: float | str | None = None,
    dim: Dims = None,
    keepdim: bool = False,
    *,
    dtype: dtypes.dtype | None = None,
) -> Tensor:
    """`vector_norm` over one dimension or `matrix_norm` over two. With no order, the root of the sum of squares."""
    count = input.ndim if dim is None else len(as_sizes([dim]))
    if count not in (1, 2) and (ord is not None or dim is not None):
        raise RuntimeError(f"an order or a dim needs 1 or 2 dimensions to reduce, but got {count}")
    if ord is not None and (count == 2 or isinstance(ord, str)):
        return matrix_norm(input, ord, (0, 1) if dim is None else dim, keepdim, dtype=dtype)
    return vector_norm(input, 2 if ord is None else ord, dim, keepdim, dtype=dtype)


@function
def cond(input: Tensor, p: float | str | None = None) -> Tensor:
    """The condition number under a matrix norm, by default the ratio of the extreme singular values."""
    p = 2 if p is None else p
    _check_order(p)
    check_matrices(input, square=p not in (2, -2))
    if not input.numel():
        return input.new_zeros(input.shape[:-2], dtype=input.dtype.to_real())
    if p in (2, -2):
        values = singular_values(input)
        return values[..., 0] / values[..., -1] if p == 2 else values[..., -1] / values[..., 0]
    inverse, info = inv_ex(input)
    singular = info != 0
    product = matrix_norm(input, p) * matrix_norm(inverse.masked_fill(singular[..., None, None], 0), p)
    return product.masked_fill(singular, math.inf)
