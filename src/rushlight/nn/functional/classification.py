"""Softmax, and the losses of a choice among classes."""

from __future__ import annotations

import warnings
from typing import Any

from rushlight.core.tensor import Tensor
from rushlight.nn._reduction import reduced, resolve_reduction
from rushlight.ops import class_loss
from rushlight.ops.base import function, repeatable
from rushlight.ops.matmul import linear
from rushlight.runtime import dtypes

__all__ = ["cross_entropy", "linear_cross_entropy", "log_softmax", "nll_loss", "softmax", "softmin"]


def _chosen_dim(input: Tensor, dim: int | None, stacklevel: int) -> int:
    if dim is not None:
        return dim
    warnings.warn("Implicit dimension choice for softmax is deprecated: pass dim", stacklevel=stacklevel + 1)
    return 0 if input.ndim in (0, 1, 3) else 1


@function
@repeatable
def softmax(input: Tensor, dim: int | None = None, _stacklevel: int = 3, dtype: dtypes.dtype | None = None) -> Tensor:
    """`exp(x) / sum(exp(x))` along a dimension."""
    return input.softmax(_chosen_dim(input, dim, _stacklevel), dtype)


@function
def softmin(input: Tensor, dim: int | None = None, _stacklevel: int = 3, dtype: dtypes.dtype | None = None) -> Tensor:
    """`softmax(-x)`."""
    return (-input).softmax(_chosen_dim(input, dim, _stacklevel), dtype)


@function
@repeatable
def log_softmax(
    input: Tensor, dim: int | None = None, _stacklevel: int = 3, dtype: dtypes.dtype | None = None
) -> Tensor:
    """The logarithm of `softmax`, which stays accurate where that underflows."""
    return input.log_softmax(_chosen_dim(input, dim, _stacklevel), dtype)


@function
@repeatable
def nll_loss(
    input: Tensor,
    target: Tensor,
    weight: Tensor | None = None,
    size_average: bool | None = None,
    ignore_index: int = -100,
    reduce: bool | None = None,
    reduction: str = "mean",
) -> Tensor:
    """`-weight[target] * input[target]`, for log-probabilities [batch, classes, ...] and indices [batch, ...].

    The mean divides by the total weight of the targets that are not `ignore_index`.
    """
    reduction = resolve_reduction(size_average, reduce, reduction)
    return class_loss.class_loss(class_loss.nll_loss, input, target, weight, ignore_index, reduction)


@function
@repeatable
def cross_entropy(
    input: Tensor,
    target: Tensor,
    weight: Tensor | None = None,
    size_average: bool | None = None,
    ignore_index: int = -100,
    reduce: bool | None = None,
    reduction: str = "mean",
    label_smoothing: float = 0.0,
) -> Tensor:
    """`nll_loss` of the `log_softmax` of logits [batch, classes, ...].

    The target holds class indices, or probabilities in the input's shape. `label_smoothing` is the share of it that
    is spread evenly over the classes.
    """
    reduction = resolve_reduction(size_average, reduce, reduction)
    if label_smoothing > 1:
        raise RuntimeError(f"label_smoothing must be between 0.0 and 1.0. Got: {label_smoothing}")
    smoothing = max(float(label_smoothing), 0.0)
    if input._layout.shape != target._layout.shape:
        return class_loss.class_loss(
            class_loss.cross_entropy, input, target, weight, ignore_index, reduction, smoothing
        )
    if not target.dtype.is_floating_point:
        raise RuntimeError(f"Expected floating point type for target with class probabilities, got {target.dtype}")
    if ignore_index >= 0:
        raise RuntimeError("ignore_index is not supported for floating point target")
    dim = 0 if input.ndim == 1 else 1
    terms, classes = input.log_softmax(dim), input.shape[dim]
    terms = terms * (target * (1 - smoothing) + smoothing / classes if smoothing and classes else target)
    if weight is not None:
        if weight.shape != (classes,):
            raise RuntimeError(f"expected a weight for each of {classes} classes, but got shape {list(weight.shape)}")
        terms = terms * weight.reshape(classes, *[1] * (input.ndim - 2))
    return reduced(-terms.sum(dim), reduction)


@function
def linear_cross_entropy(
    input: Tensor,
    linear_weight: Tensor,
    target: Tensor,
    *,
    linear_bias: Tensor | None = None,
    weight: Tensor | None = None,
    reduction: str = "mean",
    ignore_index: int | None = None,
    label_smoothing: float = 0.0,
    options: Any = None,
) -> Tensor:
    """`cross_entropy` of the logits that a weight [classes, ..., features] gives an input [batch, features].

    The logits are always computed whole, so `options` for working in chunks only bring a warning.
    """
    if input.ndim not in (1, 2) or linear_weight.ndim < 2 or (input.ndim == 1 and linear_weight.ndim > 2):
        raise RuntimeError(
            "expected an input [batch, features] and a weight [classes, ..., features], or [features] and "
            f"[classes, features], but got shapes {list(input.shape)} and {list(linear_weight.shape)}"
        )
    shape = linear_weight.shape[:-1]
    if linear_bias is not None and linear_bias.shape != shape:
        raise RuntimeError(f"expected linear_bias of shape {list(shape)}, but got {list(linear_bias.shape)}")
    if options is not None:
        warnings.warn("linear_cross_entropy: `options` are not supported: the logits are computed whole", stacklevel=3)
    logits = linear(input, linear_weight.flatten(0, -2), None if linear_bias is None else linear_bias.flatten())
    ignored = -100 if ignore_index is None else ignore_index
    return cross_entropy(logits.unflatten(-1, shape), target, weight, None, ignored, None, reduction, label_smoothing)
