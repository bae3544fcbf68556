"""The result: a band's tiles are transformed, multiplied by a panel of filters at a time, and transformed back."""

from __future__ import annotations

import functools
import itertools
import sys
from collections.abc import Callable, Iterator
from typing import Any

from rushlight.codegen import (
    Field,
    Index,
    Indices,
    Operand,
    Pointer,
    Table,
    Type,
    Value,
    Variable,
    at_most,
    blocks,
    branches,
    int64,
    kernel,
    loop,
    report,
    scratch,
    task,
    when,
)
from rushlight.codegen.system import call_cell
from rushlight.kernels.cpu.convolution.bands import Band, Regions
from rushlight.kernels.cpu.convolution.frames import Frame
from rushlight.kernels.cpu.convolution.geometry import Problem
from rushlight.kernels.cpu.convolution.staging import finished_panels, place, unstage_pixels
from rushlight.kernels.cpu.convolution.weights import Method, Packing, Panels, pack_block, packing_of
from rushlight.kernels.cpu.convolution.winograd import transforms
from rushlight.kernels.cpu.convolution.winograd.products import Products, multiply
from rushlight.kernels.cpu.convolution.winograd.tiling import FILTER_TILES, Tile, Tiled, spread_band
from rushlight.kernels.cpu.iteration import ceiling, divide, even_block
from rushlight.kernels.cpu.tiles import cache_bytes, shifted
from rushlight.runtime.launch import Run, prepare

# The forms in which `convolve` may be given the weights.
_PLAIN, _PACKED, _SPREAD = range(3)
# The tiles and channels of a block: where the weights come transformed, and where each band transforms them.
_FEW_TILES, _SPREAD_CHANNELS = 48, 128
_MANY_TILES, _CHANNELS = 64, 64
# Transformed weights beyond this are unlikely to stay in any cache.
_LARGE_BYTES = 4 << 20


class Work(Tiled):
    """Weights are transformed for one row of products at a time. `row_terms` has each row's first term."""

    product_rows: Field
    row_products: Field
    row_terms: Field
    lead: Field  # of the fetching of transformed weights, which lie in about the order of their use


def _rows(work: Work) -> Iterator[tuple[Value, Value]]:
    for row in loop(work.product_rows):
        yield row, Pointer.at(work.row_terms, int64)[row]


def _pack(
    panels: Panels, packed: Pointer, weight: Pointer, group: Value, filter: Value, first: Value, channels: Value
) -> None:
    for start, count in blocks(channels, panels.block):
        rows = packed + start * panels.taps * panels.width
        pack_block(panels, rows, weight, group, filter, first + start, count, element=weight.type)


@kernel
def spread_weights(work: Work, panels: Panels, spread: Pointer, weight: Pointer, *, element: Type) -> None:
    rest, block = divide(task(), work.channel_blocks)
    group, panel = divide(rest, panels.count)
    channel, packed, plane = block * work.channel_block, scratch(element), work.weight_plane
    depth = at_most(work.channel_block, work.channels - channel)
    _pack(panels, packed, weight, group, panel * work.width, channel, depth)
    for row, term in _rows(work):
        call_cell(work.of_weights, spread + (task() * work.terms + term) * plane, plane, packed, depth, row)


def _gather_band(
    frame: Frame, work: Work, number: Value, out: Pointer, bias: Pointer, first: Value, filters: Value
) -> None:
    """Transform a panel's products into the band's results."""
    band, memory, steps = Band(work, number), scratch(out.type), (frame.row_pitch, frame.pixel_pitch)
    for start, count in blocks(filters, frame.pixel_pitch):
        products, filter = (memory + (work.outputs + start), work.output_plane, work.width), first + start
        results = place(frame, band, out, filter, memory), work.target_corners, *steps
        report(call_cell(work.of_outputs, *products, *results, band.windows, count, shifted(bias, filter)) != 0)
        unstage_pixels(frame, work, number, memory, out, filter, count, element=out.type)


@kernel
def convolve(
    work: Work,
    sources: Frame,
    targets: Frame,
    panels: Panels,
    products: Products,
    form: Index,
    out: Pointer,
    source: Pointer,
    weight: Pointer,
    bias: Pointer,
    epilogue: Indices,
    *,
    element: Type,
) -> None:
    (group, number, first, count), memory, plane = work.own_task(), scratch(element), work.weight_plane
    tiles, made, width = Band(work, number).windows, group * work.filters + first, work.width

    def each_block() -> Iterator[tuple[Value, Value, Value, Pointer]]:
        for block in loop(work.channel_blocks):
            channel, inputs = block * work.channel_block, work.inputs + block * work.terms * work.input_plane
            yield block, channel, at_most(work.channel_block, work.channels - channel), memory + inputs

    def accumulate(start: Operand, stop: Value, planes: Pointer, ahead: tuple[Pointer, Value]) -> None:
        operands = memory + work.outputs, inputs, planes
        multiply(products, start, stop, *operands, tiles, filters, depth, block, ahead)

    for _, channel, depth, inputs in each_block():
        into = work.of_inputs, work.source_corners, memory, inputs, work.input_plane, work.input_pitch
        spread_band(sources, work, number, *into, source, group * work.channels + channel, depth, element=element)
    for start, filters in finished_panels(targets, work, number, made, count, width, epilogue):
        filter = first + start
        for block, channel, depth, inputs in each_block():  # noqa: B007
            for is_spread in branches(form == _SPREAD):
                if is_spread:
                    panel, size = group * panels.count + divide(filter, width)[0], work.terms * plane
                    planes = weight + (panel * work.channel_blocks + block) * size
                    accumulate(0, work.products, planes, (planes + work.lead, size))
                    continue
                own, size = weight + panels.offset(group, filter, channel), depth * work.taps * width
                packed, portion = Variable(own.address), Variable(divide(size, work.product_rows)[0])
                with when(form == _PLAIN):
                    _pack(panels, memory + work.packed, weight, group, filter, channel, depth)
                    packed.value, portion.value = (memory + work.packed).address, 0
                for row, term in _rows(work):
                    planes, ahead = memory + work.weights, own + (size + row * portion.value)
                    call_cell(work.of_weights, planes, plane, packed.value, depth, row)
                    bounds = row * work.row_products, (row + 1) * work.row_products
                    accumulate(*bounds, planes - term * plane, (ahead, portion.value))
        _gather_band(targets, work, number, out, bias, made + start, filters)


def with_fallback(quick: Run, exact: Callable[[], Run]) -> Run:
    """The transforms smear an infinity or a NaN over its whole tile, so such a result is computed again directly.

    `exact` plans that run when it is first needed.
    """
    planned = functools.cache(exact)
    return lambda *arguments: quick(*arguments) and planned()(*arguments)


def _lay_out(work: Work, problem: Problem, tile: Tile) -> tuple[Frame, Frame, Regions]:
    (sources, targets), regions = work.framed(problem, tile, stages_targets=False), Regions(problem.element)
    regions.take(max(sources.size, targets.size))
    work.packed = regions.take(work.channel_block * problem.taps * work.width)
    if work.channel_blocks == 1 and work.filter_block == work.width and tile.terms == tile.products:
        # Each product goes where the one before it had its operand, which is still in the cache.
        work.input_plane = work.output_plane = max(work.input_plane, work.output_plane)
        work.outputs = regions.take((tile.terms + 1) * work.output_plane)
        work.inputs = work.outputs + work.output_plane
    else:
        work.outputs = regions.take(tile.products * work.output_plane)
        work.inputs = regions.take(work.channel_blocks * tile.terms * work.input_plane)
    (down, across), element = tile, problem.element
    parts = tuple(down.taps[start:stop] for start, stop in itertools.pairwise(down.bounds))
    work.weights = regions.take(max(map(len, parts)) * len(across.taps) * work.weight_plane)
    work.product_rows, work.row_products = len(down.outputs), len(across.outputs)
    work.row_terms = Table(start * len(across.taps) for start in down.bounds)
    work.lead = (1 if tile.terms == tile.products else work.row_terms.members[1]) * work.weight_plane
    work.of_inputs = tile.compiled(transforms.spread, "inputs", element)
    work.of_outputs = tile.compiled(transforms.gather, "outputs", element)
    work.of_weights = transforms.spread_filters.start(
        element=element, width=work.width, parts=parts, across=across.taps
    ).cell
    return sources, targets, regions


def plan(problem: Problem, tile: Tile, direct: Callable[[], Method]) -> Method:
    """`direct` plans the fallback, which takes packed panels."""
    work, panels, element = Work.of(problem, tile), Panels.of(problem), problem.element
    # Transformed weights are several times as large. With few tiles to use them on, they are better never stored.
    size, tiles = tile.terms * problem.channels * problem.filters * element.size, work.images * work.rows * work.columns
    is_spread = size < cache_bytes() or tiles > _MANY_TILES * (1 if size < _LARGE_BYTES else 8)
    work.width = panels.width
    work.channel_block = even_block(problem.channels, _SPREAD_CHANNELS if is_spread else _CHANNELS, problem.lanes)
    work.channel_block = min(work.channel_block, problem.channels)
    work.channel_blocks = ceiling(problem.channels, work.channel_block)

    def task_cost(tiles: int, filters: int) -> float:
        weights = tile.terms * problem.channels * (FILTER_TILES + 2 * (not is_spread))
        products = (tiles * tile.output_cost(problem.channels) + weights) * problem.vectors(filters)
        return products + tiles * tile.input_cost(problem)

    tasks = work.share(_FEW_TILES if is_spread else _MANY_TILES, problem.groups, work.width, task_cost)
    sources, targets, regions = _lay_out(work, problem, tile)
    terms = [[(term * work.input_plane, term * work.weight_plane) for term in own] for own in tile.summed_terms()]
    products = Products.of(
        terms, problem, False, left_pitch=work.input_pitch, width=work.width, out_plane=work.output_plane
    )
    leading = work.table(), sources.table(), targets.table(), panels.table(), products.table()

    def reading(form: int) -> Run:
        return prepare(convolve, tasks, *leading, form, scratch=regions.nbytes, element=element)

    exact, packing = functools.cache(direct), packing_of(problem)
    if not is_spread:
        plain, prepared = reading(_PLAIN), reading(_PACKED)
        return Method(
            with_fallback(plain, lambda: exact().plain), with_fallback(prepared, lambda: exact().prepared), packing
        )
    count, block = problem.groups * panels.count * work.channel_blocks, work.channel_block * problem.taps * work.width
    spread = prepare(spread_weights, count, leading[0], leading[3], scratch=block * element.size, element=element)
    nbytes, run = count * tile.terms * work.weight_plane * element.size, reading(_SPREAD)

    # The form that is kept also holds the panels, for the direct kernel.
    def pack_both(form: int, weight: int) -> None:
        spread(form, weight)
        packing.pack(form + nbytes, weight)

    def again(out: int, source: int, form: int, *rest: Any) -> int | None:
        return exact().prepared(out, source, form + nbytes, *rest)

    plain = with_fallback(Packing(spread, nbytes, None).then(run), lambda: exact().plain)
    # The form is looked up at each call, so the matrices are in it as one string, whose hash is kept.
    form = packing.form, work.channel_block, sys.intern(repr([each.taps for each in tile]))
    return Method(plain, with_fallback(run, lambda: again), Packing(pack_both, nbytes + packing.nbytes, form))
