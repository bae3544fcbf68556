"""Grouping edges by the row that they lead to.

A grouping is `offsets`, where each row's entries start, and `entries`, each an edge's number and then its source. The
last launch of each run is the one that reports, so what is kept is finished, whichever stream goes on to read it.
"""

from __future__ import annotations

from typing import Any

from rushlight.codegen import Address, Field, Index, Indices, Pointer, Record, Type, Value, int64, report, select, when
from rushlight.codegen.gpu import gpu_kernel, grid_thread
from rushlight.kernels.cuda import index, sort
from rushlight.kernels.cuda.iteration import blocks_for
from rushlight.kernels.cuda.search import count_passing
from rushlight.kernels.indices import resolved
from rushlight.kernels.messages import BAD_SOURCE, BAD_TARGET, UNSORTED
from rushlight.runtime.cuda.launch import prepare
from rushlight.runtime.launch import Run
from rushlight.runtime.layouts import Layout
from rushlight.runtime.storage import Storage


class Lists(Record):
    edges: Field
    source_rows: Field
    source_stride: Field
    target_rows: Field
    target_stride: Field

    @staticmethod
    def of(sources: Layout | None, targets: Layout, source_rows: int, target_rows: int) -> Lists:
        return Lists(
            edges=targets.numel, source_rows=source_rows, source_stride=sources.strides[0] if sources else 0,
            target_rows=target_rows, target_stride=targets.strides[0],
        )  # fmt: skip

    def source(self, sources: Pointer, edge: Value) -> tuple[Value, Value]:
        """The edge's source, and whether there is such a row."""
        return resolved(sources[edge * self.source_stride], self.source_rows)

    def target(self, targets: Pointer, edge: Value) -> tuple[Value, Value]:
        return resolved(targets[edge * self.target_stride], self.target_rows)


def plan_blame(targets: Layout, rows: int) -> Run:
    """Which list to blame for a bad index, given the targets. Were threads to report that, the last one would win."""

    def run(address: int) -> int:
        return BAD_TARGET if index.plan_check(targets.shape, [targets], [(rows, 0)], False)(address) else BAD_SOURCE

    return run


@gpu_kernel
def find_keys(
    lists: Lists, keys: Pointer, sources: Address, targets: Address, *, element: Type, source: Type | None, target: Type
) -> None:
    """A bad edge comes after every row, where nothing reads it: a CUDA graph goes on in spite of a report."""
    with when(grid_thread() < lists.edges):
        row, valid = lists.target(targets.cast(target), grid_thread())
        if source is not None:
            valid &= lists.source(sources.cast(source), grid_thread())[1]
        keys[grid_thread()] = select(valid, row, lists.target_rows)


@gpu_kernel
def place_edges(
    lists: Lists, offsets: Indices, entries: Address, sources: Address, order: Indices, keys: Pointer,
    *, element: Type, source: Type | None, entry: Type,
) -> None:  # fmt: skip
    number, entries = grid_thread(), entries.cast(entry)
    with when(number <= lists.target_rows):
        offsets[number] = count_passing(lists.edges, lambda at: keys[at].to(int64) < number)
    with when(number < lists.edges):
        report(keys[number].to(int64) == lists.target_rows, BAD_TARGET)
        if source is None:
            entries[number] = order[number]
        else:
            edge = order[number]
            entries[2 * number], entries[2 * number + 1] = edge, lists.source(sources.cast(source), edge)[0]


def plan_sort(offsets: Layout, entries: Layout, sources: Layout | None, targets: Layout, source_rows: int) -> Run:
    edges, rows, device = targets.numel, offsets.numel - 1, targets.device
    lists, keys = Lists.of(sources, targets, source_rows, rows), sort.keys_below(rows, targets, (1, edges))
    types: dict[str, Any] = {"element": keys.dtype.element, "source": sources and sources.dtype.element}
    find = prepare(find_keys, device, blocks_for(edges), lists, **types, target=targets.dtype.element)
    place = prepare(place_edges, device, blocks_for(max(edges, rows + 1)), lists, **types, entry=entries.dtype.element)
    order, blame = sort.plan_keys(keys, rows), plan_blame(targets, rows)

    def run(offsets: int, entries: int, sources: int | None, targets: int) -> int | None:
        buffers = [Storage.on(device, nbytes) for nbytes in (8 * edges, keys.nbytes, keys.nbytes)]
        places, in_order, unsorted = (each.address for each in buffers)
        find(unsorted, sources, targets)
        order(places, in_order, unsorted)
        return place(offsets, entries, sources, places, in_order) and blame(targets)

    return run


@gpu_kernel
def find_positions(
    size: Index, stride: Index, rows: Index, positions: Address, indices: Pointer,
    *, element: Type, position: Type, wraps: bool,
) -> None:  # fmt: skip
    with when(grid_thread() < size):
        found, valid = resolved(indices[grid_thread() * stride], rows, wraps)
        positions.cast(position)[grid_thread()] = select(valid, found, -1)
        report(~valid, BAD_TARGET)


def plan_positions(positions: Layout, indices: Layout, rows: int, wraps: bool) -> Run:
    sizes = indices.numel, indices.strides[0], rows
    types: dict[str, Any] = {"element": indices.dtype.element, "position": positions.dtype.element}
    return prepare(find_positions, indices.device, blocks_for(indices.numel), *sizes, **types, wraps=wraps)


@gpu_kernel
def find_boundaries(size: Index, stride: Index, rows: Index, offsets: Indices, ids: Pointer, *, element: Type) -> None:
    number = grid_thread()
    with when(number <= rows):
        offsets[number] = count_passing(size, lambda at: ids[at * stride].to(int64) < number)
    with when(number < size):
        own, valid = resolved(ids[number * stride], rows)
        report(~valid | (own < ids.gather((number - 1) * stride, number > 0).to(int64)), UNSORTED)


def plan_boundaries(offsets: Layout, ids: Layout) -> Run:
    """The offsets of ids that are in order already."""
    blocks, sizes = blocks_for(max(ids.numel, offsets.numel)), (ids.numel, ids.strides[0], offsets.numel - 1)
    return prepare(find_boundaries, ids.device, blocks, *sizes, element=ids.dtype.element)
