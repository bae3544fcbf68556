"""The Bernoulli distribution."""

from __future__ import annotations

import math

from rushlight.core.tensor import Tensor
from rushlight.distributions import constraints
from rushlight.distributions.bases import Chances
from rushlight.distributions.distribution import Shape
from rushlight.distributions.exp_family import ExponentialFamily
from rushlight.distributions.utils import softplus


class Bernoulli(Chances, ExponentialFamily):
    """One trial: 1 for a success and 0 for a failure."""

    support = constraints.boolean
    has_enumerate_support = True
    _mean_carrier_measure = 0
    _natural_params = property(lambda self: (self.logits,))

    @property
    def mean(self) -> Tensor:
        return self.probs

    @property
    def mode(self) -> Tensor:
        return (self.probs > 0.5).to(self.probs.dtype).masked_fill(self.probs == 0.5, math.nan)

    @property
    def variance(self) -> Tensor:
        return self.probs * (1 - self.probs)

    def sample(self, sample_shape: Shape = ()) -> Tensor:
        return self.probs.detach().expand(self._extended_shape(sample_shape)).bernoulli()

    def _log_prob(self, value: Tensor) -> Tensor:
        return self._log_chance(value, 1 - value.to(self._param.dtype))

    def entropy(self) -> Tensor:
        return -self._log_chance(self.probs, 1 - self.probs)

    def _support_values(self) -> Tensor:
        return self._param.new_tensor([0, 1])

    def _log_normalizer(self, logits: Tensor) -> Tensor:
        return softplus(logits)
