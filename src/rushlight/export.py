"""`Dim`, which marks the sizes that `onnx.export` leaves dynamic."""

from __future__ import annotations

import enum
from typing import Any

__all__ = ["Dim", "dims"]


class _Hint(enum.Enum):
    AUTO = enum.auto()
    DYNAMIC = enum.auto()
    STATIC = enum.auto()

    def __call__(self, min: int | None = None, max: int | None = None) -> Dim:
        return Dim("", min=min, max=max, hint=self)


class Dim:
    """A dynamic size. Dimensions that share one are equal, and `2 * dim + 1` is a size that follows another.

    `Dim.DYNAMIC` is one with no name, `Dim.AUTO` one that is dynamic only if the model allows, and `Dim.STATIC` none.
    """

    AUTO, DYNAMIC, STATIC = _Hint.AUTO, _Hint.DYNAMIC, _Hint.STATIC

    def __init__(self, name: str, *, min: int | None = None, max: int | None = None, hint: Any = None) -> None:
        if not (hint or name.isidentifier()):
            raise ValueError(f"Dim(): the name must be an identifier, but got {name!r}")
        if max is not None and max <= (min or 0):
            raise ValueError(f"Dim(): max must be above min, but got {max} and {min or 0}")
        self.__name__, self.min, self.max, self.hint = name, min, max, hint
        self.root, self.scale, self.offset = self, 1, 0

    def _derived(self, scale: Any, offset: Any) -> Dim:
        if not (isinstance(scale, int) and isinstance(offset, int) and scale > 0):
            raise NotImplementedError("a Dim can only be multiplied by a positive integer, or have an integer added")
        derived = Dim(self.root.__name__)
        derived.root, derived.scale, derived.offset = self.root, self.scale * scale, self.offset * scale + offset
        return derived

    def __add__(self, other: int) -> Dim:
        return self._derived(1, other)

    def __sub__(self, other: int) -> Dim:
        return self._derived(1, -other)

    def __mul__(self, other: int) -> Dim:
        return self._derived(other, 0)

    __radd__, __rmul__ = __add__, __mul__

    def __repr__(self) -> str:
        return f"{self.scale}*" * (self.scale != 1) + self.__name__ + f"{self.offset:+}" * bool(self.offset)


def dims(*names: str, min: int | None = None, max: int | None = None) -> tuple[Dim, ...]:
    """A `Dim` for each name."""
    return tuple(Dim(name, min=min, max=max) for name in names)
