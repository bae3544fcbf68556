"""The Gumbel distribution."""

from __future__ import annotations

import math

from rushlight import ops
from rushlight.core.tensor import Tensor
from rushlight.distributions import constraints
from rushlight.distributions.distribution import Parameter
from rushlight.distributions.transformed_distribution import TransformedDistribution
from rushlight.distributions.transforms import AffineTransform, ExpTransform
from rushlight.distributions.uniform import Uniform
from rushlight.distributions.utils import broadcast_all, euler_constant


class Gumbel(TransformedDistribution):
    """The limit of the largest of many samples, with mode `loc`."""

    arg_constraints = {"loc": constraints.real, "scale": constraints.positive}
    support = constraints.real
    _batched = ("base_dist", "loc", "scale")

    def __init__(self, loc: Parameter, scale: Parameter, validate_args: bool | None = None) -> None:
        self.loc, self.scale = broadcast_all(loc, scale)
        limits, log = ops.finfo(self.loc.dtype), ExpTransform().inv
        base = Uniform(ops.full_like(self.loc, limits.tiny), 1 - limits.eps, validate_args=False)
        super().__init__(
            base, [log, AffineTransform(0, -1), log, AffineTransform(self.loc, -self.scale)], validate_args
        )

    @property
    def mean(self) -> Tensor:
        return self.loc + euler_constant * self.scale

    @property
    def mode(self) -> Tensor:
        return self.loc

    @property
    def variance(self) -> Tensor:
        return (math.pi * self.scale).square() / 6

    def _log_prob(self, value: Tensor) -> Tensor:
        shortfall = (self.loc - value) / self.scale
        return shortfall - shortfall.exp() - self.scale.log()

    def entropy(self) -> Tensor:
        return self.scale.log() + (1 + euler_constant)
