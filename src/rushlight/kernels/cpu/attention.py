"""Attention that holds only a block of the scores at a time, with a running softmax.

Scores are kept transposed, a key to a row and the queries across the lanes. The softmax then needs no sum across
lanes, its result is already a packed panel, and keys and values are read in place.
"""

from __future__ import annotations

import math
from collections.abc import Iterator, Sequence
from typing import Any

from rushlight.codegen import (
    Field,
    Index,
    Pointer,
    Real,
    Record,
    Span,
    Table,
    Type,
    Value,
    Variable,
    at_least,
    at_most,
    blocks,
    constant,
    fma,
    int32,
    int64,
    kernel,
    lane_numbers,
    local_array,
    loop,
    maths,
    scratch,
    select,
    task,
    vector_lanes,
)
from rushlight.kernels.counters import random_bits
from rushlight.kernels.cpu.iteration import Axes, ceiling, collapse, divide, table_of
from rushlight.kernels.cpu.packing import fill, gather_lanes, pack_panels, scatter_lanes
from rushlight.kernels.cpu.temporaries import computed, through_copies
from rushlight.kernels.cpu.tiles import Rows, multiply, panel_width
from rushlight.runtime.launch import Run, prepare
from rushlight.runtime.layouts import Layout

_KEY_BLOCK = 66


class Heads(Record):
    """`batches` walks the kernel's tensors in the order of its parameters, and `row_strides` lists their rows'."""

    batches: Field
    row_strides: Field
    queries: Field
    keys: Field
    width: Field
    value_width: Field
    causal: Field


def _matrices(work: Heads, head: Value, tensors: Sequence[Pointer]) -> list[Rows]:
    offsets, strides = Axes(work.batches, len(tensors)).offsets(head, 0), Pointer.at(work.row_strides, int64)
    return [Rows(tensor + offset, strides[number]) for number, (tensor, offset) in enumerate(zip(tensors, offsets))]


def _from(matrix: Rows, row: Value) -> Rows:
    return Rows(matrix.start + row * matrix.stride, matrix.stride)


class QueryBlock:
    """One panel of queries of one head, and the scratch memory for it."""

    def __init__(self, work: Heads, head: Value, first: Value, element: Type, mask: Rows | None) -> None:
        self.work, self.head, self.first, self.element, self.mask = work, head, first, element, mask
        self.panel, self.lanes, self.free = panel_width(element), vector_lanes(element), scratch(element)
        self.count = at_most(self.panel, work.queries - first)
        self.columns = self.count + (self.lanes - 1) & -self.lanes
        self.scores, self.mask_scores = self.reserve(_KEY_BLOCK), self.reserve(_KEY_BLOCK)

    def reserve(self, rows: Value | int) -> Pointer:
        start, self.free = self.free, self.free + rows * self.panel
        return start

    def transposed(self, matrix: Rows, width: Value, into: Pointer) -> Pointer:
        source, panel = _from(matrix, self.first).start, self.panel
        gather_lanes(into, panel, 0, 1, panel, source, matrix.stride, self.count, width, element=self.element)
        return into

    def write(self, matrix: Rows, width: Value, transposed: Pointer) -> None:
        target = _from(matrix, self.first).start
        scatter_lanes(target, matrix.stride, self.count, width, transposed, self.panel, 0, 1, element=self.element)

    def key_blocks(self, key: Rows, queries: Pointer) -> Iterator[tuple[Value, Value]]:
        """Each block of keys that these queries may see, with its raw scores ready."""
        work = self.work
        for start, count in blocks(
            select(work.causal != 0, at_most(self.first + self.count, work.keys), work.keys), _KEY_BLOCK
        ):
            multiply(Rows(self.scores, self.panel), _from(key, start), queries, count, self.columns, work.width)
            if self.mask is not None:
                self.transposed(Rows(self.mask.start + start, self.mask.stride), count, self.mask_scores)
            yield start, count

    def vectors(self) -> Iterator[Span]:
        for lane in loop(0, self.count, self.lanes):
            yield Span(lane, self.lanes)

    def down(self, queries: Span, rows: Value) -> Iterator[tuple[Value, Span]]:
        for row in loop(rows):
            yield row, queries.at(row * self.panel + queries.start)

    def last_keys(self, queries: Span, start: Value) -> Value:
        """For each query, the last row of this key block that it may see."""
        lead = select(self.work.causal != 0, at_most(self.first + queries.start - start, _KEY_BLOCK), _KEY_BLOCK)
        return lane_numbers(self.lanes, int32) + lead.to(int32)

    def score(self, row: Value, place: Span, last_keys: Value, scale: Value) -> Value:
        scaled = self.scores[place] * scale
        return select(
            row.to(int32) > last_keys, -math.inf, scaled if self.mask is None else scaled + self.mask_scores[place]
        )

    def kept(self, queries: Span, key: Value, seed: Value, threshold: Value) -> Value:
        """The mask that dropout of the whole score tensor would draw."""
        positions = (queries.positions + (self.head * self.work.queries + self.first)) * self.work.keys + key
        return random_bits(seed.splat(self.lanes), positions).to(int64) >= threshold


def _boost(threshold: Value, element: Type) -> Value:
    return select(threshold < 1 << 32, 2.0**32 / ((1 << 32) - threshold).to(element), 0)


@kernel
def forward(
    work: Heads,
    out: Pointer,
    statistics: Pointer,
    query: Pointer,
    key: Pointer,
    value: Pointer,
    mask: Pointer,
    scale: Real,
    threshold: Index,
    seed: Index,
    *,
    element: Type,
    masked: bool,
    drops: bool,
) -> None:
    head, number = divide(task(), (work.queries + (panel_width(element) - 1)) // panel_width(element))
    outs, stored, queries, keys, values, masks = _matrices(work, head, [out, statistics, query, key, value, mask])
    block = QueryBlock(work, head, number * panel_width(element), element, masks if masked else None)
    packed, sums = block.transposed(queries, work.width, block.reserve(work.width)), block.reserve(work.value_width)
    peaks, totals, scale = local_array(element, block.panel), local_array(element, block.panel), scale.to(element)
    fill(sums, work.value_width * block.panel)
    for lanes in block.vectors():
        peaks[lanes], totals[lanes] = -math.inf, 0
    for start, count in block.key_blocks(keys, packed):
        for lanes in block.vectors():
            peak, total, last_keys = (
                Variable(peaks[lanes]),
                Variable(peaks[lanes].like(0)),
                block.last_keys(lanes, start),
            )
            for row, place in block.down(lanes, count):
                block.scores[place] = score = block.score(row, place, last_keys, scale)
                peak.value = at_least(peak.value, score)
            shift = select(peak.value == -math.inf, 0, peak.value)
            for row, place in block.down(lanes, count):
                weight = maths.exp(block.scores[place] - shift)
                total.value += weight
                block.scores[place] = (
                    select(block.kept(lanes, start + row, seed, threshold), weight, 0) if drops else weight
                )
            decay = maths.exp(peaks[lanes] - shift)
            peaks[lanes], totals[lanes] = peak.value, fma(totals[lanes], decay, total.value)
            for _, place in block.down(lanes, select(start > 0, work.value_width, 0)):
                sums[place] *= decay
        so_far, columns = Rows(sums, block.panel), Rows(_from(values, start).start, 1)
        multiply(
            so_far,
            columns,
            block.scores,
            work.value_width,
            block.columns,
            count,
            initial=so_far,
            left_step=values.stride,
        )
    for lanes in block.vectors():
        # A query that sees no key gets zero weights.
        inverse = select(totals[lanes] == 0, 0, 1 / totals[lanes])
        own = Span(block.first + lanes.start, block.lanes, block.count - lanes.start)
        stored.start[own], (stored.start + stored.stride)[own] = (
            select(peaks[lanes] == -math.inf, 0, peaks[lanes]),
            inverse,
        )
        for _, place in block.down(lanes, work.value_width):
            sums[place] *= inverse * _boost(threshold, element) if drops else inverse
    block.write(outs, work.value_width, sums)


@kernel
def backward(
    work: Heads,
    for_query: Pointer,
    for_key: Pointer,
    for_value: Pointer,
    grad: Pointer,
    out: Pointer,
    statistics: Pointer,
    query: Pointer,
    key: Pointer,
    value: Pointer,
    mask: Pointer,
    scale: Real,
    threshold: Index,
    seed: Index,
    *,
    element: Type,
    masked: bool,
    drops: bool,
) -> None:
    """A task takes a whole head, so that the sums over its queries have one owner and one order."""
    tensors = [for_query, for_key, for_value, grad, out, statistics, query, key, value, mask]
    for_queries, for_keys, for_values, grads, outs, stored, queries, keys, values, masks = _matrices(
        work, task(), tensors
    )
    panel, scale, means = panel_width(element), scale.to(element), local_array(element, panel_width(element))
    for row in loop(work.keys):
        fill(_from(for_keys, row).start, work.width)
        fill(_from(for_values, row).start, work.value_width)
    for first in loop(0, work.queries, panel):
        block = QueryBlock(work, task(), first, element, masks if masked else None)
        slopes, sums = block.reserve(_KEY_BLOCK), block.reserve(at_least(work.width, work.value_width))
        across, along = [], []
        for matrix, width in ((queries, work.width), (grads, work.value_width)):
            across.append(block.transposed(matrix, width, block.reserve(width)))
            along.append(block.reserve(width + panel))
            pack_panels(along[-1], _from(matrix, first).start, matrix.stride, 1, block.count, width, element=element)
        block.transposed(outs, work.value_width, sums)
        for lanes in block.vectors():
            mean = Variable(constant(0, element, block.lanes))
            for _, place in block.down(lanes, work.value_width):
                mean.value = fma(sums[place], across[1][place], mean.value)
            means[lanes] = mean.value
        fill(sums, work.width * panel)
        for start, count in block.key_blocks(keys, across[0]):
            multiply(Rows(slopes, panel), _from(values, start), across[1], count, block.columns, work.value_width)
            for lanes in block.vectors():
                own, last_keys = (
                    Span(first + lanes.start, block.lanes, block.count - lanes.start),
                    block.last_keys(lanes, start),
                )
                peak, inverse, centre = stored.start[own], (stored.start + stored.stride)[own], means[lanes]
                for row, place in block.down(lanes, count):
                    weight = used = maths.exp(block.score(row, place, last_keys, scale) - peak) * inverse
                    if drops:
                        used = select(
                            block.kept(lanes, start + row, seed, threshold), weight * _boost(threshold, element), 0
                        )
                    block.scores[place], slopes[place] = used, (used * slopes[place] - weight * centre) * scale
            for target, factors, panels, width in (
                (_from(for_keys, start), slopes, along[0], work.width),
                (_from(for_values, start), block.scores, along[1], work.value_width),
            ):
                multiply(target, Rows(factors, panel), panels, count, width, block.count, initial=target)
            so_far, columns = Rows(sums, panel), Rows(_from(keys, start).start, 1)
            multiply(so_far, columns, slopes, work.width, block.columns, count, initial=so_far, left_step=keys.stride)
        block.write(for_queries, work.width, sums)


def _with_contiguous_rows(layout: Layout | None, length: int | None = None) -> Any:
    if layout is None:
        return None
    shape, dtype = (*layout.shape[:-1], length or layout.shape[-1]), computed(layout.dtype)
    fits = dtype is layout.dtype and shape == layout.shape and (layout.strides[-1] == 1 or shape[-1] == 1)
    return layout if fits else layout.new(shape, dtype)


def plan(outputs: Sequence[Layout], operands: Sequence[Any], causal: bool, drops: bool) -> Run:
    """Forward has two outputs and backward three. The operands end with the query, key, value and additive mask.

    The run then takes the scale, and dropout's threshold and seed.
    """
    (query, key, value), given = operands[-4:-1], [*outputs, *operands]
    wanted = [*map(_with_contiguous_rows, given[:-1]), _with_contiguous_rows(given[-1], key.shape[-2])]
    strides = [each.strides_for(query.shape) if each else (0,) * query.ndim for each in wanted]
    work = Heads(
        batches=table_of(collapse(query.shape[:-2], strides, range(query.ndim - 2))),
        row_strides=Table(each[-2] for each in strides),
        queries=query.shape[-2],
        keys=key.shape[-2],
        width=query.shape[-1],
        value_width=value.shape[-1],
        causal=causal,
    )
    element, heads = wanted[0].dtype.element, math.prod(query.shape[:-2])
    panel = panel_width(element)
    room = (3 * _KEY_BLOCK + 3 * (work.width + work.value_width) + 2 * panel) * panel * element.size
    chosen, tasks = (forward, heads * ceiling(work.queries, panel)) if len(outputs) == 2 else (backward, heads)
    run = prepare(chosen, tasks, work.table(), scratch=room, element=element, masked=given[-1] is not None, drops=drops)
    return through_copies(run, given, wanted, len(outputs))
