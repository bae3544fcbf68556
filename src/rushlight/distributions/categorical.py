"""The categorical distribution."""

from __future__ import annotations

import math

from rushlight import ops
from rushlight.core.tensor import Tensor
from rushlight.distributions import constraints
from rushlight.distributions.bases import Chances, only_one
from rushlight.distributions.distribution import Distribution, Shape
from rushlight.distributions.utils import weighted


class Categorical(Chances):
    """An index along the last dimension of `probs` or `logits`, neither of which needs to be normalised."""

    arg_constraints = {"probs": constraints.simplex, "logits": constraints.real_vector}
    has_enumerate_support = True
    _shared = (*Chances._shared, "_num_events")
    _is_binary = False

    def __init__(
        self, probs: Tensor | None = None, logits: Tensor | None = None, validate_args: bool | None = None
    ) -> None:
        ((name, given),) = only_one(probs=probs, logits=logits).items()
        if given.ndim < 1:
            raise ValueError(f"`{name}` must be at least one-dimensional")
        self._is_logits, self._num_events = probs is None, given.shape[-1]
        setattr(
            self,
            name,
            given - given.logsumexp(-1, keepdim=True) if self._is_logits else given / given.sum(-1, keepdim=True),
        )
        Distribution.__init__(self, given.shape[:-1], (), validate_args)

    @constraints.dependent_property(is_discrete=True, event_dim=0)
    def support(self) -> constraints.Constraint:
        return constraints.integer_interval(0, self._num_events - 1)

    @property
    def mean(self) -> Tensor:
        return self._param.new_full(self.batch_shape, math.nan)

    @property
    def mode(self) -> Tensor:
        return self.probs.argmax(-1)

    @property
    def variance(self) -> Tensor:
        return self.mean

    def sample(self, sample_shape: Shape = ()) -> Tensor:
        drawn = self.probs.reshape(-1, self._num_events).multinomial(math.prod(sample_shape), replacement=True)
        return drawn.t().reshape(self._extended_shape(sample_shape))

    def _log_prob(self, value: Tensor) -> Tensor:
        shape = ops.broadcast_shapes(value.shape, self.batch_shape)
        return self.logits.expand(*shape, -1).gather(-1, value.long().expand(shape).unsqueeze(-1)).squeeze(-1)

    def entropy(self) -> Tensor:
        return -weighted(self.probs, self.logits).sum(-1)

    def _support_values(self) -> Tensor:
        return ops.arange(self._num_events, device=self._param.device)
