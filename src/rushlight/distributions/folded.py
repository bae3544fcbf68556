"""Symmetric distributions folded onto the positive numbers."""

from __future__ import annotations

import math

from rushlight import ops
from rushlight.core.tensor import Tensor
from rushlight.distributions import constraints
from rushlight.distributions.bases import LocationScale, borrowed
from rushlight.distributions.distribution import Parameter
from rushlight.distributions.transformed_distribution import TransformedDistribution
from rushlight.distributions.transforms import AbsTransform


class Folded(TransformedDistribution):
    """The magnitude of a sample of `_family` centred on zero."""

    arg_constraints = {"scale": constraints.positive}
    support = constraints.nonnegative
    scale = borrowed("base_dist", "scale")
    _family: type[LocationScale]

    def __init__(self, scale: Parameter, validate_args: bool | None = None) -> None:
        super().__init__(self._family(0, scale, validate_args=False), AbsTransform(), validate_args)

    @property
    def mode(self) -> Tensor:
        return ops.zeros_like(self.scale)

    def _log_prob(self, value: Tensor) -> Tensor:
        return (self.base_dist.log_prob(value) + math.log(2)).masked_fill(value < 0, -math.inf)

    def cdf(self, value: Tensor) -> Tensor:
        return 2 * self.base_dist.cdf(self._validated(value)) - 1

    def icdf(self, value: Tensor) -> Tensor:
        return self.base_dist.icdf((value + 1) / 2)

    def entropy(self) -> Tensor:
        return self.base_dist.entropy() - math.log(2)
