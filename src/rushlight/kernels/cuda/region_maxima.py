"""Finding the largest element of each bin of some regions of contiguous images. A thread takes a bin."""

from __future__ import annotations

from rushlight.codegen import Indices, Pointer, Type, when
from rushlight.codegen.gpu import gpu_kernel, grid_thread
from rushlight.kernels.boxes import Grid, Grids, grids_of
from rushlight.kernels.cuda.iteration import blocks_for
from rushlight.kernels.operands import divide
from rushlight.runtime.cuda.launch import prepare
from rushlight.runtime.launch import Run
from rushlight.runtime.layouts import Layout


@gpu_kernel
def region_maxima(grids: Grids, places: Indices, images: Pointer, regions: Indices, *, element: Type) -> None:
    rest, column = divide(grid_thread(), grids.columns)
    number, row = divide(rest, grids.rows)
    with when(number < grids.count):
        places[grid_thread()] = Grid(grids, regions, number).largest(images, row, column)


def plan(places: Layout, images: Layout) -> Run:
    blocks = blocks_for(places.numel)
    return prepare(region_maxima, images.device, blocks, grids_of(places, images), element=images.dtype.element)
