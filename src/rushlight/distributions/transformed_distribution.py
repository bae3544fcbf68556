"""Distributions made by transforming the samples of another."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

from rushlight.core.modes import no_grad
from rushlight.core.tensor import Tensor
from rushlight.distributions import constraints
from rushlight.distributions.bases import borrowed
from rushlight.distributions.distribution import Distribution, Shape
from rushlight.distributions.independent import Independent
from rushlight.distributions.maps.base import widened
from rushlight.distributions.transforms import ComposeTransform, Transform
from rushlight.distributions.utils import _sum_rightmost


class TransformedDistribution(Distribution):
    """The distribution of `base_distribution`'s samples after each of `transforms` in turn."""

    arg_constraints: dict[str, constraints.Constraint] = {}
    has_rsample = borrowed("base_dist", "has_rsample")
    _batched: tuple[str, ...] = ("base_dist",)
    _shared: tuple[str, ...] = ("transforms",)
    base_dist: Any

    def __init__(
        self,
        base_distribution: Distribution,
        transforms: Transform | Sequence[Transform],
        validate_args: bool | None = None,
    ) -> None:
        self.transforms = list(transforms) if isinstance(transforms, Sequence) else [transforms]
        if not all(isinstance(each, Transform) for each in self.transforms):
            raise ValueError(f"transforms must be a Transform or a list of them, but got {transforms}")
        base, whole = base_distribution, ComposeTransform(self.transforms)
        taken, base_shape = whole.domain.event_dim, base._extended_shape()
        if len(base_shape) < taken:
            raise ValueError(f"the transforms need {taken} dimensions, but the base has shape {list(base_shape)}")
        shape = whole.forward_shape(base_shape)
        needed = tuple(whole.inverse_shape(shape))
        if needed != base_shape:
            base = base.expand(needed[: len(needed) - len(base.event_shape)])
        self.base_dist = Independent(base, taken - len(base.event_shape)) if taken > len(base.event_shape) else base
        batch_dims = len(self.base_dist.batch_shape)
        super().__init__(shape[:batch_dims], shape[batch_dims:], validate_args)

    @constraints.dependent_property
    def support(self) -> constraints.Constraint:
        return (
            widened(self.transforms[-1].codomain, len(self.event_shape)) if self.transforms else self.base_dist.support
        )

    def sample(self, sample_shape: Shape = ()) -> Tensor:
        with no_grad():
            return ComposeTransform(self.transforms)(self.base_dist.sample(sample_shape))

    def rsample(self, sample_shape: Shape = ()) -> Tensor:
        return ComposeTransform(self.transforms)(self.base_dist.rsample(sample_shape))

    def _log_prob(self, value: Tensor) -> Tensor:
        stretch: Tensor | float = 0.0
        event_dim = len(self.event_shape)
        for transform in reversed(self.transforms):
            image, value = value, transform.inv(value)
            event_dim += transform.domain.event_dim - transform.codomain.event_dim
            term = transform.log_abs_det_jacobian(value, image)
            stretch = _sum_rightmost(term, event_dim - transform.domain.event_dim) + stretch
        return self.base_dist.log_prob(value) - stretch

    def _mirrored(self, probability: Tensor) -> Tensor:
        """Falling transforms exchange the tails."""
        sign = ComposeTransform(self.transforms).sign
        return sign * probability + (1 - sign) / 2

    def cdf(self, value: Tensor) -> Tensor:
        return self._mirrored(self.base_dist.cdf(ComposeTransform(self.transforms).inv(value)))

    def icdf(self, value: Tensor) -> Tensor:
        return ComposeTransform(self.transforms)(self.base_dist.icdf(self._mirrored(value)))
