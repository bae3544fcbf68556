"""Finding the largest element of each bin of some regions of contiguous images [batch, channels, height, width]."""

from __future__ import annotations

from rushlight.codegen import Index, Indices, Pointer, Type, at_most, kernel, loop, task
from rushlight.kernels.boxes import Grid, Grids, grids_of
from rushlight.kernels.cpu.iteration import ceiling, even_block
from rushlight.runtime.launch import Run, prepare
from rushlight.runtime.layouts import Layout


@kernel
def region_maxima(
    grids: Grids, block: Index, places: Indices, images: Pointer, regions: Indices, *, element: Type
) -> None:
    """A task takes a block of grids."""
    for number in loop(task() * block, at_most((task() + 1) * block, grids.count)):
        grid = Grid(grids, regions, number)
        for row in loop(grids.rows):
            for column in loop(grids.columns):
                places[(number * grids.rows + row) * grids.columns + column] = grid.largest(images, row, column)


def plan(places: Layout, images: Layout) -> Run:
    grids = grids_of(places, images)
    block = even_block(grids.count, max(16, grids.count // 1024))
    return prepare(region_maxima, ceiling(grids.count, block), grids.table(), block, element=images.dtype.element)
