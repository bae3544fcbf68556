"""The kernels between attention's products: from a chunk of scores to weights, and to the scores' gradient.

A team of threads shares a row. Rows are padded to whole vectors, and read three times: twice from the cache.
"""

from __future__ import annotations

import math
from collections.abc import Iterator
from typing import Any

from rushlight.codegen import (
    Arguments,
    Field,
    Record,
    Span,
    Type,
    Value,
    Variable,
    at_least,
    at_most,
    constant,
    fold,
    int64,
    lane_numbers,
    loop,
    maths,
    select,
    when,
)
from rushlight.codegen.gpu import gpu_kernel, grid_thread
from rushlight.kernels.counters import random_bits
from rushlight.kernels.cuda.iteration import VECTOR_BYTES, Axes, Divisor
from rushlight.kernels.cuda.teams import across_team, team_sums
from rushlight.kernels.operands import divide


class Chunk(Record):
    """`count` rows of each of some heads, which have `head_rows` each, against the first `seen` of the keys."""

    rows: Field
    count: Field
    head_rows: Field
    seen: Field
    pitch: Field
    keys: Field
    causal: Field
    team: Field
    mask_stride: Field


class Row:
    """This thread's share of a row. Its `number` counts over the whole score tensor."""

    def __init__(self, chunk: Chunk, arguments: Arguments, element: Type, mask: Type | None, rank: int) -> None:
        self.chunk, self.precise = chunk, element.computed
        self.queries, masks, first = Divisor(arguments), Axes(arguments, rank, 1), arguments.index()
        own, self.member = divide(grid_thread(), chunk.team)
        head, row = divide(own, chunk.count)
        self.exists, self.number, self.start = own < chunk.rows, first + head * chunk.head_rows + row, own * chunk.pitch
        self.scores, self.weights = (
            arguments.pointer(self.precise) + self.start,
            arguments.pointer(element) + self.start,
        )
        self.mask, self.mask_type = arguments.pointer(mask or element) + masks.offsets(self.number)[0], mask
        self.scale, self.threshold, self.seed = arguments.real().to(self.precise), arguments.index(), arguments.index()
        self.head, self.query = self.queries.divide(self.number)
        self.visible = select(chunk.causal != 0, at_most(self.query + 1, chunk.seen), chunk.seen)
        self.lanes = VECTOR_BYTES // self.precise.size

    def spans(self, stop: Value) -> Iterator[Span]:
        for start in loop(self.member * self.lanes, select(self.exists, stop, 0), self.chunk.team * self.lanes):
            yield Span(start, self.lanes)

    def score(self, span: Span) -> Value:
        score = self.scores[span] * self.scale
        if self.mask_type is not None:
            places = [at_most(span.start + lane, self.chunk.keys - 1) for lane in range(self.lanes)]
            mask = _vector([self.mask[place * self.chunk.mask_stride].to(self.precise) for place in places], span)
            score += mask if self.mask_type.is_float else select(mask != 0, score.like(0), -math.inf)
        return select(span.positions < self.visible, score, -math.inf)

    def peak(self) -> Value:
        """The largest score, or zero for a query that sees no key."""
        peaks = Variable(constant(-math.inf, self.precise, self.lanes))
        for span in self.spans(self.visible):
            peaks.value = at_least(peaks.value, self.score(span))
        (peak,) = across_team(lambda a, b: [at_least(a[0], b[0])], [fold(at_least, peaks.value)], self.chunk.team)
        return select(peak == -math.inf, 0, peak)

    def sums(self, *vectors: Variable) -> Any:
        return team_sums([fold(Value.__add__, each.value) for each in vectors], self.chunk.team)

    def zeros(self) -> Variable:
        return Variable(constant(0, self.precise, self.lanes))

    def dropped(self, span: Span, values: Value) -> Value:
        """With the mask that dropout of the whole score tensor would draw."""
        bits = random_bits(self.seed.splat(self.lanes), span.positions + self.number * self.chunk.keys)
        boost = select(self.threshold < 1 << 32, 2.0**32 / ((1 << 32) - self.threshold).to(self.precise), 0)
        return select(bits.to(int64) >= self.threshold, values * boost, 0)


def _vector(scalars: list[Value], span: Span) -> Value:
    vector = scalars[0].splat(span.lanes)
    for lane, scalar in enumerate(scalars[1:], 1):
        vector = select(lane_numbers(span.lanes) == lane, scalar, vector)
    return vector


def _inverse(total: Value) -> Value:
    return select(total == 0, 0, 1 / total)


@gpu_kernel
def weighing(chunk: Chunk, arguments: Arguments, *, element: Type, mask: Type | None, rank: int, drops: bool) -> None:
    row = Row(chunk, arguments, element, mask, rank)
    statistics, peak, totals = arguments.pointer(row.precise), row.peak(), row.zeros()
    for span in row.spans(row.visible):
        totals.value += maths.exp(row.score(span) - peak)
    (total,) = row.sums(totals)
    with when(row.exists & (row.member == 0)):
        statistics[row.number + row.head * row.queries.size] = peak + maths.log(total)
    for span in row.spans(chunk.seen):
        weights = maths.exp(row.score(span) - peak) * _inverse(total)
        row.weights[span] = row.dropped(span, weights) if drops else weights


@gpu_kernel
def sloping(chunk: Chunk, arguments: Arguments, *, element: Type, mask: Type | None, rank: int, drops: bool) -> None:
    """Also takes the gradient of the weights that were used, and gives that of the unscaled scores."""
    row = Row(chunk, arguments, element, mask, rank)
    for_weights, for_scores = (arguments.pointer(type) + row.start for type in (row.precise, element))
    peak, totals, means = row.peak(), row.zeros(), row.zeros()

    def terms(span: Span, factor: Any) -> tuple[Value, Value, Value]:
        weights = maths.exp(row.score(span) - peak) * factor
        used = row.dropped(span, weights) if drops else weights
        return weights, used, select(span.positions < row.visible, used * for_weights[span], 0)

    for span in row.spans(row.visible):
        weights, _, slopes = terms(span, 1)
        totals.value += weights
        means.value += slopes
    total, mean = row.sums(totals, means)
    for span in row.spans(chunk.seen):
        weights, used, slopes = terms(span, _inverse(total))
        row.weights[span], for_scores[span] = used, (slopes - weights * (mean * _inverse(total))) * row.scale
