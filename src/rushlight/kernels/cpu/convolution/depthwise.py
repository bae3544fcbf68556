"""Convolution in which each channel has a filter of its own. Vectors run across the channels."""

from __future__ import annotations

import itertools

from rushlight.codegen import (
    Field,
    Indices,
    Operand,
    Pointer,
    Span,
    Table,
    Type,
    Value,
    Variable,
    at_most,
    blocks,
    branches,
    constant,
    fma,
    index,
    int64,
    kernel,
    loop,
    scratch,
    vector_lanes,
    when,
)
from rushlight.kernels.cpu.convolution.bands import Band, Regions, Share, Summed, summing_parts
from rushlight.kernels.cpu.convolution.direct import Phased
from rushlight.kernels.cpu.convolution.frames import Frame
from rushlight.kernels.cpu.convolution.geometry import Problem, grid, runs_of
from rushlight.kernels.cpu.convolution.lanes import lanes_to_rows, masked_unless, rows_to_lanes
from rushlight.kernels.cpu.convolution.staging import finish_band, place, stage_pixels, unstage_pixels
from rushlight.kernels.cpu.convolution.tile import Offsets
from rushlight.kernels.cpu.convolution.weights import Method
from rushlight.kernels.cpu.iteration import ceiling, even_block
from rushlight.kernels.cpu.tiles import cache_bytes
from rushlight.runtime.launch import Run, prepare
from rushlight.runtime.layouts import Layout

# Independent sums hide the latency of the additions.
_PIXELS, _TAPS = 8, 9
# A longer run's weights would not fit in registers beside the sums.
_LONGEST_RUN = 3


def suits(problem: Problem) -> bool:
    return problem.channels == problem.filters == 1 and problem.groups > 1


class Filtering(Phased):
    """A task takes `filters` of the `channels`. A step goes from one window of a row to the next.

    A phase is a table: where its results start, where the runs of each length start and end in the table, and then
    each run's offsets in the window and in the weights.
    """

    taps: Field
    places: Field
    weights: Field
    source_corners: Field
    target_corners: Field
    source_step: Field
    target_step: Field


def _add_runs(
    sums: list[Variable], runs: list[Value], windows: Pointer, step: Operand, weights: Pointer, pitch: Operand
) -> None:
    """Each pixel is loaded once for all the windows of a run that read it."""
    span = Span(0, vector_lanes(windows.type))
    for length, (start, stop) in enumerate(itertools.pairwise(runs), 1):
        for address in loop(start, stop, 2 * int64.size):
            entry = Pointer.at(address, int64)
            source, factors = windows + entry[0], [(weights + entry[1] + tap * pitch)[span] for tap in range(length)]
            for pixel in range(len(sums) + length - 1):
                value = (source + pixel * step)[span]
                for tap, factor in enumerate(factors):
                    if 0 <= pixel - tap < len(sums):
                        sums[pixel - tap].value = fma(value, factor, sums[pixel - tap].value)


@kernel
def depthwise(
    work: Filtering,
    sources: Frame,
    targets: Frame,
    out: Pointer,
    source: Pointer,
    weight: Pointer,
    bias: Pointer,
    epilogue: Indices,
    *,
    element: Type,
    steps: tuple[int, int] | None,
) -> None:
    """With `steps`, a task has one vector of channels and stages its results, so that every offset is a constant."""
    (block, number, *_), lanes = work.own_task(), vector_lanes(element)
    first, count = block * work.filters, at_most(work.filters, work.channels - block * work.filters)
    band, staged, taps = Band(work, number), scratch(element), work.taps
    weights, results = staged + work.weights, place(targets, band, out, first, staged + work.results)
    pitch, (source_step, target_step) = lanes if steps else work.filters, steps or (work.source_step, work.target_step)
    rows_to_lanes(weights, Pointer.at(work.places, int64), weight + first * taps, taps, count, taps, element=element)
    biases = weights + (taps + 1) * pitch
    for lane in loop(0, count, lanes):
        biases[Span(lane, lanes)] = 0
        with when(bias.address != 0):
            biases[Span(lane, lanes)] = bias[Span(first + lane, lanes, count - lane)]
    stage_pixels(sources, work, number, staged, source, first, count, element=element)
    corners, places = (Pointer.at(each, int64) for each in (work.source_corners, work.target_corners))

    def store(target: Pointer, sums: list[Variable], pixels: Value, lane: Value) -> None:
        for masked in [False] if steps else masked_unless((lane + lanes <= count) | (targets.in_place == 0)):
            span = Span(lane, lanes, count - lane if masked else None)
            for is_short in branches(pixels < _PIXELS):
                for pixel, total in reversed([*enumerate(sums)]):  # those past the row's end are overwritten
                    (target + (at_most(pixel, pixels - 1) if is_short else pixel) * target_step)[span] = total.value

    for phase in loop(work.phase_count):
        table = Pointer.at(Pointer.at(work.phases, int64)[phase], int64)
        written, runs = results + table[0], [(table + table[length + 1]).address for length in range(_LONGEST_RUN + 1)]
        for row in loop(0, band.windows, band.columns):
            windows, target = staged + corners[row], written + places[row]
            for column, pixels in blocks(band.columns, _PIXELS):
                for lane in [index(0)] if steps else loop(0, count, lanes):
                    sums = [Variable(biases[Span(lane, lanes)]) for _ in range(_PIXELS)]
                    _add_runs(sums, runs, windows + (column * source_step + lane), source_step, weights + lane, pitch)
                    store(target + column * target_step, sums, pixels, lane)
    unstage_pixels(targets, work, number, results, out, first, count, element=element)
    finish_band(targets, work, number, first, count, epilogue)


class Gradient(Summed):
    taps: Field
    grads: Field
    sums: Field


@kernel
def depthwise_gradient(
    work: Gradient,
    sources: Frame,
    targets: Frame,
    tables: Offsets,
    out: Pointer,
    grad: Pointer,
    source: Pointer,
    *,
    element: Type,
) -> None:
    own, lanes, staged, taps = Share(work), vector_lanes(element), scratch(element), work.taps
    rows, offsets, corners, places = (Pointer.at(getattr(tables, name), int64) for name in Offsets.fields())
    grads, sums = staged + work.grads, staged + work.sums
    for offset in loop(0, taps * work.filter_block, lanes):
        sums[Span(offset, lanes)] = 0
    for number in loop(own.first_band, own.last_band):
        stage_pixels(sources, work, number, staged, source, own.filter, own.filters, element=element)
        stage_pixels(targets, work, number, grads, grad, own.filter, own.filters, element=element)
        windows = Band(work, number).windows
        for lane in loop(0, own.filters, lanes):
            for first in loop(0, taps, _TAPS):
                numbers = [at_most(first + tap, taps - 1) for tap in range(_TAPS)]
                starts = [staged + (offsets[tap] + lane) for tap in numbers]
                totals = [Variable(constant(0, element, lanes)) for _ in numbers]
                for pixel in loop(windows):
                    factor, span = (grads + lane)[Span(places[pixel], lanes)], Span(corners[pixel], lanes)
                    for total, start in zip(totals, starts):
                        total.value = fma(start[span], factor, total.value)
                spans = [Span(rows[tap] + lane, lanes) for tap in numbers]
                for span, value in zip(spans, [sums[span] + total.value for span, total in zip(spans, totals)]):
                    sums[span] = value
    target = out + (own.number * work.filters + own.filter) * taps
    lanes_to_rows(sums, rows, target, taps, own.filters, taps, element=element)


def _blocking(problem: Problem) -> tuple[int, int]:
    """The channels and the most windows of a task, for which the tensors are read in long runs."""
    is_planar = problem.source.strides.planar or problem.target.strides.planar
    block = problem.lanes if is_planar else even_block(problem.groups, 16 * problem.lanes, problem.lanes)
    pixels = problem.rows.step * problem.columns.step + problem.phase_count
    most = min(cache_bytes() // (2 * pixels * block * problem.element.size), 1024)
    return block, max(most, min(problem.columns.positions, 256) * (problem.rows.reach - 1) // problem.rows.step)


def _phases(problem: Problem, sources: Frame, targets: Frame, pitch: int) -> tuple[Table, Table]:
    """The table of the phases, and where each tap's weights go so that those of a run follow one another."""
    phases, order = [], dict[int, int]()
    for row, column, taps in problem.phases():
        by_length: list[list[int]] = [[] for _ in range(_LONGEST_RUN)]
        for down, line in itertools.groupby(taps, key=lambda tap: tap[1]):
            for run in runs_of([(tap, across) for tap, _, across in line], problem.columns.step, _LONGEST_RUN):
                by_length[len(run) - 1] += sources.offset(down, run[0][1]), len(order) * pitch
                order.update({tap: number for number, (tap, _) in enumerate(run, len(order))})
        bounds = itertools.accumulate(map(len, by_length), initial=_LONGEST_RUN + 2)
        phases.append(Table([targets.offset(row, column), *bounds, *itertools.chain(*by_length)]))
    return Table(phases), Table(order.get(tap, problem.taps) * pitch for tap in range(problem.taps))


def plan(problem: Problem) -> Method:
    (pitch, most), work = _blocking(problem), Filtering.of(problem)
    work.channels, work.filters, work.channel_block, work.taps = problem.groups, pitch, pitch, problem.taps

    def cost(windows: int, channels: int) -> float:
        halo = work.band_images * work.band_columns * (problem.rows.reach - 1)
        return (windows * (problem.taps + 24) + 12 * halo) * problem.vectors(channels)

    tasks = work.share(most, ceiling(problem.groups, pitch), pitch, cost, _PIXELS)
    sources, targets = Frame.reading(work, problem).as_pixels(pitch), Frame.writing(work, problem)
    if problem.target.strides.planar or targets.pads:
        targets.as_pixels(pitch)
    work.source_corners, work.target_corners = sources.corners(work), targets.corners(work)
    work.source_step, work.target_step = (each.offset(0, each.column_scale) for each in (sources, targets))
    work.source_step = min(work.source_step, sources.size)  # a longer one leaves a row with one window
    work.phases, work.places = _phases(problem, sources, targets, pitch)
    regions = Regions(problem.element)
    regions.take(sources.size + (_PIXELS - 1) * work.source_step)
    # After the weights come a row for taps that meet no result, and the bias.
    work.results, work.weights = regions.take(targets.size), regions.take((problem.taps + 2) * pitch)
    steps = (work.source_step, work.target_step) if problem.target.strides.planar else None
    leading = work.table(), sources.table(), targets.table()
    run = prepare(depthwise, tasks, *leading, scratch=regions.nbytes, element=problem.element, steps=steps)
    return Method(run, run)


def plan_weight_gradient(problem: Problem, gradient: Layout) -> Run:
    pitch, most = _blocking(problem)
    work = Gradient(images=problem.images, rows=problem.rows.positions, columns=problem.columns.positions)
    work.groups = work.channels = work.channel_block = 1
    work.filters, work.filter_block, work.taps = problem.groups, pitch, problem.taps
    work.cut(most)
    tasks, parts = work.divide_sums(least=64)
    sources, targets = (frame(work, problem).as_pixels(pitch) for frame in (Frame.reading, Frame.writing))
    ((_, _, taps),) = problem.phases()
    tables = Offsets(
        out_rows=grid((problem.taps, pitch)),
        left_rows=Table(sources.offset(row, column) for _, row, column in taps),
        left_steps=sources.corners(work),
        right_steps=targets.corners(work),
    )
    regions = Regions(problem.element)
    regions.take(sources.size)
    work.grads, work.sums = regions.take(targets.size), regions.take(problem.taps * pitch)
    leading = work.table(), sources.table(), targets.table(), tables.table()
    run = prepare(depthwise_gradient, tasks, *leading, scratch=regions.nbytes, element=problem.element)
    return summing_parts(run, parts, gradient)
