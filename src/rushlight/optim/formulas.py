"""What an update is written with: a formula for one element, applied in one pass over a parameter and its state."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any, TypeAlias

from rushlight import ops
from rushlight.codegen import Value, fma
from rushlight.core.tensor import Tensor
from rushlight.ops.base import Update

Values: TypeAlias = list[Value]


def rule(writes: int) -> Callable[[Callable[..., Any]], Callable[..., None]]:
    """Make an `Update` of a formula. A complex number's two parts are optimized as separate real parameters."""

    def decorate(formula: Callable[..., Any]) -> Callable[..., None]:
        update = Update(formula.__name__.lstrip("_"), formula, writes)

        def apply(*operands: Any, **flags: bool) -> None:
            if operands[0]._layout.dtype.is_complex:
                operands = tuple(ops.view_as_real(each) if isinstance(each, Tensor) else each for each in operands)
            update(*operands, **flags)

        return apply

    return decorate


def update_entries(
    update: Callable[..., None], written: Sequence[Tensor], gradient: Tensor, *settings: Any, **flags: bool
) -> None:
    """Apply a rule to a parameter and its state only where a sparse gradient has entries."""
    gradient = gradient.to_sparse().coalesce()
    places = tuple(gradient._indices().unbind())
    parts = [each[places] for each in written]
    update(*parts, gradient._values(), *settings, **flags)
    for whole, part in zip(written, parts):
        whole.index_put_(places, part)


def slope(parameter: Value, gradient: Value, decay: Value | None, maximize: bool) -> Value:
    """The gradient of what is minimized, L2 penalty included."""
    gradient = -gradient if maximize else gradient
    return gradient if decay is None else fma(parameter, decay, gradient)


def blend(average: Value, value: Value, share: Value) -> Value:
    """A running average after it takes in a share of one more value."""
    return fma(value - average, share, average)


def blend_square(average: Value, value: Value, keep: Value, share: Value) -> Value:
    """A running average of squares. Both weights are given, as `1 - keep` would lose digits in float32."""
    return fma(share * value, value, average * keep)


def present(*values: Value | None) -> Values:
    return [value for value in values if value is not None]
