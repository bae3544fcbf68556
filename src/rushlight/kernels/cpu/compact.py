"""Listing where a contiguous mask is true: count each block, then let each block write its own share."""

from __future__ import annotations

from rushlight.codegen import (
    Address,
    Index,
    Indices,
    Span,
    Table,
    Variable,
    any_lane,
    at_most,
    blocks,
    constant,
    int32,
    int64,
    kernel,
    lane_sum,
    local_array,
    loop,
    spans,
    task,
    vector_lanes,
    when,
)
from rushlight.kernels.cpu.iteration import GRAIN, ceiling, divide, even_block
from rushlight.runtime.launch import Run, prepare
from rushlight.runtime.layouts import Layout

_STRETCH = 64


@kernel
def count(size: Index, block: Index, counts: Indices, mask: Address) -> None:
    start, lanes = task() * block, vector_lanes(int32)
    total = Variable(constant(0, int64))
    for first, length in blocks(at_most(block, size - start), 1 << 30):
        partial = Variable(constant(0, int32, lanes))
        for span in spans(length, lanes):
            partial.value += ((mask + (start + first))[span] != 0).to(int32)
        total.value += lane_sum(partial.value).to(int64)
    counts[task()] = total.value


@kernel
def accumulate(parts: Index, ends: Indices, total: Indices) -> None:
    for part in loop(1, parts):
        ends[part] += ends[part - 1]
    total[0] = ends[parts - 1]


@kernel
def locate(
    size: Index, block: Index, room: Index, shape: Indices, found: Indices, mask: Address, ends: Indices, *, rank: int
) -> None:
    start, written, positions = task() * block, Variable(0), local_array(int64, _STRETCH)
    with when(task() > 0):
        written.value = ends[task() - 1]
    for offset, length in blocks(at_most(block, size - start), _STRETCH):
        first = start + offset
        with when(any_lane(mask[Span(first, _STRETCH, length)] != 0)):
            kept = Variable(0)
            for position in loop(first, first + length):  # no branch here: masks are often unpredictable
                positions[kept.value] = position
                kept.value += (mask[position] != 0).to(int64)
            for number in loop(at_most(kept.value, room - written.value)):
                rest, row = positions[number], found + (written.value + number)
                for dim in reversed(range(1, rank)):
                    rest, row[dim * room] = divide(rest, shape[dim])
                row[0] = rest
            written.value += kept.value


def _block(mask: Layout, ends: Layout) -> int:
    return max(GRAIN, even_block(mask.numel, ceiling(mask.numel, ends.numel), _STRETCH))


def plan_count(ends: Layout, mask: Layout) -> Run:
    """The run takes `ends` (the count up to each block's end), the total, and the mask."""
    block = _block(mask, ends)
    parts = max(1, ceiling(mask.numel, block))
    first, second = prepare(count, parts, mask.numel, block), prepare(accumulate, 1, parts)
    return lambda ends, total, mask: first(ends, mask) or second(ends, total)


def plan_locate(found: Layout, mask: Layout, ends: Layout) -> Run:
    """`found` lies a column at a time. Coordinates that it has no room for are left out."""
    block = _block(mask, ends)
    tasks = max(1, ceiling(mask.numel, block))
    return prepare(locate, tasks, mask.numel, block, found.shape[0], Table(mask.shape), rank=mask.ndim)
