"""Transforms made of other transforms."""

from __future__ import annotations

import random
from collections.abc import Callable, Iterable, Sequence
from typing import Any, TypeAlias

from rushlight.vision.transforms.base import Chance

__all__ = ["Compose", "Lambda", "RandomApply", "RandomChoice", "RandomOrder"]

Step: TypeAlias = Callable[..., Any]


def _in_turn(steps: Iterable[Step], image: Any) -> Any:
    for step in steps:
        image = step(image)
    return image


class _Several:
    def __init__(self, transforms: Sequence[Step]) -> None:
        self.transforms = transforms

    def __repr__(self) -> str:
        return "\n    ".join([f"{type(self).__name__}(", *map(repr, self.transforms)]) + "\n)"


class Compose(_Several):
    """Applies each transform in turn."""

    def __call__(self, img: Any) -> Any:
        return _in_turn(self.transforms, img)


class RandomOrder(_Several):
    """Applies each transform, in an order that Python's `random` shuffles."""

    def __call__(self, img: Any) -> Any:
        random.shuffle(steps := list(self.transforms))
        return _in_turn(steps, img)


class RandomChoice(_Several):
    """Applies one transform, which Python's `random` picks with the weights `p`."""

    def __init__(self, transforms: Sequence[Step], p: Sequence[float] | None = None) -> None:
        super().__init__(transforms)
        self.p = p

    def __call__(self, *args: Any) -> Any:
        return random.choices(self.transforms, self.p)[0](*args)


class RandomApply(Chance):
    """With probability `p`, applies each transform in turn."""

    def __init__(self, transforms: Iterable[Step], p: float = 0.5) -> None:
        super().__init__(p)
        self.transforms = transforms

    def _change(self, image: Any) -> Any:
        return _in_turn(self.transforms, image)


class Lambda:
    """A function as a transform."""

    def __init__(self, lambd: Step) -> None:
        if not callable(lambd):
            raise TypeError(f"Lambda needs a function, not {type(lambd).__name__}")
        self.lambd = lambd

    def __call__(self, img: Any) -> Any:
        return self.lambd(img)

    def __repr__(self) -> str:
        return "Lambda()"
