"""What the transform classes share. Random choices come from the global generator, so `manual_seed` fixes them."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from typing import Any

import rushlight
from rushlight import nn


class Transform(nn.Module):
    """A step whose `repr` shows its settings."""

    def extra_repr(self) -> str:
        settings = {name: value for name, value in vars(self).items() if name[0] != "_" and name != "training"}
        return ", ".join(f"{name}={getattr(value, 'value', value)}" for name, value in settings.items())


class Chance(Transform):
    """A step that is taken with probability `p`."""

    def __init__(self, p: float = 0.5) -> None:
        super().__init__()
        if not 0 <= p <= 1:
            raise ValueError(f"{type(self).__name__}: p must lie in [0, 1], but is {p}")
        self.p = p

    def forward(self, img: Any) -> Any:
        return self._change(img) if rushlight.rand(1, device="cpu").item() < self.p else img

    def _change(self, image: Any) -> Any:
        raise NotImplementedError


def uniform(low: float, high: float) -> float:
    return rushlight.empty(1, device="cpu").uniform_(low, high).item()


def integer(low: int, high: int) -> int:
    """A whole number from `low` to `high`, both included."""
    return int(rushlight.randint(low, high + 1, (1,), device="cpu"))


def as_range(value: float | Sequence[float], name: str, middle: float = 0) -> tuple[float, float]:
    """(least, most), given as such or as the greatest distance from `middle`."""
    bounds = list(value) if isinstance(value, Iterable) else [middle - value, middle + value]
    if len(bounds) != 2 or bounds[0] > bounds[1]:
        raise ValueError(f"{name} must be a number that is not negative, or (least, most), but is {value}")
    return float(bounds[0]), float(bounds[1])
