"""The Kumaraswamy distribution."""

from __future__ import annotations

import math

from rushlight import ops, special
from rushlight.core.tensor import Tensor
from rushlight.distributions import constraints
from rushlight.distributions.distribution import Parameter
from rushlight.distributions.transformed_distribution import TransformedDistribution
from rushlight.distributions.transforms import AffineTransform, PowerTransform
from rushlight.distributions.uniform import Uniform
from rushlight.distributions.utils import broadcast_all, euler_constant, log_beta


class Kumaraswamy(TransformedDistribution):
    """A relative of `Beta` whose CDF is `1 - (1 - x**concentration1)**concentration0`."""

    arg_constraints = {"concentration1": constraints.positive, "concentration0": constraints.positive}
    support = constraints.unit_interval
    _batched = ("base_dist", "concentration1", "concentration0")

    def __init__(self, concentration1: Parameter, concentration0: Parameter, validate_args: bool | None = None) -> None:
        first, second = self.concentration1, self.concentration0 = broadcast_all(concentration1, concentration0)
        transforms = [PowerTransform(1 / second), AffineTransform(1, -1), PowerTransform(1 / first)]
        super().__init__(Uniform(ops.zeros_like(first), 1, validate_args=False), transforms, validate_args)

    def _moment(self, order: int) -> Tensor:
        return self.concentration0 * log_beta(1 + order / self.concentration1, self.concentration0).exp()

    @property
    def mean(self) -> Tensor:
        return self._moment(1)

    @property
    def mode(self) -> Tensor:
        first, second = self.concentration1, self.concentration0
        return (((first - 1) / (first * second - 1)) ** (1 / first)).masked_fill((first < 1) | (second < 1), math.nan)

    @property
    def variance(self) -> Tensor:
        return self._moment(2) - self.mean.square()

    def _log_prob(self, value: Tensor) -> Tensor:
        first, second = self.concentration1, self.concentration0
        return (first * second).log() + (first - 1).xlogy(value) + special.xlog1py(second - 1, -(value**first))

    def entropy(self) -> Tensor:
        first, second = self.concentration1, self.concentration0
        harmonic = (second + 1).digamma() + euler_constant
        return 1 - 1 / second + (1 - 1 / first) * harmonic - (first * second).log()
