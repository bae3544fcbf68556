"""Binary search in sorted rows, for a vector of values at a time and without branches."""

from __future__ import annotations

from typing import Any

from rushlight.codegen import (
    Address,
    Index,
    Pointer,
    Type,
    Variable,
    at_most,
    constant,
    int64,
    kernel,
    repeat_while,
    select,
    spans,
    task,
    vector_lanes,
)
from rushlight.kernels.cpu.iteration import GRAIN, divide
from rushlight.kernels.ordering import precedes
from rushlight.runtime.launch import Run, prepare
from rushlight.runtime.layouts import Layout

_BLOCK = GRAIN // 8


@kernel
def search(
    total: Index,
    count: Index,
    length: Index,
    places: Address,
    boundaries: Pointer,
    values: Pointer,
    *,
    element: Type,
    place: Type,
    right: bool,
) -> None:
    """Each row has `count` values and `length` boundaries."""
    start, stop = Variable(task() * _BLOCK), at_most((task() + 1) * _BLOCK, total)
    lanes = 2 * vector_lanes(int64)  # two registers, so that one's loads hide the other's
    for _ in repeat_while(lambda: start.value < stop):
        first = start.value
        row = divide(first, count)[0]
        start.value = at_most((row + 1) * count, stop)
        for span in spans(start.value - first, lanes):
            x, low, rest = (values + first)[span], Variable(constant(0, int64, lanes)), Variable(length + 1)
            for _ in repeat_while(lambda: rest.value > 1):  # noqa: B023
                half = rest.value >> 1
                boundary = (boundaries + (row * length + half - 1)).gather(low.value)
                passed = ~precedes(x, boundary) if right else precedes(boundary, x)
                low.value = select(passed, low.value + half, low.value)
                rest.value -= half
            (places.cast(place) + first)[span] = low.value


def plan(places: Layout, boundaries: Layout, right: bool) -> Run:
    """All are contiguous. A vector of boundaries serves every value."""
    total, length = places.numel, boundaries.shape[-1]
    count = total if boundaries.ndim == 1 else places.shape[-1]
    types: dict[str, Any] = {"element": boundaries.dtype.element, "place": places.dtype.element}
    return prepare(search, -(-total // _BLOCK), total, count, length, **types, right=right)
