"""Exponential families."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

from rushlight import autograd
from rushlight.core.modes import enable_grad
from rushlight.core.tensor import Tensor
from rushlight.distributions.distribution import Distribution
from rushlight.distributions.utils import _sum_rightmost


class ExponentialFamily(Distribution):
    """Densities of the form exp(<t(x), θ> - F(θ) + k(x)), whose entropy and divergences follow from F.

    A subclass gives θ as `_natural_params`, F as `_log_normalizer`, and the mean of k as `_mean_carrier_measure`.
    """

    _natural_params: Any = property(Distribution._undefined)
    _mean_carrier_measure: Any = property(Distribution._undefined)

    _log_normalizer: Any = property(Distribution._undefined)

    def _tangent(self, at: Sequence[Any]) -> Tensor:
        """The plane that touches F at this distribution's θ, evaluated at another."""
        with enable_grad():
            own = [
                each.clone() if each.requires_grad else each.detach().requires_grad_() for each in self._natural_params
            ]
            height = self._log_normalizer(*own)
            slopes = autograd.grad(height.sum(), own, create_graph=True)
        for slope, start, end in zip(slopes, own, at):
            height = height + _sum_rightmost(slope * (end - start), start.ndim - len(self.batch_shape))
        return height

    def entropy(self) -> Tensor:
        return self._tangent([0] * len(self._natural_params)) - self._mean_carrier_measure
