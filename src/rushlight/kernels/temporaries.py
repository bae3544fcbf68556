"""Giving a kernel its operands in a layout, dtype or device other than the one they have."""

from __future__ import annotations

import functools
from collections.abc import Sequence
from typing import Any

from rushlight.kernels import Kernels
from rushlight.kernels.formulas import SUM, Described, Formula, unchanged
from rushlight.runtime import devices, dtypes
from rushlight.runtime.cuda import transfers
from rushlight.runtime.launch import Run
from rushlight.runtime.layouts import Layout
from rushlight.runtime.storage import Storage


def computed(dtype: dtypes.dtype) -> dtypes.dtype:
    """The dtype that the heavy kernels work in: at least 32 bits wide."""
    return dtype if dtype.itemsize >= 4 else dtypes.float32 if dtype.is_floating_point else dtypes.int32


def plan_copy(target: Layout, source: Described) -> Run:
    """Copy a number, or a tensor from any device that broadcasts to the target."""
    if not isinstance(source, Layout) or source.device is target.device:
        return Kernels(target.device).copy.plan(target, source)
    if source.device is devices.cpu and source.numel == 1:
        return Kernels(target.device).copy.plan_from_host_element(target, source)
    # Bytes travel packed. Where there is a choice, the GPU is the side that converts them.
    packed = target.like() if target.device is devices.cpu and target.shape == source.shape else source.like()
    move = functools.partial(transfers.copy, target.device.index, source.device.index, packed.nbytes)
    arriving, leaving = packed.like(device=target.device), packed.like(device=source.device)
    return through_copies(move, [target, source], [arriving, leaving])


def through_copies(run: Run, given: Sequence[Any], wanted: Sequence[Any], outputs: int = 1) -> Run:
    """Adapt a run that takes the `wanted` layouts (its outputs first) to arguments that have the `given` ones."""
    changes = [
        (number, other, plan_copy(own, other) if number < outputs else plan_copy(other, own))
        for number, (own, other) in enumerate(zip(given, wanted, strict=True))
        if isinstance(own, Layout) and other.numel and not _interchangeable(own, other)
    ]
    if not changes:
        return run

    def adapted(*arguments: Any) -> int | None:
        passed, buffers = list(arguments), [Storage.on(each.device, each.nbytes) for _, each, _ in changes]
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
    add = Kernels(total.device).reduce.plan(formula, SUM, [total.new((1, total.numel))], [stacked], stacked.shape, [0])

    def summing(*arguments: Any) -> int | None:
        buffer = Storage.on(stacked.device, stacked.nbytes)
        status = run(*arguments[:position], buffer.address, *arguments[position + 1 :])
        return status or add(arguments[position], buffer.address)

    return summing


def _interchangeable(first: Layout, second: Layout) -> bool:
    is_alike = first.dtype is second.dtype and first.device is second.device and first.numel <= second.numel
    return is_alike and first.strides_for(second.shape) == second.strides_for(second.shape)
