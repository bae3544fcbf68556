"""Cutting a batch of images into bands, and moving a band between a tensor and a task's scratch memory."""

from __future__ import annotations

from collections.abc import Iterator
from typing import Any

from rushlight.codegen import (
    Field,
    Index,
    Indices,
    Pointer,
    Record,
    Table,
    Type,
    Value,
    at_least,
    at_most,
    branches,
    loop,
    select,
    subroutine,
    vector_lanes,
)
from rushlight.kernels.cpu import reduce
from rushlight.kernels.cpu.epilogue import finish
from rushlight.kernels.cpu.iteration import ceiling, divide, even_block
from rushlight.kernels.cpu.packing import copy_rows, fill, gather_lanes, scatter_lanes
from rushlight.kernels.cpu.temporaries import computed
from rushlight.kernels.formulas import SUM, Formula, Window, unchanged
from rushlight.runtime.launch import Run
from rushlight.runtime.layouts import Layout, Shape
from rushlight.runtime.storage import Storage


class Images(Record):
    """A batch whose pixels are evenly spaced, and in which either the pixels or the channels are contiguous."""

    height: Field
    width: Field
    image_stride: Field
    channel_stride: Field
    pixel_stride: Field


def _pixel_stride(layout: Layout) -> int | None:
    (channels, height, width), (channel, row, column) = layout.shape[1:], layout.strides[1:]
    pixel = column if width > 1 else row if height > 1 else 1
    even = height == 1 or row == width * pixel
    return pixel if even and (pixel == 1 or channel == 1 or channels == 1) else None


def usable(layout: Layout) -> Layout:
    """The layout itself if `Images` can describe it, and otherwise a packed one."""
    dtype = computed(layout.dtype)
    return (
        layout
        if dtype is layout.dtype and _pixel_stride(layout) is not None
        else layout.image_like(layout.shape, dtype)
    )


def images_of(layout: Layout) -> Table:
    pixel: Any = _pixel_stride(layout)
    channel = layout.strides[1] if pixel == 1 else 1
    height, width = layout.shape[2:]
    return Images(
        height=height, width=width, image_stride=layout.strides[0], channel_stride=channel, pixel_stride=pixel
    ).table()


class Problem:
    """A convolution's sizes. `channels` and `filters` are those of one group."""

    def __init__(self, input: Layout, output: Layout, weight: Shape, window: Window) -> None:
        self.input, self.output, self.element = input, output, input.dtype.element
        self.stride, self.padding, self.dilation, self.groups = window
        self.images, self.channels, self.filters = input.shape[0], weight[1], weight[0] // window.groups
        self.size, self.taps = weight[2:], weight[2] * weight[3]
        self.reach = [(size - 1) * dilation + 1 for size, dilation in zip(self.size, self.dilation)]
        self.padded_width = max(input.shape[3] + self.padding[1], self.extent(1, output.shape[3]))

    def extent(self, dim: int, outputs: int) -> int:
        """How many padded inputs this many outputs read along a spatial dimension."""
        return (outputs - 1) * self.stride[dim] + self.reach[dim]

    def whole_vectors(self, count: int) -> int:
        return ceiling(count, vector_lanes(self.element)) * vector_lanes(self.element)

    def tap_offsets(self, pitch: int) -> list[int]:
        """From a staged window's corner to each of its taps, where a pixel takes `pitch` elements."""
        steps = self.dilation[0] * self.padded_width * pitch, self.dilation[1] * pitch
        return [row * steps[0] + column * steps[1] for row in range(self.size[0]) for column in range(self.size[1])]

    def corners(self, images: int, image_pitch: int, rows: int, pitch: int) -> Table:
        """The corner of each output pixel's window in a staged band."""
        row_step, column_step = self.stride[0] * self.padded_width * pitch, self.stride[1] * pitch
        return grid(images, image_pitch, rows, row_step, self.output.shape[3], column_step)


def grid(images: int, image_step: int, rows: int, row_step: int, columns: int, column_step: int) -> Table:
    starts = [image * image_step + row * row_step for image in range(images) for row in range(rows)]
    return Table([start + column * column_step for start in starts for column in range(columns)])


class Banded(Record):
    """A band is some rows of one image, or several whole images. Subclasses add what their kernel needs."""

    images: Field
    height: Field
    band_images: Field
    band_rows: Field
    row_bands: Field
    bands: Field
    channels: Field
    filters: Field

    def cut(self, images: int, height: int, width: int, most: int) -> None:
        """Aim at bands of `most` pixels."""
        self.images, self.height = images, height
        self.band_images, self.band_rows = (
            even_block(images, most // (height * width)),
            even_block(height, most // width),
        )
        self.row_bands = ceiling(height, self.band_rows)
        self.bands = ceiling(images, self.band_images) * self.row_bands


class Band:
    """One band, inside a kernel."""

    def __init__(self, work: Banded, number: Value) -> None:
        image, row = divide(number, work.row_bands)
        self.first_image, self.top = image * work.band_images, row * work.band_rows
        self.images = at_most(work.band_images, work.images - self.first_image)
        self.rows = at_most(work.band_rows, work.height - self.top)

    def each_image(self, layout: Images, tensor: Pointer, channel: Value) -> Iterator[tuple[Value, Pointer]]:
        """Each image's number within the band, and where the given channel of it starts."""
        for number in loop(self.images):
            yield number, tensor + ((self.first_image + number) * layout.image_stride + channel * layout.channel_stride)


@subroutine
def stage(
    staged: Pointer,
    width: Index,
    pitch: Index,
    left: Index,
    layout: Images,
    image: Pointer,
    channels: Index,
    top: Index,
    rows: Index,
    *,
    element: Type,
) -> None:
    """Copy an image's rows from `top` into rows of `width` pixels, `left` pixels in, with zeros all around."""
    before = at_most(at_least(-top, 0), rows)
    inside = at_least(at_most(top + rows, layout.height) - (top + before), 0)
    row, own = width * pitch, layout.width
    origin = before * row + left * pitch
    start, source = staged + origin, image + (top + before) * own * layout.pixel_stride
    # The gaps are the run before the first pixel, those between rows, and the run after the last.
    for gap in loop(inside + 1):
        first = select(gap == 0, 0, origin + (gap - 1) * row + own * pitch)
        last = select(gap == inside, rows * row, origin + gap * row)
        fill(staged + first, last - first)
    for planar in branches((layout.channel_stride != 1) & (layout.pixel_stride == 1)):
        if planar:
            gather_lanes(
                start, row, pitch, own, pitch, source, layout.channel_stride, channels, inside * own, element=element
            )
        else:
            for number in loop(inside):
                pixels = source + number * own * layout.pixel_stride
                copy_rows(
                    start + number * row, pitch, pitch, pixels, layout.pixel_stride, channels, own, element=element
                )


@subroutine
def unstage(
    layout: Images,
    out: Pointer,
    epilogue: Indices,
    image: Pointer,
    channels: Index,
    top: Index,
    rows: Index,
    staged: Pointer,
    width: Index,
    pitch: Index,
    *,
    element: Type,
) -> None:
    """Copy staged rows of `width` pixels into an image's rows from `top`, as far as its edge, and finish them."""
    own, row = layout.width, width * pitch
    target = image + top * own * layout.pixel_stride
    offset = (target.address - out.address) // element.size
    for planar in branches((layout.channel_stride != 1) & (layout.pixel_stride == 1)):
        if planar:
            scatter_lanes(target, layout.channel_stride, channels, rows * own, staged, row, pitch, own, element=element)
            finish(epilogue, offset, layout.channel_stride, channels, rows * own)
        else:
            for number in loop(rows):
                pixels = target + number * own * layout.pixel_stride
                copy_rows(
                    pixels, layout.pixel_stride, channels, staged + number * row, pitch, channels, own, element=element
                )
            finish(epilogue, offset, layout.pixel_stride, rows * own, channels)


class Regions:
    """Lays a task's scratch memory out. Each region starts on a cache line, and can be read a little past its end."""

    def __init__(self, element: Type) -> None:
        self.element, self.nbytes = element, 0

    def take(self, count: int) -> int:
        start = self.nbytes // self.element.size
        self.nbytes += (ceiling(count * self.element.size, 64) + 5) * 64
        return start


def count_parts(bands: int, other_tasks: int) -> int:
    """Into how many partial sums to cut a weight gradient. The shape alone decides, so the bits never vary."""
    return ceiling(bands, even_block(bands, max(4, bands * other_tasks // 32))) if other_tasks < 8 else 1


def summing_parts(run: Run, parts: int, problem: Problem) -> Run:
    """Adapt a weight-gradient run that writes `parts` whole gradients one after another."""
    if parts == 1:
        return run
    size = problem.groups * problem.filters * problem.channels * problem.taps
    stacked, total = problem.input.new((parts, size)), problem.input.new((1, size))
    add = reduce.plan(Formula(unchanged, (problem.element,)), SUM, [total], [stacked], stacked.shape, [0])

    def summed(out: int, *operands: int) -> int | None:
        buffer = Storage(stacked.nbytes)
        return run(buffer.address, *operands) or add(out, buffer.address)

    return summed


def after_packing(pack: Run, nbytes: int, run: Run) -> Run:
    """Chain a run of (out, source, weight, ...) after one that rearranges the weight into a temporary."""

    def chained(out: int, source: int, weight: int, *rest: Any) -> int | None:
        packed = Storage(nbytes)
        pack(packed.address, weight)
        return run(out, source, packed.address, *rest)

    return chained
