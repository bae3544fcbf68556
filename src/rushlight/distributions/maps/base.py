"""The transform, its inverse, and chains of them."""

from __future__ import annotations

import copy
import math
import weakref
from collections.abc import Sequence
from typing import Any

from rushlight.core.tensor import Tensor
from rushlight.distributions import constraints
from rushlight.distributions.distribution import Shape
from rushlight.distributions.utils import _sum_rightmost


def widened(constraint: constraints.Constraint, event_dim: int) -> constraints.Constraint:
    """A constraint on events of at least `event_dim` dimensions."""
    extra = event_dim - constraint.event_dim
    return constraints.independent(constraint, extra) if extra > 0 else constraint


def _same(first: Any, second: Any) -> bool:
    if isinstance(first, Tensor) or isinstance(second, Tensor):
        return bool((first == second).all())
    return bool(first == second)


class Transform:
    """A map from `domain` to `codomain`. A subclass gives `_call`, `_inverse` and `log_abs_det_jacobian`.

    With `cache_size=1` the latest pair is remembered, so that undoing a sample is exact even where the map saturates.
    """

    bijective: Any = False
    domain: Any
    codomain: Any
    _settings: tuple[str, ...] | None = None  # the attributes that make two transforms of one class equal

    def __init__(self, cache_size: int = 0) -> None:
        if cache_size not in (0, 1):
            raise ValueError(f"cache_size must be 0 or 1, but got {cache_size}")
        self._cache_size = cache_size
        self._cached_x_y: tuple[Any, Any] = None, None
        self._inv: Any = None

    def __getstate__(self) -> dict[str, Any]:
        return {**vars(self), "_inv": None}

    @property
    def event_dim(self) -> int:
        """The number of dimensions that are mapped together."""
        if self.domain.event_dim != self.codomain.event_dim:
            raise ValueError("Please use either .domain.event_dim or .codomain.event_dim")
        return self.domain.event_dim

    @property
    def inv(self) -> Transform:
        """The inverse transform."""
        inverse = self._inv and self._inv()
        if inverse is None:
            inverse = self._inverted()
            self._inv = weakref.ref(inverse)
        return inverse

    def _inverted(self) -> Transform:
        return _InverseTransform(self)

    def _no_sign(self) -> Any:
        raise NotImplementedError(f"{type(self).__name__} has no sign")

    sign: Any = property(_no_sign, doc="1 where an elementwise map rises, and -1 where it falls.")

    def with_cache(self, cache_size: int = 1) -> Transform:
        """The same transform with another cache size."""
        if cache_size == self._cache_size:
            return self
        other = copy.copy(self)
        Transform.__init__(other, cache_size)
        other._cache_parts(cache_size)
        return other

    def _cache_parts(self, cache_size: int) -> None:
        """Give a cache size to the transforms that this one holds."""

    def __eq__(self, other: object) -> bool:
        if self is other or self._settings is None or type(self) is not type(other):
            return self is other
        return all(_same(getattr(self, name), getattr(other, name)) for name in self._settings)

    def __call__(self, x: Tensor) -> Tensor:
        cached_x, y = self._cached_x_y
        if x is not cached_x:
            y = self._call(x)
            self._cached_x_y = (x, y) if self._cache_size else (None, None)
        return y

    def _inv_call(self, y: Tensor) -> Tensor:
        x, cached_y = self._cached_x_y
        if y is not cached_y:
            x = self._inverse(y)
            self._cached_x_y = (x, y) if self._cache_size else (None, None)
        return x

    def _call(self, x: Tensor) -> Tensor:
        raise NotImplementedError

    def _inverse(self, y: Tensor) -> Tensor:
        raise NotImplementedError

    def log_abs_det_jacobian(self, x: Tensor, y: Tensor) -> Tensor:
        """log |det dy/dx| for each event, where `y` is the image of `x`."""
        raise NotImplementedError(f"{type(self).__name__} does not implement log_abs_det_jacobian()")

    def forward_shape(self, shape: Shape) -> Shape:
        """The shape of the image of a tensor of this shape."""
        return shape

    def inverse_shape(self, shape: Shape) -> Shape:
        """The shape of a tensor whose image has this shape."""
        return shape

    def __repr__(self) -> str:
        return f"{type(self).__name__}()"


class _InverseTransform(Transform):
    _settings = ("_original",)

    def __init__(self, transform: Transform) -> None:
        super().__init__(transform._cache_size)
        self._original = transform

    domain = property(lambda self: self._original.codomain)
    codomain = property(lambda self: self._original.domain)
    bijective = property(lambda self: self._original.bijective)
    sign = property(lambda self: self._original.sign)

    def _inverted(self) -> Transform:
        return self._original

    def with_cache(self, cache_size: int = 1) -> Transform:
        return self._original.with_cache(cache_size).inv

    def __call__(self, x: Tensor) -> Tensor:
        return self._original._inv_call(x)

    def log_abs_det_jacobian(self, x: Tensor, y: Tensor) -> Tensor:
        return -self._original.log_abs_det_jacobian(y, x)

    def forward_shape(self, shape: Shape) -> Shape:
        return self._original.inverse_shape(shape)

    def inverse_shape(self, shape: Shape) -> Shape:
        return self._original.forward_shape(shape)

    def __repr__(self) -> str:
        return f"_InverseTransform({self._original})"


class ComposeTransform(Transform):
    """Applies `parts` one after another."""

    _settings = ("parts",)

    def __init__(self, parts: Sequence[Transform], cache_size: int = 0) -> None:
        super().__init__(cache_size)
        self.parts = list(parts)
        if cache_size:
            self._cache_parts(cache_size)

    def _cache_parts(self, cache_size: int) -> None:
        self.parts = [part.with_cache(cache_size) for part in self.parts]

    bijective = property(lambda self: all(part.bijective for part in self.parts))
    sign = property(lambda self: math.prod(part.sign for part in self.parts))

    @property
    def domain(self) -> constraints.Constraint:
        event_dim = 0
        for part in reversed(self.parts):
            event_dim = part.domain.event_dim + max(0, event_dim - part.codomain.event_dim)
        return widened(self.parts[0].domain if self.parts else constraints.real, event_dim)

    @property
    def codomain(self) -> constraints.Constraint:
        return self.inv.domain

    def _inverted(self) -> Transform:
        inverse = ComposeTransform([part.inv for part in reversed(self.parts)])
        inverse._inv = weakref.ref(self)
        return inverse

    def __call__(self, x: Tensor) -> Tensor:
        for part in self.parts:
            x = part(x)
        return x

    def log_abs_det_jacobian(self, x: Tensor, y: Tensor) -> Tensor:
        terms, event_dim = [], self.domain.event_dim
        for number, part in enumerate(self.parts, 1):
            image = y if number == len(self.parts) else part(x)
            terms.append(_sum_rightmost(part.log_abs_det_jacobian(x, image), event_dim - part.domain.event_dim))
            x, event_dim = image, event_dim + part.codomain.event_dim - part.domain.event_dim
        return sum(terms[1:], terms[0]) if terms else x.new_zeros(x.shape)

    def forward_shape(self, shape: Shape) -> Shape:
        for part in self.parts:
            shape = part.forward_shape(shape)
        return shape

    def inverse_shape(self, shape: Shape) -> Shape:
        return self.inv.forward_shape(shape)

    def __repr__(self) -> str:
        return "ComposeTransform(\n    " + ",\n    ".join(map(repr, self.parts)) + "\n)"


identity_transform = ComposeTransform([])
