"""The continuous Bernoulli distribution."""

from __future__ import annotations

import math
from collections.abc import Callable

from rushlight import ops
from rushlight.core.tensor import Tensor
from rushlight.distributions import constraints
from rushlight.distributions.bases import Chances
from rushlight.distributions.distribution import Parameter, Shape
from rushlight.distributions.exp_family import ExponentialFamily

# log((exp(x) - 1) / x) is x / 2 plus these times x², x⁴, ... The closed forms cancel near zero.
_SERIES = (1 / 24, -1 / 2880, 1 / 181440, -1 / 9676800, 1 / 479001600)
_SERIES_REACH = 0.25


def _near_or_far(x: Tensor, derivative: int, closed_form: Callable[[Tensor], Tensor]) -> Tensor:
    """A derivative of the log normaliser's even part."""
    is_near = x.abs() < _SERIES_REACH
    near = x.masked_fill(~is_near, 0)
    terms = [
        math.perm(2 * n, derivative) * factor * near ** (2 * n - derivative) for n, factor in enumerate(_SERIES, 1)
    ]
    return ops.where(is_near, sum(terms[1:], terms[0]), closed_form(x.masked_fill(is_near, 1)))


class ContinuousBernoulli(Chances, ExponentialFamily):
    """A density on [0, 1] in proportion to `probs**x * (1 - probs)**(1 - x)`.

    Quantiles come from a series where `probs` is within `lims`, since their closed form is singular at one half.
    """

    support = constraints.unit_interval
    has_rsample = True
    _shared = (*Chances._shared, "_lims")
    _mean_carrier_measure = 0
    _natural_params = property(lambda self: (self.logits,))

    def __init__(
        self,
        probs: Parameter | None = None,
        logits: Parameter | None = None,
        lims: tuple[float, float] = (0.499, 0.501),
        validate_args: bool | None = None,
    ) -> None:
        self._lims = lims
        self._set_chances(probs, logits, validate_args)

    @property
    def mean(self) -> Tensor:
        return 0.5 + _near_or_far(self.logits, 1, lambda x: 0.5 / (x / 2).tanh() - 1 / x)

    @property
    def variance(self) -> Tensor:
        return _near_or_far(self.logits, 2, lambda x: x**-2 - (-x.abs()).exp() / (-x.abs()).expm1().square())

    def rsample(self, sample_shape: Shape = ()) -> Tensor:
        return self.icdf(self._param.new_empty(self._extended_shape(sample_shape)).uniform_())

    def _log_prob(self, value: Tensor) -> Tensor:
        return self.logits * value - self._log_normalizer(self.logits)

    def _cdf(self, value: Tensor) -> Tensor:
        value = value.clamp(0, 1)
        return value * (self._log_normalizer(self.logits * value) - self._log_normalizer(self.logits)).exp()

    def icdf(self, value: Tensor) -> Tensor:
        is_near, slope = (self.probs > self._lims[0]) & (self.probs <= self._lims[1]), self.logits
        near = value + slope * value * (1 - value) * (0.5 + slope * (1 - 2 * value) / 6)
        mirrored = slope > 30  # where the exponential could overflow
        slope, value = ops.where(mirrored, -slope, slope).masked_fill(is_near, 1), ops.where(mirrored, 1 - value, value)
        far = (value * slope.expm1()).log1p() / slope
        return ops.where(is_near, near, ops.where(mirrored, 1 - far, far)).clamp(0, 1)

    def entropy(self) -> Tensor:
        return self._log_normalizer(self.logits) - self.logits * self.mean

    def _log_normalizer(self, logits: Tensor) -> Tensor:
        return logits / 2 + _near_or_far(logits, 0, lambda x: x.abs() / 2 + (-(-x.abs()).expm1() / x.abs()).log())
