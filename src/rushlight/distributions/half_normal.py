"""The half-normal distribution."""

from __future__ import annotations

import math

from rushlight.core.tensor import Tensor
from rushlight.distributions.folded import Folded
from rushlight.distributions.normal import Normal


class HalfNormal(Folded):
    """The magnitude of a `Normal(0, scale)` sample."""

    _family = Normal

    @property
    def mean(self) -> Tensor:
        return self.scale * math.sqrt(2 / math.pi)

    @property
    def variance(self) -> Tensor:
        return self.scale.square() * (1 - 2 / math.pi)
