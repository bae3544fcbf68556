"""What a kernel that takes rows through several stages is compiled for, on any device."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any, NamedTuple

from rushlight.kernels.formulas import Fold, Formula, Stage
from rushlight.kernels.operands import POSITION, Stream
from rushlight.runtime.layouts import Axis, Layout, dense_strides


class Code(NamedTuple):
    """What of a stage is fixed when compiling. A `single` stage has rows of one element."""

    formula: Formula
    fold: Fold | None
    streams: tuple[Stream, ...]
    private: tuple[bool, ...]
    single: bool


def describe_stages(stages: Sequence[Stage]) -> tuple[tuple[Code, ...], list[Stream], list[Sequence[int]], list[int]]:
    """The stages' code, the streams of the run's arguments, every port's strides, and each stage's row length."""
    outer = stages[0].layouts[0].shape[:-1]  # type: ignore[union-attr]
    strides: list[Sequence[int]] = []
    codes, lengths, passed = [], [], list[Stream]()
    for formula, fold, layouts, private in stages:
        shape: Any = layouts[0].shape  # type: ignore[union-attr]
        own = [each.strides if isinstance(each, Layout) else (0,) * len(shape) for each in layouts]
        outputs, row = len(layouts) - len(formula.types), Axis(shape[-1], tuple(each[-1] for each in own))
        wanted = [*(each.dtype.element for each in layouts[:outputs]), *formula.types]  # type: ignore[union-attr]
        streams = [Stream.of(each, row, number, type) for number, (each, type) in enumerate(zip(layouts, wanted))]
        if fold is not None:
            streams[:outputs] = [Stream(each.type, "contiguous") for each in streams[:outputs]]
        passed += streams
        if formula.takes_position:
            own.append(dense_strides(shape, range(len(shape))) if fold is None else (*[0] * len(outer), 1))
            streams, private = [*streams, POSITION], (*private, False)
        strides += own
        codes.append(Code(formula, fold, tuple(streams), private, shape[-1] == 1))
        lengths.append(shape[-1])
    return tuple(codes), passed, strides, lengths
