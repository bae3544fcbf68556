"""Transforms that regroup dimensions, or apply other transforms to parts of a tensor."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

from rushlight import ops
from rushlight.core.tensor import Tensor
from rushlight.distributions import constraints
from rushlight.distributions.distribution import Shape
from rushlight.distributions.maps.base import Transform
from rushlight.distributions.utils import _sum_rightmost
from rushlight.runtime.layouts import Size


class IndependentTransform(Transform):
    """Another transform, with its last `reinterpreted_batch_ndims` batch dimensions counted in the event."""

    def __init__(self, base_transform: Transform, reinterpreted_batch_ndims: int, cache_size: int = 0) -> None:
        super().__init__(cache_size)
        self.base_transform, self.reinterpreted_batch_ndims = base_transform, reinterpreted_batch_ndims
        self._cache_parts(cache_size)

    def _cache_parts(self, cache_size: int) -> None:
        self.base_transform = self.base_transform.with_cache(cache_size)

    domain = property(lambda self: constraints.independent(self.base_transform.domain, self.reinterpreted_batch_ndims))
    codomain = property(
        lambda self: constraints.independent(self.base_transform.codomain, self.reinterpreted_batch_ndims)
    )
    bijective = property(lambda self: self.base_transform.bijective)
    sign = property(lambda self: self.base_transform.sign)

    def _call(self, x: Tensor) -> Tensor:
        if x.ndim < self.domain.event_dim:
            raise ValueError(f"Too few dimensions on input: expected {self.domain.event_dim}, but got {x.ndim}")
        return self.base_transform(x)

    def _inverse(self, y: Tensor) -> Tensor:
        return IndependentTransform(self.base_transform.inv, self.reinterpreted_batch_ndims, self._cache_size)(y)

    def log_abs_det_jacobian(self, x: Tensor, y: Tensor) -> Tensor:
        return _sum_rightmost(self.base_transform.log_abs_det_jacobian(x, y), self.reinterpreted_batch_ndims)

    def forward_shape(self, shape: Shape) -> Shape:
        return self.base_transform.forward_shape(shape)

    def inverse_shape(self, shape: Shape) -> Shape:
        return self.base_transform.inverse_shape(shape)

    def __repr__(self) -> str:
        return f"IndependentTransform({self.base_transform}, {self.reinterpreted_batch_ndims})"


def _with_ending(shape: Shape, old: Size, new: Shape) -> Size:
    if len(shape) < len(old) or tuple(shape[len(shape) - len(old) :]) != old:
        raise ValueError(f"Shape mismatch: expected {list(shape)} to end in {list(old)}")
    return Size((*shape[: len(shape) - len(old)], *new))


class ReshapeTransform(Transform):
    """Reshapes events from `in_shape` to `out_shape`."""

    bijective = True

    def __init__(self, in_shape: Shape, out_shape: Shape, cache_size: int = 0) -> None:
        super().__init__(cache_size)
        self.in_shape, self.out_shape = Size(in_shape), Size(out_shape)
        if self.in_shape.numel() != self.out_shape.numel():
            raise ValueError(f"in_shape {list(in_shape)} and out_shape {list(out_shape)} differ in number of elements")
        self.domain, self.codomain = (
            constraints.independent(constraints.real, len(each)) for each in (in_shape, out_shape)
        )

    def _call(self, x: Tensor) -> Tensor:
        return x.reshape(self.forward_shape(x.shape))

    def _inverse(self, y: Tensor) -> Tensor:
        return y.reshape(self.inverse_shape(y.shape))

    def log_abs_det_jacobian(self, x: Tensor, y: Tensor) -> Tensor:
        return x.new_zeros(_with_ending(x.shape, self.in_shape, ()))

    def forward_shape(self, shape: Shape) -> Shape:
        return _with_ending(shape, self.in_shape, self.out_shape)

    def inverse_shape(self, shape: Shape) -> Shape:
        return _with_ending(shape, self.out_shape, self.in_shape)


class StackTransform(Transform):
    """Applies one of `tseq` to each slice along `dim`."""

    _join = staticmethod(ops.stack)

    def __init__(self, tseq: Sequence[Transform], dim: int = 0, cache_size: int = 0) -> None:
        super().__init__(cache_size)
        self.transforms, self.dim = list(tseq), dim
        if cache_size:
            self._cache_parts(cache_size)

    def _cache_parts(self, cache_size: int) -> None:
        self.transforms = [each.with_cache(cache_size) for each in self.transforms]

    bijective = property(lambda self: all(each.bijective for each in self.transforms))
    domain = property(lambda self: self._constraint([each.domain for each in self.transforms]))
    codomain = property(lambda self: self._constraint([each.codomain for each in self.transforms]))

    def _constraint(self, parts: Sequence[constraints.Constraint]) -> constraints.Constraint:
        return constraints.stack(parts, self.dim)

    def _split(self, whole: Tensor) -> Sequence[Tensor]:
        return whole.unbind(self.dim)

    def _parts(self, *tensors: Tensor) -> Any:
        return zip(self.transforms, *map(self._split, tensors), strict=True)

    def _call(self, x: Tensor) -> Tensor:
        return self._join([transform(part) for transform, part in self._parts(x)], self.dim)

    def _inverse(self, y: Tensor) -> Tensor:
        return self._join([transform.inv(part) for transform, part in self._parts(y)], self.dim)

    def log_abs_det_jacobian(self, x: Tensor, y: Tensor) -> Tensor:
        terms = [transform.log_abs_det_jacobian(*pair) for transform, *pair in self._parts(x, y)]
        return ops.stack(terms, self.dim)


class CatTransform(StackTransform):
    """Applies one of `tseq` to each run of `lengths` along `dim`."""

    _join = staticmethod(ops.cat)
    length = property(lambda self: sum(self.lengths), doc="The size of the dimension that is cut up.")

    def __init__(
        self, tseq: Sequence[Transform], dim: int = 0, lengths: Sequence[int] | None = None, cache_size: int = 0
    ) -> None:
        super().__init__(tseq, dim, cache_size)
        self.lengths = [1] * len(self.transforms) if lengths is None else list(lengths)

    def _constraint(self, parts: Sequence[constraints.Constraint]) -> constraints.Constraint:
        return constraints.cat(parts, self.dim, self.lengths)

    def _split(self, whole: Tensor) -> Sequence[Tensor]:
        return whole.split(self.lengths, self.dim)

    def log_abs_det_jacobian(self, x: Tensor, y: Tensor) -> Tensor:
        terms = [
            _sum_rightmost(transform.log_abs_det_jacobian(*pair), self.event_dim - transform.event_dim)
            for transform, *pair in self._parts(x, y)
        ]
        dim = self.dim % x.ndim - x.ndim + self.event_dim
        return ops.cat(terms, dim) if dim < 0 else sum(terms[1:], terms[0])
