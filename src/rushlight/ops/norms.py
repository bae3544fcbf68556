"""Norms of vectors, and what is built on them."""

from __future__ import annotations

import math
from collections.abc import Sequence

from rushlight.codegen import Value, float64, maths
from rushlight.core.tensor import Tensor
from rushlight.ops.base import Dims, Reduction, as_sizes, function, in_place, operator, repeatable, wrap_dim, wrap_dims
from rushlight.ops.extremes import MAXIMUM, MINIMUM, shared_among_ties
from rushlight.ops.statistics import REAL_SUM, ROOT_OF_SUM, squared_magnitude
from rushlight.runtime import dtypes

__all__ = ["dist", "frobenius_norm", "norm", "nuclear_norm", "renorm"]


def _extreme_derivative(grad: Tensor, x: Tensor, result: Tensor, *, dims: Sequence[int]) -> Tensor:
    return x.sgn() * shared_among_ties(grad, x.abs().detach(), result.detach(), dims=dims)


def _power(x: Value, order: Value) -> Value:
    return maths.exp(order.real.to(float64) * maths.log(abs(x).to(float64)))


def _power_derivative(grad: Tensor, x: Tensor, order: float) -> Tensor:
    return x.sgn() * x.abs().where(x != 0, 1).to(grad.dtype) ** (order - 1) * (grad * order)


_LARGEST = MAXIMUM._replace(initial=lambda type: [(0, type.component)])
_SMALLEST = MINIMUM._replace(initial=lambda type: [(math.inf, type.component)])

# Where a norm has a kink, at zero, its gradient is taken to be zero.
_BY_ORDER = {
    0: Reduction("norm", REAL_SUM, lambda x: x != 0, lambda grad: grad.new_zeros(())),
    1: Reduction("norm", REAL_SUM, lambda x: abs(x), lambda grad, x: x.sgn() * grad),
    2: Reduction(
        "norm", ROOT_OF_SUM, squared_magnitude, lambda grad, x, result: x * (grad / result.where(result != 0, math.inf))
    ),
    math.inf: Reduction("norm", _LARGEST, lambda x: abs(x), _extreme_derivative),
    -math.inf: Reduction("norm", _SMALLEST, lambda x: abs(x), _extreme_derivative),
}
_sum_of_powers = Reduction("norm", REAL_SUM, _power, _power_derivative)


def _widened(x: Tensor, dtype: dtypes.dtype | None) -> Tensor:
    if x.dtype.kind < dtypes.FLOATING:
        raise RuntimeError(f"expected a floating point or complex tensor as input, but got {x.dtype}")
    if dtype is None:
        return x
    dtype = dtypes.resolve(dtype)
    if dtype.kind != x.dtype.kind or dtypes.promote_types(x.dtype, dtype) is not dtype:
        raise RuntimeError(f"dtype must be of the input's kind and hold it without narrowing: {x.dtype} to {dtype}")
    return x.to(dtype)


@function
def vector_norm(
    x: Tensor, ord: float = 2, dim: Dims = None, keepdim: bool = False, *, dtype: dtypes.dtype | None = None
) -> Tensor:
    """`sum(abs(x) ** ord) ** (1 / ord)` over the given dimensions, or over all. Order 0 counts what is not zero."""
    if isinstance(ord, complex):
        raise RuntimeError(f"the order must be real, but got {ord}")
    x, ord = _widened(x, dtype), float(ord)
    dims, real = wrap_dims(dim, x.ndim), x.dtype.to_real()
    if (ord < 0 or ord == math.inf) and any(not x.shape[each] for each in dims):
        raise RuntimeError(f"cannot compute the {ord} norm over an empty dimension, because it has no identity")
    if ord in _BY_ORDER:
        return _BY_ORDER[ord](x, dims=dims, keepdim=bool(keepdim), results=(real,))
    total = _sum_of_powers(x, ord, dims=dims, keepdim=bool(keepdim), results=(dtypes.float64,))
    kinked = total == (0 if ord > 0 else math.inf)
    return (total.where(~kinked, 1) ** (1 / ord)).where(~kinked, 0).to(real)


@operator
@repeatable
def norm(
    input: Tensor,
    p: float | str | None = "fro",
    dim: Dims = None,
    keepdim: bool = False,
    dtype: dtypes.dtype | None = None,
) -> Tensor:
    """The vector norm of order `p`, the Frobenius norm ("fro"), or the sum of a matrix's singular values ("nuc")."""
    if not isinstance(p, str):
        return vector_norm(input, 2 if p is None else p, dim, keepdim, dtype=dtype)
    dims = wrap_dims(dim, input.ndim)
    if p == "fro":
        if dim is not None and len(dims) > 2:
            raise RuntimeError(f"the Frobenius norm takes at most 2 dimensions, but got {len(dims)}")
        return vector_norm(input, 2, dims, keepdim, dtype=dtype)
    if p != "nuc":
        raise RuntimeError(f"the order must be a number, 'fro' or 'nuc', but got {p!r}")
    if len(dims) != 2:
        raise RuntimeError(f"the nuclear norm takes 2 dimensions, but got {len(dims)}")
    matrices = _widened(input, dtype).permute(*[each for each in range(input.ndim) if each not in dims], *dims)
    total = matrices.svd()[1].sum(-1)
    return total.unsqueeze(dims[0]).unsqueeze(dims[1]) if keepdim else total


@operator
def dist(input: Tensor, other: Tensor, p: float = 2) -> Tensor:
    """The norm of order `p` of `input - other`."""
    return vector_norm(input - other, p)


@function
@repeatable
def normalize(input: Tensor, p: float = 2.0, dim: Dims = 1, eps: float = 1e-12) -> Tensor:
    """`input` divided by its norm along `dim`, or by `eps` where that is larger."""
    return input / vector_norm(input, p, dim, keepdim=True).clamp(min=eps)


@operator
def renorm(input: Tensor, p: float, dim: int, maxnorm: float) -> Tensor:
    """Scale down each slice along `dim` whose norm of order `p` exceeds `maxnorm`."""
    if isinstance(p, complex) or isinstance(maxnorm, complex) or p <= 0 or maxnorm < 0:
        raise RuntimeError(f"p must be positive and maxnorm must not be negative, but got {p} and {maxnorm}")
    if input.ndim < 2:
        raise RuntimeError(f"input needs at least 2 dimensions, but got {input.ndim}")
    dim = wrap_dim(dim, input.ndim)
    widened = input.to(dtypes.promote_types(_widened(input, None).dtype, dtypes.float32))
    norms = vector_norm(widened, p, [each for each in range(input.ndim) if each != dim], keepdim=True)
    return (input * (maxnorm / (norms + 1e-7)).where(norms > maxnorm, 1)).to(input.dtype).contiguous()


renorm_ = in_place(renorm)


@function
def frobenius_norm(input: Tensor, dim: Dims, keepdim: bool = False) -> Tensor:
    """The root of the sum of squares over one or two dimensions."""
    if dim is not None and len(as_sizes([dim])) > 2:
        raise RuntimeError(f"expected at most 2 dimensions, but got {dim}")
    return norm(input, 2, wrap_dims(dim, input.ndim), keepdim)


@function
def nuclear_norm(input: Tensor, dim: Sequence[int] | None = None, keepdim: bool = False) -> Tensor:
    """The sum of the singular values of a matrix, or of those in two dimensions."""
    return norm(input, "nuc", dim, keepdim)
