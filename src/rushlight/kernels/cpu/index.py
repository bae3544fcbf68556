"""The generated kernels that read and write through tensors of indices. Every index is checked.

Both walk the shape of the `values` (what a gather produces, or a scatter consumes). Along each dimension the
`indexed` tensor either moves in step, or stands still and is addressed by the index tensors.
"""

from __future__ import annotations

import math
from collections.abc import Callable, Sequence
from typing import Any

from rushlight.codegen import (
    Arguments,
    Index,
    Indices,
    Span,
    Table,
    Value,
    Variable,
    at_most,
    blocks,
    int64,
    kernel,
    local_array,
    loop,
    report,
    spans,
    task,
    uint64,
    vector_lanes,
    when,
)
from rushlight.kernels.cpu.iteration import (
    GRAIN,
    Axes,
    Axis,
    Port,
    Stream,
    Tiling,
    adapted,
    ceiling,
    collapse,
    rows,
    table_of,
    tile,
)
from rushlight.kernels.formulas import Described
from rushlight.kernels.indices import COMBINE, resolved
from rushlight.runtime.launch import Run, prepare
from rushlight.runtime.layouts import Layout, memory_order
from rushlight.runtime.pool import get_num_threads

SCATTER_CHECKS = True  # whether a scatter reports the indices that it skips
_STRETCH, _AHEAD, _LONGEST_OWNED_ROW = 512, 8, 2048


def _loaded(extents: Indices, count: int) -> list[Value]:
    """Each index's size and stride, read once: for all that LLVM knows, any store might change them."""
    return [extents[number] for number in range(2 * count)]


def _located(
    extents: Sequence[Value], places: Sequence[tuple[Port, Value, Value]], span: Span, wraps: bool
) -> tuple[Value, Value]:
    """The offset that the indices select, and whether all are in range."""
    offset, valid = span.start.like(0), span.exists
    for number, (port, at, stride) in enumerate(places):
        position, is_in_range = resolved(port.load(at, stride, span), extents[2 * number], wraps)
        offset += position * extents[2 * number + 1]
        valid &= is_in_range
    report(span.exists & ~valid)
    return offset, valid


def _moves_whole_rows(streams: Sequence[Stream]) -> bool:
    return all(stream.access == "broadcast" for stream in streams[2:]) and streams[0].access != "broadcast"


@kernel
def gather(tiling: Tiling, extents: Indices, arguments: Arguments, *, streams: tuple[Stream, ...], wraps: bool) -> None:
    values, indexed, *_ = ports = [Port(stream, arguments) for stream in streams]
    limits = _loaded(extents, len(ports) - 2)
    for offsets, strides, length in rows(tiling, len(ports)):
        indices = list(zip(ports, offsets, strides))[2:]
        if _moves_whole_rows(streams):
            offset, valid = _located(limits, indices, Span(0, 1), wraps)
            with when(valid):
                for span in spans(length, vector_lanes(streams[0].type)):
                    values.store(offsets[0], strides[0], span, indexed.load(offsets[1] + offset, strides[1], span))
        else:
            for span in spans(length, vector_lanes(int64)):
                offset, valid = _located(limits, indices, span, wraps)
                found = (indexed.pointer + offsets[1]).gather(offset + span.positions * strides[1], valid)
                values.store(offsets[0], strides[0], span, found)


@kernel
def scatter(
    tiling: Tiling,
    extents: Indices,
    arguments: Arguments,
    *,
    streams: tuple[Stream, ...],
    wraps: bool,
    combine: Callable[[Value, Value], Value],
) -> None:
    indexed, values, *_ = ports = [Port(stream, arguments) for stream in streams]
    limits = _loaded(extents, len(ports) - 2)

    def update(offset: Value, offsets: Sequence[Value], strides: Sequence[Value], span: Span) -> None:
        old, new = indexed.load(offset, strides[0], span), values.load(offsets[1], strides[1], span)
        indexed.store(offset, strides[0], span, combine(old, new))

    for offsets, strides, length in rows(tiling, len(ports)):
        indices = list(zip(ports, offsets, strides))[2:]
        if _moves_whole_rows(streams):
            offset, valid = _located(limits, indices, Span(0, 1), wraps)
            with when(valid):
                for span in spans(length, vector_lanes(streams[0].type)):
                    update(offsets[0] + offset, offsets, strides, span)
        else:
            for span in spans(length, 1):  # one at a time, since neighbouring indices may be equal
                offset, valid = _located(limits, indices, span, wraps)
                with when(valid):
                    update(offsets[0] + offset, offsets, strides, span)


@kernel
def scatter_rows(
    table: Index,
    extents: Indices,
    block: Index,
    arguments: Arguments,
    *,
    streams: tuple[Stream, ...],
    wraps: bool,
    combine: Callable[[Value, Value], Value],
) -> None:
    """A task owns the rows that start in one `block` of the target, and meets their entries in order."""
    indexed, values, *_ = ports = [Port(stream, arguments) for stream in streams]
    axes, limits = Axes(table, len(ports)), _loaded(extents, len(ports) - 2)
    width, along, across, first = axes.size(0), axes.strides(0), axes.strides(1), task() * block
    entries, places = local_array(int64, _STRETCH), local_array(int64, _STRETCH)
    for start, length in blocks(axes.size(1), _STRETCH):
        kept = Variable(0)
        for entry in loop(start, start + length):  # no branch here: whose row comes next is unpredictable
            indices = [(port, entry * stride, stride) for port, stride in zip(ports[2:], across[2:])]
            place, valid = _located(limits, indices, Span(0, 1), wraps)
            entries[kept.value], places[kept.value] = entry, place
            kept.value += (valid & ((place - first).to(uint64) < block.to(uint64))).to(int64)
        for number in loop(kept.value):
            place, source = places[number], entries[number] * across[1]
            soon = at_most(number + _AHEAD, kept.value - 1)
            upcoming = [(indexed, places[soon]), (values, entries[soon] * across[1])]
            for span in spans(width, vector_lanes(streams[0].type)):
                for port, offset in upcoming:
                    if port.access == "contiguous":
                        (port.pointer + (offset + span.start)).prefetch()
                old, new = indexed.load(place, along[0], span), values.load(source, along[1], span)
                indexed.store(place, along[0], span, combine(old, new))


@kernel
def check(tiling: Tiling, extents: Indices, arguments: Arguments, *, streams: tuple[Stream, ...], wraps: bool) -> None:
    ports, limits = [Port(stream, arguments) for stream in streams], _loaded(extents, len(streams))
    for offsets, strides, length in rows(tiling, len(ports)):
        for span in spans(length, vector_lanes(int64)):
            _located(limits, list(zip(ports, offsets, strides)), span, wraps)


def _walk(shape: Sequence[int], operands: Sequence[Described], guides: int) -> tuple[list[Axis], tuple[Stream, ...]]:
    """Loops in the memory order of the first `guides` operands, and each operand's stream."""
    strides = [each.strides_for(shape) if isinstance(each, Layout) else (0,) * len(shape) for each in operands]
    axes = collapse(shape, strides, memory_order(shape, strides[:guides]))
    wanted = operands[0].dtype.element  # type: ignore[union-attr]
    return axes, tuple(Stream.of(each, axes[0], number, wanted) for number, each in enumerate(operands))


def _flattened(extents: Sequence[tuple[int, int]]) -> Table:
    return Table(number for extent in extents for number in extent)


def plan_gather(
    values: Layout,
    indexed: Layout,
    indices: Sequence[Layout],
    extents: Sequence[tuple[int, int]],
    wraps: bool,
    checked: bool,
) -> Run:
    """All the layouts broadcast to the values' shape. `extents` gives the size and stride that each index addresses.

    Indices that were `checked` need not be reported on, but here that costs nothing.
    """
    axes, streams = _walk(values.shape, [values, indexed, *indices], 1)
    return prepare(gather, *tile(axes, grain=GRAIN // 2), _flattened(extents), streams=streams, wraps=wraps)


def plan_scatter(
    shape: Sequence[int],
    indexed: Layout,
    values: Described,
    indices: Sequence[Layout],
    extents: Sequence[tuple[int, int]],
    wraps: bool,
    combine: str,
) -> Run:
    """Combine each value into the element it addresses. Repeats meet in row-major order, so the last one wins."""
    operands = [indexed, values, *indices]
    axes, streams = _walk(shape, operands, 0)
    whole = [number for number, axis in enumerate(axes) if not axis.strides[0]]
    fixed: dict[str, Any] = {"streams": streams, "wraps": wraps, "combine": COMBINE[combine]}
    work, is_list_of_rows = math.prod(shape), whole == [1] and len(axes) == 2 and _moves_whole_rows(streams)
    if is_list_of_rows and work > 2 * GRAIN and axes[0].size <= _LONGEST_OWNED_ROW:
        reach = 1 + sum(max(size - 1, 0) * stride for size, stride in extents)
        tasks = min(get_num_threads(), work // GRAIN)
        run = prepare(scatter_rows, tasks, table_of(axes), _flattened(extents), ceiling(reach, tasks), **fixed)
    else:
        # Tasks divide only the loops along which the target moves, so that no two of them reach one element.
        run = prepare(scatter, *tile(axes, whole), _flattened(extents), **fixed)
    return adapted(run, streams)


def plan_check(shape: Sequence[int], indices: Sequence[Layout], extents: Sequence[tuple[int, int]], wraps: bool) -> Run:
    """Only look for an index out of range."""
    strides = zip(*(each.strides_for(shape) for each in indices))
    distinct = [size if any(moves) else 1 for size, moves in zip(shape, strides)]
    axes, streams = _walk(distinct, [each.viewed(distinct, each.strides_for(shape)) for each in indices], 1)
    return prepare(check, *tile(axes), _flattened(extents), streams=streams, wraps=wraps)
