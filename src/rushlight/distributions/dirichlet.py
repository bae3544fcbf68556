"""The Dirichlet distribution."""

from __future__ import annotations

from rushlight import ops
from rushlight.core.tensor import Tensor
from rushlight.distributions import constraints
from rushlight.distributions.distribution import Shape
from rushlight.distributions.exp_family import ExponentialFamily
from rushlight.ops.samplers import _sample_dirichlet


class Dirichlet(ExponentialFamily):
    """Probability vectors whose mean is in proportion to `concentration`."""

    arg_constraints = {"concentration": constraints.independent(constraints.positive, 1)}
    support = constraints.simplex
    has_rsample = True
    _batched = ("concentration",)
    _natural_params = property(lambda self: (self.concentration,))

    def __init__(self, concentration: Tensor, validate_args: bool | None = None) -> None:
        if concentration.ndim < 1:
            raise ValueError("`concentration` must be at least one-dimensional")
        self.concentration = concentration
        super().__init__(concentration.shape[:-1], concentration.shape[-1:], validate_args)

    @property
    def _total(self) -> Tensor:
        return self.concentration.sum(-1, keepdim=True)

    @property
    def _mean_log(self) -> Tensor:
        return self.concentration.digamma() - self._total.digamma()

    @property
    def mean(self) -> Tensor:
        return self.concentration / self._total

    @property
    def mode(self) -> Tensor:
        excess = (self.concentration - 1).clamp(min=0)
        corner = ops.zeros_like(excess).scatter_(-1, self.concentration.argmax(-1, keepdim=True), 1.0)
        return ops.where((self.concentration < 1).all(-1, keepdim=True), corner, excess / excess.sum(-1, keepdim=True))

    @property
    def variance(self) -> Tensor:
        return self.mean * (self._total - self.concentration) / (self._total * (self._total + 1))

    def rsample(self, sample_shape: Shape = ()) -> Tensor:
        return _sample_dirichlet(self.concentration.expand(self._extended_shape(sample_shape)))

    def _log_prob(self, value: Tensor) -> Tensor:
        return (self.concentration - 1).xlogy(value).sum(-1) - self._log_normalizer(self.concentration)

    def entropy(self) -> Tensor:
        return self._log_normalizer(self.concentration) - ((self.concentration - 1) * self._mean_log).sum(-1)

    def _log_normalizer(self, concentration: Tensor) -> Tensor:
        return concentration.lgamma().sum(-1) - concentration.sum(-1).lgamma()
