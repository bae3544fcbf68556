"""Helpers for writing distributions."""

from __future__ import annotations

import functools
import math
import numbers
from collections.abc import Callable, Sequence
from typing import Any

from rushlight import ops
from rushlight.core.modes import enable_grad
from rushlight.core.tensor import Tensor
from rushlight.nn.functional import logsigmoid
from rushlight.runtime import devices, dtypes

euler_constant = 0.57721566490153286060


def broadcast_all(*values: Any) -> tuple[Tensor, ...]:
    """Tensors and numbers as tensors of one shape. Numbers take the first tensor's dtype and device."""
    if not all(isinstance(each, (Tensor, numbers.Number)) for each in values):
        raise ValueError(f"parameters must be tensors or numbers, but got {[type(each).__name__ for each in values]}")
    first = next((each for each in values if isinstance(each, Tensor)), None)
    dtype, device = (dtypes.get_default_dtype(), None) if first is None else (first.dtype, first.device)
    if not dtype.is_floating_point and any(isinstance(each, float) for each in values):
        dtype = dtypes.get_default_dtype()
    tensors = [each if isinstance(each, Tensor) else ops.full((), each, dtype=dtype, device=device) for each in values]
    return tuple(tensors if len({each.shape for each in tensors}) == 1 else ops.broadcast_tensors(*tensors))


def _standard_normal(shape: Sequence[int], dtype: dtypes.dtype, device: devices.device) -> Tensor:
    return ops.randn(shape, dtype=dtype, device=device)


def _sum_rightmost(value: Tensor, dim: int) -> Tensor:
    """Sum over the last `dim` dimensions."""
    return value.sum(tuple(range(-dim, 0))) if dim else value


def clamp_probs(probs: Tensor) -> Tensor:
    """Probabilities moved just inside (0, 1)."""
    margin = ops.finfo(probs.dtype).eps
    return probs.clamp(margin, 1 - margin)


def logits_to_probs(logits: Tensor, is_binary: bool = False) -> Tensor:
    """Probabilities from log odds if `is_binary`, and otherwise from log weights along the last dimension."""
    return logits.sigmoid() if is_binary else logits.softmax(-1)


def probs_to_logits(probs: Tensor, is_binary: bool = False) -> Tensor:
    """Finite log odds if `is_binary`, and otherwise finite log probabilities."""
    probs = clamp_probs(probs)
    return probs.log() - (-probs).log1p() if is_binary else probs.log()


class lazy_property:
    """An attribute that is computed on first use, with gradients recorded, and then kept."""

    def __init__(self, wrapped: Callable[[Any], Any]) -> None:
        self.wrapped = wrapped
        functools.update_wrapper(self, wrapped)  # type: ignore[arg-type]

    def __get__(self, instance: Any, owner: Any = None) -> Any:
        if instance is None:
            return self
        with enable_grad():
            value = self.wrapped(instance)
        setattr(instance, self.wrapped.__name__, value)
        return value


def tril_matrix_to_vec(mat: Tensor, diag: int = 0) -> Tensor:
    """The elements on and below a diagonal of square matrices, row by row."""
    size = mat.shape[-1]
    if not -size <= diag < size:
        raise ValueError(f"diag ({diag}) is outside [{-size}, {size - 1}]")
    rows, columns = ops.tril_indices(size, size, diag, device=mat.device)
    return mat[..., rows, columns]


def triangle_side(count: int, diag: int) -> int:
    """The side of the square matrix that has `count` elements on and below a diagonal."""
    # Extended to the edges of a larger square, the triangle gains two corners.
    whole = count + max(diag, 0) * (diag + 1)
    filled = (math.isqrt(8 * whole + 1) - 1) // 2
    if filled * (filled + 1) // 2 != whole:
        raise ValueError(f"{count} elements do not fill the lower triangle of a square matrix up to diagonal {diag}")
    return filled - diag


def vec_to_tril_matrix(vec: Tensor, diag: int = 0) -> Tensor:
    """The inverse of `tril_matrix_to_vec`, with zeros above the diagonal."""
    size = triangle_side(vec.shape[-1], diag)
    rows, columns = ops.tril_indices(size, size, diag, device=vec.device)
    matrix = vec.new_zeros(*vec.shape[:-1], size, size)
    matrix[..., rows, columns] = vec
    return matrix


def softplus(x: Tensor) -> Tensor:
    """log(1 + exp(x)), exact for large `x` too."""
    return -logsigmoid(-x)


def log_beta(first: Tensor, second: Tensor) -> Tensor:
    """The logarithm of the beta function."""
    return first.lgamma() + second.lgamma() - (first + second).lgamma()


def weighted(weight: Tensor, value: Tensor) -> Tensor:
    """`weight * value`, where no weight makes even an infinite value count for nothing."""
    return weight * value.masked_fill((weight == 0) & value.isinf(), 0)


def diagonal(matrices: Tensor) -> Tensor:
    """The diagonal of each matrix."""
    return matrices.diagonal(0, -2, -1)


def identity_like(matrices: Tensor) -> Tensor:
    """One identity matrix with as many rows as the matrices have columns."""
    return ops.eye(matrices.shape[-1], dtype=matrices.dtype, device=matrices.device)
