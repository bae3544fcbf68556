"""Sums, means and logical reductions."""

from __future__ import annotations

import builtins
import math

from rushlight.codegen import Type, Value, boolean, float64, int64, select
from rushlight.codegen.types import complex128
from rushlight.core.tensor import Tensor
from rushlight.kernels.formulas import Fold
from rushlight.ops.base import Dims, Reduction, Sizes, as_sizes, method, operator, repeatable, wrap_dims
from rushlight.runtime import dtypes

__all__ = ["all", "any", "count_nonzero", "mean", "nanmean", "nansum", "sum"]


def wide(type: Type) -> Type:
    """Sums run in 64 bits: a float32 running sum would stop growing at 2**24, and memory is the limit anyway."""
    return complex128 if type.is_complex else float64 if type.is_float else int64


SUM = Fold(lambda type: [(0, wide(type))], lambda a, b: [a[0] + b[0]])
MEAN = SUM._replace(finish=lambda state, count: [state[0] / count.to(float64)])
PRODUCT = Fold(lambda type: [(1, wide(type))], lambda a, b: [a[0] * b[0]])

_sum = Reduction("sum", SUM, lambda x: x, lambda grad: grad)
averaged = Reduction(
    "mean", MEAN, lambda x: x, lambda grad, *, dims, shape: grad / math.prod(shape[dim] for dim in dims)
)
_any = Reduction("any", Fold(lambda type: [(False, boolean)], lambda a, b: [a[0] | b[0]]), lambda x: x)
_all = Reduction("all", Fold(lambda type: [(True, boolean)], lambda a, b: [a[0] & b[0]]), lambda x: x)


def reduced(reduction: Reduction, input: Tensor, dim: Dims, keepdim: bool, dtype: dtypes.dtype) -> Tensor:
    return reduction(input, dims=wrap_dims(dim, input._layout.ndim), keepdim=bool(keepdim), results=(dtype,))


def accumulated(input: Tensor, dtype: dtypes.dtype | None) -> tuple[Tensor, dtypes.dtype]:
    """The operand of a sum or product and the dtype of its result."""
    if dtype is not None:
        return input.to(dtype), dtypes.resolve(dtype)
    own = input._layout.dtype
    return input, own if own.kind >= dtypes.FLOATING else dtypes.int64


@operator
@repeatable
def sum(input: Tensor, dim: Dims = None, keepdim: bool = False, *, dtype: dtypes.dtype | None = None) -> Tensor:
    """The sum over the given dimensions, or over all. Integers and booleans sum to int64."""
    input, dtype = accumulated(input, dtype)
    return reduced(_sum, input, dim, keepdim, dtype)


@operator
@repeatable
def mean(input: Tensor, dim: Dims = None, keepdim: bool = False, *, dtype: dtypes.dtype | None = None) -> Tensor:
    """The mean over the given dimensions, or over all."""
    input = input if dtype is None else input.to(dtype)
    if input.dtype.kind < dtypes.FLOATING:
        raise RuntimeError(f"the dtype must be floating point or complex, but got {input.dtype}")
    return reduced(averaged, input, dim, keepdim, input.dtype)


def _present(x: Value) -> Value:
    return select(x == x, x, 0)


_nansum = Reduction("nansum", SUM, _present, lambda grad, x: grad.where(x == x, 0))
_count_nonzero = Reduction("count_nonzero", SUM._replace(initial=lambda type: [(0, int64)]), lambda x: x != 0)


@operator
def nansum(input: Tensor, dim: Dims = None, keepdim: bool = False, *, dtype: dtypes.dtype | None = None) -> Tensor:
    """`sum` of the elements that are not NaN."""
    if dtype is not None and dtypes.resolve(dtype).kind < dtypes.FLOATING:
        input = input.where(input == input, input.new_zeros(()))
    input, dtype = accumulated(input, dtype)
    return reduced(_nansum, input, dim, keepdim, dtype)


@operator
def nanmean(input: Tensor, dim: Dims = None, keepdim: bool = False, *, dtype: dtypes.dtype | None = None) -> Tensor:
    """`mean` of the elements that are not NaN."""
    if input.dtype.kind < dtypes.FLOATING or dtypes.resolve(dtype).kind < dtypes.FLOATING:
        raise RuntimeError(f"the dtype must be floating point or complex, but got {input.dtype} and {dtype}")
    input, dtype = accumulated(input, dtype)
    total = reduced(_nansum, input, dim, keepdim, dtypes.promote_types(dtype, dtypes.float64))
    return (total / sum(input == input, dim, keepdim)).to(dtype)


@operator
def count_nonzero(input: Tensor, dim: Dims = None) -> Tensor:
    """How many elements are not zero, over the given dimensions or over all."""
    return reduced(_count_nonzero, input, dim, False, dtypes.int64)


def _logical(reduction: Reduction, input: Tensor, dim: Dims, keepdim: bool) -> Tensor:
    dtype = dtypes.uint8 if input._layout.dtype is dtypes.uint8 else dtypes.bool
    if dim in ((), []):  # here alone, PyTorch takes an empty list at its word
        return reduction(input, dims=(), keepdim=False, results=(dtype,))
    return reduced(reduction, input, dim, keepdim, dtype)


@operator
@repeatable
def any(input: Tensor, dim: Dims = None, keepdim: bool = False) -> Tensor:
    """Whether some element is not zero. The result is boolean, or uint8 if the input is."""
    return _logical(_any, input, dim, keepdim)


@operator
@repeatable
def all(input: Tensor, dim: Dims = None, keepdim: bool = False) -> Tensor:
    """Whether no element is zero. The result is boolean, or uint8 if the input is."""
    return _logical(_all, input, dim, keepdim)


@method
@repeatable
def sum_to_size(input: Tensor, *size: Sizes) -> Tensor:
    """Sum over the dimensions along which a tensor of shape `size` would be broadcast to this one's."""
    shape, own = as_sizes(size), input._layout.shape
    padded = (1,) * (len(own) - len(shape)) + shape
    if len(shape) > len(own) or builtins.any(wanted not in (1, length) for wanted, length in zip(padded, own)):
        raise RuntimeError(f"size {list(shape)} is not expandable to size {list(own)}")
    if not shape:
        return sum(input)
    dims = [dim for dim, (wanted, length) in enumerate(zip(padded, own)) if wanted != length]
    return input if shape == own else (sum(input, dims, keepdim=True) if dims else input).reshape(shape)
