"""The geometric distribution."""

from __future__ import annotations

from rushlight import ops
from rushlight.core.tensor import Tensor
from rushlight.distributions import constraints
from rushlight.distributions.bases import Chances
from rushlight.distributions.distribution import Shape


class Geometric(Chances):
    """The number of failures before the first success."""

    support = constraints.nonnegative_integer

    def _validate_parameters(self) -> None:
        super()._validate_parameters()
        if not self._is_logits:
            self._require(constraints.positive, self.probs, "parameter probs", "be positive:")

    @property
    def mean(self) -> Tensor:
        return 1 / self.probs - 1

    @property
    def mode(self) -> Tensor:
        return ops.zeros_like(self.probs)

    @property
    def variance(self) -> Tensor:
        return self.mean / self.probs

    def sample(self, sample_shape: Shape = ()) -> Tensor:
        probs = self.probs.detach()
        uniform = probs.new_empty(self._extended_shape(sample_shape)).uniform_(ops.finfo(probs.dtype).tiny, 1)
        return (uniform.log() / (-probs).log1p()).floor()

    def _log_prob(self, value: Tensor) -> Tensor:
        probs = self.probs.masked_fill((self.probs == 1) & (value == 0), 0)
        return value * (-probs).log1p() + self.probs.log()

    def entropy(self) -> Tensor:
        return -self._log_chance(self.probs, 1 - self.probs) / self.probs
