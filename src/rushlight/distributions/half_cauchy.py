"""The half-Cauchy distribution."""

from __future__ import annotations

from rushlight.core.tensor import Tensor
from rushlight.distributions.cauchy import Cauchy
from rushlight.distributions.folded import Folded


class HalfCauchy(Folded):
    """The magnitude of a `Cauchy(0, scale)` sample."""

    _family = Cauchy

    @property
    def mean(self) -> Tensor:
        return self.base_dist.variance

    @property
    def variance(self) -> Tensor:
        return self.base_dist.variance
