"""Differentiable stand-ins for a Bernoulli trial."""

from __future__ import annotations

from rushlight.core.tensor import Tensor
from rushlight.distributions import constraints
from rushlight.distributions.bases import Chances, borrowed
from rushlight.distributions.distribution import Parameter, Shape
from rushlight.distributions.transformed_distribution import TransformedDistribution
from rushlight.distributions.transforms import SigmoidTransform
from rushlight.distributions.utils import probs_to_logits, softplus


class LogitRelaxedBernoulli(Chances):
    """The log odds of a `RelaxedBernoulli` sample."""

    support = constraints.real
    has_rsample = True
    _shared = (*Chances._shared, "temperature")

    def __init__(
        self,
        temperature: Parameter,
        probs: Parameter | None = None,
        logits: Parameter | None = None,
        validate_args: bool | None = None,
    ) -> None:
        self._set_chances(probs, logits, validate_args)
        self.temperature = temperature if isinstance(temperature, Tensor) else self._param.new_tensor(temperature)

    def rsample(self, sample_shape: Shape = ()) -> Tensor:
        noise = probs_to_logits(self._param.new_empty(self._extended_shape(sample_shape)).uniform_(), is_binary=True)
        return (self.logits + noise) / self.temperature

    def _log_prob(self, value: Tensor) -> Tensor:
        noise = value * self.temperature - self.logits
        return self.temperature.log() - softplus(noise) - softplus(-noise)


class RelaxedBernoulli(TransformedDistribution):
    """Numbers in (0, 1) that come nearer to `Bernoulli` samples as `temperature` falls."""

    arg_constraints = Chances.arg_constraints
    support = constraints.unit_interval
    temperature, probs, logits = (borrowed("base_dist", name) for name in ("temperature", "probs", "logits"))

    def __init__(
        self,
        temperature: Parameter,
        probs: Parameter | None = None,
        logits: Parameter | None = None,
        validate_args: bool | None = None,
    ) -> None:
        base = LogitRelaxedBernoulli(temperature, probs, logits, validate_args)
        super().__init__(base, SigmoidTransform(), validate_args)
