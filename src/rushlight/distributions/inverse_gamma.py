"""The inverse gamma distribution."""

from __future__ import annotations

import math

from rushlight.core.tensor import Tensor
from rushlight.distributions import constraints
from rushlight.distributions.bases import borrowed
from rushlight.distributions.distribution import Parameter
from rushlight.distributions.gamma import Gamma
from rushlight.distributions.transformed_distribution import TransformedDistribution
from rushlight.distributions.transforms import PowerTransform


class InverseGamma(TransformedDistribution):
    """The reciprocal of a `Gamma(concentration, rate)` sample."""

    arg_constraints = Gamma.arg_constraints
    support = constraints.positive
    concentration, rate = borrowed("base_dist", "concentration"), borrowed("base_dist", "rate")

    def __init__(self, concentration: Parameter, rate: Parameter, validate_args: bool | None = None) -> None:
        base = Gamma(concentration, rate, validate_args=False)
        super().__init__(base, PowerTransform(base.rate.new_full((), -1)), validate_args)

    @property
    def mean(self) -> Tensor:
        return (self.rate / (self.concentration - 1)).masked_fill(self.concentration <= 1, math.inf)

    @property
    def mode(self) -> Tensor:
        return self.rate / (self.concentration + 1)

    @property
    def variance(self) -> Tensor:
        return (self.mean.square() / (self.concentration - 2)).masked_fill(self.concentration <= 2, math.inf)

    def entropy(self) -> Tensor:
        return self.base_dist.entropy() + 2 * (self.rate.log() - self.concentration.digamma())
