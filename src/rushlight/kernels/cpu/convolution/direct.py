"""Convolution as written, for any size, stride, padding, dilation and groups.

Vectors run across the filters, of packed weights. Or, between contiguous images, they run across the pixels, which
wastes no lane on few filters and needs neither packing nor transposing.
"""

from __future__ import annotations

from collections.abc import Callable, Iterator
from typing import Any

from rushlight.codegen import (
    Field,
    Indices,
    Pointer,
    Table,
    Type,
    Value,
    blocks,
    int64,
    kernel,
    loop,
    scratch,
)
from rushlight.kernels.cpu.convolution.bands import Band, Banded, Regions
from rushlight.kernels.cpu.convolution.frames import Frame
from rushlight.kernels.cpu.convolution.geometry import Problem, grid
from rushlight.kernels.cpu.convolution.staging import (
    finished_panels,
    place,
    stage,
    stage_planes,
    unstage_pixels,
    unstage_planes,
)
from rushlight.kernels.cpu.convolution.tile import Offsets, multiply
from rushlight.kernels.cpu.convolution.weights import Method, Panels, packing_of
from rushlight.kernels.cpu.iteration import ceiling, divide, even_block
from rushlight.kernels.cpu.tiles import LINE_BYTES, cache_bytes, padded, panel_width, shifted
from rushlight.runtime.launch import Run, prepare

_DEPTH = 320
_MOST_WINDOWS = 768
# Filters whose planes are made before they are written out and finished.
_PLANES = 24


class Phase(Offsets):
    """The tables for a block of channels, and where the phase's results start."""

    taps: Field
    start: Field


class Phased(Banded):
    phases: Field
    phase_count: Field
    results: Field  # in scratch memory, after the staged source

    @classmethod
    def of(cls, problem: Problem) -> Any:
        work = cls(images=problem.images, rows=problem.rows.positions, columns=problem.columns.positions)
        work.channels, work.filters, work.phase_count = problem.channels, problem.filters, problem.phase_count
        return work

    def each_phase(self) -> Iterator[tuple[Value, Any]]:
        for number in loop(self.phase_count):
            yield number, Phase.at(Pointer.at(self.phases, int64)[number])


@kernel
def across_filters(
    work: Phased,
    sources: Frame,
    targets: Frame,
    panels: Panels,
    out: Pointer,
    source: Pointer,
    packed: Pointer,
    bias: Pointer,
    epilogue: Indices,
    *,
    element: Type,
) -> None:
    group, number, first, count = work.own_task()
    band, staged = Band(work, number), scratch(element)
    stage(sources, work, number, staged, source, group * work.channels, work.channels)
    windows, made = place(sources, band, source, group * work.channels, staged), group * work.filters + first
    for start, filters in finished_panels(targets, work, number, made, count, panels.width, epilogue):
        filter = made + start
        results = place(targets, band, out, filter, staged + work.results)
        for channel, channels in blocks(work.channels, work.channel_block):
            block, size = packed + panels.offset(group, first + start, channel), channels * panels.taps * panels.width
            portion = divide(size, work.phase_count)[0]
            for done, phase in work.each_phase():
                operands = results + phase.start, windows + channel * sources.channel_pitch, block
                multiply(
                    *(phase, *operands, band.windows, filters, channels * phase.taps),
                    adds=channel,
                    column_bias=shifted(bias, filter),
                    ahead=(block + (size + done * portion), portion),  # blocks are used in the order they lie in
                )
        unstage_pixels(targets, work, number, results, out, filter, filters, element=element)


@kernel
def across_pixels(
    work: Phased,
    sources: Frame,
    targets: Frame,
    panels: Panels,
    out: Pointer,
    source: Pointer,
    weight: Pointer,
    bias: Pointer,
    epilogue: Indices,
    *,
    element: Type,
) -> None:
    """A band's staged plane is one long row. The results that straddle its edges are computed and dropped."""
    group, number, first, count = work.own_task()
    band, staged = Band(work, number), scratch(element)
    stage_planes(sources, work, number, staged, source, group * work.channels, work.channels, element=element)
    pixels = (band.images - 1) * sources.image_pitch + (band.rows - 1) * sources.row_pitch + band.columns
    weight, made = weight + group * work.filters * work.channels * panels.taps, group * work.filters + first
    for start, filters in finished_panels(targets, work, number, made, count, _PLANES, epilogue):
        filter = made + start
        results = place(targets, band, out, filter, staged + work.results)
        for channel, channels in blocks(work.channels, work.channel_block):
            block = weight + ((first + start) * panels.filter_stride + channel * panels.channel_stride)
            for _, phase in work.each_phase():
                operands = results + phase.start, block, staged + channel * sources.channel_pitch
                bias_here = shifted(bias, filter)
                multiply(phase, *operands, filters, pixels, channels * phase.taps, adds=channel, row_bias=bias_here)
        unstage_planes(targets, work, number, results, out, filter, filters, element=element)


def read_by_scalars(work: Banded, problem: Problem, channels: int, along_pixels: bool = False) -> Frame:
    """A frame for the tile's left operand, which it walks along the channels or else `along_pixels`.

    Many planes are transposed for the first walk, or each step would take another cache line. Where a window is one
    pixel, the rest are left out.
    """
    frame, (rows, columns) = Frame.reading(work, problem), (problem.rows, problem.columns)
    is_planar, is_pointwise = problem.source.strides.planar, problem.taps == 1 and not frame.pads
    # Pixels that lie a multiple of four lines apart would crowd into a few of the cache's sets.
    is_crowded = along_pixels and frame.pixel_stride * problem.element.size % (4 * LINE_BYTES) == 0
    walks_well = along_pixels and columns.step == 1 if is_planar else not is_crowded
    if is_pointwise and rows.start == columns.start == 0 and walks_well:
        return frame
    steps = rows.step if rows.reach == 1 else 1, 2 if (columns.reach, columns.step) == (1, 2) else 1
    if is_planar and (along_pixels or steps != (1, 1) or channels < 4 * problem.lanes):
        return frame.as_planes(problem, channels, steps, (1, 1))
    is_tight = channels == frame.pixel_stride and channels <= 4 * problem.lanes and not is_planar
    return frame.as_pixels(channels if is_tight else padded(channels, problem.element))


def most_windows(problem: Problem, channels: int, filters: int) -> int:
    """As many as the cache has room for, but enough to repay fetching the weights and the rows that windows share."""
    pixels = min(problem.rows.step, problem.rows.reach) * min(problem.columns.step, problem.columns.reach)
    size = (pixels * channels + problem.phase_count * filters) * problem.element.size
    return max(96, min(cache_bytes() // (2 * size), _MOST_WINDOWS))


def _staged_pixels(problem: Problem, work: Banded) -> int:
    rows, columns = problem.rows, problem.columns
    height = (work.band_rows - 1) * min(rows.step, rows.reach) + rows.reach
    return work.band_images * height * ((work.band_columns - 1) * min(columns.step, columns.reach) + columns.reach)


def _staging_cost(problem: Problem, work: Banded) -> float:
    return 6 * _staged_pixels(problem, work) * problem.channels / problem.lanes


def _launch(
    kernel: Any, tasks: int, work: Phased, problem: Problem, sources: Frame, targets: Frame, tables: Callable[..., Any]
) -> Run:
    """`tables` gives a phase's `Offsets`, from its taps' numbers and their offsets in the source."""
    phases = problem.phases()
    work.channel_block = even_block(problem.channels, _DEPTH // max(1, *(len(taps) for _, _, taps in phases)))
    records = []
    for row, column, taps in phases:
        offsets = tuple(sources.offset(down, across) for _, down, across in taps)
        steps = grid((work.channel_block, sources.channel_pitch), within=offsets)
        own = tables([number for number, _, _ in taps], steps)
        records.append(Phase(taps=len(taps), start=targets.offset(row, column), **own).table())
    regions, work.phases = Regions(problem.element), Table(records)
    regions.take(sources.size)
    work.results = regions.take(targets.size)
    leading = work.table(), sources.table(), targets.table(), Panels.of(problem).table()
    return prepare(kernel, tasks, *leading, scratch=regions.nbytes, element=problem.element)


def plan_across_filters(problem: Problem) -> Method:
    work, width = Phased.of(problem), Panels.of(problem).width

    def cost(windows: int, filters: int) -> float:
        products = (windows + 8) * problem.channels * problem.taps * problem.vectors(filters)
        return products + _staging_cost(problem, work)

    tasks = work.share(most_windows(problem, problem.channels, width), problem.groups, width, cost, 6)
    sources, targets = read_by_scalars(work, problem, problem.channels), Frame.writing(work, problem)
    if problem.target.strides.planar or targets.pads:
        targets.as_pixels(width)

    def tables(taps: list[int], steps: Table) -> dict[str, Table]:
        rows = grid((work.channel_block, problem.taps * width), within=tuple(tap * width for tap in taps))
        return {
            "out_rows": targets.corners(work),
            "left_rows": sources.corners(work),
            "left_steps": steps,
            "right_steps": rows,
        }

    run, packing = _launch(across_filters, tasks, work, problem, sources, targets, tables), packing_of(problem)
    return Method(packing.then(run), run, packing)


def cost_across_filters(problem: Problem) -> float:
    """In vector multiplications. A tile one vector wide waits for its loads."""
    vectors, depth = problem.vectors(problem.filters), problem.channels * problem.taps
    moves = problem.phase_count * (12 if problem.target.strides.planar else 4)
    return problem.positions * (depth * max(vectors, 1.4) + moves * vectors) + 8 * depth * vectors


def _cut_across_pixels(problem: Problem) -> tuple[Phased, int]:
    work, multiple = Phased.of(problem), panel_width(problem.element)
    most = 2 * most_windows(problem, problem.channels, min(problem.filters, _PLANES))
    if problem.taps == 1 and work.columns >= 2 * multiple:  # the results of one image are made in place
        most = min(most, work.rows * work.columns)
    return work, most


def _lanes_used(problem: Problem, work: Banded) -> int:
    """The vectors of a band's long row."""
    rows, columns = problem.rows, problem.columns
    pitch = work.band_columns + (columns.reach - 1) // columns.step
    image = (work.band_rows + (rows.reach - 1) // rows.step) * pitch
    return problem.vectors((work.band_images - 1) * image + (work.band_rows - 1) * pitch + work.band_columns)


def plan_across_pixels(problem: Problem) -> Method:
    (work, most), (rows, columns) = _cut_across_pixels(problem), (problem.rows, problem.columns)

    def cost(windows: int, filters: int) -> float:
        products = (_lanes_used(problem, work) + 0.5) * problem.channels * problem.taps * filters
        return products + _staging_cost(problem, work)

    tasks = work.share(most, problem.groups, _PLANES, cost, panel_width(problem.element))
    phases = min(rows.step, rows.reach), min(columns.step, columns.reach)
    sources = Frame.reading(work, problem).as_planes(problem, problem.channels, (rows.step, columns.step), phases)
    targets, spread = Frame.writing(work, problem), (len(rows.phases), len(columns.phases))
    lines_up = work.band_images == 1 and (work.band_rows == 1 or sources.row_pitch == targets.row_pitch)
    if problem.phase_count > 1 or not lines_up:
        targets.as_planes(problem, min(problem.filters, _PLANES), spread, spread, like=sources)

    def tables(taps: list[int], steps: Table) -> dict[str, Table]:
        filter_stride, channel_stride = problem.weight_strides
        return {
            "out_rows": grid((_PLANES, targets.channel_pitch)),
            "left_rows": grid((_PLANES, filter_stride)),
            "left_steps": grid((work.channel_block, channel_stride), within=tuple(taps)),
            "right_steps": steps,
        }

    run = _launch(across_pixels, tasks, work, problem, sources, targets, tables)
    return Method(run, run)


def cost_across_pixels(problem: Problem) -> float:
    if not (problem.source.strides.planar and problem.target.strides.planar and problem.columns.step <= 2):
        return float("inf")
    (work, most), depth = _cut_across_pixels(problem), problem.channels * problem.taps
    windows = work.cut(most, panel_width(problem.element))
    vectors, filters = _lanes_used(problem, work), max(2 * ceiling(problem.filters, 2), 3)
    rows = work.band_images * work.band_rows * problem.phase_count * problem.vectors(work.band_columns)
    # A filter of one tap loads aligned vectors, and makes an image's results in place.
    loads, moves = (1, 3) if problem.taps == problem.phase_count == work.band_images == 1 else (1.1, 8)
    band = filters * (loads * depth * (vectors + 0.5) + moves * rows)
    return band * problem.positions / windows
