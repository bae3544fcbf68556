"""Giving a kernel its operands in a layout or dtype other than the one they have."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

from rushlight.kernels.cpu import copy, reduce
from rushlight.kernels.formulas import SUM, Formula, unchanged
from rushlight.runtime import dtypes
from rushlight.runtime.launch import Run
from rushlight.runtime.layouts import Layout
from rushlight.runtime.storage import Storage


def computed(dtype: dtypes.dtype) -> dtypes.dtype:
    """The dtype that the heavy kernels work in: at least 32 bits wide."""
    return dtype if dtype.itemsize >= 4 else dtypes.float32 if dtype.is_floating_point else dtypes.int32


def through_copies(run: Run, given: Sequence[Any], wanted: Sequence[Any], outputs: int = 1) -> Run:
    """Adapt a run that takes the `wanted` layouts (its outputs first) to arguments that have the `given` ones."""
    changes = [
        (number, other.nbytes, copy.plan(own, other) if number < outputs else copy.plan(other, own))
        for number, (own, other) in enumerate(zip(given, wanted, strict=True))
        if isinstance(own, Layout) and other.numel and not _interchangeable(own, other)
    ]
    if not changes:
        return run

    def adapted(*arguments: Any) -> int | None:
        passed, buffers = list(arguments), [Storage(nbytes) for _, nbytes, _ in changes]
        for (number, _, move), buffer in zip(changes, buffers):
            passed[number] = buffer.address
            if number >= outputs:
                move(buffer.address, arguments[number])
        status = run(*passed)
        for number, _, move in changes:
            if number < outputs:
                move(arguments[number], passed[number])
        return status

    return adapted


def summing_parts(run: Run, position: int, total: Layout, parts: int) -> Run:
    """Adapt a run that writes several parts of one dense result, one after another, to give their sum."""
    stacked = total.new((parts, total.numel), computed(total.dtype))
    formula = Formula(unchanged, (stacked.dtype.element,))
    add = reduce.plan(formula, SUM, [total.new((1, total.numel))], [stacked], stacked.shape, [0])

    def summing(*arguments: Any) -> int | None:
        buffer = Storage(stacked.nbytes)
        status = run(*arguments[:position], buffer.address, *arguments[position + 1 :])
        return status or add(arguments[position], buffer.address)

    return summing


def _interchangeable(first: Layout, second: Layout) -> bool:
    return first.dtype is second.dtype and first.strides_for(second.shape) == second.strides_for(second.shape)
