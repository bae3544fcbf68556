"""What an operator tells the generated kernels of any device: the mathematics of one element, and nothing else."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any, NamedTuple, TypeAlias

from rushlight.codegen import Type, Value, float64, int64, select
from rushlight.codegen.types import complex128
from rushlight.runtime.layouts import Layout, collapse

# What a plan knows of an operand: a tensor's layout, a number's Python type, or None for an absent one.
Described: TypeAlias = Layout | type | None
State: TypeAlias = Sequence[Value]


class Formula(NamedTuple):
    """A function from one element of each operand to one of each output.

    `types` are what the operands are converted to first. `constants` are passed to it as keywords. If it has a
    keyword-only parameter `position`, that is the element's row-major index.
    """

    function: Callable[..., Any]
    types: tuple[Type, ...]
    constants: tuple[tuple[str, Any], ...] = ()
    folds: Type | None = None  # what a reduction takes its elements to be, if not of the first operand's type

    @property
    def folded_type(self) -> Type:
        return (self.folds or self.types[0]).computed

    @property
    def takes_position(self) -> bool:
        code = self.function.__code__
        return "position" in code.co_varnames[code.co_argcount : code.co_argcount + code.co_kwonlyargcount]

    def __call__(self, elements: Sequence[Value | None]) -> State:
        """Apply to the operands' elements, which the position follows if it is taken."""
        converted = [None if element is None else element.to(type) for element, type in zip(elements, self.types)]
        position = {"position": elements[-1]} if self.takes_position else {}
        result = self.function(*converted, **position, **dict(self.constants))
        return result if isinstance(result, (tuple, list)) else (result,)


class Fold(NamedTuple):
    """How a reduction combines elements. Its state is a few values, such as a maximum and its position.

    `initial` gives each one's neutral number and type, from the type of the elements. `merge` must not depend on the
    order in which states meet, beyond rounding. `finish` turns the state and the element count into the outputs.
    """

    initial: Callable[[Type], Sequence[tuple[float, Type]]]
    merge: Callable[[State, State], State]
    finish: Callable[[State, Value], State] = lambda state, count: state


def unchanged(value: Value) -> Value:
    return value


def within_band(value: Value, lowest: Value, highest: Value, *, position: Value) -> Value:
    return select((position >= lowest) & (position <= highest), value, 0)


def _wide_zero(type: Type) -> list[tuple[float, Type]]:
    """Sums run in 64 bits: a float32 running sum would stop growing at 2**24, and memory is the limit anyway."""
    return [(0, complex128 if type.is_complex else float64 if type.is_float else int64)]


SUM = Fold(_wide_zero, lambda first, second: [first[0] + second[0]])


class Stage(NamedTuple):
    """One of several formulas that a row passes through, with the fold of its results along the row, if any.

    `layouts` has its outputs and then its operands, each with the stage's shape. `private` marks those that need
    exist only for the current row.
    """

    formula: Formula
    fold: Fold | None
    layouts: Sequence[Described]
    private: tuple[bool, ...]


def period_of(operand: Layout, result: Layout) -> tuple[int, int] | None:
    """`(repeats, count)`, if element `n` in a packed result's memory meets the operand's `n // repeats % count`."""
    axes = collapse(result.shape, [operand.strides_for(result.shape)], result.order())
    repeats = axes.pop(0).size if axes[0].strides == (0,) else 1
    if not axes:
        return repeats, 1
    return (repeats, axes[0].size) if [each.strides for each in axes] in ([(1,)], [(1,), (0,)]) else None


class Window(NamedTuple):
    """How a convolution's filter moves, by spatial dimension."""

    stride: tuple[int, ...]
    padding: tuple[int, ...]
    dilation: tuple[int, ...]
    groups: int
