"""What the result's kernel and the weight gradient's share: the choice of a tile, and a band's transforms."""

from __future__ import annotations

import math
from collections.abc import Iterator
from typing import Any, NamedTuple

from rushlight.codegen import Field, Index, Pointer, Type, blocks, float32, subroutine
from rushlight.codegen.system import call_cell
from rushlight.kernels import settings
from rushlight.kernels.cpu.convolution.bands import Band, Summed
from rushlight.kernels.cpu.convolution.frames import Cover, Frame
from rushlight.kernels.cpu.convolution.geometry import Problem
from rushlight.kernels.cpu.convolution.staging import stage_pixels
from rushlight.kernels.cpu.convolution.winograd.schemes import MOST_POINTS, Scheme, scheme_of
from rushlight.kernels.cpu.iteration import ceiling
from rushlight.kernels.cpu.tiles import padded

# Beyond these, a transform takes long to compile and its planes outgrow the cache.
_MOST_TERMS, _MOST_PIXELS = 128, 160
# Transforming a filter costs about as much as using it on so many tiles.
FILTER_TILES = 4


class Tile(NamedTuple):
    """The scheme that goes down the rows, and the one across the columns. Planes are numbered row after row."""

    down: Scheme
    across: Scheme

    @property
    def terms(self) -> int:
        return len(self.down.inputs) * len(self.across.inputs)

    @property
    def products(self) -> int:
        return len(self.down.outputs) * len(self.across.outputs)

    def pixels(self, matrix: str) -> int:
        return math.prod(len(getattr(each, matrix)[0]) for each in self)

    def summed_terms(self) -> list[list[int]]:
        """The terms of each product."""
        down, across = self
        return [
            [y * len(across.inputs) + x for y in down.terms_of(row) for x in across.terms_of(column)]
            for row in range(len(down.outputs))
            for column in range(len(across.outputs))
        ]

    def compiled(self, transform: Any, matrix: str, element: Type) -> int:
        down, across = (getattr(each, matrix) for each in self)
        return transform.start(element=element, down=down, across=across).cell

    def counts(self, problem: Problem) -> tuple[int, int]:
        """The rows and columns of tiles in an image."""
        down, across = self.down.windows, self.across.windows
        return ceiling(problem.rows.positions, down), ceiling(problem.columns.positions, across)

    def input_cost(self, problem: Problem) -> float:
        """Of one tile, in vector multiplications."""
        return problem.vectors(problem.channels) * (8 * self.terms + 5 * self.pixels("inputs"))

    def output_cost(self, channels: int) -> float:
        """Of one tile and one vector of filters."""
        return self.terms * (channels + 1) + 10 * self.products + 10 * self.pixels("outputs")

    def cost(self, problem: Problem) -> float:
        tiles, vectors = problem.images * math.prod(self.counts(problem)), problem.vectors(problem.filters)
        each = self.input_cost(problem) + max(vectors, 1.4) * self.output_cost(problem.channels)
        return tiles * each + (FILTER_TILES * self.terms + 8 * problem.taps) * problem.channels * vectors


def tiles_for(problem: Problem) -> Iterator[Tile]:
    """Square tiles, or lines for a filter of one row or column, so that few transforms are ever compiled."""
    sweeps = problem.rows, problem.columns
    if not settings.winograd or problem.element != float32 or not 1 < problem.taps <= _MOST_TERMS:
        return
    for sweep, size in zip(sweeps, problem.size):
        read = {place for phase in sweep.phases for _, place in phase}
        if not all(sweep.phases) or sum(map(len, sweep.phases)) < size or len(read) < max(sweep.reach, sweep.step):
            return
    for windows in range(2, MOST_POINTS):
        tile = Tile(*(scheme_of(sweep, windows if size > 1 else 1) for sweep, size in zip(sweeps, problem.size)))
        if tile.terms <= _MOST_TERMS and max(map(tile.pixels, ("inputs", "outputs"))) <= _MOST_PIXELS:
            yield tile


class Tiled(Summed):
    """A window is a tile. Scratch starts with the staged band; the other regions' offsets are fields.

    `inputs`, `outputs` and `weights` are matrices a plane apart, for a block of channels and `width` filters.
    """

    terms: Field
    products: Field
    taps: Field
    width: Field
    source_corners: Field
    target_corners: Field
    inputs: Field
    input_pitch: Field
    input_plane: Field
    outputs: Field
    output_plane: Field
    weights: Field
    weight_plane: Field
    packed: Field
    # The transforms' addresses.
    of_inputs: Field
    of_outputs: Field
    of_weights: Field

    @classmethod
    def of(cls, problem: Problem, tile: Tile) -> Any:
        work = cls(images=problem.images, channels=problem.channels, filters=problem.filters, groups=problem.groups)
        work.rows, work.columns = tile.counts(problem)
        work.terms, work.products, work.taps, work.part_bands = tile.terms, tile.products, problem.taps, 0
        return work

    def framed(self, problem: Problem, tile: Tile, stages_targets: bool = True) -> tuple[Frame, Frame]:
        """Set the planes' sizes, once the bands and blocks are known."""
        element, tiles = problem.element, self.band_images * self.band_rows * self.band_columns
        self.input_pitch = problem.whole_vectors(self.channel_block)
        self.input_plane = padded(tiles * self.input_pitch, element)
        self.output_plane = padded(tiles * self.width, element)
        self.weight_plane = padded(self.channel_block * self.width, element)
        sweeps = list(zip((problem.rows, problem.columns), tile))
        sources = Frame.of(self, problem.source, *(Cover.reading(own).times(each.windows) for own, each in sweeps))
        targets = Frame.of(self, problem.target, *(Cover.writing(own).times(each.windows) for own, each in sweeps))
        # Planes are transposed a vector of channels at a time, which then stay in the first-level cache.
        sources.as_pixels(problem.lanes if problem.source.strides.planar else self.input_pitch)
        if stages_targets or problem.target.strides.planar or targets.pads or self.filters % problem.lanes:
            targets.as_pixels(problem.lanes if problem.target.strides.planar else self.width)
        self.source_corners, self.target_corners = sources.corners(self), targets.corners(self)
        return sources, targets


@subroutine
def spread_band(
    frame: Frame,
    work: Tiled,
    number: Index,
    transform: Index,
    corners: Index,
    staged: Pointer,
    planes: Pointer,
    plane: Index,
    pitch: Index,
    tensor: Pointer,
    first: Index,
    channels: Index,
    *,
    element: Type,
) -> None:
    """Transform some channels of a band of the input, or of the output's gradient."""
    tiles, steps = Band(work, number).windows, (frame.row_pitch, frame.pixel_pitch)
    for start, count in blocks(channels, frame.pixel_pitch):
        stage_pixels(frame, work, number, staged, tensor, first + start, count, element=element)
        call_cell(transform, planes + start, plane, pitch, staged, corners, *steps, tiles, count)
