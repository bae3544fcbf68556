"""Limiting the size of gradients."""

from __future__ import annotations

import warnings
from collections.abc import Iterable
from typing import Any

from rushlight import ops
from rushlight.core.modes import no_grad
from rushlight.core.tensor import Tensor

__all__ = ["clip_grad_norm", "clip_grad_norm_", "clip_grad_value_", "clip_grads_with_norm_", "get_total_norm"]

Tensors = Tensor | Iterable[Tensor]

# `foreach` chooses between two ways to the same result in PyTorch. There is one way here.


def _listed(tensors: Tensors) -> list[Tensor]:
    return [tensors] if isinstance(tensors, Tensor) else list(tensors)


def _gradients(parameters: Tensors) -> list[Tensor]:
    return [gradient for parameter in _listed(parameters) if (gradient := parameter.grad) is not None]


@no_grad()
def get_total_norm(
    tensors: Tensors, norm_type: float = 2.0, error_if_nonfinite: bool = False, foreach: bool | None = None
) -> Tensor:
    """The norm of the tensors' own norms, which is that of all their elements as one vector."""
    order = float(norm_type)
    norms = [tensor.norm(order) for tensor in _listed(tensors)]
    total = ops.stack([each.to(norms[0].device) for each in norms]).norm(order) if norms else ops.zeros(())
    if error_if_nonfinite and not total.isfinite():
        raise RuntimeError(f"The total norm of order {order} of the gradients is non-finite, so it cannot be clipped")
    return total


@no_grad()
def clip_grads_with_norm_(
    parameters: Tensors, max_norm: float, total_norm: Tensor, foreach: bool | None = None
) -> None:
    """Scale gradients whose joint norm is `total_norm`, in place, so that it is at most `max_norm`."""
    scale = (float(max_norm) / (total_norm + 1e-6)).clamp(max=1.0)
    if not (scale.is_cpu and scale.item() == 1):  # the usual case saves a pass over every gradient
        for gradient in _gradients(parameters):
            gradient.mul_(scale.to(gradient.device))


def clip_grad_norm_(
    parameters: Tensors,
    max_norm: float,
    norm_type: float = 2.0,
    error_if_nonfinite: bool = False,
    foreach: bool | None = None,
) -> Tensor:
    """Scale the gradients in place so that their joint norm is at most `max_norm`. Returns the norm they had."""
    listed = _listed(parameters)
    if not listed and not isinstance(parameters, (list, tuple)):
        warnings.warn("`parameters` is an empty generator, so no gradient is clipped", stacklevel=2)
    total = get_total_norm(_gradients(listed), norm_type, error_if_nonfinite)
    clip_grads_with_norm_(listed, max_norm, total)
    return total


def clip_grad_norm(*args: Any, **kwargs: Any) -> Tensor:
    """The older name of `clip_grad_norm_`."""
    warnings.warn("`clip_grad_norm` is deprecated: use `clip_grad_norm_`", FutureWarning, stacklevel=2)
    return clip_grad_norm_(*args, **kwargs)


@no_grad()
def clip_grad_value_(parameters: Tensors, clip_value: float, foreach: bool | None = None) -> None:
    """Clamp every element of the gradients to [-clip_value, clip_value], in place."""
    for gradient in _gradients(parameters):
        gradient.clamp_(-float(clip_value), float(clip_value))
