"""Attention that holds only a block of the scores at a time, with a running softmax.

Scores are kept transposed, a key to a row and the queries across the lanes. The softmax then needs no sum across
lanes, its result is already a packed panel, and keys and values are read in place.
"""

from __future__ import annotations

import math
from collections.abc import Iterator
from typing import Any

from rushlight.codegen import (
    Index,
    Pointer,
    Real,
    Span,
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
    when,
)
from rushlight.kernels.counters import random_bits
from rushlight.kernels.cpu.attention.heads import Heads, Masking, masked, matrices, rows_from
from rushlight.kernels.cpu.iteration import ceiling, divide
from rushlight.kernels.cpu.packing import fill, gather_lanes, pack_panels, scatter_lanes
from rushlight.kernels.cpu.tiles import Prefetcher, Rows, fetch, multiply, panel_width
from rushlight.runtime.launch import Run, prepare

_KEY_BLOCK = 66


class QueryBlock:
    """One panel of queries of one head, and the scratch memory for it."""

    def __init__(self, work: Heads, head: Value, first: Value, element: Type, mask: Rows, masking: Masking) -> None:
        self.work, self.head, self.first, self.element, self.mask = work, head, first, element, mask
        self.masking, self.prefetcher = masking, Prefetcher()
        self.panel, self.lanes, self.free = panel_width(element), vector_lanes(element), scratch(element)
        self.count = at_most(self.panel, work.queries - first)
        self.columns = self.count + (self.lanes - 1) & -self.lanes
        self.scores, self.mask_scores = self.reserve(_KEY_BLOCK), self.reserve(_KEY_BLOCK)

    def reserve(self, rows: Value | int) -> Pointer:
        start, self.free = self.free, self.free + rows * self.panel
        return start

    def transposed(self, matrix: Rows, width: Value, into: Pointer) -> Pointer:
        source, panel = rows_from(matrix, self.first).start, self.panel
        gather_lanes(into, panel, 0, 1, panel, source, matrix.stride, self.count, width, element=self.element)
        return into

    def write(self, matrix: Rows, width: Value, transposed: Pointer) -> None:
        target = rows_from(matrix, self.first).start
        scatter_lanes(target, matrix.stride, self.count, width, transposed, self.panel, 0, 1, element=self.element)

    def fetch(self, matrix: Rows, first: Value | int, count: Value, width: Value) -> None:
        fetch(rows_from(matrix, first).start, width, count, matrix.stride)

    def key_blocks(self, key: Rows, value: Rows, queries: Pointer) -> Iterator[tuple[Value, Value]]:
        """Each block of keys that these queries may see, with its raw scores ready."""
        work, ahead = self.work, self.prefetcher
        seen = select(work.causal != 0, at_most(self.first + self.count, work.keys), work.keys)
        for start, count in blocks(seen, _KEY_BLOCK):
            with when((self.first == 0) | (work.causal != 0) & (start + count > self.first)):  # not yet read
                ahead.want(rows_from(value, start).start, work.value_width, count, value.stride)
                upcoming = at_most(_KEY_BLOCK, work.keys - start - count)
                ahead.want(rows_from(key, start + count).start, work.width, upcoming, key.stride)
            scores = Rows(self.scores, self.panel)
            multiply(scores, rows_from(key, start), queries, count, self.columns, work.width, ahead=ahead)
            if self.masking is not None:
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
        return select(row.to(int32) > last_keys, -math.inf, masked(scaled, self.mask_scores[place], self.masking))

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
    masking: Masking,
    drops: bool,
) -> None:
    head, number = divide(task(), (work.queries + (panel_width(element) - 1)) // panel_width(element))
    outs, stored, queries, keys, values, masks = matrices(work, head, [out, statistics, query, key, value, mask])
    block = QueryBlock(work, head, number * panel_width(element), element, masks, masking)
    block.fetch(queries, block.first, block.count, work.width)
    with when(number == 0):
        block.fetch(keys, 0, at_most(work.keys, _KEY_BLOCK), work.width)
    packed, sums = block.transposed(queries, work.width, block.reserve(work.width)), block.reserve(work.value_width)
    peaks, totals, scale = local_array(element, block.panel), local_array(element, block.panel), scale.to(element)
    fill(sums, work.value_width * block.panel)
    for lanes in block.vectors():
        peaks[lanes], totals[lanes] = -math.inf, 0
    for start, count in block.key_blocks(keys, values, packed):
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
        with when(start == 0):
            block.prefetcher.want(rows_from(outs, block.first).start, work.value_width, block.count, outs.stride)
        so_far, columns = Rows(sums, block.panel), Rows(rows_from(values, start).start, 1)
        multiply(
            so_far,
            columns,
            block.scores,
            work.value_width,
            block.columns,
            count,
            initial=so_far,
            left_step=values.stride,
            ahead=block.prefetcher,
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
    parts: Index,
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
    masking: Masking,
    drops: bool,
) -> None:
    """A task takes every `parts`th block of a head's queries, and sums over them into its own part of the results."""
    head, part = divide(task(), parts)
    for_key, for_value = (
        each + part * (work.count * work.keys * width)
        for each, width in ((for_key, work.width), (for_value, work.value_width))
    )
    tensors = [for_query, for_key, for_value, grad, out, statistics, query, key, value, mask]
    for_queries, for_keys, for_values, grads, outs, stored, queries, keys, values, masks = matrices(work, head, tensors)
    panel, scale, means = panel_width(element), scale.to(element), local_array(element, panel_width(element))
    for row in loop(work.keys):
        fill(rows_from(for_keys, row).start, work.width)
        fill(rows_from(for_values, row).start, work.value_width)
    for first in loop(part * panel, work.queries, parts * panel):
        block = QueryBlock(work, head, first, element, masks, masking)
        slopes, sums = block.reserve(_KEY_BLOCK), block.reserve(at_least(work.width, work.value_width))
        for matrix, width in ((queries, work.width), (grads, work.value_width), (outs, work.value_width)):
            block.fetch(matrix, first, block.count, width)
        with when(first == 0):
            block.fetch(keys, 0, at_most(work.keys, _KEY_BLOCK), work.width)
        across, along = [], []
        for matrix, width in ((queries, work.width), (grads, work.value_width)):
            across.append(block.transposed(matrix, width, block.reserve(width)))
            along.append(block.reserve(width + panel))
            pack_panels(along[-1], rows_from(matrix, first).start, (matrix.stride, 1), block.count, width)
        block.transposed(outs, work.value_width, sums)
        for lanes in block.vectors():
            mean = Variable(constant(0, element, block.lanes))
            for _, place in block.down(lanes, work.value_width):
                mean.value = fma(sums[place], across[1][place], mean.value)
            means[lanes] = mean.value
        fill(sums, work.width * panel)
        for start, count in block.key_blocks(keys, values, across[0]):
            multiply(Rows(slopes, panel), rows_from(values, start), across[1], count, block.columns, work.value_width)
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
                (rows_from(for_keys, start), slopes, along[0], work.width),
                (rows_from(for_values, start), block.scores, along[1], work.value_width),
            ):
                multiply(target, Rows(factors, panel), panels, count, width, block.count, initial=target)
            so_far, columns = Rows(sums, panel), Rows(rows_from(keys, start).start, 1)
            multiply(so_far, columns, slopes, work.width, block.columns, count, initial=so_far, left_step=keys.stride)
        block.write(for_queries, work.width, sums)


def _scratch_bytes(work: Heads, element: Type) -> int:
    panel = panel_width(element)
    return (3 * _KEY_BLOCK + 3 * (work.width + work.value_width) + 2 * panel) * panel * element.size


def plan(work: Heads, element: Type, **fixed: Any) -> Run:
    tasks = work.count * ceiling(work.queries, panel_width(element))
    return prepare(forward, tasks, work.table(), scratch=_scratch_bytes(work, element), element=element, **fixed)


def plan_backward(work: Heads, parts: int, element: Type, **fixed: Any) -> Run:
    room = _scratch_bytes(work, element)
    return prepare(backward, work.count * parts, work.table(), parts, scratch=room, element=element, **fixed)
