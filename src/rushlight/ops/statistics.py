"""Variances, and the other reductions that take more than one plain fold."""

from __future__ import annotations

import math
import warnings
from collections.abc import Sequence
from typing import Any

from rushlight.codegen import Type, Value, float64, maths, maximum, minimum, select
from rushlight.codegen.maths import complex_plane
from rushlight.core.tensor import Tensor
from rushlight.kernels.formulas import Fold, State
from rushlight.ops.base import Dims, Reduction, function, operator, repeatable, wrap_dim, wrap_dims
from rushlight.ops.reductions import PRODUCT, SUM, accumulated, averaged, reduced
from rushlight.ops.scans import delayed, running_product
from rushlight.runtime import dtypes

__all__ = ["logsumexp", "prod", "std", "std_mean", "var", "var_mean"]


def squared_magnitude(x: Value) -> Value:
    real, *imaginary = (part.to(float64) * part.to(float64) for part in x.parts)
    return sum(imaginary, real)


def _real_zero(type: Type) -> list[tuple[float, Type]]:
    return [(0, float64)]


REAL_SUM = SUM._replace(initial=_real_zero)
ROOT_OF_SUM = REAL_SUM._replace(finish=lambda state, count: [maths.sqrt(state[0])])


def _deviation(x: Value, mean: Value, weight: Value) -> Value:
    return squared_magnitude(x - mean) * weight.real


def _variance_derivative(grad: Tensor, x: Tensor, mean: Tensor, weight: float) -> Tensor:
    # The mean needs no derivative of its own, at any order: the deviations always sum to zero.
    return (x - mean.to(x.dtype)) * (grad * (2 * weight))


def _root_derivative(grad: Tensor, x: Tensor, mean: Tensor, weight: float, result: Tensor) -> Tensor:
    return _variance_derivative(grad / result.where(result != 0, math.inf), x, mean, weight / 2)


_variance = Reduction("var", REAL_SUM, _deviation, _variance_derivative)
_deviation_size = Reduction("std", ROOT_OF_SUM, _deviation, _root_derivative)


# A float64 sum rounds, which could leave the mean of equal elements beside them, and their variance above zero.
_BOUNDED_MEAN = Fold(
    lambda type: [(0, type), (type.highest, type), (type.lowest, type)],
    lambda a, b: [a[0] + b[0], minimum(a[1], b[1]), maximum(a[2], b[2])],
    lambda state, count: [minimum(maximum(state[0] / count.to(float64), state[1]), state[2])],
)
_bounded_mean = Reduction("mean", _BOUNDED_MEAN, lambda x: (x, x, x), *averaged.derivatives)


def _spread(
    reduction: Reduction, input: Tensor, dim: Any, unbiased: bool | None, keepdim: bool, correction: float | None
) -> tuple[Tensor, Tensor]:
    """The variance or its root, from a second pass around the mean. The mean is 64 bits wide and keeps its dims."""
    layout = input._layout
    if layout.dtype.kind < dtypes.FLOATING:
        raise RuntimeError(f"only floating point and complex dtypes are supported, but got {layout.dtype}")
    if isinstance(dim, bool):
        dim, unbiased = None, dim
    if unbiased is not None and correction is not None:
        raise TypeError("give either unbiased or correction, not both")
    dims = wrap_dims(dim, layout.ndim)
    count = math.prod([layout.shape[each] for each in dims])
    freedom = count - ((unbiased is None or bool(unbiased)) if correction is None else correction)
    wide = dtypes.complex128 if layout.dtype.is_complex else dtypes.float64
    mean = (_bounded_mean if layout.dtype is dtypes.float64 else averaged)(
        input, dims=dims, keepdim=True, results=(wide,)
    )
    weight = 1 / freedom if freedom > 0 else 1.0
    result = reduction(input, mean, weight, dims=dims, keepdim=bool(keepdim), results=(layout.dtype.to_real(),))
    if freedom <= 0:
        warnings.warn(f"{reduction.name}(): degrees of freedom is <= 0 for {count} elements", stacklevel=4)
        result = result / 0
    return result, mean


@operator
@repeatable
def var(
    input: Tensor,
    dim: Dims = None,
    unbiased: bool | None = None,
    keepdim: bool = False,
    *,
    correction: float | None = None,
) -> Tensor:
    """The sum of squared deviations from the mean, divided by the count less `correction` (1 unless told)."""
    return _spread(_variance, input, dim, unbiased, keepdim, correction)[0]


@operator
@repeatable
def std(
    input: Tensor,
    dim: Dims = None,
    unbiased: bool | None = None,
    keepdim: bool = False,
    *,
    correction: float | None = None,
) -> Tensor:
    """The square root of `var`. Where it is zero, so is its gradient."""
    return _spread(_deviation_size, input, dim, unbiased, keepdim, correction)[0]


@function
def var_mean(
    input: Tensor,
    dim: Dims = None,
    unbiased: bool | None = None,
    keepdim: bool = False,
    *,
    correction: float | None = None,
) -> tuple[Tensor, Tensor]:
    """`var` and `mean`."""
    result, mean = _spread(_variance, input, dim, unbiased, keepdim, correction)
    return result, mean.reshape(result.shape).to(input.dtype, copy=True)


@function
def std_mean(
    input: Tensor,
    dim: Dims = None,
    unbiased: bool | None = None,
    keepdim: bool = False,
    *,
    correction: float | None = None,
) -> tuple[Tensor, Tensor]:
    """`std` and `mean`."""
    result, mean = _spread(_deviation_size, input, dim, unbiased, keepdim, correction)
    return result, mean.reshape(result.shape).to(input.dtype, copy=True)


def _product_of_others(grad: Tensor, x: Tensor, *, dims: Sequence[int]) -> Tensor:
    """What lies before each element times what lies after it, since dividing the product would fail at a zero."""
    row, dim = (x, dims[0]) if len(dims) == 1 else (x.reshape(-1), 0)
    before, after = (delayed(running_product.along(dim, each, row), dim, each, 1) for each in (False, True))
    return grad * (before * after).conj().view(x.shape)


_prod = Reduction("prod", PRODUCT, lambda x: x, _product_of_others)


@operator
@repeatable
def prod(input: Tensor, dim: int | None = None, keepdim: bool = False, *, dtype: dtypes.dtype | None = None) -> Tensor:
    """The product along a dimension, or of all elements. Integers and booleans give int64."""
    input, dtype = accumulated(input, dtype)
    return reduced(_prod, input, None if dim is None else wrap_dim(dim, input.ndim), keepdim, dtype)


def _shifted_exponential(x: Value, largest: Value) -> State:
    shift = select(abs(largest.real) < math.inf, largest.real, 0)
    return (complex_plane if x.type.is_complex else maths).exp(x - shift), shift


_SHIFTED_SUM = Fold(
    lambda type: [*SUM.initial(type), (-math.inf, float64)],
    lambda a, b: [a[0] + b[0], maximum(a[1], b[1])],
    lambda state, count: [(complex_plane if state[0].type.is_complex else maths).log(state[0]) + state[1]],
)
_logsumexp = Reduction(
    "logsumexp", _SHIFTED_SUM, _shifted_exponential, lambda grad, x, result: grad * (x - result).exp().conj()
)


@operator
def logsumexp(input: Tensor, dim: Dims, keepdim: bool = False) -> Tensor:
    """`log(sum(exp(input)))` over the given dimensions, without overflow."""
    if input.dtype.kind < dtypes.FLOATING:
        input = input.to(dtypes.get_default_dtype())
    dims = wrap_dims(dim, input.ndim)
    largest = input.detach().real.amax(dims, keepdim=True) if input.numel() else 0.0
    return _logsumexp(input, largest, dims=dims, keepdim=bool(keepdim), results=(input.dtype,))
