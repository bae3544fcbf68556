"""The multinomial distribution."""

from __future__ import annotations

import math

from rushlight import ops
from rushlight.core.tensor import Tensor
from rushlight.distributions import constraints
from rushlight.distributions.bases import OverCategories
from rushlight.distributions.binomial import Binomial
from rushlight.distributions.categorical import Categorical
from rushlight.distributions.distribution import Shape
from rushlight.distributions.utils import weighted


class Multinomial(OverCategories):
    """How often each category comes up in `total_count` draws. `log_prob` takes counts of any smaller total too."""

    _shared = ("total_count",)

    def __init__(
        self,
        total_count: int = 1,
        probs: Tensor | None = None,
        logits: Tensor | None = None,
        validate_args: bool | None = None,
    ) -> None:
        if not isinstance(total_count, int):
            raise NotImplementedError("Multinomial needs one integer total_count for the whole batch")
        self.total_count = total_count
        self._set_categories(Categorical(probs, logits, validate_args), validate_args)

    @constraints.dependent_property(is_discrete=True, event_dim=1)
    def support(self) -> constraints.Constraint:
        return constraints.multinomial(self.total_count)

    @property
    def mean(self) -> Tensor:
        return self.probs * self.total_count

    @property
    def variance(self) -> Tensor:
        return self.mean * (1 - self.probs)

    def sample(self, sample_shape: Shape = ()) -> Tensor:
        drawn = self._categorical.sample((self.total_count, *sample_shape)).movedim(0, -1)
        return (
            drawn.new_zeros(self._extended_shape(sample_shape))
            .scatter_add_(-1, drawn, ops.ones_like(drawn))
            .to(self._param.dtype)
        )

    def _log_prob(self, value: Tensor) -> Tensor:
        return (value.sum(-1) + 1).lgamma() + (weighted(value, self.logits) - (value + 1).lgamma()).sum(-1)

    def entropy(self) -> Tensor:
        marginals = Binomial(self.total_count, self.probs, validate_args=False)
        counts = marginals.enumerate_support(False)
        mean_log_factorials = (marginals.log_prob(counts).exp() * (counts + 1).lgamma()).sum((0, -1))
        return self.total_count * self._categorical.entropy() - math.lgamma(self.total_count + 1) + mean_log_factorials
