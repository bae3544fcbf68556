"""Grouping edges by the row that they lead to.

A grouping is `offsets`, where each row's entries start, and `entries`, each an edge's number and then its source.
"""

from __future__ import annotations

from typing import Any

from rushlight.codegen import (
    Address,
    Field,
    Index,
    Indices,
    Pointer,
    Record,
    Type,
    Value,
    Variable,
    at_most,
    int64,
    kernel,
    leave,
    loop,
    select,
    task,
    uint64,
    when,
)
from rushlight.kernels.cpu.iteration import GRAIN, ceiling
from rushlight.kernels.messages import BAD_SOURCE, BAD_TARGET, UNSORTED
from rushlight.runtime import pool
from rushlight.runtime.launch import Run, prepare
from rushlight.runtime.layouts import Layout
from rushlight.runtime.storage import Storage

_AHEAD = 24


def checked(index: Value, count: Value, status: int) -> Value:
    """An index as an int64. The task ends with `status` unless it is below `count`."""
    index = index.to(int64)
    with when(index.to(uint64) >= count.to(uint64)):
        leave(status)
    return index


class Lists(Record):
    edges: Field
    block: Field  # edges per task
    source_rows: Field
    source_stride: Field
    target_rows: Field
    target_stride: Field


@kernel
def count_edges(lists: Lists, counts: Address, targets: Pointer, *, element: Type, entry: Type) -> None:
    rows, stride, start = lists.target_rows, lists.target_stride, task() * lists.block
    counts = counts.cast(entry) + task() * rows
    for row in loop(rows):
        counts[row] = 0
    for edge in loop(start, at_most(start + lists.block, lists.edges)):
        counts[checked(targets[edge * stride], rows, BAD_TARGET)] += 1


@kernel
def find_starts(rows: Index, parts: Index, offsets: Indices, counts: Pointer, *, element: Type) -> None:
    total = Variable(0)
    for row in loop(rows):
        offsets[row] = total.value
        for part in loop(parts):
            count, counts[part * rows + row] = counts[part * rows + row], total.value
            total.value += count.to(int64)
    offsets[rows] = total.value


@kernel
def place_edges(
    lists: Lists, entries: Pointer, starts: Pointer, sources: Address, targets: Address,
    *, element: Type, source: Type | None, target: Type,
) -> None:  # fmt: skip
    rows, stride, start = lists.target_rows, lists.target_stride, task() * lists.block
    source_rows, source_stride, edges = lists.source_rows, lists.source_stride, lists.edges
    starts, targets, stop = starts + task() * rows, targets.cast(target), at_most(start + lists.block, edges)
    columns = 1 if source is None else 2
    for edge in loop(start, stop):
        # The checks are repeated, since another thread can write to a NumPy array between the passes.
        upcoming = checked(targets[at_most(edge + _AHEAD, stop - 1) * stride], rows, BAD_TARGET)
        (entries + starts[upcoming].to(int64) * columns).prefetch()
        row = checked(targets[edge * stride], rows, BAD_TARGET)
        place = checked(starts[row], edges, BAD_TARGET)
        starts[row], entries[place * columns] = place + 1, edge
        if source is not None:
            entries[place * 2 + 1] = checked(sources.cast(source)[edge * source_stride], source_rows, BAD_SOURCE)


def plan_sort(offsets: Layout, entries: Layout, sources: Layout | None, targets: Layout, source_rows: int) -> Run:
    """A stable counting sort, so the number of parts does not show in the result."""
    edges, rows, entry = targets.numel, offsets.numel - 1, entries.dtype.element
    # Each part has a count for every row. Together they stay within one for every edge.
    parts = max(1, min(pool.get_num_threads(), edges // max(rows, GRAIN)))
    lists = Lists(
        edges=edges, block=ceiling(edges, parts), source_rows=source_rows,
        source_stride=0 if sources is None else sources.strides[0], target_rows=rows, target_stride=targets.strides[0],
    ).table()  # fmt: skip
    types: dict[str, Any] = {"source": sources and sources.dtype.element, "target": targets.dtype.element}
    count = prepare(count_edges, parts, lists, element=types["target"], entry=entry)
    start = prepare(find_starts, 1, rows, parts, element=entry)
    place = prepare(place_edges, parts, lists, element=entry, **types)

    def run(offsets: int, entries: int, sources: int | None, targets: int) -> int | None:
        buffer = Storage(parts * rows * entry.size)
        counts = buffer.address
        return count(counts, targets) or start(offsets, counts) or place(entries, counts, sources, targets)

    return run


@kernel
def find_positions(
    size: Index, stride: Index, rows: Index, wrap: Index, positions: Address, indices: Pointer,
    *, element: Type, position: Type,
) -> None:  # fmt: skip
    start, positions = task() * GRAIN, positions.cast(position)
    for edge in loop(start, at_most(start + GRAIN, size)):
        index = indices[edge * stride].to(int64)
        positions[edge] = checked(select(index < 0, index + wrap, index), rows, BAD_TARGET)


def plan_positions(positions: Layout, indices: Layout, rows: int, wraps: bool) -> Run:
    sizes = indices.numel, indices.strides[0], rows, rows * wraps
    types: dict[str, Any] = {"element": indices.dtype.element, "position": positions.dtype.element}
    return prepare(find_positions, ceiling(indices.numel, GRAIN), *sizes, **types)


@kernel
def find_boundaries(size: Index, stride: Index, rows: Index, offsets: Indices, ids: Pointer, *, element: Type) -> None:
    """Position `size` stands for an id of `rows`, which closes the last rows."""
    start, previous = task() * GRAIN, Variable(-1)
    with when(start > 0):
        previous.value = checked(ids[(start - 1) * stride], rows, UNSORTED)
    for position in loop(start, at_most(start + GRAIN, size + 1)):
        current = Variable(rows)
        with when(position < size):
            current.value = checked(ids[position * stride], rows, UNSORTED)
        with when(current.value < previous.value):
            leave(UNSORTED)
        for row in loop(previous.value + 1, current.value + 1):
            offsets[row] = position
        previous.value = current.value


def plan_boundaries(offsets: Layout, ids: Layout) -> Run:
    """The offsets of ids that are in order already."""
    tasks = ceiling(ids.numel + 1, GRAIN)
    return prepare(find_boundaries, tasks, ids.numel, ids.strides[0], offsets.numel - 1, element=ids.dtype.element)
