"""What planning a reduction comes to on any device."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any

from rushlight.codegen import Value
from rushlight.kernels.formulas import Described, Formula, State
from rushlight.runtime.launch import Run
from rushlight.runtime.layouts import Layout, Shape, dense_strides, memory_order
from rushlight.runtime.storage import Storage


def strides_and_order(
    formula: Formula, operands: Sequence[Described], shape: Sequence[int], dims: Sequence[int]
) -> tuple[list[Shape], list[int]]:
    """The strides of each operand and of the position, if it is taken, and the dimensions' order in memory."""
    read = [each.strides_for(shape) if isinstance(each, Layout) else (0,) * len(shape) for each in operands]
    order = memory_order(shape, read)
    if formula.takes_position:
        numbering = dense_strides([size if dim in dims else 1 for dim, size in enumerate(shape)], range(len(shape)))
        read.append(tuple(stride if dim in dims else 0 for dim, stride in enumerate(numbering)))
    return read, order


def _states(*states: Value) -> State:
    return states


def folding_parts(first: Run, outputs: int, states: Sequence[Layout], parts: int, plan: Callable[..., Run]) -> Run:
    """Follow a run that writes the `states` of some parts with one that folds them, as `plan` makes it."""
    stacked = [each.viewed((parts, *each.shape), (each.numel, *each.strides)) for each in states]
    formula = Formula(_states, tuple(each.dtype.element for each in states))
    second = plan(formula=formula, operands=stacked, shape=stacked[0].shape, dims=[0], may_split=False)

    def run(*arguments: Any) -> int | None:
        buffers = [Storage.on(each.device, each.nbytes) for each in stacked]
        addresses = [buffer.address for buffer in buffers]
        return first(*addresses, *arguments[outputs:]) or second(*arguments[:outputs], *addresses)

    return run
