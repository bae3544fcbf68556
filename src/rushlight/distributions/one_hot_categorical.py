"""Categories as one-hot vectors."""

from __future__ import annotations

from rushlight.core.tensor import Tensor
from rushlight.distributions import constraints
from rushlight.distributions.bases import OverCategories
from rushlight.distributions.categorical import Categorical
from rushlight.distributions.distribution import Shape
from rushlight.distributions.utils import identity_like
from rushlight.nn.functional import one_hot


class OneHotCategorical(OverCategories):
    """`Categorical`, with each sample a vector that is 1 at the chosen category."""

    support = constraints.one_hot
    has_enumerate_support = True

    def __init__(
        self, probs: Tensor | None = None, logits: Tensor | None = None, validate_args: bool | None = None
    ) -> None:
        self._set_categories(Categorical(probs, logits, validate_args), validate_args)

    @property
    def mean(self) -> Tensor:
        return self.probs

    @property
    def mode(self) -> Tensor:
        return one_hot(self._categorical.mode, self.event_shape[0]).to(self._param.dtype)

    @property
    def variance(self) -> Tensor:
        return self.probs * (1 - self.probs)

    def sample(self, sample_shape: Shape = ()) -> Tensor:
        return one_hot(self._categorical.sample(sample_shape), self.event_shape[0]).to(self._param.dtype)

    def _log_prob(self, value: Tensor) -> Tensor:
        return self._categorical._log_prob(value.to(self._param.dtype).argmax(-1))

    def entropy(self) -> Tensor:
        return self._categorical.entropy()

    def _support_values(self) -> Tensor:
        return identity_like(self._param)


class OneHotCategoricalStraightThrough(OneHotCategorical):
    """`OneHotCategorical`, whose `rsample` has the gradient of `probs`."""

    has_rsample = True

    def rsample(self, sample_shape: Shape = ()) -> Tensor:
        return self.sample(sample_shape) + (self.probs - self.probs.detach())
