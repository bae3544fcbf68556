"""Differentiable stand-ins for a one-hot category."""

from __future__ import annotations

import math

from rushlight.core.tensor import Tensor
from rushlight.distributions import constraints
from rushlight.distributions.bases import OverCategories, borrowed
from rushlight.distributions.categorical import Categorical
from rushlight.distributions.distribution import Parameter, Shape
from rushlight.distributions.transformed_distribution import TransformedDistribution
from rushlight.distributions.transforms import ExpTransform
from rushlight.distributions.utils import clamp_probs


class ExpRelaxedCategorical(OverCategories):
    """The logarithm of a `RelaxedOneHotCategorical` sample."""

    support = constraints.real_vector
    has_rsample = True
    _shared = ("temperature",)

    def __init__(
        self,
        temperature: Parameter,
        probs: Tensor | None = None,
        logits: Tensor | None = None,
        validate_args: bool | None = None,
    ) -> None:
        self._set_categories(Categorical(probs, logits, validate_args), validate_args)
        self.temperature = temperature if isinstance(temperature, Tensor) else self._param.new_tensor(temperature)

    def rsample(self, sample_shape: Shape = ()) -> Tensor:
        waits = -clamp_probs(self._param.new_empty(self._extended_shape(sample_shape)).uniform_()).log()
        return ((self.logits - waits.log()) / self.temperature).log_softmax(-1)

    def _log_prob(self, value: Tensor) -> Tensor:
        count, scores = self.event_shape[0], (self.logits - value * self.temperature).log_softmax(-1)
        return scores.sum(-1) + math.lgamma(count) + (count - 1) * self.temperature.log()


class RelaxedOneHotCategorical(TransformedDistribution):
    """Probability vectors that come nearer to `OneHotCategorical` samples as `temperature` falls."""

    arg_constraints = OverCategories.arg_constraints
    support = constraints.simplex
    temperature, probs, logits = (borrowed("base_dist", name) for name in ("temperature", "probs", "logits"))

    def __init__(
        self,
        temperature: Parameter,
        probs: Tensor | None = None,
        logits: Tensor | None = None,
        validate_args: bool | None = None,
    ) -> None:
        base = ExpRelaxedCategorical(temperature, probs, logits, validate_args)
        super().__init__(base, ExpTransform(), validate_args)
