"""Batch norm, layer norm, and the norm of a tensor."""

from __future__ import annotations

import math
from typing import Any

from rushlight.core.tensor import Tensor
from rushlight.npx.arguments import DtypeLike, as_dtype, check_choice, check_shape
from rushlight.npx.base import operator
from rushlight.npx.modes import is_training
from rushlight.ops import normalizers
from rushlight.ops.base import Dims, wrap_dim
from rushlight.ops.norms import vector_norm
from rushlight.ops.packing import computed_dtype, packed
from rushlight.runtime import dtypes

__all__ = ["batch_norm", "layer_norm", "norm"]


def _parameters(data: Tensor, dim: int, **vectors: Tensor) -> list[Tensor]:
    """Vectors along an axis, as the kernels take them."""
    if not data.ndim:
        raise ValueError("the input must have at least one dimension")
    for name, vector in vectors.items():
        check_shape(name, vector, data.shape[dim])
    return [packed(vector, computed_dtype(data.dtype)) for vector in vectors.values()]


@operator
def batch_norm(
    x: Tensor,
    gamma: Tensor,
    beta: Tensor,
    running_mean: Tensor,
    running_var: Tensor,
    eps: float = 1e-3,
    momentum: float = 0.9,
    fix_gamma: bool = True,
    use_global_stats: bool = False,
    output_mean_var: bool = False,
    axis: int = 1,
    cudnn_off: bool = False,
    min_calib_range: float | None = None,
    max_calib_range: float | None = None,
) -> Any:
    """Normalise each channel along `axis`. `fix_gamma` takes `gamma` to be 1, and gives it a zero gradient.

    In training, and without `use_global_stats`, the batch's mean and biased variance are used, and the running ones
    become `momentum * running + (1 - momentum) * batch` in place. `output_mean_var` gives a list of the result, the
    mean and `1 / sqrt(variance + eps)`.
    """
    dim, measures = wrap_dim(axis, x.ndim), is_training() and not use_global_stats
    running = {"running_mean": running_mean.detach(), "running_var": running_var.detach()}
    weight, bias, *given = _parameters(x, dim, gamma=gamma, beta=beta, **running)
    if fix_gamma:
        weight = weight.masked_fill(weight.new_ones((), dtype=dtypes.bool), 1)
    planes = packed(x).view(math.prod(x.shape[:dim]), x.shape[dim], math.prod(x.shape[dim + 1 :]))
    result, mean, variance = normalizers.batch_norm(
        planes, weight, bias, float(eps), *((None, None) if measures else given), measures=measures
    )
    if measures and x.numel():
        for target, old, new in zip(running.values(), given, (mean, variance)):
            target.copy_(old.lerp(new, 1 - momentum))
    result = result.view(x.shape)
    return [result, mean.clone(), (variance + eps).rsqrt()] if output_mean_var else result


@operator
def layer_norm(
    data: Tensor, gamma: Tensor, beta: Tensor, axis: int = -1, eps: float = 1e-5, output_mean_var: bool = False
) -> Any:
    """Normalise along one axis. `output_mean_var` gives a list of the result, the mean and `sqrt(variance + eps)`."""
    dim = wrap_dim(axis, data.ndim)
    weight, bias = _parameters(data, dim, gamma=gamma, beta=beta)
    lines = packed(data.movedim(dim, -1))
    result, mean, variance = normalizers.layer_norm(lines, weight, bias, float(eps), over=(data.shape[dim],))
    result = result.movedim(-1, dim)
    if not output_mean_var:
        return result
    shape = (*data.shape[:dim], 1, *data.shape[dim + 1 :])
    return [result, *(each.view(shape).to(data.dtype, copy=True) for each in (mean, (variance + eps).sqrt()))]


@operator
def norm(data: Tensor, ord: int = 2, axis: Dims = None, out_dtype: DtypeLike = None, keepdims: bool = False) -> Tensor:
    """The entrywise norm of order 1 or 2 over some axes, or over all. A single result has shape [1]."""
    check_choice("ord", ord, (1, 2))
    dtype = as_dtype(out_dtype, data.dtype)
    computed = dtypes.promote_types(data.dtype, dtype) if data.dtype.is_floating_point else dtypes.float64
    result = vector_norm(data.to(computed), ord, axis, keepdims).to(dtype)
    return result if result.ndim else result.view(1)
