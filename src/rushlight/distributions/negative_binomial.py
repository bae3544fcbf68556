"""The negative binomial distribution."""

from __future__ import annotations

from rushlight import ops
from rushlight.core.tensor import Tensor
from rushlight.distributions import constraints
from rushlight.distributions.bases import Chances
from rushlight.distributions.distribution import Parameter, Shape
from rushlight.distributions.gamma import Gamma


class NegativeBinomial(Chances):
    """The number of successes before `total_count` failures."""

    arg_constraints = {
        "total_count": constraints.greater_than_eq(0),
        "probs": constraints.half_open_interval(0.0, 1.0),
        "logits": constraints.real,
    }
    support = constraints.nonnegative_integer
    total_count: Tensor

    def __init__(
        self,
        total_count: Parameter,
        probs: Parameter | None = None,
        logits: Parameter | None = None,
        validate_args: bool | None = None,
    ) -> None:
        self._set_chances(probs, logits, validate_args, total_count=total_count)
        self.total_count = self.total_count.to(self._param.dtype)

    @property
    def mean(self) -> Tensor:
        return self.total_count * self.logits.exp()

    @property
    def mode(self) -> Tensor:
        return ((self.total_count - 1) * self.logits.exp()).floor().clamp(min=0)

    @property
    def variance(self) -> Tensor:
        return self.mean / (-self.logits).sigmoid()

    def sample(self, sample_shape: Shape = ()) -> Tensor:
        return ops.poisson(Gamma(self.total_count, (-self.logits).exp(), validate_args=False).sample(sample_shape))

    def _log_prob(self, value: Tensor) -> Tensor:
        orders = (self.total_count + value).lgamma() - (value + 1).lgamma() - self.total_count.lgamma()
        return orders.masked_fill(self.total_count + value == 0, 0) + self._log_chance(value, self.total_count)
