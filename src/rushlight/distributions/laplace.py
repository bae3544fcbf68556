"""The Laplace distribution."""

from __future__ import annotations

from rushlight import ops
from rushlight.core.tensor import Tensor
from rushlight.distributions.bases import LocationScale


class Laplace(LocationScale):
    """Two exponential tails of mean length `scale`, either side of `loc`."""

    @property
    def variance(self) -> Tensor:
        return 2 * self.scale.square()

    def _draw_standard(self, empty: Tensor) -> Tensor:
        signed = empty.uniform_(ops.finfo(empty.dtype).eps - 1, 1)
        return -signed.sign() * (-signed.abs()).log1p()

    def _log_prob(self, value: Tensor) -> Tensor:
        return -self._standardised(value).abs() - (2 * self.scale).log()

    def _cdf(self, value: Tensor) -> Tensor:
        standard = self._standardised(value)
        tail = ops.where(standard < 0, standard, -standard).exp() / 2
        return ops.where(standard < 0, tail, 1 - tail)

    def icdf(self, value: Tensor) -> Tensor:
        log_tail = (2 * ops.where(value < 0.5, value, 1 - value)).log()
        return self.loc + self.scale * ops.where(value < 0.5, log_tail, -log_tail)

    def entropy(self) -> Tensor:
        return 1 + (2 * self.scale).log()
