"""3x3 convolution by Winograd's F(4, 3): 36 multiplications for a 4x4 tile of outputs, in place of 144.

Tiles are transformed, multiplied as 36 small matrix products, and transformed back, a band at a time in the cache.
A kernel reports any result that is not finite.
"""

from __future__ import annotations

from collections.abc import Sequence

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
    index,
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
from rushlight.kernels.cpu.convolution import transforms
from rushlight.kernels.cpu.convolution.bands import (
    Band,
    Banded,
    Images,
    Problem,
    Regions,
    after_packing,
    count_parts,
    grid,
    images_of,
    stage,
    summing_parts,
    unstage,
)
from rushlight.kernels.cpu.iteration import ceiling, divide, even_block
from rushlight.kernels.cpu.packing import gather_lanes, scatter_lanes
from rushlight.kernels.cpu.tiles import LINE_BYTES, Rows, cache_bytes, multiply, padded, panel_width
from rushlight.runtime.launch import Run, prepare
from rushlight.runtime.layouts import Layout
from rushlight.runtime.pool import get_num_threads

_POINTS = 36
# Tiles in a band: few where the band's planes share the cache with little else, and more where each band also
# transforms a block of the weights or adds to one.
_FEW_TILES, _MANY_TILES, _CHANNEL_BLOCK = 32, 48, 64
# Channels whose 3x3 filters are rearranged at a time, in the first-level cache.
_TAP_CHANNELS = 7


@subroutine
def _spread_tiles(
    planes: Pointer,
    plane: Index,
    tile_pitch: Index,
    staged: Pointer,
    width: Index,
    pitch: Index,
    corners: Indices,
    tiles: Index,
    channels: Index,
    *,
    element: Type,
    size: int,
) -> None:
    """Transform 6x6 input tiles, or 4x4 tiles of an output's gradient, into a row of each of the 36 planes."""
    for tile in loop(tiles):
        for channel in loop(0, channels, vector_lanes(element)):
            source = staged + (corners[tile] + channel)
            points = transforms.both_ways(
                transforms.from_input if size == 6 else transforms.from_output, size, source, width * pitch, pitch
            )
            transforms.store(points, planes + (tile * tile_pitch + channel), 6 * plane, plane)


class Tiled(Banded):
    """Bands are cut in rows of tiles. Scratch starts with the staged band; the other regions' offsets are fields."""

    groups: Field
    columns: Field
    top_padding: Field
    left_padding: Field
    pitch: Field
    corners: Field
    dense_corners: Field
    inputs: Field
    input_pitch: Field
    input_plane: Field
    outputs: Field
    output_plane: Field
    weights: Field
    weight_plane: Field
    taps: Field
    channel_block: Field
    channel_blocks: Field
    filter_block: Field
    filter_blocks: Field
    part_bands: Field
    flipped: Field

    def describe(self, problem: Problem, padding: Sequence[int], staged_channels: int) -> Regions:
        element, width = problem.element, panel_width(problem.element)
        self.groups, (self.top_padding, self.left_padding) = problem.groups, padding
        self.channel_blocks = ceiling(self.channels, self.channel_block)
        self.filter_blocks = ceiling(self.filters, self.filter_block)
        self.pitch, self.input_pitch = problem.whole_vectors(staged_channels), padded(staged_channels, element)
        sizes = []
        for name, halo, pitch in (("corners", 2, self.pitch), ("dense_corners", 0, width)):
            row = (4 * self.columns + halo) * pitch
            image = (4 * self.band_rows + halo) * row
            setattr(self, name, grid(self.band_images, image, self.band_rows, 4 * row, self.columns, 4 * pitch))
            sizes.append(self.band_images * image)
        tiles, regions = self.band_images * self.band_rows * self.columns, Regions(element)
        self.input_plane, self.output_plane = padded(tiles * self.input_pitch, element), padded(tiles * width, element)
        self.weight_plane = padded(self.channel_block * width, element)
        regions.take(max(sizes))
        self.inputs, self.outputs = regions.take(_POINTS * self.input_plane), regions.take(_POINTS * self.output_plane)
        self.weights = regions.take(_POINTS * self.weight_plane)
        self.taps = regions.take(9 * _TAP_CHANNELS * width)
        return regions


def _spread_band(
    work: Tiled, band: Band, layout: Images, tensor: Pointer, first: Value, count: Value, halo: int
) -> None:
    """Stage a band and transform it: with a halo into the input's planes, and without into the output's."""
    element, staged, width = tensor.type, scratch(tensor.type), 4 * work.columns + halo
    pitch, top, left = (work.pitch, work.top_padding, work.left_padding) if halo else (panel_width(element), 0, 0)
    for number, image in band.each_image(layout, tensor, first):
        place = staged + number * (4 * work.band_rows + halo) * width * pitch
        stage(
            place, width, pitch, left, layout, image, count, 4 * band.top - top, 4 * band.rows + halo, element=element
        )
    planes = (work.inputs, work.input_plane, work.input_pitch) if halo else (work.outputs, work.output_plane, pitch)
    corners = Pointer.at(work.corners if halo else work.dense_corners, int64)
    tiles = band.images * band.rows * work.columns
    _spread_tiles(
        staged + planes[0], *planes[1:], staged, width, pitch, corners, tiles, count, element=element, size=4 + halo
    )


@subroutine
def _spread_filters(
    work: Tiled, planes: Pointer, taps: Pointer, weight: Pointer, filter: Index, channel: Index, *, element: Type
) -> None:
    """Transform one block of channels by one panel of filters. `flipped` swaps the two and turns the filters round."""
    width, lanes = panel_width(element), vector_lanes(element)
    filters = at_most(width, work.filters - filter)
    for start, count in blocks(at_most(work.channel_block, work.channels - channel), _TAP_CHANNELS):
        for flipped in branches(work.flipped != 0):
            if flipped:
                for number in loop(count):
                    source = weight + ((channel + start + number) * work.filters + filter) * 9
                    for ahead in loop(0, 9 * width, LINE_BYTES // element.size):
                        (source + (4 * work.filters * 9 + ahead)).prefetch(2)
                    gather_lanes(
                        taps + (9 * number + 8) * width, -width, 0, 1, width, source, 9, filters, 9, element=element
                    )
            else:
                source, row = weight + (filter * work.channels + channel + start) * 9, work.channels * 9
                for number in loop(filters):
                    for onward in range(9 * _TAP_CHANNELS, 18 * _TAP_CHANNELS, LINE_BYTES // element.size):
                        (source + (number * row + onward)).prefetch(2)
                gather_lanes(taps, width, 0, 1, width, source, row, filters, 9 * count, element=element)
        for number in loop(count):
            for lane in loop(0, filters, lanes):
                points = transforms.both_ways(
                    transforms.from_filter, 3, taps + (9 * number * width + lane), index(3 * width), index(width)
                )
                transforms.store(
                    points, planes + ((start + number) * width + lane), 6 * work.weight_plane, work.weight_plane
                )


def _weight_block(work: Tiled, spread: Pointer, group: Value, filter: Value, channel: Value) -> Pointer:
    width = panel_width(spread.type)
    panel = group * ((work.filters + (width - 1)) // width) + filter // width
    return spread + (panel * work.channel_blocks + channel // work.channel_block) * _POINTS * work.weight_plane


@kernel
def spread_weights(work: Tiled, spread: Pointer, weight: Pointer, *, element: Type) -> None:
    rest, channel = divide(task(), work.channel_blocks)
    group, panel = divide(rest, (work.filters + (panel_width(element) - 1)) // panel_width(element))
    planes, own = spread + task() * _POINTS * work.weight_plane, weight + group * work.filters * work.channels * 9
    filter, channel = panel * panel_width(element), channel * work.channel_block
    _spread_filters(work, planes, scratch(element), own, filter, channel, element=element)


@kernel
def convolve(
    work: Tiled,
    inputs: Images,
    outputs: Images,
    is_spread: Index,
    out: Pointer,
    input: Pointer,
    weight: Pointer,
    bias: Pointer,
    epilogue: Indices,
    *,
    element: Type,
) -> None:
    rest, number = divide(task(), work.bands)
    group, first = divide(rest, work.filter_blocks)
    band, first, memory = Band(work, number), first * work.filter_block, scratch(element)
    width, lanes, tiles = panel_width(element), vector_lanes(element), band.images * band.rows * work.columns
    probe = Variable(constant(0, element, lanes))
    _spread_band(work, band, inputs, input, group * work.channels, work.channels, halo=2)
    for start, filters in blocks(at_most(work.filter_block, work.filters - first), width):
        filter = first + start
        for channel, depth in blocks(work.channels, work.channel_block):
            shared = _weight_block(work, weight, group, filter, channel)
            planes = Pointer.at(select(is_spread != 0, shared.address, (memory + work.weights).address), element)
            with when(is_spread == 0):
                own = weight + group * work.filters * work.channels * 9
                _spread_filters(work, planes, memory + work.taps, own, filter, channel, element=element)
            for point in loop(_POINTS):
                sums = Rows(memory + (work.outputs + point * work.output_plane), width)
                so_far = sums.or_at_first(channel == 0)
                left = Rows(memory + (work.inputs + point * work.input_plane + channel), work.input_pitch)
                right = planes + point * work.weight_plane
                multiply(sums, left, right, tiles, filters, depth, initial=so_far, ahead=right + work.weight_plane)
        for lane in loop(0, filters, lanes):
            offset = Variable(constant(0, element, lanes))
            with when(bias.address != 0):
                offset.value = bias[Span(group * work.filters + filter + lane, lanes, filters - lane)]
            for tile in loop(tiles):
                source, plane = memory + (work.outputs + tile * width + lane), work.output_plane
                results = transforms.checked(
                    transforms.both_ways(transforms.to_output, 6, source, 6 * plane, plane), probe, offset.value
                )
                target = memory + (Pointer.at(work.dense_corners, int64)[tile] + lane)
                transforms.store(results, target, 4 * work.columns * width, index(width))
            report(Span(0, lanes, filters - lane).keep(probe.value) != 0)
            probe.value = 0
        rows = at_most(4 * band.rows, outputs.height - 4 * band.top)
        for image_number, image in band.each_image(outputs, out, group * work.filters + filter):
            place = memory + image_number * 16 * work.band_rows * work.columns * width
            unstage(
                outputs,
                out,
                epilogue,
                image,
                filters,
                4 * band.top,
                rows,
                place,
                4 * work.columns,
                width,
                element=element,
            )


@kernel
def weight_gradient(
    work: Tiled, inputs: Images, outputs: Images, out: Pointer, grad: Pointer, input: Pointer, *, element: Type
) -> None:
    rest, filter = divide(task(), work.filter_blocks)
    rest, channel = divide(rest, work.channel_blocks)
    part, group = divide(rest, work.groups)
    width, lanes, memory = panel_width(element), vector_lanes(element), scratch(element)
    filter, channel, first_band = filter * width, channel * work.channel_block, part * work.part_bands
    filters, channels = at_most(width, work.filters - filter), at_most(work.channel_block, work.channels - channel)
    for number in loop(first_band, at_most(first_band + work.part_bands, work.bands)):
        band = Band(work, number)
        _spread_band(work, band, inputs, input, group * work.channels + channel, channels, halo=2)
        _spread_band(work, band, outputs, grad, group * work.filters + filter, filters, halo=0)
        for point in loop(_POINTS):
            sums = Rows(memory + (work.weights + point * work.weight_plane), width)
            so_far = sums.or_at_first(number == first_band)
            left, right = (
                memory + (work.inputs + point * work.input_plane),
                memory + (work.outputs + point * work.output_plane),
            )
            tiles = band.images * band.rows * work.columns
            multiply(sums, Rows(left, 1), right, channels, filters, tiles, initial=so_far, left_step=work.input_pitch)
    taps, row = memory + work.taps, work.channels * 9
    target = out + (((part * work.groups + group) * work.filters + filter) * row + channel * 9)
    for start, count in blocks(channels, _TAP_CHANNELS):
        for lane in loop(0, filters, lanes):
            probe = Variable(constant(0, element, lanes))
            for number in loop(count):
                source = memory + (work.weights + (start + number) * width + lane)
                results = transforms.checked(
                    transforms.both_ways(transforms.to_filter, 6, source, 6 * work.weight_plane, work.weight_plane),
                    probe,
                )
                transforms.store(results, taps + (9 * number * width + lane), index(3 * width), index(width))
            report(Span(0, lanes, filters - lane).keep(probe.value) != 0)
        scatter_lanes(target + 9 * start, row, filters, 9 * count, taps, width, 0, 1, element=element)


def suits(problem: Problem) -> bool:
    """Whether the multiplications saved outweigh the transforms."""
    shape = problem.size, problem.stride, problem.dilation
    if (
        not settings.winograd
        or problem.element != float32
        or shape != ((3, 3), (1, 1), (1, 1))
        or max(problem.padding) > 2
    ):
        return False
    height, width = problem.output.shape[2:]
    tiles = problem.images * ceiling(height, 4) * ceiling(width, 4)
    # In multiplications per channel pair. Transforming a filter costs about as much as using it on ten tiles.
    transforms = 36 * tiles * 24 * (1 / problem.channels + 1 / problem.filters)
    return 36 * (tiles + 10) + transforms < 9 * problem.images * height * width


def _plan_convolve(problem: Problem, source: Layout, target: Layout, padding: Sequence[int], flipped: bool) -> Run:
    element, width = problem.element, panel_width(problem.element)
    channels, filters = (problem.filters, problem.channels) if flipped else (problem.channels, problem.filters)
    work = Tiled(channels=channels, filters=filters, columns=ceiling(target.shape[3], 4), flipped=flipped, part_bands=0)
    rows = ceiling(target.shape[2], 4)
    # Transformed weights are four times as large. With few tiles to use them on, they are better never stored.
    is_spread = (
        problem.images * rows * work.columns > 2 * _MANY_TILES
        or _POINTS * channels * filters * element.size < 2 * cache_bytes()
    )
    work.cut(problem.images, rows, work.columns, _FEW_TILES if is_spread else _MANY_TILES)
    work.channel_block = even_block(channels, 256 if is_spread else _CHANNEL_BLOCK)
    wanted = ceiling(2 * get_num_threads(), problem.groups * work.bands)
    work.filter_block = even_block(filters, ceiling(filters, wanted), width)
    regions, tasks = work.describe(problem, padding, channels), problem.groups * work.bands * work.filter_blocks
    leading = work.table(), images_of(source), images_of(target), is_spread
    run = prepare(convolve, tasks, *leading, scratch=regions.nbytes, element=element)
    if not is_spread:
        return run
    count = problem.groups * ceiling(filters, width) * work.channel_blocks
    spread = prepare(
        spread_weights, count, work.table(), scratch=9 * _TAP_CHANNELS * width * element.size, element=element
    )
    return after_packing(spread, count * _POINTS * work.weight_plane * element.size, run)


def plan_forward(problem: Problem) -> Run:
    return _plan_convolve(problem, problem.input, problem.output, problem.padding, flipped=False)


def plan_input_gradient(problem: Problem) -> Run:
    run = _plan_convolve(problem, problem.output, problem.input, [2 - each for each in problem.padding], flipped=True)
    return lambda out, grad, weight, epilogue: run(out, grad, weight, None, epilogue)


def plan_weight_gradient(problem: Problem) -> Run:
    element, (height, width) = problem.element, problem.output.shape[2:]
    work = Tiled(channels=problem.channels, filters=problem.filters, columns=ceiling(width, 4), flipped=False)
    work.cut(problem.images, ceiling(height, 4), work.columns, _MANY_TILES)
    work.channel_block, work.filter_block = (
        even_block(problem.channels, _CHANNEL_BLOCK, vector_lanes(element)),
        panel_width(element),
    )
    regions = work.describe(problem, problem.padding, work.channel_block)
    tasks = problem.groups * work.channel_blocks * work.filter_blocks
    parts = count_parts(work.bands, tasks)
    work.part_bands = ceiling(work.bands, parts)
    layouts = images_of(problem.input), images_of(problem.output)
    run = prepare(weight_gradient, tasks * parts, work.table(), *layouts, scratch=regions.nbytes, element=element)
    return summing_parts(run, parts, problem)
