"""Dropout of elements and of whole channels."""

from __future__ import annotations

import warnings

from rushlight.core.tensor import Tensor
from rushlight.ops.base import function
from rushlight.ops.dropout import drop

__all__ = ["alpha_dropout", "dropout", "dropout1d", "dropout2d", "dropout3d", "feature_alpha_dropout"]


def check_probability(p: float) -> float:
    if not 0 <= p <= 1:
        raise ValueError(f"dropout probability has to be between 0 and 1, but got {p}")
    return p


@function
def dropout(input: Tensor, p: float = 0.5, training: bool = True, inplace: bool = False) -> Tensor:
    """While training, zero each element with probability `p` and divide the rest by `1 - p`."""
    return drop(input, check_probability(p), training, inplace=inplace)


def _drop_channels(input: Tensor, p: float, training: bool, inplace: bool, batched: bool) -> Tensor:
    batch = input if batched else input.unsqueeze(0)
    result = drop(batch, check_probability(p), training, channels=True, inplace=inplace)
    return input if result is batch else result if batched else result.squeeze(0)


@function
def dropout1d(input: Tensor, p: float = 0.5, training: bool = True, inplace: bool = False) -> Tensor:
    """`dropout` of whole channels of an input of shape ([batch,] channels, length)."""
    if input.ndim not in (2, 3):
        raise RuntimeError(f"Expected 2D or 3D input, but received a {input.ndim}D input")
    return _drop_channels(input, p, training, inplace, input.ndim == 3)


@function
def dropout2d(input: Tensor, p: float = 0.5, training: bool = True, inplace: bool = False) -> Tensor:
    """`dropout` of whole channels of an input of shape (batch, channels, height, width). There is always a batch."""
    if input.ndim != 4:
        warnings.warn(f"dropout2d: a {input.ndim}D input is read as (batch, channels, ...)", stacklevel=3)
    return _drop_channels(input, p, training, inplace, True)


@function
def dropout3d(input: Tensor, p: float = 0.5, training: bool = True, inplace: bool = False) -> Tensor:
    """`dropout` of whole channels of an input of shape ([batch,] channels, depth, height, width)."""
    if input.ndim not in (4, 5):
        warnings.warn(f"dropout3d: a {input.ndim}D input is read as (channels, ...)", stacklevel=3)
    return _drop_channels(input, p, training, inplace, input.ndim == 5)


@function
def alpha_dropout(input: Tensor, p: float = 0.5, training: bool = False, inplace: bool = False) -> Tensor:
    """The dropout for SELU networks, which keeps a mean of 0 and a variance of 1."""
    return drop(input, check_probability(p), training, alpha=True, inplace=inplace)


@function
def feature_alpha_dropout(input: Tensor, p: float = 0.5, training: bool = False, inplace: bool = False) -> Tensor:
    """`alpha_dropout` of whole channels of an input of shape (batch, channels, ...)."""
    return drop(input, check_probability(p), training, channels=True, alpha=True, inplace=inplace)
