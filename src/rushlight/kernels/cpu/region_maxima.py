"""Finding the largest element of each bin of some regions of contiguous images [batch, channels, height, width]."""

from __future__ import annotations

from rushlight.codegen import (
    Field,
    Indices,
    Pointer,
    Record,
    Type,
    Value,
    Variable,
    at_least,
    at_most,
    constant,
    kernel,
    loop,
    select,
    task,
)
from rushlight.kernels.cpu.iteration import ceiling, divide, even_block
from rushlight.runtime.launch import Run, prepare
from rushlight.runtime.layouts import Layout


class Grids(Record):
    """A grid of `rows` by `columns` bins covers one channel of one region. A task takes a block of grids."""

    batch: Field
    channels: Field
    height: Field
    width: Field
    rows: Field
    columns: Field
    count: Field
    block: Field


def _bin(number: Value, bins: Value, first: Value, last: Value, size: Value) -> tuple[Value, Value]:
    """Where a bin starts and stops along one axis of the image."""
    length = at_least(last - first + 1, 1)
    start, stop = divide(number * length, bins)[0], divide((number + 1) * length + bins - 1, bins)[0]
    return at_least(first + start, 0), at_most(first + stop, size)


@kernel
def region_maxima(grids: Grids, places: Indices, images: Pointer, regions: Indices, *, element: Type) -> None:
    """A region is an image's number and its corners. The first of equal maxima wins, and the last NaN."""
    for grid in loop(task() * grids.block, at_most((task() + 1) * grids.block, grids.count)):
        region, channel = divide(grid, grids.channels)
        image, left, top, right, bottom = (regions[5 * region + field] for field in range(5))
        height = select((image >= 0) & (image < grids.batch), grids.height, 0)
        for row in loop(grids.rows):
            lines = _bin(row, grids.rows, top, bottom, height)
            for column in loop(grids.columns):
                start, stop = _bin(column, grids.columns, left, right, grids.width)
                best, place = Variable(constant(0, element)), Variable(-1)
                for line in loop(*lines):
                    origin = ((image * grids.channels + channel) * height + line) * grids.width
                    for position in loop(origin + start, origin + stop):
                        value = images[position]
                        better = (value > best.value) | (value != value) | (place.value < 0)
                        best.value, place.value = (
                            select(better, value, best.value),
                            select(better, position, place.value),
                        )
                places[(grid * grids.rows + row) * grids.columns + column] = place.value


def plan(places: Layout, images: Layout) -> Run:
    (batch, channels, height, width), (regions, _, rows, columns) = images.shape, places.shape
    count = regions * channels
    block = even_block(count, max(16, count // 1024))
    grids = Grids(
        batch=batch, channels=channels, height=height, width=width, rows=rows, columns=columns, count=count, block=block
    )
    return prepare(region_maxima, ceiling(count, block), grids.table(), element=images.dtype.element)
