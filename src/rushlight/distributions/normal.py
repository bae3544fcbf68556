"""The normal distribution."""

from __future__ import annotations

import math

from rushlight import special
from rushlight.core.tensor import Tensor
from rushlight.distributions.bases import LocationScale
from rushlight.distributions.exp_family import ExponentialFamily

LOG_ROOT_TWO_PI = math.log(2 * math.pi) / 2


class Normal(LocationScale, ExponentialFamily):
    """The Gaussian of mean `loc` and standard deviation `scale`."""

    _mean_carrier_measure = 0
    _natural_params = property(lambda self: (self.loc / self.variance, -0.5 / self.variance))

    @property
    def stddev(self) -> Tensor:
        return self.scale

    @property
    def variance(self) -> Tensor:
        return self.scale.square()

    def _draw_standard(self, empty: Tensor) -> Tensor:
        return empty.normal_()

    def _log_prob(self, value: Tensor) -> Tensor:
        return -0.5 * self._standardised(value).square() - (self.scale.log() + LOG_ROOT_TWO_PI)

    def _cdf(self, value: Tensor) -> Tensor:
        return 0.5 * (self._standardised(value) * -math.sqrt(0.5)).erfc()

    def icdf(self, value: Tensor) -> Tensor:
        return self.loc + self.scale * special.ndtri(value)

    def entropy(self) -> Tensor:
        return self.scale.log() + (0.5 + LOG_ROOT_TWO_PI)

    def _log_normalizer(self, linear: Tensor, quadratic: Tensor) -> Tensor:
        return (-math.pi / quadratic).log() / 2 - linear.square() / (4 * quadratic)
