"""Sums, means, extremes and logical reductions."""

from __future__ import annotations

import builtins
import math
from collections.abc import Sequence

from rushlight.codegen import Type, boolean, float64, int64, maximum, minimum
from rushlight.codegen.types import complex128
from rushlight.core.tensor import Tensor
from rushlight.kernels.formulas import Fold
from rushlight.ops.base import Dims, Reduction, Sizes, as_sizes, method, operator, wrap_dims
from rushlight.runtime import dtypes

__all__ = ["all", "amax", "amin", "any", "mean", "sum"]


def _wide_zero(type: Type) -> list[tuple[float, Type]]:
    """Sums run in 64 bits: a float32 running sum would stop growing at 2**24, and memory is the limit anyway."""
    return [(0, complex128 if type.is_complex else float64 if type.is_float else int64)]


SUM = Fold(_wide_zero, lambda a, b: [a[0] + b[0]])
MEAN = SUM._replace(finish=lambda state, count: [state[0] / count.to(float64)])
MAXIMUM = Fold(lambda type: [(type.lowest, type)], lambda a, b: [maximum(a[0], b[0])])
MINIMUM = Fold(lambda type: [(type.highest, type)], lambda a, b: [minimum(a[0], b[0])])


def _shared_among_ties(grad: Tensor, x: Tensor, result: Tensor, *, dims: Sequence[int]) -> Tensor:
    ties = x == result
    return grad / ties.sum(dims, keepdim=True) * ties


_sum = Reduction("sum", SUM, lambda x: x, lambda grad: grad)
_mean = Reduction("mean", MEAN, lambda x: x, lambda grad, *, dims, shape: grad / math.prod(shape[dim] for dim in dims))
_amax = Reduction("amax", MAXIMUM, lambda x: x, _shared_among_ties)
_amin = Reduction("amin", MINIMUM, lambda x: x, _shared_among_ties)
_any = Reduction("any", Fold(lambda type: [(False, boolean)], lambda a, b: [a[0] | b[0]]), lambda x: x)
_all = Reduction("all", Fold(lambda type: [(True, boolean)], lambda a, b: [a[0] & b[0]]), lambda x: x)


def _reduced(reduction: Reduction, input: Tensor, dim: Dims, keepdim: bool, dtype: dtypes.dtype) -> Tensor:
    return reduction(input, dims=wrap_dims(dim, input._layout.ndim), keepdim=bool(keepdim), results=(dtype,))


@operator
def sum(input: Tensor, dim: Dims = None, keepdim: bool = False, *, dtype: dtypes.dtype | None = None) -> Tensor:
    """The sum over the given dimensions, or over all. Integers and booleans sum to int64."""
    if dtype is not None:
        return _reduced(_sum, input.to(dtype), dim, keepdim, dtypes.resolve(dtype))
    return _reduced(_sum, input, dim, keepdim, input.dtype if input.dtype.kind >= dtypes.FLOATING else dtypes.int64)


@operator
def mean(input: Tensor, dim: Dims = None, keepdim: bool = False, *, dtype: dtypes.dtype | None = None) -> Tensor:
    """The mean over the given dimensions, or over all."""
    input = input if dtype is None else input.to(dtype)
    if input.dtype.kind < dtypes.FLOATING:
        raise RuntimeError(f"the dtype must be floating point or complex, but got {input.dtype}")
    return _reduced(_mean, input, dim, keepdim, input.dtype)


def _extreme(reduction: Reduction, input: Tensor, dim: Dims, keepdim: bool) -> Tensor:
    if builtins.any(not input.shape[each] for each in wrap_dims(dim, input.ndim)):
        raise (RuntimeError if dim in ((), None) else IndexError)("cannot reduce over a dimension of size zero")
    return _reduced(reduction, input, dim, keepdim, input.dtype)


@operator
def amax(input: Tensor, dim: Dims = (), keepdim: bool = False) -> Tensor:
    """The largest element over the given dimensions, or over all. Ties share the gradient."""
    return _extreme(_amax, input, dim, keepdim)


@operator
def amin(input: Tensor, dim: Dims = (), keepdim: bool = False) -> Tensor:
    """The smallest element over the given dimensions, or over all. Ties share the gradient."""
    return _extreme(_amin, input, dim, keepdim)


@operator
def any(input: Tensor, dim: Dims = None, keepdim: bool = False) -> Tensor:
    """Whether some element is not zero."""
    return _reduced(_any, input, dim, keepdim, dtypes.bool)


@operator
def all(input: Tensor, dim: Dims = None, keepdim: bool = False) -> Tensor:
    """Whether no element is zero."""
    return _reduced(_all, input, dim, keepdim, dtypes.bool)


@method
def sum_to_size(input: Tensor, *size: Sizes) -> Tensor:
    """Sum over the dimensions along which a tensor of shape `size` would be broadcast to this one's."""
    shape, own = as_sizes(size), input._layout.shape
    padded = (1,) * (len(own) - len(shape)) + shape
    if len(shape) > len(own) or builtins.any(wanted not in (1, length) for wanted, length in zip(padded, own)):
        raise RuntimeError(f"size {list(shape)} is not expandable to size {list(own)}")
    dims = [dim for dim, (wanted, length) in enumerate(zip(padded, own)) if wanted != length]
    return input if shape == own else (sum(input, dims, keepdim=True) if dims else input).reshape(shape)
