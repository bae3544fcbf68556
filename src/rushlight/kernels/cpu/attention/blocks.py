"""Attention that holds only a block of the scores at a time, with a running softmax.

Scores are kept transposed, a key to a row and the queries across the lanes. The softmax then needs no sum across
lanes, its result is already the right operand of a product, and keys and values are read in place.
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
    any_lane,
    at_least,
    at_most,
    blocks,
    boolean,
    constant,
    fma,
    int32,
    int64,
    kernel,
    lane_numbers,
    lane_sum,
    local_array,
    loop,
    scratch,
    select,
    spans,
    task,
    vector_lanes,
    when,
)
from rushlight.kernels.counters import random_bits
from rushlight.kernels.cpu.attention.heads import Heads, Masking, decayed, masked, matrices, query_block, rows_from
from rushlight.kernels.cpu.attention.masks import TAME, keys_that_matter
from rushlight.kernels.cpu.iteration import ceiling, divide
from rushlight.kernels.cpu.packing import fill, gather_lanes, pack_panels, scatter_lanes
from rushlight.kernels.cpu.tiles import Prefetcher, Rows, fetch, multiply, panel_width
from rushlight.runtime.launch import Run, prepare

_KEY_BLOCK = 66


class QueryBlock:
    """A block of queries of one head, and the scratch memory for it."""

    def __init__(self, work: Heads, head: Value, first: Value, element: Type, mask: Rows, masking: Masking) -> None:
        self.work, self.head, self.first, self.element = work, head, first, element
        self.mask = rows_from(mask, first).start
        self.masking, self.prefetcher = masking, Prefetcher()
        self.panel, self.lanes, self.free = query_block(element), vector_lanes(element), scratch(element)
        self.count = at_most(self.panel, work.queries - first)
        self.columns = self.count + (self.lanes - 1) & -self.lanes
        self.scores = self.reserve(_KEY_BLOCK)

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

    def _squares(self, matrix: Rows, rows: Value, width: Value) -> Value:
        total = Variable(constant(0, self.element, self.lanes))
        for row in loop(rows):
            own = Variable(total.value.like(0))
            for span in spans(width, self.lanes):
                part = rows_from(matrix, row).start[span]
                own.value = fma(part, part, own.value)
            total.value += own.value
        return lane_sum(total.value)

    def keys_seen(self, key: Rows, value: Rows, queries: Pointer, is_finite: Value | bool = True) -> Value:
        """What a mask hides is skipped only where that changes nothing: a NaN there still spreads."""
        work = self.work
        seen = Variable(select(work.causal != 0, at_most(self.first + self.count, work.keys), work.keys))
        if self.masking is not None:
            needed = keys_that_matter(self.mask, work.keys)
            with when((needed + seen.value // 8 < seen.value) & is_finite):
                bound = self._squares(Rows(queries, self.panel), work.width, self.count)
                bound *= self._squares(key, seen.value, work.width)
                bound += 0 * self._squares(rows_from(value, needed), seen.value - needed, work.value_width)
                seen.value = select(bound < TAME**2, needed, seen.value)
        return seen.value

    def key_blocks(self, key: Rows, value: Rows, queries: Pointer, seen: Value) -> Iterator[tuple[Value, Value]]:
        """Each block of the keys that are seen, with its scores ready."""
        work, ahead = self.work, self.prefetcher
        for start, count in blocks(seen, _KEY_BLOCK):
            with when((self.first == 0) | (work.causal != 0) & (start + count > self.first)):  # not yet read
                ahead.want(rows_from(value, start).start, work.value_width, count, value.stride)
                upcoming = at_most(_KEY_BLOCK, work.keys - start - count)
                ahead.want(rows_from(key, start + count).start, work.width, upcoming, key.stride)
            self.multiply(self.scores, rows_from(key, start), queries, count, work.width)
            self.hide(start, count)
            yield start, count

    def vectors(self) -> Iterator[Span]:
        for lane in loop(0, self.count, self.lanes):
            yield Span(lane, self.lanes)

    def down(self, queries: Span, rows: Value) -> Iterator[tuple[Value, Span]]:
        for row in loop(rows):
            yield row, queries.at(row * self.panel + queries.start)

    def hide(self, start: Value, count: Value) -> None:
        """Apply the masks to a block's scores."""
        if self.masking is not None:
            mask = self.mask + start * self.panel
            for lanes in self.vectors():
                for _, place in self.down(lanes, count):
                    self.scores[place] = masked(self.scores[place], mask[place], self.masking)
        with when(self.work.causal != 0):
            for lanes in self.vectors():
                lead = self.first + lanes.start - start
                for row in loop(at_least(lead + 1, 0), count):
                    place = lanes.at(row * self.panel + lanes.start)
                    is_later = lane_numbers(self.lanes, int32) < (row - lead).to(int32)
                    self.scores[place] = select(is_later, -math.inf, self.scores[place])

    def scaled_queries(self, matrix: Rows, scale: Value) -> Pointer:
        packed = self.transposed(matrix, self.work.width, self.reserve(self.work.width))
        for lanes in self.vectors():
            for _, place in self.down(lanes, self.work.width):
                packed[place] *= scale
        return packed

    def multiply(self, out: Pointer, left: Rows, right: Pointer, rows: Value, depth: Value, **more: Any) -> None:
        """A product whose result and right operand have a column for each query."""
        strides: Any = {"panel_row": self.panel, "panel_stride": panel_width(self.element), "ahead": self.prefetcher}
        multiply(Rows(out, self.panel), left, right, rows, self.columns, depth, **strides, **more)

    def accumulate(
        self, sums: Pointer, matrix: Rows, start: Value, count: Value, width: Value, weights: Pointer
    ) -> None:
        """Add to each query's sums a block of a matrix's rows, by its weights."""
        columns, so_far = Rows(rows_from(matrix, start).start, 1), Rows(sums, self.panel).or_at_first(start == 0)
        self.multiply(sums, columns, weights, width, count, initial=so_far, left_step=matrix.stride)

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
    literal: bool = False,
) -> None:
    head, number = divide(task(), (work.queries + (query_block(element) - 1)) // query_block(element))
    outs, stored, queries, keys, values, masks = matrices(work, head, [out, statistics, query, key, value, mask])
    block = QueryBlock(work, head, number * query_block(element), element, masks, masking)
    block.fetch(queries, block.first, block.count, work.width)
    with when(number == 0):
        block.fetch(keys, 0, at_most(work.keys, _KEY_BLOCK), work.width)
    packed, sums = block.scaled_queries(queries, scale.to(element)), block.reserve(work.value_width)
    peaks, totals = local_array(element, block.panel), local_array(element, block.panel)
    for lanes in block.vectors():
        peaks[lanes], totals[lanes] = -math.inf, 0
    for start, count in block.key_blocks(keys, values, packed, block.keys_seen(keys, values, packed)):
        for lanes in block.vectors():
            peak, total = Variable(peaks[lanes]), Variable(peaks[lanes].like(0))
            for row in loop(0, count, 2):
                pair = (block.scores[lanes.at(at_most(row + n, count - 1) * block.panel + lanes.start)] for n in (0, 1))
                peak.value = at_least(peak.value, at_least(*pair))
            shift = select(peak.value == -math.inf, 0, peak.value)
            for row, place in block.down(lanes, count):
                weight = decayed(block.scores[place] - shift)
                total.value += weight
                block.scores[place] = (
                    select(block.kept(lanes, start + row, seed, threshold), weight, 0) if drops else weight
                )
            decay = decayed(peaks[lanes] - shift)
            peaks[lanes], totals[lanes] = peak.value, fma(totals[lanes], decay, total.value)
            for _, place in block.down(lanes, select(start > 0, work.value_width, 0)):
                sums[place] *= decay
        with when(start == 0):
            block.prefetcher.want(rows_from(outs, block.first).start, work.value_width, block.count, outs.stride)
        block.accumulate(sums, values, start, count, work.value_width, block.scores)
    for lanes in block.vectors():
        # A query that sees no key gets zero weights, or the NaN of the formula.
        inverse = 1 / totals[lanes] if literal else select(totals[lanes] == 0, 0, 1 / totals[lanes])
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
    panel, scale, means = query_block(element), scale.to(element), local_array(element, query_block(element))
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
        across = (
            block.scaled_queries(queries, scale),
            block.transposed(grads, work.value_width, block.reserve(work.value_width)),
        )
        along = []
        for matrix, width in ((queries, work.width), (grads, work.value_width)):
            along.append(block.reserve(width + panel))
            pack_panels(along[-1], rows_from(matrix, first).start, (matrix.stride, 1), block.count, width)
        block.transposed(outs, work.value_width, sums)
        is_finite = Variable(constant(True, boolean))
        for lanes in block.vectors():
            mean = Variable(constant(0, element, block.lanes))
            for _, place in block.down(lanes, work.value_width):
                mean.value = fma(sums[place], across[1][place], mean.value)
            means[lanes] = mean.value
            is_finite.value &= ~any_lane(mean.value * 0 != 0)
        seen = block.keys_seen(keys, values, across[0], is_finite.value)
        for start, count in block.key_blocks(keys, values, across[0], seen):
            block.multiply(slopes, rows_from(values, start), across[1], count, work.value_width)
            for lanes in block.vectors():
                own = Span(first + lanes.start, block.lanes, block.count - lanes.start)
                peak, inverse, centre = stored.start[own], (stored.start + stored.stride)[own], means[lanes]
                for row, place in block.down(lanes, count):
                    weight = used = decayed(at_most(block.scores[place] - peak, 0)) * inverse
                    if drops:
                        used = select(
                            block.kept(lanes, start + row, seed, threshold), weight * _boost(threshold, element), 0
                        )
                    slope = (used * slopes[place] - weight * centre) * scale
                    if masking == "filling":
                        slope = select((block.mask + start * panel)[place] != 0, 0, slope)
                    block.scores[place], slopes[place] = used, slope
            for target, factors, panels, width in (
                (rows_from(for_keys, start), slopes, along[0], work.width),
                (rows_from(for_values, start), block.scores, along[1], work.value_width),
            ):
                multiply(target, Rows(factors, panel), panels, count, width, block.count, initial=target)
            block.accumulate(sums, keys, start, count, work.width, slopes)
        block.write(for_queries, work.width, sums)


def _scratch_bytes(work: Heads, element: Type) -> int:
    panel = query_block(element)
    return (2 * _KEY_BLOCK + 3 * (work.width + work.value_width) + 2 * panel) * panel * element.size


def plan(work: Heads, element: Type, **fixed: Any) -> Run:
    tasks = work.count * ceiling(work.queries, query_block(element))
    return prepare(forward, tasks, work.table(), scratch=_scratch_bytes(work, element), element=element, **fixed)


def plan_backward(work: Heads, parts: int, element: Type, **fixed: Any) -> Run:
    room = _scratch_bytes(work, element)
    return prepare(backward, work.count * parts, work.table(), parts, scratch=room, element=element, **fixed)
