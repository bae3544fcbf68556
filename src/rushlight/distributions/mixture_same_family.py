"""Mixtures."""

from __future__ import annotations

from rushlight import ops
from rushlight.core.tensor import Tensor
from rushlight.distributions import constraints
from rushlight.distributions.categorical import Categorical
from rushlight.distributions.distribution import Distribution, Shape


class MixtureSameFamily(Distribution):
    """Picks, by a `Categorical`, among the components along the last batch dimension of another distribution."""

    arg_constraints: dict[str, constraints.Constraint] = {}
    _batched = ("mixture_distribution", "component_distribution")

    def __init__(
        self, mixture_distribution: Categorical, component_distribution: Distribution, validate_args: bool | None = None
    ) -> None:
        if not (isinstance(mixture_distribution, Categorical) and isinstance(component_distribution, Distribution)):
            raise ValueError("a mixture needs a Categorical and a Distribution of components")
        weights, components = mixture_distribution.param_shape, component_distribution.batch_shape
        clashes = any(1 not in pair and pair[0] != pair[1] for pair in zip(reversed(weights), reversed(components)))
        if clashes or weights[-1:] != components[-1:]:
            raise ValueError(
                f"weights of shape {list(weights)} do not fit components of batch shape {list(components)}"
            )
        shape = ops.broadcast_shapes(weights, components)
        self.mixture_distribution = mixture_distribution
        self.component_distribution = (
            component_distribution if shape == components else component_distribution.expand(shape)
        )
        super().__init__(shape[:-1], component_distribution.event_shape, validate_args)

    @constraints.dependent_property
    def support(self) -> constraints.Constraint:
        return constraints.MixtureSameFamilyConstraint(self.component_distribution.support)

    @property
    def _component_dim(self) -> int:
        return -1 - len(self.event_shape)

    def _average(self, values: Tensor) -> Tensor:
        weights = self.mixture_distribution.probs
        return (weights.reshape(*weights.shape, *[1] * len(self.event_shape)) * values).sum(self._component_dim)

    @property
    def mean(self) -> Tensor:
        return self._average(self.component_distribution.mean)

    @property
    def variance(self) -> Tensor:
        offsets = self.component_distribution.mean - self.mean.unsqueeze(self._component_dim)
        return self._average(self.component_distribution.variance + offsets.square())

    def sample(self, sample_shape: Shape = ()) -> Tensor:
        # Each member of the batch picks for itself, even where the weights are shared.
        chosen = self.mixture_distribution.expand(self.batch_shape).sample(sample_shape)
        index = chosen.reshape(*chosen.shape, *[1] * -self._component_dim).expand(*chosen.shape, 1, *self.event_shape)
        return (
            self.component_distribution.sample(sample_shape)
            .gather(self._component_dim, index)
            .squeeze(self._component_dim)
        )

    def _log_prob(self, value: Tensor) -> Tensor:
        each = self.component_distribution.log_prob(value.unsqueeze(self._component_dim))
        return (each + self.mixture_distribution.logits.log_softmax(-1)).logsumexp(-1)

    def cdf(self, value: Tensor) -> Tensor:
        return (
            self.component_distribution.cdf(value.unsqueeze(self._component_dim)) * self.mixture_distribution.probs
        ).sum(-1)

    def __repr__(self) -> str:
        return f"MixtureSameFamily(\n  {self.mixture_distribution},\n  {self.component_distribution})"
