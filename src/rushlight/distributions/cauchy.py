"""The Cauchy distribution."""

from __future__ import annotations

import math

from rushlight.core.tensor import Tensor
from rushlight.distributions.bases import LocationScale


class Cauchy(LocationScale):
    """The Lorentz distribution of median `loc` and half width `scale`. It has no mean."""

    @property
    def mean(self) -> Tensor:
        return self.loc.new_full(self.batch_shape, math.nan)

    @property
    def variance(self) -> Tensor:
        return self.loc.new_full(self.batch_shape, math.inf)

    def _draw_standard(self, empty: Tensor) -> Tensor:
        return empty.cauchy_()

    def _log_prob(self, value: Tensor) -> Tensor:
        return -self._standardised(value).square().log1p() - (math.pi * self.scale).log()

    def _cdf(self, value: Tensor) -> Tensor:
        return self._standardised(value).atan() / math.pi + 0.5

    def icdf(self, value: Tensor) -> Tensor:
        return self.loc + self.scale * (math.pi * (value - 0.5)).tan()

    def entropy(self) -> Tensor:
        return (4 * math.pi * self.scale).log()
