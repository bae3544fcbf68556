"""Binary search in sorted rows, with a thread for each value."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

from rushlight.codegen import Address, Index, Pointer, Type, Value, Variable, repeat_while, select, when
from rushlight.codegen.gpu import gpu_kernel, grid_thread
from rushlight.kernels.cuda.iteration import blocks_for
from rushlight.kernels.operands import divide
from rushlight.kernels.ordering import precedes
from rushlight.runtime.cuda.launch import prepare
from rushlight.runtime.launch import Run
from rushlight.runtime.layouts import Layout


def count_passing(length: Value, passes: Callable[[Value], Value]) -> Value:
    """How many positions pass a test, if those that do come first. Every thread takes the same number of steps."""
    low, rest = Variable(0), Variable(length + 1)
    for _ in repeat_while(lambda: rest.value > 1):
        half = rest.value >> 1
        low.value += select(passes(low.value + half - 1), half, 0)
        rest.value -= half
    return low.value


@gpu_kernel
def search(
    total: Index, count: Index, length: Index, places: Address, boundaries: Pointer, values: Pointer,
    *, element: Type, place: Type, right: bool,
) -> None:  # fmt: skip
    """Each row has `count` values and `length` boundaries."""
    with when(grid_thread() < total):
        x, row = values[grid_thread()], boundaries + divide(grid_thread(), count)[0] * length
        found = count_passing(length, lambda at: ~precedes(x, row[at]) if right else precedes(row[at], x))
        places.cast(place)[grid_thread()] = found


def plan(places: Layout, boundaries: Layout, right: bool) -> Run:
    """All are contiguous. A vector of boundaries serves every value."""
    total, length = places.numel, boundaries.shape[-1]
    count = total if boundaries.ndim == 1 else places.shape[-1]
    types: dict[str, Any] = {"element": boundaries.dtype.element, "place": places.dtype.element}
    return prepare(search, places.device, blocks_for(total), total, count, length, **types, right=right)
