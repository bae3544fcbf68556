"""Student's t distribution."""

from __future__ import annotations

import math

from rushlight import ops
from rushlight.core.tensor import Tensor
from rushlight.distributions import constraints
from rushlight.distributions.bases import LocationScale
from rushlight.distributions.distribution import Parameter
from rushlight.distributions.utils import log_beta
from rushlight.ops.samplers import _standard_gamma


class StudentT(LocationScale):
    """Student's t with `df` degrees of freedom, shifted by `loc` and stretched by `scale`."""

    arg_constraints = {"df": constraints.positive, "loc": constraints.real, "scale": constraints.positive}
    _batched = ("df", "loc", "scale")
    df: Tensor

    def __init__(
        self, df: Parameter, loc: Parameter = 0.0, scale: Parameter = 1.0, validate_args: bool | None = None
    ) -> None:
        self._set_parameters(validate_args, df=df, loc=loc, scale=scale)

    @property
    def mean(self) -> Tensor:
        return ops.where(self.df > 1, self.loc, math.nan)

    @property
    def variance(self) -> Tensor:
        finite = self.scale.square() * self.df / (self.df.masked_fill(self.df <= 2, 3) - 2)
        return finite.masked_fill(self.df <= 2, math.inf).masked_fill(self.df <= 1, math.nan)

    def _draw_standard(self, empty: Tensor) -> Tensor:
        half = self.df.expand(empty.shape) / 2
        return empty.normal_() * (_standard_gamma(half) / half).rsqrt()

    def _log_normalizer(self) -> Tensor:
        return self.scale.log() + self.df.log() / 2 + log_beta(self.df / 2, self.df.new_full((), 0.5))

    def _log_prob(self, value: Tensor) -> Tensor:
        return -(self.df + 1) / 2 * (self._standardised(value).square() / self.df).log1p() - self._log_normalizer()

    def entropy(self) -> Tensor:
        power = (self.df + 1) / 2
        return power * (power.digamma() - (self.df / 2).digamma()) + self._log_normalizer()
