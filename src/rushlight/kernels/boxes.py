"""The arithmetic of boxes and of the regions of images, on any device.

Many boxes lie as four rows: xmin, ymin, xmax and ymax.
"""

from __future__ import annotations

from collections.abc import Sequence

from rushlight.codegen import Field, Pointer, Record, Span, Value, Variable, at_least, at_most, constant, loop, select
from rushlight.kernels.operands import divide
from rushlight.kernels.windows import beats
from rushlight.runtime.layouts import Layout

LEAST_OVERLAP = 1e-6  # that pairs an anchor with an object


def boxes_at(rows: Pointer, count: Value, place: Span | Value) -> list[Value]:
    return [(rows + side * count)[place] for side in range(4)]


def overlap(many: Sequence[Value], one: Sequence[Value]) -> Value:
    """Intersection over union, which is 0 for boxes with no area or with NaN."""
    width, height = (at_least(at_most(many[n + 2], one[n + 2]) - at_least(many[n], one[n]), 0) for n in (0, 1))
    shared = width * height
    union = (many[2] - many[0]) * (many[3] - many[1]) + (one[2] - one[0]) * (one[3] - one[1]) - shared
    return select(union > 0, shared / union, 0)


class Grids(Record):
    """`count` grids of `rows` by `columns` bins. Each covers one channel of one region of contiguous images."""

    batch: Field
    channels: Field
    height: Field
    width: Field
    rows: Field
    columns: Field
    count: Field


def grids_of(places: Layout, images: Layout) -> Grids:
    (batch, channels, height, width), (regions, _, rows, columns) = images.shape, places.shape
    count = regions * channels
    return Grids(batch=batch, channels=channels, height=height, width=width, rows=rows, columns=columns, count=count)


def _bin(number: Value, bins: Value, first: Value, last: Value, size: Value) -> tuple[Value, Value]:
    """Where a bin starts and stops along one axis of the image."""
    length = at_least(last - first + 1, 1)
    start, stop = divide(number * length, bins)[0], divide((number + 1) * length + bins - 1, bins)[0]
    return at_least(first + start, 0), at_most(first + stop, size)


class Grid:
    """One of the `Grids`. A region is an image's number and its corners."""

    def __init__(self, grids: Grids, regions: Pointer, number: Value) -> None:
        self.grids, (region, channel) = grids, divide(number, grids.channels)
        image, self.left, self.top, self.right, self.bottom = (regions[5 * region + field] for field in range(5))
        self.height = select((image >= 0) & (image < grids.batch), grids.height, 0)
        self.plane = image * grids.channels + channel

    def largest(self, images: Pointer, row: Value, column: Value) -> Value:
        """Where in the images a bin has its maximum, or -1 if it is empty."""
        start, stop = _bin(column, self.grids.columns, self.left, self.right, self.grids.width)
        best, place = Variable(constant(0, images.type)), Variable(-1)
        for line in loop(*_bin(row, self.grids.rows, self.top, self.bottom, self.height)):
            origin = (self.plane * self.height + line) * self.grids.width
            for position in loop(origin + start, origin + stop):
                value = images[position]
                better = beats(value, best.value) | (place.value < 0)
                best.value, place.value = select(better, value, best.value), select(better, position, place.value)
        return place.value
