"""Moving a band's pixels between a tensor and scratch memory, where the padding is written out.

Stores to scratch are whole vectors, in rising order: the zeros that spill over land on padding, or are overwritten.
"""

from __future__ import annotations

from collections.abc import Iterator

from rushlight.codegen import (
    Index,
    Indices,
    Operand,
    Pointer,
    Span,
    Type,
    Value,
    Variable,
    at_least,
    blocks,
    branches,
    int64,
    loop,
    pick,
    select,
    shuffle,
    spans,
    subroutine,
    vector_lanes,
    when,
)
from rushlight.kernels.cpu.convolution.bands import Band, Banded
from rushlight.kernels.cpu.convolution.frames import Box, Frame
from rushlight.kernels.cpu.convolution.lanes import lanes_to_rows, overlapping_spans, rows_to_lanes
from rushlight.kernels.cpu.epilogue import finish
from rushlight.kernels.cpu.iteration import divide

_FINISHED_CHANNELS = 128


def place(frame: Frame, band: Band, tensor: Pointer, channel: Value, staged: Pointer) -> Pointer:
    """Where a kernel finds or puts a band's pixels, from this channel on."""
    own = tensor + (Box(frame, band).start(0) + channel * frame.channel_stride)
    return Pointer.at(select(frame.in_place != 0, own.address, staged.address), tensor.type)


def _clear(staged: Pointer, start: Value | int, stop: Value) -> None:
    for offset in loop(start, stop, vector_lanes(staged.type)):
        staged[Span(offset, vector_lanes(staged.type))] = 0


@subroutine
def stage_pixels(
    frame: Frame,
    work: Banded,
    number: Index,
    staged: Pointer,
    tensor: Pointer,
    first: Index,
    channels: Index,
    *,
    element: Type,
) -> None:
    """Copy some channels of a band, so that they are innermost."""
    box, lanes = Box(frame, Band(work, number)), vector_lanes(element)
    row_pitch, pitch, stride = frame.row_pitch, frame.pixel_pitch, frame.pixel_stride
    origin = (box.y - box.top) * row_pitch + (box.x - box.left) * pitch
    for image in loop(box.band.images):
        copy, source = staged + image * frame.image_pitch, tensor + (box.start(image) + first * frame.channel_stride)
        # The gaps are the run before the first pixel, those between rows, and the run after the last.
        for gap in loop(select(frame.pads != 0, box.height + 1, 0)):
            start = select(gap == 0, 0, origin + (gap - 1) * row_pitch + box.width * pitch)
            _clear(copy, start, select(gap == box.height, box.rows * row_pitch, origin + gap * row_pitch))
        for planar in branches(frame.channel_stride != 1):
            if planar:
                for row, count in box.runs():
                    run = copy + (origin + row * row_pitch), Pointer.at(frame.places, int64), source + row * frame.width
                    rows_to_lanes(*run, frame.channel_stride, channels, count, element=element)
                continue
            joined = select((channels == stride) & (channels == pitch), box.width, 1)
            for row in loop(box.height):
                for pixel in loop(0, box.width, joined):
                    read = source + (row * frame.width + pixel) * stride
                    for span in spans(joined * channels, lanes):
                        (copy + (origin + row * row_pitch + pixel * pitch))[Span(span.start, lanes)] = read[span]


@subroutine
def finish_band(frame: Frame, work: Banded, number: Index, first: Index, channels: Index, epilogue: Indices) -> None:
    """Run the epilogue on some channels of a band, which are in their tensor."""
    box = Box(frame, Band(work, number))
    planar, packed = frame.channel_stride != 1, channels == frame.pixel_stride
    for image in loop(select(epilogue.address != 0, box.band.images, 0)):
        for row, count in box.runs():
            offset = box.start(image) + first * frame.channel_stride + row * frame.width * frame.pixel_stride
            stride = select(planar, frame.channel_stride, frame.pixel_stride)
            rows = select(planar, channels, select(packed, 1, count))
            finish(epilogue, offset, stride, rows, select(planar, count, select(packed, count * channels, channels)))


def finished_panels(
    frame: Frame, work: Banded, number: Value, first: Value, count: Value, width: Operand, epilogue: Indices
) -> Iterator[tuple[Value, Value]]:
    """Like `blocks(count, width)`, for a loop that makes a band's channels from `first`, which this then finishes.

    Channels that are innermost are finished several panels at a time, since an epilogue is slow on short runs.
    """
    done = Variable(0)
    for start, size in blocks(count, width):
        yield start, size
        made = start + size
        with when((made == count) | (made - done.value >= _FINISHED_CHANNELS) | (frame.channel_stride != 1)):
            finish_band(frame, work, number, first + done.value, made - done.value, epilogue)
            done.value = made


@subroutine
def unstage_pixels(
    frame: Frame,
    work: Banded,
    number: Index,
    staged: Pointer,
    tensor: Pointer,
    first: Index,
    channels: Index,
    *,
    element: Type,
) -> None:
    """Copy results whose channels are innermost to their tensor, unless they are in place."""
    box = Box(frame, Band(work, number))
    row_pitch, pitch, stride = frame.row_pitch, frame.pixel_pitch, frame.pixel_stride
    for image in loop(box.band.images):
        copy, target = staged + image * frame.image_pitch, tensor + (box.start(image) + first * frame.channel_stride)
        for planar in branches(frame.channel_stride != 1):
            if planar:
                for row, count in box.runs():
                    run = copy + row * row_pitch, Pointer.at(frame.places, int64), target + row * frame.width
                    lanes_to_rows(*run, frame.channel_stride, channels, count, element=element)
                continue
            for row in loop(select(frame.in_place != 0, 0, box.height)):
                for pixel in loop(box.width):
                    written = target + (row * frame.width + pixel) * stride
                    for span in overlapping_spans(channels, vector_lanes(element)):
                        written[span] = (copy + (row * row_pitch + pixel * pitch))[span]


def _within(start: Value, step: Value, first: Value, count: Value) -> tuple[Value, Value]:
    """Which of the positions `start + n * step` lie among the `count` from `first`: the first `n`, and how many."""
    low, high = (divide(at_least(edge - start, 0) + step - 1, step)[0] for edge in (first, first + count))
    return low, high - low


@subroutine
def stage_planes(
    frame: Frame,
    work: Banded,
    number: Index,
    staged: Pointer,
    tensor: Pointer,
    first: Index,
    channels: Index,
    *,
    element: Type,
) -> None:
    """Copy some planes of a band, split into phases. Columns are one or two apart."""
    box, lanes = Box(frame, Band(work, number)), vector_lanes(element)
    row_pitch, row_stride, ahead = frame.row_pitch, frame.row_step * frame.width, frame.ahead
    for phase in loop(frame.row_phases * frame.column_phases):
        down, across = divide(phase, frame.column_phases)
        row, rows = _within(box.top + down, frame.row_step, box.y, box.height)
        column, columns = _within(box.left + across, frame.column_step, box.x, box.width)
        y, x = box.top + down + row * frame.row_step, box.left + across + column * frame.column_step
        planes = staged + phase * frame.phase_pitch
        corner = tensor + (box.band.first_image * frame.image_stride + y * frame.width + x)
        for alternate in branches(frame.column_step == 2):
            for channel in loop(channels):
                plane = planes + channel * frame.channel_pitch
                _clear(plane, 0, select(frame.pads != 0, frame.channel_pitch, 0))
                for image in loop(box.band.images):
                    source = corner + (image * frame.image_stride + (first + channel) * frame.channel_stride)
                    copy = plane + (image * frame.image_pitch + row * row_pitch + column)
                    for line in loop(select(columns > 0, rows, 0)):
                        read, step = source + line * row_stride, 1 + alternate
                        for span in spans(step * (columns - 1) + 1, step * lanes):
                            for offset in range(0, step * lanes, lanes):
                                (read + (span.start + ahead + offset)).prefetch(2)
                            value = pick(read[span], range(0, step * lanes, step))
                            (copy + line * row_pitch)[Span(span.start >> step - 1, lanes)] = value


@subroutine
def unstage_planes(
    frame: Frame,
    work: Banded,
    number: Index,
    staged: Pointer,
    tensor: Pointer,
    first: Index,
    channels: Index,
    *,
    element: Type,
) -> None:
    """Interleave the phases of planes into their tensor, unless they are in place."""
    box, lanes = Box(frame, Band(work, number)), vector_lanes(element)
    phases, phase_pitch, ahead = frame.column_phases, frame.phase_pitch, frame.ahead

    def copy_row(written: Pointer, read: Pointer) -> None:
        with when(phases == 1):
            for span in overlapping_spans(box.width, lanes):
                (written + (span.start + ahead)).prefetch(2)
                written[span] = read[span]
        with when(phases == 2):
            for span in spans(box.width, 2 * lanes):
                even, odd = ((read + phase * phase_pitch)[Span(span.start >> 1, lanes)] for phase in range(2))
                written[span] = shuffle(even, odd, [lane + side for lane in range(lanes) for side in (0, lanes)])
        for phase in loop(select(phases > 2, phases, 0)):
            for column in loop(divide(box.width - phase + phases - 1, phases)[0]):
                written[column * phases + phase] = read[phase * phase_pitch + column]

    for image in loop(box.band.images):
        for down in loop(select(frame.in_place != 0, 0, frame.row_phases)):
            rows = divide(box.height - down + frame.row_phases - 1, frame.row_phases)[0]
            for channel in loop(channels):
                copy = staged + (
                    down * phases * phase_pitch + channel * frame.channel_pitch + image * frame.image_pitch
                )
                target = tensor + (box.start(image) + (first + channel) * frame.channel_stride + down * frame.width)
                for row in loop(rows):
                    copy_row(target + row * frame.row_phases * frame.width, copy + row * frame.row_pitch)


def stage(
    frame: Frame, work: Banded, number: Value, staged: Pointer, tensor: Pointer, first: Value, count: Value
) -> None:
    """Stage a band in whichever way its frame says."""
    with when(frame.in_place == 0):
        for planes in branches(frame.channel_pitch != 1):
            move = stage_planes if planes else stage_pixels
            move(frame, work, number, staged, tensor, first, count, element=tensor.type)
