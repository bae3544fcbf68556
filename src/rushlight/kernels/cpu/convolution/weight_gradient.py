"""The weight's gradient as written: the windows, transposed, times the result's gradient."""

from __future__ import annotations

from rushlight.codegen import Field, Pointer, Type, int64, kernel, loop, scratch
from rushlight.kernels.cpu.convolution.bands import Band, Regions, Share, Summed, summing_parts
from rushlight.kernels.cpu.convolution.direct import most_windows, read_by_scalars
from rushlight.kernels.cpu.convolution.frames import Frame
from rushlight.kernels.cpu.convolution.geometry import Problem, grid
from rushlight.kernels.cpu.convolution.lanes import lanes_to_rows
from rushlight.kernels.cpu.convolution.staging import place, stage, stage_pixels
from rushlight.kernels.cpu.convolution.tile import Offsets, multiply
from rushlight.kernels.cpu.iteration import even_block
from rushlight.kernels.cpu.tiles import cache_bytes, panel_width
from rushlight.runtime.launch import Run, prepare
from rushlight.runtime.layouts import Layout


class Gradient(Summed):
    taps: Field
    grads: Field
    sums: Field


@kernel
def weight_gradient(
    work: Gradient,
    sources: Frame,
    targets: Frame,
    offsets: Offsets,
    out: Pointer,
    grad: Pointer,
    source: Pointer,
    *,
    element: Type,
) -> None:
    own, staged = Share(work), scratch(element)
    channel, filter = own.group * work.channels + own.channel, own.group * work.filters + own.filter
    grads, sums, rows = staged + work.grads, staged + work.sums, own.channels * work.taps
    for number in loop(own.first_band, own.last_band):
        band = Band(work, number)
        stage(sources, work, number, staged, source, channel, own.channels)
        stage_pixels(targets, work, number, grads, grad, filter, own.filters, element=element)
        windows = place(sources, band, source, channel, staged)
        multiply(offsets, sums, windows, grads, rows, own.filters, band.windows, adds=number - own.first_band)
    row = work.channels * work.taps
    target = out + ((own.number * work.filters + own.filter) * row + own.channel * work.taps)
    lanes_to_rows(sums, Pointer.at(offsets.out_rows, int64), target, row, own.filters, rows, element=element)


def cost(problem: Problem) -> float:
    vectors, rows = problem.vectors(problem.filters), problem.channels * problem.taps
    return problem.positions * (rows * max(vectors, 1.4) + (12 if problem.target.strides.planar else 4) * vectors)


def plan(problem: Problem, gradient: Layout) -> Run:
    """The problem has one phase. The gradient comes out as [groups, filters, channels, taps]."""
    work = Gradient(images=problem.images, rows=problem.rows.positions, columns=problem.columns.positions)
    work.channels, work.filters, work.groups, work.taps = (
        problem.channels,
        problem.filters,
        problem.groups,
        problem.taps,
    )
    work.filter_block = pitch = even_block(problem.filters, max(2 * panel_width(problem.element), 64), problem.lanes)
    most_rows = min(cache_bytes() // (2 * pitch * problem.element.size), 640)
    work.channel_block = even_block(problem.channels, most_rows // problem.taps)
    work.cut(min(most_windows(problem, work.channel_block, pitch), 384), problem.lanes)
    tasks, parts = work.divide_sums(least=256)
    sources = read_by_scalars(work, problem, work.channel_block, along_pixels=True)
    targets, regions = Frame.writing(work, problem).as_pixels(pitch), Regions(problem.element)
    ((_, _, taps),) = problem.phases()
    within = tuple(sources.offset(row, column) for _, row, column in taps)
    offsets = Offsets(
        out_rows=grid((work.channel_block * problem.taps, pitch)),
        left_rows=grid((work.channel_block, sources.channel_pitch), within=within),
        left_steps=sources.corners(work),
        right_steps=targets.corners(work),
    )
    regions.take(sources.size)
    work.grads, work.sums = regions.take(targets.size), regions.take(work.channel_block * problem.taps * pitch)
    leading = work.table(), sources.table(), targets.table(), offsets.table()
    run = prepare(weight_gradient, tasks, *leading, scratch=regions.nbytes, element=problem.element)
    return summing_parts(run, parts, gradient)
