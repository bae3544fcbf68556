"""Attention for a few queries, as in decoding, which take their time from reading the keys and values.

The keys lie across the lanes. They and the values are read once, in place and in their own type.
"""

from __future__ import annotations

import math
from typing import Any

from rushlight.codegen import (
    Address,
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
    boolean,
    constant,
    fma,
    fold,
    kernel,
    lane_sum,
    local_array,
    loop,
    select,
    spans,
    task,
    vector_lanes,
    when,
)
from rushlight.kernels.cpu.attention.heads import Heads, Masking, decayed, masked, matrices, rows_from
from rushlight.kernels.cpu.iteration import ceiling, even_block
from rushlight.kernels.cpu.matmul.dots import lane_sums
from rushlight.kernels.cpu.packing import fill
from rushlight.kernels.cpu.tiles import TILE_ROWS, Rows, multiply, panel_width
from rushlight.runtime.launch import Run, prepare

MOST_QUERIES = 8
_KEY_BLOCK = 128


def _scores(query: Pointer, keys: Rows, values: Rows, count: Value, work: Heads, fetches: Value) -> Value:
    """One query's products with a vector of keys. The first to come sends for their values and the next keys."""
    lanes = vector_lanes(query.type)
    sums = [Variable(constant(0, query.type, lanes)) for _ in range(lanes)]
    for span in spans(work.width, lanes):
        factor = query[span]
        for number, total in enumerate(sums):
            total.value = fma(factor, rows_from(keys, at_most(number, count - 1)).start[span], total.value)
    with when(fetches):
        for row in loop(lanes):
            for matrix, width in ((rows_from(keys, 2 * lanes), work.width), (values, work.value_width)):
                for offset in loop(0, width, 64 // keys.start.type.size):
                    (rows_from(matrix, row).start + offset).prefetch(2)
    return lane_sums([total.value for total in sums])


@kernel
def decode(
    work: Heads,
    block: Index,
    statistics_step: Index,
    out: Pointer,
    statistics: Pointer,
    query: Pointer,
    key: Address,
    value: Address,
    mask: Pointer,
    scale: Real,
    threshold: Index,
    seed: Index,
    *,
    element: Type,
    stored: Type,
    masking: Masking,
    height: int,
) -> None:
    """A query's two statistics are `statistics_step` apart."""
    tensors = [
        out,
        statistics,
        query,
        key.cast(stored),
        value.cast(stored),
        mask.cast(boolean if masking == "boolean" else element),
    ]
    lanes, weights = vector_lanes(element), local_array(element, MOST_QUERIES * _KEY_BLOCK)
    peaks, totals = local_array(element, MOST_QUERIES), local_array(element, MOST_QUERIES)
    for head in loop(task() * block, at_most((task() + 1) * block, work.count)):
        outs, kept, queries, keys, values, masks = matrices(work, head, tensors)
        for row in loop(work.queries):
            peaks[row], totals[row] = -math.inf, 0
            fill(rows_from(outs, row).start, work.value_width)
        for start, count in blocks(select(work.causal != 0, at_most(work.queries, work.keys), work.keys), _KEY_BLOCK):
            for first, some in blocks(count, lanes):
                span = Span(start + first, lanes, some)
                for row in loop(work.queries):
                    score = _scores(
                        rows_from(queries, row).start,
                        rows_from(keys, span.start),
                        rows_from(values, span.start),
                        some,
                        work,
                        row == 0,
                    ) * scale.to(element)
                    score = masked(score, rows_from(masks, row).start[span], masking) if masking else score
                    is_seen = span.exists & (span.positions <= select(work.causal != 0, row, work.keys))
                    weights[Span(row * _KEY_BLOCK + first, lanes)] = select(is_seen, score, -math.inf)
            for row in loop(work.queries):
                own, best, total = (
                    weights + row * _KEY_BLOCK,
                    Variable(peaks[row].splat(lanes)),
                    Variable(constant(0, element, lanes)),
                )
                for first in loop(0, count, lanes):
                    best.value = at_least(best.value, own[Span(first, lanes)])
                peak = fold(at_least, best.value)
                shift = select(peak == -math.inf, 0, peak)
                for first in loop(0, count, lanes):
                    own[Span(first, lanes)] = weight = decayed(own[Span(first, lanes)] - shift)
                    total.value += weight
                decay = decayed(peaks[row] - shift)
                peaks[row], totals[row] = peak, fma(totals[row], decay, lane_sum(total.value))
                for span in spans(work.value_width, lanes):
                    rows_from(outs, row).start[span] *= decay
            multiply(
                *(
                    outs,
                    Rows(weights, _KEY_BLOCK),
                    rows_from(values, start).start,
                    work.queries,
                    work.value_width,
                    count,
                ),
                initial=outs,
                panel_row=values.stride,
                panel_stride=panel_width(element),
                exact=True,
                height=height,
            )
        for row in loop(work.queries):
            # A query that sees no key gets zero weights.
            inverse, place = select(totals[row] == 0, 0, 1 / totals[row]), rows_from(kept, row).start
            place[0], place[statistics_step] = select(peaks[row] == -math.inf, 0, peaks[row]), inverse
            for span in spans(work.value_width, lanes):
                rows_from(outs, row).start[span] *= inverse


def plan(work: Heads, statistics_step: int, **fixed: Any) -> Run:
    block = even_block(work.count, (1 << 15) // (work.keys * (work.width + work.value_width)))
    height = 1 if work.queries == 1 else TILE_ROWS
    return prepare(decode, ceiling(work.count, block), work.table(), block, statistics_step, height=height, **fixed)
