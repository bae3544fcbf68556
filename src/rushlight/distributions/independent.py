"""Batches read as events."""

from __future__ import annotations

from types import GenericAlias
from typing import Any

from rushlight.core.tensor import Tensor
from rushlight.distributions import constraints
from rushlight.distributions.bases import borrowed
from rushlight.distributions.distribution import Distribution, Shape
from rushlight.distributions.maps.base import widened
from rushlight.distributions.utils import _sum_rightmost


class Independent(Distribution):
    """Makes one event of the last `reinterpreted_batch_ndims` batch dimensions, so that `log_prob` sums over them."""

    arg_constraints: dict[str, constraints.Constraint] = {}
    has_rsample = borrowed("base_dist", "has_rsample")
    has_enumerate_support = property(
        lambda self: not self.reinterpreted_batch_ndims and self.base_dist.has_enumerate_support
    )
    mean, mode, variance = (borrowed("base_dist", name) for name in ("mean", "mode", "variance"))
    _batched, _shared = ("base_dist",), ("reinterpreted_batch_ndims",)
    __class_getitem__: Any = classmethod(GenericAlias)

    def __init__(
        self, base_distribution: Distribution, reinterpreted_batch_ndims: int, validate_args: bool | None = None
    ) -> None:
        batch, event = base_distribution.batch_shape, base_distribution.event_shape
        if not 0 <= reinterpreted_batch_ndims <= len(batch):
            raise ValueError(f"cannot reinterpret {reinterpreted_batch_ndims} dimensions of batch shape {list(batch)}")
        self.base_dist, self.reinterpreted_batch_ndims = base_distribution, reinterpreted_batch_ndims
        kept = len(batch) - reinterpreted_batch_ndims
        super().__init__(batch[:kept], batch[kept:] + event, validate_args)

    @constraints.dependent_property
    def support(self) -> constraints.Constraint:
        return widened(self.base_dist.support, self.base_dist.support.event_dim + self.reinterpreted_batch_ndims)

    def sample(self, sample_shape: Shape = ()) -> Tensor:
        return self.base_dist.sample(sample_shape)

    def rsample(self, sample_shape: Shape = ()) -> Tensor:
        return self.base_dist.rsample(sample_shape)

    def log_prob(self, value: Tensor) -> Tensor:
        return _sum_rightmost(self.base_dist.log_prob(value), self.reinterpreted_batch_ndims)

    def entropy(self) -> Tensor:
        return _sum_rightmost(self.base_dist.entropy(), self.reinterpreted_batch_ndims)

    def enumerate_support(self, expand: bool = True) -> Tensor:
        if self.reinterpreted_batch_ndims:
            raise NotImplementedError("Enumeration over a Cartesian product is not implemented")
        return self.base_dist.enumerate_support(expand)

    def __repr__(self) -> str:
        return f"{type(self).__name__}({self.base_dist}, {self.reinterpreted_batch_ndims})"
