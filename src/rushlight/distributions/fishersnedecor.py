"""The F distribution."""

from __future__ import annotations

import math

from rushlight import ops
from rushlight.core.tensor import Tensor
from rushlight.distributions import constraints
from rushlight.distributions.distribution import Distribution, Parameter, Shape
from rushlight.distributions.gamma import Gamma
from rushlight.distributions.utils import log_beta


class FisherSnedecor(Distribution):
    """The ratio of two chi-squared variates, each divided by its degrees of freedom."""

    arg_constraints = {"df1": constraints.positive, "df2": constraints.positive}
    support = constraints.positive
    has_rsample = True
    _batched = ("df1", "df2")
    df1: Tensor
    df2: Tensor

    def __init__(self, df1: Parameter, df2: Parameter, validate_args: bool | None = None) -> None:
        self._set_parameters(validate_args, df1=df1, df2=df2)

    @property
    def mean(self) -> Tensor:
        return self.df2 / (self.df2.masked_fill(self.df2 <= 2, math.nan) - 2)

    @property
    def mode(self) -> Tensor:
        return ((self.df1 - 2) / self.df1 * self.df2 / (self.df2 + 2)).masked_fill(self.df1 <= 2, math.nan)

    @property
    def variance(self) -> Tensor:
        excess = self.df2.masked_fill(self.df2 <= 4, math.nan) - 4
        return 2 * self.mean.square() * (self.df1 + self.df2 - 2) / (self.df1 * excess)

    def rsample(self, sample_shape: Shape = ()) -> Tensor:
        above, below = (Gamma(df / 2, df, validate_args=False).rsample(sample_shape) for df in (self.df1, self.df2))
        return (above / below).clamp(min=ops.finfo(above.dtype).tiny)

    def _log_prob(self, value: Tensor) -> Tensor:
        first, second, ratio = self.df1 / 2, self.df2 / 2, self.df1 / self.df2
        kernel = (first - 1) * value.log() - (first + second) * (ratio * value).log1p()
        return kernel + first * ratio.log() - log_beta(first, second)
