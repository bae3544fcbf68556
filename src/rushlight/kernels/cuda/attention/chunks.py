"""Attention as cuBLAS's products around one kernel, a bounded chunk of the scores at a time."""

from __future__ import annotations

import functools
import math
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

from rushlight.codegen.gpu import GpuKernel
from rushlight.kernels.cuda import copy
from rushlight.kernels.cuda.attention import weights
from rushlight.kernels.cuda.iteration import axes_words, blocks_for, divisor_words, power_of_two
from rushlight.kernels.cuda.matmul import plan_product
from rushlight.kernels.operands import ceiling, even_block
from rushlight.kernels.temporaries import computed, through_copies
from rushlight.runtime.cuda.launch import prepare
from rushlight.runtime.launch import Run
from rushlight.runtime.layouts import Layout, collapse, view_strides
from rushlight.runtime.storage import Storage

MOST_SCORES = 1 << 25
CAUSAL_ROWS = 256  # the least at a time, where four chunks of rows skip three eighths of the scores
_KEYS_PER_THREAD, _NUMBERS = 16, [float, int, int]


class _Size(NamedTuple):
    heads: int
    rows: int
    seen: int


def _stacked(layout: Layout, heads: int) -> tuple[Layout, Layout]:
    """A layout that can be seen as one batch of matrices, and that view."""
    shape = heads, math.prod(layout.shape[:-1]) // heads, layout.shape[-1]
    strides = view_strides(layout, shape)
    if strides is None or layout.repeats or (strides[2] != 1 and shape[2] > 1):
        return layout.new(layout.shape), layout.new(shape)
    return layout, layout.viewed(shape, strides)


def _top(matrices: Layout, heads: int, rows: int) -> Layout:
    return matrices.viewed((heads, rows, matrices.shape[2]), matrices.strides)


def _flipped(matrices: Layout) -> Layout:
    (heads, rows, columns), strides = matrices.shape, matrices.strides
    return matrices.viewed((heads, columns, rows), (strides[0], strides[2], strides[1]))


def _place(matrices: Layout, head: int, row: int = 0) -> int:
    return (head * matrices.strides[0] + row * matrices.strides[1]) * matrices.dtype.itemsize


class _Cut:
    """The chunks, each as its first head, its first row and its size. A head's rows may be several heads' queries."""

    def __init__(self, operands: Sequence[Any], heads: int, causal: bool, drops: bool) -> None:
        (self.query, key, _, self.mask), self.causal, self.drops = operands[-4:], causal, drops
        self.queries, self.keys, self.rows = (
            self.query.shape[-2],
            key.shape[-2],
            math.prod(self.query.shape[:-1]) // heads,
        )
        self.seen = min(self.keys, self.queries) if causal else self.keys
        self.pitch = ceiling(self.seen, 8) * 8
        most = MOST_SCORES // self.pitch
        is_cut_short = causal and self.rows == self.queries and heads * self.rows * self.pitch > MOST_SCORES // 4
        rows = even_block(self.rows, min(most, max(self.rows // 4, CAUSAL_ROWS) if is_cut_short else self.rows), 8)
        rows = min(rows, self.rows, max(most, 1))
        together = even_block(heads, most // rows)
        self.room = together * rows * self.pitch
        self.chunks = [
            (head, row, _Size(min(together, heads - head), min(rows, self.rows - row), self._seen(row + rows)))
            for head in range(0, heads, together)
            for row in range(0, self.rows, rows)
        ]

    def _seen(self, rows: int) -> int:
        return min(self.seen, rows) if self.causal else self.seen

    def scores(self, size: _Size) -> tuple[Layout, Layout]:
        """A chunk's scratch matrices: precise ones, and those that the tensor cores multiply."""
        narrow = self.query.viewed(size, (size.rows * self.pitch, self.pitch, 1))
        return Layout(narrow.shape, narrow.strides, computed(narrow.dtype), narrow.device), narrow

    def scratch(self) -> list[Storage]:
        dtype = self.query.dtype
        return [Storage.on(self.query.device, self.room * each.itemsize) for each in (computed(dtype), dtype)]

    def prepare(self, kernel: GpuKernel, size: _Size) -> Run:
        shape = (*self.query.shape[:-1], self.keys)
        strides = self.mask.strides_for(shape) if self.mask else (0,) * len(shape)
        axes, team = collapse(shape[:-1], [strides], range(len(shape) - 1)), power_of_two(size.seen // _KEYS_PER_THREAD)
        chunk = weights.Chunk(
            rows=size.heads * size.rows,
            count=size.rows,
            head_rows=self.rows,
            seen=size.seen,
            pitch=self.pitch,
            keys=self.keys,
            causal=self.causal,
            team=team,
            mask_stride=strides[-1],
        )
        fixed = {
            "element": self.query.dtype.element,
            "mask": self.mask and self.mask.dtype.element,
            "drops": self.drops,
        }
        words = *divisor_words(self.queries), *axes_words(axes)
        return prepare(kernel, self.query.device, blocks_for(chunk.rows * team), chunk, *words, rank=len(axes), **fixed)

    def steps(self, planner: Callable[[_Size], Any]) -> list[tuple[int, int, Any]]:
        planned = functools.cache(planner)
        return [(head, row, planned(size)) for head, row, size in self.chunks]


def distinct_heads(key: Layout, value: Layout) -> int:
    """How many batch dimensions there are before those along which both the keys and the values only repeat."""
    moving = [dim for dim in range(key.ndim - 2) if key.shape[dim] > 1 and (key.strides[dim] or value.strides[dim])]
    return max(moving, default=-1) + 1


def without_repeats(layout: Layout, rank: int) -> Layout:
    return layout.viewed((*layout.shape[:rank], *layout.shape[-2:]), (*layout.strides[:rank], *layout.strides[-2:]))


def plan(outputs: Sequence[Layout], operands: Sequence[Any], causal: bool, drops: bool) -> Run:
    """Heads that share their keys and values are just more queries."""
    rank = distinct_heads(*operands[1:3])
    given = [outputs[0], operands[0], *(without_repeats(each, rank) for each in operands[1:3])]
    heads = math.prod(operands[0].shape[:rank])
    wanted, (outs, queries, keys, values) = zip(*(_stacked(each, heads) for each in given))
    cut = _Cut(operands, heads, causal, drops)

    def planner(size: _Size) -> tuple[Run, Run, Run]:
        (precise, narrow), (heads, rows, seen) = cut.scores(size), size
        return (
            plan_product(precise, _top(queries, heads, rows), _flipped(_top(keys, heads, seen))),
            cut.prepare(weights.weighing, size),
            plan_product(_top(outs, heads, rows), narrow, _top(values, heads, seen)),
        )

    def run(out: int, statistics: int, query: int, key: int, value: int, *rest: Any) -> None:
        scores, weighed = cut.scratch()
        for head, row, (score, weigh, mix) in steps:
            score(scores.address, query + _place(queries, head, row), key + _place(keys, head))
            weigh(head * cut.rows + row, scores.address, weighed.address, *rest, statistics)
            mix(out + _place(outs, head, row), weighed.address, value + _place(values, head))

    steps, others = cut.steps(planner), [None, *_NUMBERS]
    return through_copies(run, [given[0], None, *given[1:], *others], [wanted[0], None, *wanted[1:], *others])


def plan_backward(outputs: Sequence[Layout], operands: Sequence[Any], causal: bool, drops: bool) -> Run:
    """Where a head takes several chunks, its keys' and values' gradients are summed in at least 32 bits."""
    given, heads = [*outputs, operands[0], *operands[3:6]], math.prod(outputs[0].shape[:-2])
    cut = _Cut(operands, heads, causal, drops)
    adds = any(row or size.seen < cut.keys for _, row, size in cut.chunks)
    summed = [each.new(each.shape, computed(each.dtype)) if adds else each for each in outputs[1:]]
    wanted, stacks = zip(*(_stacked(each, heads) for each in (given[0], *summed, *given[3:])))
    for_queries, for_keys, for_values, grads, queries, keys, values = stacks
    clearings = [copy.plan(each, int) for each in summed if adds]

    def planner(size: _Size) -> list[Run]:
        precise, narrow = cut.scores(size)
        for_query, grad, query = (_top(each, size.heads, size.rows) for each in (for_queries, grads, queries))
        for_key, for_value, key, value = (
            _top(each, size.heads, size.seen) for each in (for_keys, for_values, keys, values)
        )
        return [
            plan_product(precise, query, _flipped(key)),
            plan_product(precise, grad, _flipped(value)),
            cut.prepare(weights.sloping, size),
            plan_product(for_query, narrow, key),
            plan_product(for_key, _flipped(narrow), query, adds),
            plan_product(for_value, _flipped(narrow), grad, adds),
        ]

    def run(for_query: int, for_key: int, for_value: int, grad: int, _: int, __: int, *operands: Any) -> None:
        (query, key, value, *rest), held = operands, cut.scratch() + cut.scratch()
        scores, weighed, for_weights, for_scores = (each.address for each in held)
        for clear, address in zip(clearings, (for_key, for_value)):
            clear(address, 0)
        for head, row, (score, unmix, slope, to_query, to_key, to_value) in steps:
            own_query, own_grad = query + _place(queries, head, row), grad + _place(grads, head, row)
            score(scores, own_query, key + _place(keys, head))
            unmix(for_weights, own_grad, value + _place(values, head))
            slope(head * cut.rows + row, scores, weighed, *rest, for_weights, for_scores)
            to_query(for_query + _place(for_queries, head, row), for_scores, key + _place(keys, head))
            to_key(for_key + _place(for_keys, head), for_scores, own_query)
            to_value(for_value + _place(for_values, head), weighed, own_grad)

    steps = cut.steps(planner)
    given_all, wanted_all = ([*each[:4], None, None, *each[4:], None, *_NUMBERS] for each in (given, wanted))
    return through_copies(run, given_all, wanted_all, 3)
