"""Maximum and average pooling of packed tensors [outer, depth, height, width, inner].

`inner` is the channels of a channels-last tensor, and otherwise 1. The `walk` says where vectors run:

- "channels": along `inner`.
- "planes": across a few planes at a time, which are transposed into scratch memory and back.
- "single": nowhere, which suits adaptive windows and very narrow outputs.
- "adjacent", "alternate" and "strided": along the output's width, for a stride of 1, of 2 or of more.
"""

from __future__ import annotations

import math
from collections.abc import Iterator, Sequence
from typing import Any

from rushlight.codegen import (
    Address,
    Field,
    Index,
    Pointer,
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
    float32,
    float64,
    index,
    int32,
    int64,
    kernel,
    lane_numbers,
    loop,
    pick,
    scratch,
    select,
    spans,
    task,
    vector_lanes,
    when,
)
from rushlight.kernels.cpu.convolution.geometry import grid
from rushlight.kernels.cpu.convolution.lanes import lanes_to_rows, rows_to_lanes
from rushlight.kernels.cpu.iteration import GRAIN, ceiling, divide, even_block
from rushlight.kernels.cpu.tiles import cache_bytes
from rushlight.kernels.windows import Window, WindowAxis, average, beats, outer_and_inner
from rushlight.runtime.launch import Run, prepare
from rushlight.runtime.layouts import Layout

# The pixels that are transposed at a time, and the most that a vector of whole planes may take.
_PLACES, _MOST_STAGED_BYTES = 1024, 1 << 20


class Pooling(Record):
    """A task takes a block of the output's rows. `axes` holds the fields of three `Window`s."""

    axes: Field
    inner: Field
    volume: Field
    rows: Field
    block: Field
    # For the walk across planes.
    planes: Field
    results: Field
    places: Field


class _Tap:
    """One element of the window of each lane. `position` counts within a plane; lanes in the padding do not `exist`."""

    def __init__(self, span: Span, position: Value) -> None:
        self.span, self.position, self.exists = span, position, span.exists

    def load(self, pointer: Pointer) -> Value:
        return pointer[self.span]

    def add(self, pointer: Pointer, value: Value) -> None:
        pointer[self.span] = pointer[self.span] + value


class _RowTap(_Tap):
    """A tap whose lanes lie along a row. The padding is masked, so it is never touched."""

    def __init__(self, windows: _Windows, row: Value, column: Value) -> None:
        width, lanes, counter = windows.axes[2], windows.span.lanes, windows.counter
        self.walk, self.steps = windows.walk, lane_numbers(lanes) * width.stride

        def within(columns: Value) -> Value:
            return columns.view(counter.unsigned) < width.size.to(counter.unsigned)

        columns = self.steps.to(counter) + column.to(counter)
        self.position, self.exists = columns + row.to(counter), within(columns) & windows.span.exists
        self.span = Span(windows.plane + row + column, 2 * lanes if self.walk == "alternate" else lanes)
        self.span.mask = self.exists
        if self.walk == "alternate":
            self.span.mask = within(lane_numbers(2 * lanes, counter) + column.to(counter))

    def load(self, pointer: Pointer) -> Value:
        if self.walk == "strided":
            return (pointer + self.span.start).gather(self.steps, self.exists)
        loaded = pointer[self.span]
        return pick(loaded, range(0, loaded.lanes, 2)) if self.walk == "alternate" else loaded

    def add(self, pointer: Pointer, value: Value) -> None:
        if self.walk == "strided":
            (pointer + self.span.start).scatter(self.steps, self.load(pointer) + value, self.exists)
        elif self.walk == "alternate":
            lanes = self.span.lanes
            spread = pick(select(self.exists, value, 0), [lane // 2 for lane in range(lanes)])
            super().add(pointer, select(lane_numbers(lanes, int32) & 1 == 0, spread, 0))
        else:
            super().add(pointer, value)


class _Windows:
    """Going over this task's outputs sets `span` to each vector of them, whose windows `taps` then walks."""

    def __init__(self, pooling: Pooling, counter: Type, walk: str, lanes: int, adaptive: bool) -> None:
        self.pooling, self.counter, self.walk, self.lanes = pooling, counter, walk, lanes
        fields = Pointer.at(pooling.axes, int64)
        self.axes = [WindowAxis(fields + number * len(Window._fields), adaptive) for number in range(3)]
        self.along_width = walk not in ("channels", "planes", "single")
        self.inner = pooling.inner if walk == "channels" else constant(self.lanes if walk == "planes" else 1, int64)

    def each(self, source: Pointer, *results: Pointer, backward: bool = False) -> Iterator[tuple[Any, ...]]:
        """Each span, with the tensors that it refers to: these, or their transposed copies."""
        pooling, first = self.pooling, task() * self.pooling.block
        if self.walk != "planes":
            for span in self._rows(first, at_most(first + pooling.block, pooling.rows)):
                yield span, source, *results
            return
        read, written = (pooling.results, pooling.volume) if backward else (pooling.volume, pooling.results)
        memory, places = scratch(source.type), Pointer.at(pooling.places, int64)
        copies = [(memory + (read + n * written) * self.lanes).cast(each.type) for n, each in enumerate(results)]

        def transpose(move: Any, copy: Pointer, tensor: Pointer, size: Value) -> None:
            for start, count in blocks(size, _PLACES):
                run = copy + start * self.lanes, places, tensor + (plane * size + start)
                move(*run, size, at_most(self.lanes, pooling.planes - plane), count, element=tensor.type)

        for plane in loop(first, at_most(first + pooling.block, pooling.planes), self.lanes):  # noqa: B007
            transpose(rows_to_lanes, memory, source, read)
            for span in self._rows(index(0), pooling.rows):
                yield span, memory, *copies
            for copy, result in zip(copies, results):
                transpose(lanes_to_rows, copy, result, written)

    def _rows(self, first: Value, last: Value) -> Iterator[Span]:
        (depth, height, width), volume = self.axes, self.pooling.volume
        rest, first_y = divide(first, height.outputs)
        outer, z, y = (Variable(each) for each in (*divide(rest, depth.outputs), first_y))
        for row in loop(first, last):
            self.plane, self.z, self.y = outer.value * volume * self.inner, z.value, y.value
            self.layers, self.lines = depth.inside(self.z), height.inside(self.y)
            for x in loop(0, width.outputs, self.lanes if self.along_width else 1):
                self.x, start = x, (row * width.outputs + x) * self.inner
                if self.along_width:
                    self.span = Span(start, self.lanes, width.outputs - self.x)
                    yield self.span
                    continue
                self.columns = width.inside(self.x)
                for channels in spans(self.inner, self.lanes):
                    self.channels, self.span = channels, channels.at(start + channels.start)
                    yield self.span
            y.value += 1
            with when(y.value == height.outputs):
                y.value, z.value = 0, z.value + 1
                with when(z.value == depth.outputs):
                    z.value, outer.value = 0, outer.value + 1

    def taps(self) -> Iterator[_Tap]:
        _, height, width = self.axes
        for layer in loop(*self.layers):
            for line in loop(*self.lines):
                row = (layer * height.size + line) * width.size
                if self.along_width:
                    for column in loop(*width.extent(self.x), width.dilation):
                        yield _RowTap(self, row, column)
                    continue
                for column in loop(*self.columns):
                    span = self.channels.at(self.plane + (row + column) * self.inner + self.channels.start)
                    yield _Tap(span, (row + column).to(self.counter))

    def divisor(self, counts_padding: Value, override: Value, type: Type) -> Value:
        depth, height, width = self.axes
        x = lane_numbers(self.lanes) + self.x if self.along_width else self.x
        area = depth.count(self.z, counts_padding) * height.count(self.y, counts_padding)
        # Lanes past the row's end have no window, but must not divide by zero.
        count = at_least(width.count(x, counts_padding), 1).to(self.counter).to(type) * at_least(area, 1).to(type)
        return select(override != 0, override.to(type), count)


def _clear(start: Pointer, size: Value) -> None:
    for span in spans(size, vector_lanes(start.type)):
        start[span] = 0


@kernel
def max_pool(
    pooling: Pooling,
    result: Pointer,
    indices: Address,
    source: Pointer,
    *,
    element: Type,
    counter: Type,
    walk: str,
    lanes: int,
    adaptive: bool,
    index_type: Type | None,
) -> None:
    windows = _Windows(pooling, counter, walk, lanes, adaptive)
    outputs = [result] if index_type is None else [result, indices.cast(index_type)]
    for span, values, maxima, *positions in windows.each(source, *outputs):
        best, where = (
            Variable(constant(element.lowest, element, span.lanes)),
            Variable(constant(-1, counter, span.lanes)),
        )
        for tap in windows.taps():
            value = tap.load(values)
            better = beats(value, best.value)
            if index_type is not None:
                where.value = select((better | (where.value < 0)) & tap.exists, tap.position, where.value)
            best.value = select(better & tap.exists, value, best.value)
        maxima[span] = best.value
        for each in positions:
            each[span] = where.value


@kernel
def max_pool_backward(
    planes: Index,
    block: Index,
    volume: Index,
    outputs: Index,
    inner: Index,
    result: Pointer,
    grad: Pointer,
    indices: Address,
    *,
    element: Type,
    index_type: Type,
    channels_last: bool,
) -> None:
    inner = inner if channels_last else constant(1, int64)
    for plane in loop(task() * block, at_most((task() + 1) * block, planes)):
        target = result + plane * volume * inner
        _clear(target, volume * inner)
        for output in loop(plane * outputs, (plane + 1) * outputs):
            for channel in loop(inner):
                position = indices.cast(index_type)[output * inner + channel].to(int64)
                with when((position >= 0) & (position < volume)):  # a dilated window can lie wholly in the padding
                    target[position * inner + channel] += grad[output * inner + channel]
                if not channels_last:  # the next plane arrives while this one is worked on
                    (target + volume + position).prefetch(2)


@kernel
def average_pool(
    pooling: Pooling,
    counts_padding: Index,
    override: Index,
    result: Pointer,
    source: Pointer,
    *,
    element: Type,
    counter: Type,
    walk: str,
    lanes: int,
    adaptive: bool,
) -> None:
    windows = _Windows(pooling, counter, walk, lanes, adaptive)
    for span, values, means in windows.each(source, result):
        total = Variable(constant(0, element, span.lanes))
        for tap in windows.taps():
            total.value += tap.load(values)
        means[span] = average(total.value, windows.divisor(counts_padding, override, element))


@kernel
def average_pool_backward(
    pooling: Pooling,
    counts_padding: Index,
    override: Index,
    result: Pointer,
    grad: Pointer,
    *,
    element: Type,
    counter: Type,
    walk: str,
    lanes: int,
    adaptive: bool,
) -> None:
    """Tasks take whole planes, since windows overlap."""
    windows = _Windows(pooling, counter, walk, lanes, adaptive)
    for span, grads, sums in windows.each(grad, result, backward=True):
        starts_plane = (windows.z | windows.y | windows.x) == 0
        with when(starts_plane if windows.along_width else starts_plane & (windows.channels.start == 0)):
            _clear(sums + windows.plane, pooling.volume * windows.inner)
        share = grads[span] / windows.divisor(counts_padding, override, element)
        for tap in windows.taps():
            tap.add(sums, share)


def _walk(input: Layout, windows: Sequence[Window], counter: Type, backward: bool) -> tuple[str, int]:
    """The walk and its lanes. Across channels or planes, several vectors at a time share the cost of the loops."""
    element, (planes, inner), width = input.dtype.element, outer_and_inner(input, len(windows)), windows[-1]
    lanes = min(vector_lanes(element), vector_lanes(counter))
    if inner > 1:
        return "channels", max(lanes, math.gcd(inner, 32, 4 * lanes))
    if any(each.adaptive for each in windows) or width.outputs < 3:
        walk = "single"
    else:
        walk = {1: "adjacent", 2: "alternate"}.get(width.stride, "strided")
    # Transposing pays unless the rows are long and each input is read once.
    if walk == "alternate" and width.outputs >= 4 * lanes and width.taps == 2 and not backward:
        return walk, lanes
    plane_bytes = math.prod(max(each.size, each.outputs) for each in windows) * element.size
    if element in (float32, float64) and planes >= lanes and lanes * plane_bytes <= _MOST_STAGED_BYTES:
        doubles = lanes < 16 and planes >= 8 * lanes and 2 * lanes * plane_bytes <= cache_bytes()
        return "planes", lanes * (1 + doubles)
    return walk, 1 if walk == "single" else lanes


def _cut(input: Layout, windows: Sequence[Window], backward: bool = False) -> tuple[int, Table, dict[str, Any]]:
    """The task count, the `Pooling`, and the parameters of the launch that the kernels share."""
    outer, inner = outer_and_inner(input, len(windows))
    depth, height, width = axes = [Window(1, 1)] * (3 - len(windows)) + list(windows)
    volume, unit = math.prod(each.size for each in axes), depth.outputs * height.outputs
    reach = volume + 2 * width.padding + 64 * width.stride + width.taps * width.dilation
    counter, adaptive = int32 if reach < 1 << 31 else int64, any(each.adaptive for each in windows)
    walk, lanes = _walk(input, windows, counter, backward)
    fixed = {"element": input.dtype.element, "counter": counter, "walk": walk, "lanes": lanes, "adaptive": adaptive}
    work = max(width.outputs * inner * math.prod(each.taps for each in axes), volume * inner // unit, 1)
    block = even_block(outer * unit, max(2 * GRAIN // work, outer * unit // 1024), unit if backward else 1)
    pooling = Pooling(axes=Table(field for each in axes for field in each), inner=inner, volume=volume, planes=outer)
    pooling.results = unit * width.outputs
    if walk != "planes":
        pooling.rows, pooling.block, pooling.places = outer * unit, block, 0
        return ceiling(outer * unit, block), pooling.table(), fixed
    pooling.rows, pooling.block, pooling.places = unit, even_block(outer, block // unit, lanes), grid((_PLACES, lanes))
    # Room for the input, the results, indices twice as wide, and a last vector that is read too wide.
    fixed["scratch"] = (volume + 3 * pooling.results + 2) * lanes * input.dtype.itemsize
    return ceiling(outer, pooling.block), pooling.table(), fixed


def plan_max(input: Layout, windows: Sequence[Window], indices: Layout | None) -> Run:
    tasks, pooling, fixed = _cut(input, windows)
    return prepare(max_pool, tasks, pooling, index_type=indices and indices.dtype.element, **fixed)


def plan_max_backward(input: Layout, windows: Sequence[Window], indices: Layout) -> Run:
    dims = len(windows)
    (planes, inner), volume = outer_and_inner(input, dims), math.prod(input.shape[-dims:])
    block = even_block(planes, max(2 * GRAIN // (volume * inner), planes // 1024))
    fixed: dict[str, Any] = {
        "element": input.dtype.element,
        "index_type": indices.dtype.element,
        "channels_last": inner > 1,
    }
    outputs = math.prod(indices.shape[-dims:])
    return prepare(max_pool_backward, ceiling(planes, block), planes, block, volume, outputs, inner, **fixed)


def plan_average(input: Layout, windows: Sequence[Window], counts_padding: bool, override: int, backward: bool) -> Run:
    """`input` is the layout of what is pooled, in either direction. An `override` of zero is none."""
    tasks, pooling, fixed = _cut(input, windows, backward)
    return prepare(
        average_pool_backward if backward else average_pool, tasks, pooling, counts_padding, override, **fixed
    )
