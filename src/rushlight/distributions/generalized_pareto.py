"""The generalised Pareto distribution."""

from __future__ import annotations

import math
from collections.abc import Callable

from rushlight import ops
from rushlight.core.tensor import Tensor
from rushlight.distributions import constraints
from rushlight.distributions.bases import LocationScale
from rushlight.distributions.distribution import Parameter, Shape
from rushlight.distributions.utils import weighted


def _over(function: Callable[[Tensor], Tensor], curvature: float, x: Tensor, factor: Tensor) -> Tensor:
    """`function(factor * x) / factor`, continued through a factor of 0, where `function(t)` is t + curvature * t²."""
    vanishes = factor == 0
    safe, near = factor.masked_fill(vanishes, 1), x.masked_fill(~vanishes, 0)
    return ops.where(vanishes, near + curvature * weighted(factor, near.square()), function(factor * x) / safe)


class GeneralizedPareto(LocationScale):
    """Excesses over `loc`: exponential at a `concentration` of 0, heavier above it, and bounded below it."""

    arg_constraints = {"loc": constraints.real, "scale": constraints.positive, "concentration": constraints.real}
    _batched = ("loc", "scale", "concentration")
    concentration: Tensor

    def __init__(
        self, loc: Parameter, scale: Parameter, concentration: Parameter, validate_args: bool | None = None
    ) -> None:
        self._set_parameters(validate_args, loc=loc, scale=scale, concentration=concentration)

    @constraints.dependent_property(is_discrete=False, event_dim=0)
    def support(self) -> constraints.Constraint:
        return constraints.interval(
            self.loc, ops.where(self.concentration < 0, self.loc - self.scale / self.concentration, math.inf)
        )

    @property
    def mean(self) -> Tensor:
        return self.loc + self.scale / (1 - self.concentration).masked_fill(self.concentration >= 1, math.nan)

    @property
    def variance(self) -> Tensor:
        return (self.mean - self.loc).square() / (1 - 2 * self.concentration).masked_fill(
            self.concentration >= 0.5, math.nan
        )

    def rsample(self, sample_shape: Shape = ()) -> Tensor:
        return self.icdf(self.loc.new_empty(self._extended_shape(sample_shape)).uniform_())

    def log_survival_function(self, value: Tensor) -> Tensor:
        """log(1 - cdf(value))."""
        return -_over(ops.log1p, -0.5, self._standardised(self._validated(value)), self.concentration)

    def log_cdf(self, value: Tensor) -> Tensor:
        """log(cdf(value))."""
        return self.cdf(value).log()

    def log_prob(self, value: Tensor) -> Tensor:
        return weighted(1 + self.concentration, self.log_survival_function(value)) - self.scale.log()

    def cdf(self, value: Tensor) -> Tensor:
        return -self.log_survival_function(value).expm1()

    def icdf(self, value: Tensor) -> Tensor:
        return self.loc + self.scale * _over(ops.expm1, 0.5, -(-value).log1p(), self.concentration)

    def entropy(self) -> Tensor:
        return self.scale.log() + self.concentration + 1
