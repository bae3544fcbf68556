"""A thread for each place in the planes of a packed tensor [planes, *sizes, inner]: what pooling and resampling share.

Finding a place costs more than moving an element, so a thread serves a vector of them: along `inner` or, where that
is 1, across neighbouring planes.
"""

from __future__ import annotations

import functools
import math
from collections.abc import Sequence
from typing import Any, NamedTuple

from rushlight.codegen import Arguments, Pointer, Span, Value, index
from rushlight.codegen.gpu import GpuKernel, grid_thread
from rushlight.kernels.cuda.iteration import VECTOR_BYTES, Divisor, blocks_for, by_alignment, divisor_words
from rushlight.kernels.operands import Stream
from rushlight.runtime.cuda.launch import prepare
from rushlight.runtime.launch import Run
from rushlight.runtime.layouts import Layout

_PLANES = 4


class Spread(NamedTuple):
    """What a kernel knows of its cells when it is compiled."""

    rank: int
    lanes: int
    has_inner: bool


class Cell:
    """This thread's first `plane`, and its `coordinates` and row-major `position` there."""

    def __init__(self, arguments: Arguments, spread: Spread) -> None:
        self._spread, number = spread, grid_thread()
        self.exists, self.size = number < arguments.index(), arguments.index()
        self._inner, self._first = index(1), index(0)
        if spread.has_inner:
            vectors = Divisor(arguments)
            number, vector = vectors.divide(number)
            self._inner, self._first = vectors.size * spread.lanes, vector * spread.lanes
        rest, self.coordinates = number, list[Value]()
        for _ in range(spread.rank):
            rest, coordinate = Divisor(arguments).divide(rest)
            self.coordinates.insert(0, coordinate)
        self.plane, self.position = rest if spread.has_inner else rest * spread.lanes, number - rest * self.size

    def _start(self, tensor: Pointer, size: Value, position: Value) -> Pointer:
        return tensor + ((self.plane * size + position) * self._inner + self._first)

    def load(self, tensor: Pointer, size: Value, position: Value) -> Value:
        """The cell's vector at a position of a tensor whose planes have this size."""
        start, lanes = self._start(tensor, size, position), self._spread.lanes
        return start[Span(0, lanes)] if self._spread.has_inner else start.load_every(size, lanes)

    def store(self, tensor: Pointer, value: Value) -> None:
        start, lanes = self._start(tensor, self.size, self.position), self._spread.lanes
        if self._spread.has_inner:
            start[Span(0, lanes)] = value
        else:
            start.store_every(self.size, value, lanes)


def plan_cells(
    kernel: GpuKernel,
    shape: Sequence[int],
    tensors: Sequence[Layout | None],
    words: Sequence[int],
    alike: int | None = None,
    **fixed: Any,
) -> Run:
    """Plan a kernel that takes a `spread` and an `element`, and whose arguments are a `Cell`, `words` and the run's.

    Those begin with `tensors`, which the cells move. Only runs of `alike` planes, if given, may share a thread.
    """
    (planes, *sizes, inner), layout = shape, next(filter(None, tensors))

    def planner(lanes: int) -> Run:
        threads, divisors = math.prod(shape) // lanes, [inner // lanes] * (inner > 1) + sizes[::-1]
        cell = threads, math.prod(sizes), *(word for size in divisors for word in divisor_words(size))
        launch = functools.partial(prepare, kernel, layout.device, blocks_for(threads), *cell, *words, **fixed)
        return launch(spread=Spread(len(sizes), lanes, inner > 1), element=layout.dtype.element)

    if inner == 1:
        return planner(1 if (planes if alike is None else alike) % _PLANES else _PLANES)
    lanes = min(8, VECTOR_BYTES // layout.dtype.itemsize)
    streams = [Stream((each or layout).dtype.element, "contiguous" if each else "absent") for each in tensors]
    return by_alignment(planner, 1 if inner % lanes else lanes, streams)
