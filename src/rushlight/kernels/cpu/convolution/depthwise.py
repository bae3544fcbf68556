"""Convolution in which each channel has a filter of its own: vectors run across the groups, and nothing is summed
between them. The bands are those of the direct kernels.
"""

from __future__ import annotations

from collections.abc import Iterator

from rushlight.codegen import (
    Indices,
    Kernel,
    Pointer,
    Span,
    Type,
    Value,
    Variable,
    at_most,
    blocks,
    constant,
    fma,
    int64,
    kernel,
    loop,
    scratch,
    task,
    vector_lanes,
    when,
)
from rushlight.kernels.cpu.convolution.bands import (
    Band,
    Images,
    Problem,
    Regions,
    count_parts,
    images_of,
    summing_parts,
)
from rushlight.kernels.cpu.convolution.direct import (
    Summed,
    band_pixels,
    describe_input_gradient,
    rows_reaching,
    stage_dense,
    stage_input,
    unstage_dense,
    unstage_input,
)
from rushlight.kernels.cpu.iteration import ceiling, divide
from rushlight.kernels.cpu.packing import fill, gather_lanes, scatter_lanes
from rushlight.runtime.launch import Run, prepare

# Pixels at a time: independent sums hide the latency of the additions.
_PIXELS = 8


def suits(problem: Problem) -> bool:
    return problem.channels == problem.filters == 1 and problem.groups > 1


def _own_channels(work: Summed, element: Type) -> tuple[Value, Value, Value]:
    """This task's band or part, first channel, and channel count."""
    block, number = divide(task(), work.block_count)
    first = block * vector_lanes(element)
    return number, first, at_most(vector_lanes(element), work.groups - first)


def _taps(work: Summed, weight: Pointer, first: Value, count: Value) -> Pointer:
    lanes, taps = vector_lanes(weight.type), scratch(weight.type) + work.sums
    gather_lanes(taps, lanes, 0, 1, lanes, weight + first * work.taps, work.taps, count, work.taps, element=weight.type)
    return taps


def _each_tap(work: Summed, element: Type) -> Iterator[tuple[Span, Value]]:
    """Where each tap's vector lies among the taps, and its offset in a staged window."""
    for tap in loop(work.taps):
        yield Span(tap * vector_lanes(element), vector_lanes(element)), Pointer.at(work.tap_offsets, int64)[tap]


@kernel
def forward(
    work: Summed,
    inputs: Images,
    outputs: Images,
    out: Pointer,
    input: Pointer,
    weight: Pointer,
    bias: Pointer,
    epilogue: Indices,
    *,
    element: Type,
) -> None:
    (number, first, count), lanes = _own_channels(work, element), vector_lanes(element)
    band, taps, opening = Band(work, number), _taps(work, weight, first, count), Variable(constant(0, element, lanes))
    staged, pixels = stage_input(work, band, inputs, input, first, count), band.images * band.rows * outputs.width
    with when(bias.address != 0):
        opening.value = bias[Span(first, lanes, count)]
    for start in loop(0, pixels, _PIXELS):
        numbers = [at_most(start + pixel, pixels - 1) for pixel in range(_PIXELS)]
        windows = [staged + Pointer.at(work.corners, int64)[pixel] for pixel in numbers]
        sums = [Variable(opening.value) for _ in numbers]
        for tap, offset in _each_tap(work, element):
            for total, window in zip(sums, windows):
                total.value = fma(window[Span(offset, lanes)], taps[tap], total.value)
        for total, pixel in zip(sums, numbers):
            scratch(element)[Span(work.dense + pixel * lanes, lanes)] = total.value
    unstage_dense(work, band, outputs, out, epilogue, first, count)


@kernel
def input_gradient(
    work: Summed,
    inputs: Images,
    outputs: Images,
    out: Pointer,
    grad: Pointer,
    weight: Pointer,
    epilogue: Indices,
    *,
    element: Type,
) -> None:
    (number, first, count), lanes = _own_channels(work, element), vector_lanes(element)
    band, taps, corners = Band(work, number), _taps(work, weight, first, count), Pointer.at(work.corners, int64)
    top, rows, start = rows_reaching(work, band, outputs)
    dense, pixels = stage_dense(work, band, outputs, grad, first, count, top, rows), band.images * rows * outputs.width
    fill(scratch(element), band.images * work.image_pitch)
    for block, size in blocks(pixels, 64):  # few enough to stay in the first-level cache for all the taps
        for tap, offset in _each_tap(work, element):
            factor, sums = taps[tap], scratch(element) + (start + offset)
            for pixel in loop(block, block + size):
                place = Span(corners[pixel], lanes)
                sums[place] = fma(dense[Span(pixel * lanes, lanes)], factor, sums[place])
    unstage_input(work, band, inputs, out, epilogue, first, count)


@kernel
def weight_gradient(
    work: Summed, inputs: Images, outputs: Images, out: Pointer, grad: Pointer, input: Pointer, *, element: Type
) -> None:
    (part, first, count), lanes = _own_channels(work, element), vector_lanes(element)
    sums, corners = scratch(element) + work.sums, Pointer.at(work.corners, int64)
    fill(sums, work.taps * lanes)
    for number in loop(part * work.part_bands, at_most((part + 1) * work.part_bands, work.bands)):
        band = Band(work, number)
        staged = stage_input(work, band, inputs, input, first, count)
        dense = stage_dense(work, band, outputs, grad, first, count, band.top, band.rows)
        for block, size in blocks(band.images * band.rows * outputs.width, 32):
            for tap, offset in _each_tap(work, element):
                total = Variable(constant(0, element, lanes))
                for pixel in loop(block, block + size):
                    window = staged[Span(corners[pixel] + offset, lanes)]
                    total.value = fma(dense[Span(pixel * lanes, lanes)], window, total.value)
                sums[tap] += total.value
    target = out + (part * work.groups + first) * work.taps
    scatter_lanes(target, work.taps, count, work.taps, sums, lanes, 0, 1, element=element)


def _prepared(kernel: Kernel, problem: Problem, work: Summed, regions: Regions, parts: int) -> Run:
    lanes = vector_lanes(problem.element)
    work.groups, work.block_count, work.part_bands = problem.groups, parts, ceiling(work.bands, parts)
    work.sums = regions.take(problem.taps * lanes)
    work.block = work.channel_block = work.channel_blocks = work.patches = work.patch_pitch = 0
    tasks, layouts = parts * ceiling(problem.groups, lanes), (images_of(problem.input), images_of(problem.output))
    return prepare(kernel, tasks, work.table(), *layouts, scratch=regions.nbytes, element=problem.element)


def _by_output_rows(problem: Problem) -> tuple[Summed, Regions]:
    work, (height, width), lanes = Summed(), problem.output.shape[2:], vector_lanes(problem.element)
    per_pixel = (problem.stride[0] * problem.stride[1] + 1) * lanes
    work.cut(problem.images, height, width, band_pixels(problem, per_pixel, problem.output.numel // lanes))
    return work, work.describe(problem, lanes, problem.extent(0, work.band_rows), work.band_rows, lanes)


def plan_forward(problem: Problem) -> Run:
    work, regions = _by_output_rows(problem)
    return _prepared(forward, problem, work, regions, work.bands)


def plan_input_gradient(problem: Problem) -> Run:
    work, lanes = Summed(), vector_lanes(problem.element)
    regions = describe_input_gradient(work, problem, lanes, lanes)
    return _prepared(input_gradient, problem, work, regions, work.bands)


def plan_weight_gradient(problem: Problem) -> Run:
    work, regions = _by_output_rows(problem)
    parts = count_parts(work.bands, ceiling(problem.groups, vector_lanes(problem.element)))
    return summing_parts(_prepared(weight_gradient, problem, work, regions, parts), parts, problem)
