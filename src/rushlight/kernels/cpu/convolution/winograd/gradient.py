"""The weight's gradient: transformed tiles of the input times those of the result's gradient, summed over the tiles."""

from __future__ import annotations

from rushlight.codegen import Field, Pointer, Type, blocks, int64, kernel, loop, report, scratch
from rushlight.codegen.system import call_cell
from rushlight.kernels.cpu.convolution.bands import Band, Regions, Share, summing_parts
from rushlight.kernels.cpu.convolution.frames import Frame
from rushlight.kernels.cpu.convolution.geometry import Problem, grid
from rushlight.kernels.cpu.convolution.lanes import lanes_to_rows
from rushlight.kernels.cpu.convolution.winograd import transforms
from rushlight.kernels.cpu.convolution.winograd.products import Products, multiply
from rushlight.kernels.cpu.convolution.winograd.tiling import Tile, Tiled, spread_band
from rushlight.kernels.cpu.iteration import ceiling, even_block
from rushlight.runtime.launch import Run, prepare
from rushlight.runtime.layouts import Layout

_TILES = 48
# The channels and filters that a task may take. Small blocks make more tasks, but transform each tile more often.
_BLOCKS = (64, 128), (64, 64), (32, 64), (32, 32)
# Channels whose filters are transformed back and transposed at a time, in the first-level cache.
_TAP_CHANNELS = 8


class Work(Tiled):
    """The tables give where each channel's filter starts in `packed`, and where each tap of each one lies."""

    row_taps: Field
    filter_corners: Field
    places: Field


@kernel
def weight_gradient(
    work: Work,
    sources: Frame,
    targets: Frame,
    products: Products,
    out: Pointer,
    grad: Pointer,
    source: Pointer,
    *,
    element: Type,
) -> None:
    own, memory, width = Share(work), scratch(element), work.width
    channel, filter = own.group * work.channels + own.channel, own.group * work.filters + own.filter
    inputs, outputs, sums = memory + work.inputs, memory + work.outputs, memory + work.weights
    for number in loop(own.first_band, own.last_band):
        into = work.of_inputs, work.source_corners, memory, inputs, work.input_plane, work.input_pitch
        spread_band(sources, work, number, *into, source, channel, own.channels, element=element)
        into = work.of_outputs, work.target_corners, memory, outputs, work.output_plane, width
        spread_band(targets, work, number, *into, grad, filter, own.filters, element=element)
        sizes = own.channels, own.filters, Band(work, number).windows, number - own.first_band
        ahead = inputs + work.input_plane, work.terms * work.input_plane
        multiply(products, 0, work.terms, sums, inputs, outputs, *sizes, ahead)
    packed, taps, row = memory + work.packed, work.taps, work.channels * work.taps
    target = out + ((own.number * work.filters + own.filter) * row + own.channel * taps)
    for start, count in blocks(own.channels, _TAP_CHANNELS):
        planes = sums + start * width, work.weight_plane, width
        filters = packed, work.filter_corners, work.row_taps * width, width
        report(call_cell(work.of_weights, *planes, *filters, count, own.filters, 0) != 0)
        places = Pointer.at(work.places, int64)
        lanes_to_rows(packed, places, target + start * taps, row, own.filters, count * taps, element=element)


def _divided(problem: Problem, tile: Tile, channels: int, filters: int) -> tuple[float, Work, int, int]:
    """An estimate of the time, the work, and the counts of tasks and parts.

    The bits depend on the cut, so it is chosen for two threads and for eight rather than for those at hand.
    """
    work = Work.of(problem, tile)
    tiles = work.cut(_TILES)
    work.channel_block = even_block(problem.channels, channels, problem.lanes)
    work.filter_block = work.width = even_block(problem.filters, filters, problem.lanes)
    tasks, parts = work.divide_sums(least=2 * _TILES)
    inputs = tile.input_cost(problem) / work.channel_blocks
    products = tile.output_cost(work.channel_block) * problem.vectors(work.width)
    turns = ceiling(tasks, 2) + ceiling(tasks, 8)
    return turns * work.part_bands * tiles * (inputs + products), work, tasks, parts


def plan(problem: Problem, tile: Tile, gradient: Layout) -> Run:
    _, work, tasks, parts = min((_divided(problem, tile, *each) for each in _BLOCKS), key=lambda each: each[0])
    element, width = problem.element, work.width
    (sources, targets), regions = work.framed(problem, tile), Regions(element)
    regions.take(max(sources.size, targets.size))
    work.packed = regions.take(_TAP_CHANNELS * problem.taps * width)
    work.inputs = regions.take(tile.terms * work.input_plane)
    work.outputs = regions.take(tile.products * work.output_plane)
    work.weights = regions.take(tile.terms * work.weight_plane)
    work.row_taps, work.filter_corners = problem.size[1], grid((_TAP_CHANNELS, problem.taps * width))
    work.places = grid((_TAP_CHANNELS * problem.taps, width))
    work.of_inputs = tile.compiled(transforms.spread, "inputs", element)
    work.of_outputs = tile.compiled(transforms.spread, "outputs", element)
    work.of_weights = tile.compiled(transforms.gather, "taps", element)
    pairs = sorted((term, product) for product, own in enumerate(tile.summed_terms()) for term in own)
    terms = [[(term * work.input_plane, product * work.output_plane)] for term, product in pairs]
    products = Products.of(terms, problem, True, left_pitch=work.input_pitch, width=width, out_plane=work.weight_plane)
    leading = work.table(), sources.table(), targets.table(), products.table()
    run = prepare(weight_gradient, tasks, *leading, scratch=regions.nbytes, element=element)
    return summing_parts(run, parts, gradient)
