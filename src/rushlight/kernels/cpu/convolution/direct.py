"""Convolution as written, for any size, stride, padding, dilation and groups.

The register tile reads each output pixel's window in place from the staged band, through a table of its corners.
"""

from __future__ import annotations

from collections.abc import Iterator

from rushlight.codegen import (
    Field,
    Index,
    Indices,
    Pointer,
    Span,
    Table,
    Type,
    Value,
    at_least,
    at_most,
    blocks,
    branches,
    int64,
    kernel,
    loop,
    scratch,
    select,
    task,
    vector_lanes,
)
from rushlight.kernels.cpu.convolution.bands import (
    Band,
    Banded,
    Images,
    Problem,
    Regions,
    after_packing,
    count_parts,
    images_of,
    stage,
    summing_parts,
    unstage,
)
from rushlight.kernels.cpu.iteration import ceiling, divide, even_block
from rushlight.kernels.cpu.packing import copy_rows, fill, gather_lanes, scatter_lanes
from rushlight.kernels.cpu.tiles import Rows, cache_bytes, multiply, padded, panel_width, shifted
from rushlight.runtime.launch import Run, prepare
from rushlight.runtime.pool import get_num_threads

_DEPTH_BLOCK = 320


class Direct(Banded):
    """`staged` holds the band on the input's side and `dense` the one on the output's; both are scratch offsets."""

    taps: Field
    tap_offsets: Field
    corners: Field
    stride: Field
    reach: Field
    top_padding: Field
    left_padding: Field
    padded_width: Field
    pitch: Field
    image_pitch: Field
    dense: Field
    dense_pitch: Field
    merged_taps: Field
    depth_block: Field
    block: Field
    block_count: Field

    def describe(self, problem: Problem, pitch: int, staged_rows: int, output_rows: int, dense_pitch: int) -> Regions:
        self.channels, self.filters, self.taps = problem.channels, problem.filters, problem.taps
        self.stride, self.reach, self.padded_width = problem.stride[0], problem.reach[0], problem.padded_width
        self.top_padding, self.left_padding = problem.padding
        self.pitch, self.image_pitch, self.dense_pitch = pitch, staged_rows * problem.padded_width * pitch, dense_pitch
        self.tap_offsets = Table(problem.tap_offsets(pitch))
        self.corners = problem.corners(self.band_images, self.image_pitch, output_rows, pitch)
        self.merged_taps = self.depth_block = 1
        regions = Regions(problem.element)
        regions.take(self.band_images * self.image_pitch)
        self.dense = regions.take(self.band_images * output_rows * problem.output.shape[3] * dense_pitch)
        return regions

    def share(self, lanes: int, groups: int, element: Type) -> int:
        """Cut the vectors' dimension into blocks only as far as the threads need, and return the task count."""
        wanted = ceiling(2 * get_num_threads(), groups * self.bands)
        self.block = even_block(lanes, ceiling(lanes, wanted), panel_width(element))
        self.block_count = ceiling(lanes, self.block)
        return groups * self.bands * self.block_count


def own_task(work: Direct) -> tuple[Value, Band, Value]:
    """This task's group, band, and first lane."""
    rest, number = divide(task(), work.bands)
    group, block = divide(rest, work.block_count)
    return group, Band(work, number), block * work.block


def panels_from(first: Value, work: Direct, lanes: Value, element: Type) -> Iterator[tuple[Value, Value]]:
    for start, count in blocks(at_most(work.block, lanes - first), panel_width(element)):
        yield first + start, count


def stage_input(work: Direct, band: Band, layout: Images, input: Pointer, channel: Value, count: Value) -> Pointer:
    staged, top = scratch(input.type), band.top * work.stride - work.top_padding
    rows = (band.rows - 1) * work.stride + work.reach
    for number, image in band.each_image(layout, input, channel):
        place = staged + number * work.image_pitch
        stage(
            place, work.padded_width, work.pitch, work.left_padding, layout, image, count, top, rows, element=input.type
        )
    return staged


def stage_dense(
    work: Direct, band: Band, layout: Images, grad: Pointer, filter: Value, count: Value, top: Value, rows: Value
) -> Pointer:
    dense = scratch(grad.type) + work.dense
    for number, image in band.each_image(layout, grad, filter):
        place = dense + number * rows * layout.width * work.dense_pitch
        stage(place, layout.width, work.dense_pitch, 0, layout, image, count, top, rows, element=grad.type)
    return dense


def unstage_dense(
    work: Direct, band: Band, layout: Images, out: Pointer, epilogue: Indices, filter: Value, count: Value
) -> None:
    for number, image in band.each_image(layout, out, filter):
        place = scratch(out.type) + (work.dense + number * band.rows * layout.width * work.dense_pitch)
        unstage(
            layout,
            out,
            epilogue,
            image,
            count,
            band.top,
            band.rows,
            place,
            layout.width,
            work.dense_pitch,
            element=out.type,
        )


def _streamed(out: Rows, left: Rows, panel: Pointer, rows: Value, columns: Value, depth: Value, initial: Rows) -> None:
    """Packed weights are used in the order they lie in, so the next block is fetched during this one."""
    multiply(out, left, panel, rows, columns, depth, initial=initial, ahead=panel + depth * panel_width(panel.type))


@kernel
def pack_weights(
    channels: Index, filters: Index, taps: Index, backward: Index, packed: Pointer, weight: Pointer, *, element: Type
) -> None:
    """Panels of filters whose rows run over (tap, channel); or, for `backward`, of channels over (tap, filter)."""
    width = panel_width(element)
    lanes, depth = select(backward != 0, channels, filters), select(backward != 0, filters, channels)
    group, panel = divide(task(), (lanes + (width - 1)) // width)
    packed, weight = packed + task() * taps * depth * width, weight + group * filters * channels * taps
    first, count = panel * width, at_most(lanes - panel * width, width)
    for forward in branches(backward == 0):
        if forward:
            row = channels * taps
            gather_lanes(
                packed, width, depth * width, taps, width, weight + first * row, row, count, row, element=element
            )
            continue
        for pointwise in branches(taps == 1):
            if pointwise:
                copy_rows(packed, width, width, weight + first, channels, count, filters, element=element)
                continue
            for filter in loop(filters):
                source = weight + (filter * channels + first) * taps
                gather_lanes(
                    packed + filter * width, depth * width, 0, 1, width, source, taps, count, taps, element=element
                )


def _with_packed_weights(problem: Problem, run: Run, backward: bool) -> Run:
    lanes, depth = (problem.channels, problem.filters) if backward else (problem.filters, problem.channels)
    panels = problem.groups * ceiling(lanes, panel_width(problem.element))
    sizes = problem.channels, problem.filters, problem.taps, backward
    nbytes = panels * problem.taps * depth * panel_width(problem.element) * problem.element.size
    return after_packing(prepare(pack_weights, panels, *sizes, element=problem.element), nbytes, run)


def _packed_panel(work: Direct, packed: Pointer, group: Value, first: Value, lanes: Value, depth: Value) -> Pointer:
    width = panel_width(packed.type)
    return packed + (group * (lanes + (width - 1) & -width) + first) * work.taps * depth


@kernel
def forward(
    work: Direct,
    inputs: Images,
    outputs: Images,
    out: Pointer,
    input: Pointer,
    packed: Pointer,
    bias: Pointer,
    epilogue: Indices,
    *,
    element: Type,
) -> None:
    group, band, first = own_task(work)
    staged = stage_input(work, band, inputs, input, group * work.channels, work.channels)
    results, pixels = Rows(scratch(element) + work.dense, work.dense_pitch), band.images * band.rows * outputs.width
    for filter, count in panels_from(first, work, work.filters, element):
        panel = _packed_panel(work, packed, group, filter, work.filters, work.channels)
        opening = Rows(shifted(bias, group * work.filters + filter))
        for tap in loop(0, work.taps, work.merged_taps):
            for start, depth in blocks(work.merged_taps * work.channels, work.depth_block):
                windows = Rows(staged + (Pointer.at(work.tap_offsets, int64)[tap] + start), offsets=work.corners)
                row = tap * work.channels + start
                so_far = results.or_at_first(row == 0, opening)
                _streamed(results, windows, panel + row * panel_width(element), pixels, count, depth, so_far)
        unstage_dense(work, band, outputs, out, epilogue, group * work.filters + filter, count)


def band_pixels(problem: Problem, elements_per_pixel: int, total: int) -> int:
    """As many pixels as fit the cache, within what amortises the weights and what leaves each thread some bands."""
    fitting = cache_bytes() // (elements_per_pixel * problem.element.size)
    return max(96, min(fitting, 768, total // 8))


def plan_forward(problem: Problem) -> Run:
    work, (height, width), element = Direct(), problem.output.shape[2:], problem.element
    dense_pitch = min(panel_width(element), problem.whole_vectors(problem.filters))
    per_pixel = problem.stride[0] * problem.stride[1] * problem.channels + dense_pitch
    work.cut(problem.images, height, width, band_pixels(problem, 2 * per_pixel, problem.images * height * width))
    regions = work.describe(problem, problem.channels, problem.extent(0, work.band_rows), work.band_rows, dense_pitch)
    # Without dilation, the taps of one filter row are a single run of the staged band.
    work.merged_taps = problem.size[1] if problem.dilation[1] == 1 else 1
    work.merged_taps = problem.taps if problem.padded_width == 1 and problem.dilation[0] == 1 else work.merged_taps
    work.depth_block = even_block(work.merged_taps * problem.channels, _DEPTH_BLOCK)
    tasks = work.share(problem.filters, problem.groups, element)
    layouts = images_of(problem.input), images_of(problem.output)
    run = prepare(forward, tasks, work.table(), *layouts, scratch=regions.nbytes, element=element)
    return _with_packed_weights(problem, run, backward=False)


def rows_reaching(work: Direct, band: Band, outputs: Images) -> tuple[Value, Value, Value]:
    """The first and the count of the output rows that touch a band of input rows, and the first one's offset.

    The staged band starts `reach - 1` rows above the band's own, and ends as many below.
    """
    origin = band.top + work.top_padding - (work.reach - 1)
    first = at_least(-(-origin // work.stride), 0)
    last = at_most((band.top + band.rows - 1 + work.top_padding) // work.stride + 1, outputs.height)
    return first, at_least(last - first, 0), (first * work.stride - origin) * work.padded_width * work.pitch


def unstage_input(
    work: Direct, band: Band, layout: Images, out: Pointer, epilogue: Indices, channel: Value, count: Value
) -> None:
    own = scratch(out.type) + ((work.reach - 1) * work.padded_width + work.left_padding) * work.pitch
    for number, image in band.each_image(layout, out, channel):
        place = own + number * work.image_pitch
        unstage(
            layout,
            out,
            epilogue,
            image,
            count,
            band.top,
            band.rows,
            place,
            work.padded_width,
            work.pitch,
            element=out.type,
        )


@kernel
def input_gradient(
    work: Direct,
    inputs: Images,
    outputs: Images,
    out: Pointer,
    grad: Pointer,
    packed: Pointer,
    epilogue: Indices,
    *,
    element: Type,
) -> None:
    group, band, first = own_task(work)
    top, rows, offset = rows_reaching(work, band, outputs)
    dense = stage_dense(work, band, outputs, grad, group * work.filters, work.filters, top, rows)
    pixels = band.images * rows * outputs.width
    for channel, count in panels_from(first, work, work.channels, element):
        fill(scratch(element), band.images * work.image_pitch)
        panel = _packed_panel(work, packed, group, channel, work.channels, work.filters)
        for tap in loop(select(pixels > 0, work.taps, 0)):
            sums = Rows(scratch(element) + (offset + Pointer.at(work.tap_offsets, int64)[tap]), offsets=work.corners)
            for start, depth in blocks(work.filters, work.depth_block):
                block = panel + (tap * work.filters + start) * panel_width(element)
                _streamed(sums, Rows(dense + start, work.dense_pitch), block, pixels, count, depth, sums)
        unstage_input(work, band, inputs, out, epilogue, group * work.channels + channel, count)


def describe_input_gradient(work: Direct, problem: Problem, pitch: int, dense_pitch: int) -> Regions:
    (height, width), spread = problem.input.shape[2:], problem.stride[0] * problem.stride[1]
    most = spread * band_pixels(problem, spread * pitch + dense_pitch, problem.images * height * width // spread)
    # Output rows near a band's edge are computed for both neighbours, so a band is several windows high.
    work.cut(problem.images, height, width, max(most, 4 * (problem.reach[0] - 1) * width))
    stride, origin = problem.stride[0], problem.padding[0] - (problem.reach[0] - 1)
    rows = ceiling(work.band_rows + problem.reach[0] - 1, stride)
    if work.row_bands == 1:  # several images share the table of corners, so its rows must be exact
        rows = min((height - 1 + problem.padding[0]) // stride + 1, problem.output.shape[2]) - max(
            ceiling(origin, stride), 0
        )
    return work.describe(problem, pitch, work.band_rows + 2 * (problem.reach[0] - 1), max(rows, 0), dense_pitch)


def plan_input_gradient(problem: Problem) -> Run:
    work, element = Direct(), problem.element
    pitch = min(panel_width(element), problem.whole_vectors(problem.channels))
    regions = describe_input_gradient(work, problem, pitch, padded(problem.filters, element))
    work.depth_block = even_block(problem.filters, _DEPTH_BLOCK)
    tasks = work.share(problem.channels, problem.groups, element)
    layouts = images_of(problem.input), images_of(problem.output)
    run = prepare(input_gradient, tasks, work.table(), *layouts, scratch=regions.nbytes, element=element)
    return _with_packed_weights(problem, run, backward=True)


class Summed(Direct):
    """A task of a weight gradient sums one block of channels by one block of filters over one part of the bands."""

    groups: Field
    part_bands: Field
    channel_block: Field
    channel_blocks: Field
    patches: Field
    patch_pitch: Field
    sums: Field


@kernel
def weight_gradient(
    work: Summed, inputs: Images, outputs: Images, out: Pointer, grad: Pointer, input: Pointer, *, element: Type
) -> None:
    rest, filter = divide(task(), work.block_count)
    rest, channel = divide(rest, work.channel_blocks)
    part, group = divide(rest, work.groups)
    filter, channel, width = filter * work.block, channel * work.channel_block, panel_width(element)
    filters, channels = at_most(work.block, work.filters - filter), at_most(work.channel_block, work.channels - channel)
    patches, sums = scratch(element) + work.patches, Rows(scratch(element) + work.sums, work.dense_pitch)
    corners, tap_offsets = Pointer.at(work.corners, int64), Pointer.at(work.tap_offsets, int64)
    fill(sums.start, work.taps * work.pitch * work.dense_pitch)
    for number in loop(part * work.part_bands, at_most((part + 1) * work.part_bands, work.bands)):
        band = Band(work, number)
        staged = stage_input(work, band, inputs, input, group * work.channels + channel, channels)
        dense = stage_dense(work, band, outputs, grad, group * work.filters + filter, filters, band.top, band.rows)
        for start, depth in blocks(band.images * band.rows * outputs.width, work.depth_block):
            run = work.merged_taps * work.pitch
            for pixel in loop(depth):
                for tap in loop(0, work.taps, work.merged_taps):
                    # Whole vectors: what spills over is overwritten by the next run, or falls in the row's padding.
                    window, patch = (
                        staged + (corners[start + pixel] + tap_offsets[tap]),
                        patches + (pixel * work.patch_pitch + tap * work.pitch),
                    )
                    for offset in loop(0, run, vector_lanes(element)):
                        span = Span(offset, vector_lanes(element))
                        patch[span] = window[span]
            multiply(
                *(sums, Rows(patches, 1), dense + start * work.dense_pitch, work.taps * work.pitch, filters, depth),
                initial=sums,
                left_step=work.patch_pitch,
                panel_row=work.dense_pitch,
                panel_stride=width,
            )
    row = work.channels * work.taps
    target = out + (((part * work.groups + group) * work.filters + filter) * row + channel * work.taps)
    tap_stride = work.pitch * work.dense_pitch
    scatter_lanes(
        target, row, filters, channels * work.taps, sums.start, work.dense_pitch, tap_stride, work.taps, element=element
    )


def plan_weight_gradient(problem: Problem) -> Run:
    work, (height, width), element = Summed(), problem.output.shape[2:], problem.element
    lanes = vector_lanes(element)
    most_channels = max(1, 320 // problem.taps)
    channel_block = min(
        problem.channels, even_block(problem.channels, most_channels, lanes if most_channels >= lanes else 1)
    )
    work.block = even_block(problem.filters, 2 * panel_width(element), lanes)
    per_pixel = problem.stride[0] * problem.stride[1] * channel_block + work.block
    work.cut(problem.images, height, width, band_pixels(problem, 3 * per_pixel, problem.images * height * width))
    dense_pitch = padded(work.block, element)
    regions = work.describe(problem, channel_block, problem.extent(0, work.band_rows), work.band_rows, dense_pitch)
    work.merged_taps = problem.size[1] if problem.dilation[1] == 1 else 1
    work.depth_block = even_block(work.band_images * work.band_rows * width, 96)
    work.groups, work.channel_block = problem.groups, channel_block
    work.channel_blocks, work.block_count = (
        ceiling(problem.channels, channel_block),
        ceiling(problem.filters, work.block),
    )
    work.patch_pitch = padded(problem.taps * channel_block + lanes, element)
    work.patches = regions.take(work.depth_block * work.patch_pitch)
    work.sums = regions.take(problem.taps * channel_block * dense_pitch)
    tasks = problem.groups * work.channel_blocks * work.block_count
    parts = count_parts(work.bands, tasks)
    work.part_bands = ceiling(work.bands, parts)
    layouts = images_of(problem.input), images_of(problem.output)
    run = prepare(weight_gradient, tasks * parts, work.table(), *layouts, scratch=regions.nbytes, element=element)
    return summing_parts(run, parts, problem)
