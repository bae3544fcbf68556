"""3x3 convolution by Winograd's F(4, 3): 36 multiplications for a 4x4 tile of outputs, in place of 144.

Tiles are transformed, multiplied as 36 small matrix products, and transformed back, a band at a time in the cache.
A kernel reports any result that is not finite.
"""

from __future__ import annotations

import functools
from typing import Any

from rushlight.codegen import (
    Field,
    Index,
    Indices,
    Pointer,
    Span,
    Type,
    Value,
    Variable,
    at_most,
    blocks,
    branches,
    constant,
    float32,
    int64,
    kernel,
    loop,
    report,
    scratch,
    select,
    subroutine,
    task,
    vector_lanes,
    when,
)
from rushlight.kernels import settings
from rushlight.kernels.cpu.convolution import direct, transforms
from rushlight.kernels.cpu.convolution.bands import Band, Regions, Share, Summed, summing_parts
from rushlight.kernels.cpu.convolution.frames import Cover, Frame
from rushlight.kernels.cpu.convolution.geometry import Problem, grid
from rushlight.kernels.cpu.convolution.lanes import lanes_to_rows
from rushlight.kernels.cpu.convolution.staging import stage_pixels, unstage_pixels
from rushlight.kernels.cpu.convolution.tile import Offsets, multiply
from rushlight.kernels.cpu.convolution.weights import Method, Packing, Panels, pack_block, packing_of
from rushlight.kernels.cpu.iteration import ceiling, divide, even_block
from rushlight.kernels.cpu.tiles import cache_bytes, padded
from rushlight.runtime.launch import Run, prepare
from rushlight.runtime.layouts import Layout

_POINTS = 36
# The forms in which `convolve` may be given the weights.
_PLAIN, _PACKED, _SPREAD = range(3)
# Channels whose 3x3 filters are transposed at a time, in the first-level cache.
_TAP_CHANNELS = 16
# Transforming a filter costs about as much as using it on so many tiles.
_FILTER_TILES = 10
# The tiles and channels of a block: where the weights come transformed, where each band transforms them, and in their
# gradient.
_FEW_TILES, _SPREAD_CHANNELS = 32, 128
_MANY_TILES, _CHANNELS = 48, 48
_SUMMED_TILES, _SUMMED_CHANNELS, _SUMMED_FILTERS = 48, 64, 64


class Tiled(Summed):
    """A window is a tile. Scratch starts with the staged band; the other regions' offsets are fields.

    `inputs`, `outputs` and `weights` are each 36 matrices a plane apart, for a block of channels and a panel.
    """

    source_corners: Field
    target_corners: Field
    width: Field
    inputs: Field
    input_pitch: Field
    input_plane: Field
    outputs: Field
    output_plane: Field
    weights: Field
    weight_plane: Field
    taps: Field
    flipped: Field

    @staticmethod
    def of(problem: Problem) -> Tiled:
        work = Tiled(images=problem.images, channels=problem.channels, filters=problem.filters, groups=problem.groups)
        work.rows, work.columns = ceiling(problem.rows.results, 4), ceiling(problem.columns.results, 4)
        work.flipped, work.part_bands = problem.transposed, 0
        return work

    def describe(self, problem: Problem, kept_blocks: int) -> tuple[Frame, Frame, Regions]:
        """Lay out scratch memory, with room for the inputs of so many blocks of channels."""
        element, tiles = problem.element, self.band_images * self.band_rows * self.band_columns
        self.input_pitch = problem.whole_vectors(self.channel_block)
        covers = [Cover(4, sweep.start, 2) for sweep in (problem.rows, problem.columns)]
        sources, targets = Frame.of(self, problem.source, *covers), Frame.of(self, problem.target, Cover(4), Cover(4))
        # Planes are transposed a vector of channels at a time, which then stay in the first-level cache.
        sources.as_pixels(problem.lanes if problem.source.strides.planar else self.input_pitch)
        targets.as_pixels(problem.lanes if problem.target.strides.planar else self.width)
        self.source_corners, self.target_corners = sources.corners(self), targets.corners(self)
        self.input_plane = padded(tiles * self.input_pitch, element)
        self.output_plane = padded(tiles * self.width, element)
        self.weight_plane = padded(self.channel_block * self.width, element)
        regions = Regions(element)
        regions.take(max(sources.size, targets.size))
        self.taps = regions.take(9 * _TAP_CHANNELS * self.width)
        if kept_blocks:
            self.outputs = regions.take(_POINTS * self.output_plane)
            self.inputs = regions.take(kept_blocks * _POINTS * self.input_plane)
        else:  # each product goes where the one before it had its operand, which is still in the cache
            self.input_plane = self.output_plane = max(self.input_plane, self.output_plane)
            self.outputs = regions.take((_POINTS + 1) * self.output_plane)
            self.inputs = self.outputs + self.output_plane
        self.weights = regions.take(_POINTS * self.weight_plane)
        return sources, targets, regions


@subroutine
def _spread_band(
    frame: Frame,
    work: Tiled,
    number: Index,
    staged: Pointer,
    planes: Pointer,
    tensor: Pointer,
    first: Index,
    channels: Index,
    *,
    element: Type,
    size: int,
) -> None:
    """Transform 6x6 tiles of the input, or 4x4 tiles of the output's gradient, into a row of each of the 36 planes."""
    line = transforms.from_input if size == 6 else transforms.from_output
    if size == 6:
        corners, pitch, plane = work.source_corners, work.input_pitch, work.input_plane
    else:
        corners, pitch, plane = work.target_corners, work.width, work.output_plane
    tiles, steps = Band(work, number).windows, (frame.row_pitch, frame.pixel_pitch)
    for start, count in blocks(channels, frame.pixel_pitch):
        stage_pixels(frame, work, number, staged, tensor, first + start, count, element=element)
        for tile in loop(tiles):
            for lane in loop(0, count, vector_lanes(element)):
                points = transforms.both_ways(line, size, staged + (Pointer.at(corners, int64)[tile] + lane), *steps)
                transforms.store(points, planes + (tile * pitch + start + lane), 6 * plane, plane)


@subroutine
def _spread_filters(
    work: Tiled,
    panels: Panels,
    planes: Pointer,
    taps: Pointer,
    weight: Pointer,
    form: Index,
    group: Index,
    filter: Index,
    first: Index,
    *,
    element: Type,
) -> None:
    """Transform one block of channels of one panel of filters."""
    width, plane, filters = work.width, work.weight_plane, at_most(work.width, work.filters - filter)
    turned = select(work.flipped != 0, -width, width)
    for start, count in blocks(
        at_most(work.channel_block, work.channels - first), at_most(_TAP_CHANNELS, panels.block)
    ):
        packed = Variable((weight + panels.offset(group, filter, first + start)).address)
        with when(form == _PLAIN):
            pack_block(panels, taps, weight, group, filter, first + start, count, element=element)
            packed.value = taps.address
        for channel in loop(count):
            centre = Pointer.at(packed.value, element) + (9 * channel + 4) * width
            for lane in loop(0, filters, vector_lanes(element)):
                points = transforms.both_ways(
                    transforms.from_filter, 3, centre + (lane - 4 * turned), 3 * turned, turned
                )
                transforms.store(points, planes + ((start + channel) * width + lane), 6 * plane, plane)


@kernel
def spread_weights(work: Tiled, panels: Panels, spread: Pointer, weight: Pointer, *, element: Type) -> None:
    rest, block = divide(task(), work.channel_blocks)
    group, panel = divide(rest, panels.count)
    planes, where = spread + task() * _POINTS * work.weight_plane, (panel * work.width, block * work.channel_block)
    _spread_filters(work, panels, planes, scratch(element), weight, _PLAIN, group, *where, element=element)


def _gather_band(
    frame: Frame,
    work: Tiled,
    number: Value,
    out: Pointer,
    bias: Pointer,
    first: Value,
    filters: Value,
    epilogue: Indices,
) -> None:
    """Transform a panel's products into the band's results."""
    element, lanes, staged = out.type, vector_lanes(out.type), scratch(out.type)
    tiles, plane, steps = Band(work, number).windows, work.output_plane, (frame.row_pitch, frame.pixel_pitch)
    for start, count in blocks(filters, frame.pixel_pitch):
        for lane in loop(0, count, lanes):
            probe, offset = (Variable(constant(0, element, lanes)) for _ in range(2))
            own = Span(first + start + lane, lanes, count - lane)
            with when(bias.address != 0):
                offset.value = bias[own]
            for tile in loop(tiles):
                products = staged + (work.outputs + tile * work.width + start + lane)
                results = transforms.both_ways(transforms.to_output, 6, products, 6 * plane, plane)
                target = staged + (Pointer.at(work.target_corners, int64)[tile] + lane)
                transforms.store(transforms.checked(results, probe, offset.value), target, *steps)
            report(own.keep(probe.value) != 0)
        unstage_pixels(frame, work, number, staged, out, first + start, count, epilogue, element=element)


@kernel
def convolve(
    work: Tiled,
    sources: Frame,
    targets: Frame,
    panels: Panels,
    offsets: Offsets,
    form: Index,
    out: Pointer,
    source: Pointer,
    weight: Pointer,
    bias: Pointer,
    epilogue: Indices,
    *,
    element: Type,
) -> None:
    (group, number, first, count), memory = work.own_task(), scratch(element)
    tiles, plane = Band(work, number).windows, work.weight_plane

    def each_block() -> Any:
        for block in loop(work.channel_blocks):
            channel, inputs = block * work.channel_block, memory + (work.inputs + block * _POINTS * work.input_plane)
            yield block, channel, at_most(work.channel_block, work.channels - channel), inputs

    for _, channel, depth, inputs in each_block():
        channel += group * work.channels
        _spread_band(sources, work, number, memory, inputs, source, channel, depth, element=element, size=6)
    for start, filters in blocks(count, work.width):
        filter = first + start
        panel = group * panels.count + divide(filter, work.width)[0]
        for block, channel, depth, inputs in each_block():
            planes, ahead, portion = Variable(0), Variable(0), Variable(0)
            for is_spread in branches(form == _SPREAD):
                if is_spread:
                    own = weight + (panel * work.channel_blocks + block) * _POINTS * plane
                    ahead.value, portion.value = (own + plane).address, plane
                else:
                    own, where = memory + work.weights, (form, group, filter, channel)
                    _spread_filters(work, panels, own, memory + work.taps, weight, *where, element=element)
                    ahead.value = (weight + panels.offset(group, filter, channel + depth)).address
                    portion.value = select(form == _PACKED, depth * work.width // 4, 0)
                planes.value = own.address
            for point in loop(_POINTS):
                products, left = memory + (work.outputs + point * work.output_plane), inputs + point * work.input_plane
                right = Pointer.at(planes.value, element) + point * plane
                fetched = Pointer.at(ahead.value, element) + point * portion.value, portion.value
                multiply(offsets, products, left, right, tiles, filters, depth, adds=block, ahead=fetched)
        _gather_band(targets, work, number, out, bias, group * work.filters + filter, filters, epilogue)


@kernel
def weight_gradient(
    work: Tiled,
    sources: Frame,
    targets: Frame,
    offsets: Offsets,
    out: Pointer,
    grad: Pointer,
    source: Pointer,
    *,
    element: Type,
) -> None:
    own, lanes, memory = Share(work), vector_lanes(element), scratch(element)
    channel, filter = own.group * work.channels + own.channel, own.group * work.filters + own.filter
    inputs, outputs, sums, plane = memory + work.inputs, memory + work.outputs, memory + work.weights, work.weight_plane
    for number in loop(own.first_band, own.last_band):
        _spread_band(sources, work, number, memory, inputs, source, channel, own.channels, element=element, size=6)
        _spread_band(targets, work, number, memory, outputs, grad, filter, own.filters, element=element, size=4)
        sizes = own.channels, own.filters, Band(work, number).windows
        for point in loop(_POINTS):
            left, right = inputs + point * work.input_plane, outputs + point * work.output_plane
            fetched = right + work.output_plane, work.output_plane
            multiply(offsets, sums + point * plane, left, right, *sizes, adds=number - own.first_band, ahead=fetched)
    taps, row, width = memory + work.taps, work.channels * 9, work.width
    target = out + ((own.number * work.filters + own.filter) * row + own.channel * 9)
    for start, count in blocks(own.channels, _TAP_CHANNELS):
        for lane in loop(0, own.filters, lanes):
            probe = Variable(constant(0, element, lanes))
            for number in loop(count):
                points = sums + ((start + number) * width + lane)
                results = transforms.checked(
                    transforms.both_ways(transforms.to_filter, 6, points, 6 * plane, plane), probe
                )
                transforms.store(results, taps + (9 * number * width + lane), 3 * width, width)
            report(Span(0, lanes, own.filters - lane).keep(probe.value) != 0)
        places = Pointer.at(offsets.out_rows, int64)
        lanes_to_rows(taps, places, target + 9 * start, row, own.filters, 9 * count, element=element)


def _tiles(problem: Problem) -> int:
    return problem.images * ceiling(problem.rows.results, 4) * ceiling(problem.columns.results, 4)


def cost(problem: Problem) -> float:
    """In vector multiplications."""
    places = [2, 1, 0] if problem.transposed else [0, 1, 2]
    applies = all(
        (sweep.step, sweep.phases) == (1, [[*enumerate(places)]]) for sweep in (problem.rows, problem.columns)
    )
    if not (applies and settings.winograd and problem.element == float32 and problem.taps == 9):
        return float("inf")
    tiles, vectors = _tiles(problem), problem.vectors(problem.filters)
    moves = tiles * 500 * (problem.vectors(problem.channels) + vectors)
    return moves + _POINTS * problem.channels * (max(vectors, 1.4) * tiles + _FILTER_TILES * vectors)


def with_fallback(quick: Run, exact: Any) -> Run:
    """The transforms smear an infinity or a NaN over its whole tile, so such a result is computed again directly.

    `exact` plans that run when it is first needed.
    """
    planned = functools.cache(exact)
    return lambda *arguments: quick(*arguments) and planned()(*arguments)


def plan(problem: Problem) -> Method:
    work, panels, element = Tiled.of(problem), Panels.of(problem), problem.element
    work.width, tiles = panels.width, _tiles(problem)
    # Transformed weights are four times as large. With few tiles to use them on, they are better never stored.
    is_spread = tiles > _MANY_TILES or _POINTS * problem.channels * problem.filters * element.size < cache_bytes()
    work.channel_block = even_block(problem.channels, _SPREAD_CHANNELS if is_spread else _CHANNELS, problem.lanes)
    work.channel_blocks = ceiling(problem.channels, work.channel_block)

    def task_cost(tiles: int, filters: int) -> float:
        products = _POINTS * problem.channels * (tiles + tiles % 2 + (2 if is_spread else 10))
        return (products + 500 * tiles) * problem.vectors(filters) + 500 * tiles * problem.vectors(problem.channels)

    tasks = work.share(_FEW_TILES if is_spread else _MANY_TILES, problem.groups, work.width, task_cost)
    is_single = work.channel_blocks == 1 and work.filter_block == work.width
    sources, targets, regions = work.describe(problem, 0 if is_single else work.channel_blocks)
    tiles = work.band_images * work.band_rows * work.band_columns
    offsets = Offsets(
        out_rows=grid((tiles, work.width)),
        left_rows=grid((tiles, work.input_pitch)),
        left_steps=grid((work.channel_block, 1)),
        right_steps=grid((work.channel_block, work.width)),
    )
    leading = work.table(), sources.table(), targets.table(), panels.table(), offsets.table()

    def reading(form: int) -> Run:
        return prepare(convolve, tasks, *leading, form, scratch=regions.nbytes, element=element)

    exact, packing = functools.cache(lambda: direct.plan_across_filters(problem)), packing_of(problem)
    if not is_spread:
        plain, prepared = reading(_PLAIN), reading(_PACKED)
        return Method(
            with_fallback(plain, lambda: exact().plain), with_fallback(prepared, lambda: exact().prepared), packing
        )
    count, taps = problem.groups * panels.count * work.channel_blocks, 9 * _TAP_CHANNELS * work.width * element.size
    spread = prepare(spread_weights, count, leading[0], leading[3], scratch=taps, element=element)
    nbytes, run = count * _POINTS * work.weight_plane * element.size, reading(_SPREAD)

    # The form that is kept also holds the panels, for the direct kernel.
    def pack_both(form: int, weight: int) -> None:
        spread(form, weight)
        packing.pack(form + nbytes, weight)

    def again(out: int, source: int, form: int, *rest: Any) -> int | None:
        return exact().prepared(out, source, form + nbytes, *rest)

    plain = with_fallback(Packing(spread, nbytes, None).then(run), lambda: exact().plain)
    both = Packing(pack_both, nbytes + packing.nbytes, (packing.form, "spread", work.channel_block))
    return Method(plain, with_fallback(run, lambda: again), both)


def plan_weight_gradient(problem: Problem, gradient: Layout) -> Run:
    work, element = Tiled.of(problem), problem.element
    work.cut(_SUMMED_TILES)
    work.channel_block = even_block(problem.channels, _SUMMED_CHANNELS, problem.lanes)
    work.filter_block = work.width = even_block(problem.filters, _SUMMED_FILTERS, problem.lanes)
    tasks, parts = work.divide_sums(least=96)
    sources, targets, regions = work.describe(problem, 1)
    tiles = work.band_images * work.band_rows * work.band_columns
    offsets = Offsets(
        out_rows=grid((max(work.channel_block, 9 * _TAP_CHANNELS), work.width)),
        left_rows=grid((work.channel_block, 1)),
        left_steps=grid((tiles, work.input_pitch)),
        right_steps=grid((tiles, work.width)),
    )
    leading = work.table(), sources.table(), targets.table(), offsets.table()
    return summing_parts(
        prepare(weight_gradient, tasks, *leading, scratch=regions.nbytes, element=element), parts, gradient
    )
