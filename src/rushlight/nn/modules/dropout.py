"""Dropout layers. They do nothing in evaluation mode."""

from __future__ import annotations

from rushlight.core.tensor import Tensor
from rushlight.nn import functional as F
from rushlight.nn.functional.dropout import check_probability
from rushlight.nn.modules.module import Module

__all__ = ["AlphaDropout", "Dropout", "Dropout1d", "Dropout2d", "Dropout3d", "FeatureAlphaDropout"]


class _DropoutNd(Module):
    __constants__ = ["p", "inplace"]
    _function: str

    def __init__(self, p: float = 0.5, inplace: bool = False) -> None:
        super().__init__()
        self.p, self.inplace = check_probability(p), inplace

    def forward(self, input: Tensor) -> Tensor:
        return getattr(F, self._function)(input, self.p, self.training, self.inplace)

    def extra_repr(self) -> str:
        return f"p={self.p}, inplace={self.inplace}"


class Dropout(_DropoutNd):
    """Zeroes each element with probability `p`, and divides the rest by `1 - p`."""

    _function = "dropout"


class Dropout1d(_DropoutNd):
    """`Dropout` of whole channels of an input of shape ([batch,] channels, length)."""

    _function = "dropout1d"


class Dropout2d(_DropoutNd):
    """`Dropout` of whole channels of an input of shape (batch, channels, height, width)."""

    _function = "dropout2d"


class Dropout3d(_DropoutNd):
    """`Dropout` of whole channels of an input of shape ([batch,] channels, depth, height, width)."""

    _function = "dropout3d"


class AlphaDropout(_DropoutNd):
    """The dropout for SELU networks, which keeps a mean of 0 and a variance of 1."""

    _function = "alpha_dropout"


class FeatureAlphaDropout(_DropoutNd):
    """`AlphaDropout` of whole channels of an input of shape (batch, channels, ...)."""

    _function = "feature_alpha_dropout"
