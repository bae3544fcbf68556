"""Transforms from unconstrained numbers onto a constraint's set.

`biject_to` gives one with an inverse and a Jacobian. `transform_to` may use more inputs, and is better conditioned.
"""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

from rushlight.distributions import constraints, transforms
from rushlight.distributions.constraints import Constraint
from rushlight.distributions.transforms import AffineTransform, ComposeTransform, ExpTransform, Transform

__all__ = ["ConstraintRegistry", "biject_to", "transform_to"]


class ConstraintRegistry:
    """Finds a transform by the class of a constraint."""

    def __init__(self) -> None:
        self._registry: dict[type, Callable[[Any], Transform]] = {}

    def register(self, constraint: Constraint | type[Constraint], factory: Any = None) -> Any:
        """Make `factory(constraint)` the transform for a class of constraints. Without `factory`, a decorator."""
        if factory is None:
            return lambda factory: self.register(constraint, factory)
        kind = type(constraint) if isinstance(constraint, Constraint) else constraint
        if not (isinstance(kind, type) and issubclass(kind, Constraint)):
            raise TypeError(f"Expected a Constraint subclass or instance, but got {constraint}")
        self._registry[kind] = factory
        return factory

    def __call__(self, constraint: Constraint) -> Transform:
        if type(constraint) not in self._registry:
            raise NotImplementedError(f"Cannot transform {type(constraint).__name__} constraints")
        return self._registry[type(constraint)](constraint)


def _onto_interval(interval: Any) -> Transform:
    low, high = interval.lower_bound, interval.upper_bound
    if isinstance(low, (int, float)) and isinstance(high, (int, float)) and (low, high) == (0, 1):
        return transforms.SigmoidTransform()
    return ComposeTransform([transforms.SigmoidTransform(), AffineTransform(low, high - low)])


def _standard_registry() -> ConstraintRegistry:
    find = ConstraintRegistry()
    find.register(constraints.real, lambda _: transforms.identity_transform)
    find.register(constraints.corr_cholesky, lambda _: transforms.CorrCholeskyTransform())
    for above in (constraints.greater_than, constraints.greater_than_eq):
        find.register(above, lambda c: ComposeTransform([ExpTransform(), AffineTransform(c.lower_bound, 1)]))
    find.register(
        constraints.less_than, lambda c: ComposeTransform([ExpTransform(), AffineTransform(c.upper_bound, -1)])
    )
    find.register(constraints.interval, _onto_interval)
    find.register(constraints.half_open_interval, _onto_interval)
    find.register(
        constraints.independent,
        lambda c: transforms.IndependentTransform(find(c.base_constraint), c.reinterpreted_batch_ndims),
    )
    find.register(constraints.cat, lambda c: transforms.CatTransform([*map(find, c.cseq)], c.dim, c.lengths))
    find.register(constraints.stack, lambda c: transforms.StackTransform([*map(find, c.cseq)], c.dim))
    return find


biject_to, transform_to = _standard_registry(), _standard_registry()
biject_to.register(constraints.simplex, lambda _: transforms.StickBreakingTransform())
transform_to.register(constraints.simplex, lambda _: transforms.SoftmaxTransform())
transform_to.register(constraints.lower_cholesky, lambda _: transforms.LowerCholeskyTransform())
transform_to.register(constraints.positive_definite, lambda _: transforms.PositiveDefiniteTransform())
transform_to.register(constraints.positive_semidefinite, lambda _: transforms.PositiveDefiniteTransform())
