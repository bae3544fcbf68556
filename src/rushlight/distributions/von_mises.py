"""The von Mises distribution."""

from __future__ import annotations

import math

from rushlight import special
from rushlight.core.tensor import Tensor
from rushlight.distributions import constraints
from rushlight.distributions.bases import Located
from rushlight.distributions.distribution import Parameter, Shape
from rushlight.ops.samplers import von_mises


class VonMises(Located):
    """Angles gathered around `loc`. Samples lie in [-π, π), and `mean` and `variance` are the circular ones."""

    arg_constraints = {"loc": constraints.real, "concentration": constraints.positive}
    support = constraints.real
    _batched = ("loc", "concentration")
    concentration: Tensor

    def __init__(self, loc: Parameter, concentration: Parameter, validate_args: bool | None = None) -> None:
        self._set_parameters(validate_args, loc=loc, concentration=concentration)

    @property
    def variance(self) -> Tensor:
        return 1 - special.i1e(self.concentration) / special.i0e(self.concentration)

    def sample(self, sample_shape: Shape = ()) -> Tensor:
        return von_mises(self.loc.expand(self._extended_shape(sample_shape)), self.concentration)

    def _log_prob(self, value: Tensor) -> Tensor:
        fall = 2 * self.concentration * ((value - self.loc) / 2).sin().square()
        return -fall - (2 * math.pi * special.i0e(self.concentration)).log()
