"""Differentiable samples of categories."""

from __future__ import annotations

import warnings

from rushlight.core.tensor import Tensor
from rushlight.ops.base import function

__all__ = ["gumbel_softmax"]


@function
def gumbel_softmax(logits: Tensor, tau: float = 1, hard: bool = False, eps: float = 1e-10, dim: int = -1) -> Tensor:
    """A softened one-hot sample along `dim`, which sharpens as the temperature `tau` falls.

    With `hard` the value is exactly one-hot, and the gradient is that of the soft sample. `eps` is deprecated.
    """
    if eps != 1e-10:
        warnings.warn("gumbel_softmax: `eps` is deprecated and has no effect", stacklevel=3)
    soft = ((logits - logits.new_empty(logits.shape).exponential_().log()) / tau).softmax(dim)
    if not hard:
        return soft
    return soft.new_zeros(soft.shape).scatter_(dim, soft.argmax(dim, keepdim=True), 1.0) + (soft - soft.detach())
